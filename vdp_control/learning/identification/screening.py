"""Finding what no noise explains: readings that are outliers, and jumps of the plant itself."""

from dataclasses import replace

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.identification.log_filter import LONGEST_BURST
from vdp_control.learning.identification.predictor import Innovations, Predictor
from vdp_control.recording.logs import Log

GATE, JUMP = 4.5, 6
"""Standard deviations of an innovation: that of an outlier, and that with which a jump begins."""
NARROWEST = 0.3
"""Outliers inflate the fitted noise, so the gate follows most innovations, down to this share."""
_ROUNDS = 5


def screened(predictor: Predictor, log: Log, point: Array) -> Log:
    """Return the log without its outliers, and with a new segment at each jump.

    Only a short burst, after which the readings agree with the filter again, is left out. Any
    longer disagreement stays in the fit: it may be all that the log says about a parameter.
    """
    for _ in range(_ROUNDS):  # an outlier among a new segment's first readings can wreck it too
        before, log = log, _screened_once(predictor, log, point)
        if (log.first == before.first).all() or predictor.innovations(point, log).cost < np.inf:
            break
    return log


def _screened_once(predictor: Predictor, log: Log, point: Array) -> Log:
    gates = np.full(len(log.labels), GATE)
    found = predictor.innovations(point, log, gates=gates)
    typical = [np.quantile(z, 0.7) / 1.036 if len(z) else 1 for *_, z in _by_sensor(log, found)]
    if (abs(np.log(scales := np.clip(typical, NARROWEST, 1e6))) > 0.1).any():
        gates = gates * scales
        found = predictor.innovations(point, log, gates=gates)
    readings, first = log.readings.copy(), log.first.copy()
    for sensor, (rows, errors, z) in enumerate(_by_sensor(log, found)):
        edges = np.flatnonzero(np.diff(z > gates[sensor], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            returns = stop == len(rows) or errors[stop] < 0.7 * errors[start:stop].min()
            if stop - start <= LONGEST_BURST and returns:
                readings[rows[start:stop], sensor] = np.nan
            elif z[start:stop].max() > JUMP:
                first[rows[start]] = True
    return replace(log, readings=readings, first=first)


def _by_sensor(log: Log, found: Innovations) -> list[tuple[Array, Array, Array]]:
    """Return each sensor's scored rows, and its innovations' sizes: plain, and in deviations."""
    errors = np.nan_to_num(abs(found.errors), nan=1e300, posinf=1e300)
    z = np.nan_to_num(errors / np.sqrt(found.variances), nan=1e300, posinf=1e300)
    tables = log.spread_out(errors), log.spread_out(np.where(found.scored, z, np.nan))
    rows = [np.flatnonzero(~np.isnan(column)) for column in tables[1].T]
    return [(at, tables[0][at, i], tables[1][at, i]) for i, at in enumerate(rows)]
