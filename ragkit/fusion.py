"""Hybrid search: one ranking from a store's vector and keyword searches."""

from collections import defaultdict
from dataclasses import replace

from numpy.typing import ArrayLike

from ragkit.filters import Where, parse
from ragkit.records import Hit
from ragkit.store import Store, check_k

VECTOR_WEIGHT = 0.6
MIN_CANDIDATES = 100


def hybrid_search(store: Store, query: str, vector: ArrayLike, k: int = 10, where: Where = None) -> list[Hit]:
    """The best `k` by a weighted sum of both scores, each divided by the top score of its search."""
    tree, depth = parse(where), max(check_k(k), MIN_CANDIDATES)
    if k == 0:
        return []
    rankings = [
        (VECTOR_WEIGHT, store.search(vector, depth, tree)),
        (1 - VECTOR_WEIGHT, store.search_text(query, depth, tree)),
    ]
    fused: dict[str, float] = defaultdict(float)
    found: dict[str, Hit] = {}
    for weight, hits in rankings:
        if not hits:
            continue
        # A record that one search missed scores at most that search's last hit, so that is the zero.
        floor = hits[-1].score if len(hits) == depth else min(0.0, hits[-1].score)
        scale = hits[0].score - min(0.0, floor)
        for hit in hits:
            fused[hit.id] += weight * (hit.score - floor) / (scale or 1.0)
            found[hit.id] = hit
    return [replace(found[id], score=fused[id]) for id in sorted(fused, key=lambda id: -fused[id])[:k]]
