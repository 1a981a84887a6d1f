import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import rel_entr
from scipy.stats import binom

from vdp_control.errors import InputError
from vdp_control.scoring import bounds


def test_known_answers():
    assert 4 * bounds.kl_inverse(0.00025, math.log(20) / 1e4) == pytest.approx(0.003430, abs=5e-7)
    assert bounds.held_out_bound(0.001, 10_000) == pytest.approx(0.003430, abs=5e-7)
    assert bounds.clopper_pearson(0, 720) == pytest.approx(0.004152, abs=5e-7)


@pytest.mark.parametrize(
    ("n", "kl", "hoeffding", "occam"),
    [
        (10**4, 0.0019, 0.049, 0.26),
        (10**5, 0.00055, 0.016, 0.028),
        (10**6, 0.00031, 0.0051, 0.0033),
    ],
)
def test_sizes_for_a_well_trained_network(n, kl, hoeffding, occam):
    assert bounds.held_out_bound(0.00023, n) == pytest.approx(kl, rel=0.05)
    assert bounds.hoeffding_bound(0.00023, n) == pytest.approx(hoeffding, rel=0.05)
    assert bounds.occam_bound(0.00013, n, 61) == pytest.approx(occam, rel=0.05)


def test_bernstein_and_rademacher_by_hand():
    c = math.log(40)
    by_hand = 2 + math.sqrt(2 * 1 * c / 3) + 28 * c / 6
    assert bounds.bernstein_bound(np.array([1.0, 2.0, 3.0])) == pytest.approx(by_hand)
    # 0.1 * 1.1^25 = 1.083 is the first grid value above 1.
    by_hand = 0.01 + 16 * 1.083471 * 3 / 10 + 4 * math.sqrt(math.log(25 * 26 * 20) / 200)
    assert bounds.rademacher_bound(0.01, 100, 1.0, 3.0) == pytest.approx(by_hand)
    assert bounds.rademacher_bound(0, 100, 0.0, 3.0) == bounds.rademacher_bound(0, 100, 0.1, 3.0)


@given(st.floats(0, 0.9), st.floats(1e-9, 1))
def test_kl_inverse_inverts_the_divergence(q, c):
    s = bounds.kl_inverse(q, c)
    assert q < s <= 1
    assert rel_entr(q, s) + rel_entr(1 - q, 1 - s) == pytest.approx(c, rel=1e-5)


@given(st.integers(0, 200), st.integers(1, 10**6), st.floats(1e-6, 0.5))
def test_clopper_pearson_inverts_the_binomial_tail(k, more, delta):
    p = bounds.clopper_pearson(k, k + more, delta=delta)
    assert binom.cdf(k, k + more, p) == pytest.approx(delta, rel=1e-5)


@pytest.mark.parametrize("p", [0.003, 0.02, 0.3])
def test_the_exact_chance_of_failing_is_at_most_delta(p):
    """Losses of 0 or 4 are the worst case, and their distribution is known."""
    n = 300
    for bound in (
        lambda k: 4 * bounds.clopper_pearson(k, n),
        lambda k: bounds.held_out_bound(4 * k / n, n),
        lambda k: bounds.hoeffding_bound(4 * k / n, n),
        lambda k: bounds.bernstein_bound(4.0 * (np.arange(n) < k)),
    ):
        failing = [k for k in range(n + 1) if bound(k) < 4 * p]
        assert binom.pmf(failing, n, p).sum() <= 0.05


def test_choosing_among_checkpoints_divides_delta():
    chosen = bounds.held_out_bound(0.01, 500, checkpoints=25)
    assert chosen == pytest.approx(bounds.held_out_bound(0.01, 500, delta=0.002))


def test_extremes():
    assert bounds.kl_inverse(1, 0.5) == bounds.clopper_pearson(7, 7) == 1
    assert bounds.bernstein_bound(np.zeros(1)) == math.inf


@pytest.mark.parametrize(
    "call",
    [
        lambda: bounds.held_out_bound(math.nan, 10),
        lambda: bounds.held_out_bound(4.1, 10),
        lambda: bounds.held_out_bound(0.1, 0),
        lambda: bounds.hoeffding_bound(0.1, 10, delta=1),
        lambda: bounds.clopper_pearson(11, 10),
    ],
)
def test_nonsense_is_refused(call):
    with pytest.raises(InputError):
        call()
