"""Plain simulation of the claim: where the loop goes, how fast, and whether it fails."""

from dataclasses import dataclass, field

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem
from vdp_control.proof.claim import Claim
from vdp_control.proof.observed import outputs_at
from vdp_control.proof.reruns import MpcReruns
from vdp_control.proof.trials import batches, follow
from vdp_control.scoring.certificate import Failure
from vdp_control.scoring.clearance import PAST_LIMIT
from vdp_control.scoring.draws import longest_hold
from vdp_control.scoring.failures import limit_crossing, replayable
from vdp_control.scoring.judging import BETWEEN_COMMANDS
from vdp_control.simulation.episodes import Episodes, fine_plant

STALLED = 0.999
"""A run has stopped approaching if its miss is still this share of what it was half the run ago."""
STALL_MARGIN = 0.02
"""Where the MPC misses the band too, the network may rest further off by this share of a range,
which is the episodes' default band, or by the claim's band if that is wider."""


@dataclass
class Survey:
    """What long runs from some starts showed."""

    counterexample: Failure | None
    """A run that refutes the claim, and on which the MPC does better."""
    hull: Array
    """The box, (nx, 2), around the region and the runs that bear the claim out."""
    settling: int
    """The most steps that such a run took to enter the band for good; -1 if there is none."""
    settled: list[bool] = field(default_factory=list)
    """Whether the run from each start bears the claim out."""
    violation: float = 0.0
    """The most that a state exceeded a limit, over the width of its range."""
    kept_limits: list[bool] = field(default_factory=list)
    """Whether the run from each start keeps the limits."""
    shared_failure: Failure | None = None
    """A run that fails where the MPC does no better."""


def long_steps(problem: Problem) -> int:
    """Return a length of run that is far more than a useful controller needs, a multiple of 4."""
    slowest = max(problem.horizon, longest_hold(problem) / problem.step)
    return 4 * int(np.clip(5 * slowest, 500, 10_000))


def stalls(miss: Array) -> tuple[Array, Array]:
    """Say which runs have stopped approaching the band, given their misses (n, `long_steps`).

    Also return the largest miss of each in its last quarter.
    """
    _, second, third, last = miss.reshape(len(miss), 4, -1).max(axis=2).T
    return (np.minimum(third, last) > 1) & (last >= STALLED * second), last


def survey(policy: Policy, reruns: MpcReruns, starts: Array, *, fine: bool = False) -> Survey:
    """Run the loop from starts (n, nz) for `long_steps`, and judge it by `reruns.claim`.

    On the `fine` plant of `run_episodes`, a state may pass a limit by `BETWEEN_COMMANDS`.
    """
    claim = reruns.claim
    layout, steps = claim.problem.layout, long_steps(claim.problem)
    tolerance = BETWEEN_COMMANDS if fine else 0.0
    result = Survey(None, claim.region[layout.x.span].copy(), -1)
    for z in batches(starts, steps):
        runs = follow(policy, z, steps, fine=fine)
        miss = claim.miss(runs.z, runs.u)
        broke, (stalled, last) = runs.violation > tolerance, stalls(miss)
        if result.counterexample is None and (broke | stalled).any():
            _judge(result, reruns, runs, broke, stalled, fine=fine)
        good = ~broke & (last <= 1)
        result.settled += good.tolist()
        result.kept_limits += (~broke).tolist()
        result.violation = max(result.violation, float(runs.violation.max()))
        if good.any():
            x = layout.x.of(runs.z)[good]
            result.hull[:, 0] = np.minimum(result.hull[:, 0], x.min(axis=(0, 1)))
            result.hull[:, 1] = np.maximum(result.hull[:, 1], x.max(axis=(0, 1)))
            outside = np.flatnonzero((miss[good] > 1).any(axis=0))
            result.settling = max(result.settling, int(outside.max(initial=-1)) + 1)
    return result


def _judge(
    result: Survey, reruns: MpcReruns, runs: Episodes, broke: Array, stalled: Array, *, fine: bool
) -> None:
    """Note one of the runs that broke a limit or stalled, as a counterexample or as shared."""
    claim, problem = reruns.claim, reruns.problem
    told = problem.layout.present(runs.z[:, :1])
    tolerance, worst = BETWEEN_COMMANDS if fine else 0.0, int(runs.violation.argmax())
    margin = np.maximum(claim.band, STALL_MARGIN * np.ptp(problem.y_range, axis=1))

    def described(e: int, tolerance: float) -> Failure:
        return describe_failure(claim, runs, e, told[e], tolerance, fine=fine)

    if runs.diverged.any():
        e: int | None = worst
    elif fine:
        e = _between_commands(problem, runs)
    else:
        e = reruns.avoidable_violation(runs, broke, told, LIMIT_TOLERANCE)
    if e is not None:
        result.counterexample = described(e, tolerance)
    elif (e := reruns.avoidable_stall(runs, stalled, margin, strict=True, fine=fine)) is not None:
        result.counterexample = described(e, np.inf)
    elif result.shared_failure is None:
        miss = np.where(stalled, claim.miss(runs.z[:, -1], runs.u[:, -1]), -1)
        result.shared_failure = described(worst if broke.any() else int(miss.argmax()), tolerance)


def _between_commands(problem: Problem, runs: Episodes) -> int | None:
    """Return a run of the fine plant that goes too far past a limit, beyond where it started."""
    y = outputs_at(problem, runs.z[:, 0], runs.u[:, 0])
    at_start = np.nan_to_num(over_rows(Maths(problem).violation, y)).max(axis=1).clip(0)
    excess = runs.violation - at_start
    return int(excess.argmax()) if excess.max() > BETWEEN_COMMANDS else None


def describe_failure(
    claim: Claim, runs: Episodes, e: int, exogenous: Array, tolerance: float, *, fine: bool = False
) -> Failure:
    """Say how run `e` goes wrong: it exceeds a limit by over `tolerance`, diverges or stalls.

    `exogenous`, (rows, nr + ns), is what that run was given.
    """
    problem, steps = claim.problem, int((runs.codes[e] >= 0).sum())
    if crossing := limit_crossing(problem, runs, e, exogenous, tolerance, fine=fine):
        k, i, value = crossing
        steps, reason = k + 1, f"{problem.y_names[i]} reaches {value:.6g}, {PAST_LIMIT},"
    elif runs.diverged[e]:
        reason = "the state has diverged"
    else:
        miss = stalls(claim.miss(runs.z[e], runs.u[e])[None])[1][0]
        reason = f"the loop is {miss:.3g} bands from its target, and no longer approaching,"
    if fine:
        reason = f"followed between commands in {fine_plant(problem)[1]} substeps, {reason}"
    start, u_prev = problem.layout.x.of(runs.z[e, 0]), problem.layout.u_prev.of(runs.z[e, 0])
    reason = f"{reason} after {steps * problem.step:g} s"
    return replayable(problem, reason, start, exogenous, u_prev, steps)
