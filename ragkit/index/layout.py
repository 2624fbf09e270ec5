"""How an index lays its chunks out as records. This is a stored format.

All bookkeeping sits under one metadata key, so the user's own `source` or `type` can win without harm.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragkit import metadata
from ragkit.documents import Chunk
from ragkit.errors import InputError
from ragkit.filters import F, Filter
from ragkit.records import Hit, Record
from ragkit.store import NAMESPACE_FIELD

OWN = "_ragkit"
NO_METADATA = "{}"
_LARGE_METADATA, _MAX_COPIED = 10_000, 100_000_000

SOURCE = F(f"{OWN}.source")
FOLDERS = F(f"{OWN}.folders")
TEXT_HASH = F(f"{OWN}.text_hash")
_NAMESPACE = F(NAMESPACE_FIELD)
# A source that has lost all its text keeps one record, which is no chunk, for the metadata it was given.
IS_CHUNK = ~F(f"{OWN}.blank").exists()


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

    def to_dict(self) -> dict[str, Any]:
        """What the command, the server and MCP give of a hit."""
        return {key: getattr(self, key) for key in ("id", "text", "score", "source", "metadata")}


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()[:32]


def chunk_id(namespace: str | None, source: str, position: int) -> str:
    return digest(namespace or "", source, position)


def records_of(
    source: str,
    facts: metadata.Metadata,
    state: dict[str, Any],
    pieces: list[tuple[Chunk, metadata.Metadata]],
) -> list[Record]:
    """The records of one version of a source, from each chunk and its document's metadata."""
    shared = state | {"source": source, "folders": facts.get("folders"), "modified": facts.get("modified")}

    def record(position: int, text: str, fields: metadata.Metadata, **own: Any) -> Record:
        own |= shared | {"chunks": len(pieces) or 1, "position": position, "text_hash": digest(text)}
        return Record(chunk_id(state["namespace"], source, position), text, {**fields, OWN: own})

    if not pieces and state["given"] != NO_METADATA:
        return [record(0, "", {}, blank=True)]
    records = []
    for position, (chunk, theirs) in enumerate(pieces):
        heading = {"heading": chunk.heading} if chunk.heading else {}
        fields = {"source": source, **facts, **heading, **theirs}
        records.append(record(position, chunk.text, fields, span=[chunk.start, chunk.end]))
    return records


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


def check_copies(fields: metadata.Metadata, chunks: int) -> None:
    """Each chunk has a copy, so a field as long as the text takes room by the square of its length."""
    if chunks > 1 and (size := len(metadata.encode(fields))) > max(_LARGE_METADATA, _MAX_COPIED / chunks):
        largest = max(fields, key=lambda key: len(metadata.encode({key: fields[key]})))
        raise InputError(
            f"{size:,} bytes of metadata would be copied into each of {chunks:,} chunks: "
            f"leave out the field {largest!r}, or index it as text"
        )
