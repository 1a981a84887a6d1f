"""How far a network's commands are from the MPC's, and where."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.problem import Problem

_BINS = 6  # along each of the two axes that locate the error


@dataclass(frozen=True)
class Hotspot:
    """The cell, in a coarse grid over two entries of z, where the error is most concentrated.

    Of a preview, only the first row is considered.
    """

    axes: tuple[int, int]
    bounds: dict[str, tuple[float, float]]
    share_of_points: float
    share_of_error: float  # squared

    def __str__(self) -> str:
        box = " and ".join(f"{name} in [{a:.3g}, {b:.3g}]" for name, (a, b) in self.bounds.items())
        return (
            f"{self.share_of_error:.0%} of the squared error lies at {box}, "
            f"on {self.share_of_points:.1%} of the points"
        )


@dataclass(frozen=True)
class CommandErrors:
    """Two controllers' commands at the same points. Scores are by input, shape (nu,)."""

    problem: Problem
    z: Array  # (n, nz)
    u_mpc: Array  # (n, nu)
    u_network: Array  # (n, nu)

    @property
    def rmse(self) -> Array:
        return np.asarray(np.sqrt(np.mean((self.u_network - self.u_mpc) ** 2, axis=0)))

    @property
    def worst(self) -> Array:
        return np.asarray(np.abs(self.u_network - self.u_mpc).max(axis=0))

    @property
    def r2(self) -> Array:
        """NaN for an input that the MPC never moves."""
        moves = np.ptp(self.u_mpc, axis=0) > 0
        return np.asarray(1 - self.rmse**2 / np.where(moves, self.u_mpc.var(axis=0), np.nan))

    @cached_property
    def relative(self) -> Array:
        """(n,): at each point, the RMS over the inputs of the error as a share of the span."""
        errors = (self.u_network - self.u_mpc) / np.ptp(self.problem.u_limits, axis=1)
        return np.asarray(np.sqrt(np.mean(errors**2, axis=1)))

    @cached_property
    def within_a_turn(self) -> Array:
        """`z`, with each periodic state in the turn around the middle of its range."""
        z, periodic = self.z.copy(), np.flatnonzero(self.problem.x_periodic)
        middle = self.problem.x_range[periodic].mean(axis=1)
        z[:, periodic] -= math.tau * np.round((z[:, periodic] - middle) / math.tau)
        return z

    @cached_property
    def hotspot(self) -> Hotspot:
        z = self.within_a_turn
        low, width = z.min(axis=0), np.ptp(z, axis=0) / _BINS
        bins = np.minimum((z - low) // np.where(width > 0, width, 1), _BINS - 1).astype(int).T
        share = self.relative**2 / (np.sum(self.relative**2) or 1)
        excess = share - 1 / len(share)

        def cells(axes: tuple[int, int]) -> Array:
            return np.asarray(bins[axes[0]] * _BINS + bins[axes[1]])

        pairs = combinations(self.problem.layout.current.values(), 2)
        axes = max(pairs, key=lambda pair: np.bincount(cells(pair), excess).max())
        cell = int(np.bincount(cells(axes), excess).argmax())
        names = {i: name for name, i in self.problem.layout.current.items()}
        bounds = {
            names[i]: (low[i] + k * width[i], low[i] + (k + 1) * width[i])
            for i, k in zip(axes, divmod(cell, _BINS), strict=True)
        }
        inside = cells(axes) == cell
        return Hotspot(axes, bounds, float(inside.mean()), float(share[inside].sum()))

    def summary(self) -> dict[str, Any]:
        """Return the scores by name, ready for JSON."""
        scores = {"rmse": self.rmse, "worst_error": self.worst, "r2": self.r2}
        inputs, worst = self.problem.input_names, self.z[self.relative.argmax()].tolist()
        return {
            "points": len(self.z),
            **{key: dict(zip(inputs, v.tolist(), strict=True)) for key, v in scores.items()},
            "worst_at": dict(zip(self.problem.z_names, worst, strict=True)),
            "where": str(self.hotspot),
        }
