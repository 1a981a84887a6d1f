"""The last stage of a network, which moves its command into the limits of outputs that use it.

Such a limit, as on a tyre's grip or a motor's power, depends on the present state and the command
alone. It can therefore be met by a few steps of Newton's method, as an input's is by clipping.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.problem import Problem
from vdp_control.reading.formulas import Functions

ITERATIONS = 2
PROBE, LONGEST = 0.025, 8
"""Slopes are taken over this share of an input's span. A step is shorter than so many of those."""


def projected(problem: Problem) -> Array:
    """Tell which hard limits, (ny, 2), are of an output that uses an input and is no angle."""
    return np.asarray(
        np.isfinite(problem.y_limits) & (problem.y_uses_input & ~problem.y_angle)[:, None]
    )


def project(
    problem: Problem,
    distances: Array,
    x: Sequence[Any],
    signals: Sequence[Any],
    u: Sequence[Any],
    bounds: tuple[Sequence[Any], Sequence[Any]],
    functions: Functions,
) -> list[Any]:
    """Return the command nearest to u that stays the `distances`, (ny, 2), inside those limits.

    The values are scalars of any type that has the `functions`. `bounds` are the least and the
    largest command. One that is within the limits already is returned exactly.
    """
    larger, smaller, u = functions["max"], functions["min"], list(u)
    probes = (PROBE * np.ptp(problem.u_limits, axis=1)).tolist()

    def moved(j: int, change: Any) -> Any:
        return smaller(larger(u[j] + change, bounds[0][j]), bounds[1][j])

    def excess(i: int, side: int, u: Sequence[Any]) -> Any:
        y = problem.output_values(x, u, functions, signals=signals)[i - problem.nx]
        outward, width = 2 * side - 1, float(np.ptp(problem.y_range[i]))
        return (y - float(problem.y_limits[i, side] - outward * distances[i, side])) * (
            outward / width
        )

    for i, side in np.argwhere(projected(problem) & (distances > 0)).tolist() * ITERATIONS:
        now, gains = excess(i, side, u), []
        for j, probe in enumerate(probes):  # an input at its bound can only help in one direction
            up, down = (
                larger(now - excess(i, side, [*u[:j], moved(j, step), *u[j + 1 :]]), 0.0)
                for step in (probe, -probe)
            )
            gains.append(up - down)
        wanted = larger(now, 0.0)
        damping = wanted * (0.5 / LONGEST)
        length = wanted / (sum(gain * gain for gain in gains) + damping * damping + 1e-20)
        u = [moved(j, length * gains[j] * probe) for j, probe in enumerate(probes)]
    return u
