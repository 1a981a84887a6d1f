"""Which C type stands for the type that Python and NumPy 2 would give a result."""

from collections.abc import Sequence

from vdp_control.native.values import BOOL, DOUBLE, FLOAT, INT, KernelError, Value, replace

EXACT = 2**53
"""Integers up to this size are exact as float64."""


def promote(*values: Value, real: bool = False) -> list[Value]:
    """Cast the operands of one operation to their common type, a floating-point one if `real`."""
    types = {value.ctype for value in values}
    ctype = DOUBLE if real or DOUBLE in types else INT
    if FLOAT in types:
        wider = {value.weak for value in values if value.ctype in (INT, DOUBLE)}
        if None in wider and False not in wider:
            raise KernelError(
                "float32 meets a number that may be Python's or numpy's, which round differently: "
                "convert one with np.float32 or np.float64"
            )
        ctype = DOUBLE if False in wider else FLOAT
    weaks = {value.weak for value in values}
    weak = False if False in weaks else None if None in weaks else True
    return [replace(value.cast(ctype), weak=weak) for value in values]


def merge(values: Sequence[Value]) -> Value:
    """Return the type, as a value without code, of something that is any one of these scalars."""
    types, weaks = {value.ctype for value in values}, {value.weak for value in values}
    if any(value.shape for value in values):
        raise KernelError("a choice is between scalars, not arrays")
    if BOOL in types and len(types) > 1:
        raise KernelError("this is a bool on one path and a number on another: use int or bool")
    if FLOAT in types and all(value.ctype == FLOAT or value.fits_float32 for value in values):
        return Value("", FLOAT)
    weak = weaks.pop() if len(weaks) == 1 and FLOAT not in types else None
    if len(types) == 1:
        low, high = min(value.low for value in values), max(value.high for value in values)
        return Value("", types.pop(), weak=weak, low=low, high=high)
    if any(value.ctype == INT and not value.within(-EXACT, EXACT) for value in values):
        raise KernelError("this is an integer on one path and a float on another: use float")
    return Value("", DOUBLE, weak=weak)
