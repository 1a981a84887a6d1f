"""Does a model meet a deadline on this computer?"""

import gc
import time
from typing import Any

import numpy as np
from tqdm import tqdm

from vdp_control.arrays import Array
from vdp_control.control.building import build_controller
from vdp_control.control.controller import KernelController
from vdp_control.control.guard import refusals
from vdp_control.control.host import describe_host
from vdp_control.control.policy import Policy
from vdp_control.errors import RunError
from vdp_control.network.file import Model
from vdp_control.scoring.durations import Durations
from vdp_control.simulation.episodes import draw_episodes, run_episodes

EPISODE = 50  # steps
PAUSE = 1e-3
"""Each call follows this many seconds of sleep, so that, as on a robot, the core has just woken."""


def check_deadline(
    model: Model,
    *,
    deadline: float | None = None,
    guard: str = "mpc",
    max_iterations: int | None = None,
    steps: int = 1000,
    seed: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Time `steps` calls each of the MPC, the network and a cold fallback. Return the figures.

    The deadline, in seconds and by default the problem's step, is met if it covers the slowest
    call of the network and of its fallback. The MPC is timed for comparison.
    """
    problem, rng = model.problem, np.random.default_rng(seed)
    deadline = deadline or problem.step
    mpc = build_controller(problem)
    network = build_controller(model=model, guard=guard, max_iterations=max_iterations)
    starts = draw_episodes(problem, steps // EPISODE + 1, EPISODE, rng)
    z = run_episodes(mpc, *starts, steps=EPISODE).z.reshape(-1, problem.nz)
    z = z[np.isfinite(z).all(axis=1)][:steps]
    if not len(z):
        raise RunError(f"the MPC of {problem.name} diverges at once, so there is nothing to time")

    cases = {"mpc": (mpc, z, False), "network": (network, z, False)}
    if guard != "off":
        cases["cold_fallback"] = network, _outside(model, z, rng), True
    rows = {}
    for name, (controller, points, cold) in cases.items():
        shown = tqdm(points, name, leave=False, delay=1, disable=not progress)
        durations = _time_calls(controller, shown, cold)
        rows[name] = durations.summary() | {"meets": durations.longest <= deadline}
    meets = all(row["meets"] for name, row in rows.items() if name != "mpc")
    return {"meets": meets, "deadline_s": deadline, "steps": len(z), **rows, **describe_host()}


def _outside(model: Model, z: Array, rng: np.random.Generator) -> Array:
    """Move one state of each row out of the region, and no further than it takes to be refused.

    A state that may shift or turn has to move far, or another in its place.
    """
    policy, x, found = Policy(model), model.problem.layout.x, []
    for widths in np.geomspace(1e-3, 10, 20):
        moved, edges = z.copy(), model.region + widths * np.diff(model.region) * [-1, 1]
        state, side = rng.integers(model.problem.nx, size=len(z)), rng.integers(2, size=len(z))
        x.now(moved)[np.arange(len(z)), state] = edges[x.span][state, side]
        found.append(moved)
    tries = np.stack(found, axis=1)
    refused = refusals(policy, tries.reshape(-1, z.shape[1])).reshape(len(z), -1)
    return np.asarray(tries[np.arange(len(z)), refused.argmax(axis=1)])


def _time_calls(controller: KernelController, points: Any, cold: bool) -> Durations:
    durations = Durations()
    gc.collect()
    for z in points:
        arguments = controller.problem.split(z)
        if cold:
            controller.reset()
        time.sleep(PAUSE)
        began = time.perf_counter()
        controller(*arguments)
        durations.add(time.perf_counter() - began)
    return durations
