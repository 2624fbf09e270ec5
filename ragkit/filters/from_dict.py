"""The dict spelling: `{"year": {"$gte": 2020}}`."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ragkit.errors import FilterError
from ragkit.filters.tree import And, F, Filter, Or, check_depth, every


def _exists(field: F, wanted: object) -> Filter:
    if not isinstance(wanted, bool):
        raise FilterError(f"$exists for {field.name!r} takes true or false, not {wanted!r}")
    return field.exists() if wanted else ~field.exists()


_OPERATORS: dict[str, Callable[[F, Any], Filter]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$lt": F.__lt__,
    "$lte": F.__le__,
    "$gt": F.__gt__,
    "$gte": F.__ge__,
    "$in": F.any_of,
    "$nin": lambda field, values: ~field.any_of(values),
    "$all": F.all_of,
    "$exists": _exists,
}


def from_dict(spec: object, depth: int = 1) -> Filter:
    check_depth(depth)
    if isinstance(spec, Filter):
        return spec
    if not isinstance(spec, Mapping):
        raise FilterError(f"expected a dict of conditions, not {spec!r}")
    return _all(_entry(key, value, depth) for key, value in spec.items())


def _entry(key: Any, value: Any, depth: int) -> Filter:
    if key in ("$and", "$or"):
        if not isinstance(value, (list, tuple)) or not value:
            raise FilterError(f"{key} takes a list of at least one filter")
        return (And if key == "$and" else Or)(tuple(from_dict(item, depth + 1) for item in value))
    if key == "$not":
        return ~from_dict(value, depth + 1)
    if str(key).startswith("$"):
        raise FilterError(f"unknown operator {key!r}: filters are joined by $and, $or and $not")
    return _on_field(F(key), value, depth)


def _on_field(field: F, spec: Any, depth: int) -> Filter:
    check_depth(depth)
    if not isinstance(spec, Mapping):
        return field.any_of([spec])
    return _all(_operation(field, name, operand, depth) for name, operand in spec.items())


def _operation(field: F, name: str, operand: Any, depth: int) -> Filter:
    if name == "$not":
        return ~_on_field(field, operand, depth + 1)
    if name not in _OPERATORS:
        raise FilterError(
            f"unknown operator {name!r} for {field.name!r}: use {', '.join(_OPERATORS)} or $not, "
            "and dots to reach a nested field"
        )
    return _OPERATORS[name](field, operand)


def _all(filters: Iterator[Filter]) -> Filter:
    if (where := every(filters)) is None:
        raise FilterError("an empty dict inside a filter is not a condition")
    return where
