"""The rules of approximate search that calibration replays: which clusters to scan, and exact scoring."""

import math

import numpy as np
from numpy.typing import NDArray

from ragkit.records import Vectors
from ragkit_stores.local.bitmaps import Rows

FixedPoint = NDArray[np.int16]

FIXED_POINT = 32767  # large segments hold unit vectors as int16: half the memory, and scores within 0.0001
_UNIT = np.array(1 / FIXED_POINT, np.float32)
CALIBRATED_K = 10
_EXACT_BLOCK = 1024
_BLAS_ON_ONE_THREAD = 400_000


def first_count(clusters: int, share_allowed: float) -> int:
    """Enough that most searches need no others."""
    return min(clusters, round(1.25 * math.sqrt(clusters / share_allowed)))


def first_clusters(centres: Vectors, share_allowed: float) -> Rows:
    """The clusters whose means score best."""
    count = first_count(len(centres), share_allowed)
    return centres.argpartition(-count)[-count:]


def shortfalls(centres: Vectors, spreads: Vectors, kth_best: float) -> Vectors:
    """How far each cluster's mean scores below the k-th best so far, in that cluster's spreads.

    Those within a calibrated reach are scanned. When the best so far are poor, as under a filter that is far
    from the query or for a query unlike the data, that is most clusters. An easy search stops early.
    """
    return (kth_best - centres) / spreads


def worth_a_second_scan(first: Rows) -> int:
    """Fewer further clusters than this are left unscanned."""
    return 3 * len(first) // 4 + 1


def exact_scores(fixed: FixedPoint, rows: Rows, query: Vectors) -> Vectors:
    if len(rows) > _EXACT_BLOCK:
        parts = np.array_split(rows, len(rows) // _EXACT_BLOCK + 1)
        return np.concatenate([exact_scores(fixed, part, query) for part in parts])
    scores = inner_products(fixed.take(rows, axis=0).astype(np.float32), query)
    scores *= _UNIT
    return scores


def inner_products(vectors: Vectors, query: Vectors) -> Vectors:
    """On one thread: BLAS would share a large product out, and concurrent searches then fight for cores."""
    products: Vectors = (
        vectors.dot(query) if vectors.size < _BLAS_ON_ONE_THREAD else np.vecdot(vectors, query)
    )
    return products


def as_floats(fixed: FixedPoint) -> Vectors:
    return fixed * _UNIT
