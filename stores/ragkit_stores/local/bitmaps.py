"""Sets of a segment's rows, one bit a row, in the order that FAISS's selector reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bitmap = NDArray[np.uint8]
Rows = NDArray[np.integer[Any]]

_NO_ROWS = np.empty(0, np.intp)
_BIT = np.array([1 << shift for shift in range(8)], np.uint8)


def of_rows(parts: Sequence[Rows], size: int) -> Bitmap:
    padded = -(-size // 64) * 64  # whole words, so that they can be counted and skipped a word at a time
    rows = parts[0] if len(parts) == 1 else np.concatenate(parts or [_NO_ROWS])
    if len(rows) * 400 + 100_000 < size:
        bitmap = np.zeros(padded // 8, np.uint8)
        np.bitwise_or.at(bitmap, rows >> 3, _BIT.take(rows & 7))
        return bitmap
    mask = np.zeros(padded, bool)
    mask[rows.astype(np.intp)] = True
    return np.packbits(mask, bitorder="little")


def extended(bitmap: Bitmap, absent: Rows) -> Bitmap:
    """With distinct rows that it lacked, put in in place. NumPy adds twice as fast as it ors."""
    np.add.at(bitmap, absent >> 3, _BIT.take(absent & 7))
    return bitmap


def full(size: int) -> Bitmap:
    mask = np.zeros(-(-size // 64) * 64, bool)
    mask[:size] = True
    return np.packbits(mask, bitorder="little")


def count(bitmap: Bitmap) -> int:
    return int(np.add.reduce(np.bitwise_count(bitmap.view(np.uint64)), dtype=np.uint32))


def rows(bitmap: Bitmap) -> Rows:
    """In ascending order."""
    words = bitmap.view(np.uint64)
    (used,) = (words != 0).nonzero()
    (bits,) = np.unpackbits(words[used].view(np.uint8), bitorder="little").view(bool).nonzero()
    found: Rows = used[bits >> 6] << 6 | bits & 63
    return found


def holds(bitmap: Bitmap, candidates: Rows) -> NDArray[np.bool_]:
    return (bitmap.take(candidates >> 3) & _BIT.take(candidates & 7)).astype(bool)
