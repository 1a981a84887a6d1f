"""Far references, approached in stages.

A controller was tuned and trained for the errors that its problem's ranges allow, and a much
larger one can upset the plant. So each reference is kept within a *reach* of what it is for: the
greatest distance from a point of that one's range to a point of its own. A closed loop
may well leave the ranges for a while, so a reference that is within its own has twice that reach.
"""

import math
from itertools import compress
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.program import Program
from vdp_control.native.symbolic import trace
from vdp_control.problem.maths import Maths
from vdp_control.problem.problem import Problem


class Stager:
    """Moves the references within a controller's input `z`, in place.

    Attributes:
        far: the names of those that were beyond reach at the last call.
    """

    def __init__(self, problem: Problem, z: Array) -> None:
        layout = problem.layout
        self.far: tuple[str, ...] = ()
        self._names, self._index, self._ref = (
            problem.reference_names,
            problem.r_index,
            layout.ref.of(z),
        )
        distances = abs(problem.r_range[:, :, None] - problem.y_range[problem.r_index, None, :])
        reach = np.where(problem.y_angle[problem.r_index], np.inf, distances.max(axis=(1, 2)))
        rates = [r.preview * (r.rate or 0) for r in problem.references.values()]
        self._reach = reach + problem.step * np.outer(np.arange(layout.ref.rows), rates)
        self._low, self._high = problem.r_range.T
        columns = self._index, reach, self._low, self._high
        self._stages = list(zip(self._names, *(c.tolist() for c in columns), strict=True))
        self._y, self._measure = layout.x.of(z), None
        if (problem.r_index >= problem.nx).any():
            self._z, self._y, self._measure = z, *self._compile_outputs(problem)
        self._y_cells: Any = self._y.data
        self._ref_cells: Any = self._ref.data

    def __call__(self) -> None:
        if self._measure:
            self._copy[:] = self._z
            self._measure()
        self.far = ()
        if self._ref.ndim > 1:
            y = self._y[self._index]
            errors = self._ref - y
            if (abs(errors) > self._reach).any():
                reaches = self._reach * (1 + ((self._low <= self._ref) & (self._ref <= self._high)))
                beyond = abs(errors) > reaches
                self._ref[beyond] = (y + np.copysign(reaches, errors))[beyond]
                self.far = tuple(compress(self._names, map(any, beyond.T)))
            return
        for i, (name, entry, reach, low, high) in enumerate(self._stages):  # quicker than numpy
            error = self._ref_cells[i] - self._y_cells[entry]
            reach *= 2 if low <= self._ref_cells[i] <= high else 1
            if abs(error) > reach:
                self._ref_cells[i] = self._y_cells[entry] + math.copysign(reach, error)
                self.far += (name,)

    def _compile_outputs(self, problem: Problem) -> tuple[Array, Any]:
        layout, z, y = problem.layout, np.zeros(problem.nz), np.zeros(problem.ny)
        outputs = trace(Maths(problem).outputs, problem.nx, problem.nu, problem.ns)
        x, u_prev, signals = layout.x.of(z), layout.u_prev.of(z), layout.signals.now(z)

        def measure() -> None:
            outputs(x, u_prev, signals, y)

        self._program = Program(measure)
        self._copy = self._program.view(z)
        return self._program.view(y), self._program.bare()
