"""Many closed-loop episodes of one controller, compiled and on all cores."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from math import inf, isfinite
from weakref import WeakKeyDictionary

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array, concatenated
from vdp_control.control.controller import KernelController
from vdp_control.control.sensed import SensedKernel
from vdp_control.errors import InputError, unknown_name
from vdp_control.native.dynamics import step_kernel, violation_kernel
from vdp_control.native.program import Program, cores
from vdp_control.native.symbolic import trace
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.problem.maths import Maths
from vdp_control.problem.problem import Problem
from vdp_control.simulation.motion import draw
from vdp_control.solver.codes import WAITING

DIVERGED = 100.0
"""An episode is stopped once a state is this many range widths from where it started."""
FINER, FEWEST_FINE = 4, 16
"""A fine plant has this many times the problem's substeps, and at least this many in a step."""
_CHUNKS, _CHUNK_STEPS = 32, 2**16  # enough chunks to share out, each short enough to interrupt


@dataclass(frozen=True)
class Episodes:
    """The outcome of n episodes. Without `keep`, the arrays that have steps have none."""

    z: Array
    """(n, steps, nz): what the controller saw or, through an estimator, would ideally have seen.
    NaN after an episode has diverged."""
    u: Array
    """(n, steps, nu): what it answered. NaN likewise."""
    codes: Array
    """(n, steps) int64, as in `solver.codes`; -1 after an episode has diverged."""
    cost: Array
    """(n,): the problem's stage costs, summed from the first command. Infinite if it diverged."""
    violation: Array
    """(n,): the most that a hard limit was exceeded in any step, as a share of the range."""
    x_end: Array
    """(n, nx): the state after the last step."""
    error: Array
    """(n, ny): the RMS distance of y from its target in the last steps. Infinite if it diverged.
    A target beyond a hard limit stands for that limit."""
    estimated: Array = field(default_factory=lambda: np.empty(0))
    """(n, steps, nz): what the controller saw through an estimator. Empty if there was none."""

    @property
    def seen(self) -> Array:
        """(n, steps, nz): what the controller answered."""
        return self.estimated if self.estimated.size else self.z

    @classmethod
    def joined(cls, parts: Iterable["Episodes"]) -> "Episodes":
        return cls(*concatenated(parts))

    @property
    def diverged(self) -> Array:
        """(n,) bool."""
        return np.isinf(self.cost)

    @property
    def broke_limit(self) -> Array:
        """(n,) bool. An episode that diverged counts."""
        return self.violation > LIMIT_TOLERANCE


def draw_episodes(
    problem: Problem, n: int, steps: int, rng: np.random.Generator, within: Array | None = None
) -> tuple[Array, Array]:
    """Draw starts (n, nx), and the exogenous values: the references, then the signals.

    Those have the shape (n, steps + lookahead, nr + ns), and move as the problem says. With `steps`
    = 1 they are one row, and so constant. A box `within` (nx, 2) narrows the ranges of the starts.
    """
    low, high = problem.x_range.T if within is None else problem.x_range.T.clip(*within.T)
    starts = rng.uniform(low, high, (n, problem.nx))
    t = problem.step * np.arange(steps + problem.layout.lookahead * (steps > 1))
    motions = [*problem.references.values(), *problem.signals.values()]
    exogenous = np.empty((n, len(t), len(motions)))
    for i, motion in enumerate(motions):
        exogenous[..., i] = draw(motion, n, t, problem.step, rng)
    return starts, exogenous


