"""Runs in storage. One worker at a time holds a run's lease, and only its writes are accepted."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, text, update

from ragkit.errors import BusyError, StorageError, WorkflowError
from ragkit.events import logger
from ragkit.storage.database import Storage
from ragkit.storage.owners import is_dead, new_owner
from ragkit.storage.schema import Now, runs, steps

Status = Literal["running", "interrupted", "failed", "stopped", "done"]

LEASE_SECONDS = 20.0
_CLOCKS_DIFFER = 86_400  # seconds, at the most, between two workers

_RUN = runs.c.id == bindparam("run")
_MINE = _RUN & (runs.c.owner == bindparam("me"))
_CREATE = text(
    "INSERT INTO ragkit__runs VALUES (:run, :workflow, 'running', :me, :now, :now, :snapshot)"
    " ON CONFLICT DO NOTHING RETURNING id"
)
_HOLDER = select(runs.c.workflow, runs.c.status, runs.c.owner, (Now() - runs.c.updated).label("silence"))
_RENEW = update(runs).where(_MINE).values(updated=Now())
_SAVE = _RENEW.values(
    status=bindparam("new_status"),
    owner=bindparam("new_owner"),
    snapshot=func.coalesce(bindparam("new_snapshot"), runs.c.snapshot),
)
# It locks the row, so that a takeover waits for what is being written, and then reads it.
_HOLD = select(runs.c.id).where(_MINE).with_for_update()
_APPEND = text("INSERT INTO ragkit__steps VALUES (:run, :number, :entry)")
_DELETE = delete(runs).where(_MINE)
_CLEAR = delete(steps).where(steps.c.run == bindparam("run"))


@dataclass(frozen=True)
class RunInfo:
    workflow_id: str
    status: Status
    """A run whose worker has died is `stopped`."""
    created_at: datetime
    updated_at: datetime


class Lease:
    """The right to write one run, renewed in the background until it is released."""

    def __init__(self, storage: Storage, id: str) -> None:
        self.storage, self.id, self.key = storage, id, {"run": id, "me": new_owner()}
        self.entries = 0
        self.follows_crash = False
        """It took the place of a run whose worker had died."""
        self.deferred: list[Callable[[], object]] = []
        """Other writes to the storage, which go into the run's next transaction."""

    def append(self, *entries: str) -> None:
        with self._writing():
            numbered = enumerate(entries, self.entries)
            self.storage.execute(
                _APPEND, *({"run": self.id, "number": n, "entry": each} for n, each in numbered)
            )
        self.entries += len(entries)

    def save(self, snapshot: str | None, status: Status = "running") -> None:
        """A snapshot takes the place of the entries. Any status but `running` gives up the lease."""
        if (owner := self.key["me"] if status == "running" else None) is None:
            _heart.drop(self)
        with self._writing():
            self.storage.execute(
                _SAVE, self.key | {"new_status": status, "new_owner": owner, "new_snapshot": snapshot}
            )
            if snapshot is not None:
                self.storage.execute(_CLEAR, self.key)

    def delete(self) -> None:
        _heart.drop(self)
        with self._writing():
            self.storage.execute(_DELETE, self.key)
            self.storage.execute(_CLEAR, self.key)

    def renew(self) -> None:
        self.storage.execute(_RENEW, self.key)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        jobs = self.deferred[:]
        with self.storage.transaction():
            if not self.storage.execute(_HOLD, self.key):
                raise WorkflowError(f"run {self.id} was taken over by another worker, or removed")
            for job in jobs:
                job()
            yield
        del self.deferred[: len(jobs)]


