import numpy as np
import pytest

from benchmarks.networks import random_model
from vdp_control import MPC, load_problem
from vdp_control.control.policy import Policy
from vdp_control.errors import InputError
from vdp_control.simulation.episodes import draw_episodes, run_episodes
from vdp_control.solver.codes import is_label


@pytest.fixture(scope="module")
def policy():
    return Policy(random_model("van_der_pol_speed_limit"))


def drawn(problem, n, steps):
    return draw_episodes(problem, n, steps, np.random.default_rng(0))


def test_draws_lie_in_range_and_hold_their_reference(policy):
    starts, references = drawn(policy.problem, 50, 45)
    assert (abs(starts) <= [0.8, 0.3]).all() and (abs(references) <= 0.7).all()
    assert set(np.nonzero(np.diff(references, axis=1))[1]) == {19, 39}


def test_episodes_match_a_python_loop_with_the_plants_own_parameters(policy):
    problem, mu = policy.problem, np.array([0.5, 1.0, 1.5])
    starts, references = drawn(problem, 3, 25)
    result = run_episodes(policy, starts, references, steps=25, u_prev=[0.3], parameters={"mu": mu})
    for e in range(3):
        plant = problem.replace(parameters={"mu": mu[e]})
        x, u_prev, cost, violation = starts[e], np.array([0.3]), 0, 0
        for k, ref in enumerate(references[e]):
            assert result.z[e, k] == pytest.approx([*x, *ref, *u_prev], abs=1e-4)
            u = policy(x, ref, u_prev)
            cost += (x[0] - ref[0]) ** 2 + 0.1 * (u[0] - u_prev[0]) ** 2
            x, u_prev = plant.advance(x, u), u
            violation = max(violation, (abs(x[1]) - 0.3) / 0.6, (abs(x[0]) - 3) / 1.6)
        assert result.u[e, -1] == pytest.approx(u, abs=1e-4)
        assert result.x_end[e] == pytest.approx(x, abs=1e-4)
        assert (result.cost[e], result.violation[e]) == pytest.approx((cost, violation), rel=1e-4)
    assert result.violation.any() and not result.diverged.any()


def test_each_episode_starts_the_controller_afresh():
    mpc = MPC(load_problem("van_der_pol"))
    starts, references = drawn(mpc.problem, 200, 1)
    forward = run_episodes(mpc, starts, references, steps=8)
    backward = run_episodes(mpc, starts[::-1], references[::-1], steps=8, keep=False)
    assert (forward.x_end == backward.x_end[::-1]).all() and backward.z.shape == (200, 0, 4)
    assert is_label(forward.codes).all()


def test_noise_is_seeded_and_on_the_measurement_alone(policy):
    starts, references = drawn(policy.problem, 2000, 1)
    a, b, c = (
        run_episodes(policy, starts, references, steps=1, noise=[0.1, 0], seed=seed)
        for seed in (1, 1, 2)
    )
    assert (a.z == b.z).all() and (a.z != c.z).any()
    assert np.std(a.z[:, 0, :2] - starts, axis=0) == pytest.approx([0.1, 0], rel=0.1)
    assert a.x_end == pytest.approx(policy.problem.advance(starts, a.u[:, 0]))


def test_a_diverging_episode_stops_and_spoils_no_other(policy):
    result = run_episodes(policy, [[50, 50], [0, 0]], np.zeros((2, 1, 1)), steps=5)
    assert result.diverged.tolist() == [True, False]
    assert np.isnan(result.z[0, 1:]).all() and (result.codes[0, 1:] == -1).all()
    assert np.isfinite(result.z[1]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"u_prev": [1, 2]}, "u_prev must have shape"),
        ({"noise": np.nan}, "noise must be finite"),
        ({"parameters": {"nu": 1}}, "unknown parameter 'nu'; valid: mu"),
    ],
)
def test_bad_arguments_are_named(policy, options, message):
    with pytest.raises(InputError, match=message):
        run_episodes(policy, *drawn(policy.problem, 3, 1), steps=2, **options)
