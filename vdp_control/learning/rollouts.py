"""The closed-loop cost of a network, and its gradient through the plant's model, as one kernel.

A *window* is a stretch of closed loop from a given start. Four windows run at once, in the lanes of
a vector register. The plant's derivatives come from CasADi, and the adjoint runs back through time.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import casadi as ca
import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.learning.backpropagation import Backpropagation
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.scaling import Scaling
from vdp_control.native.lanes import LANES, InLanes, lanes
from vdp_control.native.program import Program
from vdp_control.native.symbolic import trace
from vdp_control.network.projection import project, projected
from vdp_control.problem.limits import clip_command
from vdp_control.problem.maths import Maths
from vdp_control.problem.problem import Problem
from vdp_control.scoring.judging import BETWEEN_COMMANDS, tracked

COST, TRACKING, PENALTY, VIOLATION, INTRUSION = range(SCORES := 5)
"""The scores of a window: the sums of its stage costs, of their part that is for references, and of
its penalties; and the most that it exceeds a hard limit, and one of an output, in margins."""
PARTS = 4
"""A batch is shared out in this many parts, so that sums do not depend on the core count."""
ESCAPED = 30.0
"""A window ends early once a state is this many range widths from where it started."""
BROKEN, AFTERWARDS = 1.0, 0.05
"""Once a window is this many margins past an output's limit, what follows counts only so much. A
path through an obstacle then learns to stop short, and not to hurry on."""
BULGE_MARGIN = 0.025
"""The margin, as a share of a range, to what a certificate allows between commands."""
NARROWEST, PROJECTED = 0.001, 0.01
"""An excess is measured in margins, but in no less than the first share of a range. At a limit that
the command is projected onto, it is measured in the second."""


@dataclass
class Objective:
    """A window's loss, given its scores: a root of its cost and of its tracking, plus its penalty.

    The roots let a quiet window count beside a large transient, so the network is precise in both.
    """

    cost: float
    """A typical window's, by which costs are divided."""
    tracking: float
    """The same for its tracking cost, once the transient is over."""
    margins: Array
    """(ny, 2): how far inside each hard limit the penalty starts, in its quantity's units."""
    tracking_weight: float = 0.01
    penalty_weight: float = 0.1
    """A step on a limit adds about half of this to the loss, which is 2 for a typical window."""
    damping: float = 0.3
    """A window's penalty fades at this rate for each margin by which it breaks a limit, beyond the
    first. Such a window often has no way to keep the limit, and would drown those that have."""
    learned: float = 0.6
    """The weights learn from this first share of a window. The rest shows what that leads to."""
    largest_adjoint: float = np.inf
    """The adjoint is shortened to this length at each step, since it explodes where paths part."""

    def follow(self, outcome: "Outcome") -> None:
        """Keep `largest_adjoint` at three times what most windows reach that have no penalty."""
        if len(quiet := np.sort(outcome.adjoints[outcome.scores[:, PENALTY] == 0])) > 4:
            wanted, known = 3 * quiet[int(0.8 * len(quiet))], self.largest_adjoint
            self.largest_adjoint = 0.95 * known + 0.05 * wanted if known < np.inf else wanted

    def packed(self) -> Array:
        """Return the kernel's `settings`: the `_SCALARS`, then the margins."""
        return np.array([*(getattr(self, name) for name in _SCALARS), *self.margins.ravel()])


_SCALARS = (
    "cost",
    "tracking",
    "tracking_weight",
    "penalty_weight",
    "damping",
    "largest_adjoint",
    "learned",
)
_LEARNED = _SCALARS.index("learned")


@dataclass(frozen=True)
class Windows:
    """A batch of n windows, a multiple of `PARTS` times `LANES`."""

    exogenous: Array
    """(any, nr + ns + 1): a row a step. The last column is not read."""
    points: Array
    """(n, nx + nu): the state and the previous command at which each starts."""
    rows: Array
    """(n,) int64: its first row of `exogenous`."""
    stops: Array
    """(n,) int64: the step whose state is reported as `reached`."""
    urgency: Array
    """(n,): how many times its penalty counts."""


@dataclass(frozen=True)
class Outcome:
    """What a batch of n windows gave."""

    gradient: Array
    """(p,): of the mean loss."""
    scores: Array
    """(n, SCORES)."""
    adjoints: Array
    """(n,): the greatest length that each window's adjoint reached."""
    reached: Array
    """(n, nx + nu): the state and the previous command at each window's stop."""


