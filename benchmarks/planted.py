"""Plants whose laws are known, and networks for them with a planted fault, for the certificates."""

from dataclasses import replace

import numpy as np

from benchmarks.networks import box, random_network
from vdp_control import load_problem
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


CART = parse_problem(
    """
    name: cart
    step: 0.25
    horizon: 8
    substeps: 1
    states:
      position: {range: [-1, 1]}
      speed: {range: [-1, 1], limits: [-3, 3]}
    inputs:
      force: {limits: [-30, 30]}
    references:
      position: {range: [-0.5, 0.5], hold: 4}
    dynamics: {position: speed, speed: force}
    cost:
      track: {position: 1}
      effort: {force: 0.1}
    """,
    "cart",
)


def cart_policy(*, at=(0.0, 0.0), width=1.0, height=0.0, problem=CART):
    """Return force = -2·error - 3·speed, plus a pyramid of `height` at (error, speed) = `at`.

    The error is position - ref, so the proof needs neither the reference nor the previous command.
    """
    error, speed = np.array([[1, 0, -1, 0], [0, 1, 0, 0]])
    law = -2 * error - 3 * speed
    first = np.array(
        [law, -law, *(sign * side / width for side in (error, speed) for sign in (1, -1))]
    )
    offsets = np.r_[0, 0, np.outer(at, [-1, 1]).ravel() / width]
    second = np.zeros((6, 3))
    second[0, 0], second[1, 1], second[2:, 2] = 1, 1, -1
    weights = [first.T, second, np.array([[1], [-1], [height]])]
    zeros, ones = np.zeros(4), np.ones(4)
    biases = [offsets, [0, 0, 1], [0]]
    network = Network(weights, biases, "relu", zeros, ones, zeros[:1], ones[:1])
    return Policy(build_model(problem, network, box(problem), {}))


def shift_invariant_model(reference=-1.0, previous=0.0, **changes):
    """Return a random model of the cart-pole, with these multiples of the position's weights.

    By default it sees position - ref and no previous command. `changes` are to the problem.
    """
    problem = load_problem("cart_pole", **changes)
    rest = dict.fromkeys([*problem.states, *problem.inputs], "0") | {"position": "position"}
    network = random_network(problem, (6, 6), "tanh", rest)
    first = network.weights[0].astype(np.float32)
    first[4:] = np.outer([reference, previous], first[0])
    weights = [first, *network.weights[1:]]
    network = replace(network, weights=weights, z_scale=np.full(6, 3.0), u_scale=np.ones(1))
    return build_model(problem, network, box(problem), {})
