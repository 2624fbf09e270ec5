"""What a value is compared as."""

from datetime import date
from functools import lru_cache
from typing import Any, Literal

from ragkit.metadata import Scalar, instant

ValueType = Literal["boolean", "number", "string", "date"]
Reading = tuple[ValueType, Any]


def readings(stored: object) -> list[Reading]:
    """What a stored value can be compared as. A date is both its text and its instant."""
    if isinstance(stored, str):
        moment = instant(stored)
        return [("string", stored)] if moment is None else [("string", stored), ("date", moment)]
    if isinstance(stored, (int, float)):
        return [("boolean" if isinstance(stored, bool) else "number", stored)]
    if isinstance(stored, date):
        return [("string", stored.isoformat()), ("date", instant(stored))]
    return []


def equality_reading(operand: Scalar) -> Reading:
    """What an operand of equality is compared as: a string is always text."""
    return ("string", operand) if isinstance(operand, str) else readings(operand)[-1]


@lru_cache(256)  # a store may ask for each of its segments
def range_reading(bound: Scalar) -> Reading:
    """What the bound of a range is compared as: a string is an instant."""
    return readings(bound)[-1]
