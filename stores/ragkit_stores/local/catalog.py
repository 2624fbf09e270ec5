"""Keep segments that cover the store: adopt cached ones, build what is missing, merge small ones."""

import logging
import threading
import time
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from ragkit import Filter
from ragkit_stores.local import cachefile, segment, tables
from ragkit_stores.local.cachefile import Arrays, CacheFile
from ragkit_stores.local.keywords import ROW_BITS
from ragkit_stores.local.matching import Matches
from ragkit_stores.local.scrubbing import scrubbed
from ragkit_stores.local.segment import Indexes, Segment
from ragkit_stores.local.tables import Head, Seqs

# Unasked, work comes in pieces of bounded time and memory. Only optimize() makes larger segments.
AUTOMATIC_ROWS = 1 << 15
OPTIMIZED_ROWS = 1 << ROW_BITS
MIN_CACHED_ROWS = 128  # fewer are indexed again sooner than a file is written
_SMALL_ROWS = 1024
_SUFFIX = ".segment2"  # a change to the arrays or to the analyser takes a new number
_ABANDONED_SECONDS = 600

logger = logging.getLogger("ragkit")


class Snapshot(NamedTuple):
    head: Head
    segments: list[Segment]

    def matching(self, where: Filter | None) -> list[tuple[Segment, Matches]]:
        return [(held, found) for held in self.segments if (found := held.match(where))]

    def seqs(self, where: Filter) -> Seqs:
        """Of the matches, in ascending order."""
        parts = [held.indexes.seqs[held.rows(found)] for held, found in self.matching(where)]
        return np.concatenate([np.empty(0, np.int64), *parts])


class _Part(NamedTuple):
    """A range of seqs, with its segment or, if that has yet to be built, its records' seqs."""

    after: int
    last: int
    content: Segment | Seqs

    @property
    def size(self) -> int:
        return self.content.size

    @property
    def segment(self) -> Segment | None:
        return self.content if isinstance(self.content, Segment) else None

    def seqs(self) -> Seqs:
        return self.content.living() if isinstance(self.content, Segment) else self.content


class Catalog:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._snapshot: Snapshot | None = None
        self._lock = threading.Lock()

    def at(self, version: int) -> Snapshot | None:
        """The segments in hand, if they are for that version and can still be read."""
        if (snapshot := self._snapshot) is None or snapshot.head.version != version:
            return None
        return snapshot if all(map(_intact, snapshot.segments)) else None

    def current(self, connection: Connection, *, writing: bool = False, optimize: bool = False) -> Snapshot:
        """The segments for the state that `connection` sees. A reader may be moved on to a later state."""
        if not optimize and (snapshot := self.at(tables.version(connection))):
            return snapshot
        with self._lock:
            if not writing:  # another thread may have passed this reader while it waited
                connection.execute("COMMIT")
                connection.execute("BEGIN")
            head = tables.head(connection)
            segments = self._usable(connection, head)
            parts = _plan(connection, head, segments, optimize)
            segments = [part.segment or self._build(connection, head, part) for part in parts]
            self._snapshot = snapshot = Snapshot(head, segments)
            self._sweep(snapshot)
            return snapshot

    def scrub(self, connection: Connection) -> None:
        """Leave no file that holds a deleted record. To be called as the only writer."""
        self.current(connection, writing=True)
        with self._lock:
            if (snapshot := self._snapshot) is not None:
                segments = [_scrubbed(held, snapshot.head) for held in snapshot.segments]
                self._snapshot = snapshot = Snapshot(snapshot.head, segments)
                for path in self._files() - _paths(snapshot.segments):
                    path.unlink(missing_ok=True)

    def release(self) -> None:
        self._snapshot = None

    def _usable(self, connection: Connection, head: Head) -> list[Segment]:
        """The segments in hand and on disk that belong to this history, less what was deleted since."""
        usable = []
        if old := self._snapshot:
            deleted = tables.deleted_since(connection, old.head.version, old.head.nonce)
            usable = (
                [] if deleted is None else [held.without(deleted) for held in old.segments if _intact(held)]
            )
        for path in self._files() - _paths(usable):
            with suppress(OSError, ValueError):
                if path.suffix == _SUFFIX:
                    file = CacheFile(path)
                    indexes = Indexes(file.arrays, file)
                    if (
                        deleted := tables.deleted_since(connection, indexes.version, indexes.nonce)
                    ) is not None:
                        usable.append(Segment.of(indexes).without(deleted))
        return usable

    def _build(self, connection: Connection, head: Head, part: _Part) -> Segment:
        arrays = segment.build(connection, head, part.after, part.last, part.seqs())
        if self._folder and part.size >= MIN_CACHED_ROWS:
            return Segment.of(_cached(arrays, self._folder))
        return Segment.of(Indexes(arrays))

    def _sweep(self, snapshot: Snapshot) -> None:
        for path in self._files() - _paths(snapshot.segments):
            with suppress(OSError, ValueError):
                if path.suffix == ".tmp":
                    unwanted = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
                else:  # one from a later version is another process's, which is ahead of this one
                    unwanted = int(path.name.partition("-")[0]) <= snapshot.head.version
                if unwanted:
                    path.unlink()

    def _files(self) -> set[Path]:
        with suppress(OSError):
            if self._folder:
                return set(self._folder.iterdir())
        return set()


