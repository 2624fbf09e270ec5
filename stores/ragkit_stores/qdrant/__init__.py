"""Qdrant, as a server, a cluster or the local mode of its client."""

from ragkit_stores.server.store import require

require("Qdrant", modules=["qdrant_client"], install="qdrant-client")

from ragkit_stores.qdrant.store import QdrantStore  # noqa: E402

__all__ = ["QdrantStore"]
