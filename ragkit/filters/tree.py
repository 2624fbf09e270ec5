"""The filter tree, and `F`, which builds it in Python. A node that exists is valid."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import ClassVar, Literal, NoReturn

from ragkit.errors import FilterError
from ragkit.filters.values import Reading, equality_reading
from ragkit.metadata import Scalar, instant, scalar_problem, text_problem

MAX_DEPTH = 64
MAX_CONDITIONS = 10_000
MAX_VALUES = 100_000

Comparison = Literal["<", "<=", ">", ">="]


class Filter:
    """An immutable condition on metadata. Join filters with `&`, `|` and `~`."""

    depth: ClassVar[int] = 1
    conditions: ClassVar[int] = 1

    def __and__(self, other: "Filter") -> "Filter":
        return And((self, other))

    def __or__(self, other: "Filter") -> "Filter":
        return Or((self, other))

    def __invert__(self) -> "Filter":
        return self.child if isinstance(self, Not) else Not(self)

    def __bool__(self) -> NoReturn:
        raise FilterError(
            "a filter has no truth value: use & | ~ rather than and, or, not; "
            "write 1 < x < 5 as (F('x') > 1) & (F('x') < 5)"
        )

    def _measure(self, children: tuple["Filter", ...]) -> None:
        depth = 1 + max([child.depth for child in children])
        conditions = sum([child.conditions for child in children])
        check_depth(depth)
        if conditions > MAX_CONDITIONS:
            raise FilterError(f"a filter may hold {MAX_CONDITIONS:,} conditions; use any_of for long lists")
        vars(self).update(depth=depth, conditions=conditions)


@dataclass(frozen=True)
class Condition(Filter):
    """A leaf: something asked of one field."""

    field: str

    def __post_init__(self) -> None:
        if not isinstance(self.field, str) or text_problem(self.field):
            raise FilterError(f"{self.field!r} is not a field name")


@dataclass(frozen=True)
class Exists(Condition):
    """The field has a value."""


@dataclass(frozen=True, eq=False)
class AnyOf(Condition):
    """One of the field's values equals one of `values`. Equality is this with one value."""

    values: tuple[Scalar, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.values) > MAX_VALUES:
            raise FilterError(f"the list for {self.field!r} has more than {MAX_VALUES:,} values")
        for value in self.values:
            _check_operand(self.field, value)

    @cached_property
    def readings(self) -> frozenset[Reading]:
        return frozenset(map(equality_reading, self.values))

    def __eq__(self, other: object) -> bool:
        # Python holds that True == 1, and filters do not.
        return isinstance(other, AnyOf) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        return self.field, tuple((isinstance(value, bool), value) for value in self.values)


@dataclass(frozen=True)
class Range(Condition):
    """One of the field's values is on that side of `bound`, a number or a date."""

    comparison: Comparison
    bound: Scalar

    def __post_init__(self) -> None:
        super().__post_init__()
        bound = self.bound
        _check_operand(self.field, bound)
        if isinstance(bound, bool) or (isinstance(bound, str) and instant(bound) is None):
            raise FilterError(
                f"{self.field} {self.comparison} {bound!r}: a range needs a number, or a date as YYYY-MM-DD"
            )


@dataclass(frozen=True)
class Not(Filter):
    child: Filter

    def __post_init__(self) -> None:
        self._measure((self.child,))


@dataclass(frozen=True)
class Junction(Filter):
    children: tuple[Filter, ...]

    def __post_init__(self) -> None:
        if not self.children:
            raise FilterError(f"an empty {type(self).__name__.lower()} is not a filter")
        # Flattened, so that a long chain of & or | does not count as nesting.
        flat: list[Filter] = []
        for child in self.children:
            if not isinstance(child, Filter):
                _missing_parentheses()
            flat += child.children if isinstance(child, type(self)) else [child]
        vars(self)["children"] = tuple(flat)
        self._measure(self.children)


class And(Junction):
    """Every child matches."""


class Or(Junction):
    """At least one child matches."""


def every(filters: Iterable[Filter | None]) -> Filter | None:
    """The filters joined by and, leaving out None. None if there are none."""
    given = [item for item in filters if item is not None]
    return And(tuple(given)) if len(given) > 1 else given[0] if given else None


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise FilterError(f"a filter may be nested {MAX_DEPTH} deep")


def _check_operand(field: str, value: object) -> None:
    if type(value) is str and not text_problem(value):
        return
    if value is None:
        raise FilterError(f"{field!r} cannot be compared with None: ask whether it exists instead")
    if not isinstance(value, (str, int, float, date)):
        raise FilterError(
            f"{field!r} cannot be compared with a {type(value).__name__}: "
            "give one string, number, boolean or date, or use any_of, $in or in for a list"
        )
    if problem := scalar_problem(value):
        raise FilterError(f"the value for {field!r} {problem}")


def _missing_parentheses(*_: object) -> NoReturn:
    raise FilterError("& | ~ join whole conditions, each in parentheses: (F('a') == 1) & (F('b') == 2)")


class F:
    """A metadata field, to be compared: `F("year") >= 2020`. Dots reach into nested dicts."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"F({self.name!r})"

    def __eq__(self, value: Scalar) -> Filter:  # type: ignore[override]
        return AnyOf(self.name, (value,))

    def __ne__(self, value: Scalar) -> Filter:  # type: ignore[override]
        return ~(self == value)

    def __lt__(self, bound: Scalar) -> Filter:
        return Range(self.name, "<", bound)

    def __le__(self, bound: Scalar) -> Filter:
        return Range(self.name, "<=", bound)

    def __gt__(self, bound: Scalar) -> Filter:
        return Range(self.name, ">", bound)

    def __ge__(self, bound: Scalar) -> Filter:
        return Range(self.name, ">=", bound)

    def any_of(self, values: Iterable[Scalar]) -> Filter:
        """The field equals, or its list holds, one of the values. An empty list matches nothing."""
        return AnyOf(self.name, self._listed(values))

    def all_of(self, values: Iterable[Scalar]) -> Filter:
        """The field's list holds all of the values."""
        where = every(self == value for value in self._listed(values))
        if where is None:
            raise FilterError(f"all_of for {self.name!r} needs at least one value")
        return where

    def exists(self) -> Filter:
        """The field is there, and is neither None nor an empty list."""
        return Exists(self.name)

    def _listed(self, values: Iterable[Scalar]) -> tuple[Scalar, ...]:
        if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
            raise FilterError(f"{self.name!r} needs a list of values here, not {values!r}")
        return tuple(values)

    __and__ = __rand__ = __or__ = __ror__ = __invert__ = __bool__ = _missing_parentheses
