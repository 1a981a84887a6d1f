"""The MPC, the guard and the loop on problems with signals, outputs, angles and preview."""

import math

import numpy as np
import pytest

import vdp_control as vc
from benchmarks.networks import random_model
from vdp_control.control.loop import Loop
from vdp_control.control.settings import LoopSettings
from vdp_control.native import library
from vdp_control.simulation.episodes import draw_episodes, run_episodes

ROBOT = vc.load_problem("mobile_robot")
TURNTABLE = vc.Problem(
    step=0.1,
    horizon=10,
    states={"heading": {"range": ["-pi", "pi"], "angle": True}},
    inputs={"turn": {"limits": [-2, 2], "safe": 0}},
    references={"heading": {"range": ["-pi", "pi"], "hold": 5}},
    dynamics={"heading": "turn"},
    cost={"track": {"heading": 1}, "effort": {"turn": 0.01}},
)
LINE = np.column_stack([np.linspace(0, 1.25, 26), np.zeros(26)])


@pytest.fixture(scope="module")
def mpc():
    return vc.MPC(ROBOT)


def test_an_angle_goes_the_short_way_round_from_any_turn():
    mpc = vc.MPC(TURNTABLE)
    run = vc.simulate(TURNTABLE, mpc, start=3.1, reference=-3.1, duration=5)
    assert run.x[-1, 0] - 3.1 == pytest.approx(math.tau - 6.2)
    assert abs(run.error).max() < 0.09
    for turns in (0, -1, 40):
        assert mpc([3.1 + turns * math.tau], [-3.1], [0]) == pytest.approx(run.u[0], abs=1e-5)
        assert mpc.plan.x[-1] == pytest.approx(-3.1 + (turns + 1) * math.tau, abs=1e-3)


def test_limits_on_an_angle_hold_in_every_turn():
    problem = TURNTABLE.replace(states={"heading": {"limits": [-1, 1]}})
    run = vc.simulate(problem, vc.MPC(problem), start=math.tau, reference=2, duration=3)
    assert run.x[-1, 0] == pytest.approx(math.tau + 1)
    assert run.summary()["limits_exceeded_by"] == {}


def test_a_soft_limit_gives_way_by_its_weight_and_is_no_violation():
    states = {"heading": {"limits": [-1, 1], "soft": 3}}
    problem = TURNTABLE.replace(states=states, cost={"terminal": {"heading": 1}})
    run = vc.simulate(problem, vc.MPC(problem), reference=2, duration=10)
    summary = run.summary()
    assert run.x[-1, 0] == pytest.approx(1.25)  # where 1·(2 - x)² + 3·(x - 1)² is least
    assert (summary["limits_exceeded_by"], [*summary["statuses"]]) == ({}, ["solved"])
    assert summary["soft_limits_exceeded_by"] == {"heading": pytest.approx(0.25)}
    costs = run.error**2 + 0.01 * run.u**2 + 3 * np.maximum(run.x - 1, 0) ** 2
    assert run.cost == pytest.approx(costs.sum())


def test_preview_lets_a_drone_fly_a_figure_of_eight():
    def eight(t):
        return [math.sin(t), math.sin(2 * t) / 2, 1]

    def miss(problem):
        run = vc.simulate(problem, vc.MPC(problem), reference=eight, duration=8)
        return np.linalg.norm(run.error[50:], axis=1).max()

    drone = vc.load_problem("drone")
    blind = drone.replace(references={name: {"preview": False} for name in "xyz"})
    assert miss(drone) < 0.03 < 0.3 < miss(blind)


def test_the_plan_is_what_the_plant_would_do_and_keeps_clear(mpc):
    mpc.reset()
    assert mpc.plan is None
    u = mpc([0, 0, 0], LINE, [0.5, 0], [1, 0.2])
    x, plan_u = mpc.plan
    assert (x.shape, plan_u.shape, plan_u[0].tolist()) == ((26, 3), (25, 2), u.tolist())
    np.testing.assert_allclose(x[1:], ROBOT.advance(x[:-1], plan_u), atol=1e-6)
    assert np.linalg.norm(x[:, :2] - [1, 0.2], axis=1).min() == pytest.approx(0.5, abs=1e-5)


def test_the_status_names_the_output_whose_limit_cannot_be_met(mpc):
    mpc([0, 0, 0], LINE, [0, 0], [0.1, 0.1])
    assert str(mpc.status) == "limits infeasible: distance"


