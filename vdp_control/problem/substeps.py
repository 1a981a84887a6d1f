"""Whether a problem has enough substeps for RK4 to follow its plant through a whole step.

Two comparisons are made at sampled states and inputs. One takes the step again in substeps of half
the size. The other holds RK4 against the exact solution of the linearised plant, mode by mode: it
sees an oscillation that both sizes damp away, and a small loss a step that hides slow growth.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.problem import Problem
from vdp_control.problem.schema import MAX_SUBSTEPS

TOLERANCE = 0.02
"""The largest integration error in a step, as a share of a state's range."""
GROWTH_TOLERANCE = 0.1
"""The share of an unstable mode's growth rate that the integration may lose."""
LEAST_GROWTH = 1e-6
"""A mode that grows by less than this share in a step counts as neutral."""
OUTLIERS = 0.05
"""The share of samples that may fail, as those that cross a jump in the dynamics do."""
WORK, OVERHEAD, FEWEST_FOLLOWED = 40_000, 30, 8
"""Substeps are followed up to this many symbols in all, each counting `OVERHEAD` beyond its
formulas. That bounds the time of the check; the modes answer for the rest of a longer step."""
LINEARISED_STATES = 640
"""The number of samples at which the plant is linearised, times its states, is at most this."""


@np.errstate(all="ignore")
def too_few_substeps(problem: Problem, x: Array, u: Array, s: Array) -> str | None:
    """Say what goes wrong in a step from each row of x, u and s, and the fix, or return None."""
    few = LINEARISED_STATES // problem.nx
    exponents = problem.step * _eigenvalues(problem, x[:few], u[:few], s[:few])

    def symptom(substeps: int) -> str | None:
        integrated = _amplification(exponents / substeps)
        if _typical(_lost_growth(exponents, integrated, substeps)) > GROWTH_TOLERANCE:
            return "the integration then damps a mode that grows in the plant"
        if (
            _typical(_oscillation_error(exponents, integrated, substeps)) > TOLERANCE
            or _typical(_step_error(problem, x, u, s, substeps)) > TOLERANCE
        ):
            return f"a step is then wrong by over {TOLERANCE:.0%} of a state's range"
        return None

    substeps = problem.substeps
    if not (found := symptom(substeps)):
        return None
    while substeps < MAX_SUBSTEPS:
        substeps = min(2 * substeps, MAX_SUBSTEPS)
        if not symptom(substeps):
            return (
                f"substeps: {problem.substeps} is too few for this plant, as {found}; "
                f"write `substeps: {substeps}`"
            )
    return (
        f"substeps: even the limit of {MAX_SUBSTEPS} is too few for this plant; "
        "shorten `step`, or replace its fastest dynamics by their steady state"
    )


def _typical(errors: Array) -> float:
    """Return the largest error of the samples, less the outliers."""
    return float(np.quantile(errors, 1 - OUTLIERS, method="lower"))


def _step_error(problem: Problem, x: Array, u: Array, s: Array, substeps: int) -> Array:
    """Estimate each sample's relative error in a step, by taking each substep in two halves too."""
    formulas = [*problem.definitions.values(), *problem.dynamics.values()]
    affordable = WORK // (OVERHEAD + sum(len(formula.program) for formula in formulas))
    h = problem.step / substeps
    span = np.ptp(problem.x_range, axis=1)
    coarse, fine, error = x, x, np.full(len(x), np.inf)
    for _ in range(min(substeps, max(affordable, FEWEST_FOLLOWED))):
        coarse = problem.substep(coarse, u, h, s)
        fine = problem.substep(problem.substep(fine, u, h / 2, s), u, h / 2, s)
        gap = np.max(abs(coarse - fine) / np.maximum(span, abs(fine - x)), axis=1)
        if np.isnan(gap).all():
            break
        # A path that overflows, or leaves the formulas' domain, keeps its last error.
        error = np.where(np.isnan(gap), error, gap)
    return error


def _eigenvalues(problem: Problem, x: Array, u: Array, s: Array) -> Array:
    """Return the eigenvalues (n, nx) of dx'/dx, per second, by central differences."""
    span = np.ptp(problem.x_range, axis=1)
    nudges = np.diag(1e-6 * span)
    points = np.stack([x[:, None] + nudges, x[:, None] - nudges])  # (2, n, nudged state, nx)
    rates = problem.derivative(np.moveaxis(points, -1, 0), u.T[..., None], signals=s.T[..., None])
    above, below = np.stack([np.broadcast_to(rate, points.shape[:-1]) for rate in rates], axis=-1)
    distance = np.diagonal(points[0] - points[1], axis1=1, axis2=2)
    jacobians = (above - below) / distance[..., None]
    return np.linalg.eigvals(np.where(np.isfinite(jacobians), jacobians, 0)).astype(complex)


def _amplification(exponents: Array) -> Array:
    """Return the factor by which one RK4 step multiplies a mode, in place of exp(exponent)."""
    return np.asarray(rk4(lambda y: exponents * y, np.ones_like(exponents), 1.0))


def _lost_growth(exponents: Array, amplification: Array, substeps: int) -> Array:
    """Return for each sample the largest share of an unstable mode's growth rate that is lost.

    Growth beyond a factor of e in a step is plain to see, and is left to the step's error.
    """
    exact = np.minimum(exponents.real, 1)
    lost = 1 - substeps * np.log(abs(amplification)) / exact
    return np.asarray(np.where(exact > LEAST_GROWTH, lost, 0).max(axis=1))


def _oscillation_error(exponents: Array, amplification: Array, substeps: int) -> Array:
    """Return for each sample the largest error in a step of an oscillation that fills the range."""
    growth = np.maximum(exponents.real, 0)  # the error is relative to the amplitude reached
    integrated = np.exp(substeps * np.log(amplification) - growth)
    error = np.nan_to_num(abs(integrated - np.exp(exponents - growth)) / 2, nan=np.inf)
    return np.asarray(np.where(abs(exponents.imag) > 1, error, 0).max(axis=1))
