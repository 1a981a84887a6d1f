"""Judging each reading by its innovation: how far it lies from the filter's prediction.

One reading far off is an outlier. Readings that stay off show that the plant has changed, and the
way in which they do so says how: a push makes them part from the prediction more and more, while
after a jump they keep their distance.
"""

import numpy as np

GATE = 5.0
"""Standard deviations beyond which an innovation is not noise."""
LEAST_GROWTH, MOST_GROWTH = 1.25, 6.0
"""After a push, each innovation is between these multiples of the one before."""
OUTLIERS_IN_A_ROW = 2
"""So many readings are rejected before one that does not grow is believed."""
BIAS_GAIN, BIAS_LIMIT = 0.2, 1.65
"""The running mean of the innovations, in standard deviations, has this gain. Beyond the limit,
which is five times its own deviation, the prediction is biased."""

AGREES, OUTLIER, PUSH, JUMP = range(4)
"""The verdicts on a reading. From PUSH on, the plant has parted from its model."""


class InnovationMonitor:
    """A kernel that remembers each sensor's last innovations."""

    def __init__(self, sensors: int) -> None:
        self._last, self._bias = np.zeros(sensors), np.zeros(sensors)
        self._rejected = np.zeros(sensors, np.int64)

    def restart(self) -> None:
        """Forget the innovations. The next reading of each is believed."""
        self._last[:], self._bias[:], self._rejected[:] = 0.0, 0.0, OUTLIERS_IN_A_ROW

    def trust_prediction(self) -> None:
        """Have even the first reading of a sensor rejected if it is far off."""
        self._rejected[:] = 0

    def judge(self, sensor: int, innovation: float, deviation: float) -> int:
        """Return AGREES, OUTLIER, PUSH or JUMP for an innovation of that standard deviation."""
        growth, self._last[sensor] = innovation / self._last[sensor], innovation
        if abs(innovation) <= GATE * deviation:
            self._bias[sensor] += BIAS_GAIN * (innovation / deviation - self._bias[sensor])
            self._rejected[sensor] = 0
            if abs(self._bias[sensor]) <= BIAS_LIMIT:
                return AGREES
            verdict = PUSH
        elif LEAST_GROWTH <= growth <= MOST_GROWTH:
            verdict = PUSH
        elif self._rejected[sensor] < OUTLIERS_IN_A_ROW:
            self._rejected[sensor] += 1
            return OUTLIER
        else:
            verdict = JUMP
        self._last[sensor], self._bias[sensor], self._rejected[sensor] = 0.0, 0.0, 0
        return verdict
