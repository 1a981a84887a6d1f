"""logger_node: records the standard topics and the problem to a bag."""

import math
import time
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import JointState

from vdp_control.messages.cdr import JOINT_STATE, NANO, STAMP, STRING, Decoder
from vdp_control.nodes.base import QUEUE, BaseNode, run_node
from vdp_control.nodes.parameters import LoggerParameters
from vdp_control.nodes.problem_topic import subscribe_problem
from vdp_control.nodes.progress import Progress
from vdp_control.nodes.spin import Spinner
from vdp_control.problem.problem import Problem
from vdp_control.recording.writer import BagWriter

TOPICS = ("reference", "signals", "state", "sensors", "estimate", "command", "sample")


class LoggerNode(BaseNode[LoggerParameters]):
    """Files each message under its time of arrival or, in a simulated graph, its stamp."""

    def __init__(self, ros: Node, spinner: Spinner, parameters: LoggerParameters) -> None:
        super().__init__(ros, spinner, parameters)
        self._stamps = dict.fromkeys(TOPICS, 0)
        self._problem: Problem | None = None
        self._decode_stamp = Decoder(JOINT_STATE, STAMP).decode
        self._bag = BagWriter(parameters.bag or time.strftime("vdp_%Y-%m-%d_%H-%M-%S"))
        self._progress = Progress(self)
        self._names = {"problem": subscribe_problem(self, self._on_problem)}
        reliable = QoSProfile(depth=QUEUE)
        for topic in TOPICS:
            qos = reliable if topic == "sample" and not self.simulated else None
            record = partial(self._on_joint_state, topic)
            self._names[topic] = self.subscribe(JointState, topic, record, qos=qos)
        record = partial(self._write, "/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
        self.subscribe(DiagnosticArray, "/diagnostics", record, qos=reliable)
        if not self.simulated or not parameters.bag:
            self.log.info(f"recording to {self._bag.folder}")

    def settle(self) -> float:
        self._bag.check()
        if problem := self._problem:
            sizes = {"reference": problem.nr, "signals": len(problem.sensing.supplied)}
            sizes |= {"sensors": len(problem.sensors), "estimate": problem.sensing.needs_estimator}
            expected = [topic for topic in TOPICS if sizes.get(topic, 1)]
            self._progress.report(min(self._stamps[topic] for topic in expected))
        self.let_messages_gather()
        return math.inf

    def close(self) -> None:
        self._bag.close()

    def summary(self) -> dict[str, Any]:
        return {"bag": str(self._bag.folder), "topics": dict(self._bag.counts)}

    def _on_problem(self, problem: Problem, raw: bytes) -> None:
        self._problem = problem
        self._write(self._names["problem"], STRING, raw)

    def _on_joint_state(self, topic: str, raw: bytes) -> None:
        if self.simulated:
            seconds, nanoseconds = self._decode_stamp(raw)
            stamp = self._stamps[topic] = seconds * NANO + nanoseconds
            self._bag.write(self._names[topic], JOINT_STATE, stamp, raw)
        else:
            self._write(self._names[topic], JOINT_STATE, raw)

    def _write(self, topic: str, msgtype: str, raw: bytes) -> None:
        now = self._stamps["sample"] if self.simulated else time.time_ns()
        self._bag.write(topic, msgtype, now, raw)


main = partial(run_node, "logger_node", LoggerNode)
