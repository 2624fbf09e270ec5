"""Measure how much work a search of this very data needs, by replaying searches whose answers are known.

Stored vectors stand in for queries: as they are, as if a filter kept them from their own neighbourhood, and
less their cluster's mean, which makes them unlike the data, as questions are unlike passages.
"""

from itertools import pairwise, repeat
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from ragkit.records import Vectors
from ragkit_stores.local.bitmaps import Rows
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.fastscan import PackedLists
from ragkit_stores.local.probing import CALIBRATED_K as K
from ragkit_stores.local.probing import (
    FixedPoint,
    as_floats,
    exact_scores,
    first_clusters,
    shortfalls,
    worth_a_second_scan,
)

_TRIALS = 320
# The two steps of a search, whose losses add up to stay above a recall of 0.95. The first is held higher
# for filters and unusual queries, since real ones are only roughly like those replayed.
_CLUSTER_RECALL, _CAUTIOUS_RECALL = 0.975, 0.981
_CODE_RECALL, _GAP_RECALL = 0.988, 0.994
_UNUSUAL_SHARE = 0.15
_MEAN_LOSS, _MOST_LOSS = 0.06, 0.4  # of the means' variance
_MIN_REACH = 0.01


class _Search(NamedTuple):
    centres: Vectors
    first: Rows
    kth_best: float
    lead: float
    """How far the k-th best score is above that of the nearest mean. A filter that is far away lowers it."""
    missed: list[int]
    """The cluster of each true result that is not in the first ones."""


