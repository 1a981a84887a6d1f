"""What a fit found, and whether it can be trusted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations, compress
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.identification.forecast import MOST_ROWS, Forecast, forecast_of
from vdp_control.learning.identification.intervals import Z95, Precision, precision_of
from vdp_control.learning.identification.predictor import Predictor
from vdp_control.learning.identification.stages import Fit, excerpt
from vdp_control.learning.identification.whiteness import COLOURED, autocorrelation
from vdp_control.problem.problem import Problem
from vdp_control.recording.logs import Log

POOR = ((0.25, 0.15), (0.05, 0.4))
"""A model fails if its forecasts miss such a share of a sensor's movement, and the innovations have
such an autocorrelation, so that noise is not the cause."""
USELESS = 0.8
"""If forecasts miss this share for every sensor, a fit that determines nothing has failed."""
MOST_OUTLIERS, MOST_JUMPS = 0.2, 0.03
"""The shares of the readings, and of the rows, beyond which screening would hide a misfit."""
CORRELATED, UNCERTAIN = 0.99, 0.01
"""Two estimates with this correlation are remarked on if each is uncertain by this share."""
WRONG_NOISE = 2
"""A stated noise is remarked on if the fitted one differs by this factor."""


@dataclass(frozen=True)
class Estimate:
    """One fitted parameter. If the log does not determine it, it has only its guess."""

    guess: float
    determined: bool
    value: float | None = None
    standard_error: float | None = None
    interval: tuple[float, float] | None = None
    """The 95% confidence interval."""


@dataclass(frozen=True)
class SensorFit:
    """How the model does on one column of readings. Errors are RMS, in the reading's unit."""

    noise: float
    """The standard deviation that was found."""
    stated_noise: float | None
    outliers: int
    held_out_error: float
    held_out_error_of_guess: float


@dataclass(frozen=True)
class Identification:
    """The result of `identify`."""

    guessed: Problem
    """The problem as it was given."""
    parameters: dict[str, Estimate]
    indistinguishable: list[list[str]]
    """Groups of parameters that the log cannot tell apart."""
    correlation: Array
    """Of the estimates, in the order of `parameters`."""
    sensors: dict[str, SensorFit]
    held_out: Forecast
    rows: int
    segments: int
    """The stretches between gaps, restarts and jumps."""
    converged: bool
    failures: list[str]
    """Why the numbers should not be used, if they should not."""
    warnings: list[str]

    @property
    def ok(self) -> bool:
        """Whether the fit converged and explains the log."""
        return not self.failures

    @property
    def values(self) -> dict[str, float]:
        """The parameters that the log determines."""
        return {name: e.value for name, e in self.parameters.items() if e.value is not None}

    @property
    def problem(self) -> Problem:
        """The problem with those values."""
        return self.guessed.replace(parameters=self.values) if self.values else self.guessed

    def summary(self) -> dict[str, Any]:
        """Return the findings, ready for JSON."""
        return {
            "problem": self.guessed.name,
            "ok": self.ok,
            "converged": self.converged,
            "parameters": {name: asdict(e) for name, e in self.parameters.items()},
            "undetermined": [name for name, e in self.parameters.items() if not e.determined],
            "indistinguishable": self.indistinguishable,
            "correlation": self.correlation.tolist(),
            "sensors": {name: asdict(sensor) for name, sensor in self.sensors.items()},
            "rows": self.rows,
            "segments": self.segments,
            "forecast_seconds": self.held_out.seconds,
            "failures": self.failures,
            "warnings": self.warnings,
        }


