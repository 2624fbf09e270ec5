"""JSON that gives back exactly what was put in."""

import json
import math
from typing import Any

from ragkit.errors import InputError

loads = json.JSONDecoder().decode
# Not orjson, which refuses lone surrogates and large integers. ASCII, so that every database can hold it.
dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def checked(what: str, value: Any) -> str:
    """Its JSON, or an error that names the part that would not come back."""
    try:
        if loads(text := dumps(value)) == value:
            return text
    except (TypeError, ValueError, RecursionError):
        pass
    try:
        problem = _problem(value, "")
    except RecursionError:
        problem = " holds itself, or is nested too deep"
    raise InputError(f"{what}{problem or ' is not plain JSON'}, so it cannot be stored")


def _problem(value: Any, path: str) -> str | None:
    if isinstance(value, dict):
        if keys := [key for key in value if not isinstance(key, str)]:
            return f"{path} has the key {keys[0]!r}, which is not a string"
        return next(filter(None, (_problem(item, f"{path}[{key!r}]") for key, item in value.items())), None)
    if isinstance(value, list):
        return next(filter(None, (_problem(item, f"{path}[{at}]") for at, item in enumerate(value))), None)
    if isinstance(value, float) and not math.isfinite(value):
        return f"{path} is {value}"
    if value is None or isinstance(value, (str, int, float)):
        return None
    return f"{path} is a {type(value).__name__}, not a string, number, list or dict"
