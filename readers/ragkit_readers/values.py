"""Typed metadata from what files hold: a column of text, or JSON and YAML values."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from ragkit import ReadError
from ragkit.metadata import MAX_DEPTH, instant, scalar_problem, storable

_MISSING = frozenset({"", "-", "#n/a", "n/a", "na", "nan", "none", "null", "#div/0!", "#ref!", "#value!"})
_BOOLEANS = {"true": True, "false": False}
_MAX_VALUES = 100_000
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)"
        rf"(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][-+]\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_DAYS = ["%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y"]
_DAYS += ["%d-%b-%y", "%b %d, %Y", "%B %d, %Y"]
_DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_TIMES += [" %H:%M:%S.%f", " %H:%M UTC", " %H:%M:%S UTC", " %H:%M:%S.%f UTC"]
_DATE = re.compile(r"\w{1,9}[-/. ]\w{1,9},?[-/. ]\d{1,4}( .{4,19})?")
VERSION_FIELD = re.compile(r"(?:.*[ _-])?(?:version|ver|release)", re.IGNORECASE)  # where 3.10 is not 3.1
_VERSION = re.compile(r"\d\.\d+\.\d\d|\d+\.\d\.\d\d")


def typed_columns(
    columns: Mapping[str, Sequence[str]],
    decimal: str | None,
    day_first: bool | None,
    usual_decimal: str | None,
) -> dict[str, Sequence[Any]]:
    """Numbers, booleans and ISO dates, with None for an empty cell.

    A column is typed as a whole, so `10001` stays a string beside `02134`. The conventions that
    one column shows hold for the others.
    """
    spellings = {
        name: {cell for cell in cells if re.search(r"\d", cell) and cell.lower() not in _MISSING}
        for name, cells in columns.items()
    }
    for name in filter(VERSION_FIELD.fullmatch, columns):
        if any(re.fullmatch(r"\d+\.\d+", cell) for cell in spellings[name]):
            spellings[name] = set()
    marks = [decimal] if decimal else ".,"
    orders = [True, False] if day_first is None else [day_first]
    numbers = {name: _fitting({m: _numbers(cells, m) for m in marks}) for name, cells in spellings.items()}
    dates = {name: _fitting({o: _dates(cells, o) for o in orders}) for name, cells in spellings.items()}
    mark, order = _shown(numbers.values(), usual_decimal), _shown(dates.values(), None)
    typed: dict[str, Sequence[Any]] = {}
    for name, cells in columns.items():
        values = _chosen(name, dates[name], order, "day_first to true or false")
        values = values or _chosen(name, numbers[name], mark, "decimal to . or ,")
        if not values and {cell.lower() for cell in cells} - _MISSING <= _BOOLEANS.keys():
            values = {cell: _BOOLEANS[cell.lower()] for cell in cells if cell.lower() in _BOOLEANS}
        missing = _MISSING if values else {""}
        typed[name] = [None if cell.lower() in missing else values.get(cell, cell) for cell in cells]
    return typed


def _fitting(readings: dict[Any, dict[str, Any]]) -> dict[Any, dict[str, Any]]:
    return {convention: values for convention, values in readings.items() if values}


def _shown(columns: Iterable[dict[Any, Any]], default: Any) -> Any:
    """The convention of the columns that fit only one, if they agree."""
    certain = {next(iter(readings)) for readings in columns if len(readings) == 1}
    return certain.pop() if len(certain) == 1 else default


def _chosen(name: str, readings: dict[Any, dict[str, Any]], convention: Any, option: str) -> dict[str, Any]:
    if convention in readings or not readings:
        return readings.get(convention, {})
    first, *others = readings.values()
    if doubtful := sorted(cell for other in others for cell in first if first[cell] != other[cell]):
        raise ReadError(f"{doubtful[0]!r} in column {name!r} is ambiguous: set the reader's option {option}")
    return first


def _numbers(cells: set[str], mark: str) -> dict[str, Any]:
    """Nothing, unless every cell but those in words is a number that can be stored."""
    values: dict[str, Any] = {}
    for cell in cells:
        if re.search(r"[a-z]{3} ", cell):
            continue
        bare = re.sub(r"\s?[$€£¥]\s?", "", unicodedata.normalize("NFKC", cell), count=1).replace("−", "-")
        bare = re.sub(r"^\((\d+[.,].+)\)$", r"-\1", bare)  # an accountant's negative
        if len(bare) > 40 or not _NUMBERS[mark].fullmatch(bare) or re.fullmatch(r"\+[\d ]{8,}", bare):
            return {}  # the last is a telephone number
        plain = re.sub(rf"[^-+\deE{mark}]", "", bare).replace(",", ".")
        values[cell] = int(plain) if plain.lstrip("+-").isdigit() else float(plain)
        if scalar_problem(values[cell]):
            return {}
    return values


def _dates(cells: set[str], day_first: bool) -> dict[str, Any]:
    formats = [day + time for day in _DAYS + (_DAY_FIRST if day_first else _MONTH_FIRST) for time in _TIMES]
    values = {}
    for cell in cells:
        if instant(cell) is not None:
            values[cell] = cell
        elif _DATE.fullmatch(cell) and not _VERSION.fullmatch(cell) and (parsed := _date(cell, formats)):
            values[cell] = parsed
        elif _DATE.fullmatch(cell) or not any(map(str.isalpha, cell)):
            return {}
    return values if 2 * len(values) >= len(cells) else {}  # the rest are words, such as "Q3 2024"


def _date(cell: str, formats: list[str]) -> str | None:
    for at, format in enumerate(formats):
        with suppress(ValueError):
            moment = datetime.strptime(cell, format)
            formats.insert(0, formats.pop(at))  # the next cell is most likely the same
            return (moment if "%M" in format else moment.date()).isoformat()
    return None


def storable_value(value: Any) -> Any:
    """A parsed value as metadata: NaN becomes None, and what else no store holds becomes text."""
    left = _MAX_VALUES  # YAML's aliases can make a small file unfold without end

    def convert(item: Any, depth: int) -> Any:
        nonlocal left
        if (left := left - 1) < 0 or depth > MAX_DEPTH:
            raise ReadError(f"metadata may hold {_MAX_VALUES:,} values, nested {MAX_DEPTH} deep")
        if isinstance(item, dict):
            return {storable(str(key)): convert(each, depth + 1) for key, each in item.items()}
        if isinstance(item, (list, tuple)):
            return [convert(each, depth + 1) for each in item]
        if item is None or (isinstance(item, float) and not math.isfinite(item)):
            return None
        if isinstance(item, date):
            return item.isoformat()
        return storable(str(item)) if scalar_problem(item) else item

    return convert(value, 0)
