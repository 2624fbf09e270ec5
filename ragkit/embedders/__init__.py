"""Embedders turn texts into vectors."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.typing import ArrayLike

from ragkit.embedders.base import Embedder, describe, identity, is_same
from ragkit.embedders.function import FunctionEmbedder
from ragkit.embedders.minilm import MiniLM
from ragkit.embedders.openai import OpenAIEmbedder
from ragkit.embedders.transformers import SentenceTransformer
from ragkit.endpoints import ollama
from ragkit.errors import EmbedderError, InputError
from ragkit.loading import users_own

__all__ = [
    "Embedder",
    "EmbedderLike",
    "FunctionEmbedder",
    "MiniLM",
    "OpenAIEmbedder",
    "SentenceTransformer",
    "as_embedder",
    "describe",
    "identity",
    "is_same",
    "named",
    "restore",
]

EmbedderLike = Embedder | Callable[..., ArrayLike] | str

# All stores share it, or each search of a store that is still empty would load the model again.
_shared_minilm = cache(MiniLM)
_PARTS = ("embed", "count_tokens", "dimension", "max_tokens")


def as_embedder(given: Any) -> Embedder:
    if isinstance(given, str):
        return named(given)
    # Not hasattr on the instance, which would run a property that loads the model.
    if not isinstance(given, type) and all(
        hasattr(type(given), part) or hasattr(given, part) for part in _PARTS
    ):
        embedder: Embedder = given
        return embedder
    if callable(given) and not isinstance(given, type):
        return FunctionEmbedder(given)
    raise InputError(f"an embedder needs {', '.join(_PARTS)}, or is a function or a name: {given!r}")


def named(name: str) -> Embedder:
    """`minilm[:fp32]`, `openai:MODEL`, `ollama:MODEL`, `python:MODULE:NAME`, or a Hugging Face model."""
    family, colon, model = name.partition(":")
    if not name.strip() or (colon and not model):
        raise EmbedderError("the embedder's name is empty")
    match family.lower():
        case "minilm":
            return MiniLM(model.lower() or "int8")  # type: ignore[arg-type]
        case "openai" | "ollama" | "python" if not model:
            needed = "MODULE:NAME" if family.lower() == "python" else "MODEL"
            raise EmbedderError(f"the embedder's name is incomplete: write {family}:{needed}")
        case "openai":
            return OpenAIEmbedder(model)
        case "ollama":
            return _on_ollama(model)
        case "python":
            return as_embedder(users_own(model, EmbedderError, "embedder"))
        case "sentence-transformers" if model:
            return SentenceTransformer(model)
    return SentenceTransformer(name)


def restore(recorded: dict[str, Any] | None) -> Embedder:
    """The embedder that a store recorded, or the default if it has none yet.

    A store never says which code to run or which host to call: it may have come from someone else.
    """
    if recorded is None:
        return _shared_minilm("int8")
    model, library = recorded["model"], recorded.get("library")
    if model == MiniLM.name and "weights" in recorded:
        return _shared_minilm(recorded["weights"])
    prefixes = {name: recorded.get(name, "") for name in ("query_prefix", "passage_prefix")}
    if library == SentenceTransformer.ragkit_library:
        return SentenceTransformer(model, **prefixes)
    if library == "ollama":
        return _on_ollama(model)
    if library == "openai-compatible" and not os.environ.get("OPENAI_BASE_URL"):
        raise EmbedderError(
            f"this store was built with {model} at your own endpoint: set OPENAI_BASE_URL to it"
        )
    if library in ("openai", "openai-compatible"):
        sizes: dict[str, Any] = {name: recorded.get(name) for name in ("dimensions", "max_tokens")}
        return OpenAIEmbedder(model, **prefixes, **sizes)
    raise EmbedderError(
        f"this store was built with your own embedder, {describe(recorded)}: pass it as embedder="
    )


def _on_ollama(model: str) -> Embedder:
    embedder = OpenAIEmbedder(model, **ollama())
    embedder.ragkit_library = "ollama"
    return embedder
