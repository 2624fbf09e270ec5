"""Shadows as Chroma's metadata, and filters as its own. This is a stored format.

Chroma merges an upsert's metadata into the old, so a key may outlive its field. The list of tokens is always
replaced whole, and every use of another key is guarded by a token.
"""

from collections.abc import Callable
from typing import Any

from ragkit_stores.server.shadows import Shadow, Translator

Where = dict[str, Any]

_TOKENS = "tokens"
_OPERATORS = {"<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte"}
_FEW = 4
_WIDEST = 50  # SQLite nests a long chain of conditions, to at most 1,000


def keys_of(shadow: Shadow) -> dict[str, Any]:
    """A field with one value has a key too, since $in is far quicker than $or but takes no lists."""
    tokens, keys = list(map(_text, shadow.tokens)), {}
    for column, values in shadow.values.items():
        if len(values) == 1:
            keys[f"one_{_text(column)}"] = _text(next(iter(values)))
        else:
            tokens.append(_many(column))
    return {_TOKENS: tokens or [""], **keys, **shadow.bounds}


class ChromaFilter(Translator[Where]):
    def __init__(self, is_met: Callable[[Where], bool]) -> None:
        self._is_met = is_met

    def all_of(self, parts: list[Where]) -> Where:
        return joined("$and", parts)

    def any_of(self, parts: list[Where]) -> Where:
        return joined("$or", parts)

    def holds(self, tokens: list[int], wanted: bool) -> Where:
        return joined("$or" if wanted else "$and", [_has(_text(token), wanted) for token in tokens])

    def compare(self, bound: str, comparison: str, value: int) -> Where:
        return {bound: {_OPERATORS[comparison]: value}}

    def within(self, column: int, comparison: Where) -> Where:
        return self.all_of([self.holds([column], True), comparison])

    def equals(self, values: dict[int, set[int]], wanted: bool) -> Where:
        parts = []
        for column, tokens in values.items():
            if len(tokens) <= _FEW or self._is_met(_has(_many(column), True)):
                parts.append(self.holds(sorted(tokens), wanted))
                continue
            listed = {f"one_{_text(column)}": {"$in" if wanted else "$nin": list(map(_text, sorted(tokens)))}}
            guards = [self.holds([column], wanted), _has(_many(column), not wanted)]
            parts.append(joined("$and" if wanted else "$or", [*guards, listed]))
        return joined("$or" if wanted else "$and", parts)


def joined(operator: str, parts: list[Where]) -> Where:
    if len(parts) > _WIDEST:
        return joined(
            operator, [joined(operator, parts[at : at + _WIDEST]) for at in range(0, len(parts), _WIDEST)]
        )
    return parts[0] if len(parts) == 1 else {operator: parts}


def _has(token: str, wanted: bool) -> Where:
    return {_TOKENS: {"$contains" if wanted else "$not_contains": token}}


def _text(token: int) -> str:
    return f"{token % 2**64:x}"


def _many(column: int) -> str:
    return f"many_{_text(column)}"
