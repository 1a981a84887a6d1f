"""Whether what a model leaves unexplained is white noise, as it is for the right model."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.identification.predictor import Innovations
from vdp_control.recording.logs import Log

COLOURED = 0.1
"""An autocorrelation of innovations beyond this shows that the model misses something."""
LAGS, BEYOND_CHANCE = 10, 4
"""The readings over which it is looked for, and the standard errors at which it counts."""


def autocorrelation(log: Log, found: Innovations) -> Array:
    """Return each sensor's strongest autocorrelation of innovations, or 0 if chance explains it.

    Innovations that are far below the least noise that a fit allows, as in an exact log, give 0.
    """
    table = log.spread_out(np.where(found.scored, found.errors / np.sqrt(found.variances), np.nan))
    strongest = []
    for column in table.T:
        z = column[~np.isnan(column)]
        largest = max(abs(z[lag:] @ z[:-lag]) for lag in range(1, LAGS + 1)) / max(z @ z, len(z), 1)
        strongest.append(largest if largest * np.sqrt(len(z)) > BEYOND_CHANCE else 0.0)
    return np.array(strongest)
