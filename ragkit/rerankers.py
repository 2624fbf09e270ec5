"""Rerankers read a query and a text together, which is slower than a search and judges better."""

from collections.abc import Sequence
from typing import Any, Protocol

from ragkit.embedders.transformers import load
from ragkit.threads import loaded_once

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


class Reranker(Protocol):
    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """For each text, on any scale: the higher, the better it answers the query."""


class CrossEncoder:
    """A cross-encoder of sentence-transformers, by its name on Hugging Face or its folder."""

    def __init__(self, model: str = DEFAULT_MODEL, *, device: str | None = None) -> None:
        self.model, self.device = model, device

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        pairs = [(query, text) for text in texts]
        # Logits, since probabilities bunch at 0. Small batches waste less on padding.
        scores = self._model.predict(pairs, batch_size=8, activation_fn=_as_it_is, show_progress_bar=False)
        return list(map(float, scores))

    @loaded_once
    def _model(self) -> Any:
        return load("CrossEncoder", self.model, self.device)


def _as_it_is(logits: Any) -> Any:
    return logits
