"""Functions of one affine form.

A smooth f is replaced by the parabola through its values at the three Chebyshev nodes of the
form's range. Over a range of radius r, that is wrong by at most max|f'''|·r³/24. Where the
forms are of third order, tanh is replaced by the cubic through four nodes: max|f''''|·r⁴/192.
"""

import math
from enum import IntEnum

from vdp_control.proof.affine import ROUNDING, AffineForms

NODE = math.sqrt(3) / 2
INNER_NODE, OUTER_NODE = math.cos(3 * math.pi / 8), math.cos(math.pi / 8)
CUBIC_RADII = 0.01, 1.0
"""Below these radii a parabola is as good as a cubic, and above them neither is of use."""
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
        _relu(forms, out, x)
        return True
    if not _defined(kind, low, high):
        return False
    if forms.order == 3 and kind == Kind.TANH and CUBIC_RADII[0] < r < CUBIC_RADII[1]:
        _cubic_tanh(forms, out, x)
        return True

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


def _relu(forms: AffineForms, out: int, x: int) -> None:
    """Across the corner, take a parabola, and centre it on its exact range of errors."""
    c, r = forms.c[x], forms.radius[x]
    if c - r >= 0 or c + r <= 0:
        forms.linear(out, x, max(c, 0.0), 1.0 if c > 0 else 0.0, 0.0)
        return
    t = c / r
    slope, bend = (1 + t) / 2, (1 - t * t) / (2 * r)
    low, high = math.inf, -math.inf
    for side in range(2):  # relu - slope·d - bend·d² is concave in d = x - c, on each side
        first, last = (-c if side else -r), (r if side else -c)
        peak = min(max((side - slope) / (2 * bend), first), last) if bend > 0 else first
        for k in range(3):
            d = first if k == 0 else last if k == 1 else peak
            gap = side * (c + d) - (slope + bend * d) * d
            low, high = min(low, gap), max(high, gap)
    forms.bilinear(out, x, x, (low + high) / 2, slope, 0.0, bend, (high - low) / 2 + ROUNDING * r)


def _cubic_tanh(forms: AffineForms, out: int, x: int) -> None:
    c, r = forms.c[x], forms.radius[x]
    a, b = INNER_NODE * r, OUTER_NODE * r
    inner_left, inner_right = math.tanh(c - a), math.tanh(c + a)
    outer_left, outer_right = math.tanh(c - b), math.tanh(c + b)
    inner_even, inner_odd = (inner_right + inner_left) / 2, (inner_right - inner_left) / (2 * a)
    outer_even, outer_odd = (outer_right + outer_left) / 2, (outer_right - outer_left) / (2 * b)
    k2, k3 = (outer_even - inner_even) / (b * b - a * a), (outer_odd - inner_odd) / (b * b - a * a)
    error = _fourth_derivative_of_tanh(c - r, c + r) * r * r * r * r / 191.9 + 4 * ROUNDING
    forms.cubic(out, x, inner_even - k2 * a * a, inner_odd - k3 * a * a, k2, k3, error)


def _fourth_derivative_of_tanh(low: float, high: float) -> float:
    """Bound 8·t·(1 - t²)·(2 - 3t²), with t = tanh x. It peaks at x = 0.42 and x = 1.57."""
    least, most = max(low, -high, 0.0), max(-low, high)
    if least > 2:
        return 32 * math.exp(-2 * least)
    return min(16 * most, 4.09, max(8.2 - 7.3 * least, 0.62))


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
