"""The course of a fit: an excerpt first, then the whole log, each screened and fitted in turn."""

from typing import NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.identification.likelihood import Optimum, maximise
from vdp_control.learning.identification.predictor import Predictor
from vdp_control.learning.identification.screening import screened
from vdp_control.recording.logs import Log

HELD_OUT = 0.2
"""The share of the readings, at the end, that the first fit does not see."""
EXCERPT, WINDOWS = 2000, 5
"""The first fit takes up to so many rows with readings, in so many windows."""
SCREENINGS, HALVINGS = 4, 6
"""How often at most a stage screens the log, and halves the step of the integration."""


class Fit(NamedTuple):
    """An optimum, and the log as it was screened for it."""

    optimum: Optimum
    log: Log


def first_held_out(log: Log) -> int:
    """Return the row at which the held-out part begins."""
    return int(np.searchsorted(np.cumsum(log.given.sum(axis=1)), (1 - HELD_OUT) * log.count))


def excerpt(log: Log, stop: int) -> Log:
    """Return the rows before `stop` or, if those are many, windows in which much happens."""
    read = np.flatnonzero(log.given[:stop].any(axis=1))
    if len(read) <= EXCERPT:
        return log.part(np.arange(stop))
    table = np.hstack([log.held, log.readings])
    spread = np.nanstd(table, axis=0)

    def activity(window: Array) -> float:
        return float(np.nansum(np.minimum(np.nanstd(table[window], axis=0) / spread, 1)))

    rows = []
    for share in np.array_split(read, WINDOWS):
        windows = np.array_split(share, len(read) // EXCERPT)
        chosen = max(windows, key=activity)
        rows.append(np.arange(chosen[0], chosen[-1] + 1))
    return log.part(np.concatenate(rows))


def fit_log(predictor: Predictor, log: Log, point: Array) -> Fit:
    """Screen and fit in turn until the screening stays the same.

    The step of the integration is halved for as long as that explains the log better.
    """
    fit, halvings = None, 0
    for _ in range(SCREENINGS):
        clean = screened(predictor, log, point)
        if fit and _alike(clean, fit.log):
            break
        fit = Fit(maximise(predictor, clean, point), clean)
        while halvings < HALVINGS and _refine(predictor, fit):
            fit, halvings = Fit(maximise(predictor, clean, fit.optimum.point), clean), halvings + 1
        point = fit.optimum.point
    assert fit is not None
    return fit


def _alike(a: Log, b: Log) -> bool:
    return bool((a.given != b.given).sum() <= 1e-4 * a.count and (a.first == b.first).all())


def _refine(predictor: Predictor, fit: Fit) -> bool:
    """Halve the step of the integration if that is the more likely, and say whether it is."""
    longest, cost = predictor.longest, fit.optimum.innovations.cost
    predictor.longest = min(longest, float(np.quantile(fit.log.waits, 0.9))) / 2
    if predictor.longest > 0:
        finer = predictor.innovations(fit.optimum.point, fit.log).cost
        if finer < cost - 1 or np.isinf(cost):
            return True
    predictor.longest = longest
    return False
