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
    feedback: str = ""
    """What a stabilising controller acts on: the logged "readings", or the true "state"."""
    push: float = 0.0
    substeps: int = 0
    """Of the simulation, if not the problem's own."""


_DRONE = dict.fromkeys(["x", "y", "z", "wx", "wy", "wz"], 0.005)
_DRONE |= dict.fromkeys(["qw", "qx", "qy", "qz"], 0.002)
_TANK = {"cB": 0.005, "TR": 0.1, "TK": 0.1}
CASES = {
    "van_der_pol": Case("van_der_pol", "mu", {"x1": 0.05}, 0.5),
    "van_der_pol, continuous": Case("van_der_pol", "mu", {"x1": 0.05}, 0.5, substeps=32),
    "van_der_pol, pushed": Case("van_der_pol", "mu", {"x1": 0.02, "x2": 0.02}, 0.5, push=0.1),
    "swing_up": Case("swing_up", "M,m,l", {"rail": 0.001, "hinge": 0.002}, 4),
    "cart_pole, feedback": Case(
        "cart_pole", "M,l", {"position": 0.001, "angle": 0.002}, 6, "readings", 0.05
    ),
    "cart_pole, feedback of the true state": Case(
        "cart_pole", "M,l", {"position": 0.001, "angle": 0.002}, 6, "state", 0.05
    ),
    "drone, feedback": Case("drone", "Jx,Jy,Jz,drag", _DRONE, 0.3, "readings", 0.02),
    "stirred_tank": Case("stirred_tank", "rho,mk,kw", _TANK, np.array([10, 2000])),
    "motor": Case(MOTOR, "R,L,k,J,friction,load", {"current": 0.02, "angle": 0.002}, 5, push=0.01),
}


def simulated_log(case, rows, seed):
    """Return the true problem, and a log of it from a random state, with a row each step."""
    problem, rng = load_problem(case.problem), np.random.default_rng(seed)
    logged = [problem.sensing.names.index(name) for name in case.noise]
    noise = rng.normal(size=(rows, len(logged))) * [*case.noise.values()]
    drive = np.repeat(rng.normal(size=(rows // 5 + 1, problem.nu)), 5, axis=0)[:rows] * case.drive
    push = rng.normal(size=drive.shape) * case.drive * case.push
    spread = 0.1 * np.ptp(problem.x_range, axis=1)
    start = problem.x_start + spread * rng.uniform(-1, 1, problem.nx)
    loop = _loop(case, problem, logged).mapaccum(rows)
    _, u, readings = (
        m.full().T.copy() for m in loop(np.r_[start, start], drive.T, push.T, noise.T)
    )
    angles = problem.sensing.angle[logged]
    readings[:, angles] = (readings[:, angles] + np.pi) % (2 * np.pi) - np.pi
    labels = tuple(f"{'sensors' if problem.sensors else 'states'}.{name}" for name in case.noise)
    held, t = np.hstack([u, np.tile(problem.s_start, (rows, 1))]), problem.step * np.arange(rows)
    return problem, Log(t, held, readings, t == 0, labels, ())


def _loop(case, problem, logged):
    """One step of the plant and of any LQG controller, whose state follows the plant's."""
    problem = problem.replace(substeps=case.substeps or problem.substeps)
    maths, s, nx, nu = Maths(problem), ca.SX(problem.s_start), problem.nx, problem.nu
    x, estimate, u, drive, push, noise = (
        ca.SX.sym("v", n) for n in (nx, nx, nu, nu, nu, len(logged))
    )
    rest = np.where(problem.u_trim, problem.u_trim, problem.u_limits.mean(axis=1))
    readings, command, corrected = maths.readings(x, s)[logged] + noise, rest + drive, estimate
    if case.feedback:
        centre = np.where(problem.x_range[:, 0] > 0, problem.x_start, 0)
        slopes = [ca.jacobian(maths.step(x, u, s), v) for v in (x, u)]
        a, b = (0.999 * m.full() for m in ca.Function("f", [x, u], slopes)(centre, rest))
        r = np.eye(nu) * 100 / np.ptp(problem.u_limits, axis=1) ** 2
        p = solve_discrete_are(a, b, np.eye(nx), r)
        c, v = np.eye(nx)[logged], np.diag([*case.noise.values()]) ** 2
        q = solve_discrete_are(a.T, c.T, b @ b.T * (case.drive / 10) ** 2 + 1e-7 * np.eye(nx), v)
        corrected = estimate + q @ c.T @ np.linalg.inv(c @ q @ c.T + v) @ (readings - c @ estimate)
        seen = x if case.feedback == "state" else corrected
        command -= np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a) @ (seen - centre)
    command = ca.fmin(ca.fmax(command, problem.u_limits[:, 0]), problem.u_limits[:, 1])
    following = ca.vertcat(maths.step(x, command + push, s), maths.step(corrected, command, s))
    inputs = [ca.vertcat(x, estimate), drive, push, noise]
    return ca.Function("loop", inputs, [following, command, readings])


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
