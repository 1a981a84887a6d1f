"""The controller and the timing node, for a real robot. It starts disabled."""

from vdp_control.nodes import graph
from vdp_control.nodes.launch_arguments import DEPLOYMENT
from vdp_control.nodes.launching import describe


def generate_launch_description():
    return describe(graph.deployed, DEPLOYMENT)
