"""Whether the sensors can determine the states and the estimated signals.

The plant is linearised along a few random runs. A change of the start that alters no reading of a
run is unobservable. What such a change still moves at the end is undetermined, unless another run
leaves nothing so; a mode that has died out is known from the model alone. Sampling proves nothing,
and a state that passes can still be hidden while the plant stands still.
"""

from functools import lru_cache
from itertools import compress

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.problem.augmented import AugmentedPlant
from vdp_control.problem.problem import Problem

RUNS, MOST_STEPS = 4, 100
RANK_TOLERANCE = 1e-10
"""A direction is unobservable if its singular value is below this share of the largest."""
NOTICEABLE = 0.1
"""The share of its range by which an unobservable change of one range must move a value."""
MOST_GROWTH = 1e3
"""A run ends once it has magnified a change of its start by this much."""


def check_observable(problem: Problem) -> None:
    """Raise an InputError that names what the sensors cannot determine, if anything."""
    if names := undetermined(problem):
        source = "the sensors" if problem.sensors else "the states"
        raise InputError(
            f"{problem.name}: {source} cannot determine {', '.join(names)}; add a sensor that "
            f"reads {'it' if len(names) == 1 else 'them'}"
        )


@lru_cache(maxsize=32)
@np.errstate(all="ignore")
def undetermined(problem: Problem) -> tuple[str, ...]:
    """Name the states and estimated signals that the readings leave open.

    A redundant coordinate, such as a quaternion's length, is let pass: the sensors use it, and
    nothing that has a weight or a limit moves with it.
    """
    if not problem.sensing.needs_estimator:
        return ()
    plant, rng = AugmentedPlant(problem), np.random.default_rng(0)
    hidden, hidden_outputs = np.zeros(plant.size, bool), np.zeros(problem.ny, bool)
    for _ in range(RUNS):
        entries, outputs = _left_open(plant, rng)
        if not entries.any():
            return ()
        hidden, hidden_outputs = hidden | entries, hidden_outputs | outputs
    names = tuple(compress(plant.names, hidden))
    used = set[str]().union(*(problem.sources["sensors", name] for name in problem.sensors))
    matters = (problem.w_track + problem.w_terminal > 0) | np.isfinite(problem.y_bounds).any(axis=1)
    is_redundant = used.issuperset(names) and not (hidden_outputs & matters).any()
    return () if is_redundant and not hidden[plant.signals].any() else names


def _left_open(plant: AugmentedPlant, rng: np.random.Generator) -> tuple[Array, Array]:
    """Tell which entries of the state, and of y, one random run leaves open."""
    problem, widths = plant.problem, np.ptp(plant.box, axis=1)
    state, change = np.asarray(rng.uniform(*plant.box.T)), np.diag(widths)
    rows, outputs = [np.zeros((plant.size, plant.size))], np.zeros((problem.ny, plant.size))
    for _ in range(min(max(problem.horizon, 3 * plant.size), MOST_STEPS)):
        u = np.asarray(rng.uniform(*problem.u_limits.T))
        state, transition, readings, y = plant.linearised(state, u)
        if not all(np.isfinite(part).all() for part in (transition, readings, y)):
            break
        seen = readings @ change
        rows.append(seen / np.linalg.norm(readings * widths, axis=1, keepdims=True).clip(1e-300))
        outputs = y @ change
        if abs(change / widths[:, None]).max() > MOST_GROWTH:
            break
        change = transition @ change
    _, sizes, directions = np.linalg.svd(np.vstack(rows), full_matrices=False)
    unobservable = directions[sizes <= RANK_TOLERANCE * sizes[0]].T
    return (
        np.linalg.norm(change @ unobservable, axis=1) > NOTICEABLE * widths,
        np.linalg.norm(outputs @ unobservable, axis=1) > NOTICEABLE * np.ptp(problem.y_range, 1),
    )