def test_one_row_is_held_and_an_entry_without_preview_is_read_from_the_first(mpc):
    def cold(ref, signals):
        mpc.reset()
        return mpc([0, 0, 0.3], ref, [0.2, 0], signals).tolist()

    wild = np.vstack([[1, 1], np.zeros((25, 2))])
    assert cold([1, 0], [1, 1]) == cold([[1, 0]] * 26, wild) == cold([[1, 0]], [[1, 1]])


@pytest.mark.parametrize(
    ("ref", "signals", "complaint"),
    [
        (LINE, None, r"signals must be 2 .* \(obstacle_x, obstacle_y\), but is missing"),
        (LINE[1:], [1, 1], r"ref must be .* or 26 rows of them, but has shape \(25, 2\)"),
        (LINE.T, [1, 1], r"shape \(2, 26\)"),
        (LINE[:, :1], [1, 1], r"shape \(26, 1\)"),
        (LINE, [1], r"signals must be .* shape \(1,\)"),
        (LINE, [1, math.nan], "signals must be .* but is"),
    ],
)
def test_bad_arguments_are_named(mpc, ref, signals, complaint):
    with pytest.raises(vc.InputError, match=complaint):
        mpc([0, 0, 0], ref, [0, 0], signals)


def test_signals_for_a_problem_that_has_none_are_refused():
    with pytest.raises(vc.InputError, match="has no signals"):
        vc.MPC(TURNTABLE)([0], [0], [0], [1])


def test_a_signal_that_changes_at_rest_is_answered_at_once():
    arm = vc.load_problem("arm")
    warm, cold = vc.MPC(arm), vc.MPC(arm)
    run = vc.simulate(arm, warm, reference=[0.6, 0.1], duration=6)
    arguments = run.x[-1], [0.6, 0.1], run.u_prev[-1], [1.0]
    assert warm(*arguments) == pytest.approx(cold(*arguments), abs=1e-3)
    assert abs(warm(*arguments) - run.u[-1]).max() > 1


@pytest.mark.parametrize(
    "changes",
    [
        {"cost": {"track": {"speed": 0.1, "slip": 5, "grip": 1}, "effort": {"steer": 2}}},
        {"parameters": {"m": 4.5, "stiffness": 2, "inertia": 0.2}},
        {"inputs": {"steer": {"limits": [-0.1, 0.2], "rate": 1}, "push": {"limits": [-5, 2]}}},
        {"outputs": {"grip": {"limits": ["-inf", 0.3]}}, "states": {"offset": {"limits": None}}},
    ],
)
def test_tuning_compiles_nothing_and_gives_the_mpc_of_the_changed_problem(monkeypatch, changes):
    car, arguments = vc.load_problem("race_car"), ([0.1, 0, 2, 0, 0], [3.5], [0, 0], [0.4])
    mpc, fresh = vc.MPC(car), vc.MPC(vc.load_problem(car, **changes))
    before, program = mpc(*arguments), mpc.program
    with monkeypatch.context() as patch:
        patch.setattr(library, "compile_library", None)
        mpc.tune(**changes)
        assert mpc(*arguments) == pytest.approx(fresh(*arguments), abs=1e-4)
    assert (mpc.program, mpc.problem) == (program, fresh.problem)
    assert abs(mpc(*arguments) - before).max() > 1e-2


@pytest.mark.parametrize("limits", [None, [0.5, 1e9], [-1e20, 1e20]])
def test_a_limit_that_is_lifted_or_very_far_has_no_effect(limits):
    mpc = vc.MPC(ROBOT.replace(outputs={"distance": {"limits": [0.5, 9]}}))
    mpc.tune(outputs={"distance": {"limits": limits}})
    run = vc.simulate(ROBOT, mpc, reference=[1.5, 0], signals=[1, 1.5], duration=5)
    assert run.u[0] == pytest.approx([0.2, 0])
    assert abs(run.error[-1]).max() < 0.01


def test_a_new_path_replaces_the_one_that_waits(mpc):
    loop = Loop(mpc)
    loop.on_signals([2, 2])
    loop.on_state([0, 0, 0], 10**8, 0.0)
    for k in range(100):
        loop.on_reference([1.5, 0], (k + 1) * 10**8)
    loop.on_reference([-1, 0], 12 * 10**8)
    ref = ROBOT.split(loop.on_state([0, 0, 0], 2 * 10**8, 0.1).z)[1]
    assert ref[:, 0].tolist() == [1.5] * 10 + [-1] * 16
    loop.on_reference([0, 0])
    assert not ROBOT.split(loop.on_state([0, 0, 0], 3 * 10**8, 0.2).z)[1].any()


