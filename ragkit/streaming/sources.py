"""What an adapter reads: an agent's stream or a workflow's events, sync or async, as chunks."""

import uuid
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import to_jsonable_python

from ragkit.bridge import aiterate
from ragkit.errors import InputError
from ragkit.events import NodeFinished, NodeStarted
from ragkit.streaming.chunks import (
    Activity,
    Chunk,
    Custom,
    Finished,
    StepFinished,
    StepStarted,
    TextDelta,
    ToolCall,
)
from ragkit.workflow import State

Output = AsyncIterable[Any] | Iterable[Any]


@dataclass(frozen=True)
class Ending:
    """How a run that neither failed nor was stopped has ended."""

    pending: list[ToolCall] = field(default_factory=list)
    requests: dict[str, Any] = field(default_factory=dict)
    """Of a workflow's interrupts, by their ids."""
    workflow_id: str | None = None
    result: Any = None


async def chunks_of(output: Output) -> AsyncGenerator[Chunk | Ending, None]:
    """A string that a workflow emits is text, and any other object is a Custom named for its type."""
    if not isinstance(output, (AsyncIterable, Iterable)) or isinstance(output, (str, dict)):
        raise InputError(
            f"expected an agent's stream() or a workflow's events(), not a {type(output).__name__}"
        )
    prefix = uuid.uuid4().hex
    async with aclosing(aiterate(output)) as items:
        async for item in items:
            match item:
                case str():
                    yield TextDelta(str(item), f"{prefix}-{getattr(item, 'step', 0)}")
                case NodeStarted():
                    yield StepStarted(item.node)
                case NodeFinished():
                    yield StepFinished(item.node)
                case Finished():
                    yield Ending(item.state.pending)
                case State():
                    yield Ending([], item.requests, item.workflow_id, item.result)
                case Activity():
                    if not isinstance(content := plain(item.content), dict):
                        raise InputError(f"the content of the activity {item.name} must be a dict")
                    yield replace(item, content=content)
                case Custom():
                    yield replace(item, value=plain(item.value))
                case _:
                    yield item if isinstance(item, Chunk) else Custom(type(item).__name__, plain(item))


def plain(value: Any) -> Any:
    """As JSON values. Browsers cannot read NaN, so it becomes null."""
    return to_jsonable_python(value, inf_nan_mode="null", bytes_mode="base64", fallback=_from_numpy)


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise InputError(f"a {type(value).__name__} was emitted, which cannot be sent as JSON")
    return value.tolist()
