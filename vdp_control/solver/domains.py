"""The formulas' functions, extended so that they and their derivatives are always finite.

A plant at rest often sits exactly where a derivative is infinite or 0/0, as an empty tank does in
`sqrt`, and a noisy reading can lie just beyond. There each function keeps its value at the edge of
its domain, with a derivative of 0. Everywhere else it is unchanged.
"""

import math
from typing import Any

import casadi as ca

from vdp_control.problem.maths import SYMBOLIC_FUNCTIONS
from vdp_control.reading.formulas import Functions

ORIGIN = 1e-9
"""A point nearer to 0 than this has no bearing: only rounding would set it."""


def _sqrt(a: ca.SX) -> ca.SX:
    outside = a <= 0
    return ca.sqrt(a * (1 - outside) + outside) * (1 - outside)


def _power(a: Any, exponent: Any) -> Any:
    if isinstance(exponent, int) or not isinstance(a, ca.SX):
        return a**exponent
    outside = (a <= 0) * (exponent != ca.floor(exponent))
    return (a * (1 - outside) + outside) ** exponent * (1 - outside)


def _asin(a: ca.SX) -> ca.SX:
    inside = ca.fabs(a) < 1
    return ca.asin(a * inside) + (1 - inside) * ca.sign(a) * (math.pi / 2)


def _atan2(y: Any, x: Any) -> ca.SX:
    at_origin = x * x + y * y <= ORIGIN**2
    return ca.atan2(y * (1 - at_origin), x + at_origin)


FINITE_FUNCTIONS: Functions = {
    **SYMBOLIC_FUNCTIONS,
    "sqrt": _sqrt,
    "^": _power,
    "asin": _asin,
    "acos": lambda a: math.pi / 2 - _asin(a),
    "atan2": _atan2,
}
