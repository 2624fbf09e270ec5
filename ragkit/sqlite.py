"""What the local store and the storage of runs both need of SQLite."""

import sqlite3
import time

__all__ = ["empty_log", "set_options"]


def set_options(connection: sqlite3.Connection, *pragmas: str, wait: float) -> None:
    """When several processes turn on WAL in a new file at once, SQLite fails some instead of waiting."""
    deadline = time.monotonic() + wait
    while True:
        try:
            connection.executescript(";".join(f"PRAGMA {pragma}" for pragma in pragmas))
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def empty_log(connection: sqlite3.Connection, *, wait: float) -> None:
    """The write-ahead log holds old versions of pages."""
    # SQLite does not wait for another checkpoint, as it does for readers and writers.
    deadline = time.monotonic() + wait
    while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise sqlite3.OperationalError("another connection kept its log from being emptied")
        time.sleep(0.01)
