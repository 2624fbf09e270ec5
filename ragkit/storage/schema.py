"""The tables, and the migrations that make them. This is a stored format."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    inspect,
    select,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ragkit.errors import StorageError

_tables = MetaData()  # named with two underscores, which the table of no Postgres collection has
_SERIAL = BigInteger().with_variant(Integer, "sqlite")
_INDEXES_BEFORE_3 = (
    "ragkit__runs_by_workflow",
    "ix_ragkit__sessions_agent",
    "ix_ragkit__sessions_user",
    "ix_ragkit__usage_user",
)


def _by_each_selector(table: str) -> list[Index]:
    return [
        Index(f"{table}_by_time", "updated"),
        Index(f"{table}_by_agent", "agent", "updated"),
        Index(f"{table}_by_user", "user", "updated"),
        Index(f"{table}_by_group", "group"),
        Index(f"{table}_by_session", "session", "user", "updated").ddl_if(dialect="sqlite"),
        # Two names can be too long for an index of Postgres, which can combine two indexes instead.
        Index(f"{table}_by_name", "session").ddl_if(dialect="postgresql"),
    ]


versions = Table("ragkit__schema", _tables, Column("version", Integer, primary_key=True, autoincrement=False))
runs = Table(
    "ragkit__runs",
    _tables,
    Column("id", Text, primary_key=True),
    Column("workflow", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("owner", Text),
    Column("created", Double, nullable=False),
    Column("updated", Double, nullable=False),  # while it has an owner, that one's last sign of life
    Column("snapshot", Text, nullable=False),
    Index("ragkit__runs_by_status", "workflow", "status", "created"),
    # In a language's order, as the key's index may be, the ids with one prefix need not be neighbours.
    Index("ragkit__runs_by_prefix", text('id COLLATE "C"')).ddl_if(dialect="postgresql"),
)
# What has happened since a run's snapshot.
steps = Table(
    "ragkit__steps",
    _tables,
    Column("run", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("entry", Text, nullable=False),
    sqlite_with_rowid=False,
)
sessions = Table(
    "ragkit__sessions",
    _tables,
    Column("id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("session", Text, nullable=False),
    Column("group", Text),
    Column("state", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("updated", Double, nullable=False),
    *_by_each_selector("ragkit__sessions"),
)
messages = Table(
    "ragkit__messages",
    _tables,
    Column("number", _SERIAL, primary_key=True),
    Column("session", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("archived", Boolean, nullable=False),
    Column("message", Text, nullable=False),
    Index("ragkit__messages_by_id", "session", "id", unique=True),
    Index("ragkit__messages_in_view", "session", "archived", "number"),
)
# A row for each call of a model. One without a user is of someone who was erased.
usage = Table(
    "ragkit__usage",
    _tables,
    Column("agent", Text, nullable=False),
    Column("user", Text),
    Column("session", Text),
    Column("group", Text),
    Column("model", Text, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("day", Text, nullable=False),
    Column("updated", Double, nullable=False),
    *_by_each_selector("ragkit__usage"),
)


def _creating(*tables: Table) -> Callable[[Connection], None]:
    return lambda connection: _tables.create_all(connection, tables, checkfirst=False)


def _index_every_selector(connection: Connection) -> None:
    for outdated in _INDEXES_BEFORE_3:
        connection.exec_driver_sql(f"DROP INDEX IF EXISTS {outdated}")
    for index in (*runs.indexes, *sessions.indexes, *usage.indexes):
        index.create(connection, checkfirst=True)


MIGRATIONS = [_creating(versions, runs, steps), _creating(sessions, messages, usage), _index_every_selector]


def version(connection: Connection) -> int:
    if not inspect(connection).has_table(versions.name):
        return 0
    found: int = max(connection.scalars(select(versions.c.version)))
    if found > len(MIGRATIONS):
        raise StorageError(
            f"the storage has schema {found}, which is newer than this ragkit's {len(MIGRATIONS)}: "
            f"upgrade ragkit"
        )
    return found


def migrate(connection: Connection) -> None:
    """In one transaction, and one process at a time."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('ragkit__schema'))")
    for done in range(version(connection), len(MIGRATIONS)):
        MIGRATIONS[done](connection)
        connection.execute(versions.insert().values(version=done + 1))


class Now(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, on which all workers agree."""

    type, inherit_cache = Double(), True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Now, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS DOUBLE PRECISION)"
