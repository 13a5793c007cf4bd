"""The expressions inside a formula's terms. They are interpreted from a fixed list, and never run as Python."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxchoice.errors import InputError

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    **_COMPARISONS,
}

# A number, a column's name, or a function followed by its arguments.
Expression = float | str | tuple[Any, ...]


@dataclass(frozen=True)
class Factor:
    """One of the things that a term multiplies.

    Attributes:
        label: as it appears in the coefficients' names.
        categorical: whether `C(...)` asks for levels.
        alternatives: those that `on(...)` limits it to, if any.
    """

    label: str
    expression: Expression
    categorical: bool = False
    alternatives: tuple[str, ...] = ()

    @classmethod
    def parse(cls, source: str) -> Self:
        quoted_names: dict[str, str] = {}

        def stand_in(match: re.Match[str]) -> str:
            quoted_names[name := f"_column_{len(quoted_names)}_"] = match[1]
            return name

        try:
            node = ast.parse(re.sub(r"`([^`]*)`", stand_in, source), mode="eval").body
            alternatives: tuple[str, ...] = ()
            match node:
                case ast.Call(ast.Name("on"), [inner, *names], []) if names:
                    node, alternatives = inner, tuple(map(_label, names))
            match node:
                case ast.Call(ast.Name("C"), [ast.Name(name)], []):
                    return cls(source, quoted_names.get(name, name), True, alternatives)
            return cls(source, _compile(node, quoted_names), False, alternatives)
        except (SyntaxError, RecursionError, OverflowError):
            raise InputError(
                f"the term {source} is not allowed. A term may use columns, numbers, arithmetic, comparisons and the"
                f" functions {', '.join(_FUNCTIONS)}, within C(column) or on(..., 'alternative'); put a column name"
                " with spaces or dots in `backticks`"
            ) from None

    @property
    def columns(self) -> list[str]:
        return _columns(self.expression)

    def compares(self, column: str) -> bool:
        """Whether `column` enters a comparison."""

        def within(expression: Expression) -> bool:
            if not isinstance(expression, tuple):
                return False
            if expression[0] in _COMPARISONS.values():
                return column in _columns(expression)
            return any(map(within, expression[1:]))

        return within(self.expression)

    def evaluate(self, read: Callable[[str], np.ndarray]) -> Any:
        """The value, given a way to `read` a column as numbers. It may hold NaN or infinity."""

        def value(expression: Expression) -> Any:
            if isinstance(expression, tuple):
                arguments = [value(argument) for argument in expression[1:]]
                # A comparison would hide a NaN.
                return np.where(np.isnan(sum(map(np.abs, arguments))), np.nan, expression[0](*arguments))
            return read(expression) if isinstance(expression, str) else expression

        with np.errstate(all="ignore"):
            return value(self.expression)


def _columns(expression: Expression) -> list[str]:
    if isinstance(expression, tuple):
        return [name for argument in expression[1:] for name in _columns(argument)]
    return [expression] if isinstance(expression, str) else []


def _label(node: ast.expr) -> str:
    match node:
        case ast.Name(name) | ast.Constant(str(name) | int(name)):
            return str(name)
    raise SyntaxError


def _compile(node: ast.expr, quoted_names: dict[str, str]) -> Expression:
    function: Callable[..., Any] | None
    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.Name(name):
            return quoted_names.get(name, name)
        case ast.UnaryOp(operator, operand):
            function, arguments = _OPERATORS.get(type(operator)), [operand]
        case ast.BinOp(left, binary, right) | ast.Compare(left, [binary], [right]):
            function, arguments = _OPERATORS.get(type(binary)), [left, right]
        case ast.Call(ast.Name(name), [operand], []):
            function, arguments = _FUNCTIONS.get(name), [operand]
        case _:
            function = None
    if function is None:
        raise SyntaxError
    return (function, *(_compile(argument, quoted_names) for argument in arguments))
