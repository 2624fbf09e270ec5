"""The rules of approximate search that calibration replays: which clusters to scan, and exact scoring."""

import numpy as np
from numpy.typing import NDArray

from ragkit.records import Vectors
from ragkit_stores.local.bitmaps import Rows

FixedPoint = NDArray[np.int16]

FIXED_POINT = 32767  # large segments hold unit vectors as int16: half the memory, and scores within 0.0001
CALIBRATED_K = 10
_EXACT_BLOCK = 1024
_BLAS_ON_ONE_THREAD = 400_000


def first_clusters(centres: Vectors, share_allowed: float = 1.0) -> Rows:
    """The clusters whose means score best: enough that most searches need no others."""
    count = min(len(centres), round(1.5 * (len(centres) / share_allowed) ** 0.5))
    return centres.argpartition(-count)[-count:]


def further_clusters(centres: Vectors, margins: Vectors, first: Rows, kth_best: float) -> Rows:
    """The clusters whose means fall short of the k-th best score by no more than their margins.

    When the best so far are poor, as under a filter that is far from the query or for a query unlike the
    data, that is most clusters. An easy search stops early.
    """
    wanted = centres + margins >= kth_best
    wanted[first] = False
    (further,) = wanted.nonzero()
    # A handful are not worth starting a second scan for, unless the results are still short.
    return further if 2 * len(further) > len(first) or kth_best == -np.inf else further[:0]


def exact_scores(fixed: FixedPoint, rows: Rows, query: Vectors) -> Vectors:
    if len(rows) > _EXACT_BLOCK:
        parts = np.array_split(rows, len(rows) // _EXACT_BLOCK + 1)
        return np.concatenate([exact_scores(fixed, part, query) for part in parts])
    scores = inner_products(fixed.take(rows, axis=0).astype(np.float32), query)
    scores /= FIXED_POINT
    return scores


def inner_products(vectors: Vectors, query: Vectors) -> Vectors:
    """On one thread: BLAS would share a large product out, and concurrent searches then fight for cores."""
    products: Vectors = (
        vectors.dot(query) if vectors.size < _BLAS_ON_ONE_THREAD else np.vecdot(vectors, query)
    )
    return products


def as_floats(fixed: FixedPoint) -> Vectors:
    return np.multiply(fixed, 1 / FIXED_POINT, dtype=np.float32)
