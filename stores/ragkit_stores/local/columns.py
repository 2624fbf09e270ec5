"""A segment's metadata as sorted columns, one for each field and type, laid end to end.

A condition is a few spans of that one array, found by bisection.
"""

import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ragkit.filters import AnyOf, Condition, Range, equality_reading, range_reading, readings
from ragkit.metadata import decode, leaves
from ragkit_stores.keys import hashed, sortable
from ragkit_stores.local import bitmaps
from ragkit_stores.local.bitmaps import Bitmap
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.interning import Expander

Span = tuple[int, int]

_DICT = "dict"
_LIST = 256
_STRIPES_PER_SEGMENT = 128
_MAX_REMEMBERED = 10_000


class Column(NamedTuple):
    start: int
    end: int
    one_value_a_row: bool


def _sort_key(kind: str, value: Any, salt: bytes) -> int:
    if kind == "string":
        # Salted, so that nobody can craft a value that collides with another tenant's.
        return hashed(value, salt)
    return sortable(value) if kind == "number" else int(value)


class ColumnsBuilder:
    def __init__(self) -> None:
        self._salt = secrets.token_bytes(16)
        self._names: dict[str, int] = {}
        self._expander = Expander(self._expand, width=2, remember=20_000)
        self._rows: list[bitmaps.Rows] = []
        self._entries: list[bitmaps.Rows] = []

    def add(self, first_row: int, encoded: Sequence[str]) -> None:
        rows, entries = self._expander.entries(map(_items, encoded))
        self._rows.append((rows + first_row).astype(np.int32))
        self._entries.append(entries)

    def _expand(self, item: tuple[str, object, Any]) -> Iterator[int]:
        field, _, stored = item
        found: Sequence[tuple[str, Any]] = readings(stored)
        for kind, value in found or [(_DICT, 0)]:
            yield self._names.setdefault(f"{kind} {field}", len(self._names))
            yield _sort_key(kind, value, self._salt)

    def finish(self) -> Arrays:
        del self._expander  # it refers back here, and the cycle would hold all this until a full collection
        rows, (numbers, keys) = np.concatenate(self._rows), np.concatenate(self._entries).T
        by_column = np.argsort(numbers.astype(np.min_scalar_type(len(self._names))), kind="stable")
        bounds = np.concatenate([[0], np.cumsum(np.bincount(numbers, minlength=len(self._names)))])
        rows, keys = rows[by_column], keys[by_column]
        single = np.ones(len(self._names), bool)
        for column in np.flatnonzero(np.diff(bounds) > 1).tolist():
            part = slice(bounds[column], bounds[column + 1])
            single[column] = (rows[part][1:] != rows[part][:-1]).all()
            order = keys[part].argsort(kind="stable")
            rows[part], keys[part] = rows[part][order], keys[part][order]
        names = np.array([hashed(name, self._salt) for name in self._names], np.int64)
        by_name = names.argsort()
        return {
            "column_salt": np.frombuffer(self._salt, np.uint8),
            "column_names": names[by_name],
            "column_places": np.stack([bounds[:-1], bounds[1:], single], axis=1)[by_name],
            "column_keys": keys,
            "column_rows": rows,
            "column_bounds": _list_bounds(keys, bounds),
        }


