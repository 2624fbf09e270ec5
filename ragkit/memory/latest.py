"""The latest of many memories. A store cannot sort, but it counts quickly."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from ragkit.filters import Filter
from ragkit.memory.fields import CREATED_AT, PART
from ragkit.records import Record
from ragkit.store import Store

_SPARE = 100
_EVER = datetime(2, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


def latest(store: Store, where: Filter, count: int) -> Iterator[Record]:
    """The matches from some time on, in no order: those of the last `count` memories, and not many more."""
    enough = 2 * count  # a fact with a key can be two records
    (early, late), chosen = _EVER, where
    found = store.count(firsts := where & ~PART.exists())
    while found > enough + _SPARE and late - early > timedelta(microseconds=1):
        since = CREATED_AT >= (middle := early + (late - early) // 2)
        if (fewer := store.count(firsts & since)) >= enough:
            early, found, chosen = middle, fewer, where & since
        else:
            late = middle
    return store.scan(chosen)
