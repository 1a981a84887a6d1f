"""Which loops the proof covers, and in plain words what stops it on the others."""

import numpy as np

from vdp_control.network.file import Model
from vdp_control.problem.problem import Problem
from vdp_control.proof.coordinates import Coordinates
from vdp_control.proof.step import reduced_coordinates
from vdp_control.proof.tape import OutOfScope

MAX_DIMENSION = 5
"""The proof takes this many reduced coordinates, since the number of boxes grows exponentially."""


def check_scope(model: Model) -> Coordinates:
    """Return the coordinates to prove the loop in, or raise OutOfScope with every cause found."""
    problem, causes = model.problem, []
    size, dimensions = problem.nx, f"{problem.nx} dimensions in its states alone"
    try:
        if uncovered := _uncovered(problem):
            raise OutOfScope(f"the proof does not cover {', '.join(uncovered)}")
        coordinates = reduced_coordinates(model)
        size, dimensions = coordinates.size, coordinates.describe()
    except OutOfScope as error:
        causes.append(str(error))
    if size > MAX_DIMENSION:
        causes.append(
            f"the loop is too large: it has {dimensions}, and the proof takes at most "
            f"{MAX_DIMENSION}"
        )
    if causes:
        raise OutOfScope("; ".join(causes))
    return coordinates


def _uncovered(problem: Problem) -> list[str]:
    """Name each kind of thing in the problem that the proof has no means for, with examples."""
    names, states = np.array(problem.y_names), np.arange(problem.ny) < problem.nx
    counted = np.isfinite(problem.y_limits).any(axis=1) | (problem.w_track + problem.w_terminal > 0)
    counted[problem.r_index] = True
    exogenous = np.array([*(f"ref.{name}" for name in problem.references), *problem.signals])
    features = {
        "signals": list(problem.signals),
        "preview": exogenous[problem.layout.previewed].tolist(),
        "angles": names[problem.y_angle & states].tolist(),
        "outputs with a limit, weight or reference": names[counted & ~states].tolist(),
    }
    return [f"{kind} ({', '.join(found)})" for kind, found in features.items() if found]
