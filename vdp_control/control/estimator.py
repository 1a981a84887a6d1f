"""The estimator, for a program that runs its own loop."""

from math import isfinite

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.control.controller import check_block
from vdp_control.control.estimation import CONVERGING, TRACKING, EstimatorKernel
from vdp_control.control.settings import LoopSettings
from vdp_control.errors import InputError
from vdp_control.native.program import Program
from vdp_control.problem.layout import Block
from vdp_control.problem.problem import Problem

_NOT_FINITE = -1


class Estimator:
    """Finds the states, and the signals marked `estimate`, from the problem's sensors.

    Call it once a step, as `x, signals = estimator(readings, u_prev[, signals])`, and command the
    plant only while `converged`. One instance serves one thread.

    Attributes:
        names: of the states, then the estimated signals: the entries of `covariance`.
    """

    def __init__(self, problem: Problem) -> None:
        if not isinstance(problem, Problem):
            raise InputError(f"expected a Problem, as load_problem returns, not {problem!r}")
        self.problem, sensing = problem, problem.sensing
        self._kernel = kernel = EstimatorKernel(problem, LoopSettings())
        self.names = kernel.plant.names
        given, fresh = np.zeros(problem.nu + len(sensing.supplied)), np.ones(1, bool)
        u_prev, supplied = np.split(given, [problem.nu])

        def checked_step() -> int:
            for i in range(len(given)):
                if not isfinite(given[i]):
                    return _NOT_FINITE
            if fresh[0]:
                fresh[0] = False
                kernel.reset()
            for i in range(len(supplied)):
                kernel.signals[sensing.supplied[i]] = supplied[i]
            return kernel.step(u_prev, 1.0)

        self._program = Program(checked_step)
        self._step, view = self._program.bare(), self._program.view
        self._readings, self._u_prev = view(kernel.filter.readings), view(u_prev)
        self._supplied, self._fresh = view(supplied), view(fresh)
        self._x, self._signals = view(kernel.x), view(kernel.signals)
        self._sizes = len(sensing.names), problem.nu, len(supplied)
        self._code = CONVERGING

    def __call__(
        self, readings: ArrayLike, u_prev: ArrayLike, signals: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Return the state, (nx,), and all the signals, (ns,), to give a controller.

        Args:
            readings: one for each sensor or, if there are none, each state. NaN is a missing one.
            u_prev: the command that has acted since the last call.
            signals: those that are supplied, or all. Rows of a preview come back as rows.
        """
        try:  # the usual case, in as few steps as Python allows
            count = 0 if signals is None else len(signals)  # type: ignore[arg-type]
            if (len(readings), len(u_prev), count) == self._sizes:  # type: ignore[arg-type]
                self._readings[...] = readings
                self._u_prev[...] = u_prev
                if count:
                    self._supplied[...] = signals
                if (code := self._step()) >= 0:
                    self._code = code
                    return self._x.copy(), self._signals.copy()
        except (TypeError, ValueError, OverflowError):
            pass
        return self._checked_call(readings, u_prev, signals)

    def _checked_call(
        self, readings: ArrayLike, u_prev: ArrayLike, signals: ArrayLike | None
    ) -> tuple[Array, Array]:
        problem, sensing = self.problem, self.problem.sensing
        values = check_block(Block("readings", sensing.names, 1, slice(0)), readings, gaps=True)
        command = check_block(problem.layout.u_prev, u_prev)
        block = problem.layout.signals._replace(names=sensing.supplied_names)
        signals = () if signals is None and not block.names else signals
        if isinstance(signals, list | tuple | np.ndarray) and len(sensing.estimated):
            given = np.array(signals, object)
            signals = given[..., sensing.supplied] if given.shape[-1:] == (problem.ns,) else signals
        rows = check_block(block, signals, problem.horizon + 1)
        self._readings[:], self._u_prev[:], self._supplied[:] = (
            values,
            command,
            np.atleast_2d(rows)[0],
        )
        self._code = self._step()
        found = np.tile(self._signals, (*rows.shape[:-1], 1))
        found[..., sensing.supplied] = rows
        return self._x.copy(), found

    def reset(self) -> None:
        """Forget all earlier readings."""
        self._fresh[0], self._code = True, CONVERGING

    @property
    def converged(self) -> bool:
        """Whether the last estimate is fit to control with."""
        return self._code == TRACKING

    @property
    def fault(self) -> str:
        """Why the estimate cannot be trusted, or "" if it can or is still converging."""
        return self._kernel.faults[self._code]

    @property
    def covariance(self) -> Array:
        """The covariance of the last estimate, with a row and a column for each of `names`."""
        if self._fresh[0]:
            return self._kernel.uncertainty.prior.copy()
        return self._program.view(self._kernel.filter.covariance)[:, : len(self.names)].copy()

    @property
    def process_covariance(self) -> Array:
        """The covariance that the model's error was taken to add in the last step, likewise."""
        return self._program.view(self._kernel.process.covariance).copy()
