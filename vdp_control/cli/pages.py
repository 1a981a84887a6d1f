"""For the verbs that write a report: its option, and its sections as plain text."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vdp_control.reading.files import check_writable

if TYPE_CHECKING:
    from vdp_control.report.page import Chapter


def report_option(default: str | None) -> Callable[[Any], Any]:
    """Return the option `-o, --report`. It refuses a name that could be one of the inputs."""

    def check(ctx: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in {".html", ".htm"}:
            raise click.BadParameter(f"give a name that ends in .html, not {path}")
        if path:
            check_writable(path)
        return path

    kind = click.Path(dir_okay=False, path_type=Path)
    text = "Where the HTML report goes."
    return click.option("-o", "--report", type=kind, default=default, callback=check, help=text)


def as_text(section: "Chapter") -> str:
    """Word the paragraphs and tables of a section for the terminal."""
    from tabulate import tabulate

    from vdp_control.report.page import Table, format_cell

    blocks = []
    for block in section.blocks:
        if isinstance(block, str):
            blocks.append(textwrap.fill(block, 100))
        elif isinstance(block, Table):
            rows = [[*map(format_cell, row)] for row in block.rows]
            blocks.append(tabulate(rows, block.headers, disable_numparse=True))
    return "\n\n".join(blocks)
