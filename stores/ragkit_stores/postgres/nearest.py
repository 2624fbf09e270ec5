"""Nearest records in Postgres, where a filter runs only after a vector index has been scanned.

The index answers when enough of its first candidates match. Otherwise every match is scored.
"""

import json
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from psycopg import Connection

from ragkit.records import Vectors
from ragkit_stores.postgres.indexes import index_ranges, index_unnamed_tenant
from ragkit_stores.postgres.names import Names
from ragkit_stores.postgres.rows import vector_of, vector_text

MIN_INDEXED_ROWS = 10_000
MAX_INDEXED_DIMENSION = 4_000  # of pgvector's indexes, as halfvec
_TRIALS, _K, _RECALL = 100, 10, 0.98
_CANDIDATES_PER_HIT = 10
_FILTERED_EFFORT = 2  # the matches among the candidates may be those furthest from the lists' centres
_LEAST_SHARE, _SAMPLE = 0.15, 500
# The planner overrates both the cost of probing many lists and the matches of a narrow range. Before version
# 18, a scan that it could not avoid would then look dear enough to compile.
_PREFER_INDEXES = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off"

Row = tuple[str, str, str, float]


class Plan(NamedTuple):
    """What was measured when the index was built. It is kept as the index's comment."""

    rows: int
    lists: int
    probes: int
    """0 until it has been measured."""


