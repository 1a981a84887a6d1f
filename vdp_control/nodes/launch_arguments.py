"""From a launch file's arguments to its graph. The standard library only, as in `graph`."""

import posixpath
from collections.abc import Callable, Mapping
from typing import Any

from vdp_control.errors import InputError
from vdp_control.nodes.graph import SIMULATED_NAMESPACE, NodeGraph

ARGUMENTS = {
    "controller": "mpc or nn. By default nn if there is a model.",
    "problem": "A problem file or bundled name.",
    "model": "A model file or bundled name.",
    "duration": "Simulated seconds, or inf. By default 60, and 1800 for record.launch.py.",
    "seed": "Seed of the random references and noise.",
    "bag": "Record to this new folder.",
    "realtime": "Keep to the clock instead of running in lockstep.",
    "discover_network": "Leave discovery to the environment, instead of this host alone.",
    "wiring": "A wiring file. By default the standard topics.",
    "enabled": "Send commands from the start. By default false.",
    "deadline": "Seconds allowed from state to command. By default the problem's step.",
    "use_sim_time": "Take the time from a simulator's clock. By default false.",
    "namespace": "The nodes' namespace. Without a leading /, it is inside a pushed one.",
    "params_file": "A ROS parameter file for all the nodes.",
}
SIMULATION = {
    **dict.fromkeys(["controller", "problem", "model", "duration", "seed", "bag"], ""),
    "params_file": "",
    "realtime": "false",
    "namespace": SIMULATED_NAMESPACE.lstrip("/"),
    "discover_network": "false",
}
"""The arguments of a simulated graph, with their defaults."""
DEPLOYMENT = {
    **dict.fromkeys(["model", "wiring", "enabled", "deadline", "use_sim_time"], ""),
    "controller": "nn",
    "namespace": "",
    "params_file": "",
}
"""The arguments of a deployed graph, with their defaults."""
_OF_THE_GRAPH = ("controller", "namespace", "params_file")
_SWITCHES = ("realtime", "discover_network")
_OF_LAUNCH = (
    "launch-prefix",
    "launch-prefix-filter",
    "emulate_tty",
    "sigterm_timeout",
    "sigkill_timeout",
)


def graph_from(
    build: Callable[..., NodeGraph],
    defaults: Mapping[str, str],
    arguments: Mapping[str, str],
    pushed_namespace: str = "",
) -> NodeGraph:
    """Build a launch file's graph. An argument that is not the graph's own is a node parameter.

    Args:
        build: `graph.simulated` or `graph.deployed`.
        defaults: the arguments that the file declares.
        arguments: those that it was given. An empty one counts as left out, as usual in launch.
        pushed_namespace: that of an including file's `PushRosNamespace`.
    """
    given = dict(defaults) | {k: v for k, v in arguments.items() if v and k not in _OF_LAUNCH}
    options: dict[str, Any] = {name: given.pop(name) for name in _OF_THE_GRAPH}
    options |= {name: _is_on(name, given.pop(name)) for name in _SWITCHES if name in defaults}
    options["namespace"] = posixpath.join(pushed_namespace, options["namespace"])
    return build(given, **options)


def _is_on(name: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name}: expected true or false, not {text!r}")
    return text.lower() in ("true", "1")