def calibrate(fixed: FixedPoint, arrays: Arrays) -> Arrays:
    rows, bounds = arrays["cluster_rows"], arrays["cluster_bounds"]
    clusters = [rows[start:end] for start, end in pairwise(bounds)]
    means = np.array([as_floats(fixed[members]).mean(axis=0) for members in clusters])
    # Unit vectors lie this far from their mean, as a root mean square.
    spreads = np.sqrt(np.maximum(1 - np.vecdot(means, means), 1e-6))

    basis, reduced = _reduced(means)

    rng = np.random.default_rng(0)
    places = rng.choice(len(rows), _TRIALS, replace=False)
    own_rows, own_clusters = rows[places], bounds.searchsorted(places, "right") - 1
    trials = as_floats(fixed[own_rows])
    unusual = trials - means[own_clusters] + 1e-4 * rng.standard_normal(trials.shape, np.float32)
    unusual /= np.linalg.norm(unusual, axis=1, keepdims=True)
    queries = np.concatenate([trials, unusual])
    best, unusual_best = np.split(_best_in_each(fixed, clusters, queries, np.tile(own_rows, 2)), 2)
    centres, unusual_centres = np.split(
        _products(queries if basis is None else _products(queries, basis), reduced), 2
    )

    nearest = np.argsort(-centres, axis=1)
    quarter = nearest.argsort(axis=1) < max(1, len(means) // 4)
    # No filter; one that shuts out the trial's neighbourhood; and one that keeps to some other trial's.
    filters = (np.ones_like(quarter), ~quarter, np.roll(quarter, 1, axis=0))
    searches = [search for allowed in filters for search in map(_replay, centres, best, allowed)]
    searches.sort(key=lambda search: search.lead)
    bands = [searches[start : start + _TRIALS] for start in range(0, len(searches), _TRIALS)]
    recalls = (_CAUTIOUS_RECALL, _CAUTIOUS_RECALL, _CLUSTER_RECALL)
    elsewhere = np.arange(len(means)) != own_clusters[:, None]
    unusual_reach = _reach(
        list(map(_replay, unusual_centres, unusual_best, elsewhere)), _CAUTIOUS_RECALL, spreads
    )
    packed = PackedLists(arrays["codebook"], arrays["codes"], rows, bounds)
    return {
        "means": reduced,
        **({} if basis is None else {"basis": basis}),
        "spreads": spreads,
        "band_floors": np.array([band[0].lead for band in bands[1:]]),
        "reaches": np.array(list(map(_reach, bands, recalls, repeat(spreads)))),
        "unusual": np.array([np.quantile(centres.max(axis=1), _UNUSUAL_SHARE), unusual_reach]),
        **_candidates(fixed, packed, trials, own_rows, nearest),
    }


def _reduced(means: Vectors) -> tuple[Vectors | None, Vectors]:
    """A smaller basis that holds every mean well, and the means in it, if that is quicker to use."""
    count, dimension = means.shape
    directions = np.linalg.eigh(means.T.astype(np.float64) @ means).eigenvectors[:, ::-1]
    coordinates = means @ directions
    left_out = np.vecdot(means, means)[:, None] - np.square(coordinates).cumsum(axis=1)
    usual = np.var(means, axis=0).sum()
    enough = (left_out.mean(axis=0) <= _MEAN_LOSS * usual) & (left_out.max(axis=0) <= _MOST_LOSS * usual)
    rank = 1 + int(np.argmax(enough))
    if not usual or rank * (count + dimension) > 0.75 * count * dimension - 20_000:
        return None, means
    basis, reduced = directions[:, :rank].T, coordinates[:, :rank]
    return basis.astype(np.float32, order="C"), reduced.astype(np.float32, order="C")


def _products(queries: Vectors, vectors: Vectors) -> Vectors:
    products: Vectors = faiss.pairwise_distances(queries, vectors, faiss.METRIC_INNER_PRODUCT)
    return products


def _best_in_each(fixed: FixedPoint, clusters: list[Rows], queries: Vectors, own_rows: Rows) -> Vectors:
    """Each query's top scores in each cluster, leaving out the row that it was made from."""
    best = np.full((len(queries), len(clusters), K), -np.inf, np.float32)
    for cluster, members in enumerate(clusters):
        scores = _products(queries, as_floats(fixed[members]))
        scores[own_rows[:, None] == members] = -np.inf
        best[:, cluster, : len(members)] = np.sort(scores, axis=1)[:, : -K - 1 : -1]
    return best


def _replay(centres: Vectors, best: Vectors, allowed: NDArray[np.bool_]) -> _Search:
    nearest = centres.max()
    centres, best = np.where(allowed, centres, -np.inf), np.where(allowed[:, None], best, -np.inf)
    first = first_clusters(centres, max(float(allowed.mean()), 0.25))
    results = best.argpartition(-K, axis=None)[-K:]
    kth_best = np.partition(best[first], -K, axis=None)[-K]
    missed = [cluster for cluster in (results // K).tolist() if cluster not in first and allowed[cluster]]
    return _Search(centres, first, float(kth_best), float(kth_best - nearest), missed)


def _reach(searches: list[_Search], recall: float, spreads: Vectors) -> float:
    """The least reach with which enough of the true results are scanned."""
    may_lose = int((1 - recall) * K * len(searches))
    needed = [_MIN_REACH] * (may_lose + 1)
    for centres, first, kth_best, _, missed in searches:
        if missed and kth_best > -np.inf:
            short = shortfalls(centres, spreads, kth_best)
            for_a_second_scan = np.sort(np.delete(short, first))[: worth_a_second_scan(first)][-1]
            needed += np.maximum(short[missed], for_a_second_scan).tolist()
    return sorted(needed)[-1 - may_lose]


def _candidates(
    fixed: FixedPoint, packed: PackedLists, trials: Vectors, own_rows: Rows, nearest: Rows
) -> Arrays:
    """How many candidates to take from scans of several sizes, and which of them are worth an exact score."""
    depths, gap = [], 0.0
    for clusters in (2, 16, 128):
        own = nearest[: _TRIALS // 2, :clusters]
        near, near_gap = _depth(fixed, packed, trials, own_rows, own)
        far, far_gap = _depth(fixed, packed, trials, own_rows, np.roll(own, 1, axis=0))
        depths.append((packed.sizes[own].sum(axis=1).mean(), max(near, far)))
        gap = max(gap, near_gap, far_gap)
    return {"depths": np.array(depths), "gap": np.array([gap])}


def _depth(
    fixed: FixedPoint, packed: PackedLists, trials: Vectors, own_rows: Rows, lists: Rows
) -> tuple[float, float]:
    """How far down the codes' ranking the true results lie: by place, and by the gap to the k-th estimate."""
    limit = 256
    while True:
        places, gaps = [], []
        for query, own_row, its_lists in zip(trials, own_rows, lists, strict=False):
            candidates, estimates = packed.scan(query, its_lists, None, limit)
            (others,) = (candidates != own_row).nonzero()
            results = (-exact_scores(fixed, candidates[others], query)).argsort(kind="stable")[:K]
            places += results.tolist()
            gaps += [estimates[others[len(results) - 1]] - estimates[at] for at in others[results]]
        depth = float(np.quantile(places or [0], _CODE_RECALL)) + 2
        if depth < limit / 2:  # or else there may be better ones past the limit
            return max(depth, 2.0 * K), float(np.quantile(gaps or [0], _GAP_RECALL))
        limit *= 4
        lists = lists[: max(32, len(lists) // 2)]
