"""One self-contained HTML page, from sections of text, tables and figures."""

import base64
import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from matplotlib.figure import Figure

from vdp_control.reading.files import write_atomically


@dataclass(frozen=True)
class Table:
    """Rows of cells under headers. Floats get four significant digits, and None a dash."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Chapter:
    """A heading over paragraphs, tables and figures. Text is shown as typed, never as markup."""

    title: str
    blocks: Sequence[str | Table | Figure]


def write_page(path: str | os.PathLike[str], title: str, sections: Iterable[Chapter]) -> None:
    """Write a page that needs no other file, no script and no network."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("vdp_control.report", "."), autoescape=True, trim_blocks=True
    )
    environment.filters |= {"cell": format_cell, "png": _embedded}
    environment.tests["table"] = lambda block: isinstance(block, Table)
    page = environment.get_template("page.html").render(title=title, sections=list(sections))
    write_atomically(path, page)


def format_cell(value: Any) -> str:
    """Word one cell of a table."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=120)
    return base64.b64encode(image.getvalue()).decode()