class Nearest:
    def __init__(self, names: Names) -> None:
        self._names, self._table = names, names.table
        self._index = f"{names.schema}.{names.index('embedding')}"

    def search(self, connection: Connection[Any], vector: Vectors, k: int, condition: str) -> list[Row]:
        query, filtered = vector_text(vector), condition != "True"
        if (plan := self._plan(connection)) and plan.probes:
            probes = math.ceil(plan.probes * (_FILTERED_EFFORT if filtered else 1) * max(k / _K, 1) ** 0.25)
            if probes < 0.7 * plan.lists and (
                not filtered or self._is_wide(connection, condition, plan.rows)
            ):
                depth = max(k, _K) * _CANDIDATES_PER_HIT if filtered else k + _K
                candidates = self._candidates(len(vector), depth, "*")
                with connection.transaction():
                    _set_probes(connection, probes)
                    rows = _best(connection, f"({candidates}) candidates", query, k, condition)
                if len(rows) == k:
                    return rows
            if filtered:
                with connection.transaction():
                    connection.execute(_PREFER_INDEXES)
                    return _best(connection, self._table, query, k, condition)
        return _best(connection, self._table, query, k, condition)

    def _candidates(self, dimension: int, depth: int, columns: str) -> str:
        distance = f"embedding::halfvec({dimension}) <#> %(query)s::text::halfvec({dimension})"
        return f"SELECT {columns} FROM {self._table} ORDER BY {distance} LIMIT {depth}"

    def _plan(self, connection: Connection[Any]) -> Plan | None:
        found = connection.execute(
            "SELECT obj_description(to_regclass(%s), 'pg_class')", [self._index]
        ).fetchone()
        with suppress(TypeError, ValueError):  # there is no index, or someone has changed its comment
            return Plan(**json.loads(found[0] if found else ""))
        return None

    def _is_wide(self, connection: Connection[Any], condition: str, size: int) -> bool:
        """By a sample, since the planner cannot tell a narrow range from a wide one."""
        sample = f"{self._table} TABLESAMPLE SYSTEM ({100 * _SAMPLE / size}) REPEATABLE (0)"
        counts = f"SELECT count(*) FILTER (WHERE {condition}), count(*) FROM {sample}"
        ((matching, total),) = connection.execute(counts).fetchall()
        return bool(matching >= _LEAST_SHARE * total)

    def refresh(self, connection: Connection[Any], dimension: int, growth: float) -> None:
        """Build missing indexes, and that of vectors again if the table has grown by that factor."""
        ((size,),) = connection.execute(f"SELECT count(*) FROM {self._table}").fetchall()
        if size < MIN_INDEXED_ROWS or dimension > MAX_INDEXED_DIMENSION:
            return
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [self._index])
            index_ranges(connection, self._names, size)
            index_unnamed_tenant(connection, self._names, size)
            if not (plan := self._plan(connection)) or size >= growth * plan.rows:
                plan = self._build(connection, dimension, size)
        if not plan.probes:  # apart, since dropping the old index locks readers out until the commit
            with connection.transaction():
                self._note(
                    connection, plan._replace(probes=self._calibrate(connection, dimension, size, plan.lists))
                )

    def _build(self, connection: Connection[Any], dimension: int, size: int) -> Plan:
        lists, new = round(math.sqrt(size)), self._names.index("building")
        # IVFFlat holds 50 samples a list, and for each its distance to every list.
        megabytes = 64 + math.ceil(max(10_000, 50 * lists) * (4 * lists + 4 * dimension) / 2**20)
        connection.execute(f"SET LOCAL maintenance_work_mem = '{megabytes}MB'")
        connection.execute(
            f"CREATE INDEX {new} ON {self._table} "
            f"USING ivfflat ((embedding::halfvec({dimension})) halfvec_ip_ops) WITH (lists = {lists})"
        )
        connection.execute(f"DROP INDEX IF EXISTS {self._index}")
        connection.execute(
            f"ALTER INDEX {self._names.schema}.{new} RENAME TO {self._names.index('embedding')}"
        )
        self._note(connection, plan := Plan(size, lists, 0))
        return plan

    def _note(self, connection: Connection[Any], plan: Plan) -> None:
        connection.execute(f"COMMENT ON INDEX {self._index} IS '{json.dumps(plan._asdict())}'")

    def _calibrate(self, connection: Connection[Any], dimension: int, size: int, lists: int) -> int:
        """The fewest lists to probe, by searches whose answers are known."""
        sample = (
            f"SELECT vector_send(embedding) FROM {self._table} TABLESAMPLE BERNOULLI ({400 * _TRIALS / size})"
        )
        stored = np.array([vector_of(sent) for (sent,) in connection.execute(sample, binary=True)])
        np.random.default_rng(0).shuffle(stored)
        # Between two records, a query is as unlike the data as a question is unlike passages.
        queries = stored[:_TRIALS] - 0.7 * stored[-_TRIALS:]
        floors = self._kth_best(connection, queries) - 1e-5
        search = self._candidates(dimension, _K, "-(embedding <#> %(query)s::text::vector)")
        pending = list(zip(map(vector_text, queries), floors, strict=True))
        probes, allowed = 2, (1 - _RECALL) * _K * len(queries)
        while probes < 0.7 * lists:
            _set_probes(connection, probes)
            lost = [
                _K - sum(score >= floor for (score,) in connection.execute(search, {"query": query}))
                for query, floor in pending
            ]
            if sum(lost) <= allowed:
                break
            pending = [trial for trial, count in zip(pending, lost, strict=True) if count]
            probes = math.ceil(probes * (2 if sum(lost) > 4 * allowed else 1.3))
        return probes

    def _kth_best(self, connection: Connection[Any], queries: Vectors) -> Vectors:
        best = np.full((len(queries), _K), -np.inf, np.float32)
        with connection.cursor("calibration", binary=True) as cursor:
            cursor.execute(f"SELECT vector_send(embedding) FROM {self._table}")
            while rows := cursor.fetchmany(5_000):
                scores = queries @ np.array([vector_of(sent) for (sent,) in rows]).T
                best = np.partition(np.hstack([best, scores]), -_K, axis=1)[:, -_K:]
        floors: Vectors = best.min(axis=1)
        return floors


def _set_probes(connection: Connection[Any], probes: int) -> None:
    connection.execute(f"SET LOCAL ivfflat.probes = {probes}; {_PREFER_INDEXES}")


def _best(connection: Connection[Any], source: str, query: str, k: int, condition: str) -> list[Row]:
    """Exactly: the index is on halfvec, so it cannot serve this order."""
    distance = "embedding <#> %(query)s::text::vector"
    select = f"SELECT id, text, metadata, -({distance}) FROM {source} WHERE {condition}"
    return connection.execute(f"{select} ORDER BY {distance} LIMIT {k}", {"query": query}).fetchall()
