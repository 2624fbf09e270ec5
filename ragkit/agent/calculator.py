"""A calculator that reads arithmetic, and runs no code."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from ragkit.agent.tools import Tool
from ragkit.errors import InputError

MAX_LENGTH, MAX_DIGITS = 2_000, 1_000
_TOO_LARGE = f"the result would have more than {MAX_DIGITS:,} digits"
_LIMIT = 10**MAX_DIGITS


def _power(base: Any, exponent: Any) -> Any:
    if abs(base) > 1 and exponent > MAX_DIGITS / math.log10(abs(base)):
        raise InputError(_TOO_LARGE)
    return base**exponent


def _factorial(number: int) -> int:
    if number > MAX_DIGITS:
        raise InputError(_TOO_LARGE)
    return math.factorial(number)


def _round(number: Any, digits: int = 0) -> Any:
    return round(number, max(-MAX_DIGITS, min(digits, MAX_DIGITS)))  # it works out 10 ** -digits


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_MATH = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "floor", "ceil")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _MATH},
    "abs": abs,
    "min": min,
    "max": max,
    "ln": math.log,
    "round": _round,
    "factorial": _factorial,
}
_CONSTANTS = {"pi": math.pi, "e": math.e}


class Calculator(Tool):
    name = "calculator"
    description = (
        "Work out a whole arithmetic expression, such as (2 + 3) * 4 ** 0.5. "
        f"It has + - * / // % **, pi, e, and {', '.join(_FUNCTIONS)}."
    )

    def run(self, expression: str) -> str:
        if len(expression) > MAX_LENGTH:
            raise InputError(f"an expression may be {MAX_LENGTH:,} characters long")
        source = " ".join(expression.split()).replace("^", "**").translate(str.maketrans("×÷−", "*/-"))
        try:
            value = _value(ast.parse(source, mode="eval").body)
        except InputError:
            raise
        except (SyntaxError, ArithmeticError, ValueError, TypeError, RecursionError, MemoryError) as error:
            raise InputError(f"the expression cannot be worked out: {error}") from None
        return f"{value:.15g}" if isinstance(value, float) else str(value)


def _value(node: ast.expr) -> int | float:
    value: Any
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            value = number
        case ast.Name(id=name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(node.operand))
        case ast.BinOp(op=op) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(node.left), _value(node.right))
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](*map(_value, node.args))
        case _:
            raise InputError(f"{ast.unparse(node)[:100]} is not arithmetic")
    if not isinstance(value, (int, float)):
        raise InputError("the result is not a real number")
    if not abs(value) < _LIMIT:
        raise InputError(_TOO_LARGE if isinstance(value, int) else "the result is too large")
    return value
