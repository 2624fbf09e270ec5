"""Compare ragkit stores."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from ragkit.bench.measure import Contender, Result, measure
from ragkit.bench.workload import Query, Workload
from ragkit.records import Record, Vectors
from ragkit.store import Location, open_store, store_class, without_secrets


class StoreContender(Contender):
    """A ragkit store at its default settings."""

    def __init__(self, name: str, location: str) -> None:
        self.name, self.location = name, location
        self.folder = Path(location) if Path(location).is_dir() else None
        self.persistent = ":memory:" not in location  # as in qdrant://:memory:

    def build(self, batches: Iterable[tuple[list[Record], Vectors]], dimension: int) -> None:
        self.open()
        for records, vectors in batches:
            self.store.upsert(records, vectors)
        self.store.optimize()

    def open(self) -> None:
        self.store = open_store(self.location)

    def search(self, query: Query, k: int, effort: None) -> list[int]:
        return [int(hit.id) for hit in self.store.search(query.vector, k, query.conditions.filter())]

    def close(self) -> None:
        self.store.close()


def compare_stores(locations: Sequence[Location], workload: Workload, threads: int = 4) -> Iterator[Result]:
    """Measure each store in a scratch collection beside its location, which is dropped afterwards."""
    with ExitStack() as stack:
        scratches = [stack.enter_context(store_class(place).scratch(str(place))) for place in locations]
        for place, scratch in zip(locations, scratches, strict=True):
            yield measure(StoreContender(without_secrets(str(place)), scratch), workload, threads)
