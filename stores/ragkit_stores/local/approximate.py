"""Search a large segment: plan which codes to scan, then score the best candidates exactly."""

import numpy as np

from ragkit.records import Vectors
from ragkit_stores.local import bitmaps
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.columns import Span
from ragkit_stores.local.fastscan import PackedLists
from ragkit_stores.local.matching import Matches
from ragkit_stores.local.probing import FIXED_POINT, first_clusters, shortfall
from ragkit_stores.local.ranking import Scored, top

_FETCH_COST = 50  # scoring one row exactly costs as much as scanning this many codes
_SCAN_SETUP = 6_000  # and so does starting a scan
_SMALL_COVER = 65_536  # scanned whole, without trying the clusters first
_COLUMN_LIST = 256
_COLUMN_COPIES = 4  # how many times over the columns' lists may hold the segment's codes
_CERTAINTY = 1.8  # standard deviations of the codes' error, between the results and the first row left out
_EXACT_BLOCK = 1024


class ApproximateSearch:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._fixed, self._means, self._spreads = arrays["vectors"], arrays["means"], arrays["spreads"]
        self._reach = float(arrays["reach"][0])
        self._clusters = self._lists(arrays["cluster_rows"], arrays["cluster_bounds"])
        self._columns: PackedLists | None = None

    def search(self, query: Vectors, k: int, matches: Matches) -> Scored:
        allowed, cover, cover_size = matches
        depth = 3 * k + 10
        count = len(self._fixed) if allowed is None else bitmaps.count(allowed)
        scan_size = min(cover_size, len(self._fixed)) if cover else len(self._fixed)
        if (count - depth) * _FETCH_COST < scan_size + _SCAN_SETUP:
            return self._exact(query, k, allowed)
        if cover and cover_size <= _SMALL_COVER:
            return self._by_cover(query, k, matches, count)

        centres = self._means.dot(query)
        first = first_clusters(centres)
        found, certain = self._rescore(query, k, depth, self._clusters.scan(query, first, allowed, depth))
        kth_best = found[1][-1] if len(found[1]) == k else -np.inf
        wanted = shortfall(kth_best, centres, self._spreads) <= self._reach
        wanted[first] = not certain
        (more,) = wanted.nonzero()
        if not len(more):
            return found
        if cover and cover_size < self._clusters.sizes[more].sum():
            return self._by_cover(query, k, matches, count)
        return self._deepen(query, k, self._clusters, more, allowed, depth, found if certain else None)

    def _by_cover(self, query: Vectors, k: int, matches: Matches, count: int) -> Scored:
        """Scan every match, in the order of the column that the filter is narrowest on."""
        columns = self._columns
        if columns is None or columns.packed_rows > _COLUMN_COPIES * max(len(self._fixed), 250_000):
            rows = self._arrays["column_rows"]
            columns = self._columns = self._lists(rows, np.append(np.arange(0, len(rows), _COLUMN_LIST), len(rows)))
        depth = 3 * k + (2 if count < 2_000 else 20)
        return self._deepen(query, k, columns, _lists_under(matches.cover or []), matches.bitmap, depth, None)

    def _deepen(
        self, query: Vectors, k: int, packed: PackedLists, lists: Rows, allowed: Bitmap | None, depth: int, known: Scored | None
    ) -> Scored:
        while True:
            found, certain = self._rescore(query, k, depth, packed.scan(query, lists, allowed, depth), known)
            if certain:
                return found
            depth *= 4

    def _rescore(
        self, query: Vectors, k: int, depth: int, candidates: tuple[Rows, Vectors], known: Scored | None = None
    ) -> tuple[Scored, bool]:
        """The best `k` by exact scores, and whether a deeper scan is unlikely to change them."""
        rows, estimates = candidates
        scores = self._scores(query, rows)
        errors = scores - estimates
        if known:
            rows, scores = np.concatenate([known[0], rows]), np.concatenate([known[1], scores])
        best = top(rows, scores, k)
        if len(set(best[0].tolist())) < len(best[0]):  # a row is in a column once for each value it has
            rows, firsts = np.unique(rows, return_index=True)
            best = top(rows, scores[firsts], k)
        if len(errors) < depth:
            return best, True
        mean = float(np.add.reduce(errors)) / depth
        deviation = max(float(errors.dot(errors)) / depth - mean * mean, 0.0) ** 0.5
        return best, len(best[0]) == k and bool(best[1][-1] + 1e-6 >= estimates[-1] + mean + _CERTAINTY * deviation)

    def _exact(self, query: Vectors, k: int, allowed: Bitmap | None) -> Scored:
        rows = np.arange(len(self._fixed)) if allowed is None else bitmaps.rows(allowed)
        return top(rows, self._scores(query, rows), k)

    def _scores(self, query: Vectors, rows: Rows) -> Vectors:
        if len(rows) > _EXACT_BLOCK:
            return np.concatenate([self._scores(query, part) for part in np.array_split(rows, len(rows) // _EXACT_BLOCK + 1)])
        return self._fixed.take(rows, axis=0).astype(np.float32).dot(query) / FIXED_POINT

    def _lists(self, rows: Rows, bounds: Rows) -> PackedLists:
        return PackedLists(self._arrays["codebook"], self._arrays["codes"], rows, bounds)


def _lists_under(spans: list[Span]) -> Rows:
    parts = [np.arange(start // _COLUMN_LIST, (end - 1) // _COLUMN_LIST + 1) for start, end in spans]
    return parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))
