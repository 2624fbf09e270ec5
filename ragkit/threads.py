"""Run work on threads, also late in a program's life."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

__all__ = ["in_parallel", "loaded_once", "started", "usable_cores"]

T = TypeVar("T")


class loaded_once(cached_property[T]):
    """Since Python 3.12, each of the threads that first ask for a cached_property would load its own."""

    def __init__(self, load: Callable[[Any], T]) -> None:
        super().__init__(load)
        self._loading = threading.RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> T:  # type: ignore[override]
        with self._loading:
            loaded: T = super().__get__(instance, owner)
            return loaded


def in_parallel(jobs: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """The jobs' results, in order."""
    if len(jobs) < 2:
        return [job() for job in jobs]
    pool = ThreadPoolExecutor(threads)
    try:
        return [result() for result in [started(job, pool) for job in jobs]]
    finally:
        pool.shutdown(cancel_futures=True)


def started(job: Callable[[], T], pool: Executor) -> Callable[[], T]:
    """The function that waits for the job's result."""
    with suppress(RuntimeError):  # Python gives out no threads once the main one has ended, as in atexit
        return pool.submit(job).result
    return job


def usable_cores() -> int:
    """A container may be pinned to a few of a large machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
