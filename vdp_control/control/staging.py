"""Far references, approached in stages.

A controller was tuned and trained for the errors that its problem's ranges allow, and a much
larger one can upset the plant. So each reference is kept within a *reach* of what it is for: the
greatest distance from a point of that one's range to a point of its own. A closed loop
may well leave the ranges for a while, so a reference that is within its own has twice that reach.
"""

import math
from itertools import compress
from typing import Any

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.program import Program
from vdp_control.native.symbolic import trace
from vdp_control.problem.maths import Maths, Tuning
from vdp_control.problem.problem import Problem


class Stager:
    """Moves the references within a controller's input `z`, in place.

    Attributes:
        far: the names of those that were beyond reach at the last call.
    """

    def __init__(self, problem: Problem, z: Array) -> None:
        layout, index, ranges = problem.layout, problem.r_index, problem.r_range.copy()
        self.far: tuple[str, ...] = ()
        self._names, self._parameters = problem.reference_names, Tuning.of(problem).parameters
        distances = abs(ranges[:, :, None] - problem.y_range[index, None, :])
        reach = np.where(problem.y_angle[index], np.inf, distances.max(axis=(1, 2)))
        rates = [r.preview * (r.rate or 0) for r in problem.references.values()]
        reach = reach + problem.step * np.outer(np.arange(layout.ref.rows), rates)

        def referenced(parameters: ca.SX, *values: ca.SX) -> ca.SX:
            return Maths.with_parameters(problem, parameters).outputs(*values)[index.tolist(), 0]

        parameters, copy, far = self._parameters, np.zeros(problem.nz), np.zeros(problem.nr, bool)
        x, u_prev, signals = layout.x.of(copy), layout.u_prev.of(copy), layout.signals.now(copy)
        ref = copy[layout.ref.span].reshape(reach.shape)
        measure = trace(referenced, len(parameters), problem.nx, problem.nu, problem.ns)

        def stage() -> bool:
            y, moved = np.empty(max(problem.nr, 1)), False
            measure(parameters, x, u_prev, signals, y)
            for j in range(problem.nr):
                far[j] = False
                for k in range(len(ref)):
                    limit = reach[k, j] * (
                        2.0 if ranges[j, 0] <= ref[k, j] <= ranges[j, 1] else 1.0
                    )
                    if abs(ref[k, j] - y[j]) > limit:
                        ref[k, j] = y[j] + math.copysign(limit, ref[k, j] - y[j])
                        far[j], moved = True, True
            return moved

        self._program = Program(stage)
        self._stage, self._far = self._program.bare(), self._program.view(far)
        self._z: Any = z.data
        self._copy: Any = self._program.view(copy).data

    def __call__(self) -> None:
        self._copy[:], self.far = self._z, ()
        if self._stage():
            self._z[:], self.far = self._copy, tuple(compress(self._names, self._far))

    def tuning(self, problem: Problem) -> list[tuple[Array, Array]]:
        """Return the live array of the parameters, with the problem's values."""
        return [(self._program.view(self._parameters), Tuning.of(problem).parameters)]
