"""The chunks of an agent's stream, and the state that it ends with."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ragkit.messages import Message
from ragkit.metadata import Metadata
from ragkit.providers import Usage


@dataclass(frozen=True)
class ToolCall:
    id: str
    tool: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, message: Message) -> Self:
        return cls(message.call_id or "", message.tool or "", message.arguments or {})


@dataclass(frozen=True)
class Source:
    """A passage that the model was given, and may cite as `[number]`."""

    number: int
    source: str
    text: str
    metadata: Metadata
    score: float | None


@dataclass(frozen=True)
class AgentState:
    messages: list[Message]
    """Of this turn, from the user's on."""
    pending: list[ToolCall]
    """The calls that wait for a decision."""
    sources: list[Source]
    values: dict[str, Any]
    """The session's own state."""
    usage: Usage
    """Of this call, with any rewriting, summarising and distilling."""
    output: Any = None
    """The object, if the turn was structured."""

    @property
    def text(self) -> str:
        """What the model said last."""
        said = (message.content for message in reversed(self.messages) if message.role == "assistant")
        return next(said, "")

    @property
    def interrupted(self) -> bool:
        return bool(self.pending)

    @property
    def cited(self) -> list[Source]:
        """The sources whose numbers are in the text."""
        numbers = {n for marks in re.findall(r"\[([\d, ]+)\]", self.text) for n in re.findall(r"\d+", marks)}
        return [source for source in self.sources if str(source.number) in numbers]


@dataclass(frozen=True)
class TextDelta:
    type: ClassVar = "text"
    text: str
    message_id: str


@dataclass(frozen=True)
class Retrieved:
    type: ClassVar = "sources"
    sources: list[Source]
    """All of this turn's so far."""


@dataclass(frozen=True)
class ToolCalled:
    type: ClassVar = "tool_call"
    call: ToolCall


@dataclass(frozen=True)
class ToolReturned:
    type: ClassVar = "tool_result"
    message: Message


@dataclass(frozen=True)
class Custom:
    """What a tool emitted. It is never stored."""

    type: ClassVar = "custom"
    name: str
    value: Any


@dataclass(frozen=True)
class Activity:
    """How some work stands. It replaces the run's earlier one of that name, and is never stored."""

    type: ClassVar = "activity"
    name: str
    content: dict[str, Any]


@dataclass(frozen=True)
class StepStarted:
    type: ClassVar = "step_started"
    name: str


@dataclass(frozen=True)
class StepFinished:
    type: ClassVar = "step_finished"
    name: str


@dataclass(frozen=True)
class Finished:
    """The last chunk, also of a turn that waits for approval."""

    type: ClassVar = "finished"
    state: AgentState


Chunk = (
    TextDelta
    | Retrieved
    | ToolCalled
    | ToolReturned
    | Custom
    | Activity
    | StepStarted
    | StepFinished
    | Finished
)
