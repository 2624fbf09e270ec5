"""Compile a filter to the rows of a segment that match it."""

from functools import reduce
from typing import NamedTuple

from ragkit.filters import And, Condition, Filter, Not, Or, Range
from ragkit_stores.local.bitmaps import Bitmap
from ragkit_stores.local.columns import Column, Columns, Span


class Matches(NamedTuple):
    """Some rows, or with no bitmap, all of them. A filter that certainly matches no row gives None instead."""

    bitmap: Bitmap | None
    """It may have bits set past the last row, until it is joined with the rows that are alive."""
    cover: list[Span] | None = None
    """Spans of the columns that hold every match, and perhaps other rows."""
    cover_size: int = 0


EVERY_ROW = Matches(None)


def match(where: Filter, columns: Columns) -> Matches | None:
    if isinstance(where, Range):
        return _conjunction((where,), columns)
    if isinstance(where, Condition):
        spans = columns.spans(where)
        return Matches(columns.bitmap(spans), spans, sum([end - start for start, end in spans])) if spans else None
    if isinstance(where, And):
        return _conjunction(where.children, columns)
    if isinstance(where, Or):
        found = filter(None, (match(child, columns) for child in where.children))
        return reduce(_either, found, first) if (first := next(found, None)) else None
    assert isinstance(where, Not)
    if (excluded := match(where.child, columns)) is None:
        return EVERY_ROW
    return None if excluded.bitmap is None else Matches(~excluded.bitmap)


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
            result = _both(result, found)
        else:
            return None
    for start, end in windows.values():
        if start >= end:
            return None
        result = _both(result, Matches(columns.range_bitmap((start, end)), [(start, end)], end - start))
    return result


def _both(left: Matches, right: Matches) -> Matches:
    if left.bitmap is None or right.bitmap is None:
        return right if left.bitmap is None else left
    narrower = left if right.cover is None or (left.cover and left.cover_size < right.cover_size) else right
    return Matches(left.bitmap & right.bitmap, narrower.cover, narrower.cover_size)


def _either(left: Matches, right: Matches) -> Matches:
    if left.bitmap is None or right.bitmap is None:
        return EVERY_ROW
    if left.cover is None or right.cover is None:
        return Matches(left.bitmap | right.bitmap)
    return Matches(left.bitmap | right.bitmap, left.cover + right.cover, left.cover_size + right.cover_size)
