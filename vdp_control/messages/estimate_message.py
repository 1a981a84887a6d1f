"""The `estimate` message: a JointState of the states and the estimated signals, by name."""

from vdp_control.messages.cdr import JOINT_STATE, Field
from vdp_control.messages.leads import Lead
from vdp_control.messages.wire import Wire
from vdp_control.messages.wiring import Port
from vdp_control.problem.problem import Problem


def estimate_port(problem: Problem) -> Port:
    """Return the port whose slots are the positions in an answer's `estimate`."""
    names = problem.sensing.unknowns
    wire = Wire(topic="estimate", type=JOINT_STATE)
    leads = (Lead(name, i, wire, field=Field("position", name)) for i, name in enumerate(names))
    return Port(wire.topic, JOINT_STATE, tuple(leads), standard=True)
