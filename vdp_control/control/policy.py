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
    """The network's command: compiled loops, or onnxruntime when run as Python."""

    def __init__(self, model: Model) -> None:
        problem = model.problem
        self.model = model
        self.graph = GraphKernel(model.graph, problem)
        self.z, self.u = self.graph.input, np.zeros(problem.nu)
        self.u_prev = problem.layout.u_prev.of(self.z)
        self.limits = CommandLimits(problem, np.float64)
        self.held, self.holding = np.zeros(len(self.graph.held)), np.zeros(1, np.int64)

    def step(self) -> int:
        if compiled():
            self._hold()
            self.graph.run()
        else:
            self._run_in_python()
        finite = self.limits.apply(self.z, self.graph.command, self.u_prev, self.u)
        return NETWORK if finite else SAFE

    def reset(self) -> None:
        """There is nothing to forget: what is held depends on the present input alone."""

    def _hold(self) -> None:
        for i in range(len(self.held)):
            if self.held[i] != self.z[self.graph.held[i]]:
                self.held[i] = self.z[self.graph.held[i]]
                self.holding[0] = 0
        if not self.holding[0]:
            self.holding[0] = 1
            self.graph.hold()

    def _run_in_python(self) -> None:
        z: Array = self.z[None].astype(self.model.graph.dtype)
        command, *features = self._session.run(None, {INPUT: z})
        self.graph.command[:] = command[0]
        if features:
            self.graph.features[:] = features[0][0]

    @cached_property
    def _session(self) -> Any:
        return open_session(self.model, features=True)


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
