"""What an embedder is, and how a store tells one from another."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Kind = Literal["passage", "query"]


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
    return {
        "model": name,
        "dimension": int(embedder.dimension),
        **{key: value for key, value in details.items() if isinstance(value, str) and value},
    }


def describe(recorded: dict[str, Any] | None) -> str:
    """An embedder's identity, for people to read."""
    if recorded is None:
        return "none"
    details = ", ".join(f"{key} {value}" for key, value in recorded.items() if key != "model")
    return f"{recorded['model']} ({details})"
