"""Hybrid search: one ranking from a store's vector and keyword searches."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ragkit.counts import check_count
from ragkit.filters import Where, parse
from ragkit.records import Hit, Vectors
from ragkit.store import Store

VECTOR_WEIGHT = 0.65
MIN_CANDIDATES = 50
FEEDBACK_HITS, FEEDBACK_WEIGHT = 3, 0.75
_FIRST_CANDIDATES = 10


def hybrid_search(store: Store, query: str, vector: ArrayLike, k: int = 10, where: Where = None) -> list[Hit]:
    """The best `k` by a weighted sum of both scores, each divided by the top score of its search.

    The vector search runs twice. The second time, the query has moved towards the first fusion's best hits,
    which finds passages that resemble the answers more than they do the question.
    """
    tree, depth = parse(where), max(check_count("k", k), MIN_CANDIDATES)
    if k == 0:
        return []
    by_words = _scaled(store.search_text(query, depth, tree), depth, 1 - VECTOR_WEIGHT)
    first = store.search(vector, _FIRST_CANDIDATES, tree)
    if len(first) < _FIRST_CANDIDATES:  # among so few, the best three are no sign of anything
        return _fused(_scaled(first, depth, VECTOR_WEIGHT) + by_words, k)
    best = _fused(_scaled(first, _FIRST_CANDIDATES, VECTOR_WEIGHT) + by_words, FEEDBACK_HITS)
    second = store.search(_moved(np.asarray(vector, np.float32).ravel(), best, store), depth, tree)
    return _fused(_scaled(second, depth, VECTOR_WEIGHT) + by_words, k)


def _scaled(hits: list[Hit], depth: int, weight: float) -> list[tuple[Hit, float]]:
    if not hits:
        return []
    # A record that one search missed scores at most that search's last hit, so that is the zero.
    floor = hits[-1].score if len(hits) == depth else min(0.0, hits[-1].score)
    scale = weight / (hits[0].score - min(0.0, floor) or 1.0)
    return [(hit, (hit.score - floor) * scale) for hit in hits]


def _fused(scored: list[tuple[Hit, float]], k: int) -> list[Hit]:
    sums: dict[str, float] = defaultdict(float)
    for hit, score in scored:
        sums[hit.id] += score
    found = {hit.id: hit for hit, _ in scored}
    return [replace(found[id], score=sums[id]) for id in sorted(sums, key=sums.__getitem__, reverse=True)[:k]]


def _moved(vector: Vectors, best: list[Hit], store: Store) -> Vectors:
    """Rocchio's feedback. The squares let one clear winner count for more than its runners-up."""
    weights = {hit.id: hit.score**2 for hit in best}
    moved: Vectors = vector / np.linalg.norm(vector)
    for record in store.get(weights, vectors=True):
        assert record.vector is not None
        share = FEEDBACK_WEIGHT * weights[record.id] / (sum(weights.values()) or 1.0)
        moved += share * record.vector / np.linalg.norm(record.vector)
    return moved
