"""`vdp identify`."""

from itertools import compress
from pathlib import Path

import click

from vdp_control.cli.options import json_option
from vdp_control.cli.output import show
from vdp_control.cli.pages import as_text
from vdp_control.errors import InputError, RunError
from vdp_control.reading.files import check_distinct, check_writable, write_atomically

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option("--problem", required=True, help="A file or a bundled name. It holds the guesses.")
@click.option("--fit", required=True, multiple=True, metavar="A,B", help="The parameters to fit.")
@click.option(
    "-o",
    "--output",
    type=_FILE,
    default="fitted.yaml",
    help="Where the problem file goes, with the fitted numbers. It may be the problem file itself.",
)
@click.option(
    "--wiring", metavar="FILE", help="The topics of a robot's own bag or PlotJuggler CSV."
)
@click.option("--report", type=_FILE, help="Where the HTML page goes.  [default: beside -o]")
@json_option
def command(
    logs: tuple[str, ...],
    problem: str,
    fit: tuple[str, ...],
    output: Path,
    wiring: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Fit a problem's parameters to logs.

    A LOG is a bag, or a CSV file with the column t and one for each sensor (or state), input and
    signal. A row's input is held until the next row. The exit status is 1 if the fit does not
    converge or explains the logs badly: the page is written then, and the problem file is not.
    """
    from vdp_control.learning.identification.identify import fitted_names, identify
    from vdp_control.problem.loading import bundled_problems, load_problem, parse_problem
    from vdp_control.reading.rewriting import with_numbers
    from vdp_control.report.identification_page import summary_chapter, write_identification_page

    guessed = load_problem(problem)
    names = fitted_names(guessed, fit)
    source = Path(problem) if Path(problem).is_file() else bundled_problems()[problem]
    report = report or output.with_name(f"{output.stem}.html")
    _check_outputs(output, report, source, [*(str(Path(log).expanduser()) for log in logs), wiring])
    original = source.read_bytes()
    with_numbers(original, "parameters", dict.fromkeys(names, 0.123456789), problem)  # fail early

    found = identify(logs, guessed, names, wiring=wiring)
    if found.ok:
        fitted = with_numbers(original, "parameters", found.values, problem)
        written = guessed.content()["parameters"]
        for name in compress(found.values, (isinstance(written[n], str) for n in found.values)):
            found.warnings.append(
                f"the fitted number replaces the formula of {name}, {written[name]}"
            )
        try:
            parse_problem(fitted, str(output))
        except InputError as error:
            found.warnings.append(f"the fitted file needs another change before use: {error}")
        write_atomically(output, fitted)
    write_identification_page(report, found)
    paths = {"output": str(output) if found.ok else None, "report": str(report)}
    wrote = f"Wrote {' and '.join(filter(None, paths.values()))}."
    show(found.summary() | paths, as_json, f"{as_text(summary_chapter(found))}\n\n{wrote}")
    if not found.ok:
        raise RunError(f"{output} was not written: {found.failures[0]}")


def _check_outputs(output: Path, report: Path, source: Path, inputs: list[str | None]) -> None:
    """Refuse outputs that would replace an input, other than the problem file by its fit."""
    from vdp_control.problem.loading import bundled_problems

    check_distinct(output, [*inputs, *bundled_problems().values()])
    check_distinct(report, [*inputs, source])
    for path, option, suffixes in [
        (output, "-o", (".yaml", ".yml", source.suffix.lower())),
        (report, "--report", (".html", ".htm")),
    ]:
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{option}: give a name that ends in {suffixes[0]}, not {path}")
    if check_writable(output) == check_writable(report):
        raise InputError(f"{output} and {report} are the same file; give another --report")
