"""What the local store and the storage of runs both need of SQLite."""

import sqlite3
import time

__all__ = ["set_options"]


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
