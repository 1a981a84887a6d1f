"""A controller's state, reference and signal topics."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile

from vdp_control.control.waypoints import Waypoints
from vdp_control.errors import InputError
from vdp_control.messages.cdr import NANO
from vdp_control.messages.ports import PortReader
from vdp_control.messages.routes import RouteReader
from vdp_control.messages.wiring import Port
from vdp_control.nodes.base import BaseNode, message_type
from vdp_control.nodes.parameters import ControllerParameters

SHORT_QUEUE = 100
_LATCHED = DurabilityPolicy.TRANSIENT_LOCAL


class StateSubscriber:
    """Keeps the newest message of a port, since only that one is worth answering.

    Attributes:
        label: names the port in messages.
        raw: its newest message that could be read, or nothing.
        unread: its stamp and values, until the node takes them. Without a stamp of its own it has
            the time at which it was sent or, under simulated time, received.
        earlier: the same of the messages before it, where each may hold only some of the sensors.
    """

    def __init__(
        self,
        node: BaseNode[ControllerParameters],
        port: Port,
        simulated_stamp: Callable[[], int] | None,
    ) -> None:
        self.port, self.reader, self.label = port, PortReader(port), label(port)
        self.unread: tuple[int, Sequence[float]] | None = None
        self.earlier: list[tuple[int, Sequence[float]]] = []
        self._node, self._simulated_stamp, self.raw = node, simulated_stamp, b""
        depth = SHORT_QUEUE if port.shared or port.partial else 1
        node.subscribe(message_type(port), port.topic, self._on_message, depth)

    def frame(self, path: str) -> str | None:
        """Return the frame of the field at `path`: "" if it has none, None before any message."""
        return self.reader.frame(self.raw, path) if self.raw else None

    def _on_message(self, raw: bytes) -> None:
        if message := self.reader.read(raw):
            message = message if message[0] else (self._stamp(), message[1])
            if self.port.partial:  # the one before may have had other sensors
                self.earlier += [self.unread] if self.unread else []
            self.raw, self.unread = raw, message

    def _stamp(self) -> int:
        if self._simulated_stamp:
            return self._simulated_stamp()
        sent = self._node.spinner.info["source_timestamp"]
        return int(sent or self._node.ros.get_clock().now().nanoseconds)


class ToldSubscriber:
    """Hands on the references or signals of a port, unless they are in the wrong frame.

    `states` holds, by name, the subscriber of each state and the path of its field. A reference
    must be in its state's frame, and any other position in that of the first state that is one.

    Attributes:
        complaint: why the last message was refused, or "".
        has_come: whether any message has been handed on.
    """

    def __init__(
        self,
        node: BaseNode[ControllerParameters],
        port: Port,
        states: Mapping[str, tuple[StateSubscriber, str]],
        depth: int,
    ) -> None:
        self._node, self.port, self._depth = node, port, depth
        positions = [name for name, (_, path) in states.items() if _is_position(path)]
        self._framed = [
            (lead.field.path, name, states[name])
            for lead in port.leads
            for name in ([lead.name] if lead.name in states else positions[:1])
            if name == lead.name or _is_position(lead.field.path)
        ]
        self.complaint, self.has_come = "", False
        self._held: list[bytes] = []
        self._newest = self._newest_latched = 0
        self._hears_latched = node.simulated
        self._take = node.checked(port.topic, self._on_message)
        self._topic = node.subscribe(message_type(port), port.topic, self._on_live, depth)

    def retry(self) -> None:
        """Take up the messages that came before the frames of their states were known."""
        held, self._held = self._held, []
        for raw in held:
            self._take(raw)

    def look_for_latched(self) -> None:
        """Ask for what a latched publisher sent earlier, once there is one.

        Asking from the start would make every other publisher warn of an incompatible subscriber.
        """
        ros = self._node.ros
        publishers = () if self._hears_latched else ros.get_publishers_info_by_topic(self._topic)
        for publisher in publishers:
            if publisher.qos_profile.durability == _LATCHED and not self._hears_latched:
                self._hears_latched = True
                reliability = publisher.qos_profile.reliability
                qos = QoSProfile(depth=self._depth, durability=_LATCHED, reliability=reliability)
                ros.create_subscription(
                    message_type(self.port), self._topic, self._on_latched, qos, raw=True
                )

    def _on_live(self, raw: bytes) -> None:
        self._newest = sent = self._node.spinner.info["source_timestamp"]
        if not (sent and 0 <= self._newest_latched - sent < NANO):  # or it has come both ways
            self._on_message(raw)

    def _on_latched(self, raw: bytes, info: dict[str, Any]) -> None:
        with self._node.spinner.lock:  # this is the executor's thread
            if info["source_timestamp"] > self._newest or not self._newest:
                self._newest_latched = info["source_timestamp"]
                self._take(raw)

    def _on_message(self, raw: bytes) -> None:
        if self._held:  # keep their order
            self._held = [*self._held, raw][-self._depth :]
        else:
            self._hand_on(raw)

    def _hand_on(self, raw: bytes) -> None:
        raise NotImplementedError

    def _is_in_frame(self, raw: bytes, frame_of: Callable[[str], str]) -> bool:
        """Check a message, given the frame of each field. If it is too early to tell, hold it."""
        for own_path, name, (subscriber, path) in self._framed:
            if frame := frame_of(own_path):
                if (expected := subscriber.frame(path)) is None:
                    self._held.append(raw)
                    return False
                if expected not in ("", frame):
                    self.complaint = (
                        f"refused a message on {self.port.topic}: it is in the frame {frame!r}, "
                        f"but the state {name} is in {expected!r}"
                    )
                    return False
        self.complaint = ""
        return True


class ValueSubscriber(ToldSubscriber):
    """For a port whose messages each hold one value of each of its references or signals."""

    def __init__(
        self,
        node: BaseNode[ControllerParameters],
        port: Port,
        states: Mapping[str, tuple[StateSubscriber, str]],
        deliver: Callable[[Sequence[float], int, list[int]], None],
        depth: int,
    ) -> None:
        super().__init__(node, port, states, depth)
        self._reader, self._slots, self._deliver = PortReader(port), port.slots, deliver

    def _hand_on(self, raw: bytes) -> None:
        message = self._reader.read(raw)
        if message and self._is_in_frame(raw, partial(self._reader.frame, raw)):
            self._deliver(message[1], message[0], self._slots)
            self.has_come = True


class RouteSubscriber(ToldSubscriber):
    """For a port of paths or trajectories, each of which replaces the last.

    A long one is many packets and may be sent only once, so it also listens reliably.

    Attributes:
        frame: of the last one that named any.
    """

    def __init__(
        self,
        node: BaseNode[ControllerParameters],
        reader: RouteReader,
        states: Mapping[str, tuple[StateSubscriber, str]],
        deliver: Callable[[Waypoints], None],
    ) -> None:
        port = reader.port
        super().__init__(node, port, states, 1)
        self._reader, self._deliver, self.frame = reader, deliver, port.frame
        node.subscribe(message_type(port), port.topic, self._on_live, qos=QoSProfile(depth=1))

    def _on_live(self, raw: bytes) -> None:
        sent = self._node.spinner.info["source_timestamp"]
        if not (sent and 0 <= self._newest - sent < NANO):  # or it has come the other way
            super()._on_live(raw)

    def _hand_on(self, raw: bytes) -> None:
        try:
            frame, waypoints = self._reader.read(raw)
            if self._is_in_frame(raw, lambda _: frame):
                self._deliver(waypoints)
                self.has_come, self.frame = True, frame or self.frame
        except InputError as error:  # the complaint must stand, as no other message may follow
            self._node.dropped += 1
            self.complaint = f"refused a message on {self.port.topic}: {error}"


def _is_position(path: str) -> bool:
    return "position." in path or path.startswith("point.")


def label(port: Port) -> str:
    """Name a port in a message."""
    return f"{port.topic} ({', '.join(port.names)})" if port.shared else port.topic
