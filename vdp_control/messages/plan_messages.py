"""A controller's plan as messages: all of it as a JointTrajectory, and its positions as a Path."""

from collections.abc import Mapping

import numpy as np

from vdp_control.arrays import Array
from vdp_control.messages.cdr import FRAME, NANO, STAMP, Encoder, Field
from vdp_control.messages.leads import DIRECTION, JOINT_TRAJECTORY, PATH, POSITIONS, Lead
from vdp_control.messages.quaternions import ANGLES, AXES, from_parts
from vdp_control.messages.wiring import Wiring
from vdp_control.problem.problem import Problem


class TrajectoryEncoder:
    """Point k holds as `positions` the states, outputs and inputs of k steps after the stamp."""

    def __init__(self, problem: Problem, delay: float) -> None:
        names = [*problem.y_names, *problem.input_names]
        members: dict[str, object] = {"joint_names": names}
        fields = [*STAMP]
        for k in range(problem.horizon + 1):
            seconds, nanoseconds = divmod(round((delay + k * problem.step) * NANO), NANO)
            members[f"points[{k}].time_from_start.sec"] = seconds
            members[f"points[{k}].time_from_start.nanosec"] = nanoseconds
            members[f"points[{k}].positions"] = [0.0] * len(names)
            fields += [Field(f"points[{k}].positions", i) for i in range(len(names))]
        self._encode = Encoder(JOINT_TRAJECTORY, fields, members).encode

    def encode(self, stamp: int, y: Array, u: Array) -> bytes:
        """`y` and `u` have a row for each point."""
        return self._encode(*divmod(stamp, NANO), *np.hstack([y, u]).ravel().tolist())


def pose_leads(problem: Problem, wiring: Wiring, plant: Problem) -> dict[str, tuple[int, Lead]]:
    """Return the entry of y and the lead of each part of a pose that the wiring names.

    The parts are POSITIONS, ANGLES and a quaternion's AXES. Without a position there are none.
    `plant` is the problem that the wiring was read for.
    """
    measured = plant.sensing.formulas
    parts: dict[str, tuple[int, Lead]] = {}
    for port in (*wiring.readings, *wiring.references):
        for lead in port.leads:
            name = measured.get(lead.name, lead.name) if port.section == "sensors" else lead.name
            part = lead.part if not lead.vector else ""
            if port.has_waypoints and lead.field.path in (*ANGLES, DIRECTION):
                part = lead.field.path.replace(DIRECTION, "yaw")
            if (axis := lead.position_axis) is not None:
                part = POSITIONS[axis]
            if part and name in problem.y_names:
                parts.setdefault(part, (problem.y_names.index(name), lead))
    return parts if parts.keys() & POSITIONS else {}


class PathEncoder:
    """Writes the poses that `pose_leads` found, in the units of the robot's messages."""

    def __init__(
        self, problem: Problem, delay: float, parts: Mapping[str, tuple[int, Lead]], frame: str
    ) -> None:
        self._parts, self.frame = parts, frame
        self._rotation = [p for p in (AXES if "w" in parts else ANGLES) if p in parts]
        self._ahead = [round((delay + k * problem.step) * NANO) for k in range(problem.horizon + 1)]
        paths = [*(f.path for f in STAMP), *POSITIONS, *(f"pose.orientation.{a}" for a in AXES)]
        poses = [f"poses[{k}]." for k in range(problem.horizon + 1)]
        fields = [*STAMP, *(Field(pose + path) for pose in poses for path in paths)]
        frames = {pose + FRAME.path: frame for pose in ["", *poses]}
        self._encode = Encoder(PATH, fields, frames).encode

    def encode(self, stamp: int, y: Array) -> bytes:
        """`y` has a row of states and outputs for each pose."""
        values = {
            part: ((y[:, entry] - lead.offset) / lead.scale).tolist()
            for part, (entry, lead) in self._parts.items()
        }
        cells: list[float] = [*divmod(stamp, NANO)]
        for k, ahead in enumerate(self._ahead):
            cells += divmod(stamp + ahead, NANO)
            cells += [values[part][k] if part in values else 0.0 for part in POSITIONS]
            cells += from_parts({part: values[part][k] for part in self._rotation})
        return self._encode(*cells)
