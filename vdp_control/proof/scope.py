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
    if uncovered := _uncovered(problem):
        causes.append(f"the proof does not cover {', '.join(uncovered)}")
    else:
        try:
            coordinates = reduced_coordinates(model)
        except OutOfScope as error:
            causes.append(str(error))
        else:
            if coordinates.size <= MAX_DIMENSION:
                return coordinates
            x, ref, u_prev = (
                part.stop - part.start
                for part in (coordinates.x, coordinates.ref, coordinates.u_prev)
            )
            raise OutOfScope(
                f"the loop is too large: it has {coordinates.size} dimensions after reduction "
                f"(states: {x}, references: {ref}, previous commands: {u_prev}), and the proof "
                f"takes at most {MAX_DIMENSION}"
            )
    if problem.nx > MAX_DIMENSION:
        causes.append(
            f"the loop is too large: its states alone are {problem.nx} dimensions, and the proof "
            f"takes at most {MAX_DIMENSION}"
        )
    raise OutOfScope("; ".join(causes))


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
