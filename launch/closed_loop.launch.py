"""A simulated plant under the MPC or a network. Any node parameter can be an argument too."""

from vdp_control.nodes import graph
from vdp_control.nodes.launch_arguments import SIMULATION
from vdp_control.nodes.launching import describe


def generate_launch_description():
    return describe(graph.simulated, SIMULATION)
