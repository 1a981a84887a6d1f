"""What every controller has in common: the call, the status, and the kernel behind them."""

from dataclasses import dataclass
from enum import StrEnum
from math import isfinite
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.native.program import Program
from vdp_control.problem.layout import Block
from vdp_control.problem.problem import Problem
from vdp_control.solver import codes


class Outcome(StrEnum):
    """Where the last command came from."""

    NONE = "not called yet"
    SOLVED = "solved"
    INFEASIBLE = "limits infeasible"
    """The hard limits cannot be met: the command is the one that violates them least."""
    OUT_OF_ITERATIONS = "out of iterations"
    FAILED = "failed"
    """The model's prediction is not finite from this state."""
    NETWORK = "network"
    SAFE = "safe"
    WAITING = "waiting for the estimate"
    """Nothing was commanded, so the previous command stayed."""


@dataclass(frozen=True)
class Status:
    """The account that a controller gives of its last command."""

    outcome: Outcome
    limits: tuple[str, ...] = ()
    """The states and outputs whose limits cannot be met."""
    reason: str = ""
    """Why a guard did not pass the network's command."""

    @property
    def source(self) -> str:
        """Who produced the command: "mpc", "network", "safe" or, if nobody did, "held"."""
        if self.outcome is Outcome.WAITING:
            return "held"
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

    def __call__(
        self, x: ArrayLike, ref: ArrayLike, u_prev: ArrayLike, signals: ArrayLike | None = None
    ) -> Array: ...

    def reset(self) -> None: ...


class Kernel(Protocol):
    """A controller in the form that compiles, and that other kernels can call."""

    z: Array
    """In: the arguments as `problem.layout` places them, shape (nz,)."""
    u: Array
    """Out: the command, shape (nu,)."""

    def step(self) -> int:
        """Compute `u` from `z`. Return one of `solver.codes`."""

    def reset(self) -> None:
        """Forget earlier steps."""


_NOT_FINITE, _NOT_CALLED = -1, -2
OUTCOMES = {
    _NOT_CALLED: Outcome.NONE,
    codes.SOLVED: Outcome.SOLVED,
    codes.INFEASIBLE: Outcome.INFEASIBLE,
    codes.OUT_OF_ITERATIONS: Outcome.OUT_OF_ITERATIONS,
    codes.FAILED: Outcome.FAILED,
    codes.NETWORK: Outcome.NETWORK,
    codes.SAFE: Outcome.SAFE,
    codes.WAITING: Outcome.WAITING,
}
"""By the code that a kernel returns."""
_PLAIN = {code: Status(outcome) for code, outcome in OUTCOMES.items()}


