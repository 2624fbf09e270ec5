"""Rows with scores."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragkit_stores.local.bitmaps import Rows

Scored = list[tuple[int, float]]

_SCORE = itemgetter(1)


def top(rows: Rows, scores: NDArray[np.floating[Any]], k: int) -> Scored:
    """The best `k`, in order. Of equal scores the earlier comes first."""
    if len(scores) > 4 * k + 100:
        (kept,) = (scores >= np.partition(scores, -k)[-k]).nonzero()
        rows, scores = rows.take(kept), scores.take(kept)
    order = (-scores).argsort(0, "stable")[:k]
    return list(zip(rows[order].tolist(), scores[order].tolist(), strict=True))


def best(scored: Iterable[tuple[int, float]], k: int) -> Scored:
    """Likewise, for so few that Python is quicker than NumPy."""
    return sorted(scored, key=_SCORE, reverse=True)[:k]
