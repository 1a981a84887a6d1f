"""Sampled trajectories, with the worst command errors, lie inside the compiled enclosures."""

import mpmath
import numpy as np
import pytest

from benchmarks.networks import OSCILLATOR_AT_REST, box, random_model, random_network
from benchmarks.planted import shift_invariant_model
from vdp_control import load_problem
from vdp_control.native.program import Program
from vdp_control.network.file import build_model
from vdp_control.proof.tape import OutOfScope, Tape
from vdp_control.proof.transition import LoopEnclosure
from vdp_control.reading.formulas import FUNCTIONS

STEPS, ERROR = 6, 1e-4

EVERYTHING = {
    "x1": "sin(x2) + tan(x1/4) - asin(x1/9) + acos(x2/9) - atan(x1*x2) + cosh(x2/3)^-2 - 2",
    "x2": "u - sinh(x1/2) - tanh(x2)*exp(-x1^2) + log(9 + x1)/sqrt(9 + x2) - abs(x2)^3/9"
    " + min(x1, 0.2)*max(u, cos(x2)) + (9 + x1)^0.3 - 2^(x2/4)",
}


def tube(model):
    """Compile the kernel that writes the enclosure after each step, and counts them."""
    loop = LoopEnclosure(model)
    nz = loop.n
    loop.command_error[:] = ERROR
    identity = np.eye(nz)

    def follow(start, hulls):
        loop.start(start, identity, np.zeros(nz))
        for k in range(len(hulls)):
            if not loop.step():
                return k
            for i in range(nz):
                hulls[k, i, 0] = loop.forms.c[i] - loop.forms.radius[i]
                hulls[k, i, 1] = loop.forms.c[i] + loop.forms.radius[i]
        return len(hulls)

    return loop.coordinates, Program(follow, np.zeros((nz, 2)), np.zeros((STEPS, nz, 2)))


def oscillator(**changes):
    return load_problem("van_der_pol", **changes)


@pytest.mark.parametrize(
    ("problem", "network"),
    [
        (oscillator(), ((12, 12), "tanh", OSCILLATOR_AT_REST)),
        (oscillator(inputs={"u": {"rate": 0.5}}), ((9, 9), "relu")),
        (oscillator(dynamics=EVERYTHING, step=0.1, substeps=1), ((3,), "tanh")),
        (
            oscillator(
                references={},
                inputs={"v": {"limits": [0, 1]}},
                states={"x3": {"range": [0, 1]}},
                dynamics={"x1": "x2 - v*x3", "x3": "0.1"},
            ),
            ((5,), "tanh"),
        ),
    ],
    ids=["tanh at rest", "relu with a rate", "every function", "two inputs and no reference"],
)
def test_trajectories_lie_inside_their_enclosures(problem, network):
    model = build_model(problem, random_network(problem, *network), box(problem), {})
    assert_enclosed(model)


def test_reduced_enclosures_hold_the_trajectories_of_every_reference():
    assert_enclosed(shift_invariant_model())


def assert_enclosed(model):
    problem, (coordinates, follow), rng = model.problem, tube(model), np.random.default_rng(0)
    hulls, tightness = np.zeros((STEPS, coordinates.size, 2)), []
    for radius in 10 ** rng.uniform(-5, -0.3, 80):
        start = coordinates.project(rng.uniform(*box(problem).T))[:, None] + [-radius, radius]
        w = rng.uniform(*(start + np.array([-3, 3]) * radius).T, (300, coordinates.size))
        z = rng.uniform(*box(problem).T, (300, problem.nz))
        z[:, coordinates.kept] = w.clip(*start.T)
        z = z @ coordinates.frame.T
        for k in range(follow(start, hulls)):
            x, ref, _ = problem.split(z)
            u = model.graph(z) + rng.choice([-ERROR, ERROR], (len(z), problem.nu))
            z = np.hstack([problem.advance(x, u), ref, u])
            w = coordinates.project(z)
            assert ((hulls[k, :, 0] <= w) & (w <= hulls[k, :, 1])).all()
            tightness.append(np.ptp(w[:, 1]) / np.ptp(hulls[k, 1]))
    assert len(tightness) > 60 * STEPS and np.median(tightness) > 0.8


def test_the_test_above_uses_every_function_that_is_continuous():
    unused = {name for name in FUNCTIONS if f"{name}(" not in str(EVERYTHING)}
    assert unused == {"sign", "atan2"}


@pytest.mark.parametrize(
    ("problem", "hidden", "reason"),
    [
        ("quadcopter", (4,), "too large: it has 16 dimensions after reduction"),
        ("van_der_pol", (256, 256), "over 40,000 multiplications"),
        (oscillator(substeps=400), (4,), "over 2,000 operations"),
        (oscillator(dynamics={"x1": "x2 - sign(x2)/9"}), (4,), "function sign"),
    ],
)
def test_what_cannot_be_attempted_is_named(problem, hidden, reason):
    with pytest.raises(OutOfScope, match=reason):
        LoopEnclosure(random_model(problem, hidden))


@pytest.mark.parametrize("exponent", range(-7, 8))
def test_a_power_is_exact_where_a_zero_parameter_leaves_its_base_constant(exponent):
    power = (2 + 0.0 * Tape(1).term(0)) ** exponent
    assert not power.weights and power.constant == 2.0**exponent


def test_a_function_of_constants_takes_no_row_and_keeps_its_error():
    tape = Tape(1)
    folded = 1e9 * tape.call("tanh", tape.call("exp", -0.5) * tape.call("sin", 2.0))
    with mpmath.workdps(50):
        exact = 1e9 * mpmath.tanh(mpmath.exp(-0.5) * mpmath.sin(2))
        assert len(tape) == 1 and abs(float(folded.constant) - exact) < float(folded.error) < 1
    assert tape.errors[(folded + tape.term(0)).row] > 0
    assert tape.shifts([0]) is not None
    _ = folded * tape.term(0)
    assert tape.shifts([0]) is None  # an inexact number is never a weight