def run_episodes(
    controller: KernelController,
    starts: ArrayLike,
    exogenous: ArrayLike,
    *,
    steps: int,
    u_prev: ArrayLike | None = None,
    keep: bool = True,
    sensed: bool = False,
    noise: ArrayLike | None = None,
    parameters: Mapping[str, ArrayLike] | None = None,
    seed: ArrayLike = 0,
    tail: int = 1,
    fine: bool = False,
) -> Episodes:
    """Run the controller on its problem's plant, resetting it at the start of each episode.

    Args:
        starts: (n, nx).
        exogenous: (n, rows, nr + ns), as `draw_episodes` gives them. The last row is held.
        u_prev: the first previous command, (n, nu) or (nu,). By default the inputs' `start`.
        keep: whether to return every step.
        sensed: whether the problem's sensors and estimator, if any, stand before the controller.
        noise: standard deviation of the Gaussian error of each reading, or else of each state. By
            default a sensor has its `noise`, and a state none.
        parameters: the plant's values, () or (n,), where they differ from the problem's.
        seed: of the noise: one for all episodes, or (n,), one for each.
        tail: over how many of the last steps the `error` is taken.
        fine: whether the plant takes shorter substeps than the problem's, as `FINER` says. The
            `violation` is then measured after each of them, and so between commands too.
    """
    problem = controller.problem
    n = len(np.asarray(starts))
    x = _rows("starts", starts, n, problem.nx).copy()
    length = (*np.shape(exogenous)[1:2], steps)[0]
    length = length if length == 1 else max(length, steps)
    told = _rows("references and signals", exogenous, n, length, problem.nr + problem.ns)
    first = _rows("u_prev", problem.u_start if u_prev is None else u_prev, n, problem.nu)
    sensed = sensed and problem.sensing.needs_estimator
    usual = problem.sensing.noise if sensed else np.zeros(problem.nx)
    sigma = _rows("noise", usual if noise is None else noise, len(usual))
    for name in (parameters or {}).keys() - problem.parameters.keys():
        raise InputError(unknown_name("parameter", name, problem.parameters))
    changes = {name: _rows(name, values, n) for name, values in (parameters or {}).items()}
    theta = np.empty((n, len(problem.parameters)))
    for column, values in zip(theta.T, problem.parameter_values(changes).values(), strict=True):
        column[:] = values

    kept = steps if keep else 0
    z, u = (np.full((n, kept, size), np.nan) for size in (problem.nz, problem.nu))
    estimated = np.full((n, kept * sensed, problem.nz), np.nan)
    codes, cost, violation = np.full((n, kept), -1), np.zeros(n), np.zeros(n)
    squares, tail = np.zeros((n, problem.ny)), max(min(tail, steps), 1)
    seeds = np.c_[np.broadcast_to(seed, n), np.arange(n) * (np.ndim(seed) == 0)].tolist()
    if _programs.get(controller, (None,))[0] is not problem:  # as after `MPC.tune`
        _programs[controller] = problem, {}
    programs = _programs[controller][1]
    if (fine, sensed) not in programs:
        programs[fine, sensed] = _compile(controller, fine, sensed)
    program = programs[fine, sensed]
    size = max(min(n // _CHUNKS, _CHUNK_STEPS // max(steps, 1)), 1)

    def run(start: int) -> None:
        rows = slice(start, start + size)
        errors = np.empty((len(x[rows]), steps if sigma.any() else 0, len(sigma)))
        for own, entropy in zip(errors if errors.size else (), seeds[rows], strict=False):
            own[:] = np.random.default_rng(entropy).standard_normal(own.shape) * sigma
        by_step = [told[rows], errors, z[rows], estimated[rows], u[rows], codes[rows]]
        flat = [a.reshape(a.shape[0] * a.shape[1], *a.shape[2:]) for a in by_step]
        by_episode = [a[rows] for a in (x, first, theta, cost, violation, squares)]
        program.clone()(steps, tail, *by_episode, *flat)

    with ThreadPoolExecutor(cores() if program.compiled else 1) as pool:
        list(pool.map(run, range(0, n, size)))
    squares[np.isinf(cost)] = inf
    return Episodes(z, u, codes, cost, violation, x, np.sqrt(squares / tail), estimated)


def _rows(label: str, values: ArrayLike, *shape: int) -> Array:
    try:
        array = np.ascontiguousarray(np.broadcast_to(np.asarray(values, float), shape))
    except ValueError:
        raise InputError(f"{label} must have shape {shape}, not {np.shape(values)}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{label} must be finite")
    return array


_programs: WeakKeyDictionary[KernelController, tuple[Problem, dict[tuple[bool, bool], Program]]]
_programs = WeakKeyDictionary()


def fine_plant(problem: Problem) -> tuple[Problem, int]:
    """Return the plant whose step is one fine substep, and how many of those a command lasts."""
    parts = max(FINER * problem.substeps, FEWEST_FINE)
    content = {name: getattr(problem, name) for name in Problem.model_fields}
    content |= {"step": problem.step / parts, "substeps": 1}
    return Problem.model_construct(**content), parts  # unchecked: its step may be below a file's


def _compile(controller: KernelController, fine: bool, sensed: bool) -> Program:
    problem = controller.problem
    behind = SensedKernel(problem, controller.kernel) if sensed else None
    kernel = behind or controller.kernel
    nx, nr, nu, ns, layout = problem.nx, problem.nr, problem.nu, problem.ns, problem.layout
    plant, parts = fine_plant(problem) if fine else (problem, 1)
    advance = step_kernel(plant, varied=list(problem.parameters))
    stage_cost = trace(Maths(problem).stage_cost, nx, nu, nu, nr, ns)
    tracking_error = trace(Maths(problem).reachable_error, nx, nu, nr, ns)
    violations = violation_kernel(problem)
    limited = tuple(np.flatnonzero(np.isfinite(problem.y_limits).any(axis=1)).tolist())
    bounded = tuple(np.flatnonzero(~problem.x_periodic).tolist())
    width = np.ptp(problem.x_range, axis=1)
    seen_x, seen_u_prev = layout.x.of(kernel.z), layout.u_prev.of(kernel.z)
    readings = behind.readings if behind else seen_x

    def sensors(x: ca.SX, s: ca.SX, parameters: ca.SX) -> ca.SX:
        return Maths.with_parameters(problem, parameters).readings(x, s)

    read = trace(sensors, nx, ns, len(problem.parameters)) if sensed else None

    def move(start: Array, x: Array, held: Array, s_next: Array) -> float:
        """Take a step of the plant. Return its worst violation, or infinity if it diverges."""
        before, excess, worst = np.empty(nx), np.empty(problem.ny), 0.0
        for part in range(parts):
            before[:] = x
            advance(x, held, x)
            if part < parts - 1:
                violations(before, held, x, held[nu : nu + ns], excess)
            else:
                violations(before, held, x, s_next, excess)
            for entry in limited:
                worst = max(worst, excess[entry]) if isfinite(excess[entry]) else inf
        for state in bounded:
            if not abs(x[state] - start[state]) <= DIVERGED * width[state]:
                return inf
        return worst

    def episodes(
        steps: int,
        tail: int,
        x: Array,
        first: Array,
        theta: Array,
        cost: Array,
        violation: Array,
        squares: Array,
        exogenous: Array,
        errors: Array,
        z: Array,
        estimated: Array,
        u: Array,
        codes: Array,
    ) -> None:
        """The last six arrays have a row a step of each episode, or fewer if that is unneeded."""
        held = np.zeros(nu + ns + theta.shape[1])  # as `advance` takes it
        u_prev, stage, length = held[:nu], np.empty(1), len(exogenous) // len(x)
        error, start = np.empty(problem.ny), np.empty(nx)
        for e in range(len(x)):
            kernel.reset()
            waiting = False
            start[:] = x[e]
            u_prev[:] = first[e]
            held[nu + ns :] = theta[e]
            for k in range(steps):
                row, last = e * steps + k, (e + 1) * length - 1
                now = min(e * length + k, last)
                seen_x[:] = x[e]
                if read is not None:
                    read(x[e], exogenous[now, nr:], theta[e], readings)
                for i in range(len(readings)):
                    readings[i] += errors[row, i] if len(errors) else 0.0
                for j in range(len(layout.told)):
                    ahead = min(now + layout.source[0, j], last)
                    kernel.z[layout.told[j]] = exogenous[ahead, layout.source[1, j]]
                seen_u_prev[:] = u_prev
                if len(z):
                    z[row] = kernel.z
                code = kernel.step()
                if len(z):
                    u[row] = kernel.u
                    codes[row] = code
                if len(estimated):
                    estimated[row] = kernel.z
                stage_cost(x[e], kernel.u, u_prev, exogenous[now, :nr], exogenous[now, nr:], stage)
                cost[e] = stage[0] + (0.0 if waiting and code != WAITING else cost[e])
                waiting = code == WAITING
                if k >= steps - tail:
                    tracking_error(x[e], kernel.u, exogenous[now, :nr], exogenous[now, nr:], error)
                    for i in range(problem.ny):
                        squares[e, i] += error[i] * error[i]
                u_prev[:] = kernel.u
                held[nu : nu + ns] = exogenous[now, nr:]
                violation[e] = max(
                    violation[e], move(start, x[e], held, exogenous[min(now + 1, last), nr:])
                )
                if violation[e] == inf or not isfinite(cost[e]):
                    violation[e], cost[e] = inf, inf
                    break

    rows = [(nx,), (nu,), (len(problem.parameters),), (), (), (problem.ny,)]
    rows += [(nr + ns,), (len(readings),), (problem.nz,), (problem.nz,), (nu,)]
    return Program(episodes, 0, 0, *(np.zeros((1, *row)) for row in rows), np.zeros(1, np.int64))
