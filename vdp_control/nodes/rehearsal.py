"""Running through a step just before the real one, so that it finds its code in the caches.

A core that has slept runs Python several times slower than a busy one, until it has fetched
the code again. The rehearsal has a loop of its own, whose commands go nowhere.
"""

from collections.abc import Sequence

import numpy as np

from vdp_control.control.controller import KernelController
from vdp_control.control.loop import Loop
from vdp_control.messages.cdr import NANO
from vdp_control.messages.ports import PortReader, PortWriter
from vdp_control.messages.wiring import Port
from vdp_control.problem.instrumenting import without_sensors
from vdp_control.problem.problem import Problem
from vdp_control.solver.codes import NETWORK


class _Idle:
    """A controller's kernel that computes nothing."""

    def __init__(self, problem: Problem) -> None:
        self.z, self.u = np.zeros(problem.nz), problem.u_start.copy()

    def step(self) -> int:
        return NETWORK

    def reset(self) -> None:
        pass


class Rehearsal:
    """Reads a message of `port`, takes a step, and writes the messages of the `inputs`."""

    def __init__(self, problem: Problem, port: Port, inputs: Sequence[Port]) -> None:
        problem = without_sensors(problem)
        self._loop = loop = Loop(KernelController(problem, _Idle(problem)))
        loop.on_reference(problem.r_range.mean(axis=1))
        loop.on_signals(problem.s_start.tolist())
        loop.actuate = self._encode
        self._reader, self._writers = PortReader(port), [PortWriter(each) for each in inputs]
        self._x, self._period, self._stamp = problem.x_start.tolist(), round(problem.step * NANO), 0

    def __call__(self, raw: bytes) -> None:
        """`raw` is any message that the port has been able to read."""
        self._reader.read(raw)
        self._stamp += self._period
        self._loop.on_state(self._x, self._stamp, self._stamp / NANO, "state")

    def _encode(self, stamp: int, command: list[float]) -> None:
        for writer in self._writers:
            writer.encode(stamp % NANO, command)
