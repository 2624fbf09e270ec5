"""A store together with the embedder whose vectors it holds."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from ragkit.analysis import ANALYSER
from ragkit.embedders import Embedder, EmbedderLike, as_embedder, describe, identity, is_same, restore
from ragkit.embedders.base import Kind
from ragkit.errors import EmbedderError, RagkitError, StoreError
from ragkit.records import Vectors
from ragkit.store import Location, Settings, Store, open_store

_QUESTIONS = ("How deep is the sea?", "Which file is too large?", "Who wrote this law?", "When is rent due?")
_REMARKS = ("I love my new bike.", "We had soup for lunch.", "Thanks, that helps a lot!", "My sister paints.")


class Space:
    """Keeps vectors of different models, and records of different kinds, out of one store."""

    def __init__(
        self, location: Location | Store, kind: str, embedder: EmbedderLike | None, *, create: bool
    ) -> None:
        self._embedder = None if embedder is None else as_embedder(embedder)
        self.store = open_store(location, create=create)
        self._owns_store = self.store is not location
        self._kind = kind
        self._settled = False
        try:
            self._check(self.store.settings)
        except BaseException:
            self.close()
            raise

    @property
    def embedder(self) -> Embedder:
        # Until a first writer has claimed the store, another process may do so at any time.
        if self._settled and self._embedder is not None:
            return self._embedder
        self._check(settings := self.store.settings)
        embedder = self._embedder or restore(settings.embedder)
        if self._settled:
            self._embedder = embedder
        return embedder

    def claim(self) -> None:
        """Record the kind and the embedder, before the first write."""
        embedder = self.embedder
        if not self._settled:
            self._check(
                self.store.claim(Settings(self.store.format, self._kind, identity(embedder), ANALYSER))
            )

    def embed_query(self, query: str) -> Vectors:
        vector: Vectors = self.embed([query], "query")[0]
        return vector

    def embed(self, texts: Sequence[str], kind: Kind = "passage") -> Vectors:
        return embed(self.embedder, texts, kind)

    @cached_property
    def background(self) -> float:
        """The similarity of unrelated texts: near 0 for some models, and above 0.7 for others."""
        vectors = self.embed(_QUESTIONS + _REMARKS, "query")
        questions, remarks = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 2)
        return float((questions @ remarks.T).mean())

    def close(self) -> None:
        if self._owns_store:
            self.store.close()

    def _check(self, settings: Settings) -> None:
        if settings.kind is None:
            return
        if settings.kind != self._kind:
            raise StoreError(
                f"this store is of kind {settings.kind!r}, and cannot be opened as {self._kind!r}: "
                "an Index and a Memory (`ragkit memory`) each need a store of their own"
            )
        if self._embedder is not None and not is_same(settings.embedder, given := identity(self._embedder)):
            recorded = describe(settings.embedder)
            other = describe(given) if describe(given) != recorded else "this one, whose vectors differ"
            raise EmbedderError(
                f"this store was built with the embedder {recorded}, not {other}: "
                "use that one, or a new store"
            )
        self._settled = True


class InSpace:
    """What Index and Memory have in common."""

    _space: Space

    @property
    def store(self) -> Store:
        return self._space.store

    @property
    def embedder(self) -> Embedder:
        return self._space.embedder

    def close(self) -> None:
        """Close the store, unless it was passed in open."""
        self._space.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def embed(embedder: Embedder, texts: Sequence[str], kind: Kind) -> Vectors:
    try:
        return np.asarray(embedder.embed(list(texts), kind=kind), np.float32)
    except RagkitError:
        raise
    except Exception as error:
        raise EmbedderError(f"the embedder failed on the {kind}: {type(error).__name__}: {error}") from error
