"""How well a fitted model predicts a log some way ahead, from its inputs alone."""

from dataclasses import dataclass, replace

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.identification.predictor import Predictor
from vdp_control.recording.logs import Log

GROWTH = 1.5
"""A forecast ends once the plant's fastest unstable mode has grown by e to this power."""
MOST_ROWS, LEAD = 20_000, 2000
"""The rows that are forecast, and those before them over which the filter settles."""
FEWEST_READINGS, FEWEST_WINDOWS = 3, 4
"""A forecast spans so many readings, and a log has room for so many forecasts, where it can."""


@dataclass(frozen=True)
class Forecast:
    """A log in windows, each simulated from the filter's estimate at its start, with no readings.

    Arrays over the readings are NaN where the log has none.
    """

    log: Log
    """Each window is a segment."""
    seconds: float
    """The length of a window."""
    errors: Array
    """The readings less their forecasts."""
    guess_errors: Array
    """The same, from the same states, with the parameters as they were guessed."""
    unexplained: Array
    """For each sensor, the share of its movement within windows that the forecast misses. Both are
    variances, less the sensor's noise. It is NaN where the movement is lost in that noise."""
    unexplained_bends: Array
    """The same without each window's steady drift, which a wrong model predicts too."""
    angles: Array
    """Whether each reading is an angle."""


def forecast_of(predictor: Predictor, log: Log, point: Array, start: int = 0) -> Forecast:
    """Forecast the rows from `start` on, over the MPC's horizon or while the plant stays near."""
    problem = predictor.plant.problem
    lead = min(start, LEAD)
    log, start = log.part(np.arange(start - lead, min(start + MOST_ROWS, len(log)))), lead
    path = np.zeros((len(log), predictor.plant.size))
    scored = log.spread_out(predictor.innovations(point, log, path=path).scored)
    log, path, scored = log.part(np.arange(start, len(log))), path[start:], scored[start:]
    clock = np.cumsum(np.maximum(log.waits, 0))
    settled = np.flatnonzero((scored == 1).any(axis=1) & ~(scored == 0).any(axis=1))
    rate = max(_growth_rate(predictor, log, path, point), 1e-12)
    longest = min(clock[-1] / FEWEST_WINDOWS, GROWTH / rate)
    shortest = max(FEWEST_READINGS * clock[-1] / max(len(settled), 1), 1e-12)
    seconds = problem.horizon * problem.step
    while True:
        found = _in_windows(
            predictor, log, point, path, settled, max(min(seconds, longest), shortest)
        )
        if seconds >= longest or not np.isnan(found.unexplained).all():
            return found
        seconds *= 4  # the plant moves by less than the noise in that time


def _in_windows(
    predictor: Predictor, log: Log, point: Array, path: Array, settled: Array, seconds: float
) -> Forecast:
    """Forecast in windows of some seconds, each from the `path` at one of the `settled` rows."""
    unknowns, problem = predictor.unknowns, predictor.plant.problem
    clock = np.cumsum(np.maximum(log.waits, 0))
    segment = np.cumsum(log.first)
    is_new = np.diff(clock[settled] // seconds, prepend=-1) + np.diff(segment[settled], prepend=0)
    first = np.zeros(len(log), bool)
    first[settled[is_new > 0]] = True
    rows = np.flatnonzero(np.maximum.accumulate(np.where(first, segment, 0)) == segment)
    log, path = replace(log, first=first).part(rows), path[rows]

    guess = np.r_[unknowns.start[: len(unknowns.names)], point[len(unknowns.names) :]]
    errors, guess_errors = (
        log.spread_out(predictor.innovations(at, log, path=path, forecast=True).errors)
        for at in (point, guess)
    )
    at_rest = replace(log, t=np.zeros(len(log)))
    moves = at_rest.spread_out(
        predictor.innovations(point, at_rest, path=path, forecast=True).errors
    )
    noise = np.exp(point[unknowns.sensors])
    unexplained = _share(errors, moves, noise)
    bends = _share(_detrended(log, errors), _detrended(log, moves), noise)
    angles = problem.sensing.angle
    return Forecast(log, float(seconds), errors, guess_errors, unexplained, bends, angles)


def _share(errors: Array, moves: Array, noise: Array) -> Array:
    missed, moved = (np.nanmean(table**2, axis=0) - noise for table in (errors, moves))
    return np.where(moved > 2 * noise, np.maximum(missed, 0) / moved, np.nan)


def _detrended(log: Log, table: Array) -> Array:
    """Take from each column, window by window, the steady drift that fits it best."""
    starts, window = np.flatnonzero(log.first), np.cumsum(log.first) - 1
    ages = np.where(log.given, (log.t - log.t[starts][window])[:, None], 0)
    products, squares = (np.add.reduceat(ages * b, starts) for b in (np.nan_to_num(table), ages))
    return np.asarray(table - ages * np.nan_to_num(products / squares)[window])


def _growth_rate(predictor: Predictor, log: Log, path: Array, point: Array) -> float:
    """Return the rate, per second, at which the plant is unstable along much of a path."""
    rows = np.linspace(0, len(log) - 1, 100).astype(int)
    rates = predictor.eigenvalues(point, path[rows], log.held[rows]).real.max(axis=1)
    return float(np.quantile(rates, 0.75))
