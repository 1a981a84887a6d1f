"""The page of a fit: its parameters, and its forecasts against a held-out part of the log."""

import os

import numpy as np

from vdp_control.arrays import Array
from vdp_control.figures import BLUE, GREY, ORANGE, Figure, legend, panels
from vdp_control.learning.identification.findings import Estimate, Identification
from vdp_control.learning.identification.stages import HELD_OUT
from vdp_control.report.page import Chapter, Table, write_page

MOST_WINDOWS, MOST_ROWS, MOST_PANELS = 20, 5000, 24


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
    if estimate.interval is None:
        return ["not determined", None, None]
    interval = "{:.6g} to {:.6g}".format(*estimate.interval)
    return [f"{estimate.value:.6g}", f"{estimate.standard_error:.2g}", interval]


def _figures(found: Identification) -> list[Figure]:
    """Draw each reading with its forecasts, and the inputs, for the first windows."""
    forecast, inputs = found.held_out, found.guessed.input_names
    log = forecast.log
    shown = min(int((np.cumsum(log.first) <= MOST_WINDOWS).sum()), MOST_ROWS)
    if shown < 2:
        return []
    steps = np.diff(log.t[:shown], prepend=log.t[0])
    usual = np.median(abs(steps))
    t = np.cumsum(np.where((steps < 0) | (steps > forecast.seconds + usual), usual, steps))
    window = np.cumsum(log.first[:shown])
    names = log.names[:MOST_PANELS]
    count = len(names) + min(len(inputs), MOST_PANELS)
    figure, axes = panels(count, columns=1 if count <= 5 else 2, height=1.8)
    for i, (name, ax) in enumerate(zip(names, axes, strict=False)):
        rows = np.flatnonzero(log.given[:shown, i])
        read, breaks = log.readings[rows, i], np.flatnonzero(np.diff(window[rows])) + 1
        if forecast.angles[i]:
            read = np.unwrap(read)
        ax.plot(t[rows], read, ".", color=GREY, markersize=3, label="logged")
        for errors, colour, width, label in [
            (forecast.guess_errors, ORANGE, 0.9, "predicted with the guesses"),
            (forecast.errors, BLUE, 1.4, "predicted with the fit"),
        ]:
            line = (np.insert(part, breaks, np.nan) for part in (t[rows], read - errors[rows, i]))
            ax.plot(*line, color=colour, linewidth=width, label=label)
        ax.set_ylim(_around(read))
        ax.set_ylabel(name, parse_math=False)
    for i, (name, ax) in enumerate(zip(inputs, axes[len(names) :], strict=False)):
        ax.plot(t, log.held[:shown, i], color=GREY, linewidth=0.9, drawstyle="steps-post")
        ax.set_ylabel(f"{name} (input)", parse_math=False)
    for ax in axes:
        ax.set_xlim(0, t[-1] or 1)
    axes[-1].set_xlabel("Seconds into the held-out part, with gaps closed")
    return [legend(figure)]


def _around(values: Array) -> tuple[float, float]:
    """Return limits that show the readings, however far a forecast strays."""
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    margin = 0.25 * (high - low) or 1.0
    return low - margin, high + margin
