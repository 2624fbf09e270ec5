"""The SQLite file: its connections and transactions."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from ragkit import StoreError
from ragkit.sqlite import set_options
from ragkit_stores.local import schema, tables
from ragkit_stores.local.watch import Watch, release_deleted, watch

BUSY_SECONDS = 600  # another process may be writing a large batch, or compacting
_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = ON",
    "cache_size = -16000",
    f"journal_size_limit = {32 << 20}",
)

T = TypeVar("T")


class Database:
    """A pool of connections to one file or, if `path` is None, one connection to memory."""

    def __init__(self, path: Path | None, *, create: bool) -> None:
        self.name = str(path.parent) if path else ":memory:"
        self._uri = f"{path.as_uri()}?mode={'rwc' if create else 'rw'}" if path else ":memory:"
        self._path = path
        self._idle: list[Connection] = []
        self._seen: tuple[Watch, bytes, int] | None = None
        self._closed = False
        # Waiting here is quicker than SQLite's polling for its lock.
        self._writer = threading.RLock()
        self._reader: Any = nullcontext() if path else self._writer
        if path:
            _files.add(self)
        try:
            if not (found := self.read(schema.format_of, self.name)):
                self._create(create)
            elif found < schema.FORMAT:
                self._migrate()
        except BaseException:
            self.close()
            raise

    def _create(self, may_create: bool) -> None:
        if not may_create:
            raise StoreError(f"there is no store at {self.name}")
        self.maintain(_set_file_options)
        self.write(schema.bring_up_to_date, self.name)

    def _migrate(self) -> None:
        try:
            self.write(schema.bring_up_to_date, self.name)
        except StoreError as error:
            if getattr(error.__cause__, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL:
                raise
            raise StoreError(
                f"{error}. It is unchanged: its migration to format {schema.FORMAT} needs free space of "
                "up to twice its size, beside it and in the temporary folder"
            ) from error

    def read(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work(connection, *arguments)` on one consistent state of the file."""
        with self._reader:
            return self._run("BEGIN", work, arguments)

    def version(self) -> int:
        """That of the latest commit, by any process."""
        if (seen := self._seen) and seen[0].state() == seen[1]:
            return seen[2]
        with self._reader:
            return self._run(None, self._note_version, ())

    def _note_version(self, connection: Connection) -> int:
        tables.version(connection)  # from here on, this connection keeps the watched file in being
        watching = self._path and watch(self._path)
        state = watching.state() if watching else b""  # first, so that a commit in between makes it stale
        version = tables.version(connection)
        if watching:
            self._seen = watching, state, version
        return version

    def write(self, work: Callable[..., T], *arguments: Any) -> T:
        """Likewise, as the only writer. All of it is on disk when this returns, or none of it."""
        with self._writer:
            return self._run("BEGIN IMMEDIATE", work, arguments)

    def maintain(self, work: Callable[..., T], *arguments: Any) -> T:
        """Likewise, for statements that cannot run in a transaction."""
        with self._writer:
            return self._run(None, work, arguments)

    def _run(self, begin: str | None, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        try:
            connection = self._borrow()
            try:
                if begin:
                    connection.execute(begin)
                result = work(connection, *arguments)
                if connection.in_transaction:
                    connection.execute("COMMIT")
                return result
            finally:
                if connection.in_transaction:
                    connection.rollback()
                self._idle.append(connection)
                if self._closed:
                    self.disconnect()
        except sqlite3.Error as error:
            raise StoreError(f"the store at {self.name} failed: {error}") from error

    def _borrow(self) -> Connection:
        if self._closed:
            raise StoreError(f"the store at {self.name} is closed")
        try:
            return self._idle.pop()
        except IndexError:
            connection = sqlite3.connect(
                self._uri, BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
            )
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
            return connection

    def disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
        self._seen = None
        release_deleted()

    def close(self) -> None:
        self._closed = True
        self.disconnect()


def _set_file_options(connection: Connection) -> None:
    connection.execute("PRAGMA page_size = 16384")  # a 4 KB page would waste a third of itself on two vectors
    set_options(connection, "auto_vacuum = FULL", "journal_mode = WAL", wait=BUSY_SECONDS)


def _disconnect_all() -> None:
    for database in list(_files):
        database.disconnect()


_files: weakref.WeakSet[Database] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):  # a child would inherit connections without their locks
    os.register_at_fork(before=_disconnect_all)
