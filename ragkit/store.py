"""The Store protocol, as a base class that checks input and supplies what can be derived."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ragkit import metadata
from ragkit.counts import check_count
from ragkit.errors import FilterError, InputError, StoreError
from ragkit.filters import MAX_VALUES, Filter, Where, parse
from ragkit.records import Hit, Record, Vectors

__all__ = [
    "NAMESPACE_FIELD",
    "Batch",
    "Location",
    "Settings",
    "Store",
    "check_dimension",
    "checked_vectors",
    "open_store",
    "without_secrets",
]

Location = str | os.PathLike[str]

MAX_DIMENSION = 16_384
MAX_QUERY_LENGTH = 100_000
NAMESPACE_FIELD = "_ragkit.namespace"
"""Every filter of an Index asks for one value of it, or for its absence."""


@dataclass(frozen=True)
class Settings:
    """What a store was built with. All but `format` are None until a first writer claims it."""

    format: int
    kind: str | None = None
    embedder: dict[str, Any] | None = None
    analyser: str | None = None


@dataclass(frozen=True)
class Batch:
    """Records that have passed every check, with distinct ids, and for each its metadata JSON and vector."""

    records: list[Record]
    encoded: list[bytes]
    vectors: Vectors

    @classmethod
    def of(cls, records: Iterable[Record], vectors: ArrayLike) -> "Batch":
        if not isinstance(records, Iterable):
            raise InputError(f"expected a list of Records, not {type(records).__name__}")
        listed = list(records)
        encoded = [_encode(record) for record in listed]
        matrix = checked_vectors(vectors, listed)
        last = list({record.id: row for row, record in enumerate(listed)}.values())
        if len(last) < len(listed):
            return cls([listed[row] for row in last], [encoded[row] for row in last], matrix[last])
        return cls(listed, encoded, matrix)


class Store(ABC):
    """Records with vectors, searched under filters. Synchronous and thread-safe.

    A new store implements the abstract methods. They are given checked input and a parsed filter.
    """

    format: ClassVar[int] = 1
    max_filter_values: ClassVar[int] = MAX_VALUES
    """How many values its engine takes in one filter."""
    paths: frozenset[Path] = frozenset()
    """The store's own files and folders on this machine, which indexing passes over."""

    @classmethod
    @abstractmethod
    def open(cls, location: str, *, create: bool = True) -> Self:
        """Open the store at `location`. If there is none, make it, or raise StoreError if not `create`."""

    @classmethod
    def scratch(cls, location: str) -> AbstractContextManager[str]:
        """The location of a new, empty collection beside `location`, which is dropped on exit."""
        raise StoreError(f"{cls.__name__} cannot make a scratch collection, so it cannot be benchmarked")

    @property
    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def claim(self, settings: Settings) -> Settings:
        """Record `settings` unless some are recorded already, and return those in force."""

    @abstractmethod
    def _write(self, batch: Batch) -> None: ...

    @abstractmethod
    def _delete(self, ids: list[str]) -> int: ...

    @abstractmethod
    def _get(self, ids: list[str], vectors: bool) -> Iterable[Record]:
        """The records that exist, in any order."""

    @abstractmethod
    def _scan(self, where: Filter | None, vectors: bool, after: str | None) -> Iterator[Record]: ...

    @abstractmethod
    def _search(self, unit_vector: Vectors, k: int, where: Filter | None) -> list[Hit]: ...

    @abstractmethod
    def _search_text(self, query: str, k: int, where: Filter | None) -> list[Hit]: ...

    def _count(self, where: Filter | None) -> int:
        return sum(1 for _ in self._scan(where, False, None))

    def _matching_ids(self, where: Filter) -> Iterable[str]:
        return (record.id for record in self._scan(where, False, None))

    def _replace(self, where: Filter, batch: Batch) -> int:
        """Write, then delete: a failure in between leaves old records over, and never loses new ones.

        What to delete is settled first, or two writers at once would each delete the other's records.
        """
        kept = {record.id for record in batch.records}
        stale = [id for id in self._matching_ids(where) if id not in kept]
        if batch.records:
            self._write(batch)
        return self._delete(stale) if stale else 0

    def upsert(self, records: Iterable[Record], vectors: ArrayLike) -> None:
        """Store each record whole, with its row of `vectors`. If any is refused, none is stored."""
        if (batch := Batch.of(records, vectors)).records:
            self._write(batch)

    def replace(self, where: Where, records: Iterable[Record], vectors: ArrayLike) -> None:
        """Store the records, and delete every other record that matches `where`."""
        self._replace(_required(where), Batch.of(records, vectors))

    def delete(self, where: Where = None, *, ids: Iterable[str] | None = None) -> int:
        """Delete by filter or by id, and return how many records went."""
        if ids is None:
            return self._replace(_required(where), Batch.of([], []))
        if where is not None:
            raise InputError("delete takes a filter or ids, not both")
        return self._delete(listed) if (listed := _listed(ids)) else 0

    def get(self, ids: Iterable[str], *, vectors: bool = False) -> list[Record]:
        """The records that exist, in the order of `ids`."""
        listed = _listed(ids)
        found = {record.id: record for record in self._get(listed, vectors)} if listed else {}
        return [found[id] for id in listed if id in found]

    def scan(
        self, where: Where = None, *, vectors: bool = False, after: str | None = None
    ) -> Iterator[Record]:
        """The matching records, lazily and in a stable order. To resume, pass the last id seen as `after`."""
        return self._scan(parse(where), vectors, None if after is None else _check_id(after))

    def count(self, where: Where = None) -> int:
        return self._count(parse(where))

    def search(self, vector: ArrayLike, k: int = 10, where: Where = None) -> list[Hit]:
        """The min(k, number of matches) nearest matching records, by cosine similarity."""
        unit, tree, k = _unit(vector), parse(where), check_count("k", k)
        return self._search(unit, k, tree) if k else []

    def search_text(self, query: str, k: int = 10, where: Where = None) -> list[Hit]:
        """The best `k` matching records that hold a word of the query, by BM25."""
        query, tree, k = check_query(query), parse(where), check_count("k", k)
        return self._search_text(query, k, tree) if k else []

    def optimize(self) -> None:  # noqa: B027
        """Finish pending index work now. Correctness never depends on it."""

    def purge(self) -> None:  # noqa: B027
        """Erase what is left of deleted records from the store's files, where the engine allows it."""

    def close(self) -> None:  # noqa: B027
        """Release files and connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(location: Location | Store, *, create: bool = True) -> Store:
    """Open a folder, ":memory:", or a URL whose scheme names a store plug-in."""
    return (
        location if isinstance(location, Store) else store_class(location).open(str(location), create=create)
    )


def store_class(location: Location) -> type[Store]:
    from importlib.metadata import entry_points

    if not isinstance(location, (str, os.PathLike)) or location == "":
        raise InputError(f"a store's location is a folder, a URL or ':memory:', not {location!r}")
    url = re.match(r"([a-zA-Z][\w+.-]+)://", str(location))
    scheme, plugins = url[1].lower() if url else "local", entry_points(group="ragkit.stores")
    if scheme not in plugins.names:
        # Only the scheme is shown, since the rest of a URL may hold a password.
        raise StoreError(
            f"no store is installed for {scheme}:// (installed: {', '.join(sorted(plugins.names))})"
        )
    plugin: type[Store] = plugins[scheme].load()
    return plugin


def without_secrets(location: str) -> str:
    """A URL's user, password and query may all hold one."""
    return re.sub(r"://(?:[^?]*@|[^=]*@)?([^?]*).*", r"://\1", location, count=1, flags=re.DOTALL)


