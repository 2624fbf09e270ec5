"""The constants and the weights of BM25, which every store ranks keywords by."""

import math
from typing import Any

K1, B = 1.5, 0.75


def rarity(holding: int, size: int) -> float:
    """Of a term that is in `holding` of `size` records."""
    return math.log(1 + (size - holding + 0.5) / (holding + 0.5))


def saturated(count: Any, relative_length: Any) -> Any:
    """The weight of a term's count in a record. It takes numbers or arrays."""
    return count / (count + K1 * (1 - B + B * relative_length))
