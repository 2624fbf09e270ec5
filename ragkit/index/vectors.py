"""Vectors for chunks: reused wherever the same text has one, embedded otherwise."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from ragkit.embedders import Embedder, MiniLM
from ragkit.errors import InputError
from ragkit.events import ChunksEmbedded, emit
from ragkit.filters import Filter
from ragkit.index.layout import OWN, TEXT_HASH
from ragkit.records import Hit, Record, Vectors
from ragkit.store import Store, checked_vectors
from ragkit.threads import started

STEP = 256
_FEW_COPIES = 20
_TEXTS_PER_CORE = 16  # a fraction of a second, which is how long Ctrl-C waits


class _Order(NamedTuple):
    records: list[Record]
    result: Callable[[], tuple[Vectors, float]]
    """Their vectors, and how many seconds they took."""


class VectorSupply:
    """Serves one `add`. The vectors that it has in hand wait in a temporary file, so memory stays flat."""

    def __init__(self, store: Store, scope: Filter, embedder: Embedder) -> None:
        self.store, self.scope, self.embedder = store, scope, embedder
        self.saved = sqlite3.connect("")
        self.saved.execute("CREATE TABLE vectors (hash TEXT PRIMARY KEY, vector BLOB)")
        self._orders: dict[str, _Order] = {}
        self._step, self._pool = STEP, None
        # Another embedder may not expect a second thread, or may be slow to stop on Ctrl-C.
        if type(embedder) is MiniLM:
            self._step, self._pool = _TEXTS_PER_CORE * embedder.threads, ThreadPoolExecutor(2)

    def save(self, where: Filter) -> None:
        """Keep these records' vectors: their text may turn up in another file after they are replaced."""
        self._keep(self.store.scan(self.scope & where, vectors=True))

    def order(self, records: Sequence[Record]) -> None:
        """Look up the vectors that are not in hand. The default model begins on the rest at once."""
        wanted = {_text_hash(record): record for record in records if record.text}
        for hashes in _in_steps(self._lacking(wanted), STEP):
            self._look_up(hashes)
        for hashes in _in_steps(self._lacking(wanted), self._step):
            job = partial(self._embed, missing := [wanted[hash] for hash in hashes])
            order = _Order(missing, started(job, self._pool) if self._pool and len(missing) > 1 else job)
            self._orders |= dict.fromkeys(hashes, order)

    def vectors(self, records: Sequence[Record]) -> Vectors:
        self.order(records)
        hashes = list(map(_text_hash, records))
        for hash in hashes:
            if order := self._orders.get(hash):
                self._collect(order)
        found, blank = self._saved(hashes), np.ones(self.embedder.dimension)
        return np.array([found[_text_hash(each)] if each.text else blank for each in records], np.float32)

    def release(self, records: Sequence[Record]) -> None:
        """Once they are in the store, where their vectors can be found again."""
        self.saved.executemany("DELETE FROM vectors WHERE hash = ?", zip(map(_text_hash, records)))

    def _look_up(self, hashes: list[str]) -> None:
        """A footer or a licence may be in thousands of records, of which one is enough."""
        while hashes and (count := self.store.count(where := self.scope & TEXT_HASH.any_of(hashes))):
            if count <= _FEW_COPIES * len(hashes):
                self._keep(self.store.scan(where, vectors=True))
                return
            # Any vector will do: unlike a scan, a search reads no more than it is asked for.
            if not (some := self.store.search(np.ones(self.embedder.dimension), len(hashes), where)):
                return
            ids = {_text_hash(hit): hit.id for hit in some}
            self._keep(self.store.get(ids.values(), vectors=True))
            hashes = [hash for hash in hashes if hash not in ids]

    def _keep(self, stored: Iterable[Record]) -> None:
        self._insert((_text_hash(record), record.vector) for record in stored)

    def _lacking(self, hashes: Iterable[str]) -> list[str]:
        query = "SELECT 1 FROM vectors WHERE hash = ?"
        unordered = (hash for hash in hashes if hash not in self._orders)
        return [hash for hash in unordered if not self.saved.execute(query, (hash,)).fetchone()]

    def _collect(self, order: _Order) -> None:
        hashes = list(map(_text_hash, order.records))
        for hash in hashes:  # first, so that a retry orders them again
            del self._orders[hash]
        vectors, seconds = order.result()
        self._insert(zip(hashes, vectors, strict=True))
        emit(ChunksEmbedded(len(hashes), seconds))

    def _insert(self, pairs: Iterable[tuple[str, Vectors | None]]) -> None:
        rows = ((hash, np.asarray(vector, np.float32).tobytes()) for hash, vector in pairs)
        self.saved.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def _saved(self, hashes: Iterable[str]) -> dict[str, Vectors]:
        query = "SELECT hash, vector FROM vectors WHERE hash = ?"
        rows = (row for hash in hashes for row in self.saved.execute(query, (hash,)))
        return {hash: np.frombuffer(vector, np.float32) for hash, vector in rows}

    def _embed(self, records: list[Record]) -> tuple[Vectors, float]:
        began = time.perf_counter()
        vectors = checked_vectors(
            self.embedder.embed([record.text for record in records], kind="passage"), records
        )
        if vectors.shape[1] != self.embedder.dimension:
            raise InputError(
                f"the embedder's dimension is {self.embedder.dimension}, but it gave {vectors.shape[1]}"
            )
        return vectors, time.perf_counter() - began

    def close(self) -> None:
        self.saved.close()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _in_steps(hashes: list[str], size: int) -> list[list[str]]:
    return [hashes[start : start + size] for start in range(0, len(hashes), size)]


def _text_hash(record: Record | Hit) -> str:
    return str(record.metadata[OWN]["text_hash"])