def test_tuning_reaches_batches_and_episodes_and_can_add_a_limit():
    mpc, z = vc.MPC(TURNTABLE), [[0, 2, 0]]

    def answers():
        episode = run_episodes(mpc, [[0]], [[[2]]], steps=1)
        return [mpc(*TURNTABLE.split(np.array(z[0]))), mpc.solve_batch(z)[0][0], episode.u[0, 0]]

    assert np.allclose(answers(), 2)
    mpc.tune(inputs={"turn": {"limits": [-1, 1]}})
    assert np.allclose(answers(), 1)
    mpc.tune(inputs={"turn": {"rate": 3}})
    assert np.allclose(answers(), 0.3)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"cost": {"track": {"x": -1}}}, "cost.track.x: the weight -1 is negative"),
        ({"parameters": {"mass": 1}}, "unknown parameter 'mass'"),
        ({"step": 0.2}, "step"),
        ({"horizon": 5}, "horizon"),
    ],
)
def test_a_bad_tuning_changes_nothing(mpc, changes, complaint):
    with pytest.raises(vc.InputError, match=complaint):
        mpc.tune(**changes)
    assert mpc.problem == ROBOT


def test_the_guard_keeps_an_output_s_limit_behind_a_network_that_would_not(mpc):
    policy = vc.Policy(random_model(ROBOT))
    guard = vc.Guard(policy)
    starts, told = draw_episodes(ROBOT, 60, 40, np.random.default_rng(0))
    clear = ~run_episodes(mpc, starts, told, steps=40).broke_limit
    bare, guarded = (run_episodes(c, starts[clear], told[clear], steps=40) for c in (policy, guard))
    assert bare.broke_limit.any() and not guarded.broke_limit.any()
    reasons = set()
    for z in bare.z[bare.violation.argmax()]:
        guard(*ROBOT.split(z))
        reasons.add(guard.status.reason)
    assert "the network is predicted to break the limits of distance" in reasons


def test_episodes_tell_the_controller_what_the_simulator_does():
    car = vc.load_problem("race_car")
    mpc = vc.MPC(car)
    starts, told = draw_episodes(car, 1, 50, np.random.default_rng(1))
    episode = run_episodes(mpc, starts, told, steps=50)
    run = vc.simulate(
        car, mpc, start=starts[0], reference=told[0, :, :1], signals=told[0, :, 1:], duration=2
    )
    np.testing.assert_allclose(episode.u[0], run.u, atol=1e-6)
    assert episode.cost[0] == pytest.approx(run.cost)


def test_the_plant_s_signals_can_differ_and_the_estimate_makes_up_for_it():
    drone = vc.load_problem("drone")
    wrong = {"reference": [0, 0, 1], "plant_signals": "mass=1.2", "duration": 6}
    plain, estimating = (
        vc.simulate(drone, vc.MPC(drone), estimate_disturbance=on, **wrong) for on in (False, True)
    )
    assert (plain.signals == 1.2).all() and (plain.told_signals == 1).all()
    assert abs(estimating.error[-1]).max() < 1e-4 < 1e-2 < abs(plain.error[-1]).max()


def test_values_stamped_ahead_are_the_preview_and_a_delay_moves_it_on(mpc):
    for delay, first in [(0, 0), (0.2, 2)]:
        loop = Loop(mpc, LoopSettings(compensate_delay=delay))
        assert loop.on_state([0, 0, 0], 10**8, 0.0) is None
        for k, row in enumerate(LINE[:10]):
            loop.on_reference(row, (k + 2) * 10**8)
        assert loop.on_state([0, 0, 0], 2 * 10**8, 0.1) is None
        assert loop.awaited == "signals"
        loop.on_signals([2, 2])
        _, ref, _, signals = ROBOT.split(loop.on_state([0, 0, 0], 3 * 10**8, 0.2).z)
        assert (ref == LINE[np.minimum(np.arange(26) + 1 + first, 9)]).all()
        assert signals.tolist() == [2, 2] and not loop.warnings


def test_a_far_reference_of_an_output_is_staged_and_ordinary_runs_are_not():
    arm = vc.load_problem("arm")
    seen = []
    run = vc.simulate(
        arm, vc.MPC(arm), reference=[600, 0], duration=0.02, observer=lambda _, a: seen.append(a.z)
    )
    assert arm.split(seen[0])[1][0] == pytest.approx([run.outputs[0, 0] + 0.45, 0])
    assert "tip_x" in run.warnings[0]
    pole = vc.load_problem("swing_up")
    assert not vc.simulate(pole, vc.MPC(pole), duration=20).warnings
