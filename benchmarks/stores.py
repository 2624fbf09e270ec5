"""The local store beside other embedded stores, on one workload in one run.

pip install -r benchmarks/requirements.txt
python benchmarks/stores.py --data corpus/          # see corpus.py
python benchmarks/stores.py --size 1000100 --queries 100 --peers qdrant-int8 zvec-int8
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from rich.console import Console

from peers import Chroma, LanceDB, QdrantEdge, Zvec
from ragkit import Record, open_store
from ragkit.bench import Contender, Corpus, Result, StoreContender, Workload, display
from ragkit.bench.measure import (
    TARGET_RECALL,
    in_fresh_process,
    measure_build,
    measure_searches,
    seconds_each,
)
from ragkit.fusion import hybrid_search

PEERS = {
    "qdrant-int8": partial(QdrantEdge, int8=True),
    "qdrant": QdrantEdge,
    "zvec-int8": partial(Zvec, int8=True),
    "zvec": Zvec,
    "lancedb": LanceDB,
    "chroma": Chroma,
}
SLOW_PEERS_QUERIES = 30  # a filtered search takes Chroma up to a second
SECONDS_A_SHAPE = 4
HYBRID_SHAPES = ("no filter", "range 10%", "tenant", "large topic")


_opened: list[tuple[Contender, Workload]] = []  # in each store's own process


def _open(contender: Contender, workload: Workload) -> None:
    contender.open()
    _opened.append((contender, workload))


def _turn(shape: str, effort: object) -> list[float]:
    ((contender, workload),) = _opened
    queries = workload.shapes[shape]
    # The first pass warms the caches that the other stores have filled.
    return seconds_each(partial(contender.search, k=workload.k, effort=effort), queries * 2)[len(queries) :]


def print_ratios(contenders: list[Contender], results: list[Result], workload: Workload) -> None:
    """The stores take turns, since a shared machine's speed drifts more in a minute than they differ."""
    spawn, ratios = multiprocessing.get_context("spawn"), []
    with ExitStack() as stack:
        processes = {
            each.name: stack.enter_context(ProcessPoolExecutor(1, spawn, _open, (each, workload)))
            for each in contenders
        }
        for shape in workload.shapes:
            ours, *peers = ((result.store, result.shapes[shape]) for result in results)
            accurate = [peer for peer in peers if peer[1].recall >= TARGET_RECALL] or peers
            fastest = min(timing.p50_ms for _, timing in accurate)
            rivals = dict([ours, *(peer for peer in accurate if peer[1].p50_ms < 2 * fastest)])
            seconds = {name: [] for name in rivals}
            while sum(map(sum, seconds.values())) < SECONDS_A_SHAPE:
                for name, timing in rivals.items():
                    seconds[name] += processes[name].submit(_turn, shape, timing.effort).result()
            (own, _), *others = ((median(times) * 1000, name) for name, times in seconds.items())
            best, peer = min(others)
            ratios.append(best / own)
            print(f"{shape:16} {own:.3f} ms, {peer} {best:.3f} ms, {ratios[-1]:.2f}x", flush=True)
    print(f"geometric mean   {geometric_mean(ratios):.2f}x")
    print(
        f"build            {min(peer.build_seconds for peer in results[1:]) / results[0].build_seconds:.2f}x"
    )


def print_hybrid(location: str, lance: LanceDB, its_result: Result, workload: Workload) -> None:
    lance.open()
    with open_store(location) as store:
        for shape in HYBRID_SHAPES:
            searches = (
                lambda query: hybrid_search(
                    store, query.text, query.vector, workload.k, query.conditions.filter()
                ),
                partial(lance.hybrid, k=workload.k, effort=its_result.shapes[shape].effort),
            )
            queries = workload.shapes[shape][:100]
            ours, theirs = (
                median(seconds_each(search, queries * 2)[len(queries) :]) * 1000 for search in searches
            )
            print(f"Hybrid, {shape}: {ours:.2f} ms, lancedb {theirs:.2f} ms, {theirs / ours:.1f}x")


def print_open_and_write(name: str, location: str, workload: Workload) -> None:
    queries = workload.shapes["no filter"]
    started = time.perf_counter()
    with open_store(location) as store:
        store.search(queries[0].vector)
        first = time.perf_counter() - started
        cold = median(seconds_each(lambda query: store.search(query.vector), queries[1:]))
        ids = iter(range(len(queries)))

        def write_and_search(query):
            store.upsert([Record(str(next(ids)), query.text, {"price": 1})], query.vector[np.newaxis])
            store.search(query.vector)

        write = median(seconds_each(write_and_search, queries))
    print(f"{name}: open and search {first * 1000:.0f} ms; the first searches {cold * 1000:.2f} ms;", end=" ")
    print(f"then replace one and search {write * 1000:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="as for `ragkit bench stores`; without it the vectors are synthetic")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        corpus = Corpus.load(arguments.data) if arguments.data else Corpus.generated(arguments.size)
        workload = Workload.prepare(corpus, root, queries=arguments.queries)
        del corpus
        for name in ("ragkit", "small", *arguments.peers):
            (root / name).mkdir()
        location = str(root / "ragkit")
        contenders = [
            StoreContender("ragkit", location),
            *(PEERS[name](name, root / name) for name in arguments.peers),
        ]
        builds = []
        for contender in contenders:  # first, so that the searches are timed close together
            builds.append(measure_build(contender, workload))
            print(f"{contender.name} is built, in {builds[-1]:.1f} s", flush=True)
        results = []
        for contender, seconds in zip(contenders, builds, strict=True):
            limit = SLOW_PEERS_QUERIES if isinstance(contender, (Chroma, LanceDB)) else None
            shapes = {shape: queries[:limit] for shape, queries in workload.shapes.items()}
            results.append(measure_searches(contender, replace(workload, shapes=shapes), seconds))
            print(f"{contender.name} is searched", flush=True)
            if isinstance(contender, LanceDB):
                in_fresh_process(print_hybrid, location, contender, results[-1], workload)

        title = f"{workload.size:,} vectors ({workload.description}), top {workload.k}"
        Console(width=120).print(title, *display.tables(results))
        if arguments.plot:
            display.plot(results, title, arguments.plot)
        if results[1:]:
            print_ratios(contenders, results, workload)
        with open_store(root / "small") as small:
            small.upsert(*next(workload.batches()))
        in_fresh_process(print_open_and_write, "One batch of records", str(root / "small"), workload)
        in_fresh_process(print_open_and_write, "All records", location, workload)


if __name__ == "__main__":
    main()
