"""How well a log determines each parameter, and which ones it cannot tell apart."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from vdp_control.arrays import Array
from vdp_control.learning.identification.integration import RULED_OUT
from vdp_control.learning.identification.likelihood import inverse
from vdp_control.learning.identification.stages import Fit
from vdp_control.learning.identification.unknowns import Unknowns

Z95, Z95_ONE_SIDE = 1.96, 1.645
"""Standard deviations to either end of a 95% interval, and to the end of a one-sided one."""
DETERMINED = 0.5
"""A parameter is determined if its interval reaches no further than this share of its size."""
LINKED = 0.3
"""Two undetermined parameters with a correlation beyond this can stand in for each other."""
_FLAT = 1e-4  # the information that stands for none, in units of a parameter's size


class Precision(NamedTuple):
    """For each fitted parameter, what the log says of it."""

    deviations: Array
    reach: Array
    """(parameters, 2): how far the 95% interval extends below and above the estimate."""
    correlation: Array
    determined: Array
    groups: list[list[int]]
    """The undetermined ones. Those in a group can be traded against each other."""


def precision_of(fit: Fit, unknowns: Unknowns) -> Precision:
    """Take the larger of two variances, with the levels of noise counted as unknown too.

    One is the inverse of the information. The other, the sandwich estimate, comes from how batches
    of the log disagree, so it also holds where the noise is not white or not Gaussian. An
    interval also takes in the result of any other step of the integration that the log allows.
    """
    optimum, model = fit.optimum, fit.optimum.model
    count, size = len(unknowns.names), len(model.information)
    sizes = np.maximum(abs(unknowns.values(optimum.point)), unknowns.scales)
    units = np.r_[sizes / unknowns.slopes(optimum.point), np.ones(size - count)]
    least = np.where(model.is_parameter, _FLAT, 0.1)
    information = model.damped(least / units**2) * np.outer(units, units)
    gradients = model.gradients(optimum.innovations)
    if not (np.isfinite(information).all() and np.isfinite(gradients).all()):
        information, gradients = np.diag(least), np.zeros_like(gradients)
    whole = inverse(information)
    covariance = whole[:count, :count]
    shifts = (gradients - gradients.mean(axis=0)) * units @ whole[:, :count]
    variances = np.diag(covariance)
    deviations = np.sqrt(np.maximum(variances, (shifts**2).sum(axis=0)))
    deviations *= np.sqrt(fit.log.count / max(fit.log.count - size, 1))
    singular = variances * np.diag(information)[:count] * model.singular > 0.01
    determined = (Z95 * deviations <= DETERMINED) & ~singular
    correlation = covariance / np.sqrt(np.outer(variances, variances))
    vague = ~determined
    linked = (abs(correlation) > LINKED) & np.outer(vague, vague)
    linked |= (abs(correlation) > 0.99) & (vague | vague[:, None]) & (Z95 * deviations > 0.1)
    group = connected_components(linked, directed=False)[1]
    groups = [np.flatnonzero(group == g).tolist() for g in np.unique(group[vague])]
    determined[[i for members in groups for i in members]] = False
    reach = np.outer(deviations * sizes, [Z95, Z95])
    for other in fit.alternatives:
        if other.gain > -RULED_OUT:
            moves = np.outer(other.move[:count] * unknowns.slopes(optimum.point), [-1, 1])
            reach = np.maximum(reach, moves + Z95_ONE_SIDE * (deviations * sizes)[:, None])
    return Precision(reach.max(axis=1) / Z95, reach, correlation, determined, groups)
