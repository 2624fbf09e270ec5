"""A tool that waited for its own turn to end would wait in vain, so it is told at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_sessions: ContextVar[list[str]] = ContextVar("sessions")


@contextmanager
def within_turn(session_id: str) -> Iterator[None]:
    outside = _sessions.set(ids := [*_sessions.get([]), session_id])
    try:
        yield
    finally:
        ids.clear()  # a task that the tool has left behind shares the list, and may wait
        _sessions.reset(outside)


def is_own_turn(session_id: str) -> bool:
    return session_id in _sessions.get([])
