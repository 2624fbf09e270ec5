"""The messages that channels carry. This is a wire format, which `receiver.js` reads too.

{"stream", "seq", "data"}                       an event; seq counts from 1
{"stream", "seq", "part", "parts", "base64"}    one fragment of an event's JSON; part counts from 0
{"stream", "seq", "end": true}                  the last message
"""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ragkit.errors import InputError
from ragkit.plain_json import dumps

_LONGEST_NUMBER = 10**10 - 1


@dataclass(frozen=True)
class Envelope:
    seq: int
    part: int
    text: str
    """In ASCII, so a character is a byte."""


class Packer:
    """Numbers one stream's events, and splits those whose `size` is above `max_bytes`."""

    def __init__(self, stream: str, max_bytes: int, size: Callable[[str], int]) -> None:
        self._stream, self._max_bytes, self._size, self._seq = stream, max_bytes, size, 0
        # No transport escapes base64, so all fragments of one length have one size.
        empty = self._fragment(_LONGEST_NUMBER, _LONGEST_NUMBER, _LONGEST_NUMBER, b"")
        self._room = (max_bytes - size(empty)) // 4 * 3
        if self._room < 1:
            raise InputError(f"{max_bytes} bytes leave no room beside the envelope of the stream {stream!r}")

    def pack(self, event: Any) -> list[Envelope]:
        self._seq += 1
        whole = dumps({"stream": self._stream, "seq": self._seq, "data": event})
        if self._size(whole) <= self._max_bytes:
            return [Envelope(self._seq, 0, whole)]
        data = dumps(event).encode()
        pieces = [data[start : start + self._room] for start in range(0, len(data), self._room)]
        return [
            Envelope(self._seq, part, self._fragment(self._seq, part, len(pieces), piece))
            for part, piece in enumerate(pieces)
        ]

    def end(self) -> Envelope:
        return Envelope(self._seq + 1, 0, dumps({"stream": self._stream, "seq": self._seq + 1, "end": True}))

    def _fragment(self, seq: int, part: int, parts: int, piece: bytes) -> str:
        encoded = b64encode(piece).decode()
        return dumps({"stream": self._stream, "seq": seq, "part": part, "parts": parts, "base64": encoded})