def findings_of(
    problem: Problem,
    log: Log,
    predictor: Predictor,
    fit: Fit,
    held_out: Forecast,
    notes: Sequence[str],
) -> Identification:
    """Judge the fit of a log, which is given as it was before screening."""
    unknowns, optimum = predictor.unknowns, fit.optimum
    names, precision = unknowns.names, precision_of(fit, unknowns)
    values = unknowns.values(optimum.point)
    columns = unknowns.guesses, precision.determined, values, precision.reach
    estimates = map(_estimate, *(c.tolist() for c in columns))
    stated = {f"sensors.{name}": sensor.noise for name, sensor in problem.sensors.items()}
    sensors = {
        name: SensorFit(
            math.exp(optimum.point[unknowns.sensors][i] / 2),
            stated.get(log.labels[i]),
            int(log.given[:, i].sum() - fit.log.given[:, i].sum()),
            math.sqrt(np.nanmean(held_out.errors[:, i] ** 2)),
            math.sqrt(np.nanmean(held_out.guess_errors[:, i] ** 2)),
        )
        for i, name in enumerate(log.names)
    }
    colour = autocorrelation(fit.log, optimum.innovations)
    forecast = forecast_of(predictor, excerpt(fit.log, len(log), MOST_ROWS // 4), optimum.point)
    failures = [*_failures(log, fit, forecast, colour, precision)]
    warnings = [
        *notes,
        *_doubts(names, values, precision),
        *_remarks(log, fit, sensors, colour > COLOURED),
    ]
    return Identification(
        guessed=problem,
        parameters=dict(zip(names, estimates, strict=True)),
        indistinguishable=[[names[i] for i in g] for g in precision.groups if len(g) > 1],
        correlation=precision.correlation,
        sensors=sensors,
        held_out=held_out,
        rows=len(log),
        segments=int(fit.log.first.sum()),
        converged=optimum.converged,
        failures=failures,
        warnings=warnings,
    )


def _estimate(guess: float, determined: bool, value: float, reach: list[float]) -> Estimate:
    """Round a value to six digits, or to more where its uncertainty needs them."""
    if not determined:
        return Estimate(guess, False)
    digits = 4 + int(math.log10(max(abs(value) / min(reach), 100)))
    value = float(f"{value:.{digits}g}")
    return Estimate(guess, True, value, max(reach) / Z95, (value - reach[0], value + reach[1]))


def _failures(
    log: Log, fit: Fit, forecast: Forecast, colour: Array, precision: Precision
) -> Iterator[str]:
    if math.isinf(fit.optimum.innovations.cost):
        yield "the model's predictions are not finite; check the guesses, and the log's units"
        return
    if not fit.optimum.converged:
        yield "the fit did not converge; give closer guesses, or fit fewer parameters"
    advice = "check the equations, the other parameters, and the log's units, signs and timing"
    missed, bends = forecast.unexplained, forecast.unexplained_bends
    missed = np.where(bends > POOR[0][0], np.fmax(missed, bends), missed)
    poor = np.any([(missed > share) & (colour > pattern) for share, pattern in POOR], axis=0)
    if np.isnan(missed).all():
        if fit.looseness > 0.9 or (colour > COLOURED).any():
            yield f"the model finds only noise in the readings; log the plant moving, and {advice}"
    elif poor.any() or (np.nanmin(missed) > USELESS and not precision.determined.any()):
        worst = int(np.nanargmax(np.where(poor | ~poor.any(), missed, 0)))
        yield (
            f"the model explains the log badly: over {forecast.seconds:.3g} s it misses "
            f"{min(missed[worst], 1):.0%} of the movement of {log.names[worst]}; {advice}"
        )
    outliers, jumps = log.count - fit.log.count, int(fit.log.first.sum() - log.first.sum())
    if outliers > MOST_OUTLIERS * log.count or jumps > max(MOST_JUMPS * len(log), 2):
        yield f"the model takes {outliers:,} readings as outliers and {jumps:,} as jumps; {advice}"


def _doubts(names: Sequence[str], values: Array, precision: Precision) -> Iterator[str]:
    for group in precision.groups:
        listed = ", ".join(names[i] for i in group)
        if len(group) > 1:
            yield (
                f"the log cannot tell {listed} apart, so they keep their guesses; measure one of "
                "them another way and fit the rest, or log a richer motion"
            )
        else:
            yield f"the log does not determine {listed}, so it keeps its guess"
    loose = precision.determined & (precision.deviations > UNCERTAIN * abs(values))
    for i, j in combinations(np.flatnonzero(loose).tolist(), 2):
        if abs(correlation := precision.correlation[i, j]) > CORRELATED:
            yield (
                f"the log barely tells {names[i]} and {names[j]} apart (correlation "
                f"{correlation:.4f}), so do not change one without the other"
            )


def _remarks(log: Log, fit: Fit, sensors: dict[str, SensorFit], coloured: Array) -> Iterator[str]:
    if coloured.any():
        yield (
            f"the errors in {', '.join(compress(log.names, coloured))} are not white noise: the "
            "model misses something, such as a delay or friction, so the numbers may be further "
            "off than their intervals say"
        )
    if jumps := int(fit.log.first.sum() - log.first.sum()):
        yield f"the state is found anew after {jumps:,} jumps that the model does not explain"
    for name, sensor in sensors.items():
        found, stated = sensor.noise, sensor.stated_noise
        if stated and not coloured.any() and max(found / stated, stated / found) > WRONG_NOISE:
            yield f"the noise of {name} is {found:.2g} in the log, not {stated:g}"
