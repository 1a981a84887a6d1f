"""The controller and the timing node, for a real robot. It starts disabled."""

from vdp_control.nodes import graph
from vdp_control.nodes.launching import describe


def generate_launch_description():
    unset = dict.fromkeys(["model", "wiring", "deadline", "namespace", "params_file"], "")
    return describe(__file__, graph.deployed, **unset, controller="nn", enabled="false")
