"""The closed loop in one process, with the same plant, references and loop as the nodes."""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm import tqdm

from vdp_control.arrays import Array
from vdp_control.control.controller import Controller
from vdp_control.control.loop import Answer, Loop
from vdp_control.errors import InputError, RunError
from vdp_control.problem.loading import load_problem
from vdp_control.problem.problem import Problem
from vdp_control.reading.documents import validate
from vdp_control.simulation.plant import Plant
from vdp_control.simulation.references import References
from vdp_control.simulation.result import Run
from vdp_control.simulation.scenario import Scenario

MAX_STEPS = 10_000_000


def simulate(
    problem: str | os.PathLike[str] | Problem,
    controller: Controller,
    *,
    realtime: bool = False,
    progress: bool = False,
    observer: Callable[[Array, Answer], None] | None = None,
    **settings: Any,
) -> Run:
    """Run `controller`, from its reset state, on the plant that `problem` describes.

    `settings` are the fields of `Scenario`: duration, seed, reference, start, u_prev, noise,
    disturbance, delay, parameters, compensate_delay, estimate_disturbance and estimate_steps.
    `observer` is called at each step with the measured state and the loop's answer.
    Raises RunError if the plant's state stops being finite.
    """
    problem, scenario = load_problem(problem), validate(Scenario, settings, "")
    problem.check_fits(controller.problem)
    steps = checked_steps(scenario, problem)
    references = References(problem, scenario.reference, seed=scenario.seed)
    plant, loop = Plant(problem, scenario), Loop(controller, scenario, lockstep=True)

    x, ref = np.empty((steps, problem.nx)), np.empty((steps, problem.nr))
    u, compute_time, statuses = np.empty((steps + 1, problem.nu)), np.empty(steps), []
    warnings: dict[str, None] = {}
    u[0] = loop.u_prev
    period, began = round(problem.step * 1e9), time.monotonic()
    for k in tqdm(range(steps), unit="step", delay=1, leave=False, disable=not progress):
        if realtime:
            time.sleep(max(began + k * problem.step - time.monotonic(), 0))
        if k:
            plant.step(u[k])
        stamp = (k + 1) * period  # a stamp of 0 would mean that there is none
        x[k] = measured = plant.measure()
        ref[k] = wanted = references(k)
        loop.on_reference(wanted, stamp)
        answer = loop.on_state(measured.tolist(), stamp, 0.0)
        if answer is None:
            raise RunError(f"no command at {k * problem.step:g} s: {loop.fault}")
        u[k + 1], compute_time[k] = answer.command, answer.compute_time
        statuses.append(answer.status)
        if loop.targets.far:
            warnings |= dict.fromkeys(loop.warnings)
        if observer:
            observer(measured, answer)
    sources = [status.source for status in statuses]
    return Run(problem, x, ref, u[:-1].copy(), u[1:], sources, compute_time, statuses, [*warnings])


def checked_steps(scenario: Scenario, problem: Problem) -> int:
    """Count the steps of a run, or refuse one that is too long to hold in memory."""
    steps = scenario.steps(problem.step)
    if steps > MAX_STEPS:
        raise InputError(
            f"duration: {scenario.duration:g} s is past the limit of {MAX_STEPS:,} steps "
            f"of {problem.step:g} s"
        )
    return steps
