"""Other starts, for a plan that is a local minimum and yet looks poor.

A robot at rest gains nothing, to first order, by turning, nor a stopped propeller by starting. A
plan can also wait behind an obstacle, or swing a pole the wrong way. No derivative shows the better
plan, so the solver tries a few others: the plant's responses to inputs that jump at random. Most
are dropped after one QP, which promises no gain. The tries become rarer while they find nothing.
"""

from math import inf

import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.solver.codes import FAILED, SOLVED
from vdp_control.solver.iteration import Iteration
from vdp_control.solver.random_starts import RandomStarts

NEGLIGIBLE, LARGE = 5e-7, 2e-4
"""A stage's tracking costs at which the largest weight sees errors of 0.1% and 2% of a range."""
PROGRESS = 0.5
"""A plan has stalled if its last stage keeps more than this share of its first one's cost."""
IDLE = POWERLESS = 1e-3
"""Of the errors' cost: what the inputs cost in an idle plan, and what the whole span of a
powerless input would change."""
TURNED_AWAY = 1.0
"""Radians of error, from which the other way round may be the better."""
LOW_RIDGE = 0.02
"""In ranges: an error that is not worth going round."""
GAIN = 0.97
"""Another plan must cost less than this share of the present one."""
TRIES, ITERATIONS, ITERATIONS_IN_ALL = 8, 25, 25
"""The most tries in a call, the iterations of a round, and those after which none begins."""
LONGEST_WAIT = 256
"""Calls between two tries, while the same difficulty lasts."""


