"""Which clusters a search scans. Training replays the same rule to calibrate it."""

from ragkit.records import Vectors
from ragkit_stores.local.bitmaps import Rows

FIXED_POINT = 32767  # large segments hold unit vectors as int16: half the memory, and scores within 0.0001


def first_clusters(centres: Vectors) -> Rows:
    """The few clusters whose means score best."""
    count = min(len(centres), max(4, round(len(centres) ** 0.5 * 0.7)))
    return centres.argpartition(-count)[-count:]


def shortfall(kth_best: float, centres: Vectors, spreads: Vectors) -> Vectors:
    """How far above its cluster's mean a vector must score to enter the results, in the cluster's spreads.

    It is small everywhere when the best so far are poor, as under a filter that is far from the query or for
    a query unlike the data. Such a search scans widely, and an easy one stops early.
    """
    return (kth_best - centres) / spreads  # type: ignore[return-value]
