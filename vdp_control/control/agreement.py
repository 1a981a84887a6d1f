"""Whether the estimate still agrees with each sensor.

A filter that adapts can follow almost any readings. So they are judged by what following them
takes: a reading disagrees if it has to be rejected, if the estimate cannot meet it and the other
readings too, or if the model has to be overruled.
"""

import math

import numpy as np

from vdp_control.arrays import Array

MEMORY, FAULT, CLEARED = 20, 0.4, 0.1
"""A sensor is at fault from when this share of about its last MEMORY readings have disagreed,
until the share is down to CLEARED."""
LARGE = 2.0
"""A surprising reading disagrees if it corrects a state by this many of its typical changes."""
STEADY, STEADY_IF_STUCK = 1.0, 0.5
"""Any reading does while the corrections average this many; the second is for one that repeats the
last exactly. No correction counts as more than LARGE there, so that one push is no fault."""


class Agreement:
    """A kernel with a record for each sensor. `typical` is each state's usual change in a step.

    Attributes:
        disagreement: the running share of each sensor's readings that have disagreed.
    """

    def __init__(self, sensors: int, typical: Array) -> None:
        self.disagreement, self._at_fault = np.zeros(sensors), np.zeros(sensors, bool)
        self._per_typical, self._drift = 1 / typical, np.zeros((sensors, len(typical)))
        self._last, self._stuck_at = np.full(sensors, np.nan), np.full(sensors, np.nan)

    def clear(self) -> None:
        self.disagreement[:], self._at_fault[:], self._drift[:] = 0.0, False, 0.0
        self._last[:], self._stuck_at[:] = math.nan, math.nan

    def overrules(
        self, sensor: int, reading: float, correction: Array, steps: float, surprising: bool
    ) -> bool:
        """Tell whether a correction, so many steps after the last, overrules the model."""
        drift, per_step, largest, squares = self._drift[sensor], 1 / max(steps, 1.0), 0.0, 0.0
        for i in range(len(drift)):
            share = correction[i] * self._per_typical[i] * per_step
            drift[i] += (min(max(share, -LARGE), LARGE) - drift[i]) * (1 / MEMORY)
            largest, squares = max(largest, abs(share)), squares + drift[i] ** 2
        steady = STEADY_IF_STUCK if reading == self._last[sensor] else STEADY
        return squares > steady**2 or (surprising and largest > LARGE)

    def record(self, sensor: int, reading: float, disagreed: bool) -> None:
        """Count a reading towards its sensor's fault, or against it.

        A sensor that was stuck when it failed stays at fault until it moves: under the safe
        command the model would soon agree with it again.
        """
        is_repeated, self._last[sensor] = reading == self._last[sensor], reading
        if self._at_fault[sensor] and reading == self._stuck_at[sensor]:
            return
        share = self.disagreement[sensor]
        share += ((1.0 if disagreed else 0.0) - share) / MEMORY
        self._stuck_at[sensor] = reading if is_repeated and disagreed else math.nan
        self.disagreement[sensor] = share
        self._at_fault[sensor] = share > (CLEARED if self._at_fault[sensor] else FAULT)

    def condemn(self, sensor: int) -> None:
        """Put a sensor at fault at once."""
        self.disagreement[sensor] = max(self.disagreement[sensor], FAULT)
        self._at_fault[sensor] = True

    def worst(self) -> int:
        """Return the sensor at fault that disagrees most, or -1."""
        worst, most = -1, 0.0
        for sensor in range(len(self._at_fault)):
            if self._at_fault[sensor] and self.disagreement[sensor] > most:
                worst, most = sensor, self.disagreement[sensor]
        return worst
