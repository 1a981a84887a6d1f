"""The last call's plan, as a fallback for a solve that has run on without settling.

Near a point where the cost has no derivative, such a solve can end anywhere. Its command could
then throw a plant out of a goal that the last plan would have kept it in.
"""

import numpy as np

from vdp_control.solver.iteration import Iteration


class Incumbent:
    """Remembers the inputs of a plan, and puts them back if they do better than the next."""

    def __init__(self, iteration: Iteration) -> None:
        self.iteration, self.qp, self.trajectory = iteration, iteration.qp, iteration.trajectory
        self._nodes, self._unfinished = np.zeros_like(self.qp.w), np.zeros_like(self.qp.w)
        self._exists = np.zeros(1, bool)

    def reset(self) -> None:
        self._exists[0] = False

    def remember(self) -> None:
        self._nodes[:], self._exists[0] = self.qp.w, True

    def challenge(self) -> None:
        """Replace the plan by the last one, a step on, if the plant would do better under that."""
        if not self._exists[0]:
            return
        qp = self.qp
        self._unfinished[:] = qp.w
        unfinished = self._simulated_cost()
        for k in range(1, qp.N + 1):
            qp.w[k] = self._nodes[min(k + 1, qp.N)]
        if not self._simulated_cost() < unfinished:
            qp.w[:] = self._unfinished
        self.trajectory.outdate()

    def _simulated_cost(self) -> float:
        self.trajectory.simulate()
        self.qp.dw[:], self.qp.c_new[:] = 0.0, self.qp.c
        return self.iteration.merit.promised()
