"""The problem whose MPC gives the labels: the user's, with its hard limits moved a little inward.

The MPC rides on a limit exactly, so a network that copied it would cross the limit half of the
time, and the guard would take over. The back-off is the margin for the network's error.
"""

from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.demonstrations import Demonstrations
from vdp_control.learning.labelling import Labeller
from vdp_control.learning.training_settings import DistillSettings
from vdp_control.problem.problem import Problem
from vdp_control.proof.observed import outputs_at
from vdp_control.scoring.draws import uniform_points
from vdp_control.scoring.scores import ClosedLoop
from vdp_control.simulation.episodes import Episodes

WIDEST = 0.004
"""The largest back-off, as a share of a state's width in the region or of an output's range."""
COST_SHARE = 0.5
"""The back-off may use up this share of the cost tolerance."""
OUTPUT_POINTS = 10_000
"""Outputs are evaluated at this many points of the region, to see which limits they can pass."""


def teacher_for(
    demonstrations: Demonstrations, settings: DistillSettings, labeller: Labeller
) -> tuple[Problem, Episodes]:
    """Back off from the limits that lie in the region, by as much as the tolerances allow.

    Also return that MPC's episodes in the situations of the demonstrations.
    """
    problem, trial, episodes = demonstrations.problem, demonstrations.trial, demonstrations.episodes
    region = demonstrations.region
    if not (reached := passable_limits(problem, region)).any():
        return problem, episodes

    def backed_off(share: float) -> tuple[Problem, Episodes]:
        widths = np.diff(np.vstack([region[problem.layout.x.span], problem.y_range[problem.nx :]]))
        teacher = _tightened(problem, share * reached * widths * [1, -1])
        return teacher, labeller.episodes(teacher, trial.starts, trial.exogenous, trial.steps)

    widest, taught = backed_off(WIDEST)
    gap = abs(ClosedLoop(problem, episodes, taught).cost_ratio - 1)
    used = gap / (COST_SHARE * settings.cost_tolerance)
    if settings.tolerance:
        used = max(used, 2 * _shift(widest, episodes, labeller) / settings.tolerance)
    return backed_off(WIDEST / used) if used > 1 else (widest, taught)


def passable_limits(problem: Problem, region: Array) -> Array:
    """Tell which hard limits, (ny, 2), have values on both sides of them in the region (nz, 2).

    To back off from another, such as the 0 below a square, would only forbid good states.
    """
    states = region[problem.layout.x.span]
    within = (states[:, :1] <= problem.x_limits) & (problem.x_limits <= states[:, 1:])
    z = uniform_points(problem, OUTPUT_POINTS, np.random.default_rng(0), region)
    y = outputs_at(problem, z, problem.layout.u_prev.of(z))[:, problem.nx :, None]
    limits = problem.y_limits[problem.nx :]
    return np.vstack([within, (y < limits).any(axis=0) & (y > limits).any(axis=0)])


def _tightened(problem: Problem, inward: Array) -> Problem:
    """Return the problem with `inward`, (ny, 2), added to its hard limits."""
    changes: dict[str, dict[str, Any]] = {}
    for i in np.flatnonzero(inward.any(axis=1)).tolist():
        section = changes.setdefault("states" if i < problem.nx else "outputs", {})
        section[problem.y_names[i]] = {"limits": (problem.y_limits[i] + inward[i]).tolist()}
    return problem.replace(**changes)


def _shift(teacher: Problem, episodes: Episodes, labeller: Labeller) -> float:
    """Return the RMS change of the commands along the episodes, over half of their spans."""
    z, u = episodes.z[~episodes.diverged, ::7], episodes.u[~episodes.diverged, ::7]
    moved = labeller.label(teacher, z.reshape(-1, 1, teacher.nz))
    half_span = np.ptp(teacher.u_limits, axis=1) / 2
    change = (moved.u - u.reshape(-1, teacher.nu)[moved.episode]) / half_span
    return float(np.sqrt(np.mean(change**2)))
