"""The text spelling: `page <= 20 and type in ["pdf", "md"]`. It is parsed, never evaluated."""

import json
import operator
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

from ragkit.errors import FilterError, FilterSyntaxError
from ragkit.filters.tree import MAX_DEPTH, And, F, Filter, Or
from ragkit.metadata import Scalar, instant

MAX_LENGTH = 4_000_000

_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<json>   "(?:[^"\\]++|\\.)*+" )
    | (?P<raw>    '(?:[^']++|'')*+' )
    | (?P<quoted> `(?:[^`]++|``)*+` )
    | (?P<date>   [0-9]{4}-[0-9]{2}-[0-9]{2} (?:[T\ ][0-9]{2}:[0-9:.Z+-]+)? )
    | (?P<number> [-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? (?![\w.-]) )
    | (?P<method> \.(?:any_of|all_of|exists)(?=\s*\() )
    | (?P<name>   [^\W\d](?:[\w-]|\.(?!(?:any_of|all_of|exists)\s*\())*+ )
    | (?P<symbol> [=!<>]=|[<>=()\[\],&|~] )
    | (?P<end>    \Z )
    | (?P<other>  . ))""",
    re.VERBOSE | re.DOTALL,
)
_COMPARISONS: dict[str, Callable[[F, Any], Filter]] = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": F.__lt__,
    "<=": F.__le__,
    ">": F.__gt__,
    ">=": F.__ge__,
}


def from_text(text: str) -> Filter:
    if len(text) > MAX_LENGTH:
        raise FilterError(f"a filter's text may be {MAX_LENGTH:,} characters long")
    return _Parser(text).parse()


class _Parser:
    """Recursive descent; `not` binds tighter than `and`, and `and` tighter than `or`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = _TOKEN.finditer(text)
        self.kind, self.token, self.position = "", "", 0
        self.advance()

    def advance(self) -> str:
        previous, found = self.token, next(self.tokens)
        self.kind = str(found.lastgroup)
        self.token, self.position = found[self.kind], found.start(self.kind)
        return previous

    def accept(self, *spellings: str) -> bool:
        if accepted := self.token.lower() in spellings:
            self.advance()
        return accepted

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            self.fail(f"expected {symbol!r}")

    def fail(self, problem: str) -> NoReturn:
        if self.kind == "other" and self.token in "\"'`":
            problem = "this quote is never closed"
        raise FilterSyntaxError(problem, self.text, self.position)

    def parse(self) -> Filter:
        where = self.disjunction(1)
        if self.kind != "end":
            self.fail("expected 'and', 'or' or the end")
        return where

    def disjunction(self, depth: int) -> Filter:
        parts = [self.conjunction(depth)]
        while self.accept("or", "|"):
            parts.append(self.conjunction(depth))
        return Or(tuple(parts)) if len(parts) > 1 else parts[0]

    def conjunction(self, depth: int) -> Filter:
        parts = [self.term(depth)]
        while self.accept("and", "&"):
            parts.append(self.term(depth))
        return And(tuple(parts)) if len(parts) > 1 else parts[0]

    def term(self, depth: int) -> Filter:
        if depth > MAX_DEPTH:
            self.fail(f"a filter may be nested {MAX_DEPTH} deep")
        if self.accept("not", "~"):
            return ~self.term(depth + 1)
        if self.accept("("):
            where = self.disjunction(depth + 1)
            self.expect(")")
            return where
        return self.condition()

    def condition(self) -> Filter:
        if self.kind not in ("name", "quoted") or self.token.lower() in ("and", "or", "in"):
            self.fail("expected a field name (put an unusual one in `backticks`)")
        field = F(_unquote(self.advance()) if self.kind == "quoted" else self.advance())
        if self.token in _COMPARISONS:
            return _COMPARISONS[self.advance()](field, self.value())
        if self.accept("in"):
            return field.any_of(self.values())
        if self.accept("not"):
            self.expect("in")
            return ~field.any_of(self.values())
        if self.kind != "method":
            self.fail("expected == != < <= > >=, in, not in, .all_of([...]) or .exists()")
        method = self.advance()
        self.expect("(")
        if method == ".exists":
            where = field.exists()
        else:
            where = (field.any_of if method == ".any_of" else field.all_of)(self.values())
        self.expect(")")
        return where

    def values(self) -> list[Scalar]:
        closing = ")" if self.token == "(" else "]"
        if not self.accept("[", "("):
            self.fail("expected a list such as [1, 2]")
        values = []
        while not self.accept(closing):
            values.append(self.value())
            if self.token != closing and not self.accept(","):
                self.fail(f"expected ',' or {closing!r}")
        return values

    def value(self) -> Scalar:
        value = self.literal()
        self.advance()
        return value

    def literal(self) -> Scalar:
        token, word = self.token, self.token.lower()
        if self.kind == "raw":
            return _unquote(token)
        if self.kind == "json":
            try:
                return str(json.loads(token, strict=False))
            except ValueError:
                self.fail("bad escape: double the backslash, or use 'single quotes', which have no escapes")
        if self.kind == "number":
            if len(token) > 400:
                self.fail("this number is too long")
            return int(token) if token.lstrip("+-").isdigit() else float(token)
        if self.kind == "date":
            return datetime.fromisoformat(token) if instant(token) is not None else self.fail("no such date")
        if word in ("true", "false"):
            return word == "true"
        if word in ("none", "null"):
            self.fail("nothing equals None: write `not field.exists()`")
        return self.fail('expected a value: a number, a date, true, false or "text in quotes"')


def _unquote(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])
