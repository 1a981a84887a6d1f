"""A graph as a launch description. Like `graph`, it must import outside the package's venv."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node

from vdp_control.errors import InputError, RunError
from vdp_control.nodes.graph import SIMULATED_NAMESPACE, Graph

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
    "enabled": "Send commands from the start.",
    "deadline": "Seconds allowed from state to command. By default the problem's step.",
    "namespace": "The nodes' namespace.",
    "params_file": "A ROS parameter file for all the nodes.",
}
SIMULATION = {
    **dict.fromkeys(["controller", "problem", "model", "duration", "seed", "bag"], ""),
    "params_file": "",
    "realtime": "false",
    "namespace": SIMULATED_NAMESPACE,
    "discover_network": "false",
}
"""The arguments of a simulated graph, with their defaults."""
_OF_THE_GRAPH = ("controller", "namespace", "params_file")
_SWITCHES = ("realtime", "discover_network")


def describe(file: str, build: Callable[..., Graph], **defaults: str) -> LaunchDescription:
    """Describe the launch file `file`, whose arguments and their defaults are `defaults`."""
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=ARGUMENTS[name])
        for name, default in defaults.items()
    ]
    start = partial(_start, Path(file).name, build, defaults)
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _start(
    file: str, build: Callable[..., Graph], defaults: Mapping[str, str], context: Any
) -> list[Any]:
    given = {name: context.launch_configurations[name] for name in defaults}
    if any(Path(word).name == file for word in sys.argv):  # so they are not an including file's
        typed = dict(word.split(":=", 1) for word in context.argv)
        given = {k: v for k, v in typed.items() if not k.startswith("launch-prefix")} | given
    options: dict[str, Any] = {name: given.pop(name) for name in _OF_THE_GRAPH}
    options |= {name: _is_on(name, given.pop(name)) for name in _SWITCHES if name in defaults}
    graph = build(given, **options)
    nodes = [
        Node(
            package="vdp_control",
            executable=name,
            ros_arguments=graph.ros_arguments(name),
            env=graph.environment,
            output="screen",
            on_exit=partial(_on_exit, graph, name),
        )
        for name in graph.nodes
    ]
    return [LogInfo(msg=f"namespace: {graph.namespace or '/'}"), *nodes]


def _is_on(name: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name}: expected true or false, not {text!r}")
    return text.lower() in ("true", "1")


def _on_exit(graph: Graph, name: str, event: Any, context: Any) -> list[Any]:
    """End with the leader. An exception here is the one way to make `ros2 launch` exit with 1."""
    if name == graph.leader:
        graph.claim.close()
    if name in graph.optional or (context.is_shutdown and event.returncode <= 0):
        return []
    if event.returncode or name != graph.leader:
        raise RunError(f"{name} ended with status {event.returncode}")
    return [Shutdown(reason=f"{name} has finished")]
