"""JSON and JSON Lines."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragkit import Document, ReadError
from ragkit.jsonfile import json_values
from ragkit_readers.records import find_fields, record_document
from ragkit_readers.tables import row_text
from ragkit_readers.text import TextReader
from ragkit_readers.values import storable_value


@dataclass(frozen=True)
class JsonReader(TextReader):
    """The records as rows of one table or, with `text_fields`, each as a document with its metadata."""

    extensions: tuple[str, ...] = ("json", "jsonl", "ndjson")
    text_fields: Sequence[str] = ()

    def documents(self, path: Path, text: str) -> Iterator[Document]:
        try:
            values = json_values(text)
            if self.text_fields and values:
                yield from self._records(path, values)
            else:
                rows = (row_text(_cells(record)) for record in _unwrapped(values))
                yield Document(str(path), "\n".join(filter(None, rows)), headings=False)
        except RecursionError:
            raise ReadError(f"{path.name} is nested too deep") from None
        except ValueError as error:
            raise ReadError(f"{path.name} is damaged or not JSON: {error}") from None

    def _records(self, path: Path, values: list[Any]) -> Iterator[Document]:
        try:
            records, names = values, find_fields(self.text_fields, _fields(values), path)
        except ReadError:  # as in {"total": 2, "items": [...]}
            records = _unwrapped(values)[len(values) == 1 :] or values
            names = find_fields(self.text_fields, _fields(records), path)
        for row, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise ReadError(f"{path.name}: record {row} is not an object")
            texts = [value for name in names for _, value in _cells(_take(record, name)) if value.strip()]
            # A record with no text is still found, by its other fields.
            yield record_document(path, row, texts or [row_text(_cells(record))], storable_value(record))


def _unwrapped(values: list[Any]) -> list[Any]:
    """A lone object, followed by the records of the lists in it, which it no longer holds."""
    if len(values) != 1 or not isinstance(values[0], dict):
        return values
    records: list[Any] = []

    def without_records(value: Any) -> Any:
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            records.extend(value)
            return None
        return (
            {key: without_records(item) for key, item in value.items()} if isinstance(value, dict) else value
        )

    return [without_records(values[0]), *records]


def _cells(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _cells(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        cells = [cell for item in value for cell in _cells(item, name)]
        plain = all(label == name for label, _ in cells)
        yield from [(name, ", ".join(text for _, text in cells))] if plain else cells
    elif value is not None:
        yield name, value if isinstance(value, str) else json.dumps(value)


def _fields(records: list[Any], prefix: str = "") -> dict[str, None]:
    """In order of appearance, with dotted names for nested ones."""
    names: dict[str, None] = {}
    for record in records:
        for key, value in record.items() if isinstance(record, dict) else ():
            names |= {prefix + key: None} | _fields([value], f"{prefix}{key}.")
    return names


def _take(record: Any, name: str) -> Any:
    if not isinstance(record, dict):
        return None
    outer, _, inner = name.partition(".")
    return record.pop(name) if name in record else _take(record.get(outer), inner)
