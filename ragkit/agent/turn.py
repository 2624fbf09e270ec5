"""One process's view of a turn: the agent's parts, the session, and its messages."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile
from typing import Any

from pydantic import BaseModel

from ragkit.agent import recollection
from ragkit.agent.arguments import for_policy
from ragkit.agent.knowledge import Knowledge, Retrieval
from ragkit.agent.metering import Metered
from ragkit.agent.tools import BoundTool
from ragkit.agent.window import Window, is_summary
from ragkit.bridge import briefly, finishing, in_thread
from ragkit.errors import InputError
from ragkit.events import logger
from ragkit.messages import Message
from ragkit.plain_json import checked, dumps
from ragkit.providers import Config, Provider, Usage
from ragkit.providers.types import MALFORMED
from ragkit.storage.history import MessageStore
from ragkit.storage.sessions import Session, SessionTable
from ragkit.streaming.chunks import ToolCall
from ragkit.workflow import Run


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
    """The history tells what has been said and done, so a node that runs again looks there first."""

    def __init__(
        self, parts: Parts, session: Session, output: type[BaseModel] | None, *, streams: bool
    ) -> None:
        self.parts, self.session, self.output, self.streams = parts, session, output, streams
        self.provider, self.usage = self.metered(parts.provider), Usage()
        self.messages = []
        self.values: dict[str, Any] = {}
        self._stored_values: str | None = None
        self._run: Run | None = None
        self._lock = asyncio.Lock()
        self._shares_storage = getattr(parts.history, "storage", None) is parts.sessions.storage
        self._reading = briefly if self._shares_storage else in_thread

    @classmethod
    async def of(cls, run: Run) -> "Turn":
        turn: Turn = run.resources["turn"]
        if turn._run is None:
            run.defer(partial(turn.parts.sessions.touch, turn.session))
        turn._run = run
        return await turn.load()

    async def load(self) -> "Turn":
        def read() -> None:
            self.values = self.parts.sessions.state(self.session)
            self.messages = sorted(
                self.parts.history.load(self.session.id), key=lambda each: not is_summary(each)
            )
            self._stored_values = dumps(self.values)

        async with self._lock:
            if self._stored_values is None:
                await self._reading(read)
        return self

    @property
    def run(self) -> Run:
        assert self._run is not None
        return self._run

    @property
    def messages(self) -> list[Message]:
        return list(self._by_id.values())

    @messages.setter
    def messages(self, messages: Sequence[Message]) -> None:
        self._by_id: dict[str, Message] = {}
        self._calls: dict[str, Message] = {}
        self._answered: set[str] = set()
        self._note(messages)

    def _note(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self._by_id[message.id] = message
            if message.role == "tool_call":
                self._calls[str(message.call_id)] = message
            elif message.role == "tool_result":
                self._answered.add(str(message.call_id))

    async def save(self, messages: Sequence[Message]) -> None:
        """They are on disk after `run.flush()`: before each call of the model, and around each tool."""
        self._note(messages)
        await self._write(self.parts.history.save, messages)

    async def archive(self, ids: Collection[str]) -> None:
        await self._write(self.parts.history.archive, ids)

    async def _write(self, method: Callable[[str, Any], None], what: Any) -> None:
        if self._shares_storage:
            self.run.defer(partial(method, self.session.id, what))
        else:
            await finishing(self._write_elsewhere(method, what))

    async def _write_elsewhere(self, method: Callable[[str, Any], None], what: Any) -> None:
        async with self._lock:
            await self.run.flush()  # so that the session is listed first
            await in_thread(method, self.session.id, what)

    def save_values(self) -> None:
        before = self._stored_values or "{}"
        if (text := checked("the session's state", self.values)) != before:
            self.run.defer(partial(self.parts.sessions.change_state, self.session, before, text))
            self._stored_values = text

    async def remember_unfinished(self, *, with_answers: bool = False) -> None:
        """What the user said last counts, even if its turn is never resumed."""
        said = [message for message in self.messages if message.role == "user"][-1:]
        if self.parts.memory is None or not said:
            return
        try:
            await self.run.flush()  # it fails if the session is no longer this worker's
            await recollection.store(
                self.parts.memory, self.session, self.since(said[0].id) if with_answers else said
            )
        except Exception as error:
            logger.warning("the message of an unfinished turn is not in the memory: %s", error)

    async def has(self, id: str) -> bool:
        return id in self._by_id or await self._reading(self.parts.history.has, self.session.id, id)

    def metered(self, provider: Provider) -> Provider:
        def spend(model: str, usage: Usage) -> None:
            self.usage += usage
            self.run.defer(
                partial(
                    self.parts.sessions.spend, self.session, model, usage.input_tokens, usage.output_tokens
                )
            )

        return Metered(provider, spend)

    def since(self, id: str) -> list[Message]:
        """From that message on."""
        return list(dropwhile(lambda message: message.id != id, self._by_id.values()))

    def open_calls(self) -> dict[str, Message]:
        """The tool calls that have no result, by their call ids."""
        return {id: call for id, call in self._calls.items() if id not in self._answered}

    def open_call(self, call_id: str) -> Message | None:
        return None if call_id in self._answered else self._calls.get(call_id)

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
        """The call as it would run, with defaults and types. None if it cannot, or was asked about."""
        if (call := (await self.load()).open_call(call_id)) is None or call.status != "requested":
            return None
        try:
            return replace(ToolCall.of(call), arguments=for_policy(self.checked(call)[1]))
        except InputError:
            return None


def with_status(message: Message, status: str, **notes: Any) -> Message:
    return replace(message, metadata=message.metadata | {"status": status, **notes})
