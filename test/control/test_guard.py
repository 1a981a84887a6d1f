from dataclasses import replace

import numpy as np
import pytest
from onnx.helper import make_node as node

from benchmarks.guard import STEPS, admissible_episodes
from benchmarks.networks import box, points, random_model, random_network, ruined, with_nodes
from vdp_control import MPC, Guard, InputError, Outcome, Policy, load_policy, load_problem
from vdp_control.control.guard import fell_back, refusals
from vdp_control.network.file import build_model
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.simulation.episodes import draw_episodes, run_episodes

LIMITED = load_problem("van_der_pol_speed_limit")


def constant(u, problem=LIMITED):
    network = replace(random_network(problem), u_scale=np.zeros(1), u_offset=np.array([u]))
    return Policy(build_model(problem, network, box(problem), {}))


def test_it_passes_exactly_the_commands_whose_rollout_keeps_the_limits():
    policy = Policy(random_model(LIMITED))
    guard, mpc, z = Guard(policy), MPC(LIMITED), points(LIMITED, 300)
    x, ref, u = LIMITED.split(z)
    fastest = np.zeros(len(z))
    for _ in range(LIMITED.horizon):
        u = policy.model.graph(np.hstack([x, ref, u]))
        x = LIMITED.advance(x, u)
        fastest = np.maximum(fastest, abs(x[:, 1]))
    keeps = fastest <= 0.3 + LIMIT_TOLERANCE * 0.6
    assert 20 < keeps.sum() < 280
    assert (refusals(policy, z) != keeps).all()
    for row, passes in zip(z, keeps, strict=True):
        arguments = LIMITED.split(row)
        assert guard(*arguments) == pytest.approx((policy if passes else mpc)(*arguments), abs=1e-5)
        assert guard.status.source == ("network" if passes else "mpc")
        assert guard.status.reason.endswith("limits of x2") != passes


@pytest.mark.parametrize(
    ("x", "ref", "u_prev", "reason"),
    [
        ([2, -2], [1], [5], ""),
        ([2.01, 0], [0], [0], "x1 is outside the trained region"),
        ([0, -2.01], [0], [0], "x2 is outside the trained region"),
        ([0, 0], [1.01], [0], "the reference of x1 is outside the trained region"),
    ],
)
def test_without_state_limits_only_the_region_counts(x, ref, u_prev, reason):
    guard = Guard(Policy(random_model()))
    guard(x, ref, u_prev)
    assert guard.status.reason == reason
    assert guard.status.outcome == (Outcome.SOLVED if reason else Outcome.NETWORK)


def test_a_network_that_is_not_finite_is_refused():
    model = with_nodes(constant(-0.5).model, [node("Sqrt", ["y"], ["command"])])
    guard = Guard(Policy(model), fallback="safe")
    assert guard([0, 0], [0], [0.5]).tolist() == [0]
    assert "not finite" in guard.status.reason


def test_the_safe_command_can_stand_in_for_the_mpc():
    problem = LIMITED.replace(inputs={"u": {"safe": -0.25}})
    guard = Guard(constant(1, problem), fallback="safe")
    assert guard([0, 0], [0], [0]).tolist() == [-0.25]
    assert (guard.status.source, guard.status.ok) == ("safe", False)
    assert "limits of x2" in guard.status.reason


def test_the_status_of_the_mpc_comes_through():
    capped, guard = Guard(constant(1), max_iterations=1), Guard(constant(1))
    capped([0.5, 0.2], [-0.5], [0])
    assert capped.status.outcome == Outcome.OUT_OF_ITERATIONS
    guard([0, 2], [0], [0])
    assert (guard.status.outcome, guard.status.limits) == (Outcome.INFEASIBLE, ("x2",))
    assert guard.status.reason == "x2 is outside the trained region"
    guard.reset()
    assert guard.status.outcome == Outcome.NONE


def test_bad_settings_are_refused():
    policy = constant(0)
    for options in ({"fallback": "mcp"}, {"tolerance": -1}, {"max_iterations": 0}):
        with pytest.raises(InputError, match=next(iter(options))):
            Guard(policy, **options)
    with pytest.raises(InputError, match="expected a Policy"):
        Guard("model.onnx")
    with pytest.raises(InputError, match="`safe` value for the inputs: u"):
        Guard(constant(0, LIMITED.replace(inputs={"u": {"safe": None}})), fallback="safe")


@pytest.fixture(scope="module", params=[("van_der_pol_speed_limit", 500), ("quadcopter", 60)])
def trial(request):
    """A shipped policy, and a way to run episodes. The benchmark runs 10,000 of them."""
    name, n = request.param
    policy = load_policy(name)
    starts, references = admissible_episodes(MPC(policy.problem), n)
    return policy, lambda controller: run_episodes(controller, starts, references, steps=STEPS)


def test_the_shipped_networks_keep_the_limits_and_seldom_fall_back(trial):
    policy, run = trial
    episodes = run(Guard(policy))
    assert episodes.violation.max() < 1e-3
    assert fell_back(episodes.codes).mean() < 0.05


def test_a_ruined_network_breaks_the_limits_only_without_the_guard(trial):
    policy, run = trial
    chosen = ("weights off by 10%", "gain reversed")
    for name, model in ruined(policy.model):
        if name in chosen:
            assert run(Policy(model)).violation.max() > 1e-2
            assert run(Guard(Policy(model))).violation.max() < 1e-3


def test_the_bundled_robot_does_the_same_100_metres_from_where_it_was_trained():
    guard = Guard(load_policy("mobile_robot"))
    starts, exogenous = draw_episodes(guard.problem, 60, 150, np.random.default_rng(0))
    here, there = (
        run_episodes(
            guard, starts + shift * [1, -1, 0], exogenous + shift * [1, -1, 1, -1], steps=150
        )
        for shift in np.array([[0.0], [100.0]])
    )
    assert there.cost.sum() == pytest.approx(here.cost.sum(), rel=1e-3)
    assert fell_back(there.codes).mean() <= fell_back(here.codes).mean() + 1e-4 < 0.02
