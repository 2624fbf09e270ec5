"""Where a filter's matches lie among the clusters, as far as its frequent values tell."""

from functools import reduce

import numpy as np

from ragkit.records import Vectors
from ragkit_stores.local import bitmaps
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.columns import Columns, Span
from ragkit_stores.local.matching import Matches


class Occupancy:
    def __init__(self, arrays: Arrays, columns: Columns) -> None:
        self._rows, self._bounds, self._columns = arrays["cluster_rows"], arrays["cluster_bounds"], columns
        self._by_value: dict[Span, Vectors] = {}

    def shares(self, matches: Matches) -> Vectors | None:
        """About what share of each cluster's rows can match. It is 0 only if none do."""
        is_frequent = self._columns.is_frequent_value
        shares = [1 - self._with_value(span) for span in matches.outside if is_frequent(span)]
        if matches.cover and all(map(is_frequent, matches.cover)):
            shares.append(reduce(np.add, map(self._with_value, matches.cover)))
        return reduce(np.minimum, shares) if shares else None

    def _with_value(self, span: Span) -> Vectors:
        if (shares := self._by_value.get(span)) is None:
            held = bitmaps.holds(self._columns.bitmap([span]), self._rows)
            counts = np.add.reduceat(held, self._bounds[:-1], dtype=np.int32)
            shares = self._by_value[span] = np.divide(counts, np.diff(self._bounds), dtype=np.float32)
        return shares
