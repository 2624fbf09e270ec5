"""One dispatcher for everything that ragkit reports while it works."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

logger = logging.getLogger("ragkit")

Outcome = Literal["added", "updated", "unchanged", "removed", "skipped", "failed"]


@dataclass(frozen=True)
class Event:
    """The base of all events. Events never hold documents' or queries' text."""


@dataclass(frozen=True)
class IndexingStarted(Event):
    total: int | None
    """How many sources there are, where that is known beforehand."""


@dataclass(frozen=True)
class ChunksEmbedded(Event):
    count: int
    seconds: float


@dataclass(frozen=True)
class SourceDone(Event):
    source: str
    outcome: Outcome
    cause: str | None = None


@dataclass(frozen=True)
class Searched(Event):
    mode: str
    hits: int
    seconds: float


@dataclass(frozen=True)
class RecordsCopied(Event):
    done: int
    total: int


@dataclass(frozen=True)
class MemoryChanged(Event):
    action: Literal["add", "remember", "forget"]
    count: int
    seconds: float


@dataclass(frozen=True)
class RunStarted(Event):
    """Or resumed."""

    workflow: str
    workflow_id: str


@dataclass(frozen=True)
class RunFinished(Event):
    workflow: str
    workflow_id: str
    outcome: str
    """done, interrupted, stopped or failed."""
    seconds: float


@dataclass(frozen=True)
class NodeStarted(Event):
    workflow: str
    workflow_id: str
    node: str


@dataclass(frozen=True)
class NodeFinished(Event):
    workflow: str
    workflow_id: str
    node: str
    outcome: str
    """As of a run."""
    seconds: float


@dataclass(frozen=True)
class ModelCalled(Event):
    model: str
    input_tokens: int
    output_tokens: int
    outcome: str
    """done, stopped or failed."""
    seconds: float


@dataclass(frozen=True)
class ToolRan(Event):
    tool: str
    outcome: str
    """done, failed or unknown."""
    seconds: float


E = TypeVar("E", bound=Event)

_listeners: list[tuple[type[Event], Callable[[Any], object]]] = []


def subscribe(kind: type[E], listener: Callable[[E], object]) -> Callable[[], None]:
    """Call `listener` with each event of that type, from any thread. Returns the function that stops it."""
    entry = (kind, listener)
    _listeners.append(entry)
    return lambda: _listeners.remove(entry)


@contextmanager
def listening(kind: type[E], listener: Callable[[E], object]) -> Iterator[None]:
    """`subscribe` for the length of a `with` block."""
    stop = subscribe(kind, listener)
    try:
        yield
    finally:
        stop()


def emit(event: Event) -> None:
    for kind, listener in tuple(_listeners):
        if isinstance(event, kind):
            try:
                listener(event)
            except Exception:
                logger.exception("a listener failed on %r", event)


def _log(event: Event) -> None:
    if isinstance(event, SourceDone) and event.outcome == "failed":
        logger.warning("%r was not indexed: %r", event.source, event.cause, extra={"event": event})
    else:
        logger.debug("%r", event)


subscribe(Event, _log)
