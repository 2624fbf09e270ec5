"""A segment: the immutable search indexes of a range of seqs. Its rows are those records in order."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from sqlite3 import Connection
from typing import TYPE_CHECKING

import numpy as np

from ragkit.filters import Filter
from ragkit.records import Vectors
from ragkit.threads import in_parallel
from ragkit_stores.local import bitmaps, tables
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.cachefile import Arrays, CacheFile
from ragkit_stores.local.columns import Columns, ColumnsBuilder
from ragkit_stores.local.keywords import Keywords, KeywordsBuilder
from ragkit_stores.local.matching import EVERY_ROW, Matches, match
from ragkit_stores.local.payloads import Payloads, PayloadsBuilder
from ragkit_stores.local.probing import FIXED_POINT
from ragkit_stores.local.ranking import Scored, top
from ragkit_stores.local.tables import Head, Seqs

if TYPE_CHECKING:
    from ragkit_stores.local.approximate import ApproximateSearch

MAX_EXACT_ROWS = 10_000


def build(connection: Connection, head: Head, after: int, last: int, seqs: Seqs) -> Arrays:
    """Index the records with these seqs, which are all those above `after`, up to `last`."""
    approximate = len(seqs) > MAX_EXACT_ROWS
    vectors = np.empty((len(seqs), head.dimension or 0), np.int16 if approximate else np.float32)
    row = 0
    for block in tables.vector_blocks(connection, seqs):
        block *= (FIXED_POINT if approximate else 1) / np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]
        vectors[row : row + len(block)] = block.round() if approximate else block
        row += len(block)
    arrays: Arrays = {"origin": np.array([after, last, head.version, head.nonce]), "vectors": vectors}
    if not approximate:
        return arrays | _index_records(connection, seqs)
    from ragkit_stores.local.training import train  # FAISS is loaded only by stores large enough to need it

    indexed, trained = in_parallel([partial(_index_records, connection, seqs), partial(train, vectors)], 2)
    return arrays | indexed | trained


def _index_records(connection: Connection, seqs: Seqs) -> Arrays:
    columns, keywords, payloads = ColumnsBuilder(), KeywordsBuilder(), PayloadsBuilder()
    row = 0
    for block in tables.record_blocks(connection, seqs):
        columns.add(row, block.metadata)
        keywords.add(row, block.texts)
        payloads.add(block)
        row += len(block.ids)
    return {"seqs": seqs.copy()} | columns.finish() | keywords.finish() | payloads.finish()


class Indexes:
    def __init__(self, arrays: Arrays, file: CacheFile | None = None) -> None:
        self.arrays, self.file = arrays, file
        self.after, self.last, self.version, self.nonce = arrays["origin"].tolist()
        self.seqs: Seqs = arrays["seqs"]
        self.columns = Columns(arrays, len(self.seqs))
        self.keywords = Keywords(arrays)
        self.payloads = Payloads(arrays)

    @cached_property
    def approximate(self) -> "ApproximateSearch":
        from ragkit_stores.local.approximate import ApproximateSearch

        return ApproximateSearch(self.arrays, self.columns)


@dataclass(frozen=True, slots=True)
class Segment:
    """Indexes, and which of their rows have not been deleted since they were built."""

    indexes: Indexes
    alive: Bitmap
    size: int

    @classmethod
    def of(cls, indexes: Indexes) -> "Segment":
        alive = indexes.arrays["alive"] if "alive" in indexes.arrays else bitmaps.full(len(indexes.seqs))
        return cls(indexes, alive, bitmaps.count(alive))

    @property
    def dead(self) -> int:
        return len(self.indexes.seqs) - self.size

    def living(self) -> Seqs:
        return self.indexes.seqs[bitmaps.rows(self.alive)]

    def without(self, deleted: Seqs) -> "Segment":
        """`deleted` are seqs that were deleted after this segment's state, from any segment."""
        seqs = self.indexes.seqs
        if not len(deleted) or not len(mine := deleted[(deleted >= seqs[0]) & (deleted <= seqs[-1])]):
            return self
        alive = self.alive & ~bitmaps.of_rows([seqs.searchsorted(mine)], len(seqs))
        return replace(self, alive=alive, size=bitmaps.count(alive))

    def match(self, where: Filter | None) -> Matches | None:
        """The living rows that match."""
        found = EVERY_ROW if where is None else match(where, self.indexes.columns)
        if found and (self.dead or (found.within is not None and not found.cover)):
            return found.limited_to(self.alive)
        return found

    def bitmap(self, matches: Matches) -> Bitmap | None:
        return matches.bitmap(self.indexes.columns)

    def count(self, matches: Matches) -> int:
        return self.size if (bitmap := self.bitmap(matches)) is None else bitmaps.count(bitmap)

    def rows(self, matches: Matches) -> Rows:
        return np.arange(self.size) if (bitmap := self.bitmap(matches)) is None else bitmaps.rows(bitmap)

    def nearest(self, query: Vectors, k: int, matches: Matches) -> Scored:
        arrays = self.indexes.arrays
        if "codes" in arrays:
            return self.indexes.approximate.search(query, k, matches)
        vectors, rows = arrays["vectors"], self.rows(matches)
        # Unlike a matrix product, vecdot rounds a score the same way wherever its row lies.
        if len(rows) * 4 < len(vectors):
            return top(rows, np.vecdot(vectors.take(rows, axis=0), query), k)
        return top(rows, np.vecdot(vectors, query).take(rows), k)
