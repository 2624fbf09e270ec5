"""`Agent`: the settings, and the ways to take a turn."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, Required, Self, TypedDict, TypeVar, Unpack

from pydantic import BaseModel

from ragkit import events
from ragkit.agent import recollection
from ragkit.agent.approval import Decision, answers_for
from ragkit.agent.knowledge import Knowledge, Retrieval, numbered
from ragkit.agent.nodes import NODES
from ragkit.agent.prompt import checked_instructions
from ragkit.agent.reentry import is_own_turn
from ragkit.agent.search_tool import SearchTool
from ragkit.agent.sessions import WORKFLOW, Sessions
from ragkit.agent.tools import BoundTool
from ragkit.agent.turn import Parts, Turn
from ragkit.agent.window import SlidingWindow, Window
from ragkit.bridge import in_thread, iterate, wait_for
from ragkit.counts import check_count
from ragkit.errors import ApprovalRequired, BusyError, DecisionError, InputError
from ragkit.filters import Where, every, parse_restriction, to_json
from ragkit.messages import Message, check_name
from ragkit.metadata import storable
from ragkit.providers import Config, Provider, as_provider
from ragkit.providers.base import parse as parse_output
from ragkit.providers.base import schema_of
from ragkit.storage import StorageLike
from ragkit.storage.history import MessageStore, SqlMessageStore
from ragkit.storage.sessions import Session, SessionTable
from ragkit.streaming.chunks import AgentState, Chunk, Finished, StepFinished, StepStarted, ToolCall
from ragkit.workflow import State, Workflow

M = TypeVar("M", bound=BaseModel)
Decisions = Mapping[str, Decision] | None
Opening = Callable[[Turn], AsyncGenerator[Any, None]]

MAX_MESSAGE = 1_000_000


class Settings(TypedDict, total=False):
    name: str
    instructions: str | Message | Callable[[Session], Any]
    tools: Sequence[Any]
    knowledge: Knowledge | None
    retrieval: Retrieval
    where: Where
    memory: recollection.LongTermMemory | None
    distil: Provider | str | bool
    storage: StorageLike
    history: MessageStore | None
    window: Window
    middleware: Sequence[Any]
    config: Config | Mapping[str, Any] | None
    max_rounds: int
    wait_seconds: float


class Who(TypedDict, total=False):
    user: Required[str]
    session: str
    group: str | None


class Options(Who, total=False):
    where: Where
    config: Config | Mapping[str, Any] | None


class Agent:
    """Each setting is a keyword, or an attribute of a subclass.

    One agent serves any number of users at once.
    """

    model: Provider | str
    name = recollection.UNNAMED
    instructions: Any = ""
    """A string, a system Message, or a function of the Session that returns one."""
    tools: Sequence[Any] = ()
    knowledge: Knowledge | None = None
    retrieval = Retrieval()
    where: Where = None
    """Joined to every search, as is each call's own."""
    memory: recollection.LongTermMemory | None = None
    distil: Provider | str | bool = False
    """The model that draws facts from the user's messages. True is the agent's own."""
    storage: StorageLike = None
    """That of `history`, by default, and otherwise memory."""
    history: MessageStore | None = None
    """In `storage`, by default."""
    window: Window = SlidingWindow()
    middleware: Sequence[Any] = ()
    config: Config | Mapping[str, Any] | None = None
    max_rounds = 10
    wait_seconds = 120.0
    """How long a turn waits for another in the same session."""

    def __init__(self, model: Provider | str | None = None, **settings: Unpack[Settings]) -> None:
        _check_keys(settings, Settings)
        vars(self).update(settings)
        provider = as_provider(model or getattr(self, "model", ""))
        check_name("an agent's name", self.name)
        self._where = parse_restriction(self.where)
        self._check_parts()
        tools = list(self.tools)
        if self.knowledge and self.retrieval.tool:
            tools.append(SearchTool(self.knowledge, self.retrieval.k))
        bound = {each.name: each for each in map(BoundTool, tools)}
        if len(bound) < len(tools):
            raise InputError("two tools have the same name")
        self.workflow = Workflow(
            NODES,
            storage=self._storage(),
            name=WORKFLOW,
            middleware=self.middleware,
            keep_finished=False,
            batch_writes=True,
            on_unfinished=None if self.memory is None else _remember_unfinished,
        )
        history = SqlMessageStore(self.workflow.storage) if self.history is None else self.history
        self.sessions = Sessions(self.workflow.storage, history=history, memory=self.memory)
        self._parts = Parts(
            provider,
            Config().updated(self.config),
            checked_instructions(self.instructions),
            bound,
            self.knowledge,
            self.retrieval,
            self.memory,
            provider if self.distil is True else as_provider(self.distil) if self.distil else None,
            self.window,
            history,
            SessionTable(self.workflow.storage),
            self.max_rounds,
        )

    async def achat(self, message: str | Message, **options: Unpack[Options]) -> AgentState:
        """Take a turn, until the answer or until a tool call needs approval."""
        return await _state(self._start(message, options, None, streams=False))

    def astream(self, message: str | Message, **options: Unpack[Options]) -> AsyncGenerator[Chunk, None]:
        """The turn's chunks, of which the last is Finished. Closing it stops the turn."""
        return self._start(message, options, None, streams=True)

    async def astructured(self, output: type[M], message: str | Message, **options: Unpack[Options]) -> M:
        """The answer as an `output`. If a call needs approval, ApprovalRequired is raised."""
        schema_of(output)
        state = await _state(self._start(message, options, output, streams=False))
        if state.interrupted:
            raise ApprovalRequired(state)
        answer: M = state.output
        return answer

    async def aresume(
        self, decisions: Decisions = None, *, output: type[BaseModel] | None = None, **who: Unpack[Who]
    ) -> AgentState:
        """Decide on waiting calls by their ids.

        With no decisions, go on after a crash, an error or a stop.
        """
        return await _state(self._resume(decisions, who, output, streams=False))

    def aresume_stream(self, decisions: Decisions = None, **who: Unpack[Who]) -> AsyncGenerator[Chunk, None]:
        return self._resume(decisions, who, None, streams=True)

    def chat(self, message: str | Message, **options: Unpack[Options]) -> AgentState:
        return wait_for(self.achat(message, **options))

    def stream(self, message: str | Message, **options: Unpack[Options]) -> Generator[Chunk, None, None]:
        return iterate(self.astream(message, **options))

    def structured(self, output: type[M], message: str | Message, **options: Unpack[Options]) -> M:
        return wait_for(self.astructured(output, message, **options))

    def resume(
        self, decisions: Decisions = None, *, output: type[BaseModel] | None = None, **who: Unpack[Who]
    ) -> AgentState:
        return wait_for(self.aresume(decisions, output=output, **who))

    def resume_stream(self, decisions: Decisions = None, **who: Unpack[Who]) -> Generator[Chunk, None, None]:
        return iterate(self.aresume_stream(decisions, **who))

    def messages(self, **who: Unpack[Who]) -> list[Message]:
        """All of a session's, archived ones too."""
        return self.sessions.messages(self._session(who, Who))

    def pending(self, **who: Unpack[Who]) -> list[ToolCall]:
        """The calls that wait for a decision."""
        return _pending(self.workflow.get(self._session(who, Who).id))

    def close(self) -> None:
        """Close the storage, unless it was passed in open."""
        self.workflow.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_parts(self) -> None:
        needs = {
            "knowledge": ["search"],
            "memory": ["recall", "add", *["remember"] * bool(self.distil)],
            "history": ["save", "load", "has", "archive", "clear"],
            "window": ["shrink", "count_tokens"],
        }
        for name, methods in needs.items():
            part = getattr(self, name)
            if (part is not None or "remember" in methods) and not all(
                hasattr(part, each) for each in methods
            ):
                raise InputError(f"{name} must be an object with {', '.join(methods)}, not {part!r}")
        check_count("max_rounds", self.max_rounds, least=1)

    def _storage(self) -> StorageLike:
        """It lists the sessions, so a history that outlived it could never be erased."""
        if self.storage is not None or self.history is None:
            return self.storage
        if isinstance(self.history, SqlMessageStore):
            return self.history.storage
        raise InputError(
            "your own history needs storage= too, where its sessions are listed: "
            "a file or a URL, or ':memory:' if the history ends with the process"
        )

    def _session(self, given: Mapping[str, Any], kind: Any) -> Session:
        _check_keys(given, kind)
        return Session(self.name, given.get("user"), given.get("session", "default"), given.get("group"))  # type: ignore[arg-type]

    def _start(
        self, message: str | Message, options: Options, output: type[BaseModel] | None, *, streams: bool
    ) -> AsyncGenerator[Chunk, None]:
        turn = Turn(self._parts, self._session(options, Options), output, streams=streams)
        values = {
            "message": (said := _message(message)).to_json(),
            "message_id": said.id,
            "spare_id": uuid.uuid4().hex if isinstance(message, Message) else None,  # if its own is taken
            "where": to_json(every([self._where, parse_restriction(options.get("where"))])),
            "config": Config().updated(options.get("config")).model_dump(exclude_unset=True),
            "schema": output and schema_of(output),
            "passages": [],
            "sources_sent": 0,
            "memories": "",
            "rounds": 0,
        }
        # A session has one run at a time, so its lease keeps turns apart.
        start = partial(self.workflow.aevents, values, id=turn.session.id, replace=True, steps=streams)
        return self._chunks(turn, lambda turn: start(resources=_resources(turn)))

    def _resume(
        self, decisions: Decisions, who: Who, output: type[BaseModel] | None, *, streams: bool
    ) -> AsyncGenerator[Chunk, None]:
        async def resume(turn: Turn) -> AsyncGenerator[Any, None]:
            stored = await in_thread(self.workflow.get, turn.session.id)
            answers = answers_for(decisions or {}, stored.requests if stored else {}, self._parts.tools)
            if stored is None:
                raise DecisionError("this session has no turn to resume")
            resuming = self.workflow.aresume_events(
                turn.session.id, answers=answers, resources=_resources(turn), steps=streams
            )
            async with aclosing(resuming):
                async for item in resuming:
                    yield item

        return self._chunks(Turn(self._parts, self._session(who, Who), output, streams=streams), resume)

    async def _chunks(self, turn: Turn, opening: Opening) -> AsyncGenerator[Chunk, None]:
        deadline, pause, state = time.monotonic() + self.wait_seconds, 0.005, None
        while state is None:
            try:
                async with aclosing(opening(turn)) as items:
                    async for item in items:
                        if isinstance(item, State):
                            state = item
                        elif isinstance(item, events.NodeStarted):
                            yield StepStarted(item.node)
                        elif isinstance(item, events.NodeFinished):
                            yield StepFinished(item.node)
                        else:
                            yield item
            except BusyError:
                if turn.messages or is_own_turn(turn.session.id) or time.monotonic() > deadline:
                    raise BusyError("another turn is still under way in this session") from None
                await asyncio.sleep(pause := min(2 * pause, 0.2))
        result = await _result(turn, state)
        turn.messages = []  # a turn is in a cycle with its run, so these would wait for the collector
        yield Finished(result)


