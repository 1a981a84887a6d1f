"""A controller's `~/plan` and `~/plan_path`, which cost nothing while nobody listens."""

import math
from collections.abc import Callable

import numpy as np
from rclpy.node import Node

from vdp_control.control.answer import Answer
from vdp_control.control.plans import Predictor
from vdp_control.messages.leads import JOINT_TRAJECTORY, PATH
from vdp_control.messages.plan_messages import PathEncoder, TrajectoryEncoder, pose_leads
from vdp_control.messages.wiring import Wiring
from vdp_control.nodes.base import message_class
from vdp_control.problem.problem import Problem

LOOK_PERIOD = 0.25
"""Seconds between two looks for a listener."""
SHORTEST_PERIOD = 0.015
"""Seconds between two plans, at the least, so that a fast loop does not spend its time on them."""


class PlanTopics:
    """Publishes what the controller expects, after its command has gone.

    `frame` returns the frame of the robot's position.

    Attributes:
        predictor: of the controller in use.
    """

    def __init__(
        self,
        ros: Node,
        problem: Problem,
        predictor: Predictor,
        wiring: Wiring,
        delay: float,
        frame: Callable[[], str],
    ) -> None:
        self.predictor, self._frame, self._delay = predictor, frame, delay
        self._wiring, self._plant = wiring, problem
        self._plans = ros.create_publisher(message_class(JOINT_TRAJECTORY), "~/plan", 1)
        self._paths = None
        if pose_leads(problem, wiring, problem):
            self._paths = ros.create_publisher(message_class(PATH), "~/plan_path", 1)
        self._shape, self._encoder = (
            (problem.y_names, problem.horizon),
            TrajectoryEncoder(problem, delay),
        )
        self._path_encoder: PathEncoder | None = None
        self._wants_plan = self._wants_path = False
        self._looks_at = self._due = -math.inf

    def publish(self, answer: Answer, real: float) -> None:
        """Publish the plan behind the last answer, if it is wanted. `real` is the steady time."""
        if real < self._due:
            return
        if real >= self._looks_at:
            self._looks_at = real + LOOK_PERIOD
            self._wants_plan = bool(self._plans.get_subscription_count())
            self._wants_path = bool(self._paths and self._paths.get_subscription_count())
        is_wanted = self._wants_plan or self._wants_path
        self._due = real + SHORTEST_PERIOD if is_wanted else self._looks_at
        if is_wanted and answer.status.source in ("mpc", "network"):
            self._publish(answer)

    def _publish(self, answer: Answer) -> None:
        problem, plan = self.predictor.controller.problem, self.predictor.plan(answer.z)
        if plan is None:
            return
        if (problem.y_names, problem.horizon) != self._shape:  # the model has been changed
            self._shape, self._path_encoder = (problem.y_names, problem.horizon), None
            self._encoder = TrajectoryEncoder(problem, self._delay)
        u = np.vstack([plan.u, plan.u[-1]])
        signals = answer.z[problem.layout.exogenous[:, problem.nr :]]
        with np.errstate(all="ignore"):
            outputs = problem.output_values(plan.x.T, u.T, signals=signals.T)
        y = np.column_stack(np.broadcast_arrays(*plan.x.T, *outputs))
        if not np.isfinite(y).all():
            return
        if self._wants_plan:
            self._plans.publish(self._encoder.encode(answer.stamp, y, u))
        if self._paths and self._wants_path:
            if not self._path_encoder or self._path_encoder.frame != self._frame():
                parts = pose_leads(problem, self._wiring, self._plant)
                self._path_encoder = PathEncoder(problem, self._delay, parts, self._frame())
            self._paths.publish(self._path_encoder.encode(answer.stamp, y))
