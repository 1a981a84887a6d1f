"""Publishing a schedule of references or signals ahead of the plant."""

from typing import Any

from sensor_msgs.msg import JointState

from vdp_control.messages.cdr import NANO
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.wiring import Port
from vdp_control.nodes.base import BaseNode
from vdp_control.problem.problem import Problem
from vdp_control.simulation.schedule import Schedule


class Feeder:
    """Sends each row once, with the stamp of its step. Rows stamped ahead are the preview.

    Attributes:
        first: the stamp of step 0.
        sent: how many rows have been sent.
    """

    def __init__(
        self, node: BaseNode[Any], problem: Problem, ports: tuple[Port, ...], schedule: Schedule
    ) -> None:
        self._outputs = [(PortWriter(p).encode, node.advertise(JointState, p.topic)) for p in ports]
        self._schedule, self._period = schedule, round(problem.step * NANO)
        self._lookahead = problem.layout.lookahead
        self.first, self.sent = self._period, 0
        schedule(0)  # so that a mistake in it stops the start

    def send_for(self, stamp: int) -> None:
        """Send all that a controller needs for the state with this stamp."""
        while self.sent <= (stamp - self.first) // self._period + self._lookahead:
            self.send(self.first + self.sent * self._period)

    def send(self, stamp: int) -> None:
        """Send the next row."""
        for encode, publish in self._outputs:
            publish(encode(stamp, self._schedule(self.sent)))
        self.sent += 1
