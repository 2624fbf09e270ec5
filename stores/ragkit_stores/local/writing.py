"""The statements that change the store's rows.

Removing a row makes SQLite move its neighbours, and even with secure_delete it leaves copies of them that
only a rewrite of the file erases. Appending a row, or shrinking one, moves none. So rows are blanked rather
than removed, until the blanks would outnumber the records.
"""

from collections.abc import Sequence
from sqlite3 import Connection

import numpy as np

from ragkit.store import Batch, check_dimension
from ragkit_stores.local import tables
from ragkit_stores.local.schema import IDS_DELETED, ROWS_MOVED


def commit(connection: Connection, batch: Batch | None, deleted: Sequence[int]) -> int:
    """Delete those seqs, store the batch, and log both. Returns how many went and were not replaced."""
    before = tables.head(connection)
    records, dimension = batch.records if batch else [], before.dimension
    replaced = tables.seqs_of(connection, [record.id for record in records])
    gone = sorted({*deleted, *replaced})
    if not gone and not records:
        return 0
    size, blanks = before.size + len(records) - len(gone), before.blanks
    if gone:
        _unlist(connection, gone)
        if blanks + len(gone) <= size and not tables.setting(connection, ROWS_MOVED):
            _blank(connection, gone)
            blanks += len(gone)
        else:
            _remove(connection, gone)
    if batch and records:
        check_dimension(batch.vectors.shape[1], dimension)
        dimension = batch.vectors.shape[1]
        _append(connection, batch, before.last_seq)
    logged = np.array(gone, "<i8").tobytes()
    connection.execute(
        "INSERT INTO commits VALUES (?, random(), ?, ?, ?, ?, ?)",
        (before.version + 1, before.last_seq + len(records), size, dimension, logged, blanks),
    )
    return len(gone) - len(replaced)


def prune_log(connection: Connection, oldest_needed: int) -> None:
    connection.execute("DELETE FROM commits WHERE version < ?", (oldest_needed,))


def remove_blanks(connection: Connection) -> None:
    if (now := tables.head(connection)).blanks:
        blank = connection.execute("SELECT seq FROM records WHERE id IS NULL")
        _remove(connection, [seq for (seq,) in blank])
        connection.execute("UPDATE commits SET blanks = 0 WHERE version = ?", (now.version,))


def remove_useless_blanks(connection: Connection) -> None:
    """Once any row has moved, they spare no rewrite."""
    if tables.setting(connection, ROWS_MOVED):
        remove_blanks(connection)


def _append(connection: Connection, batch: Batch, last_seq: int) -> None:
    seqs = range(last_seq + 1, last_seq + 1 + len(batch.records))
    ids, texts = (r.id for r in batch.records), (r.text for r in batch.records)
    rows = zip(seqs, ids, texts, map(bytes.decode, batch.encoded), strict=True)
    connection.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", rows)
    connection.execute("INSERT INTO ids SELECT id, seq FROM records WHERE seq > ?", (last_seq,))
    blobs = zip(seqs, batch.vectors.astype("<f4", copy=False), strict=True)
    connection.executemany("INSERT INTO vectors VALUES (?, ?)", blobs)


def _unlist(connection: Connection, seqs: list[int]) -> None:
    connection.executemany("DELETE FROM ids WHERE id = (SELECT id FROM records WHERE seq = ?)", zip(seqs))
    tables.set_once(connection, IDS_DELETED, True)


def _blank(connection: Connection, seqs: list[int]) -> None:
    emptied = "id = NULL, text = NULL, metadata = NULL"
    connection.executemany(f"UPDATE records SET {emptied} WHERE seq = ?", zip(seqs))
    connection.executemany("UPDATE vectors SET vector = x'' WHERE seq = ?", zip(seqs))


def _remove(connection: Connection, seqs: list[int]) -> None:
    for table in ("records", "vectors"):
        connection.executemany(f"DELETE FROM {table} WHERE seq = ?", zip(seqs))
    connection.execute("INSERT OR REPLACE INTO settings VALUES (?, random() | 1)", (ROWS_MOVED,))
