"""The look that all figures share. It leaves matplotlib's global settings alone."""

import io
import math
from typing import TypeVar

import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED, GREEN, PINK, ORANGE, _ = COLOURS
GREY = "#777777"

_AnyFigure = TypeVar("_AnyFigure", bound=matplotlib.figure.Figure)


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows as a cell's result. pyplot never sees it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def blank(*, height: float, width: float = 10.0) -> Figure:
    """Make a figure with no panels yet, of a size in inches."""
    return Figure(figsize=(width, height), layout="constrained")


def add_panels(
    figure: matplotlib.figure.FigureBase, count: int = 1, *, columns: int = 1
) -> list[Axes]:
    """Fill a figure, or a part of one, with `count` panels, row by row."""
    columns = min(columns, count)
    grid = figure.add_gridspec(math.ceil(count / columns), columns)
    axes = [figure.add_subplot(grid[index]) for index in range(count)]
    for ax in axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#e8e8e8")
        ax.set_axisbelow(True)
    return axes


def panels(
    count: int = 1, *, columns: int = 1, height: float = 3.0, width: float = 10.0
) -> tuple[Figure, list[Axes]]:
    """Make a figure of `count` panels, row by row. `height` is one row's, in inches."""
    figure = blank(height=height * math.ceil(count / columns), width=width)
    return figure, add_panels(figure, count, columns=columns)


def legend(figure: _AnyFigure) -> _AnyFigure:
    """Put one legend for all panels above them, and return the figure."""
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(handles=[*entries.values()], loc="outside upper center", ncols=7, frameon=False)
    return figure
