"""reference_node: what the plant is asked to follow."""

import math
from functools import partial

from rclpy.node import Node
from sensor_msgs.msg import JointState

from vdp_control.messages.cdr import JOINT_STATE, NANO, STAMP, Decoder
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.wiring import load_wiring
from vdp_control.nodes.base import BaseNode, run_node
from vdp_control.nodes.parameters import ReferenceParameters
from vdp_control.nodes.progress import Progress
from vdp_control.nodes.spin import Spinner
from vdp_control.simulation.references import References


class ReferenceNode(BaseNode[ReferenceParameters]):
    """Publishes once a step: live with the stamp 0, and simulated one step ahead of the plant."""

    def __init__(self, ros: Node, spinner: Spinner, parameters: ReferenceParameters) -> None:
        super().__init__(ros, spinner, parameters)
        problem = parameters.load()
        self._references = References(problem, parameters.reference, seed=parameters.seed)
        self._writers = [PortWriter(port) for port in load_wiring(None, problem).references]
        self._step, self._period = problem.step, round(problem.step * NANO)
        self._began: float | None = None
        self._k = self._plant_stamp = 0
        self._publish = self.advertise(JointState, "reference")
        self._progress = Progress(self)
        if self.simulated:
            self._decode_stamp = Decoder(JOINT_STATE, STAMP).decode
            self.subscribe(JointState, "state", self._on_state)

    def settle(self) -> float:
        if self.simulated:
            last = min(self._plant_stamp + self._period, self._progress.end)
            while self._progress.heard and (stamp := (self._k + 1) * self._period) <= last:
                self._send(stamp)
            self._progress.report(self._k * self._period)
            return math.inf
        self._began = self._began or self.spinner.woke
        k = int((self.spinner.woke - self._began) / self._step)
        if k >= self._k:
            self._k = k
            self._send(0)
        return self._began + self._k * self._step

    def _on_state(self, raw: bytes) -> None:
        seconds, nanoseconds = self._decode_stamp(raw)
        self._plant_stamp = seconds * NANO + nanoseconds

    def _send(self, stamp: int) -> None:
        for writer in self._writers:
            self._publish(writer.encode(stamp, self._references(self._k)))
        self._k += 1


main = partial(run_node, "reference_node", ReferenceNode)
