"""`vdp reproduce`."""

from pathlib import Path

import click

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.cli.pages import as_text, report_option


@click.command("reproduce")
@report_option("reproduction.html")
@click.option(
    "--seeds", type=click.IntRange(1, 100), default=5, help="How many seeds, counting from --seed."
)
@seed_option
@json_option
def command(report: Path, seeds: int, seed: int, as_json: bool) -> None:
    """Regenerate the tables and figures of the paper and the slides, beside the published ones."""
    from vdp_control.analysis.sources.reproduction import reproduce
    from vdp_control.report.page import write_page
    from vdp_control.report.reproduction_page import reproduction_overview, reproduction_sections

    result = reproduce(range(seed, seed + seeds), progress=True)
    text = f"{as_text(reproduction_overview(result))}\n\nReport: {report}"
    write_page(report, "The sources, reproduced", reproduction_sections(result))
    show(result.summary() | {"report": report}, as_json, text)
