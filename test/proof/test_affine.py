"""AffineForms against 50-digit arithmetic, running the kernels as Python."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdp_control.proof import functions
from vdp_control.proof.affine import AffineForms
from vdp_control.proof.chebyshev import basis
from vdp_control.proof.functions import Kind

EXACT = {kind: getattr(mpmath, kind.name.lower(), None) for kind in Kind if kind > Kind.RELU} | {
    Kind.RELU: lambda x: max(x, 0),
    Kind.RECIPROCAL: lambda x: 1 / x,
}

centres = st.floats(-30, 30) | st.floats(-2, 2)
radii = st.floats(0, 3) | st.integers(-17, 0).map(lambda power: 10.0**power)


@pytest.fixture(autouse=True)
def precise():
    with mpmath.workdps(50):
        yield


def loaded(*sides, order=2):
    forms = AffineForms(len(sides), 8, 32, order)
    forms.load(0, np.array([[c - r, c + r] for c, r in sides]))
    return forms


def polynomial(forms, row, point):
    """Evaluate the part of a form in the box's symbols, and bound the rest."""
    symbols = [
        mpmath.fprod(map(mpmath.chebyt, powers, point)) for powers in basis(forms.n, forms.order)
    ]
    a = [mpmath.mpf(a) for a in forms.a[row, : forms.blocks[row]].ravel()]
    value = mpmath.mpf(forms.c[row]) + mpmath.fdot(zip(a, symbols, strict=False))
    return value, mpmath.fsum(a[len(symbols) :], absolute=True) + mpmath.mpf(forms.e[row])


def assert_holds(forms, row, point, exact):
    value, slack = polynomial(forms, row, point)
    assert abs(exact - value) <= slack
    assert forms.c[row] - forms.radius[row] <= exact <= forms.c[row] + forms.radius[row]


@pytest.mark.parametrize("kind", EXACT, ids=lambda kind: kind.name)
@settings(max_examples=60)
@given(c=centres, r=radii)
def test_a_function_lies_within_its_form_at_every_point(kind, c, r):
    forms = loaded((c, r))
    with np.errstate(all="ignore"):
        defined = functions.apply(forms, 1, kind, 0)
    if not defined:
        assert kind in (Kind.LOG, Kind.SQRT, Kind.RECIPROCAL) and c - r < 1e-9
    elif np.isfinite(forms.radius[1]):
        for e in np.linspace(-1, 1, 9):
            assert_holds(forms, 1, [e], EXACT[kind](polynomial(forms, 0, [e])[0]))


@pytest.mark.parametrize("kind", list(EXACT)[:-1], ids=lambda kind: kind.name)
def test_third_derivatives_are_bounded(kind):
    for x in np.r_[np.arange(0.01, 2, 0.035), 3, 6, 12].tolist():
        for low, high in [(x, x), (x, x + 1), (x / 2, x)]:
            bound = functions._third_derivative(kind, low, high)
            assert abs(mpmath.diff(EXACT[kind], x, 3)) <= bound * (1 + 1e-12)


@given(
    x=st.tuples(centres, radii),
    y=st.tuples(centres, radii),
    w=centres,
    b=centres,
    order=st.integers(2, 3),
)
def test_sums_and_products_lie_within_their_forms(x, y, w, b, order):
    forms = loaded(x, y, order=order)
    forms.combine(2, np.array([0, 1]), np.array([w, 0.1]), b, 0.0)
    forms.product(3, 2, 0)
    forms.product(4, 3, 3)
    forms.combine(5, np.array([4, 3]), np.array([1.0, -w]), 0.0, 0.0)
    forms.condense(6, np.array([5]), forms.reserved, np.zeros(1))
    for point in [(-1, -1), (-1, 1), (1, -1), (1, 1), (0, 0), (0.3, -0.8)]:
        p, q = (polynomial(forms, row, point)[0] for row in (0, 1))
        product = (w * p + 0.1 * q + b) * p
        assert_holds(forms, 3, point, product)
        assert_holds(forms, 6, point, product**2 - w * product)


def test_rounding_is_allowed_for_where_it_is_the_whole_answer():
    forms = loaded((1e16, 0), (1, 0))
    forms.combine(2, np.array([0, 1, 0]), np.array([1.0, 1.0, -1.0]), 0.0, 0.0)
    assert forms.c[2] == 0 and forms.radius[2] >= 1


def test_what_a_smooth_function_loses_is_of_third_order():
    losses = []
    for r in (0.1, 0.01):
        forms = loaded((0.3, r))
        functions.apply(forms, 1, Kind.TANH, 0)
        losses.append(forms.e[1])
    assert losses[0] / losses[1] == pytest.approx(1000, rel=0.01)


def test_the_fourth_derivative_of_tanh_is_bounded():
    x = np.linspace(-12, 12, 4801)
    t = np.tanh(x)
    exact = abs(8 * t * (2 - 3 * t**2)) / np.cosh(x) ** 2
    for width in (0, 30, 300):
        for i in range(0, len(x) - width, 3):
            bound = functions._fourth_derivative_of_tanh(x[i], x[i + width])
            assert exact[i : i + width + 1].max() <= bound


@pytest.mark.parametrize("kind", [Kind.TANH, Kind.RELU], ids=lambda kind: kind.name)
def test_two_layers_lie_within_their_third_order_forms(kind):
    rng = np.random.default_rng(0)
    for radius in np.geomspace(0.005, 0.7, 25):
        forms, w = (
            loaded(*np.c_[rng.normal(0, radius**0.5, 2), [radius] * 2], order=3),
            rng.normal(size=2),
        )
        forms.combine(2, np.array([0, 1]), w, 0.0, 0.0)
        functions.apply(forms, 3, kind, 2)
        forms.combine(4, np.array([3, 0]), w, 0.0, 0.0)
        functions.apply(forms, 5, kind, 4)
        for point in [(-1, -1), (-1, 1), (1, -1), (1, 1), (0, 0), *rng.uniform(-1, 1, (3, 2))]:
            p, q = (polynomial(forms, row, point)[0] for row in (0, 1))
            hidden = EXACT[kind](w[0] * p + w[1] * q)
            assert_holds(forms, 3, point, hidden)
            assert_holds(forms, 5, point, EXACT[kind](w[0] * hidden + w[1] * p))
