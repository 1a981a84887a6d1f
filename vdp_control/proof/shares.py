"""How much of the claim's region the proved cells cover, in the problem's own coordinates."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.proof.claim import Claim
from vdp_control.proof.coordinates import Coordinates
from vdp_control.proof.grid import cell_edges
from vdp_control.proof.slices import Slice

REFERENCE_STEPS = 64


def proved_shares(claim: Claim, coordinates: Coordinates, slices: list[Slice]) -> Array:
    """Return the share proved in a grid over the first two states and the first reference.

    The grid has an axis of length 1 for any of the three that the problem lacks.
    """
    problem, counts = claim.problem, slices[0].proved.shape
    first = problem.layout.ref.span.start
    steps = cell_edges(claim.region[first], REFERENCE_STEPS if problem.nr else 1)
    shares = np.zeros((counts[0], counts[1] if problem.nx > 1 else 1, len(steps) - 1))
    references, box = dict(coordinates.shifted), coordinates.project_box(claim.region)

    # For each state: the share of each cell of w, in each cell of x and step of the reference.
    weights = []
    for i, count in enumerate(counts[: problem.nx]):
        weight = np.eye(count)[None]
        if i in references:
            ref = steps if references[i] == first else claim.region[references[i]]
            x, w = (cell_edges(side, count) for side in (claim.region[i], box[i]))
            weight = _difference_shares(x, ref, w)
        weights.append(np.broadcast_to(weight, (len(steps) - 1, count, count)))

    for part in slices:
        cells = part.proved.mean(axis=tuple(range(problem.nx, coordinates.size)))
        cells = np.broadcast_to(cells, (len(steps) - 1, *cells.shape))
        for weight in weights:  # each turn replaces the first axis of w by a last axis of x
            cells = np.einsum("rw...,rxw->r...x", cells, weight)
        cells = cells.reshape(len(cells), *shares.shape[:2], -1).mean(axis=-1)
        covered = np.ones(len(cells))
        for position, side in zip(coordinates.kept[coordinates.ref], part.references, strict=True):
            edges = steps if position == first else claim.region[position]
            covered *= np.diff(edges.clip(*side)) / np.diff(edges)
        shares += np.moveaxis(cells, 0, -1) * covered
    return shares


def _difference_shares(x: Array, ref: Array, w: Array) -> Array:
    """Return the share (ref, x, w) of each rectangle of ref and x in which x - ref is in each cell.

    The arguments are the edges of the cells.
    """
    triangles = np.maximum(w - x[:, None] + ref[:, None, None], 0) ** 2 / 2
    areas = -np.diff(np.diff(np.diff(triangles, axis=0), axis=1), axis=2).clip(max=0)
    return np.asarray(areas / areas.sum(axis=2, keepdims=True))
