"""The course of a fit: an excerpt first, then the whole log, each screened and fitted in turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.identification.integration import (
    Alternative,
    alternatives,
    better_step,
    stabilise,
)
from vdp_control.learning.identification.likelihood import Optimum, maximise
from vdp_control.learning.identification.predictor import Predictor
from vdp_control.learning.identification.screening import screened
from vdp_control.learning.identification.whiteness import COLOURED, autocorrelation
from vdp_control.recording.logs import Log

HELD_OUT = 0.2
"""The share of the readings, at the end, that the first fit does not see."""
EXCERPT, WINDOWS = 2000, 5
"""The first fit takes up to so many rows with readings, in so many windows."""
LONG, MOST_WORK = 20_000, 3e7
"""The rows of a long log, and the rows times unknowns times states squared of a very costly one."""
SCREENINGS = 6
"""How often at most a stage screens the log, and changes the step of the integration."""
LOOSE = 0.2
"""The `Fit.looseness` at which an optimum may be only a local one."""
OTHER_STARTS = 24
"""Divided by the number of states: the further searches after one that is in doubt."""
_STEPS_A_START = 10_000  # of integration, beyond which there are fewer


class Fit(NamedTuple):
    """An optimum, and the log as it was screened for it."""

    optimum: Optimum
    log: Log
    alternatives: Sequence[Alternative] = ()
    """Other steps of the integration."""

    @property
    def looseness(self) -> float:
        """The spread of the innovations over that of the readings, for the best sensor."""
        errors = self.log.spread_out(self.optimum.innovations.errors)
        shares = np.nanstd(errors, axis=0) / np.nanstd(self.log.readings, axis=0)
        return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).min())

    @property
    def is_coloured(self) -> bool:
        """Whether the innovations of any sensor have a pattern."""
        return bool((autocorrelation(self.log, self.optimum.innovations) > COLOURED).any())


def first_held_out(log: Log) -> int:
    """Return the row at which the held-out part begins."""
    return int(np.searchsorted(np.cumsum(log.given.sum(axis=1)), (1 - HELD_OUT) * log.count))


def excerpt(log: Log, stop: int, most: int = EXCERPT) -> Log:
    """Return the rows before `stop` or, if those are many, windows in which much happens."""
    read = np.flatnonzero(log.given[:stop].any(axis=1))
    if len(read) <= most:
        return log.part(np.arange(stop))
    table = np.hstack([log.held, log.readings])
    spread = np.nanstd(table[read[:: 1 + len(read) // most]], axis=0)

    def activity(window: Array) -> float:
        sample = table[window[:: 1 + len(window) // 100]]
        return float(np.nansum(np.minimum(np.nanstd(sample, axis=0) / spread, 1)))

    rows = []
    for share in np.array_split(read, WINDOWS):
        windows = np.array_split(share, len(read) // most)
        chosen = max(windows[:: 1 + len(windows) // 16], key=activity)
        rows.append(np.arange(chosen[0], chosen[-1] + 1))
    return log.part(np.concatenate(rows))


def first_fit(predictor: Predictor, log: Log) -> Fit:
    """Fit from the guesses and, if that may be only a local optimum, from points around them."""
    unknowns, rng = predictor.unknowns, np.random.default_rng(0)
    fit, count = fit_log(predictor, log, unknowns.start), len(unknowns.names)
    steps = max(np.ceil(log.waits.clip(0) / predictor.longest).sum() / _STEPS_A_START, 1)
    for attempt in range(max(int(OTHER_STARTS / predictor.plant.size / steps), 1)):
        if fit.optimum.converged and not (fit.is_coloured or fit.looseness > LOOSE):
            break
        start, longest = unknowns.start.copy(), predictor.longest
        start[:count] += rng.choice([-1, 1], count) * rng.uniform(0.3, 1.2, count)
        start[unknowns.sensors] -= 4 * (attempt % 2 == 0)
        stabilise(predictor, fit.log, start)
        other = maximise(predictor, fit.log, start)
        if other.innovations.cost < fit.optimum.innovations.cost - 2:
            fit = fit_log(predictor, log, other.point)
        else:
            predictor.longest = longest
    return fit


def final_fit(predictor: Predictor, log: Log, first: Optimum) -> Fit:
    """Fit a whole log, from the fit of an excerpt.

    In a long log the variances keep the excerpt's ratios, unless the innovations speak against it.
    """
    point = first.point
    if len(log) <= LONG or not first.converged:
        return fit_log(predictor, log, point)
    fit = fit_log(predictor, log, point, tied=True)
    found = fit.optimum.innovations
    misfit = abs(np.log(np.nanmean(fit.log.spread_out(found.errors**2 / found.variances), axis=0)))
    work = len(log) * len(point) * predictor.plant.size**2
    if work > MOST_WORK:
        is_settled = not (misfit > np.log(2)).any()
    else:
        is_settled = not ((misfit > 0.2) | (autocorrelation(fit.log, found) > 0.02)).any()
    return fit if is_settled else fit_log(predictor, log, fit.optimum.point)


def fit_log(predictor: Predictor, log: Log, point: Array, *, tied: bool = False) -> Fit:
    """Screen and fit in turn, until the screening or the fit stays the same."""
    fit = None
    stabilise(predictor, log, point)
    for _ in range(SCREENINGS):
        clean = screened(predictor, log, point)
        if fit and _alike(clean, fit.log):
            break
        optimum = maximise(predictor, clean, point, tied=tied)
        gained, others = optimum.gained, [*alternatives(predictor, clean, optimum)]
        for _ in range(SCREENINGS):
            if not (seconds := better_step(predictor, others)):
                break
            predictor.longest = seconds
            optimum = maximise(predictor, clean, optimum.point, tied=tied)
            others = [*alternatives(predictor, clean, optimum)]
        fit, point = Fit(optimum, clean, others), optimum.point
        if gained < 0.005 * clean.count:
            break
    assert fit is not None
    return fit


def input_shift(predictor: Predictor, log: Log, fit: Fit) -> int:
    """Return 1 or -1 if a log's inputs seem to act a row later or earlier than it says, or else 0.

    They do if a `fit` of it leaves a pattern, and one with the inputs moved leaves none.
    """
    for shift in (1, -1) if fit.is_coloured else ():
        held, nu = log.held.copy(), predictor.plant.problem.nu
        held[:, :nu] = held[np.clip(np.arange(len(log)) - shift, 0, len(log) - 1), :nu]
        moved = screened(predictor, replace(log, held=held), fit.optimum.point)
        if not Fit(maximise(predictor, moved, fit.optimum.point), moved).is_coloured:
            return shift
    return 0


def _alike(a: Log, b: Log) -> bool:
    return bool((a.given != b.given).sum() <= 1e-4 * a.count and (a.first == b.first).all())