def _list_bounds(keys: bitmaps.Rows, column_bounds: bitmaps.Rows) -> bitmaps.Rows:
    """Cut the columns into lists for scanning. A frequent value has lists of its own; rare ones share."""
    changes = np.ones(len(keys) + 1, bool)
    changes[1:-1] = keys[1:] != keys[:-1]
    changes[column_bounds] = True
    (runs,) = changes.nonzero()
    (frequent,) = (np.diff(runs) >= _LIST // 4).nonzero()
    regular = runs[runs.searchsorted(np.arange(0, len(keys), _LIST))]
    return np.unique(np.concatenate([runs[frequent], runs[frequent + 1], regular, runs[-1:]]))


def _items(encoded: str) -> list[tuple[str, object, Any]]:
    """Equal only if they index alike. Python holds that True == 1, and that an instant is one in any zone."""
    return [
        (field, value.tzinfo if (kind := type(value)) is datetime else kind, None if kind is dict else value)
        for field, value in leaves(decode(encoded))
    ]


class Columns:
    def __init__(self, arrays: Arrays, size: int) -> None:
        self.size = size
        self.rows = arrays["column_rows"]
        self._keys: Any = arrays["column_keys"].data
        self.bounds = arrays["column_bounds"]
        self._bounds: Any = self.bounds.data
        self._names, self._places = arrays["column_names"], arrays["column_places"]
        self._salt = arrays["column_salt"].tobytes()
        self._stripe = max(1024, size // _STRIPES_PER_SEGMENT)
        self._columns: dict[tuple[str, str], Column] = {}
        self._spans: dict[tuple[str, type, Any], Span] = {}
        self._bitmaps: dict[Span, Bitmap] = {}
        self._prefixes: dict[Column, list[Bitmap]] = {}

    def column(self, kind: str, field: str) -> Column:
        if (found := self._columns.get((kind, field))) is None:
            name = hashed(f"{kind} {field}", self._salt)
            at = int(self._names.searchsorted(name))
            known = at < len(self._names) and self._names[at] == name
            found = Column(*self._places[at].tolist()) if known else Column(0, 0, True)
            if len(self._columns) < _MAX_REMEMBERED:
                self._columns[kind, field] = found
        return found

    def range(self, condition: Range) -> tuple[Column, Span]:
        kind, bound = range_reading(condition.bound)
        column = self.column(kind, condition.field)
        bisect = bisect_left if condition.comparison in ("<", ">=") else bisect_right
        cut = bisect(self._keys, _sort_key(kind, bound, self._salt), column.start, column.end)
        return column, (column.start, cut) if "<" in condition.comparison else (cut, column.end)

    def spans(self, condition: Condition) -> list[Span]:
        """For equality, or else existence."""
        field = condition.field
        if not isinstance(condition, AnyOf):  # every date is a string too
            found = [self.column(kind, field)[:2] for kind in ("string", "number", "boolean", _DICT)]
        elif len(condition.values) == 1:
            # The same tenants and users ask again and again. The type is in the key, since True == 1.
            key = field, type(value := condition.values[0]), value
            if (span := self._spans.get(key)) is None:
                if len(self._spans) >= _MAX_REMEMBERED:
                    self._spans.clear()
                span = self._spans[key] = self._span(field, *equality_reading(value))
            return [span] if span[0] < span[1] else []
        else:
            found = [self._span(field, *equality_reading(value)) for value in condition.values]
        return sorted({span for span in found if span[0] < span[1]})

    def _span(self, field: str, kind: str, value: Any) -> Span:
        start, end, _ = self.column(kind, field)
        key = _sort_key(kind, value, self._salt)
        start = bisect_left(self._keys, key, start, end)
        return start, bisect_right(self._keys, key, start, end)

    def lists(self, spans: list[Span]) -> tuple[bitmaps.Rows, bool]:
        """The lists, as `bounds` marks them out, that hold the spans, and whether they hold nothing else."""
        bounds, parts, exactly = self._bounds, [], True
        for start, end in spans:
            first, last = bisect_right(bounds, start) - 1, bisect_left(bounds, end)
            exactly = exactly and bounds[first] == start and bounds[last] == end
            parts.append(range(first, last))
        lists = np.arange(first, last) if len(parts) == 1 else np.fromiter(set(chain(*parts)), np.int64)
        return lists, exactly

    def is_frequent_value(self, span: Span) -> bool:
        start, end = span
        return end - start >= self._stripe and self._keys[start] == self._keys[end - 1]

    def bitmap(self, spans: list[Span]) -> Bitmap:
        """Those of frequent values and of wide stripes are kept, at up to 16 bytes for each of their rows."""
        parts, loose = [], []
        for span in spans:
            if self.is_frequent_value(span):
                parts.append(self._kept(span))
            elif span[1] - span[0] >= 2 * self._stripe:
                parts.append(self._wide(*span))
            else:
                loose.append(self.rows[span[0] : span[1]])
        if loose:
            parts.append(bitmaps.of_rows(loose, self.size))
        return reduce(np.bitwise_or, parts)

    def _kept(self, span: Span) -> Bitmap:
        if (bitmap := self._bitmaps.get(span)) is None:
            bitmap = self._bitmaps[span] = bitmaps.of_rows([self.rows[span[0] : span[1]]], self.size)
        return bitmap

    def _wide(self, start: int, end: int) -> Bitmap:
        """Whole stripes of the column, and the rows at either side of them."""
        column, stripe = self._column_at(start), self._stripe
        first, last = -((column.start - start) // stripe), (end - column.start) // stripe
        inner_start, inner_end = column.start + first * stripe, column.start + last * stripe
        sides = [self.rows[start:inner_start], self.rows[inner_end:end]]
        if not column.one_value_a_row:
            stripes = [self._kept((at, at + stripe)) for at in range(inner_start, inner_end, stripe)]
            return reduce(np.bitwise_or, stripes, bitmaps.of_rows(sides, self.size))
        if (prefixes := self._prefixes.get(column)) is None:
            prefixes = [bitmaps.of_rows([], self.size)]
            for at in range(column.start, column.end - stripe + 1, stripe):
                prefixes.append(bitmaps.extended(prefixes[-1].copy(), self.rows[at : at + stripe]))
            self._prefixes[column] = prefixes
        return bitmaps.extended(prefixes[last] ^ prefixes[first], np.concatenate(sides))

    def _column_at(self, position: int) -> Column:
        return self._by_start[bisect_right(self._by_start, (position, np.inf)) - 1]

    @cached_property
    def _by_start(self) -> list[Column]:
        wide = self._places[self._places[:, 1] - self._places[:, 0] >= self._stripe]
        return sorted(Column(*place) for place in wide.tolist())