class Restarts:
    """Decides when to try other starts, and keeps the best plan."""

    def __init__(self, iteration: Iteration) -> None:
        self.iteration, self.trajectory, qp = iteration, iteration.trajectory, iteration.qp
        self.qp, structure, problem = qp, qp.stage.structure, qp.stage.problem
        entries = enumerate(structure.row_entry.tolist())
        self._obstacles = tuple(
            j for j, i in entries if i >= problem.nx and not problem.y_uses_input[i]
        )
        weighted = problem.y_angle & (problem.w_track + problem.w_terminal > 0)
        self._angles = tuple(np.flatnonzero(weighted[structure.tracked]).tolist())
        rows = np.array(qp.stage.jacobian.row(), int)
        of_y = np.array(structure.outputs, int)[rows]
        costly = np.flatnonzero((problem.w_track + problem.w_terminal)[of_y] > 0)
        self._slopes = constant(np.column_stack([costly, problem.nx + rows[costly]]), np.int64)
        self._ranges = constant(np.ptp(problem.y_range, axis=1)[of_y[costly]])
        self._kept = [(array, np.zeros_like(array)) for array in (qp.w, qp.dw, qp.μ, qp.c_new)]
        self.starts = RandomStarts(self.trajectory, wraps=bool(self._angles))
        self._wait, self._interval = np.zeros((2, 1), np.int64)
        self._zeros = np.zeros(max(qp.stage.riccati.gains.nnz(), qp.stage.terms, qp.rows))
        self._known = np.zeros(1)  # the tracking cost of a stage when tries were last made

    def reset(self) -> None:
        self.starts.reset()
        self._wait[0], self._known[0] = 0, 0.0

    def improve(self, code: int, most_iterations: int, was_warm: bool) -> int:
        """Replace the plan that ended with `code` by a better one, if one is sought and found."""
        iteration = self.iteration
        tries = self._tries_due(code) if iteration.count[0] < most_iterations else 0
        if not tries:
            return code
        best = iteration.merit.promised() if code != FAILED else inf
        enough = min(iteration.count[0] + ITERATIONS_IN_ALL, most_iterations)
        self._keep()
        for n in range(tries):
            if iteration.count[0] < enough:
                if n == 0 and was_warm and self._is_turned_away():
                    self.trajectory.start(False)  # the last plan may hold a needless turn
                else:
                    self.starts.draw()
                if self._beats(GAIN * best, most_iterations):
                    best, code = iteration.merit.promised(), SOLVED
                    self._keep()
        for array, kept in self._kept:
            array[:] = kept
        iteration.can_reuse[0], iteration.to_beat[0] = False, inf
        self.trajectory.outdate()
        return code

    def _beats(self, cost: float, most_iterations: int) -> bool:
        """Iterate from a new start, and say whether it ends at a minimum below `cost`."""
        iteration = self.iteration
        # Where an angle wraps, a linear model promises nothing of the other way round.
        iteration.to_beat[0], iteration.can_reuse[0] = inf if self._angles else cost, False
        for _ in range(2):  # an unfinished plan that is already the cheaper gets a second round
            iteration.limit[0] = min(iteration.count[0] + ITERATIONS, most_iterations)
            code = iteration.run()
            if code == FAILED or not iteration.merit.promised() < cost:
                return False
            if code == SOLVED:
                return True
        return False

    def _keep(self) -> None:
        for array, kept in self._kept:
            kept[:] = array

    def _tries_due(self, code: int) -> int:
        """Return how many starts to try: several for a new difficulty, and now and then one."""
        qp, first, last = self.qp, np.empty(2), np.empty(2)
        self._share(0, first)
        self._share(qp.N - 1, last)
        size = 1.0 if code == FAILED else max(first[0], last[0])
        tries = TRIES if code == FAILED or self._is_turned_away() else 0
        if not tries and last[0] > max(NEGLIGIBLE, PROGRESS * first[0]):
            tries = self._tries_for_stall(last[0] > LARGE)
        ridge = 0.0 if tries else self._ridge_height()
        if ridge > LOW_RIDGE:
            tries, size = TRIES, ridge
        if not tries:
            self._known[0] *= PROGRESS
            return 0
        if size > 2 * self._known[0]:
            self._known[0], self._wait[0], self._interval[0] = size, 2, 2
            return tries
        self._wait[0] -= 1
        if self._wait[0] > 0:
            return 0
        self._interval[0] = min(2 * self._interval[0], LONGEST_WAIT)
        self._known[0], self._wait[0] = size, self._interval[0]
        return 1

    def _share(self, k: int, shares: Array) -> None:
        """Write what the errors and the inputs of stage k cost, by the running weights."""
        qp = self.qp
        qp.stage.shares(qp.coefficients[0], qp.r[k], qp.G[k], qp.dw[k], qp.dw[k + 1], shares)

    def _is_turned_away(self) -> bool:
        largest = 0.0
        for term in self._angles:
            for k in range(self.qp.N):
                largest = max(largest, abs(self.qp.r[k, term]))
        return largest > TURNED_AWAY

    def _ridge_height(self) -> float:
        """Return the largest error, in ranges, of an output that is flat in some direction.

        A plan that runs exactly over the top of a hill of cost sees no slope to either side.
        """
        qp, height = self.qp, 0.0
        for n in range(len(self._slopes)):
            slope, term = self._slopes[n]
            error = 0.0
            for k in range(qp.N):
                error = max(error, abs(qp.r[k, term]))
                if qp.G[k, slope] != 0:
                    error = 0.0
                    break
            height = max(height, error / self._ranges[n])
        return height

    def _tries_for_stall(self, is_large: bool) -> int:
        """Look for a cause that other starts can cure. A reference out of reach is none."""
        qp, shares = self.qp, np.empty(2)
        errors, inputs, at_limit, at_obstacle = 0.0, 0.0, False, False
        for k in range(qp.N):
            self._share(k, shares)
            errors, inputs = errors + shares[0], inputs + shares[1]
            for j in range(qp.rows):
                at_limit = at_limit or qp.μ[k, j] > 0
            for obstacle in self._obstacles:
                at_obstacle = at_obstacle or qp.μ[k, obstacle] > 0
        if is_large and at_obstacle:
            return TRIES
        for i in range(qp.stage.n - qp.stage.nx):
            if self._is_powerless(i, POWERLESS * errors):
                return TRIES
        return 2 if is_large and inputs < IDLE * errors and not at_limit else 0

    def _is_powerless(self, i: int, least: float) -> bool:
        """Say whether, by the plan's linear model, raising an input by its span would do little."""
        qp, stage, zeros = self.qp, self.qp.stage, self._zeros
        dw, dw_next, du = np.zeros(stage.n), np.empty(stage.n), np.zeros(stage.n - stage.nx)
        rows, shares, total = np.empty(qp.rows), np.empty(2), 0.0
        du[i] = 1.0
        for k in range(qp.N):
            stage.forward(zeros, du, qp.model[k], qp.G[k], zeros, zeros, dw, dw_next, rows)
            stage.shares(qp.coefficients[int(k == qp.N - 1)], zeros, qp.G[k], dw, dw_next, shares)
            total += shares[0]
            if total > least:
                return False
            dw[:] = dw_next
        return True
