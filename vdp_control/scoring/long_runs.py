"""What goes wrong only after an episode has ended. These runs are made where no proof holds.

They start as episodes do. A start that breaks a limit within an episode's time is left to the
statistical certificate, whose target says how many of those the user accepts.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.mpc import MPC
from vdp_control.control.policy import Policy
from vdp_control.problem.problem import Problem
from vdp_control.proof.claim import Claim
from vdp_control.proof.trials import batches, follow
from vdp_control.scoring.certificate import Failure
from vdp_control.scoring.survey import (
    describe_failure,
    limit_crossing,
    long_steps,
    stalls,
)
from vdp_control.simulation.episodes import Episodes

STARTS = 200
SUSPECTS = 4
"""Of each batch, the runs that the MPC repeats, and those that are followed further."""
LONGEST = 100_000
"""Steps for which a run is followed if a state is still on its way to a limit."""
AT_REST = 1e-6
"""A state rests if it moves by less than this share of its range in the last quarter of a run."""


def late_failure(
    policy: Policy, claim: Claim, *, episode_steps: int, band: Array, tolerance: float, seed: int
) -> Failure | None:
    """Return a run from the claim's region that refutes it after `episode_steps`, if one is found.

    Args:
        band: (nx,), how far from the MPC's a state may end, where it stalls away from its target.
        tolerance: the share of its range by which a state may exceed a limit.
    """
    problem, steps = policy.problem, long_steps(policy.problem)
    low, high = claim.region.T
    starts = np.random.default_rng(seed).uniform(low, high, (STARTS, problem.nz))
    starts[:, -problem.nu :] = problem.u_start.clip(*problem.u_limits.T)
    starts = starts[follow(policy, starts, episode_steps, keep=False).violation <= tolerance]
    for z in batches(starts, steps):
        runs = follow(policy, z, steps)
        if (runs.violation > tolerance).any():
            return describe_failure(claim, runs, int(runs.violation.argmax()), tolerance)
        if (e := _stalled_unlike_the_mpc(claim, z, runs, band)) is not None:
            return describe_failure(claim, runs, e, tolerance)
        for further in batches(z[_drifting(problem, runs)], LONGEST):
            runs = follow(policy, further, LONGEST)
            for e in np.flatnonzero(runs.violation > tolerance).tolist():
                if limit_crossing(problem, runs, e, tolerance):
                    return describe_failure(claim, runs, e, tolerance)
    return None


def _stalled_unlike_the_mpc(claim: Claim, z: Array, runs: Episodes, band: Array) -> int | None:
    """Return a run that stalls off its target, and ends a band further from it than the MPC."""
    stalled, miss = stalls(claim.miss(runs.z))
    suspects = np.flatnonzero(stalled)[np.argsort(-miss[stalled])[:SUSPECTS]]
    if not len(suspects):
        return None
    theirs = follow(MPC(claim.problem), z[suspects], runs.z.shape[1])
    network, mpc = (abs(end @ claim.misses.T) for end in (runs.z[suspects, -1], theirs.z[:, -1]))
    worse = suspects[(network - mpc > band[claim.banded]).any(axis=1)]
    return int(worse[0]) if len(worse) else None


def _drifting(problem: Problem, runs: Episodes) -> Array:
    """Return the runs that would reach a limit soonest if they went on as they ended."""
    change = runs.x_end - runs.z[:, -runs.z.shape[1] // 4, : problem.nx]
    ahead = np.where(change > 0, problem.x_limits[:, 1], problem.x_limits[:, 0]) - runs.x_end
    moving = abs(change) > AT_REST * np.ptp(problem.x_range, axis=1)
    wait = np.divide(ahead, change, out=np.full_like(change, np.inf), where=moving).min(axis=1)
    return np.argsort(wait)[: min(np.isfinite(wait).sum(), SUSPECTS)]
