"""How far the estimator trusts its model in each step.

It does so less when the model has proved poor, and just after a command has changed, since the
time at which a new command acts is never known exactly.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.uncertainty import Uncertainty

RAISED, MOST_RAISED, RELAXATION = 10.0, 1000.0, 0.97
"""Each surprise multiplies the variance of the states' process noise by RAISED, up to MOST_RAISED.
Each step multiplies it by RELAXATION."""
RECENT, MOST_MISTIMED = 0.6, 0.05
"""The weight of a command's change falls by RECENT in each step. The process noise that it adds is
at most this share of a range, so that abrupt commands alone do not lose the estimate."""
JITTER = 0.01
"""A change by this share of an input's span adds none, or noise would breed more noise. The
share falls as the process noise is raised."""


class ProcessNoise:
    """A kernel whose `covariance`, (n, n), is what the present step adds."""

    def __init__(self, usual: Uncertainty, u_limits: Array) -> None:
        self.covariance, self._usual = usual.process.copy(), usual
        self._jitter = JITTER * np.ptp(u_limits, axis=1)
        self._raised = np.ones(1)
        self._moves = np.zeros(len(u_limits))  # how much each command has changed of late

    def reset(self) -> None:
        self._raised[0], self._moves[:] = 1.0, 0.0

    def surprised(self) -> None:
        """Take note that the plant has parted from its model."""
        self._raised[0] = min(RAISED * self._raised[0], MOST_RAISED)

    def advance(self, u: Array, u_before: Array) -> None:
        """Set the covariance for a step in which the command u follows another."""
        moves, usual = self._moves, self._usual
        raised = self._raised[0] = max(RELAXATION * self._raised[0], 1.0)
        for j in range(len(moves)):
            moves[j] = max(abs(u[j] - u_before[j]) - self._jitter[j] / raised, RECENT * moves[j])
        for i in range(len(usual.mistiming)):
            mistimed = 0.0
            for j in range(len(moves)):
                mistimed += (usual.mistiming[i, j] * moves[j]) ** 2
            mistimed = min(mistimed, (MOST_MISTIMED * usual.width[i]) ** 2)
            self.covariance[i, i] = raised * usual.process[i, i] + mistimed