def tracking_weights(problem: Problem) -> Array:
    """Return the weights, (ny,), of the errors that can vanish: while references move, theirs."""
    moves = any(reference.rate for reference in problem.references.values())
    counted = np.isin(np.arange(problem.ny), problem.r_index) | (not moves)
    return np.asarray(tracked(problem) * counted)


def moving(problem: Problem) -> Array:
    """Tell which exogenous values move within a window, (nr + ns,), as 1 or 0."""
    motions = [*problem.references.values(), *problem.signals.values()]
    return constant((bool(m.preview or m.rate) for m in motions), np.int64)


class Rollouts:
    """Runs batches of windows of `steps` steps for one shape of network."""

    def __init__(self, scaling: Scaling, net: Perceptron, steps: int, pool: Executor) -> None:
        self._kernel, self._pool = _Kernel(scaling, net, steps), pool
        problem, none = scaling.problem, np.empty(0, np.int64)
        sizes = problem.nr + problem.ns + 1, problem.nx + problem.nu, SCORES + 1
        exogenous, starts, results = (np.empty((0, size)) for size in sizes)
        program = Program(self._kernel.run, exogenous, starts, none, none, np.empty(0), results, 0)
        self._programs = [program.clone() for _ in range(PARTS)]

    def __call__(
        self, theta: Array, objective: Objective, windows: Windows, probed: int = 0
    ) -> Outcome:
        """Run the windows with the parameters `theta`, (p,).

        Given a number of `probed` steps, only those are run, and there is no gradient.
        """
        kernel, settings, n = self._kernel, objective.packed(), len(windows.rows)
        reached, results = windows.points.copy(), np.empty((n, SCORES + 1))
        by_window = reached, windows.rows, windows.stops, windows.urgency, results

        def part(i: int) -> Array:
            program, own = self._programs[i], slice(i * n // PARTS, (i + 1) * n // PARTS)
            kernel.network.pack(theta, program.view(kernel.network.weights))
            program.view(kernel.settings)[:] = settings
            program(windows.exogenous, *(array[own] for array in by_window), probed)
            return kernel.network.unpack(program.view(kernel.network.gradient))

        mapped = self._pool.map if self._programs[0].compiled else map
        gradient = sum(mapped(part, range(PARTS))) / n
        return Outcome(np.asarray(gradient), results[:, :SCORES], results[:, SCORES], reached)


class _Kernel:
    """p is the state followed by the previous command, and λ the loss's derivative by p."""

    def __init__(self, scaling: Scaling, net: Perceptron, steps: int) -> None:
        problem = self.problem = scaling.problem
        self.scaling, self.maths, self.steps = scaling, Maths(problem), steps
        nx, nu, ne = self.nx, self.nu, self.ne = problem.nx, problem.nu, problem.nr + problem.ns
        self.passes, self.nf = 1 + (scaling.rest is not None), net.sizes[0]
        self.substeps = problem.substeps
        self.network = Backpropagation(net, steps, self.passes * LANES)
        self.settings = np.zeros(len(_SCALARS) + 2 * problem.ny)
        self.moves = moving(problem)
        self.reach = constant(ESCAPED * np.ptp(problem.x_range, axis=1))

        ahead = max(problem.layout.lookahead, 1)
        self.told = np.zeros((steps + ahead, max(ne, 1), LANES))
        self.p = np.zeros((steps + 1, nx + nu, LANES))
        self.x = np.zeros((steps, problem.substeps, nx, LANES))
        self.y = np.zeros((steps, self.passes * nu, LANES))
        self.s, self.by_y = lanes(self.passes * self.nf), lanes(self.passes * nu)
        self.adjoint, self.by_p, self.by_u = lanes(nx + nu), lanes(nx + nu), lanes(nu)
        self.scores = np.zeros((steps + 1, SCORES, LANES))
        self.scores[0, VIOLATION:] = -1.0
        self.weights, self.urgency, self.largest = lanes(4), lanes(1), lanes(1)

        def kernel(maths: Callable[..., Any], *sizes: int) -> InLanes:
            return InLanes(trace(maths, len(self.settings), *sizes), shared=1)

        p, w, y = nx + nu, (ahead + 1) * max(ne, 1), self.passes * nu
        self.observe = kernel(lambda _, p, w: self._inputs(p, w)[0], p, w)
        self.command = kernel(lambda _, p, w, y: self._command(p, w, y)[2], p, w, y)
        self.substep = kernel(lambda _, x, u, w: self._substep(x, u, w), nx, nu, w)
        self.score = kernel(self._add_scores, p, w, p, SCORES)
        self.weigh = kernel(self._weights, SCORES, 1)
        self.score_back = kernel(self._score_back, p, w, p, SCORES, 4, p)
        self.substep_back = kernel(self._substep_back, nx, nu, w, nx, nu)
        self.command_back = kernel(self._command_back, p, w, y, nu, nx, p)
        self.observe_back = kernel(self._observe_back, p, w, self.passes * self.nf, p, 4, 1)

    def run(
        self,
        exogenous: Array,
        starts: Array,
        rows: Array,
        stops: Array,
        urgency: Array,
        results: Array,
        probed: int,
    ) -> None:
        self.network.gradient[:] = 0.0
        for first in range(0, len(starts), LANES):
            for lane in range(LANES):
                row = rows[first + lane]
                self.urgency[0, lane] = urgency[first + lane]
                for i in range(self.nx + self.nu):
                    self.p[0, i, lane] = starts[first + lane, i]
                for k in range(len(self.told) - (self.steps - probed if probed else 0)):
                    for j in range(self.ne):  # what jumps unannounced is held, as the MPC assumes
                        self.told[k, j, lane] = exogenous[row + k * self.moves[j], j]
            steps = self._forward(probed or self.steps)
            if not probed:
                self._backward(steps)
            for lane in range(LANES):
                stop = min(stops[first + lane], steps)
                for i in range(self.nx + self.nu):
                    starts[first + lane, i] = self.p[stop, i, lane]
                for i in range(SCORES):
                    results[first + lane, i] = self.scores[steps, i, lane]
                results[first + lane, SCORES] = self.largest[0, lane]

    def _forward(self, steps: int) -> int:
        """Run four windows until they end, or one escapes. Return the steps taken."""
        nx, network, settings = self.nx, self.network, self.settings
        for k in range(steps):
            p, after, told = self.p[k], self.p[k + 1], self.told[k:]
            self.observe(settings, p, told, self.s)
            _to_rows(self.s, network.inputs[k], self.passes)
            network.forward(k)
            _to_lanes(network.outputs[k], self.y[k], self.passes)
            self.command(settings, p, told, self.y[k], after[nx:])
            for i in range(nx):
                after[i] = p[i]
            for part in range(self.substeps):
                for i in range(nx):
                    self.x[k, part, i] = after[i]
                self.substep(settings, after, after[nx:], told, after)
            for i in range(nx):
                for lane in range(LANES):
                    if not abs(after[i, lane] - self.p[0, i, lane]) < self.reach[i]:
                        return k
            self.score(settings, p, told, after, self.scores[k], self.scores[k + 1])
        return steps

    def _backward(self, steps: int) -> None:
        nx, network, settings, λ = self.nx, self.network, self.settings, self.adjoint
        self.weigh(settings, self.scores[steps], self.urgency, self.weights)
        self.largest[0] = 0.0
        for i in range(len(λ)):
            λ[i] = 0.0
        for k in range(steps - 1, -1, -1):
            p, after, told = self.p[k], self.p[k + 1], self.told[k:]
            self.score_back(
                settings, p, told, after, self.scores[k], self.weights, λ, λ, self.by_u, self.by_p
            )
            for part in range(self.substeps - 1, -1, -1):
                x = self.x[k, part]
                self.substep_back(settings, x, after[nx:], told, λ, self.by_u, λ, self.by_u)
            self.command_back(settings, p, told, self.y[k], self.by_u, λ, self.by_p, self.by_y, λ)
            _to_rows(self.by_y, network.by_output, self.passes)
            network.backward(k, k + 1 <= settings[_LEARNED] * self.steps)
            _to_lanes(network.by_input, self.s, self.passes)
            self.observe_back(
                settings, p, told, self.s, λ, self.weights, self.largest, λ, self.largest
            )

    # The rest is the mathematics, in CasADi. `told` is the rows of exogenous values from now on.

    def _row(self, told: ca.SX, k: int) -> tuple[ca.SX, ca.SX]:
        values = ca.vertsplit(told)[k * self.ne : (k + 1) * self.ne]
        nr = self.problem.nr
        return ca.vertcat(ca.SX(0, 1), *values[:nr]), ca.vertcat(ca.SX(0, 1), *values[nr:])

    def _inputs(self, p: ca.SX, told: ca.SX) -> tuple[ca.SX, Any]:
        layout, z = self.problem.layout, ca.SX.zeros(self.problem.nz)
        z[layout.x.span], z[layout.u_prev.span] = p[: self.nx], p[self.nx :]
        for at, ahead, j in zip(layout.told.tolist(), *layout.source.tolist(), strict=True):
            z[at] = told[ahead * self.ne + j]
        return self.scaling.symbolic_inputs(z)

    def _command(self, p: ca.SX, told: ca.SX, y: ca.SX) -> tuple[ca.SX, ca.SX, ca.SX]:
        """Return the command as the network wants it, as it is clipped, and as it is projected."""
        problem, scaling = self.problem, self.scaling
        wanted = y[: self.nu] - y[self.nu :] if self.passes == 2 else y
        wanted = self._inputs(p, told)[1] + ca.SX(scaling.u_scale) * wanted
        change, low, high = map(ca.SX, (problem.u_max_change.clip(max=1e100), *problem.u_limits.T))
        least, most, clipped = (
            clip_command(u, p[self.nx :], change, low, high, ca.fmin, ca.fmax)
            for u in (low, high, wanted)
        )
        if scaling.projection is None:
            return wanted, clipped, clipped
        x, s, u, *bounds = map(
            ca.vertsplit, (p[: self.nx], self._row(told, 0)[1], clipped, least, most)
        )
        u = project(
            problem, scaling.projection, x, s, u, (bounds[0], bounds[1]), self.maths.functions
        )
        return wanted, clipped, ca.vertcat(*u)

    def _substep(self, x: ca.SX, u: ca.SX, told: ca.SX) -> ca.SX:
        return self.maths.substep(x, u, self._row(told, 0)[1], self.problem.step / self.substeps)

    def _scores(self, settings: ca.SX, p: ca.SX, told: ca.SX, after: ca.SX) -> ca.SX:
        problem, maths, nx = self.problem, self.maths, self.nx
        (ref, s), x, u = self._row(told, 0), p[:nx], after[nx:]
        margins = ca.reshape(settings[len(_SCALARS) :], 2, problem.ny).T
        inner = ca.SX(problem.y_limits) + margins @ ca.diag(ca.SX([1, -1]))
        errors = maths.reachable_error(x, u, ref, s, inner)
        tracking = ca.dot(ca.SX(tracking_weights(problem)), errors**2)
        y = maths.as_limited(maths.outputs_of_step(x, u, s, after[:nx], self._row(told, 1)[1]))
        at_end, direct = maths.outputs(after[:nx], u, s), projected(problem)
        penalty, worst, intrusion = ca.SX(0), ca.SX(-1), ca.SX(-1)
        for i, side in np.argwhere(np.isfinite(problem.y_limits)).tolist():
            limit, outward, width = (
                problem.y_limits[i, side],
                2 * side - 1,
                np.ptp(problem.y_range[i]),
            )
            excesses = [((y[i] - limit) * outward, margins[i, side])]
            if direct[i, side]:  # the command is held while the state moves on
                bulge = (at_end[i] - limit) * outward - BETWEEN_COMMANDS * width
                excesses.append((bulge, BULGE_MARGIN * width))
            for excess, margin in excesses:
                unit = ca.fmax(margin, width * (PROJECTED if direct[i, side] else NARROWEST))
                depth = ca.fmax(excess + margin, 0) / unit
                penalty, worst = (
                    penalty + 2 * ca.sqrt(4 + depth**2) - 4,
                    ca.fmax(worst, excess / unit),
                )
            if i >= nx and not direct[i, side]:
                intrusion = ca.fmax(intrusion, excess / unit)
        return ca.vertcat(
            maths.stage_cost(x, u, p[nx:], ref, s), tracking, penalty, worst, intrusion
        )

    def _add_scores(
        self, settings: ca.SX, p: ca.SX, told: ca.SX, after: ca.SX, so_far: ca.SX
    ) -> ca.SX:
        step = self._scores(settings, p, told, after)
        return ca.vertcat(so_far[:3] + step[:3], ca.fmax(so_far[3:], step[3:]))

    def _weights(self, settings: ca.SX, scores: ca.SX, urgency: ca.SX) -> ca.SX:
        cost, tracking, tracking_weight, penalty_weight, damping, cap, *_ = ca.vertsplit(settings)
        loss = 2 * ca.sqrt(scores[COST] / cost + 1e-3)
        loss += tracking_weight * ca.log(scores[TRACKING] + tracking)
        broke = scores[INTRUSION] > BROKEN
        weights = ca.gradient(loss, scores)[:2] * (1 - broke)
        factor = ca.if_else(scores[PENALTY] > 0, urgency, 1)
        fading = ca.if_else(urgency > 1, 1, 1 + damping * ca.fmax(scores[VIOLATION] - 1, 0))
        return ca.vertcat(weights, penalty_weight * factor / fading, cap * factor)

    def _score_back(
        self,
        settings: ca.SX,
        p: ca.SX,
        told: ca.SX,
        after: ca.SX,
        so_far: ca.SX,
        weights: ca.SX,
        λ: ca.SX,
    ) -> tuple[ca.SX, ...]:
        """Return the derivatives by the next state, by the command, and so far by p."""
        weights = weights * ca.if_else(so_far[INTRUSION] > BROKEN, AFTERWARDS, 1)
        total = ca.dot(weights[:3], self._scores(settings, p, told, after)[:3]) + ca.dot(λ, after)
        by_after, by_p = ca.vertsplit(ca.gradient(total, ca.vertcat(after, p)), p.numel())
        return by_after[: self.nx], by_after[self.nx :], by_p

    def _substep_back(
        self, _: ca.SX, x: ca.SX, u: ca.SX, told: ca.SX, by_x: ca.SX, by_u: ca.SX
    ) -> tuple[ca.SX, ...]:
        both = ca.gradient(ca.dot(by_x, self._substep(x, u, told)), ca.vertcat(x, u))
        return both[: self.nx], by_u + both[self.nx :]

    def _command_back(
        self, _: ca.SX, p: ca.SX, told: ca.SX, y: ca.SX, by_u: ca.SX, by_x: ca.SX, by_p: ca.SX
    ) -> tuple[ca.SX, ...]:
        """A clipped command has no derivative, so one that should come back is told so anyway."""
        wanted, clipped, u = self._command(p, told, y)
        by_u = ca.if_else(ca.fabs(by_u) < 1e30, by_u, 0)
        by_y, more = ca.vertsplit(
            ca.jtimes(u, ca.vertcat(y, p), by_u, True), [0, y.numel(), y.numel() + p.numel()]
        )
        by_y += ca.jtimes(wanted, y, by_u * ((wanted - clipped) * by_u > 0), True)
        return by_y, by_p + more + ca.vertcat(by_x, ca.SX.zeros(self.nu))

    def _observe_back(
        self,
        settings: ca.SX,
        p: ca.SX,
        told: ca.SX,
        by_s: ca.SX,
        by_p: ca.SX,
        weights: ca.SX,
        largest: ca.SX,
    ) -> tuple[ca.SX, ...]:
        λ = by_p + ca.jtimes(self._inputs(p, told)[0], p, by_s, True)
        length = ca.norm_2(λ * ca.SX(self.scaling.typical_change))
        finite = length < 1e30
        kept = ca.if_else(finite, λ * ca.fmin(1, weights[3] / (length + 1e-300)), 0)
        return kept, ca.fmax(largest, ca.if_else(finite, length, 0))


def _to_rows(values: Array, rows: Array, passes: int) -> None:
    """Copy the lanes (passes * n, LANES) to a network's rows (passes * LANES, n or more)."""
    n = len(values) // passes
    for part in range(passes):
        for lane in range(LANES):
            for i in range(n):
                rows[part * LANES + lane, i] = values[part * n + i, lane]


def _to_lanes(rows: Array, values: Array, passes: int) -> None:
    n = len(values) // passes
    for part in range(passes):
        for i in range(n):
            for lane in range(LANES):
                values[part * n + i, lane] = rows[part * LANES + lane, i]
