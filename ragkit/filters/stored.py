"""A filter as JSON, to keep with a run. This is a stored format."""

from typing import Any

from ragkit import metadata
from ragkit.filters.tree import And, AnyOf, Exists, Filter, Junction, Not, Or, Range


def to_json(where: Filter | None) -> Any:
    """Values go as metadata does, so that a date stays a date."""
    if isinstance(where, Junction):
        return ["and" if isinstance(where, And) else "or", *map(to_json, where.children)]
    if isinstance(where, Not):
        return ["not", to_json(where.child)]
    if isinstance(where, Exists):
        return ["exists", where.field]
    if isinstance(where, AnyOf):
        return ["in", where.field, metadata.encode({"values": list(where.values)}).decode()]
    if isinstance(where, Range):
        return [where.comparison, where.field, metadata.encode({"values": [where.bound]}).decode()]
    assert where is None
    return None


def from_json(stored: Any) -> Filter | None:
    return None if stored is None else _tree(*stored)


def _tree(operator: Any, *parts: Any) -> Filter:
    if operator in ("and", "or"):
        return (And if operator == "and" else Or)(tuple(_tree(*part) for part in parts))
    if operator == "not":
        return Not(_tree(*parts[0]))
    if operator == "exists":
        return Exists(parts[0])
    values = metadata.decode(parts[1])["values"]
    return AnyOf(parts[0], tuple(values)) if operator == "in" else Range(parts[0], operator, values[0])
