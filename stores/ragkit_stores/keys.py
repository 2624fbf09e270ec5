"""Values as 64-bit integers, which every index can hold."""

import struct
from hashlib import blake2b

_DOUBLE, _INTEGER = struct.Struct("d"), struct.Struct("q")


def hashed(text: str, salt: bytes = b"") -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8, salt=salt).digest(), signed=True)


def sortable(number: float) -> int:
    """In the same order as the numbers, and equal if they are."""
    bits: int = _INTEGER.unpack(_DOUBLE.pack(abs(number)))[0]  # positive doubles sort as their bits do
    return -bits if number < 0 else bits
