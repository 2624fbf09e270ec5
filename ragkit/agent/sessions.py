"""`Sessions`: look after conversations and usage, with no agent."""

import builtins
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, Self, TypedDict, Unpack

from ragkit.agent.reentry import is_own_turn
from ragkit.bridge import call, wait_for
from ragkit.errors import BusyError, InputError
from ragkit.messages import Message, Moment, check_name, moment
from ragkit.plain_json import checked
from ragkit.storage import StorageLike, open_storage
from ragkit.storage.history import MessageStore, SqlMessageStore
from ragkit.storage.runs import Runs
from ragkit.storage.sessions import Session, SessionInfo, SessionTable, prefix_of
from ragkit.workflow.progress import Progress

WORKFLOW = "ragkit.agent"
_WAIT_SECONDS = 120


class Selectors(TypedDict, total=False):
    """All that are given must hold. None or an empty name is an error, never "any"."""

    agent: str
    user: str
    session: str
    group: str | Literal[False]
    """False is the sessions outside any group."""
    since: Moment
    until: Moment


class Sessions:
    """`storage`, `history` and `memory` are the agents' own."""

    def __init__(
        self, storage: StorageLike, *, history: MessageStore | None = None, memory: Any = None
    ) -> None:
        self.storage, self.memory = open_storage(storage, create=False), memory
        self._owns_storage = self.storage is not storage
        self._history = SqlMessageStore(self.storage) if history is None else history
        self._table, self._runs = SessionTable(self.storage), Runs(self.storage, WORKFLOW)

    def list(
        self, *, limit: int | None = None, offset: int = 0, **selectors: Unpack[Selectors]
    ) -> builtins.list[SessionInfo]:
        """The most recently used first. `since` and `until` bound that time."""
        return self._table.find(*_selected(selectors), limit, offset)

    def count(self, **selectors: Unpack[Selectors]) -> int:
        return self._table.count(*_selected(selectors))

    def messages(self, session: Session, *, archived: bool = True) -> builtins.list[Message]:
        return self._history.load(session.id, archived=archived)

    def state(self, session: Session) -> dict[str, Any]:
        return self._table.state(session)

    def set_state(self, session: Session, state: Mapping[str, Any]) -> None:
        """Replace it. A session that does not exist yet is made."""
        text = checked("the session's state", dict(state))
        self._table.touch(session)
        self._table.set_state(session, text)

    def clear(self, **selectors: Unpack[Selectors]) -> int:
        """Delete the sessions' messages, state and waiting calls, and return how many sessions that was."""
        return self._delete(selectors, removes=False)

    def remove(self, **selectors: Unpack[Selectors]) -> int:
        """Likewise, and the sessions themselves."""
        return self._delete(selectors, removes=True)

    def erase(self, *, user: str | Collection[str]) -> int:
        """Remove the user from history, runs and memory. A list of users shares one rewrite of a SQLite file.

        Their usage stays in the totals, without their name.
        """
        if self.memory is not None and not hasattr(self.memory, "forget"):
            raise InputError(f"to erase a user, the memory needs forget(user=): {self.memory!r}")
        if not (users := [check_name("user", each) for each in _listed(user)]):
            raise InputError("the list of users to erase is empty")
        # Runs first, since a first turn's session is listed only once the turn has stored something.
        runs = [id for each in users for id in self._runs.ids(prefix_of(each))]
        for id in sorted(runs, key=is_own_turn, reverse=True):
            with self._between_turns(id):
                pass
        count = 0
        for each in users:
            count += self.remove(user=each)
            self._table.anonymise(each)
            if self.memory is not None:
                wait_for(call(self.memory.forget, user=each))
        self.storage.purge()
        if isinstance(self._history, SqlMessageStore) and self._history.storage is not self.storage:
            self._history.storage.purge()
        return count

    def usage(
        self, by: str | Sequence[str] = (), **selectors: Unpack[Selectors]
    ) -> builtins.list[dict[str, Any]]:
        """Calls and tokens, by any of agent, user, session, group, model and day (UTC)."""
        return self._table.spent([by] if isinstance(by, str) else by, *_selected(selectors))

    def close(self) -> None:
        if self._owns_storage:
            self.storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _delete(self, selectors: Selectors, *, removes: bool) -> int:
        if not selectors:
            raise InputError("say whose sessions: agent=, user=, session=, group=, since= or until=")
        # A tool's own session comes first, so that the refusal changes nothing.
        found = sorted(self.list(**selectors), key=lambda each: not is_own_turn(each.id))
        for session in found:
            with self._between_turns(session.id):
                self._history.clear(session.id)
                if removes:
                    self._table.remove(session)
                else:
                    self._table.set_state(session, "{}")
        return len(found)

    @contextmanager
    def _between_turns(self, id: str) -> Iterator[None]:
        """Take the place of the session's run, or a turn under way would write on afterwards."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            try:
                lease = self._runs.create(id, Progress({}, {}).snapshot(), replace=True)
                break
            except BusyError:
                if is_own_turn(id):
                    raise BusyError("a tool cannot delete its own session: do so after the turn") from None
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        try:
            yield
        finally:
            lease.delete()


def _listed(given: object) -> Collection[object]:
    return (
        given if isinstance(given, Collection) and not isinstance(given, str | bytes | Mapping) else [given]
    )


def _selected(selectors: Mapping[str, Any]) -> tuple[dict[str, str | None], list[datetime | None]]:
    if unknown := selectors.keys() - Selectors.__annotations__.keys():
        raise InputError(f"sessions cannot be chosen by {min(unknown)!r}")
    period = {
        name: moment(name, selectors[name]) if name in selectors else None for name in ("since", "until")
    }
    names = {
        name: None if name == "group" and value is False else check_name(name, value)
        for name, value in selectors.items()
        if name not in period
    }
    return names, list(period.values())
