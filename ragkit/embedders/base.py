"""What an embedder is, and how a store tells one from another."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ragkit.errors import InputError

Kind = Literal["passage", "query"]

# Models that were trained with prefixes, and say so only on their cards.
_PREFIXES = {
    r"(^|/)(multilingual-)?e5-(small|base|large)(-v2)?(:|$)": ("query: ", "passage: "),
    r"(^|/)bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
    r"(^|/)nomic-embed-text": ("search_query: ", "search_document: "),
}


class Embedder(Protocol):
    """Turns texts into vectors.

    An embedder may also have `name`, `weights`, `query_prefix` and `passage_prefix`. A store records them,
    and refuses an embedder that differs in any.
    """

    @property
    def dimension(self) -> int: ...

    @property
    def max_tokens(self) -> int:
        """The longest text, as `count_tokens` measures it, that the model reads in one piece."""

    def count_tokens(self, text: str) -> int: ...

    def embed(self, texts: Sequence[str], kind: Kind = "passage") -> NDArray[np.float32]:
        """Return one row for each text."""


def identity(embedder: Embedder) -> dict[str, Any]:
    """What must be the same for two embedders' vectors to be comparable."""
    names = (getattr(embedder, attribute, None) for attribute in ("name", "model_name", "model"))
    name = next((name for name in names if isinstance(name, str)), type(embedder).__name__)
    details = {key: getattr(embedder, key, None) for key in ("weights", "query_prefix", "passage_prefix")}
    details["library"] = getattr(embedder, "ragkit_library", None)
    options = getattr(embedder, "ragkit_options", {}) | {"probe": getattr(embedder, "ragkit_probe", None)}
    return {
        "model": name,
        "dimension": int(embedder.dimension),
        **{key: value for key, value in details.items() if isinstance(value, str) and value},
        **{key: value for key, value in options.items() if value},
    }


def is_same(first: dict[str, Any] | None, second: dict[str, Any] | None) -> bool:
    """Of two identities. A model's vectors differ a little from one machine to another."""
    if first is None or second is None or "probe" not in first.keys() & second.keys():
        return first == second
    close = np.allclose(first["probe"], second["probe"], atol=0.05)
    return close and first | {"probe": None} == second | {"probe": None}


def check_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise InputError("expected a list of texts, not one string")
    return list(texts)


def usual_prefixes(
    name: str, query: str | None, passage: str | None, own: tuple[str, str] = ("", "")
) -> tuple[str, str]:
    """Those that are given, or else the model's own, or else those that its family is known to need."""
    known = (
        pair for pattern, pair in _PREFIXES.items() if re.search(pattern, name.rstrip("/"), re.IGNORECASE)
    )
    usual = own if any(own) else next(known, own)
    return usual[0] if query is None else query, usual[1] if passage is None else passage


def describe(recorded: dict[str, Any] | None) -> str:
    """An embedder's identity, for people to read."""
    if recorded is None:
        return "none"
    details = ", ".join(f"{key} {value}" for key, value in recorded.items() if key not in ("model", "probe"))
    return f"{recorded['model']} ({details})"
