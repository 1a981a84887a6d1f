"""The sampled model with its commands acting late, for the plant and its predictor alike."""

import math

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.native.dynamics import step_kernel
from vdp_control.problem.problem import Problem

MAX_DELAY_STEPS = 1000


class DelayedModel:
    """A kernel that holds the commands on their way to the plant.

    The delay is `whole` steps and a fraction of one. So during a step the plant receives
    sent[whole + 1] for that fraction, then sent[whole], where sent[0] is the newest command.
    """

    def __init__(self, problem: Problem, delay: float) -> None:
        steps = round(delay / problem.step, 9)
        if steps > MAX_DELAY_STEPS:
            raise InputError(
                f"a delay of {delay:g} s is past the limit of {MAX_DELAY_STEPS} steps "
                f"of {problem.step:g} s"
            )
        fraction, whole = math.modf(steps)
        self.whole, self.fractional, self.nu = int(whole), fraction > 0, problem.nu
        self.sent = np.zeros((self.whole + 2, problem.nu))
        self.step = self.head = self.tail = step_kernel(problem)
        if self.fractional:
            self.head = step_kernel(problem.replace(step=fraction * problem.step))
            self.tail = step_kernel(problem.replace(step=(1 - fraction) * problem.step))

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
        u = np.zeros(self.nu)
        if self.fractional:
            self._received(self.whole + 1, bias, u)
            self.head(x, u, x)
        self._received(self.whole, bias, u)
        self.tail(x, u, x)

    def predict(self, x: Array, bias: Array) -> None:
        """Move x from one step after the newest command to when the next one will act."""
        u = np.zeros(self.nu)
        if self.fractional:
            self._received(self.whole, bias, u)
            self.head(x, u, x)
        for age in range(self.whole - 1, -1, -1):
            self._received(age, bias, u)
            self.step(x, u, x)

    def _received(self, age: int, bias: Array, u: Array) -> None:
        for j in range(self.nu):
            u[j] = self.sent[age, j] + bias[j]
