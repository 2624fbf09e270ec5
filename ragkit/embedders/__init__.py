"""Embedders turn texts into vectors."""

from typing import Any

from ragkit.embedders.base import Embedder, describe, identity
from ragkit.embedders.minilm import MiniLM
from ragkit.embedders.transformers import SentenceTransformer
from ragkit.errors import EmbedderError

__all__ = ["Embedder", "MiniLM", "SentenceTransformer", "describe", "identity", "named", "restore"]


def named(name: str) -> Embedder:
    """`minilm`, `minilm:fp32`, or a model of sentence-transformers."""
    family, _, weights = name.lower().partition(":")
    if family == "minilm":
        return MiniLM(weights or "int8")  # type: ignore[arg-type]
    if not name.strip():
        raise EmbedderError("the embedder's name is empty")
    return SentenceTransformer(name)


def restore(recorded: dict[str, Any] | None) -> Embedder:
    """The embedder that a store recorded, or the default if it has none yet."""
    if recorded is None:
        return MiniLM()
    if recorded["model"] == MiniLM.name and "weights" in recorded:
        return MiniLM(recorded["weights"])
    if recorded.get("library") == SentenceTransformer.ragkit_library:
        prefixes = {name: recorded.get(name, "") for name in ("query_prefix", "passage_prefix")}
        return SentenceTransformer(recorded["model"], **prefixes)
    raise EmbedderError(
        f"this store was built with your own embedder, {describe(recorded)}: pass it as embedder="
    )
