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
@json_option
def command(model: str, output: Path, as_json: bool) -> None:
    """Write a model's network as C99, with test vectors.

    The code is checked against onnxruntime. It has no guard.
    """
    from vdp_control.files import write_atomically
    from vdp_control.model.export import TOLERANCE, export_c
    from vdp_control.model.file import read_model

    export = export_c(read_model(model))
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
