"""Indexes for filters other than equality. No field is declared, so the records tell which are needed."""

from collections import Counter
from typing import Any

from psycopg import Connection

from ragkit import F
from ragkit.metadata import decode
from ragkit.store import NAMESPACE_FIELD
from ragkit_stores.postgres.filters import bound_value, condition
from ragkit_stores.postgres.names import Names
from ragkit_stores.server.shadows import Shadow

MAX_FIELDS = 16
_SAMPLE = 2_000


def index_ranges(connection: Connection[Any], names: Names, size: int) -> None:
    """For the commonest fields of numbers or dates. Those of bookkeeping start with `_`, and are left out."""
    sample = f"{names.table} TABLESAMPLE BERNOULLI ({min(100, 100 * _SAMPLE / size)}) REPEATABLE (0)"
    fields: Counter[tuple[str, str]] = Counter()
    for (encoded,) in connection.execute(f"SELECT metadata FROM {sample}"):
        visible = {key: value for key, value in decode(encoded).items() if not key.startswith("_")}
        fields.update(Shadow.of(visible).ranges)
    for (least, greatest), _ in fields.most_common(MAX_FIELDS):
        if _is_missing(connection, names, name := names.index(least[-12:])):
            columns = f"({bound_value(least)}), ({bound_value(greatest)})"
            connection.execute(f"CREATE INDEX {name} ON {names.table} ({columns})")


def index_unnamed_tenant(connection: Connection[Any], names: Names, size: int) -> None:
    """If it has a small share. The index of tokens cannot find the records that lack one."""
    if _is_missing(connection, names, name := names.index("unnamed")):
        unnamed = condition(~F(NAMESPACE_FIELD).exists())
        counting = f"SELECT count(*) FROM (SELECT FROM {names.table} WHERE {unnamed} LIMIT {size // 4}) few"
        if connection.execute(counting).fetchall()[0][0] < size // 4:
            connection.execute(f"CREATE INDEX {name} ON {names.table} (id) WHERE {unnamed}")


def _is_missing(connection: Connection[Any], names: Names, index: str) -> bool:
    return connection.execute("SELECT to_regclass(%s)", [f"{names.schema}.{index}"]).fetchall() == [(None,)]
