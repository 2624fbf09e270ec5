"""The Store protocol on one table for each collection."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg import Connection, errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from ragkit import Filter, Hit, Record, StoreError
from ragkit.filters import AnyOf, conditions
from ragkit.metadata import decode
from ragkit.records import Vectors
from ragkit.store import Batch
from ragkit_stores.postgres import keywords, rows
from ragkit_stores.postgres.filters import condition
from ragkit_stores.postgres.names import Names
from ragkit_stores.postgres.nearest import Nearest
from ragkit_stores.server.address import Address
from ragkit_stores.server.store import ServerStore, cosine_hit, record_of

T = TypeVar("T")

_PAGE, _MAX_IDS = 500, 250_000
_MAX_K = 2**31
_DEFAULTS = {"connect_timeout": "10", "application_name": "ragkit", "client_encoding": "utf8"}
# Every statement's plan depends on its filter, so none is prepared. That suits PgBouncer too.
_CONNECTION: dict[str, Any] = {"autocommit": True, "prepare_threshold": None}
_FOR_GOOD = (
    "authentication failed",
    "no password supplied",
    "does not exist",
    "pg_hba.conf",
    "permission denied",
)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS {notes} (
    collection text, name text, value text NOT NULL, PRIMARY KEY (collection, name)
);
DELETE FROM {notes} WHERE collection = '{name}';
CREATE TABLE {table} (
    id text COLLATE "C" CONSTRAINT {id} PRIMARY KEY,
    length int4 NOT NULL,
    norm float4 NOT NULL,
    tokens int8[] NOT NULL,
    bounds jsonb NOT NULL,
    embedding vector NOT NULL,
    terms int8[] NOT NULL,
    counts int4[] NOT NULL,
    text text NOT NULL,
    metadata text NOT NULL
) WITH (toast_tuple_target = 8160);
ALTER TABLE {table} ALTER embedding SET STORAGE MAIN;
CREATE INDEX {tokens} ON {table} USING gin (tokens);
CREATE INDEX {terms} ON {table} USING gin (terms);
"""


