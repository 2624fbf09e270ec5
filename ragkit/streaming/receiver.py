"""From a channel's messages, in any order and any number of times, to each event once and in order.

`receiver.js` does the same in a browser, and one test holds the two together.
"""

import time
from base64 import b64decode
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any

from ragkit.errors import ChannelError
from ragkit.plain_json import dumps, loads

_OVERHEAD = 200  # bytes counted for each message held, so that tiny ones are bounded too


@dataclass(frozen=True)
class Delivery:
    stream: str
    seq: int
    data: Any


@dataclass(frozen=True)
class Gap:
    """The events from `first` to `last` are lost."""

    stream: str
    first: int
    last: int


@dataclass(frozen=True)
class End:
    stream: str


Received = Delivery | Gap | End


@dataclass
class _Held:
    """What has come of one event."""

    parts: int
    since: float
    messages: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    size: int = 0

    @property
    def is_whole(self) -> bool:
        return len(self.messages) == self.parts


@dataclass
class _Stream:
    id: str
    next: int
    held: OrderedDict[int, _Held] = field(default_factory=OrderedDict)
    """In order of arrival."""
    seqs: list[int] = field(default_factory=list)
    """Those of `held`, as a heap."""


class Receiver:
    """An event is given up for lost when a later one has waited `wait` seconds for it, or when more than
    `max_bytes` wait. Past `max_streams`, the stream heard from longest ago is forgotten.

    `after` has the last `seq` that was seen before, for each stream that is taken up again.
    """

    def __init__(
        self,
        *,
        after: Mapping[str, int] | None = None,
        wait: float = 5.0,
        max_bytes: int = 32_000_000,
        max_streams: int = 1000,
    ) -> None:
        self._streams = {id: _Stream(id, seq + 1) for id, seq in (after or {}).items()}
        self._wait, self._max_bytes, self._max_streams = wait, max_bytes, max_streams
        self._waiting: dict[str, _Stream] = {}
        self.held_bytes = 0

    def feed(self, message: str | bytes | Mapping[str, Any]) -> list[Received]:
        """All that this message makes ready."""
        fields, size = _checked(message)
        id, seq, part = fields["stream"], fields["seq"], fields.get("part", 0)
        stream = self._streams[id] = self._streams.pop(id, _Stream(id, 1))
        if seq >= stream.next:
            if seq not in stream.held:
                heappush(stream.seqs, seq)
            held = stream.held.setdefault(seq, _Held(fields.get("parts", 1), time.monotonic()))
            if part not in held.messages and fields.get("parts", 1) == held.parts:
                held.messages[part] = fields
                held.size += size
                self.held_bytes += size
            self._waiting[id] = stream
        ready = list(self._release(stream))
        if len(self._streams) > self._max_streams:
            oldest = self._streams.pop(next(iter(self._streams)))
            while oldest.held:
                ready += self._skip(oldest)
        while self.held_bytes > self._max_bytes:
            ready += self._skip(next(iter(self._waiting.values())))
        return ready + self.expire()

    def expire(self) -> list[Received]:
        """Give up what is overdue. `feed` does so too, so call this only while no messages come."""
        ready, due = list[Received](), time.monotonic() - self._wait
        for stream in list(self._waiting.values()):
            while (later := _first_later(stream)) and later.since <= due:
                ready += self._skip(stream)
        return ready

    def read(self, messages: Iterable[str | bytes | Mapping[str, Any]]) -> Iterator[Received]:
        """Feed them all, and then give up whatever is still missing."""
        for message in messages:
            yield from self.feed(message)
        while self._waiting:
            yield from self._skip(next(iter(self._waiting.values())))

    def _skip(self, stream: _Stream) -> Iterator[Received]:
        """Give up the next event, and any after it of which nothing has come."""
        self._drop(stream, first := stream.next)
        stream.next = stream.seqs[0] if stream.seqs else first + 1
        yield Gap(stream.id, first, stream.next - 1)
        yield from self._release(stream)

    def _release(self, stream: _Stream) -> Iterator[Received]:
        while (held := stream.held.get(seq := stream.next)) and held.is_whole:
            self._drop(stream, seq)
            stream.next += 1
            yield _assembled(stream.id, seq, [held.messages[part] for part in range(held.parts)])
        if not stream.held:
            self._waiting.pop(stream.id, None)

    def _drop(self, stream: _Stream, seq: int) -> None:
        if held := stream.held.pop(seq, None):
            heappop(stream.seqs)  # only ever the lowest goes
            self.held_bytes -= held.size


def _first_later(stream: _Stream) -> _Held | None:
    return next((held for seq, held in stream.held.items() if seq > stream.next), None)


def _assembled(stream: str, seq: int, messages: list[Mapping[str, Any]]) -> Received:
    if "base64" not in messages[0]:
        return End(stream) if messages[0].get("end") else Delivery(stream, seq, messages[0].get("data"))
    try:
        return Delivery(stream, seq, loads(b"".join(b64decode(each["base64"]) for each in messages).decode()))
    except (ValueError, KeyError, TypeError, RecursionError):
        return Gap(stream, seq, seq)


def _checked(message: Any) -> tuple[Mapping[str, Any], int]:
    try:
        text = message.decode() if isinstance(message, bytes) else message
        fields, text = (loads(text), text) if isinstance(text, str) else (message, dumps(message))
        numbers = fields["seq"], fields.get("part", 0), fields.get("parts", 1)
        is_typed = isinstance(fields["stream"], str) and all(type(number) is int for number in numbers)
        if is_typed and 0 <= numbers[1] < numbers[2]:
            return fields, len(text) + _OVERHEAD
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ChannelError(f"not a message of a ragkit channel: {message!r:.100}")
