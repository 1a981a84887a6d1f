"""What a round of closed-loop training weighs, and how that answers the round before."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.back_off import at_rest, widths
from vdp_control.learning.criteria import Validation
from vdp_control.learning.rollouts import Objective
from vdp_control.learning.validation import COST, COUNTEREXAMPLES, TRACKING
from vdp_control.network.projection import projected
from vdp_control.problem.problem import Problem

WIDEST_MARGIN = 0.02
"""The penalty starts at most this share of a quantity's width inside its limit."""
WIDENED = 3.0
"""A round starts with margins up to this many times as wide, whose penalty is smoother."""
SETBACK = 0.04
"""A round has failed if it ends dearer than imitation by this share of the MPC's cost."""
FEW = 2
"""So many bad episodes of one kind are put down to chance."""


class Emphasis:
    """Moves the `objective` toward what a validation has missed.

    Where the control law jumps, as a swing-up's does, the gradient does not see the jump, and a
    steep penalty leads it into a poor minimum: the plant dithers between two ways of going. After
    such a round the network is *anchored*. The errors of imitation join its loss, it looks further
    ahead, and the penalty becomes wide and gentle.

    Attributes:
        anchor: the weight of those errors, 0 until then.
    """

    def __init__(
        self, problem: Problem, region: Array, objective: Objective, imitator: Validation
    ) -> None:
        """The `objective` has the margins as priced. `imitator` is of the first network."""
        self.objective, self.anchor = objective, 0.0
        self._priced, self._widening, self._rounds = objective.margins, 1.0, 0
        self._free = ~(at_rest(problem) | projected(problem))  # the graph has the others built in
        self._widest = WIDEST_MARGIN * widths(problem, region) * self._free
        self._dearest = max(imitator[COST].value, 0) + SETBACK

    def margins(self, done: float = 1.0) -> Array:
        """Return the margins, (ny, 2), when this share of a round is done."""
        narrow = min(self._widening, 1) * self._priced
        settled = np.maximum(np.minimum(self._widening * self._priced, self._widest), narrow)
        smooth = np.maximum(np.minimum(WIDENED * narrow, 1.25 * self._widest), settled)
        return np.asarray(settled + (smooth - settled) * max(1 - 2 * done, 0))

    def answer(self, checks: Validation) -> bool:
        """Adapt to a round's validation. Return whether that round's training is worth keeping."""
        self._rounds += 1
        dithers = self.anchor and checks.scores["rare_events"]["astray"] > 2 * FEW
        if checks[COST].value <= self._dearest and not dithers:
            self._adapt(checks)
            return True
        if not self.anchor and self._rounds > 1:
            self._begin_anchoring()
        elif self.anchor and not dithers:
            self._widening /= 2
        return False

    def _begin_anchoring(self) -> None:
        self.anchor, self._widening, self._widest = 15.0, 10.0, 4 * self._widest
        self.objective.penalty_weight, self.objective.damping, self.objective.learned = 0.08, 3, 0.4

    def _adapt(self, checks: Validation) -> None:
        """Spend what the cost has to spare on wider margins, and press on what is still missed."""
        objective, cost, rare = self.objective, checks[COST], checks.scores["rare_events"]
        broke, refuted = (
            rare["broke_limits"] + rare["after_jumps"] > FEW,
            checks[COUNTEREXAMPLES].missed,
        )
        broke = broke or bool(checks.scores.get("refuting_starts"))
        dear = cost.ratio > 1 and cost.value > cost.limit / 2 and self._rounds > 1
        if dear or (refuted and not broke):
            self._widening = max(0.7 * self._widening, 0.4)
        elif broke and cost.ratio < 1:
            useful = (self._widest / self._priced.clip(1e-300)).max(initial=1)
            self._widening = min(self._widening / max(cost.ratio, 0.5), useful)
        if broke:
            objective.penalty_weight *= 1.25 if self.anchor else 1.5
        if not self.anchor and (rare["astray"] > FEW or checks[TRACKING].ratio > 1 or refuted):
            objective.tracking_weight *= 2.5
        elif checks[TRACKING].value < -0.3:
            objective.tracking_weight /= 2
