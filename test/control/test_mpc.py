"""The MPC against IPOPT: on stored answers, and on random problems."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

import vdp_control as vc
from benchmarks.ipopt import Ipopt
from vdp_control.simulation.episodes import draw_episodes, run_episodes
from vdp_control.solver.riccati import DenseFactor

ANSWERS = Path(__file__).parent / "answers"
SET_POINTS = ["van_der_pol", "van_der_pol_speed_limit", "cart_pole", "stirred_tank", "quadcopter"]


@pytest.fixture(scope="module")
def mpc():
    return vc.MPC(vc.load_problem("van_der_pol"))


@pytest.fixture(scope="module")
def limited():
    return vc.MPC(vc.load_problem("van_der_pol_speed_limit"))


def scattered(problem, count, seed=0):
    box = problem.layout.box
    return np.random.default_rng(seed).uniform(*box.T, (count, problem.nz))


@pytest.mark.parametrize("name", SET_POINTS)
def test_stored_answers_warm_and_cold(name):
    """Each file has IPOPT's optimum at 400 closed-loop steps, then at 100 scattered points."""
    problem, path = vc.load_problem(name), ANSWERS / f"{name}.csv"
    mpc = vc.MPC(problem)
    z, expected = np.hsplit(np.loadtxt(path, delimiter=",", skiprows=1), [problem.nz])
    warm = np.array([mpc(*problem.split(row)) for row in z])
    cold, ok = mpc.solve_batch(z)
    assert ok.all()
    for u in (warm, cold):
        assert (np.abs(u - expected) / np.ptp(problem.u_limits, axis=1)).max() < 1e-4


def stored_steps(problem):
    """Yield the arguments of 120 closed-loop steps, each with N + 1 rows, and IPOPT's command."""
    rows = problem.horizon + 1
    sizes = np.cumsum([problem.nx, rows * problem.nr, problem.nu, rows * problem.ns])
    for line in np.loadtxt(ANSWERS / f"{problem.name}.csv", delimiter=",", skiprows=1):
        x, ref, u_prev, signals, u = np.split(line, sizes)
        yield (x, ref.reshape(rows, -1), u_prev, signals.reshape(rows, -1)), u


def gap(problem, u, expected):
    return (np.abs(u - expected) / np.ptp(problem.u_limits, axis=1)).max()


@pytest.mark.parametrize("name", ["race_car", "arm", "drone"])
def test_stored_answers_of_the_robots_warm_and_cold(name):
    problem = vc.load_problem(name)
    warm, cold = vc.MPC(problem), vc.MPC(problem)
    for arguments, expected in stored_steps(problem):
        cold.reset()
        assert max(gap(problem, mpc(*arguments), expected) for mpc in (warm, cold)) < 1e-4


@pytest.mark.parametrize("name", ["mobile_robot", "swing_up"])
def test_where_there_are_several_minima_ours_is_nearly_always_the_stored_one_or_better(name):
    problem = vc.load_problem(name)
    mpc, ipopt, worse = vc.MPC(problem), Ipopt(problem), 0
    for arguments, stored in stored_steps(problem):
        u = mpc(*arguments)
        if gap(problem, u, stored) >= 1e-4:
            ipopt(*arguments)
            theirs = ipopt.cost
            assert gap(problem, u, ipopt(*arguments, start=mpc.plan)) < 1e-4
            worse += ipopt.cost > theirs * (1 + 1e-6)
    assert worse <= 4


