"""Filters: one tree, three spellings, one meaning."""

from collections.abc import Mapping
from typing import Any

from ragkit.errors import FilterError
from ragkit.filters.evaluate import conditions, evaluate
from ragkit.filters.from_dict import from_dict
from ragkit.filters.from_text import from_text
from ragkit.filters.stored import from_json, to_json
from ragkit.filters.tree import (
    MAX_VALUES,
    And,
    AnyOf,
    Condition,
    Exists,
    F,
    Filter,
    Junction,
    Not,
    Or,
    Range,
    every,
)
from ragkit.filters.values import Reading, ValueType, equality_reading, range_reading, readings

__all__ = [
    "MAX_VALUES",
    "And",
    "AnyOf",
    "Condition",
    "Exists",
    "F",
    "Filter",
    "Junction",
    "Not",
    "Or",
    "Range",
    "Reading",
    "ValueType",
    "Where",
    "conditions",
    "equality_reading",
    "every",
    "from_json",
    "matches",
    "parse",
    "parse_restriction",
    "range_reading",
    "readings",
    "to_json",
]

Where = Filter | Mapping[str, Any] | str | None


def parse(where: Where) -> Filter | None:
    """The tree for a filter in any spelling. None, `{}` and blank text are no filter."""
    if where is None or isinstance(where, Filter):
        return where
    if isinstance(where, str):
        return from_text(where) if where.strip() else None
    if isinstance(where, Mapping):
        return from_dict(where) if where else None
    raise FilterError(
        f"{where!r} is not a filter: give a comparison such as F('year') >= 2020, a dict or text"
    )


def parse_restriction(where: Where) -> Filter | None:
    """For an application's limit on a search. An empty one is most often a tenant not filled in."""
    if (tree := parse(where)) is None and where is not None:
        raise FilterError("where is empty: leave it out to search everything")
    return tree


def matches(where: Where, metadata: Mapping[str, Any]) -> bool:
    """Whether `metadata` satisfies the filter, by the reference evaluator."""
    tree = parse(where)
    return tree is None or evaluate(tree, metadata)
