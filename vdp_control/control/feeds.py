"""A topic that supplies states, and whether its messages can be trusted.

The sender's clock may differ from ours by any amount, so a message is judged by how much later
than usual it comes: by its time of arrival less its stamp, against the least such lag so far.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto

SILENT_STEPS = 3
"""A topic is at fault when it is silent, or later than usual, by this many steps."""
FIRST_DATE = 10**18
"""Stamps from here on (the year 2001) are dates. Smaller ones count from the start of a device or
a simulation, and such a counter can pause or run slowly."""
DRIFT, COUNTER_DRIFT = 1e-3, 0.2
"""The share by which dates, and counters, may run slower than our clock."""
SETTLING_TIME = 2.0
"""Seconds for which a counter that has paused must keep time again, before it is trusted."""


class Order(Enum):
    """Where a message stands among the earlier ones of its topic."""

    NEXT = auto()
    OLD = auto()
    """A repeat, or one that was overtaken."""
    RESTART = auto()
    """The sender's clock has jumped back."""


class Feed:
    """One topic. A `stamp` is in the sender's nanoseconds, and `now` in the receiver's seconds.

    Attributes:
        positions: where its values go in the controller's input.
        stamp: of the newest message, or None before the first.
        gap: nanoseconds between the last two stamps.
        heard: when the last message came that was on time.
        lag: `now` less the stamp of the newest message, in seconds.
        fault: what is wrong with the newest message, or "".
    """

    def __init__(self, name: str, positions: Sequence[int], step: float, *, timed: bool) -> None:
        self.name, self.positions = name, positions
        self.stamp: int | None = None
        self.gap = self._step = round(step * 1e9)
        self.heard, self.lag, self.fault = math.inf, 0.0, ""
        self._tolerance = SILENT_STEPS * step if timed else math.inf
        self._usual, self._arrived = math.inf, 0.0
        self._rewound: int | None = None
        self._steady_since, self._steady_lag = 0.0, math.inf

    def receive(self, stamp: int, now: float, *, finite: bool) -> Order:
        """Take note of a message, unless it is `OLD`."""
        lag, order = now - stamp * 1e-9, Order.NEXT
        if self.stamp is not None:
            if stamp > self.stamp:
                self.gap = stamp - self.stamp
            elif self._has_restarted(stamp, lag, self.stamp):
                self._usual, order = math.inf, Order.RESTART
            else:
                return Order.OLD
        self.stamp, self.lag, self._rewound = stamp, lag, None
        if self._is_late(lag, now, is_date=stamp >= FIRST_DATE):
            self.fault = f"{self.name} is stale, over {SILENT_STEPS} steps later than usual"
        else:
            self.heard, self.fault = now, "" if finite else f"{self.name} is not finite"
        self._arrived = now
        return order

    def why_silent(self, now: float) -> str:
        """Word the fault of a topic that has not been `heard` for too long."""
        if self.fault and now < self._arrived + self._tolerance:
            return self.fault
        return f"no new message on {self.name} for {SILENT_STEPS} steps"

    def accept_lag(self) -> None:
        """Take the lag of the next message as the usual one."""
        self._usual = math.inf

    def _has_restarted(self, stamp: int, lag: float, newest: int) -> bool:
        """One stale stamp may be a straggler or another sender's. Two in a row are a new clock."""
        if 2 * (newest - stamp) <= self._step:
            return False
        earlier, self._rewound = self._rewound, stamp
        return lag - self._usual <= self._tolerance or (earlier is not None and stamp > earlier)

    def _is_late(self, lag: float, now: float, *, is_date: bool) -> bool:
        elapsed = min(now - self._arrived, self.gap * 1e-9, self._tolerance)
        drift = (DRIFT if is_date else COUNTER_DRIFT) * elapsed
        usual = min(self._usual + drift, lag)
        if lag - usual <= self._tolerance:
            self._usual, self._steady_lag = usual, math.inf
            return False
        if is_date:
            return True
        self._usual = usual
        if abs(lag - self._steady_lag) > self._tolerance:
            self._steady_since, self._steady_lag = now, lag
        elif now - self._steady_since >= max(SETTLING_TIME, 4 * self._tolerance):
            self._usual = lag
            return False
        return True
