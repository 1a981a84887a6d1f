"""Whether a network that was fitted to a recording controls the plant at all.

The recorded controller need not be the MPC, and its cost may fairly differ. So the cost is only
reported, and a miss is a loop that diverges or does not arrive where the MPC does.
"""

from typing import Any

import numpy as np

from vdp_control.control.policy import Policy
from vdp_control.learning.labelling import shared_mpc
from vdp_control.problem.checks import integration_fault
from vdp_control.scoring.scores import Baseline

COPY_OF_MPC, COPY_OF_ANOTHER = 0.1, 0.25
"""The share of its range by which a weighted state or output may end further from its target than
under the MPC. Another controller gets more, as it may have a steady error of its own."""


def check_closed_loop(
    policy: Policy, *, by_mpc: bool, seed: int
) -> tuple[dict[str, Any], list[str]]:
    """Return the scores "closed_loop" and "steady", and a sentence for each check that is missed.

    Runs start in the part of the states' ranges that the network was trained on, since the guard
    answers for the rest. `by_mpc` says whether the labels were the commands of the problem's MPC.
    """
    problem = policy.problem
    if fault := integration_fault(problem):
        return {}, [f"the closed loop cannot be checked: {fault}"]
    baseline = Baseline(
        shared_mpc(problem), seed=seed, within=policy.model.region[problem.layout.x.span]
    )
    loop, misses = baseline.closed_loop(policy), []
    if loop.diverged:
        misses.append(
            f"the closed loop diverges in {loop.diverged} of {len(loop.mpc.cost)} episodes, in "
            "which the MPC's does not"
        )

    ours, theirs = baseline.final_errors(policy)
    counted = (problem.w_track + problem.w_terminal > 0) & np.isfinite(theirs)
    further = np.subtract(ours, theirs, out=np.zeros_like(ours), where=counted)
    shares = further / np.ptp(problem.y_range, axis=1)
    limit = COPY_OF_MPC if by_mpc else COPY_OF_ANOTHER
    kind = "state or output" if problem.outputs else "state"
    if astray := np.count_nonzero(shares.max(axis=1) > limit):
        run, i = np.unravel_index(shares.argmax(), shares.shape)
        end = f"ends {ours[run, i]:.3g} away" if np.isfinite(ours[run, i]) else "diverges"
        misses.append(
            f"in {astray} of {len(ours)} runs to a constant reference, a {kind} ends over "
            f"{limit:.0%} of its range further from its target than under the MPC: sent to "
            f"{baseline.targets[run, i]:.3g}, {problem.y_names[i]} {end}"
        )
    if misses:
        misses += _unrecorded_signals(policy)
    return {"closed_loop": loop.summary(), "steady": vars(baseline.steady(policy))}, misses


def _unrecorded_signals(policy: Policy) -> list[str]:
    """Name the signals of which the network was trained on under half the range: a likely cause."""
    problem = policy.problem
    trained = problem.layout.signals.now(policy.model.region.T).T
    return [
        f"the check draws {name} from [{full[0]:.3g}, {full[1]:.3g}], and training covered only "
        f"[{seen[0]:.3g}, {seen[1]:.3g}]: record other values, or narrow its `range`"
        for name, seen, full in zip(problem.signals, trained, problem.s_range, strict=True)
        if np.ptp(seen) < np.ptp(full) / 2
    ]
