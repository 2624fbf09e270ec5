"""Time one contender on a workload."""

import gc
import multiprocessing
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil

from ragkit.bench.workload import Query, Workload
from ragkit.records import Record, Vectors

TARGET_RECALL = 0.95
_MIN_SECONDS = 0.25  # quick queries are repeated, so that one busy moment does not decide
T = TypeVar("T")


class Contender(ABC):
    """A store under test. It is sent to other processes before it is opened."""

    name: str
    efforts: Sequence[Sequence[Any]] = ((None,),)
    """Its ways to search, each with its settings, cheapest first. A shape is timed at each way's first
    setting that reaches the target recall, and the fastest way counts."""
    folder: Path | None = None
    """Where it keeps its data, if on this machine's disk."""
    persistent = True

    @abstractmethod
    def build(self, batches: Iterable[tuple[list[Record], Vectors]], dimension: int) -> None:
        """Store the records durably, finish the indexes, and stay open."""

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def search(self, query: Query, k: int, effort: Any) -> list[int]:
        """Fetch the hits with their text and metadata, and return their row numbers."""

    @abstractmethod
    def close(self) -> None: ...


@dataclass(frozen=True)
class Timing:
    p50_ms: float
    p99_ms: float
    queries_per_second: float
    recall: float
    effort: Any


@dataclass(frozen=True)
class Result:
    store: str
    build_seconds: float
    memory_mb: float
    """The resident size of a process that has opened the store and run every query."""
    disk_mb: float | None
    shapes: dict[str, Timing]


def measure(contender: Contender, workload: Workload, threads: int = 4) -> Result:
    """Build in one fresh process and search in another, so that memory and caches are the store's own."""
    return measure_searches(contender, workload, measure_build(contender, workload), threads)


def measure_build(contender: Contender, workload: Workload) -> float:
    return in_fresh_process(_build_and_close, contender, workload)


def measure_searches(
    contender: Contender, workload: Workload, build_seconds: float, threads: int = 4
) -> Result:
    shapes, memory = in_fresh_process(_search, contender, workload, threads)
    disk = sum(map(_size_on_disk, contender.folder.rglob("*"))) / 1e6 if contender.folder else None
    return Result(contender.name, build_seconds, memory / 1e6, disk, shapes)


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _size_on_disk(file: Path) -> int:
    status = file.stat()
    return min(
        status.st_size, getattr(status, "st_blocks", status.st_size) * 512
    )  # some stores keep sparse files


def _build_and_close(contender: Contender, workload: Workload) -> float:
    batches = list(workload.batches())
    gc.freeze()  # or the collector would walk these records again and again, on the store's time
    started = time.perf_counter()
    contender.build(batches, workload.dimension)
    seconds = time.perf_counter() - started
    contender.close()
    return seconds


def _search(contender: Contender, workload: Workload, threads: int) -> tuple[dict[str, Timing], int]:
    if contender.persistent:
        contender.open()
    else:
        contender.build(workload.batches(), workload.dimension)
    shapes = {
        name: _time(contender, queries, workload.k, threads) for name, queries in workload.shapes.items()
    }
    memory = psutil.Process().memory_info().rss
    contender.close()
    return shapes, memory


def _time(contender: Contender, queries: list[Query], k: int, threads: int) -> Timing:
    best: _Trial | None = None
    for settings in contender.efforts:
        for effort in settings:
            search = partial(contender.search, k=k, effort=effort)
            if (
                best
                and best.recall >= TARGET_RECALL
                and min(seconds_each(search, queries[:10])) > 2 * np.median(best.seconds)
            ):
                break  # it has lost already, and later settings are slower still
            trial = _Trial(effort, _recall(search, queries), [])  # which also warms the store up
            if trial.recall >= TARGET_RECALL or effort == settings[-1]:
                while sum(trial.seconds) < _MIN_SECONDS:
                    trial.seconds.extend(seconds_each(search, queries))
                best = min(best or trial, trial, key=_rank)
                break
    assert best
    search = partial(contender.search, k=k, effort=best.effort)
    with ThreadPoolExecutor(threads) as pool:
        started = time.perf_counter()
        list(pool.map(lambda share: list(map(search, queries[share::threads])), range(threads)))
        rate = len(queries) / (time.perf_counter() - started)
    p50, p99 = np.percentile(best.seconds, [50, 99]) * 1000
    return Timing(float(p50), float(p99), rate, best.recall, best.effort)


class _Trial(NamedTuple):
    effort: Any
    recall: float
    seconds: list[float]


def _rank(trial: _Trial) -> tuple[float, float]:
    return -min(trial.recall, TARGET_RECALL), float(np.median(trial.seconds))


def _recall(search: Callable[[Query], list[int]], queries: list[Query]) -> float:
    found = sum(min(query.expected, len(query.best.intersection(search(query)))) for query in queries)
    expected = sum(query.expected for query in queries)
    return found / expected if expected else 1.0


def seconds_each(search: Callable[[Query], object], queries: list[Query]) -> list[float]:
    moments = [time.perf_counter()]
    for query in queries:
        search(query)
        moments.append(time.perf_counter())
    return [after - before for before, after in pairwise(moments)]
