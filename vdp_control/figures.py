"""The look that all figures share. It leaves matplotlib's global settings alone."""

import math

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED, GREEN, _, ORANGE, _ = COLOURS
GREY = "#777777"


def panels(
    count: int = 1, *, columns: int = 1, height: float = 3.0, width: float = 10.0
) -> tuple[Figure, list[Axes]]:
    """Make a figure of `count` panels, row by row. `height` is one row's, in inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for ax in axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#e8e8e8")
        ax.set_axisbelow(True)
    return figure, axes


def legend(figure: Figure) -> Figure:
    """Put one legend for all panels above them, and return the figure."""
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(handles=[*entries.values()], loc="outside upper center", ncols=6, frameon=False)
    return figure
