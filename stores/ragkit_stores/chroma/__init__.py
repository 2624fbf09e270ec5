"""A Chroma server."""

from ragkit_stores.server.store import require

require("Chroma", modules=["chromadb"], install="chromadb-client")

from ragkit_stores.chroma.store import ChromaStore  # noqa: E402

__all__ = ["ChromaStore"]
