"""Write what happens in a run to its storage, and keep its Progress in step."""

import threading
from typing import Any

from ragkit.plain_json import dumps
from ragkit.storage.runs import Lease
from ragkit.workflow.progress import Entry, Progress

_MIN_LOG_BYTES = 1_000_000


class Halted(BaseException):
    """Ends a node at its next `emit` or write, once its run has been stopped."""


class Journal:
    def __init__(self, lease: Lease, progress: Progress, *, batches: bool) -> None:
        self.lease, self._progress = lease, progress
        self.lock, self._flushing = threading.RLock(), threading.Lock()
        # A kill loses all of a run in memory, so that is stored only when it comes to rest.
        self._logs = lease.storage.is_durable
        self.writes_each = self._logs and not batches
        self.is_in_doubt = False
        """A write failed, so the storage may have an entry that the Progress lacks."""
        self._unwritten: list[str] = []
        self._log_bytes = self._snapshot_bytes = 0

    def record(self, entry: Entry) -> Any:
        """Store the entry, unless writes are batched, and then apply it."""
        with self.lock:
            if self._progress.result is not None:  # another branch has stopped the run
                raise Halted
            if self.writes_each:
                self._append(dumps(entry))
            elif self._logs:
                self._unwritten.append(dumps(entry))
            return self._progress.apply(entry)

    @property
    def is_behind(self) -> bool:
        return bool(self._unwritten or self.lease.deferred)

    def flush(self) -> None:
        """Without `lock` if writes are batched, since the event loop then takes that."""
        with self.lock if self.writes_each else self._flushing:
            if (entries := self._unwritten[:]) or self.lease.deferred:
                self.lease.append(*entries)
                del self._unwritten[: len(entries)]

    def _append(self, text: str) -> None:
        if self._log_bytes > max(_MIN_LOG_BYTES, 2 * self._snapshot_bytes):
            self.lease.save(snapshot := self._progress.snapshot())
            self._log_bytes, self._snapshot_bytes = 0, len(snapshot)
        self.is_in_doubt = True
        self.lease.append(text)
        self.is_in_doubt = False
        self._log_bytes += len(text)
