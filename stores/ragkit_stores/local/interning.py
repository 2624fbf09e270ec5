"""Indexing works on each distinct word or value once, and leaves the repeats to NumPy."""

from array import array
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ragkit_stores.local.bitmaps import Rows

Item = TypeVar("Item", bound=Hashable)


class Expander(dict[Item, int], Generic[Item]):
    """Turns items into entries of `width` integers, calling `expand` once for each distinct item."""

    def __init__(self, expand: Callable[[Item], Iterable[int]], width: int, remember: int) -> None:
        self._expand, self._width, self._remember = expand, width, remember
        self._values, self._bounds = array("q"), array("q", [0])

    def __missing__(self, item: Item) -> int:
        self._values.extend(self._expand(item))
        self._bounds.append(len(self._values) // self._width)
        number = self[item] = len(self)
        return number

    def entries(self, items_by_row: Iterable[Iterable[Item]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The row of each entry, counted from 0, and the entries."""
        if len(self) > self._remember:
            self.clear()
            del self._values[:], self._bounds[1:]
        numbers: list[int] = []
        ends = []
        for items in items_by_row:
            numbers += map(self.__getitem__, items)
            ends.append(len(numbers))
        bounds, which = np.frombuffer(self._bounds, np.int64), np.array(numbers, np.intp)
        starts = bounds[which]
        sizes = bounds[which + 1] - starts
        rows = np.repeat(np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0)), sizes)
        return rows, np.frombuffer(self._values, np.int64).reshape(-1, self._width)[ranges(starts, sizes)]


def ranges(starts: Rows, sizes: Rows) -> Rows:
    """Each range from a start, of its size, one after another."""
    offsets: Rows = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return offsets + np.arange(len(offsets))
