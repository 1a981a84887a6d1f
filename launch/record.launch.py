"""The closed loop with the logger, to make a bag that `vdp train` can learn from."""

from functools import partial

from vdp_control.nodes import graph
from vdp_control.nodes.launch_arguments import SIMULATION
from vdp_control.nodes.launching import describe


def generate_launch_description():
    return describe(partial(graph.simulated, record=True), SIMULATION)
