"""Functions of one affine form.

A smooth f is replaced by the parabola through its values at the three Chebyshev nodes of the
form's range. Over a range of radius r, that is wrong by at most max|f'''|·r³/24.
"""

import math
from enum import IntEnum

from vdp_control.proof.affine import ROUNDING, AffineForms

NODE = math.sqrt(3) / 2
LARGEST_EXPONENT = 100.0


class Kind(IntEnum):
    """What makes a row of forms."""

    SUM = 0
    PRODUCT = 1
    RELU = 2
    TANH = 3
    ATAN = 4
    EXP = 5
    LOG = 6
    SQRT = 7
    RECIPROCAL = 8
    SIN = 9
    COS = 10


def apply(forms: AffineForms, out: int, kind: int, x: int) -> bool:
    """Set out = f(x), or return False if x may leave the domain of f."""
    c, r = forms.c[x], forms.radius[x]
    low, high = c - r, c + r
    if kind == Kind.RELU:
        slope = 1.0 if low >= 0 else 0.0 if high <= 0 else high / (high - low)
        gap = max(-slope * low, (1 - slope) * high, 0.0)  # relu(x) - slope·x lies in [0, gap]
        forms.linear(out, x, slope * c + gap / 2, slope, gap / 2)
        return True
    if not _defined(kind, low, high):
        return False

    d = NODE * r
    left, middle, right = _value(kind, c - d), _value(kind, c), _value(kind, c + d)
    # The allowance covers an error of 1,000 units in the last place in each value, and the nodes'
    # own rounding, which moves f by 2⁻⁵³·|x·f'(x)|: at most 100·|f|, or for these three `stray`.
    stray = 1.0 if kind == Kind.LOG else abs(c) + r if kind >= Kind.SIN else 0.0
    error = _third_derivative(kind, low, high) * r * r * r / 23.99
    error += ROUNDING * (abs(left) + abs(middle) + abs(right) + stray)
    if kind < Kind.SIN and 4 * error > abs(right - left):  # monotone, and too wide for a parabola
        left, right = _value(kind, low), _value(kind, high)
        error = abs(right - left) / 2 + ROUNDING * (abs(left) + abs(right))
        forms.linear(out, x, (left + right) / 2, 0.0, error)
    else:
        slope, bend = (right - left) / (2 * d), (left - 2 * middle + right) / (2 * d * d)
        forms.bilinear(out, x, x, middle, slope, 0.0, bend, error)
    return True


def _defined(kind: int, low: float, high: float) -> bool:
    if kind == Kind.LOG or kind == Kind.SQRT:
        return low > 0
    if kind == Kind.RECIPROCAL:
        return low > 0 or high < 0
    return kind != Kind.EXP or high <= LARGEST_EXPONENT


def _value(kind: int, x: float) -> float:
    if kind == Kind.TANH:
        return math.tanh(x)
    if kind == Kind.ATAN:
        return math.atan(x)
    if kind == Kind.EXP:
        return math.exp(x)
    if kind == Kind.LOG:
        return math.log(x)
    if kind == Kind.SQRT:
        return math.sqrt(x)
    if kind == Kind.RECIPROCAL:
        return 1 / x
    return math.sin(x) if kind == Kind.SIN else math.cos(x)


def _third_derivative(kind: int, low: float, high: float) -> float:
    """Bound |f'''| on [low, high]."""
    m = max(low, -high, 0.0)  # the least |x|
    if kind == Kind.TANH:  # (6·tanh² - 2)·sech²: -2 at 0, and a second peak of 2/3 at 1.15
        return 2.0 if m < 0.5 else min(0.67, 16 * math.exp(-2 * m))
    if kind == Kind.ATAN:  # (6x² - 2)/(1 + x²)³
        return min(2.0, 6 / (1 + m * m) ** 2)
    if kind == Kind.EXP:
        return math.exp(high)
    if kind == Kind.LOG:
        return 2 / m / m / m
    if kind == Kind.SQRT:
        return 0.375 / m / m / math.sqrt(m)
    if kind == Kind.RECIPROCAL:
        return 6 / m / m / m / m
    return 1.0
