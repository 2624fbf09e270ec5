"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragkit import Document, ReadError
from ragkit.jsonfile import json_values
from ragkit_readers.records import find_fields, has_fields, record_document
from ragkit_readers.tables import row_text
from ragkit_readers.text import TextReader
from ragkit_readers.values import storable_value

Lists = dict[str, list[Any]]


@dataclass(frozen=True)
class JsonReader(TextReader):
    """The records as rows of one table or, with `text_fields`, each as a document with its metadata."""

    extensions: tuple[str, ...] = ("json", "jsonl", "ndjson")
    text_fields: Sequence[str] = ()
    version = 3

    def documents(self, path: Path, text: str) -> Iterator[Document]:
        try:
            values = json_values(text)
            if self.text_fields and values:
                yield from self._records(path, values)
            else:
                yield Document(str(path), _table(*_unwrapped(values)), headings=False)
        except RecursionError:
            raise ReadError(f"{path.name} is nested too deep") from None
        except ValueError as error:
            raise ReadError(f"{path.name} is damaged or not JSON: {error}") from None

    def _records(self, path: Path, values: list[Any]) -> Iterator[Document]:
        records = values
        if not has_fields(self.text_fields, _fields(values)):
            rest, lists = _unwrapped(values)  # as in {"total": 2, "items": [...]}
            own = [name for name, items in lists.items() if has_fields(self.text_fields, _fields(items))]
            if own:
                records = [record for name in own for record in lists.pop(name)]
                if lists or any(re.search(r"[^\W\d]", text) for _, text in _cells(rest)):
                    yield Document(str(path), _table(rest, lists), headings=False)
        names = find_fields(self.text_fields, _fields(records), path)
        for row, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise ReadError(f"{path.name}: record {row} is not an object")
            texts = [value for name in names for _, value in _cells(_take(record, name)) if value.strip()]
            # A record with no text is still found, by its other fields.
            yield record_document(path, row, texts or [row_text(_cells(record))], storable_value(record))


def _unwrapped(values: list[Any]) -> tuple[list[Any], Lists]:
    """A lone object less its lists of records, and those lists by their dotted names."""
    lists: Lists = {}

    def without_records(value: Any, name: str) -> Any:
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            lists.setdefault(name, []).extend(value)
            return None
        if isinstance(value, dict):
            return {
                key: without_records(item, f"{name}.{key}" if name else key) for key, item in value.items()
            }
        return value

    return [without_records(values[0], "")] if len(values) == 1 else values, lists


def _table(values: list[Any], lists: Lists) -> str:
    """Among several lists, each row says which it is from. The name of a lone one is a line above it."""
    rows = [row_text(_cells(value)) for value in values]
    for name, records in lists.items():
        if len(lists) == 1:
            rows.append(name)
        rows += [row_text(_cells(record, name if len(lists) > 1 else "")) for record in records]
    return "\n".join(filter(None, rows))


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
            inner = value if isinstance(value, list) else [value]
            names |= {prefix + key: None} | _fields(inner, f"{prefix}{key}.")
    return names


def _take(record: Any, name: str) -> Any:
    """Remove the field and return it. Records may spell its name in different cases."""
    if isinstance(record, list):
        return [_take(item, name) for item in record]
    if not isinstance(record, dict):
        return None
    keys = {key.casefold(): key for key in record} | {key: key for key in record}
    if key := keys.get(name) or keys.get(name.casefold()):
        return record.pop(key)
    outer, _, inner = name.partition(".")
    return _take(record.get(keys.get(outer) or keys.get(outer.casefold())), inner) if inner else None