def check_query(query: str) -> str:
    """The query without characters that are not text."""
    if not isinstance(query, str):
        raise InputError(f"the query must be a string, not {type(query).__name__}")
    if len(query) > MAX_QUERY_LENGTH:
        raise InputError(f"a query may be {MAX_QUERY_LENGTH:,} characters long")
    return metadata.storable(query)


def check_dimension(given: int, stored: int | None) -> None:
    if stored is not None and given != stored:
        raise InputError(f"the vector has dimension {given}, but this store holds dimension {stored}")


def _required(where: Where) -> Filter:
    if (tree := parse(where)) is None:
        raise FilterError("deleting needs ids or a filter that is not empty")
    return tree


def _listed(ids: Iterable[str]) -> list[str]:
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise InputError(f"ids must be a list of strings, not {ids!r}")
    return list(dict.fromkeys(map(_check_id, ids)))


def _check_id(id: object) -> str:
    if not isinstance(id, str) or not id or metadata.text_problem(id):
        raise InputError(f"an id must be a string of text that is not empty, not {id!r}")
    return id


def _encode(record: Record) -> bytes:
    if not isinstance(record, Record):
        raise InputError(f"expected a Record, not {type(record).__name__}")
    _check_id(record.id)
    if problem := (metadata.text_problem(record.text) if isinstance(record.text, str) else "is not a string"):
        raise InputError(f"record {record.id!r}: its text {problem}")
    try:
        # A copy, since orjson leaves some 4 KB allocated behind each of its results.
        return bytes(memoryview(metadata.encode(record.metadata)))
    except InputError as error:
        raise InputError(f"record {record.id!r}: {error}") from None


def _floats(values: ArrayLike) -> Vectors:
    try:
        return np.ascontiguousarray(values, np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"vectors must be numbers, in rows of one dimension: {error}") from None


def checked_vectors(vectors: ArrayLike, records: Sequence[Record]) -> Vectors:
    matrix = _floats(vectors)
    if not records and not matrix.size:
        return matrix
    if matrix.ndim != 2 or len(matrix) != len(records):
        raise InputError(
            f"{len(records)} records need {len(records)} rows of vectors, not shape {matrix.shape}"
        )
    if matrix.shape[1] > MAX_DIMENSION:
        raise InputError(f"vectors may have dimension {MAX_DIMENSION:,} at most, not {matrix.shape[1]:,}")
    squares = np.einsum("ij,ij->i", matrix, matrix)
    if len(unusable := np.flatnonzero(~((squares > _SMALLEST) & (squares < np.inf)))):
        row = unusable[0]
        raise InputError(f"record {records[row].id!r}: its vector {_vector_problem(matrix[row])}")
    return matrix


def _unit(vector: ArrayLike) -> Vectors:
    query = _floats(vector)
    if query.ndim == 2 and len(query) == 1:
        query = query[0]
    if query.ndim != 1:
        raise InputError(f"search takes one vector, not shape {query.shape}")
    square = float(query.dot(query))
    if not _SMALLEST < square < np.inf:
        raise InputError(f"the query vector {_vector_problem(query)}")
    return query if abs(square - 1) < 1e-6 else query * np.float32(square**-0.5)


_SMALLEST = 1e-36  # a squared length below this loses its precision in float32


def _vector_problem(vector: Vectors) -> str:
    if not np.isfinite(vector).all():
        return "holds NaN or infinity"
    return (
        "is too long for float32" if np.abs(vector).max(initial=0) > 1 else "is zero, so it has no direction"
    )
