"""What kernels may use of Python, math and numpy, and what each becomes in C."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.values import BOOL, DOUBLE, FLOAT, INT

OPERATORS: dict[type[ast.AST], tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Is: ("is", operator.is_),
    ast.IsNot: ("is not", operator.is_not),
    ast.USub: ("-", operator.neg),
    ast.UAdd: ("+", operator.pos),
}

CASTS: dict[Any, str] = {int: INT, float: DOUBLE, bool: BOOL}
CASTS |= {np.int64: INT, np.float64: DOUBLE, np.float32: FLOAT}

_LIBM = "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2"
_LIBM += " log10 log1p sqrt cbrt pow hypot erf fabs floor ceil copysign nextafter fmin fmax"
_NUMPY_NAMES = {"pow": "power"} | {
    name: f"arc{name[1:]}" for name in _LIBM.split() if name[0] == "a"
}
LIBM: dict[Any, str] = {
    function: name
    for name in _LIBM.split()
    for function in (getattr(math, name, None), getattr(np, _NUMPY_NAMES.get(name, name), None))
    if function is not None
} | {np.abs: "fabs", abs: "fabs"}
BINARY_LIBM = ("atan2", "pow", "hypot", "copysign", "nextafter", "fmin", "fmax")

PREDICATES: dict[Any, str] = {
    getattr(module, name): name for module in (math, np) for name in ("isfinite", "isnan", "isinf")
}


def compiled() -> bool:
    """Tell a kernel how it runs: False as Python, and the constant True once translated."""
    return False


# The rest are kernels themselves, translated like any other.


def smaller(a: float, b: float) -> float:
    return b if b < a else a


def larger(a: float, b: float) -> float:
    return b if b > a else a


def copy(target: Array, source: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


def copy_back(target: Array, source: Array) -> None:
    for i in range(len(target) - 1, -1, -1):
        target[i] = source[i]


def fill(target: Array, value: float) -> None:
    for i in range(len(target)):
        target[i] = value
