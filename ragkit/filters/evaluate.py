"""The reference evaluator. It defines what a filter means; every store must agree with it."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

from ragkit.filters.tree import And, AnyOf, Condition, Exists, Filter, Junction, Not, Or, Range
from ragkit.filters.values import Reading, range_reading, readings
from ragkit.metadata import leaves

_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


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
        case AnyOf(field):
            return not _stored(field, metadata).isdisjoint(where.readings)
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
