"""The sampled model with its commands acting late, for the plant and its predictor alike."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.native.symbolic import trace
from vdp_control.problem.maths import Maths, Tuning
from vdp_control.problem.problem import Problem

MAX_DELAY_STEPS = 1000


class DelayedModel:
    """A kernel that holds the commands on their way to the plant.

    The delay is `whole` steps and a `fraction` of one. So during a step the plant receives
    sent[whole + 1] for that fraction, then sent[whole], where sent[0] is the newest command.
    The `signals` are held throughout, and the `parameters` can be changed without compiling.
    """

    def __init__(self, problem: Problem, delay: float) -> None:
        steps = round(delay / problem.step, 9)
        if steps > MAX_DELAY_STEPS:
            raise InputError(
                f"a delay of {delay:g} s is past the limit of {MAX_DELAY_STEPS} steps "
                f"of {problem.step:g} s"
            )
        self.problem, self.whole, self.fraction = problem, int(steps), steps % 1
        self.sent = np.zeros((self.whole + 2, problem.nu))
        self.signals = problem.s_start.copy()
        self.parameters = Tuning.of(problem).parameters
        self.substep = trace(
            lambda parameters, *args: Maths.with_parameters(problem, parameters).substep(*args),
            *(len(self.parameters), problem.nx, problem.nu, problem.ns, 1),
        )

    def fill(self, u: Array) -> None:
        """Take it that u has always been the command."""
        for age in range(len(self.sent)):
            self.sent[age] = u

    def send(self, u: Array) -> None:
        for age in range(len(self.sent) - 1, 0, -1):
            self.sent[age] = self.sent[age - 1]
        self.sent[0] = u

    def advance(self, x: Array, bias: Array) -> None:
        """Move x from the time of the newest command to one step later."""
        if self.fraction:
            self._hold(x, self.whole + 1, bias, self.fraction)
        self._hold(x, self.whole, bias, 1 - self.fraction)

    def predict(self, x: Array, bias: Array) -> None:
        """Move x from one step after the newest command to when the next one will act."""
        if self.fraction:
            self._hold(x, self.whole, bias, self.fraction)
        for age in range(self.whole - 1, -1, -1):
            self._hold(x, age, bias, 1.0)

    def _hold(self, x: Array, age: int, bias: Array, share: float) -> None:
        """Move x through a share of a step, under sent[age] + bias."""
        problem = self.problem
        u, h = np.zeros(problem.nu), np.zeros(1)
        for j in range(problem.nu):
            u[j] = self.sent[age, j] + bias[j]
        h[0] = share * problem.step / problem.substeps
        for _ in range(problem.substeps):
            self.substep(self.parameters, x, u, self.signals, h, x)
