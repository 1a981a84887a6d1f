"""`vdp export`: a model as C source."""

from pathlib import Path

import click

from vdp_control.cli.options import json_option
from vdp_control.cli.output import show
from vdp_control.errors import RunError


@click.command()
@click.argument("model")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for policy.c, policy.h and test_vectors.csv.",
)
@click.option(
    "--allow",
    multiple=True,
    metavar="NAME",
    help="Export despite missed_tolerance, failed_certificate or crosses_limits. Repeat for each.",
)
@json_option
def command(model: str, output: Path, allow: tuple[str, ...], as_json: bool) -> None:
    """Write a model's network as C99, with test vectors.

    The code is checked against onnxruntime. It has no guard, so a model that is known to cross a
    limit is refused, as is one that missed its tolerance or failed its certificate.
    """
    from vdp_control.control.c_source import FILES, TOLERANCE, export_c
    from vdp_control.network.file import read_model
    from vdp_control.reading.files import check_distinct, check_writable, write_atomically
    from vdp_control.scoring.clearance import check_cleared

    for name in FILES:
        check_distinct(output / name, [model])
        check_writable(output / name)
    source = read_model(model)
    check_cleared(source, guarded=False, allow=allow, option="--allow {}")
    export = export_c(source)
    for name, text in export.files.items():
        write_atomically(output / name, text)
    result = {
        "files": [str(output / name) for name in export.files],
        "error": export.error,
        "tolerance": TOLERANCE,
        "stack_bytes": export.stack_bytes,
    }
    show(result, as_json)
    if not export.error <= TOLERANCE:
        raise RunError(
            f"the C differs from onnxruntime by {export.error:.2g} of an input's span: the "
            "network is too sensitive for float32, or its graph does not keep the input limits"
        )
