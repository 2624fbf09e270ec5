"""What all protocols share: a run starts once and ends once, however it ends."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ragkit.bridge import finishing, iterate
from ragkit.errors import BusyError, InputError
from ragkit.events import logger
from ragkit.messages import Message
from ragkit.plain_json import dumps
from ragkit.streaming.chunks import Chunk, StepFinished, StepStarted, TextDelta, ToolCalled
from ragkit.streaming.sources import Ending, Output, chunks_of

Event = dict[str, Any]
Describe = Callable[[Exception], str]

HIDDEN = "Something went wrong on the server."
_MAX_AHEAD = 1000  # events that wait for a slow reader
_QUIET_SECONDS = 15  # proxies close a connection that stays quiet for 30 or 60


@dataclass(frozen=True)
class ChatRequest:
    """All that is taken from a client's request. The stored history is the truth, so its copy is ignored."""

    session: str
    message: Message | None
    """None if the client resumes."""
    decisions: dict[str, Any]
    settings: dict[str, Any]
    """For the adapter that answers it."""
    answers: dict[str, Any] = field(default_factory=dict)
    """The payloads for a workflow's interrupts, by their ids."""


def for_strangers(error: Exception) -> str:
    """The client's own mistakes are explained. Other errors may name hosts or keys, so they go to the log."""
    if isinstance(error, (InputError, BusyError)):
        return str(error)
    logger.error("a request failed", exc_info=error)
    return HIDDEN


class Adapter(ABC):
    """Turns one run's output into a protocol's events.

    An error is kept in `error`, and sent as the text that `describe` gives for it.
    """

    headers: ClassVar[Mapping[str, str]] = {
        "content-type": "text/event-stream",
        "cache-control": "no-cache, no-transform",
        "x-accel-buffering": "no",
    }
    trailer: ClassVar[str] = ""

    def __init__(self, *, run_id: str | None = None, describe: Describe = for_strangers) -> None:
        self.run_id, self._describe = run_id or uuid.uuid4().hex, describe
        self.error: Exception | None = None
        self._reading: asyncio.Task[Ending | None] | None = None
        self._is_stopped = False
        self._open_texts: dict[str, None] = {}
        self._open_steps = Counter[str]()  # parallel ones may share a name
        self._outbox: list[Event] = []
        self._filled, self._emptied = asyncio.Event(), asyncio.Event()

    @staticmethod
    @abstractmethod
    def read(body: bytes | str) -> ChatRequest:
        """The JSON that the protocol's client posts."""

    @staticmethod
    @abstractmethod
    def history(messages: Sequence[Message]) -> list[dict[str, Any]]:
        """A session's messages as the protocol's client keeps them."""

    @abstractmethod
    def _start(self) -> Iterable[Event]: ...

    @abstractmethod
    def _text_start(self, id: str) -> Iterable[Event]: ...

    @abstractmethod
    def _text_end(self, id: str) -> Iterable[Event]: ...

    @abstractmethod
    def _convert(self, chunk: Chunk) -> Iterable[Event]: ...

    @abstractmethod
    def _end(self, ending: Ending | None, problem: str | None) -> Iterable[Event]:
        """Close what is open. With neither argument, the run was stopped."""

    def stop(self) -> None:
        """From any thread. The run is cancelled, and the events go on to their proper end."""
        was_stopped, self._is_stopped = self._is_stopped, True
        if not was_stopped and self._reading is not None and not self._reading.done():
            self._reading.get_loop().call_soon_threadsafe(self._reading.cancel)

    async def abatches(self, output: Output) -> AsyncGenerator[list[Event], None]:
        """All the events that are ready, each time, or none when it has been quiet for a while."""
        if self._reading is not None:
            raise InputError("an adapter serves one run: make a new one")
        self._outbox += self._start()
        reading = self._reading = asyncio.create_task(self._read(output))
        reading.add_done_callback(lambda _: self._filled.set())
        try:
            while not reading.done():
                batch, self._outbox = self._outbox, []
                self._filled.clear()
                self._emptied.set()
                yield batch
                with suppress(TimeoutError):
                    async with asyncio.timeout(_QUIET_SECONDS):
                        await self._filled.wait()
        finally:
            self.stop()
            await finishing(asyncio.wait([reading]))
        ending = None if reading.cancelled() else reading.result()
        problem = None if self.error is None else self._describe(self.error)
        yield [*self._outbox, *self._close_texts(), *self._end(ending, problem)]

    async def aevents(self, output: Output) -> AsyncGenerator[Event, None]:
        async with aclosing(self.abatches(output)) as batches:
            async for batch in batches:
                for event in batch:
                    yield event

    async def asse(self, output: Output) -> AsyncGenerator[str, None]:
        """The body of a response that has `headers`."""
        async with aclosing(self.abatches(output)) as batches:
            async for batch in batches:
                yield "".join(f"data: {dumps(event)}\n\n" for event in batch) or ": waiting\n\n"
        if self.trailer:
            yield self.trailer

    def events(self, output: Output) -> Generator[Event, None, None]:
        return iterate(self.aevents(output))

    def sse(self, output: Output) -> Generator[str, None, None]:
        return iterate(self.asse(output))

    async def _read(self, output: Output) -> Ending | None:
        if self._is_stopped:
            return None
        try:
            async with aclosing(chunks_of(output)) as chunks:
                async for chunk in chunks:
                    if isinstance(chunk, Ending):
                        return chunk
                    self._outbox += self._events(chunk)
                    if self._outbox:
                        self._filled.set()
                    if len(self._outbox) > _MAX_AHEAD:
                        self._emptied.clear()
                        await self._emptied.wait()
        except Exception as error:
            self.error = error
            return None
        return Ending()

    def _events(self, chunk: Chunk) -> Iterator[Event]:
        if isinstance(chunk, StepStarted):
            self._open_steps[chunk.name] += 1
        elif isinstance(chunk, StepFinished):
            if chunk.name not in self._open_steps:
                return
            self._open_steps -= Counter([chunk.name])
        if isinstance(chunk, TextDelta):
            if not chunk.text:  # which AG-UI does not allow
                return
            if chunk.message_id not in self._open_texts:
                self._open_texts[chunk.message_id] = None
                yield from self._text_start(chunk.message_id)
        elif isinstance(chunk, ToolCalled) or (isinstance(chunk, StepFinished) and not self._open_steps):
            yield from self._close_texts()
        yield from self._convert(chunk)

    def _close_texts(self) -> list[Event]:
        ids, self._open_texts = self._open_texts, {}
        return [event for id in ids for event in self._text_end(id)]
