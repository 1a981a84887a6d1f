"""The time by which a controller judges its states: the steady clock's, or a simulator's."""

import math
from collections import deque

from rosgraph_msgs.msg import Clock

from vdp_control.control.feeds import SILENT_STEPS
from vdp_control.messages.cdr import CLOCK, CLOCK_FIELDS, NANO, Decoder
from vdp_control.nodes.base import BaseNode
from vdp_control.nodes.parameters import ControllerParameters

PATIENCE = 1.0
"""Real seconds without a new time on /clock, at the least, that are a fault."""
LEAD = NANO
"""A stamp up to this far ahead of /clock shows that the simulation has moved on."""
MISSING = "use_sim_time is set, but nothing advances /clock"


class SteadyClock:
    """Real time.

    Attributes:
        slowdown: how many real seconds one of this clock's lasts.
    """

    slowdown = 1.0

    def __init__(self, node: BaseNode[ControllerParameters]) -> None:
        self._ros = node.ros.get_clock()

    def now(self, real: float, stamp: int | None = None) -> float:
        """Return the loop's time when `time.monotonic()` is `real` and a state has `stamp`."""
        return real

    def real_time(self, now: float) -> float:
        """Return the `time.monotonic()` at which the loop's time will be `now`, if it is known."""
        return now

    def stamp(self) -> int:
        """Return ROS time, in nanoseconds."""
        return int(self._ros.now().nanoseconds)

    def has_stopped(self, real: float) -> bool:
        """Say whether the clock has failed to advance for too long."""
        return False


class SimulatedClock(SteadyClock):
    """The time on /clock, carried on without a jump when the simulation is reset."""

    slowdown = math.inf

    def __init__(self, node: BaseNode[ControllerParameters], step: float) -> None:
        self._spinner, self._step = node.spinner, step
        self._decode = Decoder(CLOCK, CLOCK_FIELDS).decode
        self._time = self._tick = self._latest = self._origin = 0
        self._ticked = math.inf  # until the first message of any kind
        self._intervals = deque([node.parameters.stall_timeout / SILENT_STEPS], maxlen=2)
        self._mark: tuple[float, int] | None = None
        node.subscribe(Clock, "/clock", self._on_clock, depth=1)

    def now(self, real: float, stamp: int | None = None) -> float:
        if stamp is not None:
            self._ticked = min(self._ticked, real)
            if self._mark and self._latest < stamp <= self._time + LEAD:  # /clock can be coarse
                self._latest = stamp
        return (self._origin + self._latest) / NANO

    def real_time(self, now: float) -> float:
        return math.inf  # a message on /clock wakes the node

    def stamp(self) -> int:
        return self._latest

    def arrival(self) -> int:
        """Estimate the time of a message with no stamp, which may come between two ticks."""
        share = (self._spinner.woke - self._ticked) / self._intervals[-1] if self._tick else 0.0
        return self._time + round(self._tick * min(share, 0.99))

    def has_stopped(self, real: float) -> bool:
        usual = max(self._step, min(self._intervals)) if self._mark else 0.0
        return real > self._ticked + max(PATIENCE, SILENT_STEPS * usual)

    def _on_clock(self, raw: bytes) -> None:
        seconds, nanoseconds = self._decode(raw)
        time, real = seconds * NANO + nanoseconds, self._spinner.woke
        if time == self._time:
            return
        if self._mark is None or time < self._time:
            self._origin += self._latest - time
            self._latest, self._mark = time, (real, time)
        elif real > self._ticked:
            self._intervals.append(real - self._ticked)
            self._tick = time - self._time
            if real >= self._mark[0] + PATIENCE:
                self.slowdown = max((real - self._mark[0]) * NANO / (time - self._mark[1]), 1.0)
                self._mark = real, time
        self._time, self._latest, self._ticked = time, max(self._latest, time), real
