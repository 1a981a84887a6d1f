"""The loop around a controller: when to answer, with what, and what to do on a fault.

It has no clock and no transport. A node or the simulator tells it of each event, and sends the
`Answer` that it returns, if any. A `stamp` is the time of a message in integer nanoseconds.
`now` is in seconds on the caller's clock, which never goes back. The two clocks need not agree.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.answer import Answer
from vdp_control.control.compensation import Compensator
from vdp_control.control.controller import Controller, KernelController, Outcome, Status
from vdp_control.control.estimation import CONVERGING, TRACKING
from vdp_control.control.feeds import SILENT_STEPS, Feed, Order
from vdp_control.control.guidance import Guide
from vdp_control.control.mpc import MPC
from vdp_control.control.readings import Readings
from vdp_control.control.settings import LoopSettings
from vdp_control.control.slew import SlewLimiter
from vdp_control.control.slots import EARLY, Slots
from vdp_control.control.staging import Stager
from vdp_control.control.timeline import Timeline
from vdp_control.control.timeouts import Timeouts
from vdp_control.control.waypoints import Waypoints
from vdp_control.errors import InputError
from vdp_control.problem.instrumenting import with_sensors_of
from vdp_control.problem.problem import Problem
from vdp_control.reading.assignments import assigned_vector

FAILED = "the solve failed, as the model's prediction is not finite"
TOO_SLOW = "the controller takes longer than a step"


class Loop:
    """Owns timing, `u_prev`, faults, the estimator and the delay.

    `topics` maps each source of states to the positions in x that it fills. The first paces the
    loop. In `lockstep` a state waits for a reference of its stamp, and nothing times out.

    If the `plant`, by default the controller's problem, has sensors, their readings stand in for
    the states. A topic that is slower than the step then gives up the pace to a faster one, and
    only the one that sets the pace is missed when it falls silent.

    Attributes:
        fault: why the controller is not in command, or "" when all is well.
        deadline: the real seconds that a step lasts. Raise it for a slow simulator.
        guides: add one for each source of paths or trajectories.
        timeouts: tell it of each message of a topic that has one.
        actuate: if set, is given each answer's stamp and command before the rest is put together.
    """

    def __init__(
        self,
        controller: Controller,
        settings: LoopSettings | None = None,
        *,
        plant: Problem | None = None,
        topics: Mapping[str, Sequence[int]] | None = None,
        lockstep: bool = False,
        enabled: bool = True,
    ) -> None:
        self._settings = settings = settings or LoopSettings()
        self.lockstep, self.enabled, self.fault = lockstep, enabled, ""
        problem = with_sensors_of(plant or controller.problem, controller.problem)
        self._first_problem = problem
        self.deadline = math.inf if lockstep else problem.step
        self._z = np.full(problem.nz, np.nan)
        self.u_prev = problem.layout.u_prev.of(self._z)
        self._readings = Readings(problem) if problem.sensors else None
        self.guides, self.timeouts = list[Guide](), Timeouts()
        self.actuate: Callable[[int, list[float]], None] | None = None
        self._install(controller)
        self._cells: Any = self._z.data  # after a sleep, far quicker to write than through numpy
        self.u_prev[:] = assigned_vector(
            settings.u_prev, problem.input_names, "u_prev", problem.u_start
        )
        layout, period = problem.layout, round(problem.step * 1e9)
        self._slots, self._delay = Slots(period), round(settings.compensate_delay * 1e9)
        previewed = layout.previewed.tolist()
        self.references = Timeline("reference", previewed[: problem.nr], period, problem.horizon)
        self.signals = Timeline("signals", previewed[problem.nr :], period, problem.horizon)
        blocks = [(self.references, layout.ref.span), (self.signals, layout.signals.span)]
        self._timelines = {timeline: span for timeline, span in blocks if timeline.values}
        if estimated := problem.sensing.estimated.tolist():
            self.signals.give(problem.s_start[estimated].tolist(), estimated, 0, 0)
        self._supplied = problem.sensing.supplied.tolist()
        if not self._supplied:
            layout.signals.of(self._z)[:] = problem.s_start
            self._timelines.pop(self.signals, None)
        usual = {"sensors" if problem.sensors else "state": range(len(problem.sensing.names))}
        self.sources = {
            name: Feed(name, positions, problem.step, timed=not lockstep)
            for name, positions in (topics or usual).items()
        }
        self._watched = [*self.sources.values()][: 1 if self._readings else None]
        self._lead, *self._others = self._watched
        self._stamp = 0
        self._pending = self._follows = self._converging = False
        self._repeat_at = self._commanded_at = self._observed_at = -math.inf
        self._observed_stamp = 0
        self._overruns = self._long_waits = self._slowed = 0  # how many commands in a row

    def _install(self, controller: Controller) -> None:
        settings, problem = self._settings, with_sensors_of(self._first_problem, controller.problem)
        needed = Compensator.is_needed(problem, settings)
        self.compensator = Compensator(problem, settings) if needed else None
        self._input = self.compensator.z if self.compensator else self._z
        arguments = problem.split(self._input)
        self._control: Callable[[], list[float]] = lambda: controller(*arguments).tolist()
        if isinstance(controller, KernelController):
            self._control = partial(controller.answer, self._input.data)
        has_rates = not self.lockstep and np.isfinite(problem.u_max_change).any()
        self._slew = SlewLimiter(problem) if has_rates else None
        self.controller, self.stager = controller, Stager(problem, self._input)
        self._use(problem)
        controller.reset()

    def _use(self, problem: Problem) -> None:
        self.problem = problem
        if self._slew:
            self._slew.problem = problem
        for guide in self.guides:
            guide.problem = problem

    def on_state(
        self, values: Sequence[float], stamp: int, now: float, topic: str | None = None
    ) -> Answer | None:
        """Take a message of `topic`, by default the first. Stamp it on arrival if it has none.

        It holds states or, if there are sensors, readings, of which a missing one is NaN. One that
        is no newer than the last is not answered, unless time has jumped back.
        """
        source = self._lead if topic is None else self.sources[topic]
        if source.stamp is None:
            for other in self.sources.values():  # the watchdog starts with the first message
                other.heard = min(other.heard, now)
        readings = self._readings
        order = source.receive(stamp, now, finite=bool(readings) or math.isfinite(sum(values)))
        if readings and not source.fault:
            self.on_readings(values, stamp, now, source.name)
        if order is Order.OLD:
            return None
        if readings is None:
            for i, value in zip(source.positions, values, strict=True):
                self._cells[i] = value
        elif source is not self._lead and not self._takes_the_lead(source, now):
            return None
        if source is self._lead:
            if order is Order.RESTART:
                self._slots.restart()
                self._forget_schedules(restarted=True)
                self.controller.reset()
            self._stamp, self._pending = stamp, self._slots.is_open(stamp, source.gap)
            for timeline in self._timelines:
                timeline.advance(stamp)
        if source.fault and not self.fault:
            self._pending = True
        return self._respond(now)

    def on_readings(self, values: Sequence[float], stamp: int, now: float, topic: str) -> None:
        """Keep readings for the next step, unless they are a step behind their topic's newest."""
        if self._readings and stamp > (self.sources[topic].stamp or 0) - self._slots.step:
            self._readings.put(self.sources[topic].positions, values, stamp, now)

    def _takes_the_lead(self, source: Feed, now: float) -> bool:
        """Let a topic of readings set the pace, if the one that does is too slow or is overdue."""
        lead, step = self._lead, self._slots.step
        is_slow = lead.gap > max((1 + EARLY) * step, 2 * source.gap)
        if source.fault or not (is_slow or now - lead.heard > 1.5 * self.problem.step):
            return False
        self._lead, self._watched = source, [source]
        if (source.stamp or 0) < self._stamp - SILENT_STEPS * step:  # it has another clock
            self._slots.restart()
        return True

    def on_reference(
        self, values: Sequence[float], stamp: int = 0, positions: Sequence[int] | None = None
    ) -> Answer | None:
        """Take references that hold from `stamp`, 0 meaning now: all, or those at `positions`.

        Those stamped ahead make up the preview.
        Only in lockstep can this release an answer. Raises InputError for a message to drop.
        """
        self.references.give(values, positions, stamp, self._stamp)
        return self._respond(self._lead.heard) if self.lockstep else None

    def on_signals(
        self, values: Sequence[float], stamp: int = 0, positions: Sequence[int] | None = None
    ) -> Answer | None:
        """Take signals, as `on_reference` takes references. All means all that are supplied."""
        positions = self._supplied if positions is None else positions
        self.signals.give(values, positions, stamp, self._stamp)
        return self._respond(self._lead.heard) if self.lockstep else None

    def on_waypoints(self, guide: Guide, waypoints: Waypoints) -> None:
        """Take a path or a trajectory for one of `guides`. Raises InputError for one to drop."""
        guide.give(waypoints, self._stamp)

    def _forget_schedules(self, *, restarted: bool = False) -> None:
        for guide in self.guides:
            guide.interrupt(restarted=restarted)
        for timeline in self._timelines:
            timeline.forget_schedule()

    def _lacking(self) -> str:
        """Name the timeline that has not been given yet or, in lockstep, is behind the state."""
        for timeline in self._timelines:
            behind = self.lockstep and timeline.newest < self._stamp + timeline.lead
            if behind or not timeline.complete:
                return timeline.name
        return ""

    @property
    def awaited(self) -> str:
        """Name what the loop cannot start or go on without, such as a topic or "reference"."""
        for source in self.sources.values() if self._converging else self._watched:
            if source.stamp is None:
                return source.name
        if self._converging and self.compensator:
            return f"an estimate of {', '.join(self.compensator.unsettled())}"
        return self._lacking()

    @property
    def warnings(self) -> list[str]:
        """Say what is amiss but is no fault."""
        waits = [each.next_stamp - each.lead - self._stamp for each in self._timelines]
        waits += [guide.start - self._stamp for guide in self.guides]
        ahead = max(waits, default=0) * 1e-9 if self._stamp else 0
        cases = [
            (
                self.stager.far,
                f"the reference of {', '.join(self.stager.far)} is further away than the "
                "problem's ranges allow, and is approached in stages: check its units",
            ),
            (
                ahead > max(1.0, SILENT_STEPS * self.problem.step),
                f"a reference or signal waits for its stamp, {ahead:.0f} s ahead of the state's: "
                "stamp it by the state's clock, or with 0 for now",
            ),
            (self._overruns, "the last command took longer than a step"),
            (self._long_waits >= SILENT_STEPS, "states come less often than once a step"),
            (
                self._slowed >= SILENT_STEPS,
                "states come faster than their stamps say, so commands are held to their rates",
            ),
        ]
        return [warning for applies, warning in cases if applies]

    @property
    def next_check(self) -> float:
        """The `now` at which to call `check`. It can be infinite, and moves with each event."""
        if self.lockstep or not self.enabled or self._lacking():
            return math.inf
        heard = min(source.heard for source in self._watched)
        due = min(heard + SILENT_STEPS * self.problem.step, self.timeouts.due)
        return max(due, self._repeat_at)

    def check(self, now: float) -> Answer | None:
        """The watchdog: once a step, return the safe command while a topic is silent."""
        if now < self.next_check:
            return None
        self._repeat_at = now + self.problem.step
        source = min(self._watched, key=lambda s: s.heard)
        is_silent = now >= source.heard + SILENT_STEPS * self.problem.step
        return self.safe(source.why_silent(now) if is_silent else self.timeouts.fault)

    def _respond(self, now: float) -> Answer | None:
        if not (self._pending and self.enabled) or self._lacking():
            return None
        for source in self._watched:
            if not self.lockstep and now >= source.heard + SILENT_STEPS * self.problem.step:
                return self.check(now)
            if source.fault:
                self._take_slot()
                return self.safe(source.fault)
        if now >= self.timeouts.due:
            self._take_slot()
            return self.check(now)
        if self._others and (self.awaited or any(map(self._is_imminent, self._others))):
            return None
        return self._command(now, follows=self._take_slot() and self._follows)

    def _is_imminent(self, source: Feed) -> bool:
        """Say whether a topic's last message is old, and its next is worth the short wait."""
        age, step = self._stamp - (source.stamp or 0), self._slots.step
        return 2 * age > step and abs(source.gap - age) < EARLY * step

    def _take_slot(self) -> bool:
        self._pending, stamp, gap = False, self._stamp, self._lead.gap
        return self._slots.is_open(stamp, gap) and self._slots.take(stamp, gap)

    def _command(self, now: float, *, follows: bool) -> Answer | None:
        began, waited = perf_counter(), now - self._commanded_at
        self._tell()
        compensator = self.compensator
        if compensator and (code := self._observe(compensator, now, follows)) != TRACKING:
            return self._wait() if code == CONVERGING else self.safe(compensator.fault(code))
        for guide in self.guides:
            guide.write(self._input, self._stamp, self._delay)
        self.stager()
        u = self._control()
        command = compensator.after(u) if compensator else u
        status, compute_time = self.controller.status, perf_counter() - began

        self._overruns = self._overruns + 1 if compute_time > self.deadline else 0
        if status.outcome is Outcome.FAILED:
            return self.safe(FAILED, compute_time)
        if status.outcome is Outcome.SAFE:
            return self.safe(status.reason, compute_time)
        if not math.isfinite(sum(u)):
            return self.safe("the controller's command is not finite", compute_time)
        if self._overruns and (
            self.fault
            or self._overruns >= SILENT_STEPS
            or compute_time > SILENT_STEPS * self.deadline
        ):
            return self._let_go(TOO_SLOW, compute_time)  # a reset would make the next one slower

        if self._slew:
            wanted, command = command, self._slew.limit(command, self.u_prev, now)
            self._slowed = self._slowed + 1 if wanted != command else 0
        answer = self._answer(command, self._input, u, status, compute_time)
        self._long_waits = self._long_waits + 1 if waited > 1.5 * self.problem.step else 0
        self.fault, self._follows, self._commanded_at = "", True, now
        return answer

    def _observe(self, compensator: Compensator, now: float, follows: bool) -> int:
        """Have the compensator make the controller's input, and return its code."""
        if self._readings:
            self._readings.take(self._stamp, now, compensator.readings, compensator.ages)
        steps = (self._stamp - self._observed_stamp) / self._slots.step
        pause, self._observed_at, self._observed_stamp = now - self._observed_at, now, self._stamp
        code = compensator.before(self._z, follows=follows, steps=steps, pause=pause)
        self._converging = code == CONVERGING
        return code

    def _wait(self) -> Answer | None:
        """Command nothing. A plant in lockstep needs an answer, and is given the command it has."""
        self.fault, u = "", self.u_prev.tolist()
        status = Status(Outcome.WAITING)
        return self._answer(u, self._input, u, status, 0.0) if self.lockstep else None

    def _answer(
        self, command: list[float], z: Array, u: list[float], status: Status, seconds: float
    ) -> Answer:
        """Let a command go out, and make it the previous one."""
        if self.actuate:
            self.actuate(self._stamp, command)
        sample = np.array(command), z.copy(), np.array(u), status, seconds
        self.u_prev[:] = sample[0]
        told, found = (self.references.values, self.signals.values), self.compensator
        if found and self.problem.sensing.needs_estimator:
            return Answer(self._stamp, *sample, *told, found.estimate.copy(), found.readings.copy())
        return Answer(self._stamp, *sample, *told)

    def _tell(self) -> None:
        """Write the references and the signals into the controller's input."""
        for timeline, span in self._timelines.items():
            self._cells[span] = timeline.rows(self._stamp, self._delay)

    def get_ready(self) -> None:
        """Use a spare moment for the work that the next answer will probably need."""
        for timeline in self._timelines:
            timeline.rows(self._stamp + self._slots.step, self._delay)

    def safe(self, reason: str, compute_time: float = 0.0) -> Answer | None:
        """Return the safe command, for a fault or a shutdown. The next good state resumes.

        There is none while the loop is disabled, or if the problem states none.
        """
        if not self.enabled:
            return None
        self.controller.reset()
        return self._let_go(reason, compute_time)

    def _let_go(self, reason: str, compute_time: float) -> Answer | None:
        self.fault, self._follows = reason, False
        if self.problem.u_safe is None:
            return None
        self._tell()
        u = self.problem.u_safe.tolist()
        return self._answer(u, self._z, u, Status(Outcome.SAFE, reason=reason), compute_time)

    def enable(self) -> None:
        """Answer from the next state on, with no estimate carried over."""
        if not self.enabled:
            self.enabled, self._pending = True, False
            self._slots.restart()
            if self.compensator:
                self.compensator.reset()

    def disable(self) -> Answer | None:
        """Return the safe command. After it the loop only listens.

        Whatever waits for its stamp is dropped, as is the rest of a trajectory, and each topic's
        present lag becomes its usual one.
        """
        answer = self.safe("disabled")
        if self.enabled:
            self._forget_schedules()
        for source in self.sources.values():
            source.accept_lag()
        self.enabled, self.fault = False, ""
        return answer

    def prepare_tuning(self, problem: Problem) -> Callable[[], None] | None:
        """Do for the whole loop what `MPC.prepare_tuning` does for its MPC."""
        mpc = self.controller
        if not (isinstance(mpc, MPC) and (change := mpc.prepare_tuning(problem))):
            return None
        arrays = self.stager.tuning(problem)
        arrays += self.compensator.tuning(problem) if self.compensator else []

        def change_all() -> None:
            change()
            for array, values in arrays:
                array[...] = values
            self._use(problem)

        return change_all

    def swap(self, controller: Controller, *, retuned: bool = False) -> None:
        """Replace the controller while disabled, or raise InputError and keep the old one.

        Unless it is only `retuned`, the new one must keep the limits that the loop started with.
        """
        if self.enabled:
            raise InputError("disable the controller before changing it")
        first = self._first_problem
        (first.check_fits if retuned else first.check_kept_by)(controller.problem)
        if controller.problem.u_safe is None and self.problem.u_safe is not None:
            raise InputError("the new controller lacks a `safe` value for an input")
        self._install(controller)
