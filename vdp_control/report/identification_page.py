"""The page of a fit: its parameters, and its forecasts against a held-out part of the log."""

import os

import numpy as np

from vdp_control.arrays import Array
from vdp_control.figures import BLUE, GREY, ORANGE, Figure, legend, panels
from vdp_control.learning.identification.findings import Estimate, Identification
from vdp_control.learning.identification.stages import HELD_OUT
from vdp_control.report.page import Chapter, Table, write_page

MOST_WINDOWS, MOST_ROWS, MOST_PANELS = 12, 5000, 16


def write_identification_page(path: str | os.PathLike[str], found: Identification) -> None:
    """Write the findings and the plot, whether or not the fit succeeded."""
    names = list(found.parameters)
    rows = [[name, *row] for name, row in zip(names, found.correlation.tolist(), strict=True)]
    method = (
        f"The last {HELD_OUT:.0%} of the readings were held out of a first fit. Each line is that "
        f"model simulated for {found.held_out.seconds:.3g} s with the logged inputs alone, from "
        "the state as it was estimated at the line's start. The parameters above were then refined "
        "on the whole log."
    )
    chapters = [
        summary_chapter(found),
        Chapter("Prediction of the held-out part", [method, *_figures(found)]),
        *[Chapter("Correlation of the estimates", [Table(["", *names], rows)])] * (len(names) > 1),
    ]
    write_page(path, f"{found.guessed.name}: fit of {', '.join(names)}", chapters)


def summary_chapter(found: Identification) -> Chapter:
    """Return the verdict and the tables, which the terminal shows too."""
    parameters = [[name, f"{e.guess:.6g}", *_cells(e)] for name, e in found.parameters.items()]
    sensors = [
        [name, s.noise, s.outliers, s.held_out_error, s.held_out_error_of_guess]
        for name, s in found.sensors.items()
    ]
    ahead = f"Held-out RMS error, up to {found.held_out.seconds:.3g} s ahead"
    segments = "1 segment" if found.segments == 1 else f"{found.segments:,} segments"
    return Chapter(
        "Summary",
        [
            *(f"Failed: {failure}." for failure in found.failures),
            f"{found.rows:,} rows in {segments}." + " Do not use these numbers." * (not found.ok),
            Table(["Parameter", "Guess", "Fitted", "Standard error", "95% interval"], parameters),
            Table(["Reading", "Noise", "Outliers", ahead, "With the guesses"], sensors),
            *(f"Warning: {warning}." for warning in found.warnings),
        ],
    )


def _cells(estimate: Estimate) -> list[str | None]:
    """Word an estimate with as many digits as its uncertainty makes meaningful."""
    if not (estimate.interval and estimate.standard_error):
        return ["not determined", None, None]
    size = max(map(abs, estimate.interval)) / estimate.standard_error
    value, low, high = (
        f"{x:.{3 + int(np.log10(size))}g}" for x in (estimate.value, *estimate.interval)
    )
    return [value, f"{estimate.standard_error:.2g}", f"{low} to {high}"]


def _figures(found: Identification) -> list[Figure]:
    """Draw each reading with its forecasts and their errors, then the inputs, for some windows."""
    forecast, inputs = found.held_out, found.guessed.input_names
    log = forecast.log
    shown = min(int((np.cumsum(log.first) <= MOST_WINDOWS).sum()), MOST_ROWS)
    if shown < 2:
        return []
    steps = np.diff(log.t[:shown], prepend=log.t[0])
    usual = np.median(abs(steps))
    t = np.cumsum(np.where((steps < 0) | (steps > forecast.seconds + usual), usual, steps))
    window = np.cumsum(log.first[:shown])
    names, inputs = log.names[:MOST_PANELS], inputs[:MOST_PANELS]
    figure, axes = panels(2 * len(names) + len(inputs), columns=2, height=1.7)
    for i, name in enumerate(names):
        rows, (left, right) = np.flatnonzero(log.given[:shown, i]), axes[2 * i : 2 * i + 2]
        read, breaks = log.readings[rows, i], np.flatnonzero(np.diff(window[rows])) + 1
        if forecast.angles[i]:
            read = np.unwrap(read)
        left.plot(t[rows], read, ".", color=GREY, markersize=4, label="logged")
        for errors, colour, label in [
            (forecast.guess_errors[rows, i], ORANGE, "predicted with the guesses"),
            (forecast.errors[rows, i], BLUE, "predicted with the fit"),
        ]:
            for ax, values in [(left, read - errors), (right, errors)]:
                line = (np.insert(part, breaks, np.nan) for part in (t[rows], values))
                ax.plot(*line, color=colour, linewidth=1, label=label)
        left.set_ylim(_around(read, 0.25))
        right.set_ylim(_around(forecast.errors[rows, i], 1))
        left.set_ylabel(name, parse_math=False)
        right.set_ylabel("error")
    for i, (name, ax) in enumerate(zip(inputs, axes[2 * len(names) :], strict=True)):
        ax.plot(t, log.held[:shown, i], color=GREY, linewidth=1, drawstyle="steps-post")
        ax.set_ylabel(f"{name} (input)", parse_math=False)
    for ax in axes:
        ax.set_xlim(0, t[-1] or 1)
    figure.supxlabel("Seconds into the held-out part, with gaps closed", fontsize="medium")
    return [legend(figure)]


def _around(values: Array, share: float) -> tuple[float, float]:
    """Return limits that show some values and a margin, however far another line strays."""
    values = values[abs(values) < 1e100]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    margin = share * (high - low) or 1.0
    return low - margin, high + margin
