"""Embedders turn texts into vectors."""

from typing import Any

from ragkit.embedders.base import Embedder, describe, identity
from ragkit.embedders.minilm import MiniLM
from ragkit.errors import EmbedderError

__all__ = ["Embedder", "MiniLM", "describe", "identity", "restore"]


def restore(recorded: dict[str, Any] | None) -> Embedder:
    """The embedder that a store recorded, or the default if it has none yet."""
    if recorded is None:
        return MiniLM()
    if recorded["model"] == MiniLM.name and "weights" in recorded:
        return MiniLM(recorded["weights"])
    raise EmbedderError(
        f"this store was built with your own embedder, {describe(recorded)}: pass it as embedder="
    )
