"""`vdp certify`."""

import os
from pathlib import Path
from typing import Any

import click

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.cli.pages import report_option
from vdp_control.cli.scenario_options import values_option
from vdp_control.errors import InputError, RunError
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.reading.files import check_distinct, check_writable


@click.command("certify")
@click.argument("model")
@values_option(
    "--band",
    "How near to its target a state or output must come, in its units. The default is 0.5% of the "
    "width of its range for the proof, and for the episodes 2%, or more where the MPC needs it.",
)
@click.option("--target", default=1e-3, help="Probability of a bad episode to get below.")
@click.option("--confidence", default=0.999, help="Of the statistical bound.")
@click.option("--episodes", type=int, show_default="enough to allow ten bad ones", help="How many.")
@click.option(
    "--duration", type=float, show_default="2 holds or 4 horizons", help="Seconds an episode."
)
@click.option(
    "--limit-tolerance",
    default=LIMIT_TOLERANCE,
    help="Share of a range by which an episode may pass a limit.",
)
@values_option("--noise", "Standard deviation of the episodes' noise, by sensor or else by state.")
@values_option("--parameter-error", "Of the episodes' plant, by parameter: 0.1 is ±10%.")
@values_option(
    "--region",
    "Where the proof starts, as x1=-1:1,ref.x1=0:0.5. The default is each state's range, and the "
    "middle 90% of each reference's.",
    "NAME=LOW:HIGH,...",
)
@click.option("--proof/--no-proof", default=True, help="Attempt the formal proof.")
@click.option("--require-proof", is_flag=True, help="Exit with 1 unless the verdict is proved.")
@click.option("--time-limit", default=300.0, help="Seconds for the proof.")
@click.option(
    "--save-as",
    "output",
    type=click.Path(dir_okay=False, path_type=Path),
    show_default="MODEL, if it is a path",
    help="Where the model goes, with the certificate in it.",
)
@click.option("--store/--no-store", default=True, help="Write the certificate into a model file.")
@report_option(None)
@seed_option
@json_option
def command(
    model: str,
    require_proof: bool,
    output: Path | None,
    store: bool,
    report: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Bound the probability of a bad episode of MODEL, and prove its loop if the plant is small.

    The exit status is 0 when the bound meets its target and nothing is refuted.
    """
    from vdp_control.control.policy import load_policy
    from vdp_control.scoring.certification import certify

    if require_proof and not settings["proof"]:
        raise InputError("--require-proof and --no-proof contradict each other")
    if output and not store:
        raise InputError("--save-as and --no-store contradict each other")
    if output and output.suffix.lower() != ".onnx":
        raise InputError(f"--save-as needs a name that ends in .onnx, not {output}")
    if output:
        check_writable(output)
    if report:
        from vdp_control.report.certificate_page import certificate_section
        from vdp_control.report.page import write_page

        check_distinct(report, [model])
        if output and output.resolve() == report.resolve():
            raise InputError(f"--report and --save-as are the same file, {output}")
    policy = load_policy(model)
    in_place = (
        store
        and Path(model).is_file()
        and Path(model).resolve() == (output or Path(model)).resolve()
    )
    if in_place and not all(os.access(path, os.W_OK) for path in (model, Path(model).parent)):
        raise InputError(f"{model} is read-only: give --save-as or --no-store")

    certificate = certify(policy, progress=True, **settings)
    certified = policy.model.with_certificate(certificate.model_dump())
    if in_place and Path(model).read_bytes() != policy.model.content:
        raise RunError(f"{model} changed while it was being certified, and is left as it is")
    output = Path(model) if in_place else output
    if output:
        certified.save(output)
    if report:
        title = f"{policy.problem.name}: certificate"
        write_page(report, title, [certificate_section(certified, model)])

    passed = certificate.passes(require_proof=require_proof)
    failure = certificate.formal.counterexample
    outcome = {
        "passed": passed,
        "verdict": certificate.formal.verdict,
        "replay": failure and failure.replay(model),
        "stored": output,
        "report": report,
    }
    where = f"Stored in {output}." if output else "Not stored: give --save-as to keep it."
    show(outcome | certificate.model_dump(), as_json, f"{certificate.text(model)}\n\n{where}")
    click.get_current_context().exit(0 if passed else 1)
