"""A simulated run over ROS, from checking its arguments to gathering its result."""

import json
import logging
import os
import tempfile
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from vdp_control.arrays import Array
from vdp_control.control.building import build_closed_loop
from vdp_control.control.loop import Loop
from vdp_control.errors import RunError
from vdp_control.nodes.graph import SIMULATED_NAMESPACE, simulated
from vdp_control.nodes.processes import run_processes
from vdp_control.problem.problem import Problem
from vdp_control.reading.documents import validate
from vdp_control.recording.runs import read_run
from vdp_control.recording.writer import check_new
from vdp_control.simulation.plant import Plant
from vdp_control.simulation.result import Run
from vdp_control.simulation.scenario import Scenario
from vdp_control.simulation.schedule import Schedule
from vdp_control.simulation.simulator import checked_steps

_PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class GraphRun:
    """What a graph did."""

    run: Run
    latency: Array
    """(n,) seconds from the controller's receiving each state to its publishing the command."""
    statuses: dict[str, int]
    timing: dict[str, Any]
    """The timing node's figures."""
    interrupted: bool

    def summary(self) -> dict[str, Any]:
        """Return the figures of `Run.summary`, and the timing node's."""
        own = {"statuses": self.statuses, "timing": self.timing, "interrupted": self.interrupted}
        return self.run.summary() | own


def run_graph(
    problem: _PathLike | Problem | None = None,
    model: _PathLike | None = None,
    *,
    bag: _PathLike | None = None,
    guard: str = "mpc",
    max_iterations: int | None = None,
    true_state: bool = False,
    realtime: bool = False,
    namespace: str = SIMULATED_NAMESPACE,
    discover_network: bool = False,
    stall_timeout: float | None = None,
    keep_interrupted: bool = False,
    **settings: Any,
) -> GraphRun:
    """Run the closed loop with each node in its own process. Call it from the main thread.

    The controller is `model`, or else the MPC. `settings` are the fields of `Scenario`. Ctrl-C ends
    the nodes cleanly and raises KeyboardInterrupt or, with `keep_interrupted`, returns the steps
    made so far.
    """
    import_module("rclpy")  # to fail once, and not in every node
    # Everything is checked, and compiled into the cache, before a node or a bag is made.
    scenario = validate(Scenario, settings, "")
    if bag:
        check_new(bag)
    plant, built = build_closed_loop(
        problem, model, guard=guard, max_iterations=max_iterations, true_state=true_state
    )
    Plant(plant, scenario)
    Loop(built, scenario)
    Schedule.references(plant, scenario.reference)
    _, actual = Schedule.signals(
        plant, scenario.signals, scenario.plant_signals, seed=scenario.seed
    )
    checked_steps(scenario, plant)

    with tempfile.TemporaryDirectory(prefix="vdp_run_") as scratch:
        folder = Path(scratch)
        (folder / "problem.yaml").write_text(plant.to_yaml(), encoding="utf-8")
        bag = bag or folder / "bag"
        parameters = scenario.model_dump() | {"problem": folder / "problem.yaml", "bag": bag}
        parameters |= {"model": model, "guard": guard, "max_iterations": max_iterations}
        graph = simulated(
            parameters | {"stall_timeout": stall_timeout},
            realtime=realtime,
            namespace=namespace,
            discover_network=discover_network,
        )
        if graph.namespace.strip("/") != namespace.strip("/"):
            logging.getLogger(__name__).warning("%s is taken: using %s", namespace, graph.namespace)
        for name, node in graph.nodes.items():
            node["summary"] = folder / name
        with graph.claim:
            interrupted = run_processes(graph)

        reports = {path.name: json.loads(path.read_text()) for path in folder.glob("*_node")}
        if not interrupted and not reports["plant_node"]["finished"]:
            raise RunError("plant_node ended too early")
        recorded = len(reports) == len(graph.nodes) and read_run(bag, plant)
    if not recorded or (interrupted and not keep_interrupted):
        raise KeyboardInterrupt
    (run, latency), controller = recorded, reports["nn_node" if model else "mpc_node"]
    run = replace(run, warnings=controller["warnings"], signals=actual.rows(len(run.x)))
    return GraphRun(run, latency, controller["statuses"], reports["timing_node"], interrupted)
