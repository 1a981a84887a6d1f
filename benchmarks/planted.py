"""A tank whose law is known, and networks for it with a planted fault, for the certificates."""

import numpy as np

from benchmarks.networks import box
from vdp_control.control.policy import Policy
from vdp_control.network.file import build_model
from vdp_control.network.network import Network
from vdp_control.problem.loading import parse_problem

TANK = parse_problem(
    """
    name: tank
    step: 0.5
    horizon: 4
    states:
      level: {range: [-1, 1], limits: [-1.5, 1.5]}
    inputs:
      flow: {limits: [-6, 6]}
    parameters: {gain: 1}
    references:
      level: {range: [-0.5, 0.5], hold: 4}
    dynamics:
      level: gain * flow
    cost:
      track: {level: 1}
      effort: {flow: 0.5}
    """,
    "tank",
)
LEVEL, REFERENCE, PREVIOUS, MISS = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, -1, 0)


def tank_policy(direction=LEVEL, *, at=0.0, width=1.0, height=0.0, bias=0.0, problem=TANK):
    """Return flow = ref - level + bias, plus a spike of `height` where direction·z is near `at`."""
    spike = np.array(direction) / width
    first = np.array([MISS, np.negative(MISS), spike, spike, spike]).T
    corners = np.array([0, 0, 1 - at / width, -at / width, -1 - at / width])
    last = np.array([[-1, 1, height, -2 * height, height]]).T
    zeros, ones = np.zeros(3), np.ones(3)
    network = Network([first, last], [corners, [bias]], "relu", zeros, ones, zeros[:1], ones[:1])
    return Policy(build_model(problem, network, box(problem), {}))
