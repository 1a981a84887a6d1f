"""Sheared coordinates, in which a box can be long wherever the network hardly notices.

A controller with high gain responds mostly to one or two combinations of the states. A box must be
thin across those, and one that is aligned with the axes would then be thin in every direction.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.proof.coordinates import Coordinates
from vdp_control.proof.trials import follow

NUDGE = 0.01
"""Sensitivities are differences over this share of a cell, well above float32's rounding."""
STATE_WEIGHT = 0.01
"""How much a move by one cell counts, beside a change of 1 in a neuron."""
SHEAR_BITS = 9
"""A shear has so few binary places that a frame's inverse is exact."""


@dataclass(frozen=True)
class ShearedFrame:
    """Coordinates p, with w = matrix @ p and p = inverse @ w exactly. Both are (n, n)."""

    matrix: Array
    inverse: Array
    sensitivity: Array
    """The root mean square response of the loop to a unit of each entry of p, (n,)."""


def sensitivity_gramian(
    policy: Policy, coordinates: Coordinates, region: Array, w: Array, cell: Array, steps: int
) -> Array:
    """Return the mean of JᵀJ, (n, n), over `steps` steps from each start w (count, n).

    J is the derivative, by the start, of the neurons, the commands and w. `cell`, (n,), is the
    scale of w, and `region`, (nz, 2), is the claim's.
    """
    graph, n = policy.model.graph, coordinates.size
    starts = w[:, None] + np.vstack([np.zeros(n), np.diag(NUDGE * cell)])
    runs = follow(policy, coordinates.lift(starts.reshape(-1, n), region), steps)
    with np.errstate(all="ignore"):
        values = zip(graph.operations, graph.values(runs.z), strict=True)
        responses = [value for op, value in values if op.kind in ("tanh", "relu")]
        responses += [runs.u / np.ptp(policy.problem.u_limits, axis=1)]
        responses += [STATE_WEIGHT * coordinates.project(runs.z) / cell]
        response = np.concatenate(responses, axis=-1).reshape(len(w), n + 1, -1)
        slopes = np.nan_to_num(response[:, 1:] - response[:, :1], posinf=0, neginf=0)
    slopes /= NUDGE * cell[:, None]
    return np.asarray((slopes @ slopes.swapaxes(1, 2)).mean(axis=0) / steps)


def sheared_frame(gramian: Array, cell: Array, moving: Array) -> ShearedFrame:
    """Shear the `moving` coordinates so that the Gramian is diagonal in them.

    This is a Cholesky factorisation that takes the most sensitive coordinate first, which keeps
    each shear below about a cell for a cell.
    """
    scale = 2.0 ** np.round(np.log2(cell))
    gramian, inverse = gramian * np.outer(scale, scale), np.eye(len(cell))
    sensitivity, left = np.sqrt(np.diag(gramian)), moving.tolist()
    gramian += 1e-9 * (1 + np.diag(gramian).max()) * inverse
    while left:
        pivot = left.pop(int(np.diag(gramian)[left].argmax()))
        shear = gramian[pivot] / gramian[pivot, pivot]
        inverse[pivot, left] = _rounded(shear[left], SHEAR_BITS)
        sensitivity[pivot] = np.sqrt(gramian[pivot, pivot])
        gramian = gramian - np.outer(gramian[pivot], shear)
    matrix = _rounded(np.linalg.inv(inverse), SHEAR_BITS * (len(cell) - 1))
    matrix, inverse = (scale[:, None] * m / scale for m in (matrix, inverse))
    exact = np.vectorize(Fraction, otypes=[object])
    if (exact(matrix) @ exact(inverse) != np.eye(len(cell))).any():
        matrix = inverse = np.eye(len(cell))
    return ShearedFrame(matrix, inverse, sensitivity / scale)


def _rounded(values: Array, bits: int) -> Array:
    return np.asarray(np.round(values * 2.0**bits) / 2.0**bits)
