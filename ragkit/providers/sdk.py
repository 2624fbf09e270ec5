"""What the providers on vendors' SDKs have in common."""

import asyncio
import hashlib
import inspect
import re
from abc import abstractmethod
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ragkit.endpoints import failing_as
from ragkit.errors import ModelError
from ragkit.loading import library, require
from ragkit.providers.base import Provider
from ragkit.providers.types import Config, Request, Response


class SdkProvider(Provider):
    """Other keywords, such as `base_url`, `api_key` or `max_retries`, go to the SDK's async client."""

    _library: ClassVar[str]

    def __init__(
        self, model: str, *, config: Config | Mapping[str, Any] | None = None, **client: Any
    ) -> None:
        require(self._library, ModelError)  # now, and not after a folder has been indexed for it
        self.model, self.config, self._arguments = model, Config().updated(config), client
        self._clients: dict[asyncio.AbstractEventLoop, Any] = {}

    @abstractmethod
    def _endpoint(self, library: Any) -> Any:
        """The resource whose `create` asks the model, of a new client."""

    @abstractmethod
    def _body(self, request: Request, config: Config, streams: bool) -> dict[str, Any]: ...

    @abstractmethod
    def _response(self, body: dict[str, Any]) -> Response: ...

    @abstractmethod
    def _text_of(self, event: dict[str, Any]) -> str | None: ...

    @abstractmethod
    def _assembled(self, events: list[dict[str, Any]]) -> dict[str, Any] | None:
        """The body that the same request would have had without streaming, or None if the stream was cut."""

    async def respond(self, request: Request) -> Response:
        with failing_as(ModelError, self.model):
            answer = (await self._send(request, streams=False)).http_response
            body = answer.json()
            return replace(self._response(body), raw=body, headers=dict(answer.headers))

    async def respond_streaming(self, request: Request) -> AsyncGenerator[str | Response, None]:
        events = []
        with failing_as(ModelError, self.model):
            raw = await self._send(request, streams=True)
            stream = raw.parse(to=library(self._library, ModelError).AsyncStream[object])
            async with await stream if inspect.isawaitable(stream) else stream as opened:
                async for event in opened:
                    events.append(event)
                    if text := self._text_of(event):
                        yield text
            if (body := self._assembled(events)) is None:
                raise ModelError(f"the stream of the model {self.model} ended before its answer did")
            response = replace(self._response(body), raw=events, headers=dict(raw.headers))
        yield response

    async def _send(self, request: Request, *, streams: bool) -> Any:
        config = self.config.updated(request.config)
        body = {
            key: value for key, value in self._body(request, config, streams).items() if value is not None
        }
        required = {"max_tokens": body["max_tokens"]} if "max_tokens" in body else {}
        timeout = {"timeout": config.timeout} if config.timeout else {}
        # As the extra body, which the SDK sends as it is. Its typed arguments cost time for every message.
        return await self._client().create(
            model=self.model,
            messages=[],
            stream=streams,
            extra_body=body | config.extra,
            **required,
            **timeout,
        )

    def _client(self) -> Any:
        """One for each event loop, since a connection belongs to the loop that opened it."""
        if (loop := asyncio.get_running_loop()) not in self._clients:
            live = {other: client for other, client in self._clients.items() if not other.is_closed()}
            self._clients = live | {
                loop: self._endpoint(library(self._library, ModelError)).with_raw_response
            }
        return self._clients[loop]


def sendable_name(name: str | None) -> str:
    """A model may invent a tool's name that its own vendor refuses to be sent."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name or "")[:64]


def sendable_id(id: str | None, accepted: str) -> str:
    """A call's id if it matches the pattern, and otherwise a stand-in. Another vendor may have made it."""
    if id and re.fullmatch(accepted, id):
        return id
    return f"call_{hashlib.sha256(str(id).encode()).hexdigest()[:32]}"
