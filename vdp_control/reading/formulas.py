"""Arithmetic as people type it, read into a flat program that any number type can run.

The text is never handed to Python: a small parser knows numbers, names, `+ - * / ^ **`,
brackets and calls of the usual functions, and nothing else.
"""

import math
import operator
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from vdp_control.errors import InputError, unknown_name

MAX_TOKENS = 20_000
MAX_DEPTH = 50

Functions: TypeAlias = Mapping[str, Callable[..., Any]]
Program: TypeAlias = tuple[float | str | tuple[str, int], ...]
"""Postfix order: a number, a name, or (operation, how many operands)."""

FUNCTIONS: dict[str, np.ufunc] = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": np.sign,
    "min": np.minimum,
    "max": np.maximum,
}
CONSTANTS = {"pi": math.pi, "π": math.pi}

_OPERATORS: Functions = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "neg": operator.neg,
}
_SYNONYMS = {"ln": "log", "fabs": "abs", "fmin": "min", "fmax": "max", "sgn": "sign"}
_SYNONYMS |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")}
_REWRITTEN: dict[str, tuple[int, Program]] = {  # name: its arguments, and what follows them
    "pow": (2, (("^", 2),)),
    "log2": (1, (("log", 1), math.log(2), ("/", 2))),
    "log10": (1, (("log", 1), math.log(10), ("/", 2))),
}
_CALLS = {name: (f.nin, ((name, f.nin),)) for name, f in FUNCTIONS.items()} | _REWRITTEN
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/"})
_SUPERSCRIPT = re.compile("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_NUMBER = re.compile(r"(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TOKEN = re.compile(rf"{_NUMBER.pattern}|\*\*|[-+*/^(),]|[^-+*/^(),\s]+")


@dataclass(frozen=True)
class Expression:
    """A formula, as it was written and as it is computed."""

    text: str
    program: Program

    @property
    def names(self) -> tuple[str, ...]:
        """The names that it reads, in order of first use."""
        return tuple(dict.fromkeys(item for item in self.program if isinstance(item, str)))

    def __call__(self, values: Mapping[str, Any], functions: Functions = FUNCTIONS) -> Any:
        """Compute it, as `evaluate` describes."""
        return evaluate(self, values, functions)


def is_name(text: str) -> bool:
    """Say whether `text` can name a quantity: letters of any alphabet, digits and `_`."""
    return unicodedata.normalize("NFKC", text).isidentifier() and _tokens(text) == [text]


def parse(text: str) -> Expression:
    """Read a formula. `-x^2` is `-(x^2)` and `a^b^c` is `a^(b^c)`, with `**` the same as `^`."""
    parser = _Parser(_tokens(text))
    parser.sum(0)
    if parser.token:
        raise parser.unexpected("an operator (a product is written with *)")
    return Expression(text, tuple(parser.program))


def evaluate(
    expression: Expression | str, values: Mapping[str, Any], functions: Functions = FUNCTIONS
) -> Any:
    """Compute a formula with any number type that has Python's arithmetic operators.

    `functions` implements the names in `FUNCTIONS` for that type, and may also replace the
    operators `+ - * / ^` and `neg`. Operations on plain numbers alone are done here, in float64,
    so the result can be a plain float. A whole-number exponent is passed on as an int.
    """
    if isinstance(expression, str):
        expression = parse(expression)
    stack: list[Any] = []
    with np.errstate(all="ignore"):
        for item in expression.program:
            if isinstance(item, tuple):
                name, count = item
                stack[-count:] = [_apply(name, stack[-count:], functions)]
            elif isinstance(item, float):
                stack.append(item)
            elif item in values:
                stack.append(values[item])
            elif item in CONSTANTS:
                stack.append(CONSTANTS[item])
            else:
                raise InputError(unknown_name("name", item, [*values, "pi"]))
    return stack[0]


def _apply(name: str, operands: list[Any], functions: Functions) -> Any:
    first, last = operands[0], operands[-1]
    if isinstance(first, float | int) and isinstance(last, float | int):
        return float((FUNCTIONS.get(name) or _OPERATORS[name])(*map(np.float64, operands)))
    if name == "^" and isinstance(last, float) and last.is_integer() and abs(last) <= 64:
        operands = [first, int(last)]
    if name in FUNCTIONS or name in functions:
        return functions[name](*operands)
    return _OPERATORS[name](*operands)


def _tokens(text: str) -> list[str]:
    text = _SUPERSCRIPT.sub(lambda power: f"^{unicodedata.normalize('NFKC', power[0])} ", text)
    return _TOKEN.findall(text.translate(_TYPOGRAPHY))


class _Parser:
    """Recursive descent, one method a level of precedence, writing postfix as it goes."""

    def __init__(self, tokens: list[str]) -> None:
        if len(tokens) > MAX_TOKENS:
            raise InputError(f"the formula has {len(tokens)} symbols; the limit is {MAX_TOKENS}")
        self.tokens = [*tokens, ""]
        self.at = 0
        self.program: list[float | str | tuple[str, int]] = []

    @property
    def token(self) -> str:
        return self.tokens[self.at]

    def take(self, *choices: str) -> str:
        """Step over the next token and return it if it is one of `choices`, else return ""."""
        if self.token not in choices:
            return ""
        self.at += 1
        return self.tokens[self.at - 1]

    def unexpected(self, wanted: str) -> InputError:
        before = " ".join(self.tokens[max(self.at - 5, 0) : self.at])[-60:]
        where = f"after {before!r}" if before else "at the start"
        found = repr(self.token[:60]) if self.token else "nothing"
        return InputError(f"found {found} {where}; expected {wanted}")

    def sum(self, depth: int) -> None:
        self.product(depth)
        while symbol := self.take("+", "-"):
            self.product(depth)
            self.program.append((symbol, 2))

    def product(self, depth: int) -> None:
        self.factor(depth)
        while symbol := self.take("*", "/"):
            self.factor(depth)
            self.program.append((symbol, 2))

    def factor(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"nested deeper than {MAX_DEPTH} levels; split it into definitions")
        if sign := self.take("+", "-"):
            self.factor(depth + 1)
            if sign == "-":
                self.program.append(("neg", 1))
            return
        self.atom(depth)
        if self.take("^", "**"):
            self.factor(depth + 1)
            self.program.append(("^", 2))

    def atom(self, depth: int) -> None:
        token = self.token
        if self.take("("):
            self.sum(depth + 1)
            self.close()
        elif _NUMBER.fullmatch(token):
            if math.isinf(float(token)):
                raise InputError(f"the number {token[:60]} is too large; the limit is 1.8e308")
            self.program.append(float(self.take(token)))
        elif is_name(token):
            self.take(token)
            if self.take("("):
                self.call(_SYNONYMS.get(token, token), depth + 1)
            else:
                self.program.append(token)
        else:
            raise self.unexpected("a number, a name or '('")

    def call(self, name: str, depth: int) -> None:
        if name not in _CALLS:
            complaint = unknown_name("function", name, _CALLS)
            raise InputError(f"{complaint}. A product is written with *, and a power with ^")
        count, (wanted, operations) = 1, _CALLS[name]
        self.sum(depth)
        while self.take(","):
            self.sum(depth)
            count += 1
        self.close()
        if count != wanted:
            raise InputError(f"{name} takes {wanted} argument(s), not {count}")
        self.program += operations

    def close(self) -> None:
        if not self.take(")"):
            raise self.unexpected("')' or an operator (a product is written with *)")
