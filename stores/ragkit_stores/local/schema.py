"""The tables, and the migration from each earlier format. This is a stored format."""

from sqlite3 import Connection

from ragkit import StoreError

FORMAT = 2
IDS = "(id TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID"
# Settings that are there while a purge has that work to do.
IDS_DELETED = "ids_deleted"
ROWS_MOVED = "rows_moved"  # a new number at each move, so that a rewrite clears only those before it

_APPLICATION_ID = int.from_bytes(b"rgkt")
_RECORDS = "(seq INTEGER PRIMARY KEY, id TEXT, text TEXT, metadata TEXT)"
_BLANKS = "blanks INTEGER NOT NULL DEFAULT 0"

# A record is never changed in place: writing it again gives it a new seq. So an index of a range of seqs
# stays true except for deletions, which `commits` logs. The nonce ties a cache to this very history,
# even if the file is restored from a backup and then takes another course.
_NEW = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    f"CREATE TABLE records {_RECORDS}",
    f"CREATE TABLE ids {IDS}",
    "CREATE TABLE vectors (seq INTEGER PRIMARY KEY, vector BLOB NOT NULL)",
    "CREATE TABLE commits (version INTEGER PRIMARY KEY, nonce INTEGER NOT NULL, last_seq INTEGER NOT NULL,"
    f" size INTEGER NOT NULL, dimension INTEGER, deleted BLOB NOT NULL, {_BLANKS})",
    "INSERT INTO commits VALUES (0, random(), 0, 0, NULL, x'', 0)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_FROM_1 = (
    "ALTER TABLE records RENAME TO old",
    f"CREATE TABLE records {_RECORDS}",
    f"CREATE TABLE ids {IDS}",
    "INSERT INTO records SELECT * FROM old ORDER BY seq",
    "INSERT INTO ids SELECT id, seq FROM old ORDER BY id",
    "DROP TABLE old",
    f"ALTER TABLE commits ADD COLUMN {_BLANKS}",  # which fails the commits of an older ragkit too
    f"INSERT INTO settings SELECT '{ROWS_MOVED}', 1 WHERE (SELECT max(last_seq - size) FROM commits)"
    " > coalesce((SELECT value FROM settings WHERE name = 'deleted_when_compacted'), 0)",
    "DELETE FROM settings WHERE name = 'deleted_when_compacted'",
)


def format_of(connection: Connection, name: str) -> int:
    """0 for an empty file."""
    if connection.execute("SELECT count(*) FROM sqlite_master").fetchone() == (0,):
        return 0
    if connection.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise StoreError(f"the database in {name} is not a ragkit store")
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise StoreError(
            f"the store at {name} has format {found}, which is newer than this ragkit's {FORMAT}: "
            "upgrade ragkit"
        )
    return found


def bring_up_to_date(connection: Connection, name: str) -> None:
    """Unless another process just has."""
    if (found := format_of(connection, name)) < FORMAT:
        for statement in (*(_FROM_1 if found else _NEW), f"PRAGMA user_version = {FORMAT}"):
            connection.execute(statement)
