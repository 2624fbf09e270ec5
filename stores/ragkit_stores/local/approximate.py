"""Search a large segment: plan which codes to scan, then score the best candidates exactly."""

import numpy as np

from ragkit.records import Vectors
from ragkit_stores.local import bitmaps
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.columns import Columns
from ragkit_stores.local.fastscan import PackedLists
from ragkit_stores.local.matching import Matches
from ragkit_stores.local.probing import (
    CALIBRATED_K,
    exact_scores,
    first_clusters,
    further_clusters,
    inner_products,
)
from ragkit_stores.local.ranking import Scored, top

_FETCH_COST = 60  # scoring one row exactly costs as much as scanning this many codes
_SCAN_SETUP = 10_000  # and so does starting a scan
_SMALL_COVER = 65_536  # scanned whole, without trying the clusters first
_COLUMN_COPIES = 3  # how many times over the columns' lists may hold the segment's codes


class ApproximateSearch:
    def __init__(self, arrays: Arrays, columns: Columns) -> None:
        self._codebook, self._codes, self._fixed = arrays["codebook"], arrays["codes"], arrays["vectors"]
        self._means, self._margins, self._columns = arrays["means"], arrays["margins"], columns
        self._code_error = arrays["code_error"].item()
        self._by_cluster = self._packed(arrays["cluster_rows"], arrays["cluster_bounds"])
        self._by_column: PackedLists | None = None
        counts, near, far = arrays["depths"].T
        self._near_depth = near.max().item()
        # By the bit length of the number of rows. Past the largest that was measured, it grows slowly.
        powers = np.arange(64) - 0.5
        measured = np.interp(powers, np.log2(counts), np.maximum.accumulate(np.maximum(near, far)))
        self._depths = (measured * np.maximum(2**powers / counts[-1], 1) ** 0.15).tolist()

    def search(self, query: Vectors, k: int, matches: Matches) -> Scored:
        if k < CALIBRATED_K:  # one miss weighs more among few results
            rows, scores = self.search(query, CALIBRATED_K, matches)
            return rows[:k], scores[:k]
        found = self._approximately(query, k, matches)
        if found and len(found[0]) == k:
            return found
        bitmap = matches.bitmap(self._columns)
        rows = np.arange(len(self._fixed)) if bitmap is None else bitmaps.rows(bitmap)
        return top(rows, exact_scores(self._fixed, rows, query), k)

    def _approximately(self, query: Vectors, k: int, matches: Matches) -> Scored | None:
        size, cover_size = len(self._fixed), matches.cover_size
        if matches.cover and cover_size <= _SMALL_COVER:
            return (
                self._scan_cover(query, k, matches)
                if self._worth_scanning(cover_size, k, cover_size)
                else None
            )
        allowed = matches.bitmap(self._columns)
        count = size if allowed is None else bitmaps.count(allowed)
        if self._worth_scanning(count, k, min(cover_size or size, size)):
            return self._scan_clusters(query, k, matches, allowed, count)
        return None

    def _scan_cover(self, query: Vectors, k: int, matches: Matches) -> Scored:
        """Scan every match, with the codes in a column's order, which keeps a value's rows together."""
        packed = self._by_column
        if packed is None or packed.packed_rows > _COLUMN_COPIES * max(len(self._fixed), 500_000):
            packed = self._by_column = self._packed(self._columns.rows, self._columns.bounds)
        lists, hold_no_others = self._columns.lists(matches.cover or [])
        allowed = matches.within if hold_no_others else matches.bitmap(self._columns)
        return self._scan(query, k, packed, lists, allowed, self._depth(k, matches.cover_size))

    def _scan_clusters(
        self, query: Vectors, k: int, matches: Matches, allowed: Bitmap | None, count: int
    ) -> Scored:
        centres = inner_products(self._means, query)
        first = first_clusters(centres, count / len(self._fixed))
        depth = _scaled(self._near_depth, k) if allowed is None else self._depth(k, count)
        rows, scores = self._scan(query, k, self._by_cluster, first, allowed, depth)
        kth_best = scores.item(-1) if len(rows) == k else -np.inf
        further = further_clusters(centres, self._margins, first, kth_best)
        if not len(further):
            return rows, scores
        codes = int(self._by_cluster.sizes[further].sum())
        if matches.cover and matches.cover_size < codes:
            return self._scan_cover(query, k, matches)
        depth = self._depth(k, min(count, codes))
        more_rows, more_scores = self._scan(query, k, self._by_cluster, further, allowed, depth, kth_best)
        return top(np.concatenate([rows, more_rows]), np.concatenate([scores, more_scores]), k)

    def _scan(
        self,
        query: Vectors,
        k: int,
        packed: PackedLists,
        lists: Rows,
        allowed: Bitmap | None,
        depth: int,
        to_beat: float = -np.inf,
    ) -> Scored:
        """The best `k` of those lists, by the exact scores of `depth` candidates or more."""
        rows, estimates = packed.scan(query, lists, allowed, depth)
        scores = exact_scores(self._fixed, rows, query)
        distinct = len(set(rows.tolist()))
        if distinct == len(rows):
            best = top(rows, scores, k)
        else:  # a row is in a column once for each value that it has
            unique, firsts = np.unique(rows, return_index=True)
            best = top(unique, scores[firsts], k)
        if len(rows) < depth:
            return best
        # The calibrated depth suits the segment as a whole. Among near-copies, or in one tight topic,
        # the results are still within the codes' error of the first row that was left out.
        left_out = estimates[-1] + (sum(scores.tolist()) - sum(estimates)) / depth
        clear = max(best[1].item(-1), to_beat) - left_out >= self._code_error
        if clear and distinct >= min(0.8 * depth, self._depth(k, len(self._fixed))):
            return best
        return self._scan(query, k, packed, lists, allowed, 4 * depth, to_beat)

    def _depth(self, k: int, count: int) -> int:
        """How many candidates hold the best `k` of `count` rows."""
        return _scaled(self._depths[count.bit_length()], k)

    def _worth_scanning(self, count: int, k: int, codes: int) -> bool:
        """Whether a scan of that many codes is quicker than scoring all `count` matches exactly."""
        return (count - self._depth(k, count)) * _FETCH_COST > codes + _SCAN_SETUP

    def _packed(self, rows: Rows, bounds: Rows) -> PackedLists:
        return PackedLists(self._codebook, self._codes, rows, bounds)


def _scaled(depth: float, k: int) -> int:
    """More results need fewer spare candidates each."""
    return max(2 * k, int(depth * (k / CALIBRATED_K) ** 0.8))
