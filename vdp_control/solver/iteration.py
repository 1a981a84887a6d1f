"""Sequential quadratic programming: from a plan to the local minimum nearest to it.

It takes Gauss-Newton steps while they converge quickly, and adds the curvature of the dynamics and
the outputs when they do not, as happens when the reference is out of reach.
"""

from math import inf, isfinite

import numpy as np

from vdp_control.solver.active_set import ActiveSet
from vdp_control.solver.codes import FAILED, OUT_OF_ITERATIONS, SOLVED
from vdp_control.solver.merit import Merit
from vdp_control.solver.qp import QP
from vdp_control.solver.trajectory import TRUST_RADIUS, Trajectory

LEAST_DAMPING = 1e-12
"""Keeps the QP convex when an input has no effect on the cost. It does not move the optimum."""
MAX_DAMPINGS = 16
MAX_HALVINGS = 12
MAX_SIMULATIONS = 2
REFACTOR_CONTRACTION, SLOW_CONTRACTION = 0.25, 0.35
"""A step longer than these shares of the last calls for new matrices, and for the curvature."""
REUSE_DISTANCE = 0.1
"""In ranges: how far the plan may move before the QP's matrices are factored again."""


class Iteration:
    """Improves the plan of a trajectory.

    Attributes:
        count: the iterations so far in this call.
        limit: the count at which to stop.
        to_beat: give up at once unless the first step promises a cost below this.
        can_reuse: clear it when the QP's matrices have changed in some way that the plan hides.
    """

    def __init__(self, qp: QP, trajectory: Trajectory, tolerance: float) -> None:
        self.qp, self.trajectory, self.merit = qp, trajectory, Merit(qp)
        self.active_set, stage = ActiveSet(qp), qp.stage
        self.count, self.limit = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self.tolerance, self.to_beat = np.array([tolerance]), np.array([inf])
        self.can_reuse = np.zeros(1, bool)
        self._watched = tuple(
            range(stage.n) if stage.structure.outputs else stage.integrator.curved
        )
        self._factored_at, self._origin = np.zeros_like(qp.w), np.zeros_like(qp.w)

    def run(self) -> int:
        """Return a code. A solved plan's last, small step stays in dw, so the models suit w."""
        if not isfinite(self.trajectory.defect[0]):
            return FAILED
        damping = self.qp.damping
        damping[0] = LEAST_DAMPING
        last, shortest, searched, simulations, steps = inf, inf, False, 0, 0
        while self.count[0] < self.limit[0]:
            self.count[0] += 1
            steps += 1
            size = self._find_step()
            if size > TRUST_RADIUS and simulations < MAX_SIMULATIONS:
                self.trajectory.simulate()
                damping[0], self.can_reuse[0] = LEAST_DAMPING, False
                last, shortest, searched, simulations = inf, inf, False, simulations + 1
                size = self._find_step()
            if size == inf:
                return FAILED
            if steps == 1 and self.to_beat[0] < inf and self.merit.promised() >= self.to_beat[0]:
                return OUT_OF_ITERATIONS
            contraction = 1.0 if last == inf else min(max(size / last, 0.1), 1.0)
            if size * contraction * (1 + 1e3 * damping[0]) < self.tolerance[0]:
                return SOLVED

            if size > REFACTOR_CONTRACTION * last:
                self.can_reuse[0] = False
            slow = size > SLOW_CONTRACTION * last and steps > 2 and not self.active_set.reuse[0]
            trusted = size < shortest / 2  # steps that keep halving converge, whatever the merit
            if slow or not trusted:
                self.merit.update_costates()
            if not trusted:
                self.merit.update_penalties(searched)
                searched = True
            α = self._search_line(size, trusted)
            if α == 0:
                return FAILED
            if slow:
                self.trajectory.update_curvature(self.merit.λ)
            eased = damping[0] / 10 if α > 0.3 else max(damping[0] * 3, 1e-4)
            damping[0] = eased if eased > 1e-7 else LEAST_DAMPING
            last, shortest = size, min(shortest, size)
        return OUT_OF_ITERATIONS

    def _find_step(self) -> float:
        """Solve the QP, damping it until it is convex. Return the size of the step, or inf."""
        qp = self.qp
        for _ in range(MAX_DAMPINGS):
            self.active_set.reuse[0] = self._may_reuse()
            if self.active_set.solve():
                if not self.active_set.reuse[0]:
                    self._factored_at[:] = qp.w
                self.can_reuse[0] = qp.damping[0] == LEAST_DAMPING
                size, total = 0.0, 0.0
                for k in range(qp.N + 1):
                    largest = 0.0
                    for i in range(qp.stage.n):
                        largest = max(largest, abs(qp.dw[k, i]))
                    size = max(size, largest)
                for i in range(qp.stage.n):  # what is not finite anywhere reaches the last node
                    total += qp.dw[qp.N, i]
                return size if isfinite(total) else inf
            qp.damping[0] = max(8 * qp.damping[0], 1e-5)
        return inf

    def _may_reuse(self) -> bool:
        if not self.can_reuse[0] or self.qp.damping[0] != LEAST_DAMPING:
            return False
        for k in range(self.qp.N + 1):
            for i in self._watched:
                if abs(self.qp.w[k, i] - self._factored_at[k, i]) > REUSE_DISTANCE:
                    return False
        return True

    def _search_line(self, size: float, trusted: bool) -> float:
        """Move the plan along the step. Return the share taken, or 0 if none is finite."""
        defect = self.trajectory.defect
        limit = defect[0] + min(size, 1.0) if trusted else self.merit.value()
        limit += 1e-12 * abs(limit)
        self._origin[:] = self.qp.w
        α = min(1.0, TRUST_RADIUS / size)
        for halvings in range(MAX_HALVINGS + 1):
            self.trajectory.move(self._origin, α)
            good = (defect[0] if trusted else self.merit.value()) <= limit
            if isfinite(defect[0]) and (good or halvings == MAX_HALVINGS):
                return α
            α /= 2
        return 0.0
