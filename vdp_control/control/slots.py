"""Which states to answer: one in each step-long slot of stamp time."""

import math

EARLY = 0.25
"""The share of a step by which a slot opens early: two stamps with 10% jitter differ by 0.2."""
FOLLOW = 0.5
"""The share of a state's jitter by which the slots move, if states come about once a step."""


class Slots:
    """The slots start at the first state that is answered. Times are in nanoseconds."""

    def __init__(self, step: int) -> None:
        self.step = step
        self.restart()

    def restart(self) -> None:
        self._due: float = -math.inf

    def is_open(self, stamp: int, gap: int) -> bool:
        """Say whether to answer a state that comes `gap` after the one before it.

        From a fast stream this picks the state nearest to the start of the slot.
        """
        return stamp - self._due >= -min(gap / 2, EARLY * self.step)

    def take(self, stamp: int, gap: int) -> bool:
        """Use up the open slot. Return whether the slot before it was answered too."""
        late = stamp - self._due
        if late >= (1 - EARLY) * self.step:
            self._due = stamp + self.step
            return False
        in_step = gap >= (1 - EARLY) * self.step and late <= EARLY * self.step
        self._due += self.step + (round(FOLLOW * late) if in_step else 0)
        return True
