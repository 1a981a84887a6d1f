"""Plain simulation of the claim: where the loop goes, how fast, and whether it fails."""

from dataclasses import dataclass

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.episodes import Episodes, run_episodes
from vdp_control.control.policy import Policy
from vdp_control.problem.problem import Problem
from vdp_control.scoring.certificate import Failure
from vdp_control.scoring.proof.claim import Claim
from vdp_control.scoring.statistical import BATCH_STEPS, by_name

STALLED = 0.999
"""A run has stopped approaching if its miss is still this share of what it was half the run ago."""


@dataclass
class Survey:
    """What long runs from some starts showed."""

    counterexample: Failure | None
    hull: Array
    """(nx, 2): the region, and the states visited by the runs that bear the claim out."""
    settling: int
    """The most steps that one of those took to enter the band for good; -1 if there is none."""


def follow(policy: Policy, z: Array, steps: int) -> Episodes:
    """Run the loop from each z (n, nz), with its reference held."""
    x, ref, u_prev = policy.problem.split(z)
    return run_episodes(policy, x, ref[:, None], steps=steps, u_prev=u_prev)


def batches(z: Array, steps: int) -> list[Array]:
    """Split starts so that the runs of each part fit in a few tens of megabytes."""
    size = max(BATCH_STEPS // steps, 1)
    return [z[i : i + size] for i in range(0, len(z), size)]


def survey(policy: Policy, claim: Claim, starts: Array) -> Survey:
    """Run the loop from starts (n, nz), for far longer than a useful controller needs."""
    problem = claim.problem
    slowest = max([problem.horizon, *(problem.r_hold / problem.step)])
    quarter = int(np.clip(5 * slowest, 500, 10_000))
    result = Survey(None, claim.region[: problem.nx].copy(), -1)
    for z in batches(starts, 4 * quarter):
        runs = follow(policy, z, 4 * quarter)
        miss = claim.miss(runs.z)
        _, second, third, last = miss.reshape(len(z), 4, quarter).max(axis=2).T
        broke = runs.violation > 0
        stalled = (np.minimum(third, last) > 1) & (last >= STALLED * second)
        if result.counterexample is None and (broke | stalled).any():
            e = int(np.argmax(runs.violation if broke.any() else np.where(stalled, last, 0)))
            result.counterexample = _failure(problem, z[e], runs, e, last[e])
        good = ~broke & (last <= 1)
        if good.any():
            x = runs.z[good, :, : problem.nx]
            result.hull[:, 0] = np.minimum(result.hull[:, 0], x.min(axis=(0, 1)))
            result.hull[:, 1] = np.maximum(result.hull[:, 1], x.max(axis=(0, 1)))
            outside = np.flatnonzero((miss[good] > 1).any(axis=0))
            result.settling = max(result.settling, int(outside.max(initial=-1)) + 1)
    return result


def _failure(problem: Problem, z: Array, runs: Episodes, e: int, miss: float) -> Failure:
    x = np.vstack([runs.z[e, 1:, : problem.nx], runs.x_end[e]])  # after each step
    beyond = np.argwhere((x < problem.x_limits[:, 0]) | (x > problem.x_limits[:, 1]))
    steps = int((runs.codes[e] >= 0).sum())
    if len(beyond):
        k, i = beyond[0]
        steps, reason = k + 1, f"{problem.state_names[i]} reaches {x[k, i]:.6g}, past its limit,"
    elif runs.diverged[e]:
        reason = "the state has diverged"
    else:
        reason = f"the loop is {miss:.3g} bands from its target, and no longer approaching,"
    start, reference, u_prev = problem.split(z)
    return Failure(
        reason=f"{reason} after {steps * problem.step:g} s",
        start=by_name(problem.state_names, start),
        reference=by_name(problem.reference_names, reference),
        u_prev=by_name(problem.input_names, u_prev),
        duration=(steps + 1) * problem.step,
    )
