"""timing_node: how long the controller takes, and how regularly it answers.

No figure is a difference between two hosts' clocks. The controller measures `latency` and
`compute` itself, and the rest are measured here on the steady clock.
"""

import math
from functools import partial
from typing import Any

import rclpy
from rclpy.node import Node
from sensor_msgs.msg import JointState

from vdp_control.control.host import describe_host
from vdp_control.messages.cdr import JOINT_STATE, NANO, STAMP, Decoder
from vdp_control.messages.sample_message import TIMES, SampleDecoder
from vdp_control.nodes.base import BaseNode, run_node
from vdp_control.nodes.diagnostics import OK, PERIOD, WARN, Diagnostics
from vdp_control.nodes.parameters import TimingParameters
from vdp_control.nodes.problem_topic import subscribe_problem
from vdp_control.nodes.progress import Progress
from vdp_control.nodes.spin import Spinner
from vdp_control.problem.problem import Problem
from vdp_control.scoring.durations import Durations

STATES_KEPT = 1000


class TimingNode(BaseNode[TimingParameters]):
    """Reports once a second on /diagnostics, and in the log at exit."""

    def __init__(self, ros: Node, spinner: Spinner, parameters: TimingParameters) -> None:
        super().__init__(ros, spinner, parameters)
        self._durations = {
            key: Durations() for key in ("latency", "compute", "round_trip", "jitter")
        }
        self._step: float | None = None
        self._deadline = parameters.deadline
        self._late = self._skipped = self._stamp = self._faults_reported = 0
        self._last_sample: float | None = None
        self._arrivals: dict[tuple[int, ...], float] = {}
        self._round_trip = self._report_due = 0.0
        self._host = describe_host() | {"middleware": rclpy.get_rmw_implementation_identifier()}

        self._decode_sample = SampleDecoder(TIMES).decode
        self._decode_stamp = Decoder(JOINT_STATE, STAMP).decode
        self._diagnostics, self._progress = Diagnostics(ros), Progress(self)
        parameters.apply()
        subscribe_problem(self, self._on_problem)
        if not self.lockstep:  # where arrival times mean nothing
            self.subscribe(JointState, "state", self._on_state)
            self.subscribe(JointState, "sensors", self._on_state)
            self.subscribe(JointState, "command", self._on_command)
        self.subscribe(JointState, "sample", self._on_sample)

    def settle(self) -> float:
        if self._step:
            self._progress.report(self._stamp)
        if self.spinner.woke >= self._report_due:
            self._report_due = self.spinner.woke + PERIOD
            faults = self._late + self._skipped
            level = WARN if faults > self._faults_reported else OK
            self._diagnostics.publish(level, self._headline(), _flattened(self.summary()))
            self._faults_reported = faults
        self.let_messages_gather()
        return math.inf

    def close(self) -> None:
        if not self.parameters.summary:
            lines = (f"  {key}: {value}" for key, value in _flattened(self.summary()).items())
            self.log.info("\n".join([self._headline(), *lines]))

    def summary(self) -> dict[str, Any]:
        return {
            "steps": self._durations["latency"].count,
            "deadline_s": self._deadline,
            "missed_deadlines": self._late + self._skipped,
            "late_answers": self._late,
            "skipped_steps": self._skipped,
            **{key: values.summary() for key, values in self._durations.items() if values.count},
            **self._host,
        }

    def _headline(self) -> str:
        steps = self._durations["latency"].count
        return f"{steps} steps, {self._late + self._skipped} missed deadlines"

    def _on_problem(self, problem: Problem, _: bytes) -> None:
        self._step, self._deadline = problem.step, self.parameters.deadline or problem.step

    def _on_state(self, raw: bytes) -> None:
        self._arrivals.setdefault(self._decode_stamp(raw), self.spinner.woke)
        if len(self._arrivals) > STATES_KEPT:
            del self._arrivals[next(iter(self._arrivals))]

    def _on_command(self, raw: bytes) -> None:
        arrival = self._arrivals.pop(self._decode_stamp(raw), math.inf)
        if arrival < self.spinner.woke:  # of two that were noticed together, nothing is known
            self._round_trip = self.spinner.woke - arrival
            self._durations["round_trip"].add(self._round_trip)

    def _on_sample(self, raw: bytes) -> None:
        stamp, source, (compute, latency) = self._decode_sample(raw)
        gap, self._stamp = (stamp - self._stamp) / NANO, stamp
        last, self._last_sample = self._last_sample, self.spinner.woke
        round_trip, self._round_trip = self._round_trip, 0.0
        if source in ("safe", "held") and not compute:  # the loop's own: no controller ran
            self._last_sample = None
            return
        self._durations["compute"].add(compute)
        self._durations["latency"].add(latency)
        self._late += max(latency, round_trip) > (self._deadline or math.inf)
        if last and self._step and not self.lockstep:
            interval = self.spinner.woke - last
            self._durations["jitter"].add(abs(interval - self._step))
            # Both must show it: the stamps can jump, and this node can be late itself.
            self._skipped += max(round(min(interval, gap) / self._step) - 1, 0)


def _flattened(summary: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in summary.items():
        parts = value.items() if isinstance(value, dict) else [("", value)]
        flat |= {f"{key} {part}".strip(): figure for part, figure in parts}
    return flat


main = partial(run_node, "timing_node", TimingNode)
