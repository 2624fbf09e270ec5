"""Rows with scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragkit_stores.local.bitmaps import Rows

Scores = NDArray[np.floating[Any]]
Scored = tuple[Rows, Scores]


def top(rows: Rows, scores: Scores, k: int) -> Scored:
    """The best `k`, in order. Of equal scores the earlier comes first."""
    if len(scores) > 4 * k + 100:
        (kept,) = (scores >= np.partition(scores, -k)[-k]).nonzero()
        rows, scores = rows.take(kept), scores.take(kept)
    order = (-scores).argsort(kind="stable")[:k]
    return rows.take(order), scores.take(order)
