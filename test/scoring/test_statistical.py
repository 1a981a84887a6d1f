import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.planted import LEVEL, TANK, tank_policy
from vdp_control import MPC
from vdp_control.scoring.bounds import clopper_pearson
from vdp_control.scoring.certification import certify
from vdp_control.scoring.statistical import episodes_needed
from vdp_control.simulation.simulator import simulate


def sample(policy, **settings):
    return certify(policy, proof=False, **settings).statistical


@pytest.mark.parametrize(("target", "episodes"), [(1e-3, 6_905), (1e-5, 690_773)])
def test_the_least_count_that_can_meet_the_target(target, episodes):
    assert episodes_needed(target, 0.999) == episodes
    bounds = [clopper_pearson(0, n, delta=1e-3) for n in (episodes, episodes - 1)]
    assert bounds[0] <= target < bounds[1]


def test_a_good_network_meets_the_default_target():
    result = sample(tank_policy())
    assert (result.met, result.bad, result.episodes, result.example) == (True, 0, 24_127, None)
    assert sum(result.distances.values()) == 24_127


def test_the_bound_is_exact_and_above_a_known_probability():
    policy, rng = tank_policy(LEVEL, at=1, width=0.1, height=4), np.random.default_rng(0)
    level, ref, broke = rng.uniform(-1, 1, 10**6), rng.uniform(-0.5, 0.5, 10**6), False
    for _ in range(16):  # the same loop, written out
        level += (ref - level + 4 * np.maximum(1 - abs(level - 1) / 0.1, 0)) / 2
        broke |= level > 1.5
    result, truth = sample(policy, episodes=50_000), broke.mean()
    assert result.bad == result.broke_limits == pytest.approx(50_000 * truth, rel=0.1)
    assert truth < result.bound and not result.met
    assert binom.cdf(result.bad, 50_000, result.bound) == pytest.approx(1e-3)
    run = simulate(TANK, policy, **result.example.model_dump(exclude={"reason"}))
    assert run.x.max() > 1.5
    assert sample(policy, limit_tolerance=1).broke_limits == 0


def test_an_error_beyond_the_band_is_compared_with_the_mpcs_under_the_same_parameters():
    policy = tank_policy(bias=0.05)
    result = sample(policy, episodes=100, parameter_error=0.2)
    assert (result.bad, result.broke_limits) == (100, 0) and "±20%" in result.assumptions[1]
    assert 0.8 < result.example.parameters["gain"] < 1.2
    settings = result.example.model_dump(exclude={"reason"})
    ours, theirs = (simulate(TANK, c, **settings).x[-1, 0] for c in (policy, MPC(TANK)))
    assert ours - theirs == pytest.approx(0.05, abs=2e-3)
    assert sample(policy, episodes=100, band=0.06).bad == 0


def test_parameter_error_and_noise_reach_the_plant():
    policy = tank_policy()
    eager = tank_policy(problem=TANK.replace(parameters={"gain": 2.5}))  # unstable beyond 4
    assert sample(eager, episodes=500).broke_limits == 0
    assert sample(eager, episodes=500, parameter_error={"gain": 1}).broke_limits > 50
    assert sample(policy, episodes=500, noise=0.02).bad == 0  # the MPC hears the same noise
    noisy = sample(policy, episodes=500, noise=1)
    assert noisy.broke_limits > 0 and noisy.example is None


def test_the_seed_decides_the_episodes():
    policy = tank_policy(bias=0.05)
    a, b, c = (sample(policy, episodes=9, seed=seed) for seed in (1, 1, 2))
    assert a == b and a.example != c.example
