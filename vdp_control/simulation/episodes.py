"""Many closed-loop episodes of one controller, compiled and on all cores."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import inf
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController
from vdp_control.errors import InputError, unknown_name
from vdp_control.native.dynamics import step_kernel
from vdp_control.native.program import Program, cores
from vdp_control.problem.problem import Problem

DIVERGED = 100.0
"""An episode is stopped once a state is this many range widths from the middle of its range."""
FINER, FEWEST_FINE = 4, 16
"""A fine plant has this many times the problem's substeps, and at least this many in a step."""
_CHUNKS, _CHUNK_STEPS = 32, 2**16  # enough chunks to share out, each short enough to interrupt


@dataclass(frozen=True)
class Episodes:
    """The outcome of n episodes. Without `keep`, the arrays that have steps have none."""

    z: Array
    """(n, steps, nz): what the controller saw. NaN after an episode has diverged."""
    u: Array
    """(n, steps, nu): what it answered. NaN likewise."""
    codes: Array
    """(n, steps) int64, for the controller's `describe`; -1 after an episode has diverged."""
    cost: Array
    """(n,): the problem's track, move and effort costs, summed. Infinite if it diverged."""
    violation: Array
    """(n,): the most that a state exceeded a limit after any step, over the width of its range."""
    x_end: Array
    """(n, nx): the state after the last step."""

    @property
    def diverged(self) -> Array:
        """(n,) bool."""
        return np.isinf(self.cost)


def draw_episodes(
    problem: Problem, n: int, steps: int, rng: np.random.Generator, within: Array | None = None
) -> tuple[Array, Array]:
    """Draw starts (n, nx) and references (n, steps, nr), uniformly in their ranges.

    Each reference is drawn anew after its `hold`. With `steps` = 1 they are constant. A box
    `within` (nx, 2) narrows the ranges of the starts.
    """
    low, high = problem.x_range.T if within is None else problem.x_range.T.clip(*within.T)
    starts = rng.uniform(low, high, (n, problem.nx))
    references = np.empty((n, steps, problem.nr))
    for i, hold in enumerate(problem.r_hold):
        level = np.arange(steps) // max(round(hold / problem.step), 1)
        low, high = problem.r_range[i]
        references[..., i] = rng.uniform(low, high, (n, level[-1] + 1))[:, level]
    return starts, references