def random_problem(seed):
    """A badly scaled nonlinear plant, with trims and some state and rate limits."""
    rng = np.random.default_rng(seed)
    xs = [f"x{i}" for i in range(rng.integers(2, 6))]
    us = [f"u{i}" for i in range(rng.integers(1, 4))]
    unit = {name: 10.0 ** rng.integers(-2, 3) for name in xs + us}
    plain = {name: f"({name} / {size})" for name, size in unit.items()}

    def equation(x):
        a, b = (plain[name] for name in rng.choice(xs, 2))
        bent = rng.choice([f"sin(2 * {a})", f"tanh({a} * {b})", f"cos({a}) * {plain['u0']}"])
        terms = (f"{0.7 * rng.normal():.3f} * {term}" for term in [*plain.values(), bent])
        return f"{unit[x]} * ({' + '.join(terms)})"

    def around(name, width):
        return [-width * unit[name], width * unit[name]]

    def sometimes(**keys):
        return keys if rng.random() < 0.5 else {}

    def weights(names, size):
        return {name: size * rng.uniform(0.2, 2) / unit[name] ** 2 for name in names}

    return vc.Problem(
        step=0.15,
        horizon=int(rng.integers(3, 20)),
        states={x: {"range": around(x, 1)} | sometimes(limits=around(x, 1.1)) for x in xs},
        inputs={
            u: {"limits": around(u, 2), "trim": 0.2 * unit[u]} | sometimes(rate=4 * unit[u])
            for u in us
        },
        references={"x0": {"range": around("x0", 1), "hold": 5}},
        dynamics={x: equation(x) for x in xs},
        cost={
            "track": weights(xs[:2], 1),
            "terminal": weights(xs, 1),
            "move": weights(us[1:], 0.1),
            "effort": weights(us, 0.03),
        },
    )


def random_robot(seed):
    """The same, with signals, outputs, angles, soft limits, preview and formulas for numbers."""
    rng, plain = np.random.default_rng([seed, 1]), random_problem(seed)
    x0, x1, u0 = (
        f"({name} / {size})"
        for name, size in [
            ("x0", plain.x_range[0, 1]),
            ("x1", plain.x_range[1, 1]),
            ("u0", plain.u_limits[0, 1]),
        ]
    )

    def coin():
        return bool(rng.random() < 0.5)

    def limits(low, high):
        return {"limits": [low, high]} | ({"soft": f"{rng.uniform(1, 300)} * k"} if coin() else {})

    moving = {"hold": 1, "rate": 1}
    return plain.replace(
        parameters={"k": rng.uniform(0.5, 2), "half": "k / 2"},
        states={
            "heading": {"range": [-3, 3], "angle": True},
            "x1": limits(*(0.6 * plain.x_range[1]).tolist()),
        },
        inputs={"u0": {"trim": f"{plain.u_trim[0]} * half", "rate": None}},
        signals={
            "wind": {"range": [-0.5, 0.5], "preview": coin(), **moving},
            "post": {"range": [-1, 1], "preview": coin(), "angle": True},
        },
        outputs={
            "tip": {"formula": f"sin({x0}) + 0.3 * {x1}^2 + wind", "range": [-1, 1]}
            | limits(-1.6, 1.8),
            "load": {"formula": f"{u0} + 0.2 * tanh({x0} + wind)", "range": [-1, 1]}
            | limits(-0.7, 0.8),
            "bearing": {"formula": "heading - post", "range": [-3, 3], "angle": True},
        },
        references={
            "x0": {"preview": coin()},
            "tip": {"range": [-1, 1], "preview": coin(), **moving},
            "load": {"range": [-0.5, 0.5], "preview": coin(), **moving},
            "heading": {"range": ["-pi", "pi"], "hold": 3},
        },
        dynamics={
            "heading": f"0.3 * {u0} + 0.1 * sin(heading)",
            "x0": f"{plain.dynamics['x0'].text} + half * wind * {plain.x_range[0, 1]}",
        },
        cost={
            "track": {"tip": "k", "load": 0.2, "heading": 0.05, "bearing": 0.03},
            "terminal": {"tip": 2, "heading": "half / 10"},
        },
    )


@pytest.mark.parametrize("make", [random_problem, random_robot])
@pytest.mark.parametrize("seed", range(8))
def test_random_problems_agree_with_ipopt(make, seed):
    problem = make(seed)
    mpc, ipopt = vc.MPC(problem), Ipopt(problem)
    worse_minima = solved = 0
    for k, z in enumerate(scattered(problem, 40)):
        if k >= 10 and solved > 1:
            break
        arguments = problem.split(z)
        u, expected = mpc(*arguments), ipopt(*arguments)
        if expected is None:
            assert mpc.status.outcome == vc.Outcome.INFEASIBLE
            continue
        assert mpc.status.outcome == vc.Outcome.SOLVED
        if gap(problem, u, expected) >= 1e-4:
            theirs = ipopt.cost  # both solvers are local: IPOPT must then confirm our minimum
            expected = ipopt(*arguments, start=mpc.plan)
            worse_minima += ipopt.cost > theirs
        assert gap(problem, u, expected) < 1e-4
        solved += 1
    assert worse_minima <= 1 < solved


