"""Connections and transactions, the same for SQLite and Postgres."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import ClauseElement, Connection, Engine, StaticPool, create_engine, make_url
from sqlalchemy.exc import SQLAlchemyError

from ragkit.errors import InputError, StorageError
from ragkit.sqlite import empty_log, set_options
from ragkit.storage import schema
from ragkit.store import without_secrets

_BUSY_SECONDS = 60
_MEMORY = ":memory:"
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "secure_delete = ON")


class Storage:
    """A SQLite file (made if missing), a `postgresql://` URL, or memory if `location` is None.

    Thread-safe.
    """

    def __init__(self, location: str | os.PathLike[str] | None = None, *, create: bool = True) -> None:
        if not isinstance(location, str | os.PathLike | None) or location == "":
            raise InputError(f"storage is a file's path, a postgresql:// URL or None, not {location!r}")
        place = _MEMORY if location is None else str(location).removeprefix("sqlite:///")
        self.name = without_secrets(place)
        self.is_durable, self._is_sqlite = place != _MEMORY, "://" not in place
        # SQLite has one writer at a time, and waiting for a lock here is quicker than its polling.
        self._lock = threading.RLock()
        self._shared: Connection | None = None
        self._closed, self._local = False, threading.local()
        self._compiled: dict[ClauseElement, str] = {}
        self._engine = _sqlite(place, create) if self._is_sqlite else _postgres(place)
        weakref.finalize(self, self._engine.dispose)
        _open.add(self)
        with self.connection() as connection:
            is_current = schema.version(connection) == len(schema.MIGRATIONS)
        if not is_current:
            with self.transaction() as connection:
                schema.migrate(connection)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """On which each statement commits by itself, unless this thread is in a `transaction`."""
        if self._closed:
            raise StorageError(f"the storage {self.name} is closed")
        try:
            if (current := getattr(self._local, "transaction", None)) is not None:
                yield current
            elif self._is_sqlite:
                with self._lock:
                    if self._shared is None:
                        self._shared = self._engine.connect()
                    yield self._shared
            else:
                with self._engine.connect() as connection:
                    yield connection
        except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise StorageError(f"the storage {self.name} failed: {getattr(error, 'orig', error)}") from error

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """One that is begun within another is part of it."""
        with self.connection() as connection:
            if getattr(self._local, "transaction", None) is not None:
                yield connection
                return
            driver: Any = connection.connection.driver_connection
            driver.execute("BEGIN IMMEDIATE" if self._is_sqlite else "BEGIN")
            self._local.transaction = connection
            try:
                yield connection
                driver.commit()
            except BaseException:
                with suppress(Exception):  # the connection may be gone
                    driver.rollback()
                raise
            finally:
                self._local.transaction = None

    def execute(self, statement: ClauseElement, *rows: Mapping[str, Any]) -> list[Any]:
        """The result of a statement that is a constant of its module, for each of `rows` of parameters.

        It is compiled once and run by the driver, in a tenth of the time that SQLAlchemy's execution takes.
        """
        if (sql := self._compiled.get(statement)) is None:
            sql = self._compiled[statement] = str(statement.compile(dialect=self._engine.dialect))
        found: list[Any] = []
        with self.connection() as connection:
            driver: Any = connection.connection.driver_connection
            for parameters in rows:
                cursor = driver.execute(sql, parameters)
                found += cursor.fetchall() if cursor.description else []
        return found

    def purge(self) -> None:
        """Leave nothing of deleted rows in a SQLite file."""
        if self._is_sqlite and self.is_durable:
            with self.connection() as connection:
                driver: Any = connection.connection.driver_connection
                driver.execute("VACUUM")
                empty_log(driver, wait=_BUSY_SECONDS)

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def _disconnect(self) -> None:
        with self._lock:
            if self._shared is not None:
                self._shared.close()
            self._shared = None
            self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


StorageLike = Storage | str | os.PathLike[str] | None


def open_storage(location: StorageLike, *, create: bool = True) -> Storage:
    return location if isinstance(location, Storage) else Storage(location, create=create)


def _sqlite(place: str, create: bool) -> Engine:
    if place != _MEMORY:
        path = Path(place).expanduser().resolve()
        if not create and not path.exists():
            raise StorageError(f"there is no storage at {path}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"the storage {path} cannot be made: {error}") from error
        place = str(path)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(place, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        set_options(connection, *_PRAGMAS, wait=_BUSY_SECONDS)
        return connection

    return create_engine(
        "sqlite://", creator=connect, poolclass=StaticPool, paramstyle="named", isolation_level="AUTOCOMMIT"
    )


def _postgres(url: str) -> Engine:
    if not url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise InputError(f"storage is a file's path or a postgresql:// URL, not {url.partition('://')[0]}://")
    try:
        address = make_url(url).set(drivername="postgresql+psycopg")
        # `collection` belongs to a store's URL, which may so serve for both.
        address = address.difference_update_query(["collection"])
        timeout = {} if "connect_timeout" in address.query else {"connect_timeout": 10}
        return create_engine(
            address,
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args=timeout,
        )
    except ImportError as error:
        raise StorageError('storage in Postgres needs: pip install "psycopg[binary]"') from error
    except (SQLAlchemyError, ValueError):
        raise InputError(f"{without_secrets(url)} is not a valid URL") from None


def _disconnect_all() -> None:
    for storage in list(_open):
        if storage.is_durable:
            storage._disconnect()


_open: weakref.WeakSet[Storage] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):  # a child must not share its parent's connections
    os.register_at_fork(before=_disconnect_all)