def run_episodes(
    controller: KernelController,
    starts: ArrayLike,
    references: ArrayLike,
    *,
    steps: int,
    u_prev: ArrayLike | None = None,
    keep: bool = True,
    noise: ArrayLike = 0.0,
    parameters: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    fine: bool = False,
) -> Episodes:
    """Run the controller on its problem's plant, resetting it at the start of each episode.

    Args:
        starts: (n, nx).
        references: (n, steps, nr), or (n, 1, nr) for constant ones.
        u_prev: the first previous command, (n, nu) or (nu,). By default the inputs' `start`.
        keep: whether to return every step.
        noise: standard deviation of the Gaussian error on the measured states, () or (nx,).
        parameters: the plant's values, () or (n,), where they differ from the problem's.
        seed: of the noise. The result does not depend on the number of cores.
        fine: whether the plant takes shorter substeps than the problem's, as `FINER` says. The
            `violation` is then measured after each of them, and so between commands too.
    """
    problem = controller.problem
    n = len(np.asarray(starts))
    x = _rows("starts", starts, n, problem.nx).copy()
    held = 1 if np.shape(references)[1:2] == (1,) else steps
    ref = _rows("references", references, n, held, problem.nr)
    first = _rows("u_prev", problem.u_start if u_prev is None else u_prev, n, problem.nu)
    sigma = _rows("noise", noise, problem.nx)
    theta = np.tile(np.array(list(problem.parameters.values()), float), (n, 1))
    for name, values in (parameters or {}).items():
        if name not in problem.parameters:
            raise InputError(unknown_name("parameter", name, problem.parameters))
        theta[:, list(problem.parameters).index(name)] = _rows(name, values, n)

    kept = steps if keep else 0
    z, u = (np.full((n, kept, size), np.nan) for size in (problem.nz, problem.nu))
    codes, cost, violation = np.full((n, kept), -1), np.zeros(n), np.zeros(n)
    programs = _programs.setdefault(controller, {})
    if fine not in programs:
        programs[fine] = _compile(controller, fine)
    program = programs[fine]
    size = max(min(n // _CHUNKS, _CHUNK_STEPS // max(steps, 1)), 1)

    def run(start: int) -> None:
        rows = slice(start, start + size)
        shape = (len(x[rows]), steps if sigma.any() else 0, problem.nx)
        errors = np.random.default_rng([seed, start]).standard_normal(shape) * sigma
        by_step = [ref[rows], errors, z[rows], u[rows], codes[rows]]
        flat = [a.reshape(a.shape[0] * a.shape[1], *a.shape[2:]) for a in by_step]
        program.clone()(
            steps, x[rows], first[rows], theta[rows], cost[rows], violation[rows], *flat
        )

    with ThreadPoolExecutor(cores() if program.compiled else 1) as pool:
        list(pool.map(run, range(0, n, size)))
    return Episodes(z, u, codes, cost, violation, x)


def _rows(label: str, values: ArrayLike, *shape: int) -> Array:
    try:
        array = np.ascontiguousarray(np.broadcast_to(np.asarray(values, float), shape))
    except ValueError:
        raise InputError(f"{label} must have shape {shape}, not {np.shape(values)}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{label} must be finite")
    return array


_programs: WeakKeyDictionary[KernelController, dict[bool, Program]] = WeakKeyDictionary()


def fine_plant(problem: Problem) -> tuple[Problem, int]:
    """Return the plant whose step is one fine substep, and how many of those a command lasts."""
    parts = max(FINER * problem.substeps, FEWEST_FINE)
    content = {name: getattr(problem, name) for name in Problem.model_fields}
    content |= {"step": problem.step / parts, "substeps": 1}
    return Problem.model_construct(**content), parts  # unchecked: its step may be below a file's


def _compile(controller: KernelController, fine: bool) -> Program:
    problem, kernel = controller.problem, controller.kernel
    nx, nr, nu = problem.nx, problem.nr, problem.nu
    plant, parts = fine_plant(problem) if fine else (problem, 1)
    advance = step_kernel(plant, varied=list(problem.parameters))
    middle, width = problem.x_range.mean(axis=1), np.ptp(problem.x_range, axis=1)

    def stage_cost(x: Array, ref: Array, u_prev: Array, u: Array) -> float:
        target = np.zeros(nx)
        for i in range(nr):
            target[problem.r_index[i]] = ref[i]
        cost = 0.0
        for i in range(nx):
            cost += problem.w_track[i] * (x[i] - target[i]) ** 2
        for i in range(nu):
            cost += problem.w_move[i] * (u[i] - u_prev[i]) ** 2
            cost += problem.w_effort[i] * (u[i] - problem.u_trim[i]) ** 2
        return cost

    def excess(x: Array) -> float:
        worst = 0.0
        for i in range(nx):
            if not abs(x[i] - middle[i]) <= DIVERGED * width[i]:
                return inf
            beyond = max(problem.x_limits[i, 0] - x[i], x[i] - problem.x_limits[i, 1])
            worst = max(worst, beyond / width[i])
        return worst

    def episodes(
        steps: int,
        x: Array,
        first: Array,
        theta: Array,
        cost: Array,
        violation: Array,
        references: Array,
        errors: Array,
        z: Array,
        u: Array,
        codes: Array,
    ) -> None:
        """The last five arrays have a row a step of each episode, or fewer if that is unneeded."""
        held = np.zeros(nu + theta.shape[1])  # the plant's input, then its parameters
        u_prev = held[:nu]
        for e in range(len(x)):
            kernel.reset()
            u_prev[:] = first[e]
            held[nu:] = theta[e]
            for row in range(e * steps, (e + 1) * steps):
                ref = references[row if len(references) > len(x) else e]
                for i in range(nx):
                    kernel.z[i] = x[e, i] + (errors[row, i] if len(errors) else 0.0)
                kernel.z[nx : nx + nr] = ref
                kernel.z[nx + nr :] = u_prev
                if len(z):
                    z[row] = kernel.z
                code = kernel.step()
                if len(z):
                    u[row], codes[row] = kernel.u, code
                cost[e] += stage_cost(x[e], ref, u_prev, kernel.u)
                u_prev[:] = kernel.u
                for _ in range(parts):
                    advance(x[e], held, x[e])
                    violation[e] = max(violation[e], excess(x[e]))
                if violation[e] == inf:
                    cost[e] = inf
                    break

    rows = [(nx,), (nu,), (len(problem.parameters),), (), (), (nr,), (nx,), (problem.nz,), (nu,)]
    return Program(episodes, 0, *(np.zeros((1, *row)) for row in rows), np.zeros(1, np.int64))
