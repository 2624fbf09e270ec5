"""A tool's validated arguments, as a check for approval must see them."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_LISTS = (list, tuple, set, frozenset, deque)


def is_finite(value: Any) -> bool:
    """At any depth, defaults apart. NaN is neither above nor below a limit, so it would pass any check."""
    if isinstance(value, (float, Decimal)):
        return math.isfinite(value)
    return all(map(is_finite, _given_parts(value)))


def _given_parts(value: Any) -> Iterable[Any]:
    if isinstance(value, BaseModel):
        return [part for name, part in value if name in value.model_fields_set]
    if is_dataclass(value):
        parts = ((getattr(value, each.name, None), each.default) for each in fields(value))
        return [part for part, default in parts if part is not default]
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    return value if isinstance(value, _LISTS) else ()


def for_policy(arguments: dict[str, Any]) -> dict[str, Any]:
    """As in JSON, except that a Decimal stays a number."""
    typed = _ANY.dump_python(arguments, by_alias=True)
    return dict(_with_decimals(to_jsonable_python(typed), typed))


def _with_decimals(plain: Any, typed: Any) -> Any:
    if isinstance(typed, dict):
        return dict(zip(plain, map(_with_decimals, plain.values(), typed.values()), strict=True))
    if isinstance(typed, _LISTS):
        return list(map(_with_decimals, plain, typed))
    return typed if isinstance(typed, Decimal) else plain