def _scrubbed(held: Segment, head: Head) -> Segment:
    old = held.indexes
    if old.file is None or held.size == Segment.of(old).size:
        return held
    origin = np.array([old.after, old.last, head.version, head.nonce])
    return Segment.of(_cached(scrubbed(old.arrays, held.alive) | {"origin": origin}, old.file.path.parent))


def _cached(arrays: Arrays, folder: Path) -> Indexes:
    after, last, version, _ = arrays["origin"].tolist()
    path = folder / f"{version}-{after}-{last}{_SUFFIX}"
    try:
        folder.mkdir(exist_ok=True)
        cachefile.write(path, arrays)
        file = CacheFile(path)
    except OSError as error:
        logger.info("%s stays in memory: %s", path, error)
        return Indexes(arrays)
    return Indexes(file.arrays, file)


def _intact(held: Segment) -> bool:
    return held.indexes.file is None or held.indexes.file.is_intact()


def _paths(segments: list[Segment]) -> set[Path]:
    return {held.indexes.file.path for held in segments if held.indexes.file}


def _plan(connection: Connection, head: Head, segments: list[Segment], optimize: bool) -> list[_Part]:
    limit = OPTIMIZED_ROWS if optimize else AUTOMATIC_ROWS
    sound = [held for held in segments if not _is_worn(held, head, optimize)]
    worn = [held for held in segments if _is_worn(held, head, optimize)]
    parts = _cover(connection, head, sound, worn, limit)
    merged: list[_Part] = []
    remaining = head.size
    for part in parts:
        while merged and merged[-1].size + part.size <= limit:
            previous = merged[-1]
            if optimize:  # into one, unless all that follows is too little to rebuild a segment for
                wanted = previous.segment is None or previous.size < 20 * remaining
            else:  # as a binary counter carries, so that a record is indexed again only a few times
                eager = 2 * (previous.size < _SMALL_ROWS)  # each costs a search as much as a large one
                wanted = previous.size.bit_length() <= part.size.bit_length() + eager
            if not wanted:
                break
            remaining += previous.size
            part = _Part(merged.pop().after, part.last, np.concatenate([previous.seqs(), part.seqs()]))
        remaining -= part.size
        merged.append(part)
    return merged


def _cover(
    connection: Connection, head: Head, sound: list[Segment], worn: list[Segment], limit: int
) -> list[_Part]:
    """Parts that hold every record once, in order."""
    parts, gaps, position = [], [], 0
    # The widest and then the newest, so that all processes settle on the same files.
    for held in sorted(sound, key=lambda s: (s.indexes.after, -s.indexes.last, -s.indexes.version)):
        if held.indexes.after >= position:
            gaps.append((position, held.indexes.after))
            parts.append(_Part(held.indexes.after, position := held.indexes.last, held))
    gaps.append((position, head.last_seq))
    # The newest first: an older gap is most often blank rows, which are not worth reading at each commit.
    while gaps and (missing := head.size - sum(part.size for part in parts)):
        after, last = gaps.pop()
        seqs = _seqs_in(connection, after, last, missing, worn)
        for start in range(0, len(seqs), limit):
            piece = seqs[start : start + limit]
            parts.append(_Part(after, after := int(piece[-1]), piece))
    return sorted(parts, key=attrgetter("after"))


def _is_worn(held: Segment, head: Head, optimize: bool) -> bool:
    # The log cannot be pruned past a segment's version, so an old one is renewed once that is worth it.
    commits_since = head.version - held.indexes.version
    return held.dead > (0 if optimize else held.size) or (optimize and commits_since > held.size)


def _seqs_in(connection: Connection, after: int, last: int, most: int, worn: list[Segment]) -> Seqs:
    """Of the records in a range. A worn segment knows its own, which spares reading the blank rows."""
    found: list[Seqs] = []
    for held in sorted(worn, key=lambda held: -held.indexes.last):
        if after <= held.indexes.after and held.indexes.last <= last:
            found += [tables.last_seqs(connection, held.indexes.last, last, most), held.living()]
            last = held.indexes.after
    found.append(tables.last_seqs(connection, after, last, most - sum(map(len, found))))
    return np.concatenate(found[::-1])