class PostgresStore(ServerStore):
    """postgresql://user:password@host/database?collection=name, with any of libpq's other options."""

    engine = "Postgres"

    def __init__(self, address: Address, *, create: bool = True) -> None:
        self._pool: ConnectionPool[Connection[Any]] | None = None
        self._written = 0
        super().__init__(address, create=create)

    @classmethod
    def address_of(cls, location: str) -> Address:
        return Address.parse(location, collection_in_path=False)

    def _connect(self) -> None:
        options = {name: value for name, value in self.address.options.items() if name != "pool_size"}
        url = f"postgresql://{self.address.base.partition('://')[2]}"
        settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url, **options) | _CONNECTION
        self._connect_alone = partial(psycopg.connect, **settings)
        with self._connect_alone() as connection:  # a pool would report only that it timed out
            # Named in full, or a collection further along the search path would be taken for this one.
            ((schema,),) = connection.execute("SELECT quote_ident(current_schema())").fetchall()
        if not schema or "%" in schema:
            raise StoreError(f"the search path of {self.address} starts with no schema that can be used")
        self._names = Names(schema, self.address.collection)
        self._table, self._notes_table = self._names.table, f"{schema}.ragkit__notes"
        self._nearest = Nearest(self._names)
        size = self.address.number("pool_size") or 8
        self._pool = ConnectionPool(
            kwargs=settings, min_size=1, max_size=size, open=True, timeout=5, configure=_configure
        )

    def _disconnect(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def _may_pass(self, error: Exception) -> bool:
        if not isinstance(error, psycopg.OperationalError):
            return False
        if error.sqlstate is None:  # a failure to connect has no code
            return not any(words in str(error) for words in _FOR_GOOD)
        return error.sqlstate.startswith(("08", "40", "53300", "57P"))

    def _run(self, work: Callable[..., T], *arguments: Any) -> T:
        return self._call(self._on_a_connection, work, *arguments)

    def _on_a_connection(self, work: Callable[..., T], *arguments: Any) -> T:
        assert self._pool is not None
        try:
            with self._pool.connection() as connection:
                return work(connection, *arguments)
        except psycopg.OperationalError:
            self._connect_alone().close()  # to raise the true cause, if the server is gone
            self._pool.check()
            raise

    def _fetch(self, statement: str, *values: Any) -> list[Any]:
        def fetch(connection: Connection[Any]) -> list[Any]:
            return connection.execute(statement, values, binary=True).fetchall()

        return self._run(fetch)

    def _create(self) -> None:
        def create(connection: Connection[Any]) -> None:
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(hashtext('ragkit'))")
                connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
                if self._find_note(connection, "format") is None:
                    names = {"name": self._names.collection, "table": self._table, "notes": self._notes_table}
                    indexes = {each: self._names.index(each) for each in ("id", "tokens", "terms")}
                    connection.execute(_SCHEMA.format_map(names | indexes))
                    self._insert_note(connection, "format", self.format)

        self._on_a_connection(create)

    def _drop(self) -> None:
        def drop(connection: Connection[Any]) -> None:
            with connection.transaction():
                connection.execute(f"DROP TABLE IF EXISTS {self._table}")
                connection.execute(
                    f"DELETE FROM {self._notes_table} WHERE collection = %s", [self.address.collection]
                )

        self._on_a_connection(drop)

    def _read_note(self, name: str) -> Any:
        return self._on_a_connection(self._find_note, name)

    def _add_note(self, name: str, value: Any) -> None:
        self._on_a_connection(self._insert_note, name, value)

    def _find_note(self, connection: Connection[Any], name: str) -> Any:
        with suppress(errors.UndefinedTable), connection.transaction():
            connection.execute(f"SELECT FROM {self._table} LIMIT 0")  # notes outlive a dropped table
            statement = f"SELECT value FROM {self._notes_table} WHERE collection = %s AND name = %s"
            found = connection.execute(statement, [self.address.collection, name]).fetchone()
            return found and json.loads(found[0])

    def _insert_note(self, connection: Connection[Any], name: str, value: Any) -> None:
        statement = f"INSERT INTO {self._notes_table} VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
        connection.execute(statement, [self.address.collection, name, json.dumps(value)])

    def _write(self, batch: Batch) -> None:
        self._replace(None, batch)

    def _replace(self, where: Filter | None, batch: Batch) -> int:
        rows.check(batch)
        vectors = self._directions(batch) if batch.records else None

        def replace(connection: Connection[Any], alone: bool) -> int:
            with connection.transaction():
                lock = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
                connection.execute(f"SELECT {lock}(hashtext(%s))", [self._table])
                ids = [record.id for record in batch.records]
                connection.execute(f"DELETE FROM {self._table} WHERE id = ANY(%s)", [ids])
                gone = (
                    0
                    if where is None
                    else connection.execute(f"DELETE FROM {self._table} WHERE {condition(where)}").rowcount
                )
                if vectors:
                    rows.insert(connection, self._table, batch, *vectors)
                return gone

        def beside_others(connection: Connection[Any]) -> int:
            """COPY cannot update, so whoever loses a race for an id goes again, alone."""
            with suppress(errors.UniqueViolation, errors.DeadlockDetected):
                return replace(connection, alone=where is not None)
            return replace(connection, alone=True)

        self._written += len(batch.records)
        return self._run(beside_others)

    def _delete(self, ids: list[str]) -> int:
        def delete(connection: Connection[Any]) -> int:
            with connection.transaction():
                # Alone, or a record that is being written again would be missed in both its versions.
                connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [self._table])
                return connection.execute(f"DELETE FROM {self._table} WHERE id = ANY(%s)", [ids]).rowcount

        return self._run(delete)

    def _records(self, clauses: str, vectors: bool, *values: Any) -> list[Record]:
        embedding = "vector_send(embedding)" if vectors else "NULL"
        found = self._fetch(
            f"SELECT id, text, metadata, norm, {embedding} FROM {self._table} {clauses}", *values
        )
        return [
            record_of(id, text, encoded, norm, sent and rows.vector_of(sent))
            for id, text, encoded, norm, sent in found
        ]

    def _get(self, ids: list[str], vectors: bool) -> list[Record]:
        return self._records("WHERE id = ANY(%s)", vectors, ids)

    def _scan(self, where: Filter | None, vectors: bool, after: str | None) -> Iterator[Record]:
        matching, limit = condition(where), _PAGE
        # Or the planner walks the ids in hope of a page of matches, which for a rare value is all of them.
        has_values = where is not None and any(isinstance(each, AnyOf) for each in conditions(where))
        order = "id || ''" if has_values else "id"
        following = f"WHERE {matching} AND id > %s ORDER BY {order} LIMIT %s"
        yield from (first := self._records(following, vectors, after or "", limit))
        ids = [record.id for record in first]
        # To find the next ids, Postgres may sort all that match. So it is asked for ever more at once.
        while len(ids) == limit:
            limit = min(8 * limit, _MAX_IDS)
            ids = [id for (id,) in self._fetch(f"SELECT id FROM {self._table} {following}", ids[-1], limit)]
            for start in range(0, len(ids), _PAGE):
                # IS TRUE keeps the planner to the index of ids.
                still = f"WHERE id = ANY(%s) AND ({matching}) IS TRUE ORDER BY id"
                yield from self._records(still, vectors, ids[start : start + _PAGE])

    def _count(self, where: Filter | None) -> int:
        return int(self._fetch(f"SELECT count(*) FROM {self._table} WHERE {condition(where)}")[0][0])

    def _search(self, unit_vector: Vectors, k: int, where: Filter | None) -> list[Hit]:
        self._check_query(unit_vector)
        found = self._run(self._nearest.search, unit_vector, min(k, _MAX_K), condition(where))
        return [cosine_hit(*row) for row in found]

    def _search_text(self, query: str, k: int, where: Filter | None) -> list[Hit]:
        found = self._run(keywords.rank, self._table, query, min(k, _MAX_K), condition(where))
        return [Hit(id, text, decode(encoded), score) for id, text, encoded, score in found]

    def optimize(self) -> None:
        """Vacuum, and index a large table: its ranges, and its vectors if it has grown by a fifth."""
        self._written = 0
        self._run(lambda connection: connection.execute(f"VACUUM (ANALYZE) {self._table}"))
        self._run(self._refresh, 1.2)

    def _refresh(self, connection: Connection[Any], growth: float) -> None:
        try:
            self._nearest.refresh(connection, self._find_note(connection, "dimension") or 0, growth)
        except errors.InsufficientPrivilege:
            logging.getLogger("ragkit").warning(
                "only its owner can index %s, so searches may be slow", self._table
            )

    def close(self) -> None:
        """A writer of many records builds the vector index, if there is none or the table has doubled."""
        try:
            if self._written >= _PAGE and not self._closed:
                with suppress(StoreError):  # the records are safe, and searches are exact without it
                    self._patience = 0
                    self._run(lambda connection: connection.execute(f"ANALYZE {self._table}"))
                    self._run(self._refresh, 2)
        finally:
            super().close()


def _configure(connection: Connection[Any]) -> None:
    """Whatever the server's default: a statement must see what was committed while it waited for a lock."""
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
