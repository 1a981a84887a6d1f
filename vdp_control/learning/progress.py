"""How far a training run has come: its clock, and its line on the terminal."""

import math
import sys
import time
from typing import Any

from tqdm import tqdm


class Progress:
    """The time budget, the one thing that can make two runs with the same seed differ.

    Attributes:
        budget: in seconds since this was made.
        cut_short: whether the clock has decided anything.
    """

    def __init__(self, budget: float | None, *, shown: bool = False) -> None:
        self.budget, self.cut_short, self._start = budget or math.inf, False, time.monotonic()
        self._bar = tqdm(bar_format="[{elapsed}] {desc}{postfix}", miniters=0, disable=not shown)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def past(self, share: float = 1.0) -> bool:
        """Say whether this share of the budget is used up. The caller must then cut its work."""
        late = self.elapsed > share * self.budget
        self.cut_short |= late
        return late

    def begin(self, activity: str) -> None:
        """Show what is being done from now on."""
        self._bar.set_postfix_str("", refresh=False)
        self._bar.set_description_str(activity)

    def tick(self, **figures: Any) -> None:
        """Show that the work goes on, with any figures of it."""
        if figures:
            self._bar.set_postfix(figures, refresh=False)
        self._bar.update()

    def report(self, line: str) -> None:
        """Print a line that stays."""
        if not self._bar.disable:
            self._bar.write(line, file=sys.stderr)
