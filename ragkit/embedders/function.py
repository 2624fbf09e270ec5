"""Any function from texts to vectors, as an embedder."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ragkit.embedders.base import Kind, check_texts
from ragkit.endpoints import failing_as
from ragkit.errors import EmbedderError
from ragkit.tokens import estimate_tokens

_PROBE = "The quick brown fox read 42 documents about weather, money and the sea."
_PROBE_PARTS = 16


class FunctionEmbedder:
    """`function` takes a list of texts, and `kind` if it has that parameter. It returns a row for each.

    A function's name says little, so a store knows it again by its vector for one fixed sentence.
    """

    name = "a function"

    def __init__(
        self,
        function: Callable[..., ArrayLike],
        *,
        max_tokens: int = 256,
        count_tokens: Callable[[str], int] = estimate_tokens,
    ) -> None:
        self.function, self.max_tokens, self.count_tokens = function, max_tokens, count_tokens
        self._takes_kind = "kind" in inspect.signature(function).parameters

    @property
    def dimension(self) -> int:
        return len(self._probe)

    @property
    def ragkit_probe(self) -> list[float]:
        unit = self._probe / (np.linalg.norm(self._probe) or 1)
        return [round(float(unit[start::_PROBE_PARTS].sum()), 3) for start in range(_PROBE_PARTS)]

    def embed(self, texts: Sequence[str], kind: Kind = "passage") -> NDArray[np.float32]:
        listed = check_texts(texts)
        with failing_as(EmbedderError, getattr(self.function, "__name__", self.name)):
            found = self.function(listed, kind=kind) if self._takes_kind else self.function(listed)
            vectors = np.asarray(found, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(listed):
            raise EmbedderError(
                f"the function must give a row for each of {len(listed)} texts, not shape {vectors.shape}"
            )
        return vectors

    @cached_property
    def _probe(self) -> NDArray[np.float32]:
        vector: NDArray[np.float32] = self.embed([_PROBE])[0]
        return vector
