"""Running the estimator over a recording, to give each recorded command its state."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.compensation import Compensator
from vdp_control.control.estimation import TRACKING
from vdp_control.control.settings import LoopSettings
from vdp_control.messages.cdr import NANO
from vdp_control.problem.problem import Problem


def estimate_rows(
    problem: Problem, z: Array, u: Array, t: Array, readings: Array, ages: Array
) -> Array:
    """Write the estimates into z, (n, nz), and tell in which rows they can be trusted.

    Args:
        u, t: the commands, (n, nu), and their times in nanoseconds.
        readings, ages: (n, sensors): what came since the command before, or NaN, and how many
            seconds before this one. Without sensors the states in z are the readings.
    """
    compensator, trusted = Compensator(problem, LoopSettings()), np.zeros(len(z), bool)
    layout, waits = problem.layout, (np.diff(t, prepend=t[0]) / NANO).tolist()
    found = np.r_[layout.x.span, layout.signals.span]
    for k, wait in enumerate(waits):
        if k and not wait:
            continue
        row = z[k].copy()
        layout.u_prev.of(row)[:] = u[max(k - 1, 0)]
        if problem.sensors:
            compensator.readings[:], compensator.ages[:] = readings[k], ages[k]
        code = compensator.before(row, follows=True, steps=wait / problem.step, pause=wait)
        z[k, found], trusted[k] = compensator.z[found], code == TRACKING
    return trusted
