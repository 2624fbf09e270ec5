"""Indexes for ranges. No field is declared, so a sample of the records tells which ones to index."""

from collections import Counter
from typing import Any

from psycopg import Connection

from ragkit.metadata import decode
from ragkit_stores.postgres.filters import bound_value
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
        name = names.index(least[-12:])
        if connection.execute("SELECT to_regclass(%s)", [f"{names.schema}.{name}"]).fetchall() == [(None,)]:
            columns = f"({bound_value(least)}), ({bound_value(greatest)})"
            connection.execute(f"CREATE INDEX {name} ON {names.table} ({columns})")
