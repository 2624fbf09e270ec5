"""The reference evaluator. It defines what a filter means; every store must agree with it."""

import operator
from collections.abc import Iterator, Mapping
from datetime import date
from functools import lru_cache
from typing import Any, Literal

from ragkit.filters.tree import And, AnyOf, Condition, Exists, Filter, Junction, Not, Or, Range
from ragkit.metadata import Scalar, instant, leaves

ValueType = Literal["boolean", "number", "string", "date"]
Reading = tuple[ValueType, Any]

_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def readings(stored: object) -> list[Reading]:
    """What a stored value can be compared as. A date is both its text and its instant."""
    if isinstance(stored, str):
        moment = instant(stored)
        return [("string", stored)] if moment is None else [("string", stored), ("date", moment)]
    if isinstance(stored, (int, float)):
        return [("boolean" if isinstance(stored, bool) else "number", stored)]
    if isinstance(stored, date):
        return [("string", stored.isoformat()), ("date", instant(stored))]
    return []


def equality_reading(operand: Scalar) -> Reading:
    """What an operand of equality is compared as: a string is always text."""
    return ("string", operand) if isinstance(operand, str) else readings(operand)[-1]


@lru_cache(256)  # a store may ask for each of its segments
def range_reading(bound: Scalar) -> Reading:
    """What the bound of a range is compared as: a string is an instant."""
    return readings(bound)[-1]


def evaluate(where: Filter, metadata: Mapping[str, Any]) -> bool:
    match where:
        case And(children):
            return all(evaluate(child, metadata) for child in children)
        case Or(children):
            return any(evaluate(child, metadata) for child in children)
        case Not(child):
            return not evaluate(child, metadata)
        case Exists(field):
            return any(name == field for name, _ in leaves(metadata))
        case AnyOf(field, values):
            return not _stored(field, metadata).isdisjoint(map(equality_reading, values))
        case Range(field, comparison, bound):
            wanted, limit = range_reading(bound)
            compare = _COMPARE[comparison]
            return any(kind == wanted and compare(value, limit) for kind, value in _stored(field, metadata))
    raise TypeError(f"not a filter: {where!r}")


def _stored(field: str, metadata: Mapping[str, Any]) -> set[Reading]:
    return {reading for name, value in leaves(metadata) if name == field for reading in readings(value)}


def conditions(where: Filter) -> Iterator[Condition]:
    """The leaves of the tree."""
    if isinstance(where, Condition):
        yield where
    elif isinstance(where, Not):
        yield from conditions(where.child)
    elif isinstance(where, Junction):
        for child in where.children:
            yield from conditions(child)
