"""The problem whose MPC gives the labels: the user's, with its state limits moved a little inward.

The MPC rides on a limit exactly, so a network that copied it would cross the limit half of the
time, and the guard would take over. The back-off is the room for the network's error.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.judge import Judge
from vdp_control.learning.labelling import Labeller
from vdp_control.problem.problem import Problem
from vdp_control.scoring.scores import ClosedLoop
from vdp_control.simulation.episodes import Episodes

WIDEST = 0.004
"""The largest back-off, as a share of the region's width."""
COST_SHARE = 0.5
"""Of the cost tolerance, which the back-off may use up."""


def teacher_for(judge: Judge, region: Array, labeller: Labeller) -> Problem:
    """Back off from the limits that lie in the region, by as much as the tolerances allow."""
    problem = judge.problem
    low, high = region[: problem.nx, :1], region[: problem.nx, 1:]
    reached = (low <= problem.x_limits) & (problem.x_limits <= high)
    if not reached.any():
        return problem
    inward = WIDEST * reached * (high - low) * [1, -1]
    widest = _tightened(problem, inward)
    loop = ClosedLoop(judge.episodes, judge.run_mpc(widest))
    used = abs(loop.cost_ratio - 1) / (COST_SHARE * judge.settings.cost_tolerance)
    if judge.settings.tolerance:
        used = max(used, 2 * _shift(widest, judge.episodes, labeller) / judge.settings.tolerance)
    return _tightened(problem, inward / used) if used > 1 else widest


def _tightened(problem: Problem, inward: Array) -> Problem:
    limits = (problem.x_limits + inward).tolist()
    states = {name: {"limits": pair} for name, pair in zip(problem.states, limits, strict=True)}
    return problem.replace(states=states)


def _shift(teacher: Problem, episodes: Episodes, labeller: Labeller) -> float:
    """Return the RMS change of the commands along the episodes, over half of their spans."""
    z, u = episodes.z[~episodes.diverged, ::7], episodes.u[~episodes.diverged, ::7]
    moved = labeller.label(teacher, z.reshape(-1, 1, teacher.nz))
    half_span = np.ptp(teacher.u_limits, axis=1) / 2
    change = (moved.u - u.reshape(-1, teacher.nu)[moved.episode]) / half_span
    return float(np.sqrt(np.mean(change**2)))
