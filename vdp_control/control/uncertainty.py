"""The estimator's numbers, derived from the problem so that nobody has to tune them."""

import math
from typing import NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.augmented import AugmentedPlant
from vdp_control.problem.problem import Problem
from vdp_control.problem.schema import Signal, State

MODEL_ERROR = 0.01
"""A state's process noise in a step, as a share of its typical change in a step."""
KINEMATIC = 0.1
"""A state whose rate is just another state has this share of that, as its equation is exact."""
WANDER = 0.002
"""The process noise of a signal, or a state that never changes, as a share of its range."""
CONVERGED = 0.1
"""The standard deviation, as a share of the range, at which a state is known well enough."""
MISTIMING = 0.02
"""Seconds, at most two steps: the standard deviation of the time at which a new command acts."""
_SAMPLES, _LINEARISED, _MOST_STEPS = 64, 4, 50


class Uncertainty(NamedTuple):
    """Arrays over the n entries of an `AugmentedPlant`'s state, in their own units."""

    guess: Array
    """(n,): the estimate before any reading."""
    prior: Array
    """(n, n): its covariance."""
    process: Array
    """(n, n): the covariance that each step adds."""
    noise: Array
    """The standard deviation of each reading."""
    bounds: Array
    """(n, 2): the estimate is kept within these."""
    width: Array
    """(n,): of each range."""
    enough: Array
    """(n,): the standard deviation at which each entry has converged. Only states have one."""
    typical: Array
    """(nx,): each state's typical change in a step, and at least ten times its process noise."""
    mistiming: Array
    """(nx, nu): the further process noise for a unit change of each command."""


@np.errstate(all="ignore")
def uncertainty_of(plant: AugmentedPlant, offset_steps: float) -> Uncertainty:
    """Return the numbers. `offset_steps` is the time constant of the inputs' offsets, in steps."""
    problem, rng, width = plant.problem, np.random.default_rng(0), np.ptp(plant.box, axis=1)
    nx, estimated = problem.nx, problem.sensing.estimated
    guess = plant.box.mean(axis=1)
    guess[plant.signals] = problem.s_start[estimated]
    points = np.tile(guess, (_SAMPLES, 1))
    low, high = np.vstack([problem.x_range, problem.u_limits]).T
    x, u = np.hsplit(rng.uniform(low, high, (_SAMPLES, len(low))), [nx])
    points[:, :nx], changes = x, problem.advance(x, u) - x
    typical = _usual_size(changes)

    spread = WANDER * width
    spread[:nx] = np.where(typical > 0, MODEL_ERROR * typical, spread[:nx])
    typical = spread[:nx] / MODEL_ERROR
    is_kinematic = [problem.dynamics[name].text in problem.states for name in problem.states]
    spread[np.flatnonzero(is_kinematic)] *= KINEMATIC
    entries: dict[str, State | Signal] = {**problem.states, **problem.signals}
    for i, name in enumerate(plant.names):
        spread[i] = max(spread[i], (getattr(entries[name], "rate", 0) or 0) * problem.step)
        spread[i] = (entries[name].process_noise or 0) * math.sqrt(problem.step) or spread[i]

    prior, process = np.diag((width / 2) ** 2), np.diag(spread**2)
    models = [plant.linearised(point, problem.u_start)[1:3] for point in points[:_LINEARISED]]
    models = [model for model in models if all(np.isfinite(part).all() for part in model)]
    offsets = plant.offsets
    effects = [transition[:nx, offsets] / spread[:nx, None] for transition, _ in models]
    information = sum(b.T @ b / len(effects) for b in effects) + np.diag(width[offsets] ** -2.0)
    rate = min(1 / offset_steps, 10)  # these two make a steady gain of 1 - exp(-rate)
    prior[offsets, offsets] = math.expm1(rate) * np.linalg.inv(information)
    process[offsets, offsets] = -math.expm1(-rate) * prior[offsets, offsets]

    noise, steps = problem.sensing.noise.copy(), min(problem.horizon, _MOST_STEPS)
    reached = [_deviation_after(steps, prior, process, noise, *model) for model in models]
    enough = np.max([CONVERGED * width, *(2 * deviation for deviation in reached)], axis=0)
    enough[nx:] = np.inf
    return Uncertainty(
        *(guess, prior, process, noise, _bounds(plant), width, enough),
        typical=np.maximum(typical, 10 * spread[:nx]),
        mistiming=_mistiming(problem, x),
    )


def _mistiming(problem: Problem, x: Array) -> Array:
    """Return how far each input typically moves each of the states x in that time, (nx, nu)."""
    seconds = min(MISTIMING, 2 * problem.step)
    parts = math.ceil(seconds / problem.step * problem.substeps)
    nudges = 1e-3 * np.ptp(problem.u_limits, axis=1)
    u = problem.u_start + np.eye(problem.nu + 1, problem.nu) * nudges
    x = np.repeat(x[:, None], len(u), axis=1)
    for _ in range(parts):
        x = problem.substep(x, u, seconds / parts)
    return np.ascontiguousarray(_usual_size(x[:, :-1] - x[:, -1:]).T / nudges)


def _usual_size(samples: Array) -> Array:
    """Return the standard deviation about 0, as far as wild samples leave it unchanged."""
    return np.asarray(np.quantile(np.nan_to_num(abs(samples)), 0.68, axis=0))


def _deviation_after(
    steps: int, covariance: Array, process: Array, noise: Array, transition: Array, readings: Array
) -> Array:
    """Return how well each entry is known after so many readings of a linear plant."""
    for _ in range(steps):
        covariance = transition @ covariance @ transition.T + process
        for h, deviation in zip(readings, noise, strict=True):
            shared = covariance @ h
            variance = (1 + 1e-9) * (h @ shared) + deviation**2 + 1e-300
            covariance = covariance - np.outer(shared, shared) / variance
    return np.asarray(np.nan_to_num(np.sqrt(abs(np.diag(covariance))), nan=np.inf))


def _bounds(plant: AugmentedPlant) -> Array:
    """A signal may leave its range by a width, but only half way to 0: a mass stays positive."""
    bounds = plant.box.copy()
    bounds[: plant.problem.nx] = [-np.inf, np.inf]
    signals = plant.problem.signals
    for pair, name in zip(bounds[plant.signals], plant.names[plant.signals], strict=True):
        low, high = pair
        pair[0] = max(2 * low - high, low / 2 if low >= 0 else -np.inf)
        pair[1] = min(2 * high - low, high / 2 if high <= 0 else np.inf)
        pair[:] = [-np.inf, np.inf] if signals[name].angle else pair
    return bounds
