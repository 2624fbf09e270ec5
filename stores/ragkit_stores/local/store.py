"""The Store protocol on the local database and its caches."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from sqlite3 import Connection
from typing import Self

from ragkit import Filter, Hit, Record, Settings, Store, StoreError
from ragkit.filters import matches
from ragkit.metadata import decode
from ragkit.records import Vectors
from ragkit.store import Batch, check_dimension
from ragkit_stores.local import erasure, keywords, scanning, tables, writing
from ragkit_stores.local.catalog import Catalog, Snapshot
from ragkit_stores.local.database import Database
from ragkit_stores.local.ranking import Scored
from ragkit_stores.local.schema import FORMAT
from ragkit_stores.local.segment import Segment

DATABASE, CACHE = "ragkit.db", "ragkit-cache"
MEMORY = ":memory:"


class LocalStore(Store):
    """A store in a folder, which several processes may share, or in memory if `folder` is None."""

    format = FORMAT

    def __init__(self, folder: Path | None, *, create: bool = True) -> None:
        if folder is not None:
            try:
                folder = folder.expanduser().resolve()
                if create:
                    folder.mkdir(parents=True, exist_ok=True)
                elif not (folder / DATABASE).exists():
                    raise StoreError(f"there is no store at {folder}")
            except (OSError, ValueError, RuntimeError) as error:
                raise StoreError(f"{folder} cannot be a store's folder: {error}") from error
            names = ("", CACHE, DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm")
            self.paths = frozenset(folder / name for name in names)
        self._database = Database(folder and folder / DATABASE, create=create)
        self._catalog = Catalog(folder and folder / CACHE)
        self._leaves_work = False

    @classmethod
    def open(cls, location: str, *, create: bool = True) -> Self:
        return cls(None if location == MEMORY else _folder(location), create=create or location == MEMORY)

    @classmethod
    @contextmanager
    def scratch(cls, location: str) -> Iterator[str]:
        if location == MEMORY:
            yield location
            return
        wanted = _folder(location).expanduser().resolve()
        same_disk = next(folder for folder in (wanted, *wanted.parents) if folder.is_dir())
        with tempfile.TemporaryDirectory(prefix=".ragkit-scratch-", dir=same_disk) as folder:
            yield folder

    @property
    def settings(self) -> Settings:
        return Settings(FORMAT, **self._database.read(tables.setting, "settings") or {})

    def claim(self, settings: Settings) -> Settings:
        recorded = {name: value for name, value in vars(settings).items() if name != "format"}
        self._database.write(tables.set_once, "settings", recorded)
        return self.settings

    def _write(self, batch: Batch) -> None:
        self._database.write(self._commit, batch, [])

    def _delete(self, ids: list[str]) -> int:
        return self._database.write(
            lambda connection: self._commit(connection, None, tables.seqs_of(connection, ids))
        )

    def _replace(self, where: Filter, batch: Batch) -> int:
        def replace(connection: Connection) -> int:
            seqs = self._catalog.current(connection, writing=True).seqs(where)
            return self._commit(connection, batch, seqs.tolist())

        self._snapshot()  # the bulk of any catching up, before others are locked out
        return self._database.write(replace)

    def _commit(self, connection: Connection, batch: Batch | None, deleted: list[int]) -> int:
        self._leaves_work = True
        return writing.commit(connection, batch, deleted)

    def _get(self, ids: list[str], vectors: bool) -> list[Record]:
        return [record for _, record in self._records(ids, vectors)]

    def _records(self, ids: list[str], vectors: bool) -> list[tuple[int, Record]]:
        rows = self._database.read(tables.records_of, ids, vectors)
        return [
            (seq, Record(id, text, decode(encoded), vector and tables.as_vector(vector)))
            for seq, id, text, encoded, vector in sorted(rows, key=itemgetter(1))
        ]

    def _scan(self, where: Filter | None, vectors: bool, after: str | None) -> Iterator[Record]:
        after = after or ""
        if where is None:
            for page in scanning.pages(self._database, after):
                yield from self._get(list(page), vectors)
            return
        if not vectors and (few := scanning.few(self._snapshot(), where)) is not None:
            yield from (record for record in few if record.id > after)
            return

        def begin(connection: Connection) -> tuple[int, Iterator[list[str]]]:
            now = self._catalog.current(connection)
            return now.head.last_seq, scanning.matching_pages(self._database, connection, now, where, after)

        last_seq, pages = self._database.read(begin)
        for ids in pages:
            for seq, record in self._records(ids, vectors):
                if seq <= last_seq or matches(where, record.metadata):  # it may have been written since
                    yield record

    def _count(self, where: Filter | None) -> int:
        if where is None:
            return self._database.read(tables.head).size
        found = self._snapshot().matching(where)
        return sum(held.count(rows) for held, rows in found)

    def _search(self, unit_vector: Vectors, k: int, where: Filter | None) -> list[Hit]:
        snapshot = self._snapshot()
        check_dimension(len(unit_vector), snapshot.head.dimension)
        found = snapshot.matching(where)
        hits = _hits(k, [(held, held.nearest(unit_vector, k, rows)) for held, rows in found])
        if hits and (hits[0].score > 1 or hits[-1].score < -1):  # by rounding
            for hit in hits:
                hit.score = max(-1.0, min(hit.score, 1.0))
        return hits

    def _search_text(self, query: str, k: int, where: Filter | None) -> list[Hit]:
        found = self._snapshot().matching(where)
        ranked = keywords.rank(query, k, [(held.indexes.keywords, held.bitmap(rows)) for held, rows in found])
        return _hits(k, [(held, best) for (held, _), best in zip(found, ranked, strict=True)])

    def _snapshot(self) -> Snapshot:
        """The segments for the latest commit, by any process."""
        return self._catalog.at(self._database.version()) or self._database.read(self._catalog.current)

    def optimize(self) -> None:
        """Merge the search indexes into one, and give the space of deleted records back."""
        self._finish(optimize=True)
        self._database.write(writing.remove_blanks)
        self.purge()

    def purge(self) -> None:
        """Afterwards, nothing of a deleted record is in any of the store's files."""
        self._snapshot()  # the bulk of any catching up, before others are locked out
        # This waits for those who still read an older state, and so might yet write a cache of it.
        erasure.purge(self._database)
        self._database.write(self._catalog.scrub)

    def _finish(self, *, optimize: bool) -> None:
        self._leaves_work = False
        head, segments = self._database.read(
            lambda connection: self._catalog.current(connection, optimize=optimize)
        )
        oldest_needed = min(
            (held.indexes.version for held in segments if held.indexes.file), default=head.version
        )
        self._database.write(writing.prune_log, oldest_needed)

    def close(self) -> None:
        """A writer indexes what it wrote, so that the next process need not."""
        try:
            if self._leaves_work:
                with suppress(StoreError):  # the records are safe, and a reader can do the rest
                    self._finish(optimize=False)
                    self._database.write(writing.remove_useless_blanks)
        finally:
            self._database.close()
            self._catalog.release()


def _folder(location: str) -> Path:
    return Path(location.removeprefix("local://"))


def _hits(k: int, ranked: list[tuple[Segment, Scored]]) -> list[Hit]:
    if len(ranked) == 1:
        ((held, scored),) = ranked
        return held.indexes.payloads.hits(scored)
    candidates = [(row, score, held.indexes.payloads) for held, scored in ranked for row, score in scored]
    best = sorted(candidates, key=itemgetter(1), reverse=True)[:k]
    return [hit for row, score, payloads in best for hit in payloads.hits([(row, score)])]
