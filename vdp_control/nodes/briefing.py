"""What a controller is told beside the state: its references and signals, from their topics."""

from collections.abc import Callable, Sequence
from functools import partial

from vdp_control.control.answer import Answer
from vdp_control.control.guidance import Guide
from vdp_control.control.loop import Loop
from vdp_control.control.waypoints import Waypoints
from vdp_control.messages.routes import RouteReader
from vdp_control.messages.wiring import Port, Wiring
from vdp_control.nodes.base import BaseNode
from vdp_control.nodes.clock import SteadyClock
from vdp_control.nodes.parameters import ControllerParameters
from vdp_control.nodes.subscribers import (
    SHORT_QUEUE,
    RouteSubscriber,
    StateSubscriber,
    ToldSubscriber,
    ValueSubscriber,
    label,
)


class Briefing:
    """Connects the loop to the references and signals of a wiring.

    `told` is called after each message, with the answer that it released, if any.
    """

    def __init__(
        self,
        node: BaseNode[ControllerParameters],
        loop: Loop,
        wiring: Wiring,
        clock: SteadyClock,
        states: Sequence[StateSubscriber],
        told: Callable[[Answer | None], None],
    ) -> None:
        self._node, self._loop, self._clock, self._told = node, loop, clock, told
        self._timed = [p for p in wiring.readings + wiring.references + wiring.signals if p.timeout]
        problem = loop.problem
        read = problem.sensing.formulas
        leads = [(each, lead) for each in states for lead in each.port.leads]
        fields = {read.get(s.name, s.name): (each, s.field.path) for each, s in leads}
        self._positions = [(each, s.field.path) for each, s in leads if s.position_axis is not None]
        self.subscribers: list[ToldSubscriber] = []
        for give, timeline, ports, constants in [
            (loop.on_reference, loop.references, wiring.references, wiring.constants),
            (loop.on_signals, loop.signals, wiring.signals, wiring.constant_signals),
        ]:
            initial = {s.slot: s.wire.initial for port in ports for s in port.leads}
            first = {slot: v for slot, v in initial.items() if v is not None} | constants
            give(list(first.values()), 0, list(first))
            for port in ports:
                if port.has_waypoints:
                    reader = RouteReader(port)
                    guide = Guide(problem, timeline, reader.columns, port.speed, port.max_lead)
                    loop.guides.append(guide)
                    follow = partial(self._on_waypoints, port, guide)
                    self.subscribers.append(RouteSubscriber(node, reader, fields, follow))
                else:
                    depth = SHORT_QUEUE + problem.layout.lookahead
                    take = partial(self._on_values, port, give)
                    self.subscribers.append(ValueSubscriber(node, port, fields, take, depth))

    def on_first_state(self, now: float) -> None:
        """Do what had to wait for a state topic's first message, which came at the loop's `now`."""
        for port in self._timed:
            self._loop.timeouts.expect(label(port), port.timeout or 0.0, now)
        for subscriber in self.subscribers:
            subscriber.retry()

    def world_frame(self) -> str:
        """Return the frame of the robot's position or else of its path, or "" if none is named."""
        frames = [each.frame(path) for each, path in self._positions]
        frames += [each.frame for each in self.subscribers if isinstance(each, RouteSubscriber)]
        return next(filter(None, frames), "")

    def heard(self, port: Port) -> None:
        """Restart the timeout of a port, if it has one."""
        if port.timeout:
            now = self._clock.now(self._node.spinner.woke)
            self._loop.timeouts.heard(label(port), port.timeout, now)

    def _on_values(
        self,
        port: Port,
        give: Callable[..., Answer | None],
        values: Sequence[float],
        stamp: int,
        slots: list[int],
    ) -> None:
        self._told(give(values, stamp, slots))
        self.heard(port)

    def _on_waypoints(self, port: Port, guide: Guide, waypoints: Waypoints) -> None:
        self._loop.on_waypoints(guide, waypoints)
        self._told(None)
        self.heard(port)
