"""How well a log determines each parameter, and which ones it cannot tell apart."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from vdp_control.arrays import Array
from vdp_control.learning.identification.likelihood import SINGULAR, Optimum, damped, inverse
from vdp_control.learning.identification.unknowns import Unknowns

Z95 = 1.96
"""Standard deviations to either end of a 95% interval."""
DETERMINED = 0.5
"""A parameter is determined if its interval reaches no further than this share of its size."""
LINKED = 0.3
"""Two undetermined parameters with a correlation beyond this can stand in for each other."""
_FLAT = 1e-4  # the information that stands for none, in units of a parameter's size


class Precision(NamedTuple):
    """For each fitted parameter, what the log says of it."""

    deviations: Array
    correlation: Array
    determined: Array
    groups: list[list[int]]
    """The undetermined ones. Those in a group can be traded against each other."""


def precision_of(optimum: Optimum, unknowns: Unknowns) -> Precision:
    """Take the larger of two variances, with the levels of noise counted as unknown too.

    One is the inverse of the information. The other, the sandwich estimate, comes from how batches
    of the log disagree, so it also holds where the noise is not white or not Gaussian.
    """
    count, size = len(unknowns.names), len(optimum.model.information)
    information, gradients = optimum.model.information, optimum.model.gradients(optimum.innovations)
    if not (np.isfinite(information).all() and np.isfinite(gradients).all()):
        information, gradients = np.zeros_like(information), np.zeros_like(gradients)
    sizes = np.maximum(abs(unknowns.values(optimum.point)), unknowns.scales)
    units = np.r_[sizes / unknowns.slopes(optimum.point), np.ones(size - count)]
    information = information * np.outer(units, units)
    least = np.r_[np.full(count, _FLAT), np.full(size - count, 0.1)]
    whole = inverse(damped(information, least))
    covariance = whole[:count, :count]
    shifts = (gradients - gradients.mean(axis=0)) * units @ whole[:, :count]
    variances = np.diag(covariance)
    deviations = np.sqrt(np.maximum(variances, (shifts**2).sum(axis=0)))
    singular = variances * np.diag(information)[:count] * SINGULAR > 0.01
    determined = (Z95 * deviations <= DETERMINED) & ~singular
    correlation = covariance / np.sqrt(np.outer(variances, variances))
    vague = ~determined
    linked = (abs(correlation) > LINKED) & np.outer(vague, vague)
    linked |= (abs(correlation) > 0.99) & (vague | vague[:, None]) & (Z95 * deviations > 0.1)
    group = connected_components(linked, directed=False)[1]
    groups = [np.flatnonzero(group == g).tolist() for g in np.unique(group[vague])]
    determined[[i for members in groups for i in members]] = False
    return Precision(deviations * sizes, correlation, determined, groups)
