"""Whether a network that was fitted to a recording controls the plant at all.

The recorded controller need not be the MPC, and its cost may fairly differ. So the cost is only
reported, and a miss is a loop that diverges or does not arrive where the MPC does.
"""

from typing import Any

import numpy as np

from vdp_control.control.policy import Policy
from vdp_control.learning.labelling import shared_mpc
from vdp_control.problem.checks import integration_fault
from vdp_control.scoring.scores import Yardstick

COPY_OF_MPC, COPY_OF_ANOTHER = 0.1, 0.25
"""The share of its range by which a weighted state may end further from its target than under the
MPC. Another controller gets more room, as it may have a steady error of its own."""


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
    yardstick = Yardstick(shared_mpc(problem), seed=seed, within=policy.model.region[: problem.nx])
    loop, misses = yardstick.closed_loop(policy), []
    if loop.diverged:
        misses.append(
            f"the closed loop diverges in {loop.diverged} of {len(loop.mpc.cost)} episodes, in "
            "which the MPC's does not"
        )

    ours, theirs = yardstick.final_errors(policy)
    counted = (problem.w_track + problem.w_terminal > 0) & np.isfinite(theirs)
    further = np.subtract(ours, theirs, out=np.zeros_like(ours), where=counted)
    shares = further / np.ptp(problem.x_range, axis=1)
    limit = COPY_OF_MPC if by_mpc else COPY_OF_ANOTHER
    if astray := np.count_nonzero(shares.max(axis=1) > limit):
        run, i = np.unravel_index(shares.argmax(), shares.shape)
        end = f"ends {ours[run, i]:.3g} away" if np.isfinite(ours[run, i]) else "diverges"
        misses.append(
            f"in {astray} of {len(ours)} runs to a constant reference, a state ends over "
            f"{limit:.0%} of its range further from its target than under the MPC: sent to "
            f"{yardstick.targets[run, i]:.3g}, {problem.state_names[i]} {end}"
        )
    return {"closed_loop": loop.summary(), "steady": vars(yardstick.steady(policy))}, misses
