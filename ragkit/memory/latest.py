"""The latest of many memories. A store cannot sort, so counts find the time that they start from."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from ragkit.filters import Filter
from ragkit.memory.fields import CREATED_AT, PART
from ragkit.records import Record
from ragkit.store import Store

_DAYS_BACK = (1, 8, 64, 512, 20_000)
_SPARE, _MAX_HALVINGS = 200, 30


def latest(store: Store, where: Filter, count: int, now: datetime) -> Iterator[Record]:
    """The matches from some time on, in no order: those of the last `count` memories, and not many more."""
    enough = 2 * count  # a fact with a key can be two records

    def since(start: datetime) -> int:
        return store.count(where & ~PART.exists() & (CREATED_AT >= start))

    late = now + timedelta(1)  # a local time that was taken for UTC may lie ahead
    for days in _DAYS_BACK:
        early = now - timedelta(min(days, now.toordinal() - 1))
        if (found := since(early)) >= enough:
            break
        late = early
    else:
        return store.scan(where)
    for _ in range(_MAX_HALVINGS):
        if found <= enough + _SPARE:
            break
        if (fewer := since(middle := early + (late - early) / 2)) >= enough:
            early, found = middle, fewer
        else:
            late = middle
    return store.scan(where & (CREATED_AT >= early))
