"""The things that can be indexed, files and Documents, behind one shape."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any

from ragkit.documents import Document
from ragkit.errors import InputError, ReadError
from ragkit.index.layout import check_metadata, digest
from ragkit.metadata import Metadata, decode, text_problem
from ragkit.reader import Reader, check_size, file_type

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class FileSource:
    path: Path
    reader: Reader
    reader_fingerprint: str

    @property
    def name(self) -> str:
        return str(self.path)

    def facts(self) -> Metadata:
        modified = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        folders = [str(folder) for folder in self.path.parents]
        return {"type": file_type(self.path), "modified": modified.isoformat(), "folders": folders}

    def mount(self) -> str | None:
        return next((str(folder) for folder in self.path.parents if os.path.ismount(folder)), None)

    def fingerprint(self) -> str:
        """From the bytes: a file can change and keep both its size and its time."""
        if (limit := getattr(self.reader, "max_bytes", None)) is not None:
            check_size(self.path, limit)  # before the time goes into hashing it
        with self.path.open("rb") as file:
            return digest(hashlib.file_digest(file, "sha256").hexdigest(), self.reader_fingerprint)

    def documents(self, given: Metadata) -> Iterator[Document]:
        return (_checked(replace(part, source=self.name), given) for part in self.reader.read(self.path))


@dataclass(frozen=True)
class DocumentSource:
    name: str
    parts: list[Document]

    def facts(self) -> Metadata:
        return {}

    def mount(self) -> None:
        return None

    def fingerprint(self) -> str:
        return digest(
            *(digest(part.text, part.headings, check_metadata(part.metadata)) for part in self.parts)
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
    try:
        # A copy, since whoever yields documents may go on to change the same dict.
        return replace(document, metadata=decode(check_metadata(document.metadata)) | given)
    except InputError as error:
        raise InputError(f"document {name!r}: {error}") from None


def configuration(part: Any, depth: int = 5) -> str:
    """A reader's or chunker's class, `version` and attributes, the same in every process."""
    if part is None or isinstance(part, (str, bytes, int, float, PurePath, re.Pattern)):
        return repr(part)
    if depth == 0 or hasattr(part, "embed"):  # the store records the embedder
        return ""
    if isinstance(part, partial):
        return configuration([part.func, part.args, part.keywords], depth + 1)
    if isinstance(part, FunctionType):  # two lambdas differ only in their code and what they close over
        code, cells = part.__code__, [cell.cell_contents for cell in part.__closure__ or ()]
        return configuration([code.co_code, *code.co_consts, *code.co_names, *cells], depth)
    if hasattr(part, "__qualname__"):
        return str(part.__qualname__)
    if isinstance(part, (list, tuple)):
        return str([configuration(item, depth - 1) for item in part])
    if isinstance(part, (set, frozenset, Mapping)):
        items = part.items() if isinstance(part, Mapping) else part
        return str(sorted(configuration(item, depth) for item in items))
    names = ["version", *getattr(part, "__dict__", ()), *getattr(part, "__slots__", ())]
    attributes = {name: configuration(getattr(part, name, None), depth - 1) for name in names}
    return f"{type(part).__qualname__}{attributes}"
