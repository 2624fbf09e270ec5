"""Metadata: which values it may hold, how it is stored without loss, and how filters see it."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import orjson

from ragkit.errors import InputError

__all__ = [
    "Metadata",
    "Scalar",
    "decode",
    "encode",
    "instant",
    "leaves",
    "scalar_problem",
    "storable",
    "text_problem",
]

Metadata = dict[str, Any]
Scalar = str | int | float | bool | date

MAX_DEPTH = 32
MAX_INTEGER = 2**53  # past this, engines that hold numbers as doubles round them

_DATE_TAG = "\0"  # no key of the user's can be mistaken for it, since NUL is refused
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?", re.ASCII)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def text_problem(text: str) -> str | None:
    """Why no store could hold `text`, or None."""
    if text.isascii() and "\0" not in text:
        return None
    found = _UNSTORABLE.search(text)
    return found and (
        "holds a NUL character" if found[0] == "\0" else "holds a lone surrogate, which is not text"
    )


def storable(text: str) -> str:
    """`text` with a space for each character that no store could hold, so that offsets stay the same."""
    return _UNSTORABLE.sub(" ", text) if text_problem(text) else text


def scalar_problem(value: object) -> str | None:
    """Why `value` would not come back from every store as it was written, or None."""
    if isinstance(value, str):
        return text_problem(value)
    if isinstance(value, int):
        return None if -MAX_INTEGER <= value <= MAX_INTEGER else "is an integer beyond 2^53; use a string"
    if isinstance(value, float):
        return None if math.isfinite(value) else f"is {value} (NaN and infinity cannot be stored)"
    if isinstance(value, date):
        return None if value == value else "is not a valid date"  # pandas' NaT is a datetime
    return f"has type {type(value).__name__}; use str, int, float, bool, date, datetime, list or dict"


def encode(metadata: Mapping[str, Any]) -> bytes:
    """JSON that `decode` turns back into `metadata`. Refuses, by name, what would not come back."""
    if not isinstance(metadata, Mapping):
        raise InputError(f"metadata must be a dict, not {type(metadata).__name__}")
    with suppress(TypeError):  # most metadata is plain JSON, and a round trip proves that sooner than a walk
        data = orjson.dumps(metadata, option=orjson.OPT_STRICT_INTEGER)
        shallow = data.count(b"{") + data.count(b"[") <= MAX_DEPTH
        if shallow and b"\\u0000" not in data and orjson.loads(data) == metadata:
            return data
    return orjson.dumps(_to_json(metadata, "", 0))


def decode(data: bytes | str) -> Any:
    """What `encode` was given, or any JSON that holds such metadata."""
    metadata = orjson.loads(data)
    tagged = "\\u0000" in data if isinstance(data, str) else b"\\u0000" in data
    return _revive_dates(metadata) if tagged else metadata


def _to_json(value: Any, path: str, depth: int) -> Any:
    if isinstance(value, (str, int, float, date)) and not scalar_problem(value):
        if isinstance(value, date):
            return {_DATE_TAG: value.isoformat()}
        return float(value) if isinstance(value, float) else value
    if value is None:
        return None
    if depth > MAX_DEPTH:
        raise InputError(f"metadata {path[1:]!r} is nested more than {MAX_DEPTH} deep")
    if isinstance(value, list):
        return [_to_json(item, path, depth + 1) for item in value]
    if not isinstance(value, Mapping):
        raise InputError(f"metadata {path[1:]!r} {scalar_problem(value)}")
    plain = {}
    for key, item in value.items():
        if problem := (text_problem(key) if type(key) is str else "is not a plain string"):
            raise InputError(f"metadata key {key!r} {problem}")
        plain[key] = _to_json(item, f"{path}.{key}", depth + 1)
    return plain


def _revive_dates(value: Any) -> Any:
    if isinstance(value, list):
        return [_revive_dates(item) for item in value]
    if not isinstance(value, dict):
        return value
    if (text := value.get(_DATE_TAG)) is not None:
        return datetime.fromisoformat(text) if "T" in text else date.fromisoformat(text)
    return {key: _revive_dates(item) for key, item in value.items()}


def leaves(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every (dotted field name, value) that is present, with lists opened up.

    A nested dict is a value too, so that its own name exists.
    """
    pending = [(prefix + key, value) for key, value in metadata.items()]
    for field, value in pending:
        if isinstance(value, list):
            pending.extend([(field, item) for item in value])
        elif value is not None:
            yield field, value
            if isinstance(value, dict):
                yield from leaves(value, field + ".")


def instant(value: object) -> int | None:
    """Microseconds since 1970 in UTC, if `value` is a date, a datetime or a string that is wholly one."""
    if isinstance(value, str):
        if not _DATE.fullmatch(value):
            return None
        try:
            value = datetime.fromisoformat(value)
        except ValueError:  # the shape of a date, but no such day
            return None
    if not isinstance(value, date):
        return None
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if moment.utcoffset() is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // _MICROSECOND
