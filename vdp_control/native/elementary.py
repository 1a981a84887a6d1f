"""Sine, cosine and arctangent without a branch or a call, so that they run in vector lanes.

Each is a Taylor series on a reduced argument, and is within 1e-15 of libm's. For a sine or cosine
the error grows in proportion to the angle beyond a million radians.
"""

import math
from collections.abc import Callable, Sequence

import casadi as ca

_PI_PARTS = (*map(float.fromhex, ["0x1.921fb544p+1", "0x1.0b4611a6p-33"]), 4.044532497591901e-21)
"""Their sum is π. The first two are so short that their multiples are exact."""


def _series(coefficients: Sequence[float], x: ca.SX) -> ca.SX:
    """Sum a polynomial in pairs (Estrin's scheme), which keeps the chain of operations short."""
    terms = list(map(ca.SX, coefficients))
    while len(terms) > 1:
        pairs = [a + b * x for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def _half_turns(x: ca.SX) -> tuple[ca.SX, ca.SX]:
    """Return what is left of an angle within ±π/2, and -1 if its half turns are odd, else 1."""
    turns = ca.floor(x * (1 / math.pi) + 0.5)
    for part in _PI_PARTS:
        x = x - turns * part
    return x, 1 - 2 * turns + 4 * ca.floor(turns * 0.5)


def sin(x: ca.SX) -> ca.SX:
    r, sign = _half_turns(x)
    return sign * r * _series([(-1) ** k / math.factorial(2 * k + 1) for k in range(11)], r * r)


def cos(x: ca.SX) -> ca.SX:
    r, sign = _half_turns(x)
    return sign * _series([(-1) ** k / math.factorial(2 * k) for k in range(11)], r * r)


def atan(x: ca.SX) -> ca.SX:
    """Turn the point (1, |x|) by 0, 45 or 90 degrees, to within 22.5 of the axis."""
    size = ca.fabs(x)
    steep, flat = size > math.tan(3 * math.pi / 8), size <= math.tan(math.pi / 8)
    size = ca.if_else(size > 1e150, 1e150, size)
    t = ((1 - steep) * size - (1 - flat)) / ((1 - steep) + (1 - flat) * size)
    turned = (1 - flat + steep) * (math.pi / 4)
    return ca.copysign(turned + t * _series([(-1) ** k / (2 * k + 1) for k in range(19)], t * t), x)


IN_LANES: dict[int, Callable[[ca.SX], ca.SX]] = {ca.OP_SIN: sin, ca.OP_COS: cos, ca.OP_ATAN: atan}
