"""What a controller says of itself, on /diagnostics and in its log."""

from collections import Counter
from collections.abc import Sequence

from vdp_control.control.controller import Outcome, Status
from vdp_control.control.feeds import FIRST_DATE, SILENT_STEPS
from vdp_control.control.loop import TOO_SLOW, Loop
from vdp_control.nodes.actuators import Actuators
from vdp_control.nodes.base import BaseNode
from vdp_control.nodes.clock import SimulatedClock, SteadyClock
from vdp_control.nodes.diagnostics import ERROR, OK, PERIOD, WARN, Diagnostics
from vdp_control.nodes.parameters import ControllerParameters
from vdp_control.nodes.subscribers import StateSubscriber, ToldSubscriber


class Health:
    """Reports at each change of the controller's condition, and once a second.

    Attributes:
        status: of the last command.
        statuses: how many commands had each status.
        warned: the loop's warnings while a reference was too far away, each once.
    """

    def __init__(
        self,
        node: BaseNode[ControllerParameters],
        loop: Loop,
        clock: SteadyClock,
        states: Sequence[StateSubscriber],
        references: Sequence[ToldSubscriber],
        actuators: Actuators,
    ) -> None:
        self._node, self._loop, self._clock = node, loop, clock
        self._states, self._references, self._actuators = states, references, actuators
        self.status, self.statuses = Status(Outcome.NONE), Counter[Status]()
        self.warned: dict[str, None] = {}
        self._diagnostics = Diagnostics(node.ros)
        self._reported: object = None
        self._due, self._logged = 0.0, ""
        self._seen: list[str] = []
        self._unheard: list[str] = []

    def update(self, real: float) -> None:
        """Report if it is time to. `real` is the `time.monotonic()`."""
        loop = self._loop
        condition = loop.fault, loop.enabled, self.status, loop.stager.far
        if real >= self._due:
            self._due = real + PERIOD
            self._survey()
        elif condition == self._reported:
            return
        self._reported = condition
        if loop.stager.far:
            self.warned |= dict.fromkeys(loop.warnings)
        lags = self._lags(real)
        level, headline, notes = self._verdict(lags)
        values = {"dropped_messages": self._node.dropped}
        values |= {str(status): count for status, count in self.statuses.items()}
        figures = {f"lag of {name}, s": f"{lag:.4f}" for name, lag in lags.items()}
        self._diagnostics.publish(level, "; ".join([headline, *notes]), values | figures)
        self._log(level, "in command" if headline == str(self.status) else headline, notes)

    def _survey(self) -> None:
        """Discovery takes time, so a complaint counts once it has stood for a whole period."""
        if self._node.simulated:
            return
        for reference in self._references:
            reference.look_for_latched()
        found = [] if self._loop.awaited else list(self._actuators.complaints())
        self._unheard, self._seen = [line for line in found if line in self._seen], found

    def _lags(self, real: float) -> dict[str, float]:
        """Return how far each topic's last stamp was behind ROS time, where they are comparable."""
        is_simulated = isinstance(self._clock, SimulatedClock)
        ahead = self._clock.stamp() * 1e-9 - self._clock.now(real)
        return {
            name: source.lag + ahead
            for name, source in self._loop.sources.items()
            if source.stamp and (is_simulated or source.stamp >= FIRST_DATE)
        }

    def _verdict(self, lags: dict[str, float]) -> tuple[bytes, str, list[str]]:
        loop, status = self._loop, self.status
        warnings = [*loop.warnings, *(each.complaint for each in self._references)]
        warnings += [f"{s.label} has no {s.reader.lacks}" for s in self._states if s.reader.lacks]
        warnings = [*self._unheard, *filter(None, [*warnings, self._node.recent_drop])]
        if loop.fault:
            sent = "no safe command to send" if loop.problem.u_safe is None else "safe command sent"
            return ERROR, f"{loop.fault}: {sent}", [*self._advice(), *warnings]
        if not loop.enabled:
            name = self._node.ros.get_fully_qualified_name()
            return WARN, f"disabled: call {name}/enable", warnings
        if isinstance(self._clock, SimulatedClock) and not self._clock.stamp():
            return WARN, "waiting for /clock, as use_sim_time is set", warnings
        if loop.awaited and not loop.lockstep:
            return WARN, f"waiting for {loop.awaited}", [*self._missing(), *warnings]
        is_well = status.outcome in (Outcome.SOLVED, Outcome.NETWORK, Outcome.NONE, Outcome.WAITING)
        level = OK if is_well and not status.reason and not warnings else WARN
        notes = [
            f"{name} has a steady lag of {lag:.2g} s, or its clock differs"
            for name, lag in lags.items()
            if abs(lag) > SILENT_STEPS * loop.problem.step
        ]
        return ERROR if self._unheard else level, str(status), [*warnings, *notes]

    def _missing(self) -> list[str]:
        """Say which of a wiring's topics the controller will not start without."""
        topics = [
            each.port.topic
            for each in self._references
            if not (each.has_come or each.port.standard)
            and any(lead.wire.initial is None for lead in each.port.leads)
        ]
        return [f"nothing is commanded before a message on {' and '.join(topics)}"] * bool(topics)

    def _advice(self) -> list[str]:
        fault, program = self._loop.fault, getattr(self._loop.controller, "program", None)
        if fault == TOO_SLOW and program and not program.compiled:
            return ["it is not compiled: install a C compiler"]
        if "stale" in fault and not isinstance(self._clock, SimulatedClock):
            return [
                "to accept a lasting lag, disable and enable; for a simulator, set use_sim_time"
            ]
        return []

    def _log(self, level: bytes, headline: str, notes: list[str]) -> None:
        line = "; ".join([headline, *notes])
        wording = "".join(letter for letter in line if letter.isalpha())  # figures keep changing
        if wording != self._logged and (level == ERROR or notes or not self._node.simulated):
            self._logged = wording
            if level == ERROR:  # rclpy allows one severity for each line of code
                self._node.log.error(line)
            elif level == WARN and notes:
                self._node.log.warning(line)
            else:
                self._node.log.info(line)
