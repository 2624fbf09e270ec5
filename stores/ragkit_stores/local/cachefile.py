"""Named arrays in one file, which is mapped rather than read, and checked without being read."""

import mmap
import os
import secrets
import time
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

_ALIGNMENT = 64
_ALWAYS_CHECKED = 32 << 20
_TRAILER = np.dtype([("index_start", "<u8"), ("stamp", "<u8"), ("checksum", "<u8")])


def write(path: Path, arrays: Arrays) -> None:
    """The file appears whole or not at all: the arrays, their index as JSON, and a trailer."""
    unfinished = path.with_name(f"{secrets.token_hex(8)}.tmp")
    try:
        with unfinished.open("xb") as file:
            index, checksum = {}, 0
            for name, array in arrays.items():
                index[name] = (array.dtype.str, array.shape, file.tell())
                for data in (np.ascontiguousarray(array).data, bytes(-array.nbytes % _ALIGNMENT)):
                    file.write(data)
                    checksum = zlib.crc32(data, checksum)
            # In the past, and an even second, which any file system can hold.
            stamp = (int(time.time()) - 10) & ~1
            listing = orjson.dumps(index)
            trailer = np.array((file.tell(), stamp, zlib.crc32(listing, checksum)), _TRAILER)
            file.write(listing + trailer.tobytes())
            file.flush()
            os.fsync(file)
        os.utime(unfinished, (stamp, stamp))
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


class CacheFile:
    """Raises OSError or ValueError if the file is missing or damaged.

    Its modification time is set to a stamp that it also holds. Any later write moves the time, and only then
    is the checksum worth reading a large file for.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self._descriptor)
        data = memoryview(mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ))
        body = data[: -_TRAILER.itemsize]
        index_start, stamp, checksum = np.frombuffer(data[-_TRAILER.itemsize :], _TRAILER).item()
        written_to = os.fstat(self._descriptor).st_mtime != stamp
        if (written_to or len(body) <= _ALWAYS_CHECKED) and zlib.crc32(body) != checksum:
            raise ValueError(f"{path} is damaged")
        if written_to:
            with suppress(OSError, OverflowError):
                os.utime(path, (stamp, stamp))
        self._state = self._current_state()
        self.arrays: Arrays = {
            name: np.ndarray(shape, dtype, body, start)
            for name, (dtype, shape, start) in orjson.loads(body[index_start:]).items()
        }

    def is_intact(self) -> bool:
        """To be asked before each use: touching the mapping of a truncated file would end the process.

        A file that was deleted or replaced is let go too, so that the disk can forget it.
        """
        return self._current_state() == self._state

    def _current_state(self) -> tuple[int, int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_nlink
