"""The ids that a scan gives, in order. No transaction stays open between pages, so its caller may write."""

from collections.abc import Iterator
from itertools import compress
from operator import attrgetter
from sqlite3 import Connection

import numpy as np

from ragkit import Filter, Record
from ragkit_stores.local import tables
from ragkit_stores.local.catalog import Snapshot
from ragkit_stores.local.database import Database

_PAGE, _FEW, _MANY = 500, 100, 5_000


def few(snapshot: Snapshot, where: Filter) -> list[Record] | None:
    """The matches, if they are so few that a lookup needs no SQL."""
    found, count = [], 0
    for held in snapshot.segments:
        if matches := held.match(where):
            found.append((held, rows := held.rows(matches)))
            if (count := count + len(rows)) > _FEW:
                return None
    hits = (
        hit for held, rows in found for hit in held.indexes.payloads.hits([(row, 0) for row in rows.tolist()])
    )
    return sorted((Record(hit.id, hit.text, hit.metadata) for hit in hits), key=attrgetter("id"))


def pages(database: Database, after: str) -> Iterator[dict[str, int]]:
    """Every id from there on, with its seq."""
    while page := database.read(tables.ids_after, after, _PAGE):
        yield page
        after = next(reversed(page))


def matching_pages(
    database: Database, connection: Connection, snapshot: Snapshot, where: Filter, after: str
) -> Iterator[list[str]]:
    """The snapshot's matches, and perhaps records that are newer than it. `connection` sees its state."""
    seqs = snapshot.seqs(where)
    if len(seqs) < max(_MANY, snapshot.head.size // 20):
        ids = sorted(id for id in tables.ids_of(connection, seqs.tolist()) if id > after)
        return (ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE))

    def among(page: dict[str, int]) -> list[str]:
        theirs = np.fromiter(page.values(), np.int64)
        matching = seqs.take(seqs.searchsorted(theirs), mode="clip") == theirs
        return list(compress(page, matching | (theirs > snapshot.head.last_seq)))

    return map(among, pages(database, after))  # too many to sort before the first is given
