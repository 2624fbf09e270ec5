"""Requests in and responses out."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ragkit.errors import InputError
from ragkit.plain_json import dumps
from ragkit.server.caller import Caller
from ragkit.streaming import Adapter
from ragkit.streaming.sources import Output, plain

_PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class Body(BaseModel):
    """A key such as `user` is refused, so that nobody believes it has an effect."""

    model_config = ConfigDict(strict=True, extra="forbid")


@dataclass(frozen=True)
class Asked:
    caller: Caller
    body: bytes
    parameters: Mapping[str, str]
    """Of the query and the path."""

    def page(self) -> tuple[int, int]:
        """The offset and the limit."""
        offset, limit = self.parameters.get("offset", "0"), self.parameters.get("limit", "100")
        if not all(each.isdecimal() and len(each) < 10 for each in (offset, limit)):
            raise InputError("offset and limit must be whole numbers")
        return int(offset), int(limit)


Handler = Callable[[Asked], Awaitable[Any]]


async def read_body(request: Request, limit: int) -> bytes:
    # Another site's page can post a form or plain text with the user's cookies, but not this type.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "the content type must be application/json")
    too_large = HTTPException(413, f"a request's body may be {limit:,} bytes long")
    if (announced := request.headers.get("content-length", "")).isdecimal() and int(announced) > limit:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise too_large
    return bytes(body)


def as_json(value: Any, status: int = 200) -> Response:
    return Response(dumps(plain(value)), status, _PRIVATE, "application/json")


class EventStream(Response):
    """A run as server-sent events. It is stopped when the client leaves, even while it has nothing to say."""

    def __init__(self, adapter: Adapter, output: Output) -> None:
        self.adapter, self._output = adapter, output
        self.status_code, self.background = 200, None
        self.init_headers({**_PRIVATE, **adapter.headers})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watching = asyncio.create_task(self._stop_when_gone(receive))
        try:
            with suppress(OSError):  # how some servers say that the client has left
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                async with aclosing(self.adapter.asse(self._output)) as texts:
                    async for text in texts:
                        await send({"type": "http.response.body", "body": text.encode(), "more_body": True})
                await send({"type": "http.response.body"})
        finally:
            watching.cancel()

    async def _stop_when_gone(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.adapter.stop()
