"""Run work on threads, also late in a program's life."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

__all__ = ["in_parallel", "loaded_once", "one_ahead", "usable_cores"]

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
    if len(jobs) > 1:
        with ThreadPoolExecutor(threads) as pool:
            try:
                results = pool.map(lambda job: job(), jobs)
            except RuntimeError:  # Python gives out no threads once the main one has ended, as in atexit
                pass
            else:
                return list(results)
    return [job() for job in jobs]


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """While the caller works on an item, which may not be None, a thread makes the next."""
    pool, item = ThreadPoolExecutor(1), next(items, None)
    try:
        while item is not None:
            try:
                coming = pool.submit(copy_context().run, lambda: next(items, None))
            except RuntimeError:  # as above
                yield from chain([item], items)
                return
            yield item
            item = coming.result()
    finally:
        pool.shutdown(wait=False)


def usable_cores() -> int:
    """A container may be pinned to a few of a large machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
