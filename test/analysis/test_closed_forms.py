import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import minimize_scalar

from vdp_control.analysis import closed_forms, stopping_time
from vdp_control.errors import InputError

SLIDES = 1.0, 39.3225, 3.0
magnitudes = st.floats(-4, 4).map(lambda exponent: 10**exponent)


def test_phi_known_answer_and_the_published_antiderivative():
    a, b, rate = SLIDES
    t = np.linspace(0, 5, 6)
    printed = np.sqrt(a) * np.arcsinh(np.sqrt(a / b) * np.exp(rate * t / 2))
    printed = 2 / rate * (printed - np.sqrt(a + b * np.exp(-rate * t)))
    assert -printed[0] == pytest.approx(4.127465, abs=5e-7)
    assert closed_forms.phi(*SLIDES, t)[1] == pytest.approx(3.424034, abs=5e-7)
    assert closed_forms.phi(*SLIDES, t) == pytest.approx(printed - printed[0])


@given(magnitudes | st.just(0.0), magnitudes | st.just(0.0), st.floats(-14, 1), st.floats(0, 5))
def test_phi_is_the_integral_even_at_tiny_rates(a, b, exponent, t):
    rate = 10**exponent
    integral = quad(lambda s: math.sqrt(a + b * math.exp(-rate * s)), 0, t)[0]
    assert closed_forms.phi(a, b, rate, np.array(t)) == pytest.approx(integral, rel=1e-6)


@pytest.mark.filterwarnings("error")
def test_phi_does_not_overflow():
    assert closed_forms.phi(*SLIDES, np.array(1e9)) == pytest.approx(1e9)
    assert closed_forms.phi(0.0, 9.0, 2.0, np.array(1e9)) == pytest.approx(3)


def test_stopping_time_known_answers():
    assert stopping_time(100, 400, 40, 50) == pytest.approx(0.045799, abs=5e-7)
    assert closed_forms.published_stopping_time(100, 400, 40, 50) == pytest.approx(
        0.029079, abs=5e-7
    )


def test_on_the_slides_own_figures_the_advice_is_not_to_train():
    assert closed_forms.published_stopping_time(*SLIDES, 50) == pytest.approx(-1.576, abs=5e-4)
    assert stopping_time(*SLIDES, 50) == 0
    loss = closed_forms.population_loss(*SLIDES, 50, np.linspace(0, 5, 100))
    assert loss[0] == pytest.approx(0.806, abs=5e-4)
    assert (np.diff(loss) > 0).all()


def test_at_the_slides_loss_levels_a_minimum_needs_about_5800_samples():
    def scaled_up(n):
        return stopping_time(*(value * n / 50 for value in SLIDES), n)

    assert scaled_up(5750) == 0 < scaled_up(5850)


@given(magnitudes | st.just(0.0), magnitudes, magnitudes, st.integers(1, 1000))
def test_stopping_time_minimises_the_population_curve(a, b, rate, n):
    def loss(t):
        return float(closed_forms.population_loss(a, b, rate, n, np.array(t)))

    t = stopping_time(a, b, rate, n)
    found = minimize_scalar(loss, bounds=(0, 50 / rate), options={"xatol": 1e-9 / rate})
    assert t >= 0
    assert loss(t) <= found.fun * (1 + 1e-9)


def test_nothing_to_learn():
    assert stopping_time(1, 0, 3, 50) == stopping_time(0, 0, 3, 50) == 0
    assert closed_forms.published_stopping_time(1, 0, 3, 50) == -math.inf


@pytest.mark.parametrize("args", [(-1, 1, 1, 1), (1, math.nan, 1, 1), (1, 1, 0, 1), (1, 1, 1, 0)])
def test_nonsense_is_refused(args):
    with pytest.raises(InputError, match="stopping time needs"):
        stopping_time(*args)


def test_the_step_is_limited_by_the_largest_eigenvalue():
    h = closed_forms.safe_step(57, 1e-3)
    assert h == pytest.approx(0.035, abs=5e-4)
    assert abs(1 - h * 57) == pytest.approx(1 - 1e-3 * h / 2)


def test_stopping_time_loads_no_torch():
    code = (
        "import sys, vdp_control as vc; vc.analysis.stopping_time(1, 2, 3, 4); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "vdp_control.analysis" in modules
    assert not {"torch", "matplotlib", "scipy"} & set(modules)
