"""Choosing the Runge-Kutta step for a fit: the problem's own may be too long for a precise log."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.identification.likelihood import Optimum
from vdp_control.learning.identification.predictor import Innovations, Predictor
from vdp_control.recording.logs import Log

FINEST = 1 / 32
"""The shortest step, as a share of the problem's own."""
STABLE = 1.5
"""The longest step, in time constants of the plant's fastest mode."""
BETTER, RULED_OUT = 2, 4
"""The gain in log-likelihood for which a step is halved, and the loss that rules a step out."""
_TRIED_ROWS = 2000
_RICHARDSON = 16 / 15  # halving the step removes all but a sixteenth of RK4's error


class Alternative(NamedTuple):
    """What another step would do to a fit."""

    seconds: float
    gain: float
    """In log-likelihood, once the parameters have moved."""
    move: Array
    """Of the point, along the fit's directions. For half the step, it is the continuous plant's."""


def stabilise(predictor: Predictor, log: Log, point: Array) -> None:
    """Shorten the step if a point makes the plant too fast for it."""
    rng, (low, high) = np.random.default_rng(0), predictor.plant.box.T
    states, held = rng.uniform(low, high, (32, len(low))), rng.choice(log.held, 32)
    rate = np.median(abs(predictor.eigenvalues(point, states, held)).max(axis=1))
    while predictor.longest * rate > STABLE and predictor.longest > FINEST * predictor.own_step:
        predictor.longest /= 2


def alternatives(predictor: Predictor, log: Log, optimum: Optimum) -> Iterator[Alternative]:
    """Try the problem's own step and half the present one. Yield those that make a difference."""
    present, start = predictor.longest, log.part(np.arange(min(len(log), _TRIED_ROWS)))
    errors, variances = (part[: start.count] for part in optimum.innovations)
    half = min(present, float(np.quantile(log.waits, 0.9))) / 2
    for seconds in (predictor.own_step, half) if optimum.converged else ():
        if seconds == present or seconds < FINEST * predictor.own_step:
            continue
        moved = predictor.innovations(optimum.point, start, longest=seconds).errors - errors
        if np.mean(moved**2 / variances) * log.count > 0.1:
            found = predictor.innovations(optimum.point, log, longest=seconds)
            cost, move = _refitted(optimum, optimum.innovations)
            other_cost, other_move = _refitted(optimum, found)
            limit = _RICHARDSON if seconds == half else 1
            yield Alternative(seconds, cost - other_cost, limit * (other_move - move))


def better_step(predictor: Predictor, others: list[Alternative]) -> float | None:
    """Return a step that explains the log better. The problem's own needs no margin."""
    own = predictor.own_step
    return next((a.seconds for a in others if a.gain > BETTER * (a.seconds != own)), None)


def _refitted(optimum: Optimum, found: Innovations) -> tuple[float, Array]:
    """Predict the cost that the parameters would reach from these innovations, and their step."""
    gradient = np.nan_to_num(optimum.model.gradients(found).sum(axis=0), nan=0, posinf=0, neginf=0)
    bound = np.where(optimum.model.is_parameter, np.inf, 1e-9)
    step, gain = optimum.model.step(gradient, -bound, bound)
    return found.cost - gain, step
