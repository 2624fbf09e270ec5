"""BM25 in SQL. Postgres's own ts_rank knows nothing of how rare a term is."""

from typing import Any

from psycopg import Connection

from ragkit_stores.bm25 import K1, B
from ragkit_stores.postgres.filters import has_long_list
from ragkit_stores.postgres.nearest import Row
from ragkit_stores.server.terms import query_counts

_SAMPLE = 5_000

_RANK = f"""
WITH postings AS MATERIALIZED (
    SELECT ctid AS place, length, term, repeats, counts[array_position(terms, term)] AS count
    FROM {{table}}, unnest(%(terms)s::int8[], %(repeats)s::int4[]) AS query (term, repeats)
    WHERE {{condition}} AND terms && %(terms)s::int8[] AND term = ANY(terms)
), rarities AS (
    SELECT term, ln(1 + (greatest(%(size)s::float8, count(*)) - count(*) + 0.5) / (count(*) + 0.5)) AS rarity
    FROM postings GROUP BY term
), best AS (
    SELECT place,
        sum(repeats * rarity * count / (count + {K1} * (1 - {B} + {B} * length / %(usual)s::float8))) AS score
    FROM postings JOIN rarities USING (term) GROUP BY place ORDER BY score DESC, place LIMIT {{k}}
)
SELECT id, text, metadata, score FROM best JOIN {{table}} records ON records.ctid = place
ORDER BY score DESC, place
"""


def rank(connection: Connection[Any], table: str, query: str, k: int, condition: str) -> list[Row]:
    """The statistics are of the matching records: exact for up to a sample's worth, and else estimated."""
    if not (repeats := query_counts(query)):
        return []
    sample = f"SELECT length FROM {table} WHERE {condition} LIMIT {_SAMPLE}"
    ((size, usual),) = connection.execute(f"SELECT count(*), avg(length) FROM ({sample}) sample").fetchall()
    if size == _SAMPLE:
        size = max(size, _estimated_rows(connection, table, condition))
    return connection.execute(
        _RANK.format(table=table, condition=condition, k=k),
        {"terms": list(repeats), "repeats": list(repeats.values()), "size": size, "usual": usual or 1},
    ).fetchall()


def _estimated_rows(connection: Connection[Any], table: str, condition: str) -> int:
    if has_long_list(condition):
        return int(connection.execute(f"SELECT count(*) FROM {table} WHERE {condition}").fetchall()[0][0])
    ((explained,),) = connection.execute(
        f"EXPLAIN (FORMAT JSON) SELECT FROM {table} WHERE {condition}"
    ).fetchall()
    return int(explained[0]["Plan"]["Plan Rows"])
