"""The MPC on the runs where a network fails. A failure that both share is not the network's."""

from functools import cached_property

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.mpc import MPC
from vdp_control.proof.claim import Claim
from vdp_control.proof.observed import errors_at
from vdp_control.proof.trials import follow
from vdp_control.simulation.episodes import Episodes

REPEATED = 6
"""The MPC repeats at most this many whole runs of a batch: the worst, and a spread of the rest."""


class MpcReruns:
    """Compares failed runs with the MPC's from the same starts. The MPC is built on first use."""

    def __init__(self, claim: Claim) -> None:
        self.claim, self.problem = claim, claim.problem

    @cached_property
    def mpc(self) -> MPC:
        """The controller that the network imitates."""
        return MPC(self.problem)

    def avoidable_violation(
        self, runs: Episodes, broke: Array, exogenous: Array, tolerance: float
    ) -> int | None:
        """Return one of the runs marked in `broke`, (n,), on which the MPC keeps the limits.

        `exogenous`, (n, rows, nr + ns), is what the runs were given, and `tolerance` the share of
        its range by which the MPC may exceed a limit, if the network exceeds it by twice as much.
        """

        def kept(suspects: Array, steps: int) -> Array:
            if not len(suspects):
                return suspects
            theirs = follow(self.mpc, runs.z[suspects, 0], steps, exogenous[suspects], keep=False)
            allowed = np.minimum(tolerance, runs.violation[suspects] / 2)
            return np.asarray(suspects[theirs.violation <= allowed])

        # One horizon sets aside the hopeless starts, which would otherwise hide the rest.
        suspects = kept(_worst_first(broke, runs.violation), self.problem.horizon)
        return _first(kept(_spread(suspects), runs.z.shape[1]))

    def avoidable_stall(
        self,
        runs: Episodes,
        stalled: Array,
        margin: Array,
        *,
        strict: bool = False,
        fine: bool = False,
    ) -> int | None:
        """Return one of the runs marked in `stalled`, (n,), on which the MPC ends nearer.

        Errors are weighted as in the cost, since a robot that cannot move sideways may trade one
        for another.

        Args:
            margin: (ny,), how much of each of the network's errors is not counted.
            strict: whether any run counts that the MPC ends in the band, however small the gap.
            fine: whether the runs are of the fine plant.
        """
        if not stalled.any():
            return None
        steps = runs.z.shape[1]
        end = slice(-steps // 4, None)
        suspects = _spread(_worst_first(stalled, self.claim.miss(runs.z[:, -1], runs.u[:, -1])))
        theirs = follow(self.mpc, runs.z[suspects, 0], steps, fine=fine)
        z, u = theirs.z[:, end], theirs.u[:, end]
        worse = self._cost(runs.z[suspects, end], runs.u[suspects, end], margin) > self._cost(z, u)
        if strict:
            worse |= self.claim.miss(z, u).max(axis=1) <= 1
        return _first(suspects[worse])

    def _cost(self, z: Array, u: Array, margin: Array | float = 0.0) -> Array:
        """Return each run's largest weighted sum of squared errors beyond `margin`."""
        problem = self.problem
        weights = np.where(problem.w_track, problem.w_track, problem.w_terminal / problem.horizon)
        beyond = np.maximum(abs(errors_at(problem, z, u)) - margin, 0)
        return np.asarray((beyond**2 @ weights).max(axis=1))


def _worst_first(marked: Array, badness: Array) -> Array:
    return np.flatnonzero(marked)[np.argsort(-badness[marked], kind="stable")]


def _spread(suspects: Array) -> Array:
    ranks = np.linspace(0, len(suspects) - 1, min(len(suspects), REPEATED))
    return np.asarray(suspects[ranks.astype(int)])


def _first(suspects: Array) -> int | None:
    return int(suspects[0]) if len(suspects) else None
