"""What an index holds, and why a filter finds nothing in it."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from ragkit.filters import (
    AnyOf,
    Condition,
    F,
    Filter,
    Range,
    conditions,
    equality_reading,
    range_reading,
    readings,
)
from ragkit.index.layout import source_of, visible
from ragkit.metadata import leaves
from ragkit.records import Record
from ragkit.store import Store

_SAMPLE = 1_000  # records read to suggest a field's name or to learn its types
_MAX_LISTED = 50
MAX_NOTES = 10


@dataclass(frozen=True)
class Summary:
    sources: dict[str, int]
    """Each source, with its number of chunks."""
    fields: dict[str, list[str]]
    """Each field, with the types of its values: boolean, date, number or string."""

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Summary":
        sources: Counter[str] = Counter()
        types: dict[str, set[str]] = defaultdict(set)
        for record in records:
            sources[source_of(record)] += 1
            for name, value in leaves(visible(record)):
                if found := readings(value):
                    types[name].add(found[-1][0])
        return cls(dict(sorted(sources.items())), {name: sorted(types[name]) for name in sorted(types)})


def mismatches(store: Store, scope: Filter, where: Filter) -> Iterator[str]:
    """A sentence for each condition that no record could meet, for its field's name or type."""
    known = cache(lambda: list(Summary.of(islice(store.scan(scope), _SAMPLE)).fields))
    for condition in dict.fromkeys(conditions(where)):
        name, present = condition.field, scope & F(condition.field).exists()
        if not store.count(present):
            close = difflib.get_close_matches(name.lower(), known(), 1)
            listed = ", ".join(known()[:_MAX_LISTED]) or "none"
            advice = f"did you mean {close[0]!r}?" if close else f"fields include: {listed}"
            yield f"no chunk has a field {name!r}; {advice}"
        elif store.count(scope & condition):
            continue
        elif (wanted := _wanted_types(condition)) and (
            held := _other_types(islice(store.scan(present), _SAMPLE), name, wanted)
        ):
            compared = " or ".join(sorted(wanted))
            yield f"{name!r} holds {' and '.join(held)} values, but is compared with a {compared}"
        elif isinstance(condition, AnyOf) and isinstance(value := next(iter(condition.values), None), str):
            spellings = (value.lower(), value.upper(), value.title(), str(Path.cwd() / value))
            if meant := next((each for each in spellings if store.count(scope & (F(name) == each))), None):
                yield f"no chunk's {name!r} is {value!r}; did you mean {meant!r}?"


def _wanted_types(condition: Condition) -> set[str]:
    if isinstance(condition, AnyOf):
        return {equality_reading(value)[0] for value in condition.values}
    return {range_reading(condition.bound)[0]} if isinstance(condition, Range) else set()


def _other_types(records: Iterable[Record], name: str, wanted: set[str]) -> list[str]:
    """The field's types, or nothing as soon as one of its values is of a wanted type."""
    held: set[str] = set()
    for record in records:
        for found in (readings(value) for field, value in leaves(record.metadata) if field == name):
            if any(kind in wanted for kind, _ in found):
                return []
            held.add(found[-1][0] if found else "dict")
    return sorted(held)
