"""What loading a problem costs, and what the loop and the plant add to a controller's call."""

from time import perf_counter

import numpy as np

import vdp_control as vc
from benchmarks.timing import percentiles, print_table
from vdp_control.control.loop import Loop
from vdp_control.control.settings import LoopSettings
from vdp_control.problem.loading import bundled_problems
from vdp_control.simulation.plant import Plant
from vdp_control.simulation.scenario import PlantSettings
from vdp_control.simulation.schedule import Schedule

STEPS = 5000


class Timed:
    """A controller that notes how long its last call took."""

    def __init__(self, controller):
        self.controller, self.problem, self.reset = controller, controller.problem, controller.reset

    @property
    def status(self):
        return self.controller.status

    def __call__(self, *arguments):
        began = perf_counter()
        u = self.controller(*arguments)
        self.seconds = perf_counter() - began
        return u


def step_times(mpc, settings):
    """Return the median microseconds in the loop, less the controller, and in the plant."""
    problem, controller = mpc.problem, Timed(mpc)
    loop, plant, references = (
        Loop(controller, settings),
        Plant(problem, PlantSettings(delay=settings.compensate_delay)),
        Schedule.references(problem),
    )
    if problem.ns:
        loop.on_signals(problem.s_start)
    times = np.empty((2, STEPS))
    for k in range(STEPS):
        loop.on_reference(references(k))
        x, stamp = plant.measure().tolist(), (k + 1) * round(problem.step * 1e9)
        began = perf_counter()
        answer = loop.on_state(x, stamp, k * problem.step)
        answered = perf_counter()
        plant.step(answer.command)
        times[:, k] = answered - began - controller.seconds, perf_counter() - answered
    return [1e6 * percentiles(row)[0] for row in times]


def main():
    rows = []
    for name in bundled_problems():
        problem = vc.load_problem(name, sensors=None)
        began = perf_counter()
        vc.load_problem(name)
        load = 1e3 * (perf_counter() - began)
        mpc = vc.MPC(problem)
        both = LoopSettings(compensate_delay=problem.step, estimate_disturbance=True)
        plain, plant = step_times(mpc, LoopSettings())
        rows.append([name, load, plain, step_times(mpc, both)[0], plant])
    headers = ["Problem", "Load, ms", "Loop, µs", "With delay and estimate, µs", "Plant, µs"]
    print_table("The loop around a controller, p50", headers, rows)


if __name__ == "__main__":
    main()
