"""Channels carry a run's events beyond one HTTP request."""

import asyncio
import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import Any

from ragkit.bridge import call, finishing, wait_for
from ragkit.endpoints import failing_as
from ragkit.errors import ChannelError, InputError
from ragkit.messages import check_name
from ragkit.streaming.adapter import Adapter
from ragkit.streaming.ag_ui import AgUi
from ragkit.streaming.envelopes import Envelope, Packer
from ragkit.streaming.sources import Output

Send = Callable[[list[Envelope]], Awaitable[None]]

_PUSHER_BATCH = 10


class Channel(ABC):
    max_bytes = 1_000_000
    """Of one message, as `size` measures it. Most WebSocket libraries refuse more than a mebibyte."""

    @abstractmethod
    def connect(self, stream: str) -> AbstractAsyncContextManager[Send]:
        """What sends that stream's messages, in order."""

    def size(self, message: str) -> int:
        return len(message)

    async def apublish(
        self, output: Output, *, stream: str | None = None, protocol: Adapter | None = None
    ) -> str:
        """Send all of an agent's `stream()` or a workflow's `events()`, and return the stream's id.

        If the run fails or this is cancelled, the receivers get a proper end before it raises.
        """
        stream = uuid.uuid4().hex if stream is None else check_name("a stream's id", stream)
        if not isinstance(adapter := protocol or AgUi(run_id=stream), Adapter):
            raise InputError(f"protocol is an adapter such as AgUi() or Vercel(), not {protocol!r}")
        sending = asyncio.create_task(self._send_all(output, stream, adapter))
        try:
            await asyncio.shield(sending)
        except asyncio.CancelledError:
            adapter.stop()
            await finishing(asyncio.gather(sending, return_exceptions=True))
            raise
        if adapter.error is not None:
            raise adapter.error
        return stream

    def publish(self, output: Output, *, stream: str | None = None, protocol: Adapter | None = None) -> str:
        return wait_for(self.apublish(output, stream=stream, protocol=protocol), lend_thread=False)

    async def _send_all(self, output: Output, stream: str, adapter: Adapter) -> None:
        packer = Packer(stream, self.max_bytes, self.size)
        with failing_as(ChannelError, type(self).__name__, "channel"):
            async with self.connect(stream) as send, aclosing(adapter.abatches(output)) as batches:
                async for batch in batches:
                    await send([envelope for event in batch for envelope in packer.pack(event)])
                await send([packer.end()])


class CallbackChannel(Channel):
    """`callback`, sync or async, is given each message as JSON text."""

    def __init__(self, callback: Callable[[str], Any], *, max_bytes: int = Channel.max_bytes) -> None:
        self.callback, self.max_bytes = callback, max_bytes

    @asynccontextmanager
    async def connect(self, stream: str) -> AsyncIterator[Send]:
        async def send(envelopes: list[Envelope]) -> None:
            for envelope in envelopes:
                await call(self.callback, envelope.text)

        yield send


class WebSocketChannel(CallbackChannel):
    """On an open socket of Starlette, FastAPI, aiohttp or websockets. If that closes, the run is stopped."""

    def __init__(self, socket: Any, *, max_bytes: int = Channel.max_bytes) -> None:
        methods = (getattr(socket, name, None) for name in ("send_text", "send_str", "send"))
        if (send := next(filter(None, methods), None)) is None:
            raise InputError(f"a WebSocket needs send_text, send_str or send, not {socket!r}")
        super().__init__(send, max_bytes=max_bytes)


class PusherChannel(Channel):
    """`client` is a `pusher.Pusher`. Anyone may listen to a channel that is not named `private-...`."""

    max_bytes = 10_000

    def __init__(self, client: Any, channel: str, *, event: str = "ragkit") -> None:
        self.client, self.channel, self.event = client, channel, event
        if channel.startswith("private-encrypted-"):  # the client adds a nonce and a tag, all in base64
            self.max_bytes = 7_300

    def size(self, message: str) -> int:
        """Of a request that holds only this message."""
        return len(json.dumps({"batch": [self._event(message)]}))

    @asynccontextmanager
    async def connect(self, stream: str) -> AsyncIterator[Send]:
        async def send(envelopes: list[Envelope]) -> None:
            batches, room = list[list[dict[str, str]]](), 0
            for envelope in envelopes:
                size = self.size(envelope.text)
                if size > room or len(batches[-1]) == _PUSHER_BATCH:
                    batches.append([])
                    room = self.max_bytes
                batches[-1].append(self._event(envelope.text))
                room -= size
            for batch in batches:
                await call(self.client.trigger_batch, batch)

        yield send

    def _event(self, message: str) -> dict[str, str]:
        return {"channel": self.channel, "name": self.event, "data": message}
