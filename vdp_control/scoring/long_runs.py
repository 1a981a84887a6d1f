"""What goes wrong only after an episode has ended. These runs are made where no proof holds.

They start as episodes do. A start that breaks a limit within an episode's time is left to the
statistical certificate, whose target says how many of those the user accepts. A loop whose signals
move never comes to rest, so it is judged by its limits alone.

A stall is excused if the MPC does no better on the same run, and so is a late violation that comes
by chance: from a moving signal, or from a rare start. Divergence and drift are never excused.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.problem.problem import Problem
from vdp_control.proof.claim import Claim
from vdp_control.proof.observed import outputs_at
from vdp_control.proof.reruns import MpcReruns
from vdp_control.proof.trials import batches, follow
from vdp_control.scoring.certificate import Failure
from vdp_control.scoring.draws import set_point_episodes, signals_move, with_references
from vdp_control.scoring.failures import limit_crossing
from vdp_control.scoring.survey import describe_failure, long_steps, stalls
from vdp_control.simulation.episodes import Episodes

STARTS = 200
SUSPECTS = 4
"""This many runs of each batch are followed further."""
RARE = 0.05
"""While no signal moves, late violations in more than this share of the runs are a drift."""
LONGEST = 100_000
"""A run is followed for this many steps if a state or output is still on its way to a limit."""
AT_REST = 1e-6
"""An entry of y rests if it moves by under this share of its range in a run's last quarter."""


def late_failure(
    policy: Policy, claim: Claim, *, episode_steps: int, band: Array, tolerance: float, seed: int
) -> Failure | None:
    """Return a run from the claim's region that refutes it after `episode_steps`, if one is found.

    Args:
        band: (ny,), how much of each error is not counted when a stall is compared with the MPC's.
        tolerance: the share of its range by which a state or output may exceed a hard limit.
    """
    problem, layout, steps = policy.problem, policy.problem.layout, long_steps(policy.problem)
    rng, (low, high) = np.random.default_rng(seed), claim.region.T
    starts = rng.uniform(low, high, (STARTS, problem.nz))
    layout.u_prev.now(starts)[:] = problem.u_start.clip(*problem.u_limits.T)
    reruns = MpcReruns(claim)
    for z in batches(starts, steps):
        drawn = set_point_episodes(problem, len(z), max(steps, episode_steps), rng)[1]
        told = with_references(drawn, layout.ref.now(z))
        kept = follow(policy, z, episode_steps, told, keep=False).violation <= tolerance
        if not kept.any():
            continue
        runs, told = follow(policy, z[kept], steps, told[kept]), told[kept]
        if (e := _late_violation(reruns, runs, told, tolerance)) is not None:
            return describe_failure(claim, runs, e, told[e], tolerance)
        if signals_move(problem):
            continue
        stalled = stalls(claim.miss(runs.z, runs.u))[0]
        if (e := reruns.avoidable_stall(runs, stalled, band)) is not None:
            return describe_failure(claim, runs, e, told[e], np.inf)
        if failure := _slow_crossing(policy, claim, runs, tolerance):
            return failure
    return None


def _late_violation(
    reruns: MpcReruns, runs: Episodes, exogenous: Array, tolerance: float
) -> int | None:
    """Return a run that diverges, or that breaks a limit and is not excused."""
    broke = runs.violation > tolerance
    drift = broke.mean() > RARE and not signals_move(reruns.problem)
    if drift or runs.diverged.any():
        return int(runs.violation.argmax())
    return reruns.avoidable_violation(runs, broke, exogenous, max(tolerance, LIMIT_TOLERANCE))


def _slow_crossing(
    policy: Policy, claim: Claim, runs: Episodes, tolerance: float
) -> Failure | None:
    """Follow the runs that still drift for `LONGEST` steps, and return one that crosses a limit."""
    problem = claim.problem
    for z in batches(runs.z[_drifting(problem, runs, tolerance), 0], LONGEST):
        longer, told = follow(policy, z, LONGEST), problem.layout.present(z)[:, None]
        for e in np.flatnonzero(longer.violation > tolerance).tolist():
            if limit_crossing(problem, longer, e, told[e], tolerance):
                return describe_failure(claim, longer, e, told[e], tolerance)
    return None


def _drifting(problem: Problem, runs: Episodes, tolerance: float) -> Array:
    """Return the runs that would reach a hard limit soonest if they went on as they ended."""
    steps = [-runs.z.shape[1] // 4, -1]
    earlier, end = outputs_at(problem, runs.z[:, steps], runs.u[:, steps]).swapaxes(0, 1)
    change = end - earlier
    ahead = np.where(change > 0, problem.y_limits[:, 1], problem.y_limits[:, 0]) - end
    moving = abs(change) > AT_REST * np.ptp(problem.y_range, axis=1)
    wait = np.divide(ahead, change, out=np.full_like(change, np.inf), where=moving).min(axis=1)
    wait[runs.violation > tolerance] = np.inf
    return np.argsort(wait)[: min(np.isfinite(wait).sum(), SUSPECTS)]
