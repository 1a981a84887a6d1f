"""Simulated logs of several plants, with known parameters, for fitting."""

from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.linalg import solve_discrete_are

from vdp_control import load_problem
from vdp_control.problem.maths import Maths
from vdp_control.recording.logs import Log

MOTOR = {
    "name": "motor",
    "step": 0.01,
    "horizon": 20,
    "substeps": 2,
    "parameters": {"R": 2.0, "L": 0.05, "k": 0.3, "J": 0.01, "friction": 0.05, "load": 0.4},
    "states": {
        "current": {"range": [-5, 5]},
        "angle": {"range": ["-pi", "pi"], "angle": True},
        "speed": {"range": [-30, 30]},
    },
    "inputs": {"volts": {"limits": [-12, 12]}},
    "dynamics": {
        "current": "(volts - R * current - k * speed) / L",
        "angle": "speed",
        "speed": "(k * current - friction * tanh(speed) - load * sin(angle)) / J",
    },
    "cost": {"track": {"angle": 1}},
}


class Case(NamedTuple):
    """`noise` names what is logged. `push` is the inputs' process noise, as a share of `drive`."""

    problem: object
    fit: str
    noise: dict
    drive: float
    """The standard deviation of the random steps in each input."""
    feedback: bool = False
    push: float = 0.0


_DRONE = dict.fromkeys(["x", "y", "z", "wx", "wy", "wz"], 0.005)
_DRONE |= dict.fromkeys(["qw", "qx", "qy", "qz"], 0.002)
_TANK = {"cB": 0.005, "TR": 0.1, "TK": 0.1}
CASES = {
    "van_der_pol": Case("van_der_pol", "mu", {"x1": 0.05}, 0.5),
    "van_der_pol, pushed": Case("van_der_pol", "mu", {"x1": 0.02, "x2": 0.02}, 0.5, push=0.1),
    "swing_up": Case("swing_up", "M,m,l", {"rail": 0.001, "hinge": 0.002}, 4),
    "cart_pole, feedback": Case(
        "cart_pole", "M,l", {"position": 0.001, "angle": 0.002}, 6, True, 0.05
    ),
    "drone, feedback": Case("drone", "Jx,Jy,Jz,drag", _DRONE, 0.3, True, 0.02),
    "stirred_tank": Case("stirred_tank", "rho,mk,kw", _TANK, np.array([10, 2000])),
    "motor": Case(MOTOR, "R,L,k,J,friction,load", {"current": 0.02, "angle": 0.002}, 5, push=0.01),
}


def simulated_log(case, rows, seed):
    """Return the true problem, and a log of it from a random state, with a row each step."""
    problem, rng = load_problem(case.problem), np.random.default_rng(seed)
    maths, nx, nu = Maths(problem), problem.nx, problem.nu
    x, u, s = ca.SX.sym("x", nx), ca.SX.sym("u", nu), ca.SX(problem.s_start)
    rest = np.where(problem.u_trim, problem.u_trim, problem.u_limits.mean(axis=1))
    centre = np.where(problem.x_range[:, 0] > 0, problem.x_start, 0)
    following = maths.step(x, u, s)
    gain = np.zeros((nu, nx))
    if case.feedback:
        slopes = ca.Function("f", [x, u], [ca.jacobian(following, x), ca.jacobian(following, u)])
        a, b = (0.999 * m.full() for m in slopes(centre, rest))
        r = np.eye(nu) * 100 / np.ptp(problem.u_limits, axis=1) ** 2
        p = solve_discrete_are(a, b, np.eye(nx), r)
        gain = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)
    drive, push, error = ca.SX.sym("d", nu), ca.SX.sym("w", nu), ca.SX.sym("e", nx)
    command = ca.fmin(
        ca.fmax(rest + drive - gain @ (x + error - centre), problem.u_limits[:, 0]),
        problem.u_limits[:, 1],
    )
    outputs = [maths.step(x, command + push, s), command, maths.readings(x, s)]
    loop = ca.Function("loop", [x, drive, push, error], outputs).mapaccum(rows)
    names = problem.sensing.names
    errors = rng.normal(size=(rows, len(names))) * [case.noise.get(name, 0) for name in names]
    steps = np.repeat(rng.normal(size=(rows // 5 + 1, nu)), 5, axis=0)[:rows] * case.drive
    pushes = rng.normal(size=(rows, nu)) * case.drive * case.push
    start = problem.x_start + 0.1 * np.ptp(problem.x_range, axis=1) * rng.uniform(-1, 1, nx)
    seen = errors if case.feedback else np.zeros((rows, nx))  # the feedback acts on noisy readings
    _, commands, exact = (m.full().T for m in loop(start, steps.T, pushes.T, seen.T))
    readings = (exact + errors)[:, [names.index(name) for name in case.noise]]
    angles = problem.sensing.angle[[names.index(name) for name in case.noise]]
    readings[:, angles] = (readings[:, angles] + np.pi) % (2 * np.pi) - np.pi
    labels = tuple(f"{'sensors' if problem.sensors else 'states'}.{name}" for name in case.noise)
    held = np.hstack([commands, np.tile(problem.s_start, (rows, 1))])
    t, first = problem.step * np.arange(rows), np.arange(rows) == 0
    return problem, Log(
        t, np.ascontiguousarray(held), np.ascontiguousarray(readings), first, labels, ()
    )


def guessed(problem, names, seed):
    """Return the problem with each of some parameters 50% too high or too low."""
    factors = np.random.default_rng([seed, 1]).choice([0.5, 1.5], len(names)).tolist()
    guesses = {n: problem.parameters[n] * f for n, f in zip(names, factors, strict=True)}
    return problem.replace(parameters=guesses)


def write_csv(path, problem, log):
    """Save a log with a column for each reading, input and signal."""
    header = ",".join(["t", *log.names, *problem.inputs, *problem.signals])
    table = np.column_stack([log.t, log.readings, log.held])
    np.savetxt(path, table, "%.10g", ",", header=header, comments="")
