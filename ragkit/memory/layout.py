"""Memories to records, and back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from ragkit.index.layout import OWN, digest
from ragkit.memory.fields import FILTERABLE
from ragkit.memory.items import Remembered
from ragkit.memory.scope import Scope
from ragkit.metadata import instant, storable
from ragkit.records import Hit, Record

Stored = Record | Hit

_AS_STORED = "id kind user agent group session message_id role speaker position key".split()  # noqa: SIM905


def record_of(
    id: str, text: str, scope: Scope, metadata: Mapping[str, Any], own: dict[str, Any], label: str = ""
) -> Record:
    """`label` is searched with the text, and is no part of it."""
    own = {"audience": scope.audience, "user": scope.user, "agent": scope.agent, "group": scope.group, **own}
    if (clean := label + storable(text)) != text:
        own["exact"] = json.dumps(text)
    own["shadowed"] = [key for key in FILTERABLE if key in metadata]
    own = {key: value for key, value in own.items() if value is not None and value != []}
    return Record(id, clean, {key: own[key] for key in FILTERABLE if key in own} | {**metadata, OWN: own})


def own(record: Stored) -> dict[str, Any]:
    bookkeeping: dict[str, Any] = record.metadata[OWN]
    return bookkeeping


def content_id(record: Stored) -> str:
    """The same for all statements of one fact."""
    facts = own(record)
    return f"{facts.get('wording', facts['id'])}{facts.get('key', '')}"


def counter_id(thread: str) -> str:
    return digest(thread, "counter")


def place(thread: str, position: int) -> str:
    return f"{thread[:16]}:{position}"


def part_id(memory_id: str, part: int) -> str:
    return digest(memory_id, part) if part else memory_id


def part_ids(record: Stored) -> list[str]:
    """Of all the records of the turn that this is a part of."""
    return [part_id(own(record)["id"], part) for part in range(own(record).get("parts", 1))]


def text_of(record: Stored) -> str:
    exact = own(record).get("exact")
    return record.text if exact is None else str(json.loads(exact))


def fields_of(parts: Sequence[Stored]) -> dict[str, Any]:
    """Those of a Remembered, from its records in order."""
    stored, facts = parts[0].metadata, own(parts[0])
    hidden = {OWN, *FILTERABLE}.difference(facts.get("shadowed", ()))
    return {name: facts.get(name) for name in _AS_STORED} | {
        "text": "".join(map(text_of, parts)),
        "metadata": {key: value for key, value in stored.items() if key not in hidden},
        "created_at": datetime.fromisoformat(facts["created_at"]),
        "expires_at": facts.get("expires_at") and datetime.fromisoformat(facts["expires_at"]),
        "sources": facts.get("sources", []),
        "superseded": "audience" not in facts,
    }


def items_of(records: Iterable[Stored]) -> list[Remembered]:
    """One for each memory among the records, oldest first."""
    by_id: dict[str, dict[int, Stored]] = {}
    for record in records:
        if "id" not in own(record):
            continue
        parts, part = by_id.setdefault(own(record)["id"], {}), own(record).get("part", 0)
        if part not in parts or "audience" in own(record):  # a slot tells that its fact is current
            parts[part] = record
    items = (Remembered(**fields_of([parts[part] for part in sorted(parts)])) for parts in by_id.values())
    return sorted(items, key=chronologically)


@lru_cache(1024)
def time_of(moment: str | datetime) -> int:
    """In microseconds, so that times with and without a zone compare."""
    return instant(datetime.fromisoformat(moment) if isinstance(moment, str) else moment) or 0


def chronologically(item: Remembered) -> tuple[int, bool, str, int, str]:
    return time_of(item.created_at), item.kind == "fact", item.session or "", item.position or 0, item.id