def test_a_large_dense_plant_agrees_with_ipopt():
    problem = vc.load_problem("chain", horizon=8)
    mpc, ipopt = vc.MPC(problem), Ipopt(problem)
    assert isinstance(mpc.kernel.stage.riccati, DenseFactor)
    starts, references = draw_episodes(problem, 3, 1, np.random.default_rng(0))
    for x, ref in zip(starts, references[:, 0], strict=True):
        arguments = x, ref, problem.u_trim
        assert gap(problem, mpc(*arguments), ipopt(*arguments)) < 1e-4


def test_infeasible_limits_are_named_and_violated_least():
    """On a linear plant the least violation is a linear program. Here two limits compete."""
    N, x0 = 6, np.array([0.9, 1.6])
    problem = vc.Problem(
        step=0.5,
        horizon=N,
        states={
            "p": {"range": [-1, 1], "limits": [-1, 1]},
            "v": {"range": [-0.2, 0.2], "limits": [-0.2, 5]},
        },
        inputs={"a": {"limits": [-3, 3]}},
        dynamics={"p": "v", "v": "a"},
        cost={"track": {"p": 1}, "effort": {"a": 100}},
    )

    def states(u):
        x = [x0]
        for a in u:
            x.append(problem.advance(x[-1], [a]))
        return np.ravel(x[1:])

    free = states(np.zeros(N))
    G = np.column_stack([states(u) - free for u in np.eye(N)])
    low, high = np.tile(problem.x_limits.T, N)
    excess = np.eye(2 * N)
    best = linprog(
        np.r_[np.zeros(N), np.tile(1 / np.ptp(problem.x_range, axis=1), N)],
        np.block([[G, -excess], [-G, -excess]]),
        np.r_[high - free, free - low],
        bounds=[(-3, 3)] * N + [(0, None)] * 2 * N,
    )
    mpc = vc.MPC(problem)
    assert mpc(x0, [], [0]) == pytest.approx(best.x[:1], abs=1e-4)
    assert str(mpc.status) == "limits infeasible: p"
    assert mpc.status.ok


def test_the_slides_variant_mirrors_the_papers(mpc):
    slides = vc.MPC(vc.load_problem("van_der_pol_slides"))
    assert slides([0.2, -0.1], [0.4], [-0.3]) == pytest.approx([-0.60413], abs=1e-4)
    assert mpc([0.2, -0.1], [0.4], [0.3]) == pytest.approx([0.60413], abs=1e-4)


def test_a_previous_command_beyond_the_limits_yields_to_them():
    mpc = vc.MPC(vc.load_problem("van_der_pol", inputs={"u": {"rate": 0.2}}))
    assert mpc([0, 0], [-1], [0.5]) == pytest.approx([0.4])
    assert mpc([0, 0], [-1], [3.0]) == pytest.approx([1.0])
    assert mpc.status.ok


@pytest.mark.parametrize("size", [3, 30, 1e6, 1e300])
def test_wild_states_give_a_command_within_limits_and_spoil_nothing(limited, size):
    limited.reset()
    expected = limited([0.1, 0.2], [0.5], [0])
    for z in np.random.default_rng(0).uniform(-size, size, (20, 4)):
        assert abs(limited(z[:2], z[2:3], z[3:])) <= 1
        assert limited([0.1, 0.2], [0.5], [0]) == pytest.approx(expected, abs=1e-5)
        assert limited.status.outcome == vc.Outcome.SOLVED


def test_a_prediction_that_overflows_is_a_failure(mpc):
    assert mpc([1e200, 1e200], [0], [0.25]) == [0.25]
    assert mpc.status.outcome == vc.Outcome.FAILED
    assert not mpc.status.ok


