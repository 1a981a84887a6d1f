"""Python's operators and numeric functions on scalars, as C with the same meaning.

Every integer carries bounds. Where they do not rule out an overflow, or an operand that Python
refuses, the C checks for it.
"""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from vdp_control.native import intrinsics
from vdp_control.native.frame import Frame
from vdp_control.native.intrinsics import BINARY_LIBM, CASTS, LIBM, PREDICATES
from vdp_control.native.promotion import EXACT, merge, promote
from vdp_control.native.values import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    INT_MAX,
    INT_MIN,
    KernelError,
    Value,
    literal,
    replace,
)

_RING = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_TOO_LARGE = "an integer does not fit in 64 bits"


def negate(frame: Frame, a: Value) -> Value:
    """Translate `-a`."""
    if a.ctype == BOOL:
        raise KernelError("numpy cannot negate a bool: convert it with int")
    if a.ctype == INT:
        return binary(frame, "-", literal(0), a)
    return replace(a.cast(a.ctype), code=f"(-{a.code})")


def binary(frame: Frame, symbol: str, a: Value, b: Value) -> Value:
    """Translate an arithmetic or bitwise operator, or a comparison."""
    if symbol in ("<", "<=", ">", ">=", "==", "!="):
        return _compare(symbol, a, b)
    logical = a.ctype == b.ctype == BOOL
    if logical and symbol not in ("&", "|", "^"):
        raise KernelError(f"numpy and Python disagree on bool {symbol} bool: convert with int")
    if symbol == "**" and {a.ctype, b.ctype} <= {BOOL, INT}:
        raise KernelError("** takes a float: multiply integers, or convert one with float")
    a, b = promote(a, b, real=symbol in ("/", "**"))
    if symbol == "**":
        return _libm("pow", [a, b])
    if a.ctype == INT:
        result = replace(_integer(frame, symbol, a, b), weak=a.weak)
        return result.cast(BOOL) if logical else result
    if symbol not in (*_RING, "/"):
        raise KernelError(f"{symbol} takes integers")
    if a.ctype == FLOAT and symbol == "+":
        # Fused here, not by the compiler, so that a network rounds alike wherever it is built.
        for product, addend in ((b, a), (a, b)):
            if product.code == f"({' * '.join(product.factors)})":
                fused = f"MULTIPLY_ADD({', '.join(product.factors)}, {addend.code})"
                return Value(fused, FLOAT, weak=a.weak)
    factors = (a.code, b.code) if symbol == "*" else ()
    return Value(f"({a.code} {symbol} {b.code})", a.ctype, weak=a.weak, factors=factors)


def _compare(symbol: str, a: Value, b: Value) -> Value:
    n = a if a.ctype == INT else b
    mixed = {a.ctype, b.ctype} == {INT, DOUBLE} and False not in (a.weak, b.weak)
    if mixed and not n.within(-EXACT, EXACT):
        raise KernelError("C would round an integer to compare it with a float: use float")
    a, b = promote(a, b)
    return Value(f"({a.code} {symbol} {b.code})", BOOL, weak=a.weak)


def _integer(frame: Frame, symbol: str, a: Value, b: Value) -> Value:
    if symbol in _RING:
        return _ring(frame, symbol, a, b)
    if symbol in ("//", "%"):
        return _divide(frame, symbol, a, b)
    if symbol in ("<<", ">>"):
        return _shift(frame, symbol, a, b)
    result = Value(f"({a.code} {symbol} {b.code})", INT)
    if symbol == "&" and max(a.low, b.low) >= 0:
        return replace(result, low=0, high=min(x.high for x in (a, b) if x.low >= 0))
    if min(a.low, b.low) >= 0:
        return replace(result, low=0, high=2 ** max(a.high, b.high).bit_length() - 1)
    return result