@dataclass(frozen=True)
class Runs:
    """The runs of one workflow."""

    storage: Storage
    workflow: str

    def create(self, id: str, snapshot: str, *, replace: bool = False) -> Lease:
        """With `replace`, in the place of any run of this id that nobody is working on."""
        lease = Lease(self.storage, id)
        values = {**lease.key, "workflow": self.workflow, "snapshot": snapshot}
        with self.storage.transaction() as connection:
            while not self.storage.execute(_CREATE, values | {"now": time.time()}):
                if (holder := self._holder(connection, id)) is not None and not replace:
                    raise WorkflowError(f"run {id} exists already: resume it, or choose another id")
                if holder is not None:
                    lease.follows_crash = holder.owner is not None
                    self._remove(connection, runs.c.id == id)
            if connection.dialect.name != "sqlite":  # whose clock may not be this machine's
                lease.renew()
        return _heart.keep(lease)

    def take(self, id: str) -> tuple[Lease, Status, str, Sequence[str]]:
        """The lease, the status that the run had, its snapshot and its entries."""
        lease = Lease(self.storage, id)
        with self.storage.transaction() as connection:
            if (holder := self._holder(connection, id)) is None:
                raise WorkflowError(f"there is no run {id} in {self.storage.name}")
            if holder.status == "done":
                raise WorkflowError(f"run {id} has finished, so it cannot be resumed")
            taken = (
                update(runs)
                .where(runs.c.id == id)
                .values(owner=lease.key["me"], status="running", updated=Now())
            )
            connection.execute(taken)
            _, snapshot, entries = self._read(connection, id) or ("", "", ())
            last = connection.scalar(select(func.max(steps.c.number)).where(steps.c.run == id))
        lease.entries = 0 if last is None else last + 1
        return _heart.keep(lease), holder.status if holder.owner is None else "stopped", snapshot, entries

    def read(self, id: str) -> tuple[Status, str, Sequence[str]] | None:
        with self.storage.transaction() as connection:
            return self._read(connection, id)

    def list(self, statuses: Sequence[Status]) -> list[RunInfo]:
        stored = runs.c.status.in_([*statuses, "running"])  # some of which have in fact stopped
        query = _HOLDER.add_columns(runs.c.id, runs.c.created, runs.c.updated).order_by(runs.c.created)
        with self.storage.connection() as connection:
            rows = connection.execute(query.where(runs.c.workflow == self.workflow, stored)).all()
        found = (RunInfo(row.id, _status(row), _moment(row.created), _moment(row.updated)) for row in rows)
        return [run for run in found if run.status in statuses]

    def prune(self, statuses: Sequence[Status], seconds: float) -> int:
        abandoned = (runs.c.status == "running") & (Now() - runs.c.updated > LEASE_SECONDS)
        chosen = runs.c.status.in_([each for each in statuses if each != "running"])
        old = (runs.c.workflow == self.workflow) & (Now() - runs.c.updated >= seconds - 0.001)
        old &= runs.c.created <= time.time() - seconds + _CLOCKS_DIFFER  # which the index can serve
        with self.storage.transaction() as connection:
            return self._remove(connection, old & (chosen | abandoned if "stopped" in statuses else chosen))

    def ids(self, prefix: str) -> Sequence[str]:
        past = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        with self.storage.connection() as connection:
            id = runs.c.id.collate("C" if connection.dialect.name == "postgresql" else "BINARY")
            # Asked for the workflow too, SQLite would take its index, and read all its runs.
            found = connection.execute(select(runs.c.id, runs.c.workflow).where(id >= prefix, id < past))
            return [row.id for row in found if row.workflow == self.workflow]

    def _holder(self, connection: Connection, id: str) -> Any:
        """The run's row, locked, if it is free to take."""
        row = connection.execute(_HOLDER.where(runs.c.id == id).with_for_update()).first()
        if row is not None and row.workflow != self.workflow:
            raise WorkflowError(f"run {id} is of the workflow named {row.workflow!r}, not {self.workflow!r}")
        if row is not None and _status(row) == "running":
            raise BusyError(
                f"run {id} is being worked on by another worker; "
                f"if that one has died, it is free within {LEASE_SECONDS:.0f} seconds"
            )
        return row

    def _read(self, connection: Connection, id: str) -> tuple[Status, str, Sequence[str]] | None:
        query = _HOLDER.add_columns(runs.c.snapshot).where(runs.c.id == id, runs.c.workflow == self.workflow)
        if (row := connection.execute(query.with_for_update(read=True)).first()) is None:
            return None
        entries = connection.scalars(select(steps.c.entry).where(steps.c.run == id).order_by(steps.c.number))
        return _status(row), row.snapshot, entries.all()

    def _remove(self, connection: Connection, where: ColumnElement[bool]) -> int:
        ids = connection.scalars(delete(runs).where(where).returning(runs.c.id)).all()
        self.storage.execute(_CLEAR, *({"run": id} for id in ids))
        return len(ids)


def _status(row: Any) -> Status:
    abandoned = row.owner is not None and (row.silence > LEASE_SECONDS or is_dead(row.owner))
    return "stopped" if abandoned else row.status


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class _Heart:
    """A thread, so that a node which blocks the event loop does not cost its run the lease."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._leases: weakref.WeakSet[Lease] = weakref.WeakSet()
        self._lock, self._is_beating = threading.Lock(), False

    def keep(self, lease: Lease) -> Lease:
        with self._lock:
            self._leases.add(lease)
            if not self._is_beating:
                self._is_beating = True
                threading.Thread(target=self._beat, name="ragkit-leases", daemon=True).start()
        return lease

    def drop(self, lease: Lease) -> None:
        with self._lock:
            self._leases.discard(lease)

    def _beat(self) -> None:
        while True:
            time.sleep(LEASE_SECONDS / 5)
            self._renew()

    def _renew(self) -> None:
        with self._lock:
            leases = list(self._leases)
        for lease in leases:
            try:
                lease.renew()
            except StorageError as error:
                logger.warning("the lease of run %s was not renewed: %s", lease.id, error)


_heart = _Heart()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_heart.reset)
