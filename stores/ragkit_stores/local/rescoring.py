"""Turn a scan of codes into results, by scoring exactly the candidates that could be among them."""

import math
from bisect import bisect_right
from operator import neg

import numpy as np

from ragkit.records import Vectors
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.fastscan import PackedLists
from ragkit_stores.local.probing import CALIBRATED_K, exact_scores
from ragkit_stores.local.ranking import Scored, best, top

# How far the first row left out must trail, in the codes' errors: where calibration vouches for it, and else.
_CLEARANCE, _WIDE_CLEARANCE = 1.4, 2.7


class Rescoring:
    def __init__(self, arrays: Arrays) -> None:
        self._fixed = arrays["vectors"]
        self._code_error, self._gap = arrays["code_error"].item(), arrays["gap"].item()
        counts, depths = arrays["depths"].T
        # By the bit length of the number of rows. Past the largest that was measured, it grows slowly.
        powers = np.arange(64) - 0.5
        measured = np.interp(powers, np.log2(counts), np.maximum.accumulate(depths))
        self._depths = (measured * np.maximum(2**powers / counts[-1], 1) ** 0.15).tolist()

    def best(
        self,
        query: Vectors,
        k: int,
        packed: PackedLists,
        lists: Rows,
        allowed: Bitmap | None,
        count: int,
        to_beat: float = -np.inf,
    ) -> Scored:
        """The best `k` of the `count` or so allowed rows in those lists, of which the caller wants only those
        above `to_beat`.

        The calibrated depth suits the segment as a whole. Among near-copies, in one tight topic or for an
        unusual query, the results are still within the codes' error of the rest, and the scan goes deeper.
        """
        # More results need fewer spare candidates each.
        depth = enough = max(2 * k, int(self._depths[count.bit_length()] * (k / CALIBRATED_K) ** 0.8))
        clearance = _CLEARANCE
        while True:
            rows, estimates = packed.scan(query, lists, allowed, depth)
            size = len(estimates)
            close = bisect_right(estimates, self._gap - estimates[k - 1], k, key=neg) if size > k else size
            for scored in (close, size) if close < size else (size,):
                candidates = rows[:scored]
                scores = exact_scores(self._fixed, candidates, query)
                found, distinct = _best_distinct(candidates, scores, k)
                if scored == size < depth:
                    return found
                if distinct < max(k, 0.8 * (scored if scored < size else enough)):
                    continue
                bias, error = _mean_and_deviation(scores.tolist(), estimates[:scored])
                left_out = estimates[min(scored, size - 1)]
                if max(found[-1][1], to_beat) - bias - left_out >= self._code_error and (
                    estimates[k - 1] - left_out >= clearance * error
                    or to_beat - bias - left_out >= _WIDE_CLEARANCE * error
                ):
                    return found
            depth, clearance = 4 * depth, _WIDE_CLEARANCE


def _mean_and_deviation(scores: list[float], estimates: list[float]) -> tuple[float, float]:
    """Of their differences."""
    mean = (sum(scores) - sum(estimates)) / len(scores)
    return mean, math.sqrt(max(math.dist(scores, estimates) ** 2 / len(scores) - mean**2, 0))


def _best_distinct(rows: Rows, scores: Vectors, k: int) -> tuple[Scored, int]:
    """And about how many are distinct: a row is in a column once for each value that it has."""
    found = top(rows, scores, k)
    if len(dict(found)) == len(found):
        return found, len(scores)
    by_row = dict(zip(rows.tolist(), scores.tolist(), strict=True))
    return best(by_row.items(), k), len(by_row)
