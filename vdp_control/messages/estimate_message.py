"""The `estimate` message: a JointState of the states and the estimated signals, by name."""

from vdp_control.messages.cdr import JOINT_STATE, Field
from vdp_control.messages.wiring import Lead, Port
from vdp_control.problem.problem import Problem


def estimate_port(problem: Problem) -> Port:
    """Return the port whose slots are the positions in an answer's `estimate`."""
    names = problem.state_names + problem.sensing.estimated_names
    leads = (Lead(name, i, Field("position", name), 1.0, 0.0) for i, name in enumerate(names))
    return Port("estimate", JOINT_STATE, tuple(leads), standard=True)
