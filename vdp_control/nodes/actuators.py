"""A controller's command topics: what is sent on them, and who else is there."""

import math
import time
from collections.abc import Iterator, Sequence

from rclpy.qos import DurabilityPolicy

from vdp_control.messages.ports import PortWriter
from vdp_control.messages.wiring import Port
from vdp_control.nodes.base import BaseNode, message_type
from vdp_control.nodes.clock import SteadyClock
from vdp_control.nodes.parameters import ControllerParameters

REPEATS, REPEAT_PERIOD = 10, 0.02
"""The last command is sent this many more times, so many seconds apart, as a driver that listens
best-effort can miss it and would then hold the one before for ever."""
_ONLOOKERS = ("timing_node", "logger_node", "rosbag2_recorder", "_ros2cli")


class Actuators:
    """Our own `command` has the stamp of the state it answers, and a driver's has the present.

    Attributes:
        sent_at: the `time.monotonic()` at which the last command had gone out.
    """

    def __init__(
        self, node: BaseNode[ControllerParameters], ports: Sequence[Port], clock: SteadyClock
    ) -> None:
        self._ros, self._ports, self._clock = node.ros, ports, clock
        self._publishers = [node.advertise(message_type(port), port.topic) for port in ports]
        self.use_frames("", "")
        self._last: tuple[int, Sequence[float]] = 0, ()
        self._repeats, self._due, self.sent_at = 0, math.inf, 0.0

    def use_frames(self, world: str, body: str) -> None:
        """Give the robot's frames to the commands whose wiring states none."""
        writers = [PortWriter(port, world, body) for port in self._ports]
        self._outputs = [
            (writer.encode, publish, writer.stamped and not writer.port.standard)
            for writer, publish in zip(writers, self._publishers, strict=True)
        ]

    def send(self, stamp: int, command: Sequence[float]) -> None:
        """Publish a command, all of u. This ends the repeats of an earlier one."""
        for encode, publish, restamped in self._outputs:
            publish(encode(self._clock.stamp() if restamped else stamp, command))
        self._last, self._due, self.sent_at = (stamp, command), math.inf, time.monotonic()

    def begin_repeats(self, now: float) -> None:
        """Have `repeat` send the last command a few more times."""
        self._repeats, self._due = REPEATS, now + REPEAT_PERIOD

    def repeat(self, now: float) -> float:
        """Send a repeat if one is due. Return the `time.monotonic()` of the next, or infinity."""
        if now >= self._due:
            self.send(*self._last)
            self._repeats -= 1
            self._due = now + REPEAT_PERIOD if self._repeats else math.inf
        return self._due

    def complaints(self) -> Iterator[str]:
        """Look at the ROS graph, and say why a command would not have its effect."""
        for port in self._ports:
            topic = self._ros.resolve_topic_name(port.topic)
            listeners = [
                peer
                for peer in self._ros.get_subscriptions_info_by_topic(topic)
                if not peer.node_name.startswith(_ONLOOKERS)
            ]
            matching = [peer for peer in listeners if peer.topic_type == port.msgtype]
            if not matching:
                other = f" (one expects {listeners[0].topic_type})" if listeners else ""
                yield f"{topic} has no subscriber of {port.msgtype}{other}"
            elif all(
                p.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for p in matching
            ):
                yield f"{topic} has no subscriber but those that need a latched publisher"
            publishers = self._ros.get_publishers_info_by_topic(topic)
            if len(publishers) > 1 and not port.shared:
                names = ", ".join(sorted(peer.node_name for peer in publishers))
                yield f"{topic} has more than one publisher ({names}): put a multiplexer before it"