async def _remember_unfinished(resources: Mapping[str, Any]) -> None:
    """While the turn has the session, or this could put back what `erase` has just removed."""
    await resources["turn"].remember_unfinished()


async def _state(chunks: AsyncGenerator[Chunk, None]) -> AgentState:
    (finished,) = [chunk async for chunk in chunks if isinstance(chunk, Finished)]
    return finished.state


async def _result(turn: Turn, run: State) -> AgentState:
    messages = (await turn.load()).since(run["message_id"])
    state = AgentState(messages, _pending(run), numbered(run["passages"]), turn.values, turn.usage)
    return (
        replace(state, output=parse_output(turn.output, state.text))
        if turn.output and not run.interrupted
        else state
    )


def _pending(run: State | None) -> list[ToolCall]:
    return [] if run is None else [ToolCall(**request) for request in run.requests.values()]


def _resources(turn: Turn) -> dict[str, Any]:
    return {"turn": turn, "session": turn.session}


def _message(given: str | Message) -> Message:
    message = Message.user(given) if isinstance(given, str) else given
    if not isinstance(message, Message) or message.role != "user":
        raise InputError(f"a turn starts with a string or a Message.user, not {given!r:.100}")
    if len(message.content) > MAX_MESSAGE or not (text := storable(message.content)).strip():
        raise InputError(f"a message must have text, of at most {MAX_MESSAGE:,} characters")
    return replace(message, content=text)


def _check_keys(given: Mapping[str, Any], kind: Any) -> None:
    if unknown := given.keys() - kind.__annotations__.keys():
        raise InputError(f"there is no argument {min(unknown)!r}; there is {', '.join(kind.__annotations__)}")