def test_one_iteration_a_step_still_settles(mpc):
    problem = mpc.problem
    capped = vc.MPC(problem, max_iterations=1)
    x, u, outcomes = np.array([1.0, 0.0]), np.zeros(1), []
    for _ in range(70):
        u = capped(x, [-0.5], u)
        x = problem.advance(x, u)
        outcomes.append(capped.status.outcome)
        assert capped.iterations == 1
    assert (outcomes[0], outcomes[-1]) == (vc.Outcome.OUT_OF_ITERATIONS, vc.Outcome.SOLVED)
    assert x == pytest.approx([-0.5, 0], abs=1e-5)


def test_a_long_horizon_on_an_unstable_plant():
    problem = vc.load_problem("cart_pole", horizon=500)
    mpc, z = vc.MPC(problem), scattered(problem, 10)
    u = np.array([mpc(*problem.split(row)) for row in z])
    assert mpc.status.outcome == vc.Outcome.SOLVED
    assert u[-1] == pytest.approx(Ipopt(problem)(*problem.split(z[-1])), abs=1e-2)


def test_far_outside_the_range_a_cold_start_finds_the_closed_loops_minimum():
    """Catching the pole takes the cart to eight times its range of speed."""
    mpc = vc.MPC(vc.load_problem("cart_pole"))
    draw = draw_episodes(mpc.problem, 200, 20, np.random.default_rng(0))
    loop = run_episodes(mpc, *draw, steps=20)
    cold, _ = mpc.solve_batch(loop.z.reshape(-1, mpc.problem.nz))
    assert np.abs(cold.ravel() - loop.u.ravel()).max() < 1e-4 * 160


def test_a_batch_row_depends_on_no_other(limited):
    z = 2 * scattered(limited.problem, 200)
    assert (limited.solve_batch(z)[0] == limited.solve_batch(z[::-1])[0][::-1]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0], [0], [0]), r"x must be 2 finite number\(s\) \(x1, x2\), but has shape \(1,\)"),
        (([1, np.nan], [0], [0]), "x must be .* but is"),
        (([1, 0], [np.inf], [0]), "ref must be"),
        (([1, 0], [0], [0, 0]), "u_prev must be"),
        ((np.zeros((2, 2)), [0], [0]), r"shape \(2, 2\)"),
        ((["a", "b"], [0], [0]), "x must be"),
        (([1, 0], None, [0]), "ref must be"),
    ],
)
def test_bad_arguments_are_named(mpc, arguments, message):
    with pytest.raises(vc.InputError, match=message):
        mpc(*arguments)


def test_any_numbers_in_and_a_new_array_out(mpc):
    first = mpc((1, 0), 0, np.zeros(1, np.float32))
    second = mpc(np.array([[-0.3, 9], [0, 9]])[:, 0], [0.5], [0])
    assert first.dtype == np.float64
    assert [*first, *second] == pytest.approx([-0.26407, 0.62819], abs=1e-4)


@pytest.mark.parametrize("options", [{"max_iterations": 0}, {"tolerance": 0}])
def test_bad_settings_are_refused(mpc, options):
    with pytest.raises(vc.InputError, match=next(iter(options))):
        vc.MPC(mpc.problem, **options)


def test_without_a_compiler_the_answers_are_the_same(limited, tmp_path):
    z = [[0.1, 0.2, 0.5, 0], [0.5, 0.9, -0.5, 1]]
    script = f"""
import vdp_control as vc
mpc = vc.MPC(vc.load_problem("van_der_pol_speed_limit"))
print(*mpc([0.1, 0.2], [0.5], [0]), *mpc.solve_batch({z})[0].ravel())
"""
    environment = os.environ | {"CC": "no-such-compiler", "XDG_CACHE_HOME": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    expected = limited.solve_batch(z)[0].ravel()[[0, 0, 1]]
    assert list(map(float, result.stdout.split())) == pytest.approx(expected, abs=1e-8)
    assert result.stderr.count("No C compiler") == len(result.stderr.splitlines()) == 1
