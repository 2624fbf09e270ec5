"""The sessions that exist, the state of each, and the tokens that they have used."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Table, Text, bindparam, delete, func, select, text, update
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ragkit.errors import InputError
from ragkit.messages import check_name
from ragkit.plain_json import dumps, loads
from ragkit.storage.database import Storage
from ragkit.storage.schema import sessions, usage

_MAX_NAME = 500  # Postgres indexes no more than 2,700 bytes
_GROUPINGS = ("agent", "user", "session", "group", "model", "day")
_NARROWEST_FIRST = ({"user", "session"}, {"user"}, {"group"}, {"agent"}, {"session"})
_TOUCH = text(
    "INSERT INTO ragkit__sessions VALUES (:id, :agent, :user, :session, :group, '{}', :now, :now)"
    " ON CONFLICT (id) DO UPDATE SET updated = :now"
)
_STATE = select(sessions.c.state).where(sessions.c.id == bindparam("id"))
_LOCKED_STATE = _STATE.with_for_update()
_SPEND = usage.insert()
_SET_STATE = update(sessions).where(sessions.c.id == bindparam("of")).values(state=bindparam("values"))


@dataclass(frozen=True)
class Session:
    """One conversation: of one user with one agent, perhaps within a group."""

    agent: str
    user: str
    session: str
    group: str | None = None

    def __post_init__(self) -> None:
        for label, name in self.names().items():
            if (label != "group" or name is not None) and len(check_name(label, name)) > _MAX_NAME:
                raise InputError(f"the name of a {label} may be {_MAX_NAME} characters long")

    def names(self) -> dict[str, Any]:
        return {"agent": self.agent, "user": self.user, "session": self.session, "group": self.group}

    @cached_property
    def id(self) -> str:
        return prefix_of(self.user) + _digest(list(self.names().values()))


def prefix_of(user: str) -> str:
    """What the ids of all a user's sessions, and so of their runs, start with."""
    return f"{_digest([user])}-"


@dataclass(frozen=True)
class SessionInfo(Session):
    created_at: datetime | None = None
    updated_at: datetime | None = None
    """When its last turn began."""


@dataclass(frozen=True)
class SessionTable:
    storage: Storage

    def touch(self, session: Session) -> None:
        """Note that a turn begins."""
        self.storage.execute(_TOUCH, {"id": session.id, "now": time.time(), **session.names()})

    def state(self, session: Session) -> dict[str, Any]:
        found = self.storage.execute(_STATE, {"id": session.id})
        return dict(loads(found[0][0])) if found else {}

    def set_state(self, session: Session, state: str) -> None:
        self.storage.execute(_SET_STATE, {"of": session.id, "values": state})

    def change_state(self, session: Session, before: str, after: str) -> None:
        """Only the keys that differ between the two, since others may have been set meanwhile."""
        old, new = loads(before), loads(after)
        changed = {
            key: value for key, value in new.items() if key not in old or dumps(old[key]) != dumps(value)
        }
        with self.storage.transaction():
            for (stored,) in self.storage.execute(_LOCKED_STATE, {"id": session.id}):
                kept = {key: value for key, value in loads(stored).items() if key in new or key not in old}
                self.set_state(session, dumps(kept | changed))

    def find(
        self,
        names: Mapping[str, Any],
        period: Sequence[datetime | None],
        limit: int | None = None,
        offset: int = 0,
    ) -> list[SessionInfo]:
        query = select(*(column for column in sessions.c if column.name not in ("id", "state")))
        query = query.where(*_conditions(sessions, names, period))
        query = query.order_by(sessions.c.updated.desc(), sessions.c.id)
        with self.storage.connection() as connection:
            rows = connection.execute(query.limit(limit).offset(offset)).all()
        return [SessionInfo(*row[:4], *(datetime.fromtimestamp(at, UTC) for at in row[4:])) for row in rows]

    def count(self, names: Mapping[str, Any], period: Sequence[datetime | None]) -> int:
        query = select(func.count()).select_from(sessions).where(*_conditions(sessions, names, period))
        with self.storage.connection() as connection:
            return connection.scalar(query) or 0

    def remove(self, session: Session) -> None:
        with self.storage.connection() as connection:
            connection.execute(delete(sessions).where(sessions.c.id == session.id))

    def spend(self, session: Session, model: str, input_tokens: int, output_tokens: int) -> None:
        now = datetime.now(UTC)
        row = {"model": model, "input_tokens": input_tokens, "output_tokens": output_tokens}
        self.storage.execute(
            _SPEND, row | session.names() | {"day": str(now.date()), "updated": now.timestamp()}
        )

    def spent(
        self, by: Sequence[str], names: Mapping[str, Any], period: Sequence[datetime | None]
    ) -> list[dict[str, Any]]:
        if unknown := set(by) - set(_GROUPINGS):
            raise InputError(f"usage is totalled by {', '.join(_GROUPINGS)}, not {min(unknown)!r}")
        # Two users' sessions are not one, though they have one name.
        grouped = dict.fromkeys(["user"] * ("session" in by) + list(by))
        keys = [_Unindexed(usage.c[name]).label(name) for name in grouped]
        sums = {"calls": func.count()} | {
            name: func.sum(usage.c[name]) for name in ("input_tokens", "output_tokens")
        }
        query = select(*keys, *(each.label(name) for name, each in sums.items())).select_from(usage)
        with self.storage.connection() as connection:
            rows = connection.execute(
                query.where(*_conditions(usage, names, period)).group_by(*keys).order_by(*keys)
            )
            return [dict(row) | {name: int(row[name] or 0) for name in sums} for row in rows.mappings()]

    def anonymise(self, user: str) -> None:
        """The tokens were spent all the same."""
        with self.storage.connection() as connection:
            connection.execute(
                update(usage).where(usage.c.user == user).values(user=None, session=None, group=None)
            )


def _conditions(
    table: Table, names: Mapping[str, Any], period: Sequence[datetime | None]
) -> list[ColumnElement[bool]]:
    since, until = (at and (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp() for at in period)
    given = {name for name, value in names.items() if value}
    leading = next((each for each in _NARROWEST_FIRST if each <= given), set())
    columns: dict[str, ColumnElement[Any]] = {
        name: table.c[name] if name in leading else _Unindexed(table.c[name]) for name in names
    }
    conditions = [columns[name] == value for name, value in names.items()]  # None gives IS NULL
    conditions += [table.c.updated >= since] if since is not None else []
    return conditions + ([table.c.updated < until] if until is not None else [])


class _Unindexed(FunctionElement[str]):
    """A column whose index SQLite must not take. Unlike Postgres, it has no statistics to choose by."""

    type, inherit_cache = Text(), True


@compiles(_Unindexed)
def _unindexed(element: _Unindexed, compiler: Any, **options: Any) -> str:
    column: str = compiler.process(element.clauses, **options)
    return f"+{column}" if compiler.dialect.name == "sqlite" else column


def _digest(parts: Sequence[str | None]) -> str:
    return hashlib.sha256(dumps(parts).encode()).hexdigest()[:32]
