"""Compile a filter to the rows of a segment that match it."""

from typing import NamedTuple

from ragkit.filters import And, AnyOf, Exists, Filter, Not, Or, Range
from ragkit_stores.local.bitmaps import Bitmap
from ragkit_stores.local.columns import Column, Columns, Span


class Matches(NamedTuple):
    """The rows that are in `cover` and in `within`, where None is every row.

    The narrowest condition stays as spans of the columns, since a search can often scan those as they are.
    A filter that certainly matches nothing gives None in place of all this.
    """

    cover: list[Span] | None = None
    cover_size: int = 0
    within: Bitmap | None = None
    """It may have bits set past the last row, until it is joined with the rows that are alive."""
    outside: tuple[Span, ...] = ()
    """Spans that `within` is known to leave out, so that a search can pass over whole clusters."""

    def bitmap(self, columns: Columns) -> Bitmap | None:
        return _intersection(columns.bitmap(self.cover) if self.cover else None, self.within)

    def limited_to(self, bitmap: Bitmap | None, outside: tuple[Span, ...] = ()) -> "Matches":
        return Matches(
            self.cover, self.cover_size, _intersection(self.within, bitmap), self.outside + outside
        )


EVERY_ROW = Matches()


def match(where: Filter, columns: Columns) -> Matches | None:
    if isinstance(where, (AnyOf, Exists)):
        spans, size = columns.spans(where), 0
        for start, end in spans:
            size += end - start
        return Matches(spans, size) if spans else None
    if isinstance(where, Range):
        return _conjunction((where,), columns)
    if isinstance(where, And):
        return _conjunction(where.children, columns)
    if isinstance(where, Or):
        return _disjunction(where.children, columns)
    assert isinstance(where, Not)
    if (excluded := match(where.child, columns)) is None:
        return EVERY_ROW
    if (bitmap := excluded.bitmap(columns)) is None:
        return None
    return Matches(None, 0, ~bitmap, tuple(excluded.cover or ()) if excluded.within is None else ())


def _conjunction(children: tuple[Filter, ...], columns: Columns) -> Matches | None:
    result = EVERY_ROW
    windows: dict[Column | Span, Span] = {}
    for child in children:
        if isinstance(child, Range):
            column, (start, end) = columns.range(child)
            # Two bounds make one window, unless each may be met by another element of a list.
            key = column if column.one_value_a_row else (start, end)
            low, high = windows.get(key, (start, end))
            windows[key] = (max(start, low), min(end, high))
        elif found := match(child, columns):
            result = _both(result, found, columns)
        else:
            return None
    for start, end in windows.values():
        if start >= end:
            return None
        result = _both(result, Matches([(start, end)], end - start), columns)
    return result


def _both(left: Matches, right: Matches, columns: Columns) -> Matches:
    if left is EVERY_ROW:
        return right
    if right.cover and not (left.cover and left.cover_size <= right.cover_size):
        left, right = right, left
    return left.limited_to(right.bitmap(columns), right.outside)


def _disjunction(children: tuple[Filter, ...], columns: Columns) -> Matches | None:
    cover: list[Span] = []
    cover_size, covered = 0, True
    plain: list[Span] = []
    others: Bitmap | None = None
    for found in filter(None, (match(child, columns) for child in children)):
        cover += found.cover or []
        cover_size, covered = cover_size + found.cover_size, covered and bool(found.cover)
        if found.cover and found.within is None:
            plain += found.cover
        elif (bitmap := found.bitmap(columns)) is None:
            return EVERY_ROW
        else:
            others = bitmap if others is None else others | bitmap
    if others is None:
        return Matches(cover, cover_size) if cover else None
    within = others | columns.bitmap(plain) if plain else others
    return Matches(cover, cover_size, within) if covered else Matches(within=within)


def _intersection(left: Bitmap | None, right: Bitmap | None) -> Bitmap | None:
    return right if left is None else left if right is None else left & right
