"""Leave nothing of deleted records in the SQLite file. `writing` tells why that seldom takes a rewrite."""

from functools import partial
from sqlite3 import Connection

from ragkit.sqlite import empty_log
from ragkit_stores.local import tables, writing
from ragkit_stores.local.database import BUSY_SECONDS, Database
from ragkit_stores.local.schema import IDS, IDS_DELETED, ROWS_MOVED


def purge(database: Database) -> None:
    if last_move := database.write(_prepare_rewrite):
        database.maintain(_rewrite)
        database.write(tables.unset, ROWS_MOVED, last_move)
    database.write(_copy_ids)
    database.maintain(partial(empty_log, wait=BUSY_SECONDS))


def _prepare_rewrite(connection: Connection) -> int | None:
    """The last move of rows, if there was one."""
    if not tables.setting(connection, ROWS_MOVED):
        return None
    writing.remove_blanks(connection)
    tables.unset(connection, IDS_DELETED, True)  # the rewrite is of the ids too
    return int(tables.setting(connection, ROWS_MOVED))


def _rewrite(connection: Connection) -> None:
    connection.execute("VACUUM")


def _copy_ids(connection: Connection) -> None:
    """Ids come in any order, so SQLite does move these rows. But the table is a small part of the file."""
    if tables.setting(connection, IDS_DELETED):
        connection.execute("ALTER TABLE ids RENAME TO old")
        connection.execute(f"CREATE TABLE ids {IDS}")
        connection.execute("INSERT INTO ids SELECT * FROM old")
        connection.execute("DROP TABLE old")
        tables.unset(connection, IDS_DELETED, True)
