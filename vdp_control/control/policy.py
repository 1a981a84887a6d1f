"""A trained network as a controller."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController, Outcome, Status, check_rows
from vdp_control.native.intrinsics import compiled
from vdp_control.native.program import Program
from vdp_control.network.clipping import CommandLimits
from vdp_control.network.file import Model, read_model
from vdp_control.network.kernel import GraphKernel
from vdp_control.network.runtime import open_session
from vdp_control.network.translation import INPUT
from vdp_control.solver.codes import NETWORK, SAFE

NOT_FINITE_REASON = "the network's output is not finite"


class PolicyKernel:
    """The network's command: compiled float32 loops, or onnxruntime when run as Python."""

    def __init__(self, model: Model) -> None:
        problem = model.problem
        self.model = model
        self.z, self.u = np.zeros(problem.nz), np.zeros(problem.nu)
        self.ref, self.u_prev = self.z[problem.layout.ref.span], problem.layout.u_prev.of(self.z)
        self.graph = GraphKernel(model.graph, problem)
        self.limits = CommandLimits(problem, np.float64)
        self.held_ref, self.holding = np.zeros(len(self.ref)), np.zeros(1, np.int64)

    def step(self) -> int:
        for i in range(len(self.z)):
            self.graph.input[i] = self.z[i]
        if compiled():
            self._hold()
            self.graph.run()
        else:
            self.graph.command[:] = self._session.run(None, {INPUT: self.graph.input[None]})[0][0]
        finite = self.limits.apply(self.graph.input, self.graph.command, self.u_prev, self.u)
        return NETWORK if finite else SAFE

    def reset(self) -> None:
        """There is nothing to forget: what is held depends on the reference alone."""

    def _hold(self) -> None:
        for i in range(len(self.ref)):
            if self.held_ref[i] != self.ref[i]:
                self.held_ref[i] = self.ref[i]
                self.holding[0] = 0
        if not self.holding[0]:
            self.holding[0] = 1
            self.graph.hold()

    @cached_property
    def _session(self) -> Any:
        return open_session(self.model)


class Policy(KernelController):
    """A model's network, unguarded. Its command is always finite and within limits and rates.

    Where the network's output is not finite, as when an input overflows float32, the command moves
    to the inputs' `safe` values (or `trim`, without them), and the status says so.
    """

    kernel: PolicyKernel
    explained = (SAFE,)

    def __init__(self, model: Model) -> None:
        self.model = model
        super().__init__(model.problem, PolicyKernel(model))

    def explain(self, code: int) -> Status:
        return Status(Outcome.SAFE, reason=NOT_FINITE_REASON)

    def batch(self, z: ArrayLike) -> Array:
        """Return the commands (n, nu) for rows z of shape (n, nz)."""
        z = check_rows(self.problem, z)
        u = np.empty((len(z), self.problem.nu))
        self._batch_program.map_rows(z, u)
        return u

    @cached_property
    def _batch_program(self) -> Program:
        kernel = self.kernel

        def rows(z: Array, u: Array) -> None:
            for i in range(len(z)):
                kernel.z[:] = z[i]
                kernel.step()
                u[i] = kernel.u

        return Program(rows, kernel.z[None], kernel.u[None])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, atomically."""
        self.model.save(path)


def load_policy(source: str | os.PathLike[str]) -> Policy:
    """Load a model file, given its path or the bare name of a bundled model."""
    return Policy(read_model(source))
