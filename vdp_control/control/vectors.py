"""Test vectors: closed loops of the complete controller, as Python runs it."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.complete import CompleteKernel, InputLayout
from vdp_control.control.controller import KernelController
from vdp_control.control.guard import Guard
from vdp_control.problem.maths import Maths
from vdp_control.problem.problem import Problem

Step = Callable[[Array, Array], int]
"""Takes an input, writes the command into its second argument, and returns the status."""
MISSING = 0.05
"""The share of the sensors' readings that are left out."""
DIVERGED = 10.0
"""An episode ends once a state is this many range widths from where it started."""


class Vectors(NamedTuple):
    """Consecutive calls of a controller, from its reset: a row for each."""

    inputs: Array
    commands: Array
    statuses: Array


class _Compiled:
    """A controller's machine code, for a kernel that runs as Python to call."""

    def __init__(self, controller: KernelController) -> None:
        kernel, program = controller.kernel, controller.program
        self.z, self.u = program.view(kernel.z), program.view(kernel.u)
        self._controller = controller

    def step(self) -> int:
        return int(self._controller.program())

    def reset(self) -> None:
        self._controller.reset()


def python_step(controller: KernelController) -> Step:
    """Return the complete controller, newly reset, around the code that a call in Python runs."""
    kernel = CompleteKernel(controller.problem, _Compiled(controller))
    kernel.reset()
    return kernel.step


def refused_start(guard: Guard, exogenous: Array) -> Array | None:
    """Return a state near the problem's start at which the guard refuses its network, if any."""
    problem = guard.problem
    for widths, (i, (low, high)) in product([0.25, 1.0, 4.0], enumerate(problem.x_range)):
        x = problem.x_start.copy()
        x[i] = high + widths * (high - low)
        guard(*problem.split(problem.layout.join(x, exogenous, problem.u_start)))
        if guard.status.reason:
            return x
    return None


def closed_loops(problem: Problem, step: Step, starts: Array, exogenous: Array) -> Vectors:
    """Run an episode from each start, with noisy readings, and end it with an input of NaN.

    Args:
        starts: (n, nx).
        exogenous: (n, steps + lookahead, nr + ns), the references and then the signals.
    """
    layout, inputs, rng = problem.layout, InputLayout(problem), np.random.default_rng(0)
    state, signals = ca.SX.sym("x", problem.nx), ca.SX.sym("s", problem.ns)
    read = ca.Function("read", [state, signals], [Maths(problem).readings(state, signals)])
    bound = np.where(problem.x_periodic, np.inf, DIVERGED * np.ptp(problem.x_range, axis=1))
    calls: list[tuple[Array, Array, int]] = []

    def call(given: Array) -> Array:
        command = np.empty(problem.nu)
        calls.append((given, command, step(given, command)))
        return command

    with np.errstate(all="ignore"):
        for start, told in zip(starts, exogenous, strict=True):
            x, u = start, problem.u_start
            for k in range(len(told) - layout.lookahead):
                z, s = layout.join(x, told[k], u), told[k, problem.nr :]
                z[layout.told] = told[k + layout.source[0], layout.source[1]]
                readings = rng.normal(read(x, s).full().ravel(), problem.sensing.noise)
                readings[rng.random(len(readings)) < MISSING * bool(problem.sensors)] = np.nan
                u = call(inputs.join(readings, z))
                x = problem.advance(x, u, s)
                if not (abs(x - start) <= bound).all():
                    break
            call(np.full(inputs.size, np.nan))
    return Vectors(*map(np.array, zip(*calls, strict=True)))
