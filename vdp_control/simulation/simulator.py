"""The closed loop in one process, with the same plant, references and loop as the nodes."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm import tqdm

from vdp_control.arrays import Array
from vdp_control.control.answer import Answer
from vdp_control.control.controller import Controller, Status
from vdp_control.control.loop import Loop
from vdp_control.control.mpc import Plan
from vdp_control.errors import InputError, RunError
from vdp_control.problem.instrumenting import without_sensors
from vdp_control.problem.loading import ProblemLike, load_problem
from vdp_control.problem.problem import Problem
from vdp_control.reading.documents import validate
from vdp_control.simulation.plant import Plant
from vdp_control.simulation.result import Run, RunStoppedError
from vdp_control.simulation.scenario import Scenario
from vdp_control.simulation.schedule import Schedule

MAX_STEPS = 10_000_000
PLANS_KEPT = 12


def simulate(
    problem: ProblemLike,
    controller: Controller,
    *,
    reference: Any = "",
    signals: Any = "",
    plant_signals: Any = "",
    true_state: bool = False,
    realtime: bool = False,
    progress: bool = False,
    observer: Callable[[Array, Answer], None] | None = None,
    **settings: Any,
) -> Run:
    """Run `controller`, from its reset state, on the plant that `problem` describes.

    Args:
        reference, signals: what the controller is told, in any form that `Schedule` takes.
        plant_signals: the plant's own signals, where they differ from that.
        true_state: whether to leave out the problem's sensors and estimator.
        observer: called at each step with the run's `x` and the loop's answer.
        settings: the other fields of `Scenario`: duration, seed, start, u_prev, noise, disturbance,
            delay, parameters, compensate_delay, estimate_disturbance and estimate_steps.

    Raises RunError if the plant's state stops being finite, or if there is no command to send.
    Unless that is at the first step, the error's `run` holds the steps so far.
    """
    problem, scenario = load_problem(problem), validate(Scenario, settings, "")
    problem = without_sensors(problem) if true_state else problem
    problem.check_fits(controller.problem)
    steps, ahead = checked_steps(scenario, problem), problem.layout.lookahead
    ref = Schedule.references(problem, reference, seed=scenario.seed).rows(steps + ahead)
    schedules = Schedule.signals(problem, signals, plant_signals, seed=scenario.seed)
    told, actual = (schedule.rows(steps + ahead) for schedule in schedules)
    plant, loop = Plant(problem, scenario), Loop(controller, scenario, plant=problem, lockstep=True)
    sensing = problem.sensing
    feeds = [(loop.on_reference, ref), (loop.on_signals, told[:, sensing.supplied])]
    feeds = [(give, rows) for give, rows in feeds if rows.size]

    x, u = np.empty((steps, problem.nx)), np.empty((steps + 1, problem.nu))
    compute_time, estimated = np.empty(steps), steps * sensing.needs_estimator
    estimate, readings = (
        np.empty((estimated, problem.nx)),
        np.empty((estimated, len(sensing.names))),
    )
    statuses: list[Status] = []
    plans: dict[int, Plan] = {}
    warnings: dict[str, None] = {}
    u[0], plan_every = loop.u_prev, -(-steps // PLANS_KEPT)
    period, began = round(problem.step * 1e9), time.monotonic()

    def so_far() -> Run:
        n = len(statuses)
        return Run(
            problem,
            x[:n],
            ref[:n],
            u[:n].copy(),
            u[1 : n + 1],
            [status.source for status in statuses],
            compute_time[:n],
            statuses,
            [*warnings],
            actual[:n],
            told[:n],
            plans,
            scenario.compensate_delay,
            estimate[:n],
            readings[:n],
        )

    try:
        for k in tqdm(range(steps), unit="step", delay=1, leave=False, disable=not progress):
            if realtime:
                time.sleep(max(began + k * problem.step - time.monotonic(), 0))
            if k:
                plant.step(u[k], actual[k - 1])
            measured = plant.measure(actual[k])
            x[k] = plant.x if problem.sensors else measured
            for give, rows in feeds:
                for row in range(k + ahead if k else 0, k + ahead + 1):
                    give(rows[row].tolist(), (row + 1) * period)  # a stamp of 0 would mean none
            answer = loop.on_state(measured.tolist(), (k + 1) * period, 0.0)
            if answer is None:
                raise RunError(f"no command at {k * problem.step:g} s: {loop.fault}")
            u[k + 1], compute_time[k] = answer.command, answer.compute_time
            statuses.append(answer.status)
            if answer.estimate is not None:
                estimate[k], readings[k] = answer.estimate[: problem.nx], measured
                told[k, sensing.estimated] = answer.estimate[problem.nx :]
            if loop.stager.far:
                warnings |= dict.fromkeys(loop.warnings)
            if (
                k % plan_every == 0
                and answer.compute_time
                and (plan := getattr(controller, "plan", None))
            ):
                plans[k] = plan
            if observer:
                observer(x[k], answer)
    except RunError as error:
        if not statuses:
            raise
        stopped = RunStoppedError(str(error))
        stopped.run = so_far()
        raise stopped from error
    return so_far()


def checked_steps(scenario: Scenario, problem: Problem) -> int:
    """Count the steps of a run, or refuse one that is too long to hold in memory."""
    steps = scenario.steps(problem.step)
    if steps > MAX_STEPS:
        raise InputError(
            f"duration: {scenario.duration:g} s is past the limit of {MAX_STEPS:,} steps "
            f"of {problem.step:g} s"
        )
    return steps
