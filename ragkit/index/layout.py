"""How an index lays its chunks out as records. This is a stored format.

All bookkeeping sits under one metadata key, so the user's own `source` or `type` can win without harm.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragkit import metadata
from ragkit.errors import InputError
from ragkit.filters import F, Filter
from ragkit.records import Hit, Record

OWN = "_ragkit"

SOURCE = F(f"{OWN}.source")
FOLDERS = F(f"{OWN}.folders")
POSITION = F(f"{OWN}.position")
TEXT_HASH = F(f"{OWN}.text_hash")
_NAMESPACE = F(f"{OWN}.namespace")


@dataclass(slots=True)
class Passage(Hit):
    """A hit of an index. `start` and `end` are its offsets in the document or page that was read."""

    source: str
    start: int
    end: int

    @classmethod
    def of(cls, hit: Hit) -> "Passage":
        own = hit.metadata.get(OWN, {})
        start, end = own.get("span", (0, len(hit.text)))
        return cls(hit.id, hit.text, visible(hit), hit.score, source_of(hit), start, end)


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()[:32]


def visible(record: Record | Hit) -> metadata.Metadata:
    return {key: value for key, value in record.metadata.items() if key != OWN}


def source_of(record: Record | Hit) -> str:
    """A record that was written straight to the store is its own source."""
    return str(record.metadata.get(OWN, {}).get("source", record.id))


def in_namespace(namespace: str | None) -> Filter:
    return ~_NAMESPACE.exists() if namespace is None else _NAMESPACE.any_of([namespace])


def under(paths: Iterable[Path]) -> Filter:
    """The files at or below these resolved paths."""
    names = [str(path) for path in paths]
    return SOURCE.any_of(names) | FOLDERS.any_of(names)


def check_metadata(given: Mapping[str, Any]) -> str:
    """The metadata as JSON, if a user may set it."""
    encoded = metadata.encode(given).decode()
    if reserved := [key for key in given if key.partition(".")[0] == OWN]:
        raise InputError(f"the metadata key {reserved[0]!r} is reserved for ragkit")
    return encoded
