"""reference_node: what the plant is asked to follow."""

import math
from functools import partial

from rclpy.node import Node
from sensor_msgs.msg import JointState

from vdp_control.messages.cdr import JOINT_STATE, NANO, STAMP, Decoder
from vdp_control.messages.wiring import load_wiring
from vdp_control.nodes.base import BaseNode, run_node
from vdp_control.nodes.feeder import Feeder
from vdp_control.nodes.parameters import ReferenceParameters
from vdp_control.nodes.progress import Progress
from vdp_control.nodes.spin import Spinner
from vdp_control.simulation.schedule import Schedule


class ReferenceNode(BaseNode[ReferenceParameters]):
    """Publishes once a step.

    In a simulated graph it keeps one step ahead of the plant, and with preview a horizon more. Live
    it keeps to the clock with the stamp 0, unless it has preview and hears stamped states.
    """

    def __init__(self, ros: Node, spinner: Spinner, parameters: ReferenceParameters) -> None:
        super().__init__(ros, spinner, parameters)
        problem = parameters.load()
        schedule = Schedule.references(problem, parameters.reference, seed=parameters.seed)
        wiring = load_wiring(None, problem)
        self._feeder = Feeder(self, problem, wiring.references, schedule)
        self._step, self._period = problem.step, round(problem.step * NANO)
        self._lead = problem.layout.lookahead * self._period
        self._began: float | None = None
        self._plant_stamp = 0
        self._progress = Progress(self)
        if self.simulated or problem.layout.ref.rows > 1:
            self._decode_stamp = Decoder(JOINT_STATE, STAMP).decode
            self.subscribe(JointState, wiring.readings[0].topic, self._on_state)

    def settle(self) -> float:
        feeder = self._feeder
        if self.simulated:
            last = min(self._plant_stamp + self._period, self._progress.end)
            if self._progress.heard:
                feeder.send_for(last)
            self._progress.report(last)
            return math.inf
        if self._plant_stamp:
            feeder.send_for(self._plant_stamp + self._period)
            return math.inf
        self._began = self._began or self.spinner.woke
        k = int((self.spinner.woke - self._began) / self._step)
        if k >= feeder.sent:
            feeder.sent = k
            feeder.send(0)
        return self._began + feeder.sent * self._step

    def _on_state(self, raw: bytes) -> None:
        seconds, nanoseconds = self._decode_stamp(raw)
        stamp = seconds * NANO + nanoseconds
        has_jumped = not self._plant_stamp or abs(stamp - self._plant_stamp) > self._lead
        if has_jumped and stamp and not self.simulated:  # carry on from here, on the states' clock
            self._feeder.first = stamp - self._feeder.sent * self._period
        self._plant_stamp = stamp


main = partial(run_node, "reference_node", ReferenceNode)
