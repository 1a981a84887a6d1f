"""Plans to restart from: the plant's responses to inputs that jump at random."""

from math import inf

import numpy as np

from vdp_control.solver.trajectory import Trajectory

DRAWS = 16
"""Where an angle wraps, a start is the cheapest of this many, since no QP can screen it."""
PIECES = 3
"""The values that each input takes in turn over the horizon."""


class RandomStarts:
    """Draws the same sequence of starts after every reset. `wraps`: the cost weighs an angle."""

    def __init__(self, trajectory: Trajectory, *, wraps: bool) -> None:
        self.trajectory, self.qp, self._wraps = trajectory, trajectory.qp, wraps
        self._random, self._tried = np.zeros((2, 1), np.int64)
        self._cheapest = np.zeros_like(self.qp.w)

    def reset(self) -> None:
        self._random[0], self._tried[0] = 0, 0

    def draw(self) -> None:
        """Make the plan the plant's response to random inputs."""
        qp, least, cost = self.qp, inf, np.empty(1)
        self._tried[0] += 1
        self._draw_inputs()
        if self._wraps:
            for _ in range(DRAWS):
                self.trajectory.simulate()
                total = 0.0
                for k in range(qp.N):
                    qp.stage.cost(qp.coefficients[0], qp.r[k], cost)
                    total += cost[0]
                if total < least:
                    least = total
                    self._cheapest[:] = qp.w
                self._draw_inputs()
            qp.w[:] = self._cheapest
        self.trajectory.simulate()

    def _draw_inputs(self) -> None:
        """Give each input a few random values in turn, from all its span or the middle half."""
        qp, box = self.qp, self.trajectory.box
        spread = 0.5 if self._tried[0] % 2 else 1.0
        for i in range(qp.stage.nx, qp.stage.n):
            for piece in range(PIECES):
                value = (box[i, 0] + box[i, 1]) / 2 + spread * (self._uniform() - 0.5)
                for k in range(piece * qp.N // PIECES, qp.N):
                    qp.w[k + 1, i] = value

    def _uniform(self) -> float:
        """Return the next of a fixed sequence of numbers in [0, 1), by Park and Miller's rule."""
        self._random[0] = (self._random[0] or 123456789) * 48271 % 2147483647
        return float(self._random[0] / 2147483647)