def _ring(frame: Frame, symbol: str, a: Value, b: Value) -> Value:
    """Add, subtract or multiply."""
    corners = [_RING[symbol](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    result = Value(f"({a.code} {symbol} {b.code})", INT, low=min(corners), high=max(corners))
    if result.within(INT_MIN, INT_MAX):
        return result
    low, high = (min(max(bound, INT_MIN), INT_MAX) for bound in (result.low, result.high))
    result = frame.declare("t", replace(result, low=low, high=high))
    overflows = f"{_RING[symbol].__name__.upper()}_OVERFLOWS({a.code}, {b.code}, &{result.code})"
    frame.require(f"!{overflows}", OverflowError, _TOO_LARGE)
    return result


def _divide(frame: Frame, symbol: str, a: Value, b: Value) -> Value:
    """Take a quotient or a remainder. C rounds towards zero, and Python down."""
    if a.low >= 0 and b.low > 0:
        high = b.high - 1 if symbol == "%" else a.high // b.low
        return Value(f"({a.code} {symbol[0]} {b.code})", INT, low=0, high=high)
    a, b = frame.brief(a), frame.brief(b)
    x, y = a.code, b.code
    if b.low <= 0 <= b.high:
        frame.require(f"{y} != 0", ZeroDivisionError, "an integer is divided by zero")
    if a.low == INT_MIN and b.low <= -1 <= b.high:
        frame.require(f"{x} != INT64_MIN || {y} != -1", OverflowError, _TOO_LARGE)
    rounded_up = f"({x} % {y} != 0 && ({x} < 0) != ({y} < 0))"
    if symbol == "//":
        return Value(f"({x} / {y} - {rounded_up})", INT)
    low, high = min(b.low + 1, 0), max(b.high - 1, 0)
    return Value(f"({x} % {y} + ({rounded_up} ? {y} : 0))", INT, low=low, high=high)


def _shift(frame: Frame, symbol: str, a: Value, count: Value) -> Value:
    count = frame.brief(count)
    n = count.code
    if count.low < 0:
        frame.require(f"{n} >= 0", ValueError, "a shift's count is negative")
    if symbol == ">>":
        n = n if count.high < 64 else f"({n} < 63 ? {n} : 63)"
        least = min(max(count.low, 0), 63)
        low, high = min(a.low >> least, 0), max(a.high >> least, 0)
        return Value(f"({a.code} >> {n})", INT, low=low, high=high)
    if count.high > 62:
        frame.require(f"{n} <= 62", OverflowError, _TOO_LARGE)
    return _ring(frame, "*", a, Value(f"(1LL << {n})", INT, low=1, high=2 ** _clip(count.high)))


def _clip(count: int) -> int:
    return min(max(count, 0), 62)


def convert(frame: Frame, value: Value, ctype: str) -> Value:
    """Convert a scalar as `int`, `float` or a store in an array does."""
    if ctype == INT and value.ctype in (FLOAT, DOUBLE):
        value = frame.brief(value.cast(DOUBLE))
        fits = f"{value.code} >= -0x1p63 && {value.code} < 0x1p63"
        frame.require(fits, OverflowError, "a float has no 64-bit integer")
    return value.cast(ctype)


def apply(frame: Frame, function: Any, args: list[Value]) -> Value:
    """Translate `min`, `max`, `abs`, a conversion, or a scalar function of math or numpy."""
    name = function.__name__
    if any(arg.shape for arg in args):
        raise KernelError(f"{name} takes scalars: loop over the array")
    if function in (min, max) and len(args) > 1:
        return reduce(lambda a, b: _extreme(frame, function, a, b), args)
    if len(args) != (2 if LIBM.get(function) in BINARY_LIBM or function in (min, max) else 1):
        raise KernelError(f"{name} cannot take {len(args)} arguments in a kernel")
    a, of_numpy = args[0], vars(np).get(name) is function
    if function in CASTS:
        return replace(convert(frame, a, CASTS[function]), weak=not of_numpy)
    if function in PREDICATES:
        a = a.cast(FLOAT if a.ctype == FLOAT else DOUBLE)
        return Value(f"(!!{PREDICATES[function]}({a.code}))", BOOL, weak=not of_numpy)
    if function in (math.floor, math.ceil):
        if a.ctype == INT and not a.within(-EXACT, EXACT):
            raise KernelError(f"{name} takes a float")
        return convert(frame, replace(_libm(name, [a.cast(DOUBLE)]), weak=True), INT)
    if function in (abs, np.abs) and a.ctype == INT:
        a = frame.brief(a)
        size = _extreme(frame, max, a, negate(frame, a))
        return replace(size, low=0, weak=False if of_numpy else a.weak)
    if function is not abs and not of_numpy:
        return replace(_libm(LIBM[function], [arg.cast(DOUBLE) for arg in args]), weak=True)
    if {arg.ctype for arg in args} <= {BOOL, INT}:
        raise KernelError(f"{name} takes a float here: convert with float")
    result = _libm(LIBM[function], promote(*args))
    return replace(result, weak=False) if of_numpy else result


def _extreme(frame: Frame, function: Any, a: Value, b: Value) -> Value:
    """Take `min` or `max` as Python does: a NaN is kept only if it comes first."""
    result = merge([a, b])
    pick = intrinsics.smaller if function is min else intrinsics.larger
    operands = (Value(x.cast(result.ctype).code, result.ctype) for x in (a, b))
    result = replace(result, code=frame.unit.call(pick, *operands).code)
    if result.ctype != INT:
        return result
    return replace(result, low=function(a.low, b.low), high=function(a.high, b.high))


def _libm(name: str, args: list[Value]) -> Value:
    suffix = "f" if args[0].ctype == FLOAT else ""
    code = f"{name}{suffix}({', '.join(arg.code for arg in args)})"
    return Value(code, args[0].ctype, weak=args[0].weak)
