"""The things that can be indexed, files and Documents, behind one shape."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from ragkit.documents import Document
from ragkit.errors import InputError, ReadError
from ragkit.index.layout import check_metadata, digest
from ragkit.index.readers import Shelf
from ragkit.metadata import Metadata, decode, encode, text_problem
from ragkit.reader import Reader, check_size, file_type

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class FileSource:
    path: Path
    shelf: Shelf
    options: Mapping[str, Any] | None
    """For its reader. None keeps those that it was given before."""
    is_mount: Callable[[Path], bool]

    @property
    def name(self) -> str:
        return str(self.path)

    def keeping(self, earlier: Mapping[str, Any]) -> "FileSource":
        """A secret alone, which is never kept, replaces nothing."""
        given = self.options or {}
        replaces = self.options is not None and (
            not given or self.shelf.worth_keeping(file_type(self.path), given)
        )
        return self if replaces else replace(self, options={**earlier, **given})

    def state(self) -> Metadata:
        """What to store with it, besides its version."""
        mount = next((str(folder) for folder in self.path.parents if self.is_mount(folder)), None)
        options = self.shelf.worth_keeping(file_type(self.path), self.options or {})
        return {"mount": mount} | ({"options": encode(options).decode()} if options else {})

    def _reader(self) -> tuple[Reader, str]:
        return self.shelf.configured(file_type(self.path), self.options or {})

    def facts(self) -> Metadata:
        modified = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        folders = [str(folder) for folder in self.path.parents]
        return {"type": file_type(self.path), "modified": modified.isoformat(), "folders": folders}

    def fingerprint(self) -> str:
        """From the bytes: a file can change and keep both its size and its time."""
        reader, its_fingerprint = self._reader()
        if (limit := getattr(reader, "max_bytes", None)) is not None:
            check_size(self.path, limit)  # before the time goes into hashing it
        with self.path.open("rb") as file:
            return digest(hashlib.file_digest(file, "sha256").hexdigest(), its_fingerprint)

    def documents(self, given: Metadata) -> Iterator[Document]:
        reader, _ = self._reader()
        return (_checked(replace(part, source=self.name), given) for part in reader.read(self.path))


@dataclass(frozen=True)
class DocumentSource:
    name: str
    parts: list[Document]

    def facts(self) -> Metadata:
        return {}

    def keeping(self, earlier: Mapping[str, Any]) -> "DocumentSource":
        return self

    def state(self) -> Metadata:
        return {"mount": None}

    def fingerprint(self) -> str:
        return digest(
            *(
                digest(part.text, part.headings, check_metadata(part.metadata), *part.outline)
                for part in self.parts
            )
        )

    def documents(self, given: Metadata) -> Iterator[Document]:
        return (replace(part, metadata={**given, **part.metadata}) for part in self.parts)


Source = FileSource | DocumentSource


def resolve(path: PathLike) -> Path:
    """The one spelling of a path. It need not exist."""
    if not isinstance(path, (str, os.PathLike)) or path == "" or "\0" in str(path):
        raise InputError(f"expected a path, not {path!r}")
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on "~$lock.docx")


def existing(path: PathLike) -> Path:
    resolved = resolve(path)
    try:
        resolved.stat()
    except FileNotFoundError:
        raise ReadError(f"{path} does not exist") from None
    except OSError as error:
        raise ReadError(f"{str(path)[:200]} cannot be opened: {error.strerror}") from None
    if problem := text_problem(str(resolved)):
        raise ReadError(f"the path {str(resolved)!r} {problem}")
    return resolved


def by_source(documents: Iterable[Document], given: Metadata) -> Iterable[DocumentSource]:
    """A list is checked whole before any is indexed. An iterator is read as it is needed."""
    checked = (_checked(document, given) for document in documents)
    if not isinstance(documents, Sequence):
        return _adjacent(checked)
    parts: dict[str, list[Document]] = {}
    for document in checked:
        parts.setdefault(document.source, []).append(document)
    return [DocumentSource(name, listed) for name, listed in parts.items()]


def _adjacent(documents: Iterable[Document]) -> Iterator[DocumentSource]:
    seen = set()
    for name, parts in groupby(documents, lambda document: document.source):
        if name in seen:
            raise InputError(f"the documents of source {name!r} are not together: sort them, or pass a list")
        seen.add(name)
        yield DocumentSource(name, list(parts))


def _checked(document: Document, given: Metadata) -> Document:
    if not isinstance(document, Document):
        raise InputError(f"expected a Document, not {type(document).__name__}; pass paths in a list")
    name = document.source
    if not isinstance(name, str) or not name or text_problem(name):
        raise InputError(f"a Document's source must be a string of text that is not empty, not {name!r}")
    if not isinstance(document.text, str):
        raise InputError(f"document {name!r}: its text is {type(document.text).__name__}, not a string")
    if not all(0 <= offset <= len(document.text) for offset, _ in document.outline):
        raise InputError(f"document {name!r}: its outline has an offset outside its text")
    try:
        # A copy, since whoever yields documents may go on to change the same dict.
        return replace(document, metadata=decode(check_metadata(document.metadata)) | given)
    except InputError as error:
        raise InputError(f"document {name!r}: {error}") from None
