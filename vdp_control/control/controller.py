"""What every controller has in common: the call, the status, and the kernel behind them."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import isfinite
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.native.program import Program
from vdp_control.problem.problem import Problem


class Outcome(StrEnum):
    """Where the last command came from."""

    NONE = "not called yet"
    SOLVED = "solved"
    INFEASIBLE = "limits infeasible"
    """The state limits cannot be met: the command is the one that violates them least."""
    OUT_OF_ITERATIONS = "out of iterations"
    FAILED = "failed"
    """The model's prediction is not finite from this state."""
    NETWORK = "network"
    SAFE = "safe"


@dataclass(frozen=True)
class Status:
    """The account that a controller gives of its last command."""

    outcome: Outcome
    limits: tuple[str, ...] = ()
    """The states whose limits cannot be met."""
    reason: str = ""
    """Why a guard did not pass the network's command."""

    @property
    def source(self) -> str:
        """Who produced the command: "mpc", "network" or "safe"."""
        return self.outcome.value if self.outcome in (Outcome.NETWORK, Outcome.SAFE) else "mpc"

    @property
    def ok(self) -> bool:
        """Whether the command is the controller's finished answer, and so fit to be a label."""
        return self.outcome in (Outcome.SOLVED, Outcome.INFEASIBLE, Outcome.NETWORK)

    def __str__(self) -> str:
        limits = f": {', '.join(self.limits)}" if self.limits else ""
        return f"{self.outcome}{limits}{f' ({self.reason})' if self.reason else ''}"


class Controller(Protocol):
    """The MPC, a network or a guarded network."""

    problem: Problem

    @property
    def status(self) -> Status: ...

    def __call__(self, x: ArrayLike, ref: ArrayLike, u_prev: ArrayLike) -> Array: ...

    def reset(self) -> None: ...


class Kernel(Protocol):
    """A controller in the form that compiles, and that other kernels can call."""

    z: Array
    """In: x, ref and u_prev, shape (nz,)."""
    u: Array
    """Out: the command, shape (nu,)."""

    def step(self) -> int:
        """Compute `u` from `z`. Return a code, zero or more, for the controller's `describe`."""

    def reset(self) -> None:
        """Forget earlier steps."""


_NOT_FINITE, _NOT_CALLED = -1, -2


class KernelController:
    """A controller that is one call into a compiled kernel. One instance serves one thread."""

    def __init__(self, problem: Problem, kernel: Kernel) -> None:
        self.problem = problem
        self.kernel = kernel
        fresh = np.ones(1, np.int64)

        def checked_step() -> int:
            for i in range(len(kernel.z)):
                if not isfinite(kernel.z[i]):
                    return _NOT_FINITE
            if fresh[0]:
                fresh[0] = 0
                kernel.reset()
            return kernel.step()

        self.program = Program(checked_step)
        self._step = self.program.bare()
        self._fresh, self._u = self.program.view(fresh), self.program.view(kernel.u)
        self._x, self._ref, self._u_prev = problem.split(self.program.view(kernel.z))
        self._nx, self._nr, self._nu = problem.nx, problem.nr, problem.nu
        self._code = _NOT_CALLED

    def __call__(self, x: ArrayLike, ref: ArrayLike, u_prev: ArrayLike) -> Array:
        """Return the command, shape (nu,), for the state, reference and previous command."""
        try:  # the usual case, in as few steps as Python allows
            usual = len(x) == self._nx and len(ref) == self._nr and len(u_prev) == self._nu  # type: ignore[arg-type]
            if usual:
                self._x[...] = x
                self._ref[...] = ref
                self._u_prev[...] = u_prev
                code = self._step()
                if code >= 0:
                    self._code = code
                    return self._u.copy()
        except (TypeError, ValueError, OverflowError):
            pass
        self._x[:], self._ref[:], self._u_prev[:] = check_inputs(self.problem, x, ref, u_prev)
        self._code = self._step()
        return self._u.copy()

    def reset(self) -> None:
        """Forget earlier calls."""
        self._fresh[0] = 1
        self._code = _NOT_CALLED

    @property
    def status(self) -> Status:
        """The status of the last call."""
        if self._code not in self._statuses:
            self._statuses[self._code] = self.describe(self._code)
        return self._statuses[self._code]

    @cached_property
    def _statuses(self) -> dict[int, Status]:
        return {_NOT_CALLED: Status(Outcome.NONE)}

    def describe(self, code: int) -> Status:
        """Translate a code that the kernel's `step` returned."""
        raise NotImplementedError


def check_inputs(problem: Problem, x: ArrayLike, ref: ArrayLike, u_prev: ArrayLike) -> list[Array]:
    """Return a controller's three arguments as vectors, or say what is wrong with them."""
    vectors = []
    for label, given, names in [
        ("x", x, problem.state_names),
        ("ref", ref, problem.reference_names),
        ("u_prev", u_prev, problem.input_names),
    ]:
        expected = f"{label} must be {len(names)} finite number(s) ({', '.join(names)})"
        try:
            vector = np.atleast_1d(np.asarray(given, np.float64))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{expected}, not {given!r}") from error
        if vector.shape != (len(names),):
            raise InputError(f"{expected}, but has shape {vector.shape}")
        if not np.isfinite(vector).all():
            raise InputError(f"{expected}, but is {vector.tolist()}")
        vectors.append(vector)
    return vectors


def check_rows(problem: Problem, z: ArrayLike) -> Array:
    """Return a batch of z = (x, ref, u_prev) as an (n, nz) array, or say what is wrong."""
    expected = f"z must be rows of finite ({', '.join(problem.z_names)})"
    try:
        rows = np.ascontiguousarray(z, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{expected}: {error}") from error
    if rows.shape[1:] != (problem.nz,):
        raise InputError(f"{expected}; its shape is {rows.shape}")
    if not np.isfinite(rows).all():
        raise InputError(f"{expected}; row {np.isfinite(rows).all(axis=1).argmin()} is not")
    return rows
