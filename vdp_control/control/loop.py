"""The loop around a controller: when to answer, with what, and what to do on a fault.

It has no clock and no transport. A node or the simulator tells it of each event, and sends the
`Answer` that it returns, if any. A `stamp` is the time of a message in integer nanoseconds.
`now` is in seconds on the caller's steady clock. The two are never compared.
"""

import math
from bisect import insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.compensation import Compensator
from vdp_control.control.controller import Controller, Outcome, Status
from vdp_control.control.settings import LoopSettings
from vdp_control.control.slots import EARLY, Slots
from vdp_control.errors import InputError
from vdp_control.problem.assignments import assigned_vector

SILENT_STEPS = 3
MAX_SCHEDULED = 10_000
"""How many references can wait for their time."""


class Answer(NamedTuple):
    """A command to send, and the sample that goes with it."""

    stamp: int
    """Of the state that it answers. For a safe command, of the last state."""
    command: Array
    """What to send to the plant, (nu,)."""
    z: Array
    """What the controller really saw, (nz,): after prediction and the disturbance's shift."""
    u: Array
    """What the controller answered, (nu,): `command` before the disturbance is subtracted."""
    status: Status
    compute_time: float
    """Seconds."""


@dataclass(slots=True)
class _Topic:
    """A source of some of the states."""

    name: str
    positions: Sequence[int]
    gap: int
    """Between its last two stamps."""
    stamp: int | None = None
    heard: float = math.inf
    finite: bool = True


