"""Measure how much work a search of this very data needs, by replaying searches whose answers are known.

Stored vectors stand in for queries: as they are, and as if a filter kept them from their own neighbourhood.
"""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from ragkit.records import Vectors
from ragkit_stores.local.bitmaps import Rows
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.fastscan import PackedLists
from ragkit_stores.local.probing import CALIBRATED_K as K
from ragkit_stores.local.probing import FixedPoint, as_floats, exact_scores, first_clusters, further_clusters

_TRIALS = 320
# The two steps of a search, whose losses add up to stay above a recall of 0.95.
_CLUSTER_RECALL, _CODE_RECALL = 0.975, 0.988
_FILTERED_CLUSTER_RECALL = 0.988  # higher, since real filters are only roughly like the replayed ones


class _Search(NamedTuple):
    centres: Vectors
    first: Rows
    kth_best: float
    missed: list[int]
    """The cluster of each true result that is not in the first ones."""


def calibrate(fixed: FixedPoint, arrays: Arrays) -> Arrays:
    rows, bounds = arrays["cluster_rows"], arrays["cluster_bounds"]
    own_rows = np.random.default_rng(0).choice(len(fixed), _TRIALS, replace=False)
    trials = as_floats(fixed[own_rows])
    means = np.empty((len(bounds) - 1, fixed.shape[1]), np.float32)
    best = np.full((_TRIALS, len(means), K), -np.inf, np.float32)  # each trial's top scores in each cluster
    for cluster, (start, end) in enumerate(pairwise(bounds)):
        members = as_floats(fixed[rows[start:end]])
        means[cluster] = members.mean(axis=0)
        scores = faiss.pairwise_distances(trials, members, faiss.METRIC_INNER_PRODUCT)
        scores[own_rows[:, None] == rows[start:end]] = -np.inf
        best[:, cluster, : end - start] = np.sort(scores, axis=1)[:, : -K - 1 : -1]
    # Unit vectors lie this far from their mean, as a root mean square.
    spreads = np.sqrt(np.maximum(1 - np.vecdot(means, means), 1e-6))
    centres = faiss.pairwise_distances(trials, means, faiss.METRIC_INNER_PRODUCT)

    nearest = np.argsort(-centres, axis=1)
    nearest_quarter = nearest.argsort(axis=1) < max(1, len(means) // 4)
    filters = [
        (np.ones_like(nearest_quarter), _CLUSTER_RECALL),
        (~nearest_quarter, _FILTERED_CLUSTER_RECALL),
        (np.roll(nearest_quarter, 1, axis=0), _FILTERED_CLUSTER_RECALL),  # some other trial's
    ]
    reach = max(
        _reach(list(map(_replay, centres, best, allowed)), spreads, recall) for allowed, recall in filters
    )

    packed = PackedLists(arrays["codebook"], arrays["codes"], rows, bounds)
    depths = []
    for clusters in (2, 16, 128):
        own = nearest[: _TRIALS // 2, :clusters]
        others = np.roll(own, 1, axis=0)
        needed = [_depth(fixed, packed, trials, own_rows, lists) for lists in (own, others)]
        depths.append((packed.sizes[own].sum(axis=1).mean(), *needed))
    return {"means": means, "margins": (reach * spreads).astype(np.float32), "depths": np.array(depths)}


def _replay(centres: Vectors, best: Vectors, allowed: NDArray[np.bool_]) -> _Search:
    first = first_clusters(centres, max(float(allowed.mean()), 0.25))
    best = np.where(allowed[:, None], best, -np.inf)
    results = best.argpartition(-K, axis=None)[-K:]
    # A real filter leaves some matches among the first clusters, at best as good as the true results.
    kth_best = np.partition(best[first], -K, axis=None)[-K] if allowed.all() else best.flat[results].min()
    return _Search(centres, first, float(kth_best), [c for c in (results // K).tolist() if c not in first])


def _reach(searches: list[_Search], spreads: Vectors, recall: float) -> float:
    """The least margin, in a cluster's spreads, with which enough of the true results are scanned."""

    def is_enough(reach: float) -> bool:
        lost, margins = 0, reach * spreads
        for centres, first, kth_best, missed in searches:
            if missed:
                scanned = set(further_clusters(centres, margins, first, kth_best).tolist())
                lost += sum(cluster not in scanned for cluster in missed)
        return lost <= (1 - recall) * K * len(searches)

    reaches = np.geomspace(0.01, 4, 1024).tolist()
    return float(reaches[bisect_left(reaches, True, hi=len(reaches) - 1, key=is_enough)])


def _depth(fixed: FixedPoint, packed: PackedLists, trials: Vectors, own_rows: Rows, lists: Rows) -> float:
    """How far down the codes' ranking of each trial's lists the true results lie."""
    limit = 256
    while True:
        places = []
        for query, own_row, its_lists in zip(trials, own_rows, lists, strict=False):
            candidates, _ = packed.scan(query, its_lists, None, limit)
            scores = exact_scores(fixed, candidates[candidates != own_row], query)
            places += (-scores).argsort(kind="stable")[:K].tolist()
        depth = float(np.quantile(places or [0], _CODE_RECALL)) + 2
        if depth < limit / 2:  # or else there may be better ones past the limit
            return max(depth, 2.0 * K)
        limit *= 4
        lists = lists[: max(32, len(lists) // 2)]
