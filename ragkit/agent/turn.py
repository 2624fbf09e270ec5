"""One process's view of a turn: the agent's parts, the session, and its messages."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ragkit.agent.knowledge import Knowledge, Retrieval
from ragkit.agent.metering import Metered
from ragkit.agent.output import ToolCall
from ragkit.agent.tools import BoundTool
from ragkit.agent.window import Window, is_summary
from ragkit.bridge import in_thread
from ragkit.errors import InputError
from ragkit.messages import Message
from ragkit.plain_json import checked, dumps
from ragkit.providers import Config, Provider, Usage
from ragkit.providers.types import MALFORMED
from ragkit.storage.history import MessageStore
from ragkit.storage.sessions import Session, SessionTable


@dataclass(frozen=True)
class Parts:
    """An agent's settings, checked."""

    provider: Provider
    config: Config
    instructions: Any
    tools: Mapping[str, BoundTool]
    knowledge: Knowledge | None
    retrieval: Retrieval
    memory: Any
    distiller: Provider | None
    window: Window
    history: MessageStore
    sessions: SessionTable
    max_rounds: int


class Turn:
    """The history is the truth about what has been said and done, so a node that runs again looks there
    first.
    """

    def __init__(
        self, parts: Parts, session: Session, output: type[BaseModel] | None, *, streams: bool
    ) -> None:
        self.parts, self.session, self.output, self.streams = parts, session, output, streams
        self.provider, self.usage = self.metered(parts.provider), Usage()
        self.messages: list[Message] = []
        self.values: dict[str, Any] = {}
        self._stored_values: str | None = None
        self._lock = asyncio.Lock()

    async def load(self) -> "Turn":
        """Only from a node, when no other turn can be writing."""

        def read() -> None:
            self.values = self.parts.sessions.touch(self.session)
            self.messages = sorted(
                self.parts.history.load(self.session.id), key=lambda each: not is_summary(each)
            )
            self._stored_values = dumps(self.values)

        async with self._lock:
            if self._stored_values is None:
                await in_thread(read)
        return self

    async def save(self, messages: Sequence[Message]) -> None:
        def write() -> None:
            self.parts.history.save(self.session.id, messages)
            changed = {message.id: message for message in messages}
            self.messages = [*(changed.pop(each.id, each) for each in self.messages), *changed.values()]

        async with self._lock:
            await in_thread(write)

    async def save_values(self) -> None:
        async with self._lock:
            if (text := checked("the session's state", self.values)) != self._stored_values:
                await in_thread(self.parts.sessions.set_state, self.session, text)
                self._stored_values = text

    async def has(self, id: str) -> bool:
        return await in_thread(self.parts.history.has, self.session.id, id)

    def metered(self, provider: Provider) -> Provider:
        async def spend(model: str, usage: Usage) -> None:
            self.usage += usage
            await in_thread(
                self.parts.sessions.spend, self.session, model, usage.input_tokens, usage.output_tokens
            )

        return Metered(provider, spend)

    def since(self, id: str) -> list[Message]:
        """From that message on."""
        at = next((at for at, message in enumerate(self.messages) if message.id == id), len(self.messages))
        return self.messages[at:]

    def open_calls(self) -> dict[str, Message]:
        """The tool calls that have no result, by their call ids."""
        answered = {each.call_id for each in self.messages if each.role == "tool_result"}
        return {
            str(m.call_id): m for m in self.messages if m.role == "tool_call" and m.call_id not in answered
        }

    def checked(self, call: Message) -> tuple[BoundTool, dict[str, Any]]:
        """The call's tool, and its arguments as that takes them."""
        if call.tool not in self.parts.tools:
            raise InputError(
                f"there is no tool {call.tool}; there is {', '.join(self.parts.tools) or 'none'}"
            )
        if MALFORMED in call.extras:
            raise InputError(f"the arguments are not a JSON object: {call.extras[MALFORMED][:500]}")
        bound = self.parts.tools[str(call.tool)]
        return bound, bound.validate(call.arguments)

    async def proposed(self, call_id: str) -> ToolCall | None:
        """The call as it would run, with its defaults and types, unless it cannot run or has been asked
        about.
        """
        if (call := (await self.load()).open_calls().get(call_id)) is None or call.status != "requested":
            return None
        try:
            return replace(ToolCall.of(call), arguments=to_jsonable_python(self.checked(call)[1]))
        except InputError:
            return None


def with_status(message: Message, status: str, **notes: Any) -> Message:
    return replace(message, metadata=message.metadata | {"status": status, **notes})
