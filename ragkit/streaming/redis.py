"""A channel on Redis Streams, which keeps its messages for listeners that come late or come back."""

import re
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Generator
from contextlib import aclosing, asynccontextmanager
from datetime import timedelta
from typing import Any

from ragkit.bridge import iterate
from ragkit.endpoints import failing_as
from ragkit.errors import ChannelError, InputError
from ragkit.loading import library
from ragkit.messages import check_name
from ragkit.plain_json import loads
from ragkit.streaming.channels import Channel, Send
from ragkit.streaming.envelopes import Envelope
from ragkit.streaming.receiver import Delivery, Gap, Receiver

_LAST_PART = 2**64 - 1
_BLOCK_MILLISECONDS = 1000  # less than the client's own timeout
_RETRIES = 8  # over some ten seconds


class RedisChannel(Channel):
    """The key `prefix + id` holds a stream's last `max_messages`, until it has been quiet for `keep`."""

    def __init__(
        self,
        url: str = "redis://localhost",
        *,
        prefix: str = "ragkit:stream:",
        keep: timedelta = timedelta(hours=1),
        max_messages: int = 100_000,
    ) -> None:
        if not isinstance(url, str):
            raise InputError(
                f"a RedisChannel takes a URL such as redis://localhost, not a {type(url).__name__}"
            )
        if not isinstance(keep, timedelta) or keep < timedelta(seconds=1):
            raise InputError(f"keep must be a timedelta of a second or more, not {keep!r}")
        self._redis = library("redis.asyncio", ChannelError, "RedisChannel")
        self._url, self.prefix, self.keep, self.max_messages = url, prefix, keep, max_messages

    @asynccontextmanager
    async def connect(self, stream: str) -> AsyncIterator[Send]:
        key = self.prefix + stream

        async def send(envelopes: list[Envelope]) -> None:
            pipeline = client.pipeline(transaction=False)
            for each in envelopes:
                pipeline.xadd(key, {"message": each.text}, f"{each.seq}-{each.part}", self.max_messages)
            pipeline.pexpire(key, self.keep)
            for reply in await pipeline.execute(raise_on_error=False):
                # A retry sends again what may have arrived, and Redis refuses an id that it has.
                if isinstance(reply, Exception) and "equal or smaller" not in str(reply):
                    raise reply

        async with self._client() as client:
            # The claim is its own key, since a stream exists only from its first message on.
            claim, me = f"{self.prefix}\0{stream}", uuid.uuid4().hex
            await client.set(claim, me, px=self.keep, nx=True)
            if await client.get(claim) != me or await client.exists(key):
                raise ChannelError(f"the stream {stream!r} exists already: give each run an id of its own")
            yield send

    async def amessages(
        self, stream: str, *, after: int | str = 0, timeout: float = 300
    ) -> AsyncGenerator[str, None]:
        """The messages past the event numbered `after`, to pass on to a receiver, as they come.

        After `timeout` seconds with none, the publisher is taken for dead.
        """
        key, heard = self.prefix + check_name("a stream's id", stream), time.monotonic()
        # One early, since a receiver that has seen the end names that, and nothing more would ever come.
        position = f"{max(0, (seen := _seq(after)) - 1)}-{_LAST_PART}"
        with failing_as(ChannelError, type(self).__name__, "channel"):
            async with self._client() as client:
                while time.monotonic() - heard < timeout:
                    for _, entries in await client.xread({key: position}, 100, _BLOCK_MILLISECONDS):
                        for position, fields in entries:
                            if int(position.partition("-")[0]) > seen:
                                yield fields["message"]
                        if "end" in loads(fields["message"]):
                            return
                        heard = time.monotonic()
        raise ChannelError(f"the stream {stream!r} has had no message for {timeout:g} seconds, and no end")

    async def alisten(
        self, stream: str, *, after: int | str = 0, timeout: float = 300
    ) -> AsyncGenerator[Delivery | Gap, None]:
        """Its events, until it ends. To reconnect, pass the last `seq` seen as `after`."""
        receiver = Receiver(after={stream: _seq(after)}, wait=0)  # Redis keeps the order
        async with aclosing(self.amessages(stream, after=after, timeout=timeout)) as messages:
            async for message in messages:
                for item in receiver.feed(message):
                    if isinstance(item, (Delivery, Gap)):
                        yield item

    def listen(
        self, stream: str, *, after: int | str = 0, timeout: float = 300
    ) -> Generator[Delivery | Gap, None, None]:
        return iterate(self.alisten(stream, after=after, timeout=timeout))

    def _client(self) -> Any:
        """One for each use, since a client belongs to one event loop and a blocked read to one connection."""
        from redis.backoff import ExponentialBackoff

        retry = self._redis.retry.Retry(ExponentialBackoff(cap=2, base=0.1), _RETRIES)
        return self._redis.from_url(self._url, decode_responses=True, protocol=2, retry=retry)


def _seq(after: object) -> int:
    """It often comes from a URL, as text."""
    if not re.fullmatch(r"[0-9]{1,15}", str(after)):
        raise InputError(f"after is the seq of the last event seen, not {after!r:.50}")
    return int(str(after))
