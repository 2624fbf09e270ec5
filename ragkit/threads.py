"""Run work on threads, also late in a program's life."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

__all__ = ["in_parallel"]

T = TypeVar("T")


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
