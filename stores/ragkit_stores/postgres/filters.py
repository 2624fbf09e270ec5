"""Filters as SQL. Only integers and hexadecimal names reach it, never a user's text."""

from ragkit import Filter
from ragkit_stores.server.shadows import Translator

_SHORT_LIST = 8


class _Sql(Translator[str]):
    def all_of(self, parts: list[str]) -> str:
        return f"({' AND '.join(parts)})"

    def any_of(self, parts: list[str]) -> str:
        return f"({' OR '.join(parts)})"

    def holds(self, tokens: list[int], wanted: bool) -> str:
        listed = f"'{{{','.join(map(str, tokens))}}}'::int8[]"
        if wanted:
            # The planner adds up a guess for each value, and would compare every row with a long list.
            return f"tokens && (SELECT {listed})" if len(tokens) > _SHORT_LIST else f"tokens && {listed}"
        if len(tokens) > 64:  # && would compare every pair, where ANY builds a hash table
            return f"NOT EXISTS (SELECT FROM unnest(tokens) token WHERE token = ANY({listed}))"
        return f"NOT tokens && {listed}"

    def compare(self, bound: str, comparison: str, value: int) -> str:
        return f"{bound_value(bound)} {comparison} {value}"


def bound_value(name: str) -> str:
    return f"(bounds->'{name}')::int8"


def condition(where: Filter | None) -> str:
    return str(_Sql().translate(where))


def has_long_list(condition: str) -> bool:
    """If so, the planner cannot tell how many rows match."""
    return "(SELECT" in condition
