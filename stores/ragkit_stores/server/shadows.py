"""Metadata as engines can filter it. This is a stored format.

Engines disagree on types, lists, nesting and missing keys, so a record's metadata is kept whole as text, and
filters run on its shadow, which is only integers:

- tokens: a hash for each (type, field, value), and one for each (type, field) that is present;
- bounds: the least and the greatest of a field's numbers, and of its dates. Some element of a list is above x
  exactly if its greatest is.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from ragkit.filters import (
    And,
    AnyOf,
    Exists,
    Filter,
    Junction,
    Not,
    Range,
    range_reading,
    readings,
)
from ragkit.metadata import leaves
from ragkit_stores.keys import hashed, sortable

Native = TypeVar("Native")

_DICT = "dict"
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_FINE = {"number": 1 << 20, "date": 1000}


class Shadow(NamedTuple):
    values: dict[int, set[int]]
    """By the token of each (type, field), those of its values."""
    bounds: dict[str, int]

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "Shadow":
        values: dict[int, set[int]] = {}
        ordered: dict[tuple[str, str], list[int]] = {}
        for field, stored in leaves(metadata):
            found: list[tuple[str, Any]] = [*readings(stored)] or [(_DICT, 0)]
            for kind, value in found:
                key = _key(kind, value)
                values.setdefault(column(kind, field), set()).add(_token(kind, field, key))
                if kind in _FINE:
                    ordered.setdefault((kind, field), []).append(key)
        bounds = {}
        for (kind, field), keys in ordered.items():
            for name, key in zip(_bound_names(kind, field), (min(keys), max(keys)), strict=True):
                bounds[name], fine = _split(kind, key)
                if fine:
                    bounds[f"{name}_fine"] = fine
        return cls(values, bounds)

    @property
    def ranges(self) -> list[tuple[str, str]]:
        """The names of each field's least and greatest."""
        coarse = [name for name in self.bounds if not name.endswith("_fine")]
        return list(zip(coarse[::2], coarse[1::2], strict=True))

    @property
    def tokens(self) -> list[int]:
        return [*self.values, *[token for tokens in self.values.values() for token in tokens]]


class Translator(ABC, Generic[Native]):
    """Compiles a filter on metadata to an engine's filter on shadows.

    Negation is pushed to the leaves, so an engine needs no `not`, and a missing value is never unknown.
    """

    @abstractmethod
    def all_of(self, parts: list[Native]) -> Native: ...

    @abstractmethod
    def any_of(self, parts: list[Native]) -> Native: ...

    @abstractmethod
    def holds(self, tokens: list[int], wanted: bool) -> Native:
        """The record has one of the tokens or, if not `wanted`, none."""

    @abstractmethod
    def compare(self, bound: str, comparison: str, value: int) -> Native:
        """False for a record that lacks the bound."""

    def equals(self, values: dict[int, set[int]], wanted: bool) -> Native:
        return self.holds(sorted(set().union(*values.values())), wanted)

    def within(self, column: int, comparison: Native) -> Native:
        return comparison

    def translate(self, where: Filter | None, wanted: bool = True) -> Native | bool:
        """True or False if that is so of every record, since engines differ on empty conditions."""
        match where:
            case None:
                return wanted
            case Not(child):
                return self.translate(child, not wanted)
            case Junction(children):
                needs_all = isinstance(where, And) == wanted
                parts = [self.translate(child, wanted) for child in children]
                if any(part is (not needs_all) for part in parts):
                    return not needs_all
                if len(open_parts := [part for part in parts if not isinstance(part, bool)]) < 2:
                    return open_parts[0] if open_parts else needs_all
                return self.all_of(open_parts) if needs_all else self.any_of(open_parts)
            case Exists(field):  # every date is a string too
                return self.holds(
                    [column(kind, field) for kind in ("string", "number", "boolean", _DICT)], wanted
                )
            case AnyOf(field):
                values: dict[int, set[int]] = {}
                for kind, value in where.readings:
                    values.setdefault(column(kind, field), set()).add(_token(kind, field, _key(kind, value)))
                return self.equals(values, wanted) if values else not wanted
        assert isinstance(where, Range)
        return self._range(where, wanted)

    def _range(self, where: Range, wanted: bool) -> Native:
        kind, operand = range_reading(where.bound)
        coarse, fine = _split(kind, _key(kind, operand))
        name = _bound_names(kind, where.field)[">" in where.comparison]
        comparison = where.comparison if wanted else _OPPOSITE[where.comparison]
        if fine:
            tied = [
                self.compare(name, f"{comparison[0]}=", coarse),
                self.compare(f"{name}_fine", comparison, fine),
            ]
            compared = self.any_of([self.compare(name, comparison[0], coarse), self.all_of(tied)])
        else:
            compared = self.compare(name, comparison, coarse)
        present = column(kind, where.field)
        return (
            self.within(present, compared)
            if wanted
            else self.any_of([self.holds([present], False), compared])
        )


@lru_cache(4096)
def column(kind: str, field: str) -> int:
    return hashed(f"{kind}\0{field}")


@lru_cache(4096)
def _bound_names(kind: str, field: str) -> tuple[str, str]:
    name = f"{column(kind, field) % 2**64:016x}"
    return f"min_{name}", f"max_{name}"


def _key(kind: str, value: Any) -> Any:
    return sortable(value) if kind == "number" else value


def _token(kind: str, field: str, key: Any) -> int:
    return hashed(f"{kind}\0{field}\0{key}")


def _split(kind: str, key: int) -> tuple[int, int]:
    """Two integers that pass through any engine's doubles unchanged.

    The first is odd if the second is not 0. So it alone decides against a whole number or millisecond.
    """
    coarse, fine = divmod(key, _FINE[kind])
    return 2 * coarse + bool(fine), fine
