"""A graph as a launch description. Like `graph`, it must import outside the package's venv."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from launch.actions import DeclareLaunchArgument, EmitEvent, LogInfo, OpaqueFunction, Shutdown
from launch.events.process import ShutdownProcess
from launch.launch_description import LaunchDescription
from launch.logging import get_logger
from launch_ros.actions import Node

from vdp_control.errors import InputError, RunError, VdpError
from vdp_control.nodes.graph import NodeGraph
from vdp_control.nodes.inclusion import Inclusion, ScopedDescription
from vdp_control.nodes.launch_arguments import ARGUMENTS, graph_from


def describe(build: Callable[..., NodeGraph], defaults: Mapping[str, str]) -> LaunchDescription:
    """Describe a launch file that starts `build`'s graph, and declares the arguments `defaults`."""
    description = ScopedDescription(
        [
            DeclareLaunchArgument(name, default_value=default, description=ARGUMENTS[name])
            for name, default in defaults.items()
        ]
    )

    def start(context: Any) -> list[Any]:
        return _Launch(description.inclusion(context)).start(build, defaults, context)

    description.add_action(OpaqueFunction(function=start))
    return description


class _Launch:
    """One graph under `launch`. If it was included, its end leaves the other processes running."""

    def __init__(self, inclusion: Inclusion) -> None:
        self._inclusion = inclusion
        self._nodes: list[Any] = []
        self._ending = False

    def start(
        self, build: Callable[..., NodeGraph], defaults: Mapping[str, str], context: Any
    ) -> list[Any]:
        arguments, outer, alone = self._inclusion
        restore = [] if alone else [OpaqueFunction(function=self._restore)]
        try:
            graph = graph_from(build, defaults, arguments, outer.get("ros_namespace", ""))
        except InputError as error:
            self._fail(error, context)
            return restore
        # launch_ros would let these override the arguments. `restore` puts them back.
        graph.inherited = list(context.launch_configurations.pop("global_params", ()))
        self._nodes = [
            Node(
                package="vdp_control",
                executable=name,
                namespace=graph.namespace or None,
                ros_arguments=graph.ros_arguments(name),
                env=graph.environment,
                output="screen",
                on_exit=partial(self._on_exit, graph, name),
            )
            for name in graph.nodes
        ]
        notes = [f"namespace: {graph.namespace or '/'}"]
        if unused := [name for name in defaults if outer.get(name) and name not in arguments]:
            notes.append(f"not passed to this include, so not used by it: {', '.join(unused)}")
        return [*(LogInfo(msg=note) for note in notes), *self._nodes, *restore]

    def _restore(self, context: Any) -> None:
        """Leave the including file's arguments as they were, which `launch` does not."""
        context.launch_configurations.clear()
        context.launch_configurations.update(self._inclusion.outer)

    def _on_exit(self, graph: NodeGraph, name: str, event: Any, context: Any) -> list[Any]:
        if name == graph.leader:
            graph.claim.close()
        status, stopping = event.returncode, self._ending or context.is_shutdown
        if graph.carries_on(name, status) or (stopping and status <= 0):
            return []
        self._ending = True
        node = f"{graph.namespace.rstrip('/')}/{name}"
        if status or name != graph.leader:
            self._fail(RunError(f"{node} ended with status {status}"), context)
        elif self._inclusion.alone:
            return [Shutdown(reason=f"{node} has finished")]
        else:
            get_logger("vdp_control").warning(f"{node} has finished, and its graph ends with it")
        return [EmitEvent(event=ShutdownProcess(process_matcher=self._nodes.__contains__))]

    def _fail(self, error: VdpError, context: Any) -> None:
        """Make `ros2 launch` exit with 1: now if we are alone, or else whenever it ends."""
        if self._inclusion.alone:
            raise error
        message = f"vdp_control has stopped, and the rest of the launch goes on: {error}"
        context.asyncio_loop.call_exception_handler({"message": message})
