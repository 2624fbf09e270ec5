"""Search a large segment: plan which codes to scan."""

from bisect import bisect_right

import numpy as np

from ragkit.records import Vectors
from ragkit_stores.local import bitmaps
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.columns import Columns
from ragkit_stores.local.fastscan import PackedLists
from ragkit_stores.local.matching import Matches
from ragkit_stores.local.occupancy import Occupancy
from ragkit_stores.local.probing import (
    CALIBRATED_K,
    exact_scores,
    first_clusters,
    first_count,
    inner_products,
    shortfalls,
    worth_a_second_scan,
)
from ragkit_stores.local.ranking import Scored, best, top
from ragkit_stores.local.rescoring import Rescoring

_FETCH_COST = 60  # scoring one row exactly costs as much as scanning this many codes
_SCAN_SETUP = 8_000  # and so does starting a scan
_SMALL_COVER = 65_536  # scanned whole, without trying the clusters first
_COLUMN_COPIES = 3  # how many times over the columns' lists may hold the segment's codes
_TAIL = 0.07  # a cluster's chance of holding a result falls by a factor of e over this share of the reach


class ApproximateSearch:
    def __init__(self, arrays: Arrays, columns: Columns) -> None:
        self._codebook, self._codes, self._fixed = arrays["codebook"], arrays["codes"], arrays["vectors"]
        self._means, self._spreads, self._columns = arrays["means"], arrays["spreads"], columns
        self._basis = arrays.get("basis")
        self._band_floors, self._reaches = arrays["band_floors"].tolist(), arrays["reaches"].tolist()
        self._usual_nearest, self._unusual_reach = arrays["unusual"].tolist()
        self._tails = _TAIL * max(self._reaches) * self._spreads
        self._best = Rescoring(arrays).best
        self._by_cluster = self._packed(arrays["cluster_rows"], arrays["cluster_bounds"])
        self._by_column: PackedLists | None = None
        self._occupancy = Occupancy(arrays, columns)
        self._size = len(self._fixed)

    def search(self, query: Vectors, k: int, matches: Matches) -> Scored:
        if k < CALIBRATED_K:  # one miss weighs more among few results
            return self.search(query, CALIBRATED_K, matches)[:k]
        if len(found := self._approximately(query, k, matches)) == k:
            return found
        bitmap = matches.bitmap(self._columns)
        rows = np.arange(self._size) if bitmap is None else bitmaps.rows(bitmap)
        return top(rows, exact_scores(self._fixed, rows, query), k)

    def _approximately(self, query: Vectors, k: int, matches: Matches) -> Scored:
        """Nothing, if scoring every match exactly is quicker."""
        size, count = self._size, matches.cover_size
        if matches.cover and (count <= _SMALL_COVER or count <= 2 * self._first_codes(count)):
            return self._scan_cover(query, k, matches) if _worth_scanning(count, k, count) else []
        codes, allowed = min(count or size, size), matches.bitmap(self._columns)
        count = codes if allowed is None or matches.within is None else bitmaps.count(allowed)
        return (
            self._scan_clusters(query, k, matches, allowed, count) if _worth_scanning(count, k, codes) else []
        )

    def _first_codes(self, count: int) -> float:
        return first_count(len(self._means), count / self._size) * self._size / len(self._means)

    def _scan_cover(self, query: Vectors, k: int, matches: Matches) -> Scored:
        """Scan every match, with the codes in a column's order, which keeps a value's rows together."""
        packed = self._by_column
        if packed is None or packed.packed_rows > _COLUMN_COPIES * max(self._size, 500_000):
            packed = self._by_column = self._packed(self._columns.rows, self._columns.bounds)
        lists, hold_no_others = self._columns.lists(matches.cover or [])
        allowed = matches.within if hold_no_others else matches.bitmap(self._columns)
        return self._best(query, k, packed, lists, allowed, matches.cover_size)

    def _scan_clusters(
        self, query: Vectors, k: int, matches: Matches, allowed: Bitmap | None, count: int
    ) -> Scored:
        reduced = query if self._basis is None else inner_products(self._basis, query)
        centres, share = inner_products(self._means, reduced), count / self._size
        nearest = centres.item(centres.argmax())
        if (shares := self._occupancy.shares(matches)) is not None:
            with np.errstate(divide="ignore"):  # a cluster with few matches counts as further away
                centres += self._tails * np.log(np.minimum(shares / share, 1))
        first = first_clusters(centres, share)
        found = self._best(query, k, self._by_cluster, first, allowed, count)
        centres[first] = -np.inf
        if len(found) < k:
            kth_best, (further,) = -np.inf, (centres > -np.inf).nonzero()
        else:
            kth_best = found[-1][1]
            reach = self._reach(kth_best, nearest)
            (further,) = (shortfalls(centres, self._spreads, kth_best) <= reach).nonzero()
            if len(further) < worth_a_second_scan(first):
                return found
        codes = int(self._by_cluster.sizes.take(further).sum())
        if not codes:
            return found
        if matches.cover and matches.cover_size < codes:
            return self._scan_cover(query, k, matches)
        more = self._best(query, k, self._by_cluster, further, allowed, min(count, codes), kth_best)
        return best(found + more, k)

    def _reach(self, kth_best: float, nearest: float) -> float:
        reach: float = self._reaches[bisect_right(self._band_floors, kth_best - nearest)]
        return reach if nearest >= self._usual_nearest else max(reach, self._unusual_reach)

    def _packed(self, rows: Rows, bounds: Rows) -> PackedLists:
        return PackedLists(self._codebook, self._codes, rows, bounds)


def _worth_scanning(count: int, k: int, codes: int) -> bool:
    """Whether a scan of that many codes is quicker than scoring all `count` matches exactly."""
    return (count - 3 * k) * _FETCH_COST > codes + _SCAN_SETUP