class KernelController:
    """A controller that is one call into a compiled kernel. One instance serves one thread."""

    explained: ClassVar[tuple[int, ...]] = ()
    """The codes of which `explain` has more to say than their outcome."""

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
        self._arguments = problem.split(self.program.view(kernel.z))
        self._z_cells: Any = self.program.view(kernel.z).data
        self._u_cells: Any = self._u.data
        self._x, self._ref, self._u_prev = self._arguments[:3]
        self._nx, self._nr, self._nu = problem.nx, problem.nr, problem.nu
        self._is_plain = not (problem.ns or problem.layout.lookahead)
        self._code = _NOT_CALLED

    def __call__(
        self, x: ArrayLike, ref: ArrayLike, u_prev: ArrayLike, signals: ArrayLike | None = None
    ) -> Array:
        """Return the command, (nu,), for the state, references, previous command and signals.

        `ref` and `signals` are each one row, which is held, or horizon + 1 rows. An entry without
        `preview` is read from the first.
        """
        try:  # the usual cases, in as few steps as Python allows
            usual = len(x) == self._nx and len(u_prev) == self._nu  # type: ignore[arg-type]
            if signals is not None and not len(signals):  # type: ignore[arg-type]
                signals = None  # as an estimator returns none
            if self._is_plain and signals is None and len(ref) == self._nr:  # type: ignore[arg-type]
                self._ref[...] = ref
            else:
                usual = usual and self._take_rows(ref, signals)
            if usual:
                self._x[...] = x
                self._u_prev[...] = u_prev
                code = self._step()
                if code >= 0:
                    self._code = code
                    return self._u.copy()
        except (TypeError, ValueError, OverflowError):
            pass
        checked = check_arguments(self.problem, x, ref, u_prev, signals)
        for argument, value in zip(self._arguments, checked, strict=True):
            argument[...] = value
        self._code = self._step()
        return self._u.copy()

    def answer(self, z: memoryview) -> list[float]:
        """Do what a call does, given the memory of a whole z. After a sleep this is far quicker."""
        self._z_cells[:] = z
        code = self._step()
        if code < 0:
            return list(self(*self.problem.split(np.array(z))))  # which says what is not finite
        self._code = code
        return self._u_cells.tolist()  # type: ignore[no-any-return]

    def _take_rows(self, ref: ArrayLike, signals: ArrayLike | None) -> bool:
        """Copy these two in if they have the shapes of their blocks, or are one row."""
        if (signals is None) != (len(self._arguments) == 3):
            return False
        for argument, given in zip(self._arguments[1::2], (ref, signals), strict=False):
            rows = np.asarray(given)
            if rows.shape != argument.shape and rows.shape != argument.shape[-1:]:
                return False
            argument[...] = rows
        return True

    def reset(self) -> None:
        """Forget earlier calls."""
        self._fresh[0] = 1
        self._code = _NOT_CALLED

    @property
    def status(self) -> Status:
        """The status of the last call."""
        code = self._code
        return self.explain(code) if code in self.explained else _PLAIN[code]

    def explain(self, code: int) -> Status:
        """Return the status of the last call, whose code was one of those `explained`."""
        raise NotImplementedError


def check_arguments(
    problem: Problem, x: ArrayLike, ref: ArrayLike, u_prev: ArrayLike, signals: ArrayLike | None
) -> list[Array]:
    """Return a controller's arguments as its layout's blocks, or say what is wrong with them."""
    layout = problem.layout
    if not problem.ns and signals is not None and np.size(signals):
        raise InputError(f"{problem.name!r} has no signals: leave that argument out")
    horizons = [1, problem.horizon + 1, 1, problem.horizon + 1]
    return list(map(check_block, layout.blocks, (x, ref, u_prev, signals), horizons))


def check_block(
    block: Block, given: ArrayLike | None, rows: int = 1, *, gaps: bool = False
) -> Array:
    """Return one argument in its block's shape, or as one row. It may be given as `rows` rows.

    With `gaps`, its values need not be finite.
    """
    size, kind = len(block.names), "number(s)" if gaps else "finite number(s)"
    expected = f"{block.label} must be {size} {kind} ({', '.join(block.names)})"
    expected += f", or {block.rows} rows of them" * (block.rows > 1)
    if given is None:
        raise InputError(f"{expected}, but is missing")
    try:
        array = np.atleast_1d(np.asarray(given, np.float64))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{expected}, not {given!r}") from error
    if rows > 1 and (
        array.shape in [(rows, size), (1, size)] or (size, len(array)) == (1, block.rows)
    ):
        array = array.reshape(len(array), -1)[: block.rows]
        array = array[0] if len(array) == 1 else array
    if array.shape not in (block.shape, (size,)):
        raise InputError(f"{expected}, but has shape {array.shape}")
    if not (gaps or np.isfinite(array).all()):
        raise InputError(f"{expected}, but is {array.tolist()!s:.200}")
    return array


def check_rows(problem: Problem, z: ArrayLike) -> Array:
    """Return a batch of z as an (n, nz) array, or say what is wrong."""
    expected = f"z must be rows of finite ({', '.join(problem.z_names):.400})"
    try:
        rows = np.ascontiguousarray(z, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{expected}: {error}") from error
    if rows.shape[1:] != (problem.nz,):
        raise InputError(f"{expected}; its shape is {rows.shape}")
    if not np.isfinite(rows).all():
        raise InputError(f"{expected}; row {np.isfinite(rows).all(axis=1).argmin()} is not")
    return rows
