"""A model for tests, which says what it is told to."""

import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from typing import Any, TypeGuard

from pydantic import BaseModel

from ragkit.errors import ModelError
from ragkit.messages import Message
from ragkit.providers import Provider, Request, Response, Usage


class ScriptedProvider(Provider):
    """Gives its replies in order, and keeps its `requests`. It counts a word as a token.

    A reply is a string, a dict or pydantic object (as JSON), a `Message.tool_call`, a list of those, an
    exception to raise, or a function of the Request that returns any of these.
    """

    model = "scripted"

    def __init__(self, replies: Iterable[Any] = ()) -> None:
        self.replies = deque([replies] if isinstance(replies, str) else replies)
        self.requests: list[Request] = []

    async def respond(self, request: Request) -> Response:
        self.requests.append(request)
        if not self.replies:
            raise ModelError("the scripted provider has no reply left")
        reply = self.replies.popleft()
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        parts = reply if isinstance(reply, list) else [reply]
        calls = [part for part in parts if _is_call(part)]
        text = "".join(_text(part) for part in parts if not _is_call(part))
        asked = sum(len(message.content.split()) for message in request.messages)
        return Response(Message.assistant(text), calls, Usage(asked, len(text.split())))

    async def respond_streaming(self, request: Request) -> AsyncGenerator[str | Response, None]:
        response = await self.respond(request)
        for word in re.findall(r"\s*\S+|\s+", response.text):
            yield word
        yield response


def _is_call(part: object) -> TypeGuard[Message]:
    return isinstance(part, Message) and part.role == "tool_call"


def _text(part: Any) -> str:
    if isinstance(part, BaseModel):
        return part.model_dump_json()
    return part.content if isinstance(part, Message) else part if isinstance(part, str) else json.dumps(part)
