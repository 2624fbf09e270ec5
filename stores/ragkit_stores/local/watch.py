"""Tell that nothing has been committed, in a tenth of the time that asking SQLite takes.

Every commit rewrites the header of the WAL index, which is the -shm file: see sqlite.org/walformat.html.
"""

import os
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path

_HEADER_BYTES = 48
_KNOWN_LAYOUT = (3007000).to_bytes(4, sys.byteorder)


class Watch:
    """True only while a connection to the database is open, since the last one to close deletes the file."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def state(self) -> bytes:
        return os.pread(self._descriptor, _HEADER_BYTES, 0)

    def is_deleted(self) -> bool:
        return not os.fstat(self._descriptor).st_nlink


# Closing a file drops all of this process's locks on it, SQLite's too. So each is kept until it is deleted.
_watches: dict[tuple[int, int], Watch] = {}
_lock = threading.Lock()


def watch(database: Path) -> Watch | None:
    """None on Windows, or if SQLite keeps no such file or lays it out in another way."""
    path = database.with_name(f"{database.name}-shm")
    with _lock, suppress(OSError):
        if hasattr(os, "pread"):
            status = path.stat()
            if (key := (status.st_dev, status.st_ino)) not in _watches:
                _watches[key] = Watch(path)
            if _watches[key].state().startswith(_KNOWN_LAYOUT):
                return _watches[key]
    return None


def release_deleted() -> None:
    with _lock:
        for key in [key for key, held in _watches.items() if held.is_deleted()]:
            del _watches[key]