class Loop:
    """Owns timing, `u_prev`, faults, the delay and the disturbance estimate.

    `topics` maps each source of states to the positions in x that it fills. The first paces the
    loop. In `lockstep` a state waits for a reference of its stamp, and nothing times out.
    """

    def __init__(
        self,
        controller: Controller,
        settings: LoopSettings | None = None,
        *,
        topics: Mapping[str, Sequence[int]] | None = None,
        lockstep: bool = False,
        enabled: bool = True,
    ) -> None:
        self._settings = settings = settings or LoopSettings()
        self._install(controller)
        problem = self.problem
        self.lockstep, self.enabled = lockstep, enabled
        self.fault = ""
        """Why the controller is not in command, or "" when all is well."""
        self._z = np.full(problem.nz, np.nan)
        self._x, self._ref, self.u_prev = problem.split(self._z)
        self._cells: Any = self._z.data  # after a sleep, far quicker to write than through numpy
        self.u_prev[:] = assigned_vector(
            settings.u_prev, problem.input_names, "u_prev", problem.u_start
        )
        self._slots = Slots(round(problem.step * 1e9))
        self._topics = {
            name: _Topic(name, positions, self._slots.step)
            for name, positions in (topics or {"state": range(problem.nx)}).items()
        }
        self._lead, *self._others = self._topics.values()
        self._scheduled: list[tuple[int, Array | slice, list[float]]] = []
        self._has_reference, self._reference_stamp = problem.nr == 0, -1
        self._stamp, self._pending, self._follows = 0, False, False
        self._repeat_at = -math.inf

    def _install(self, controller: Controller) -> None:
        settings = self._settings
        needed = settings.compensate_delay or settings.estimate_disturbance
        self.compensator = Compensator(controller.problem, settings) if needed else None
        self.controller, self.problem = controller, controller.problem
        controller.reset()

    def on_state(
        self, values: Sequence[float], stamp: int, now: float, topic: str | None = None
    ) -> Answer | None:
        """Take a message of `topic`, by default the first. Stamp it on arrival if it has none.

        One that is no newer than the last is ignored, unless time has jumped back.
        """
        source = self._lead if topic is None else self._topics[topic]
        if source.stamp is None:
            for other in self._topics.values():  # the watchdog starts with the first message
                other.heard = min(other.heard, now)
        elif stamp > source.stamp:
            source.gap = stamp - source.stamp
        elif 2 * (source.stamp - stamp) <= self._slots.step:
            return None
        elif source is self._lead:
            self._slots.restart()
            self._scheduled.clear()
            self.controller.reset()
        source.stamp, source.heard = stamp, now
        source.finite = math.isfinite(sum(values))
        for i, value in zip(source.positions, values, strict=True):
            self._cells[i] = value
        if source is self._lead:
            self._stamp, self._pending = stamp, self._slots.is_open(stamp, source.gap)
            while self._scheduled and self._scheduled[0][0] <= stamp:
                self._set_reference(*self._scheduled.pop(0)[1:])
        if not source.finite and not self.fault:
            self._pending = True
        return self._respond(now)

    def on_reference(
        self, values: Sequence[float], stamp: int = 0, positions: Sequence[int] | None = None
    ) -> Answer | None:
        """Take references that hold from `stamp`, 0 meaning now: all, or those at `positions`.

        Only in lockstep can this release an answer. Raises InputError for a message to drop.
        """
        if not math.isfinite(sum(values)):
            raise InputError(f"expected a finite reference, got {list(values)}")
        index = slice(None) if positions is None else np.array(positions, np.intp)
        if stamp <= self._stamp:
            self._set_reference(index, values)
        elif len(self._scheduled) < MAX_SCHEDULED:
            insort(self._scheduled, (stamp, index, list(values)), key=itemgetter(0))
        else:
            raise InputError(f"{MAX_SCHEDULED} references already wait for their stamps")
        self._reference_stamp = stamp
        return self._respond(self._lead.heard) if self.lockstep else None

    def _set_reference(self, index: Array | slice, values: Sequence[float]) -> None:
        self._ref[index] = values
        self._has_reference = self._has_reference or not np.isnan(self._ref).any()

    @property
    def awaited(self) -> str:
        """Name what the loop cannot start or go on without: a topic, "reference", or ""."""
        for topic in self._topics.values():
            if topic.stamp is None:
                return topic.name
        behind = self.lockstep and self.problem.nr and self._reference_stamp < self._stamp
        return "reference" if behind or not self._has_reference else ""

    @property
    def next_check(self) -> float:
        """The `now` at which to call `check`. It can be infinite, and moves with each event."""
        if self.lockstep or not self.enabled or not self._has_reference:
            return math.inf
        heard = min(topic.heard for topic in self._topics.values())
        return max(heard + SILENT_STEPS * self.problem.step, self._repeat_at)

    def check(self, now: float) -> Answer | None:
        """The watchdog: once a step, return the safe command while a state topic is silent."""
        if now < self.next_check:
            return None
        self._repeat_at = now + self.problem.step
        silent = min(self._topics.values(), key=lambda topic: topic.heard)
        return self.safe(f"no new message on {silent.name} for {SILENT_STEPS} steps")

    def _respond(self, now: float) -> Answer | None:
        if not (self._pending and self.enabled and self._has_reference):
            return None
        if self.lockstep and self.problem.nr and self._reference_stamp < self._stamp:
            return None
        for topic in self._topics.values():
            if not topic.finite:
                self._take_slot()
                return self.safe(f"{topic.name} is not finite")
            if not self.lockstep and now >= topic.heard + SILENT_STEPS * self.problem.step:
                return self.check(now)
        if self._others and (self.awaited or any(map(self._is_imminent, self._others))):
            return None
        return self._command(follows=self._take_slot() and self._follows)

    def _is_imminent(self, topic: _Topic) -> bool:
        """Say whether a topic's last message is old, and its next is worth the short wait."""
        age, step = self._stamp - (topic.stamp or 0), self._slots.step
        return 2 * age > step and abs(topic.gap - age) < EARLY * step

    def _take_slot(self) -> bool:
        self._pending, stamp, gap = False, self._stamp, self._lead.gap
        return self._slots.is_open(stamp, gap) and self._slots.take(stamp, gap)

    def _command(self, *, follows: bool) -> Answer | None:
        began = perf_counter()
        if self.compensator is None:
            z = self._z.copy()
            command = u = self.controller(self._x, self._ref, self.u_prev)
            status = self.controller.status
        else:
            z = self.compensator.before(self._z, follows=follows)
            u = self.controller(*self.problem.split(z))
            status = self.controller.status
            command = u if status.outcome is Outcome.SAFE else self.compensator.after(u)
        if not math.isfinite(sum(u.tolist())):
            return self.safe("the controller's command is not finite")
        self.u_prev[:] = command
        self.fault, self._follows = "", True
        return Answer(self._stamp, command, z, u, status, perf_counter() - began)

    def safe(self, reason: str) -> Answer | None:
        """Return the safe command, for a fault or a shutdown. The next good state resumes.

        There is none while the loop is disabled, or if the problem states none.
        """
        if not self.enabled:
            return None
        self.fault, self._follows = reason, False
        self.controller.reset()
        if self.problem.u_safe is None:
            return None
        z, u = self._z.copy(), self.problem.u_safe.copy()
        self.u_prev[:] = u
        return Answer(self._stamp, u, z, u, Status(Outcome.SAFE, reason=reason), 0.0)

    def enable(self) -> None:
        """Answer from the next state on, with no estimate carried over."""
        if not self.enabled:
            self.enabled, self._pending = True, False
            self._slots.restart()
            if self.compensator:
                self.compensator.disturbance[:] = 0

    def disable(self) -> Answer | None:
        """Return the safe command once. After it the loop only listens."""
        answer = self.safe("disabled")
        self.enabled, self.fault = False, ""
        return answer

    def swap(self, controller: Controller) -> None:
        """Replace the controller while disabled, or raise InputError and keep the old one."""
        if self.enabled:
            raise InputError("disable the controller before changing it")
        self.problem.check_fits(controller.problem)
        if controller.problem.u_safe is None and self.problem.u_safe is not None:
            raise InputError("the new controller lacks a `safe` value for an input")
        self._install(controller)
