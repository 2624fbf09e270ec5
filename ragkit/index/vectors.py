"""Vectors for chunks: reused wherever the same text has one, embedded otherwise."""

import sqlite3
import time
from collections.abc import Iterable, Sequence

import numpy as np

from ragkit.embedders import Embedder
from ragkit.errors import InputError
from ragkit.events import ChunksEmbedded, emit
from ragkit.filters import Filter
from ragkit.index.layout import OWN, TEXT_HASH
from ragkit.records import Record, Vectors
from ragkit.store import Store, checked_vectors

STEP = 256


class VectorSupply:
    """Serves one `add`. What it has fetched or saved waits in a temporary file, so memory stays flat."""

    def __init__(self, store: Store, scope: Filter, embedder: Embedder) -> None:
        self.store, self.scope, self.embedder = store, scope, embedder
        self.saved = sqlite3.connect("")
        self.saved.execute("CREATE TABLE vectors (hash TEXT PRIMARY KEY, vector BLOB)")

    def save(self, where: Filter) -> None:
        """Keep these records' vectors: their text may turn up in another file after they are replaced."""
        stored = self.store.scan(self.scope & where, vectors=True)
        self._insert((_text_hash(record), record.vector) for record in stored)

    def keep(self, records: Sequence[Record], vectors: Vectors) -> None:
        self._insert(zip(map(_text_hash, records), vectors, strict=True))

    def vectors(self, records: Sequence[Record]) -> Vectors:
        wanted = list({_text_hash(record): record for record in records if record.text}.items())
        found: dict[str, Vectors] = {}
        try:
            for start in range(0, len(wanted), STEP):
                step = dict(wanted[start : start + STEP])
                self.save(TEXT_HASH.any_of(step.keys() - self._saved(step).keys()))
                found |= self._saved(step)
                if missing := [record for hash, record in step.items() if hash not in found]:
                    found |= zip(map(_text_hash, missing), self._embed(missing), strict=True)
        except Exception:
            self._insert(found.items())  # for the retry
            raise
        blank = np.ones(self.embedder.dimension)
        return np.array(
            [found[_text_hash(record)] if record.text else blank for record in records], np.float32
        )

    def _insert(self, pairs: Iterable[tuple[str, Vectors | None]]) -> None:
        rows = ((hash, np.asarray(vector, np.float32).tobytes()) for hash, vector in pairs)
        self.saved.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def _saved(self, hashes: Iterable[str]) -> dict[str, Vectors]:
        query = "SELECT hash, vector FROM vectors WHERE hash = ?"
        rows = (row for hash in hashes for row in self.saved.execute(query, (hash,)))
        return {hash: np.frombuffer(vector, np.float32) for hash, vector in rows}

    def _embed(self, records: list[Record]) -> Vectors:
        started = time.perf_counter()
        vectors = checked_vectors(
            self.embedder.embed([record.text for record in records], kind="passage"), records
        )
        if vectors.shape[1] != self.embedder.dimension:
            raise InputError(
                f"the embedder's dimension is {self.embedder.dimension}, but it gave {vectors.shape[1]}"
            )
        emit(ChunksEmbedded(len(records), time.perf_counter() - started))
        return vectors

    def close(self) -> None:
        self.saved.close()


def _text_hash(record: Record) -> str:
    return str(record.metadata[OWN]["text_hash"])
