"""Where each value lies in z, the input of a controller."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array, constant
from vdp_control.problem.schema import Motion, ProblemFile


class Block(NamedTuple):
    """One part of z: `rows` rows, one after the other, of a value for each name."""

    label: str
    """The argument of a controller that it is."""
    names: tuple[str, ...]
    rows: int
    """1 or, if an entry has preview, horizon + 1."""
    span: slice

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the argument: one row is a plain vector."""
        return (self.rows, len(self.names)) if self.rows > 1 else (len(self.names),)

    def of(self, z: Array) -> Array:
        """Return this block of z (..., nz), as a view of shape (..., *shape)."""
        return z[..., self.span].reshape(*z.shape[:-1], *self.shape)

    def now(self, z: Array) -> Array:
        """Return the first row of this block of z (..., nz), as a view."""
        return z[..., self.span.start : self.span.start + len(self.names)]

    def labels(self, prefix: str) -> list[str]:
        """Name each value, such as ref.x or, with preview, ref.x[3]."""
        rows = [f"[{k}]" for k in range(self.rows)] if self.rows > 1 else [""]
        return [f"{prefix}{name}{row}" for row in rows for name in self.names]


class Layout:
    """z is the blocks `x`, `ref`, `u_prev` and `signals`, in that order.

    The references and signals together are the *exogenous* values: those that come from outside.

    Attributes:
        blocks: the arguments of a controller, which has no `signals` unless the problem does.
        size: nz.
        names: a label for each value, such as x1, ref.x1 and prev.u. No two are alike.
        box: (nz, 2), the range of each value, and for u_prev the limits.
        lookahead: how many steps ahead a controller is told anything: the horizon, or 0.
        previewed: (nr + ns,) bool, for each exogenous value.
        exogenous: (lookahead + 1, nr + ns), where in z each exogenous value of each step is.
        source: (2, nz - nx - nu), the step ahead and the exogenous value that belong at each of
            the positions `told`.
        told: the positions of the blocks `ref` and `signals`.
        current: by a label without a row number, the position of each value in a first row.
    """

    def __init__(self, problem: ProblemFile) -> None:
        self.size, self._horizon = 0, problem.horizon
        self.x = self._append("x", problem.states, {})
        self.ref = self._append("ref", problem.references, problem.references)
        self.u_prev = self._append("u_prev", problem.inputs, {})
        self.signals = self._append("signals", problem.signals, problem.signals)
        every = self.x, self.ref, self.u_prev, self.signals
        self.blocks = every if problem.signals else every[:3]
        prefixes = zip(every, ["", "ref.", "prev.", ""], strict=True)
        self.names = tuple(name for block, prefix in prefixes for name in block.labels(prefix))
        ranges = [
            [state.range for state in problem.states.values()],
            [reference.range for reference in problem.references.values()] * self.ref.rows,
            [u.limits for u in problem.inputs.values()],
            [signal.range for signal in problem.signals.values()] * self.signals.rows,
        ]
        self.box = constant(pair for block in ranges for pair in block)

        motions = [*problem.references.values(), *problem.signals.values()]
        self.previewed = constant((motion.preview for motion in motions), bool)
        self.lookahead = problem.horizon if self.previewed.any() else 0
        positions, nr = np.arange(self.size), len(problem.references)
        first = np.concatenate([self.ref.now(positions), self.signals.now(positions)])
        widths = np.repeat([nr, len(problem.signals)], [nr, len(problem.signals)])
        steps = np.arange(self.lookahead + 1)[:, None] * self.previewed
        self.exogenous = constant(first + steps * widths, np.int64)
        self.told = constant(np.r_[self.ref.span, self.signals.span], np.int64)
        columns = np.concatenate(
            [
                np.tile(np.arange(nr), self.ref.rows),
                np.tile(np.r_[nr : len(motions)], self.signals.rows),
            ]
        ).astype(np.int64)
        ahead = (self.told - first[columns]) // widths[columns] * self.previewed[columns]
        self.source = constant([ahead, columns], np.int64)
        self.current = {
            self.names[i].removesuffix("[0]"): i
            for block in every
            for i in block.now(positions).tolist()
        }

    def _append(
        self, label: str, names: Mapping[str, object], motions: Mapping[str, Motion]
    ) -> Block:
        rows = self._horizon + 1 if any(motion.preview for motion in motions.values()) else 1
        start, self.size = self.size, self.size + rows * len(names)
        return Block(label, tuple(names), rows, slice(start, self.size))

    def split(self, z: Array) -> tuple[Array, ...]:
        """Return a controller's arguments, as views of z (..., nz)."""
        return tuple(block.of(z) for block in self.blocks)

    def join(self, x: ArrayLike, exogenous: ArrayLike, u_prev: ArrayLike) -> Array:
        """Return z (..., nz) for x (..., nx), `exogenous` (..., nr + ns) held, and u_prev."""
        x, exogenous, u_prev = (np.asarray(part, float) for part in (x, exogenous, u_prev))
        batch = np.broadcast_shapes(x.shape[:-1], exogenous.shape[:-1], u_prev.shape[:-1])
        z = np.empty((*batch, self.size))
        z[..., self.x.span], z[..., self.u_prev.span] = x, u_prev
        z[..., self.told] = exogenous[..., self.source[1]]
        return z

    def present(self, z: Array) -> Array:
        """Return the exogenous values in force, (..., nr + ns), from z (..., nz)."""
        return z[..., self.exogenous[0]]

    def held(self, z: Array) -> Array:
        """Return a copy of z (..., nz) in which every preview repeats its first row."""
        return self.join(self.x.of(z), self.present(z), self.u_prev.of(z))
