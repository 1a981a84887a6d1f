"""`vdp analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.cli.pages import as_text, report_option
from vdp_control.errors import InputError, RunError
from vdp_control.reading.files import check_distinct

if TYPE_CHECKING:
    from vdp_control.analysis.data import Data
    from vdp_control.problem.problem import Problem

SAMPLES = 3000


@click.command("analyze")
@click.argument("source")
@click.argument("bags", nargs=-1)
@report_option("analysis.html")
@click.option("--width", type=click.IntRange(1, 10_000), default=10, help="Units in a layer.")
@click.option("--depth", type=click.IntRange(1, 8), default=1, help="Hidden layers.")
@click.option("--activation", type=click.Choice(["relu", "tanh"]), default="relu")
@click.option(
    "--slides", is_flag=True, help="Use the slides' model: one layer, with frozen output weights."
)
@click.option("--steps", type=click.IntRange(0, 10**6), default=10_000, help="Of gradient descent.")
@click.option(
    "--step-size",
    type=click.FloatRange(0, min_open=True),
    show_default="0.25 / the largest eigenvalue",
    help="On the loss ½‖v‖². A rate η on the mean squared error of n labels is 2η/n.",
)
@click.option(
    "--samples",
    type=click.IntRange(1, 10**6),
    show_default=f"{SAMPLES}, or for a model by its size",
    help="The most samples to train on.",
)
@click.option("--problem", help="The problem of bags that carry none.")
@click.option("--wiring", help="The wiring of a robot's bags.")
@seed_option
@json_option
def command(
    source: str,
    bags: tuple[str, ...],
    report: Path,
    samples: int | None,
    problem: str | None,
    wiring: str | None,
    seed: int,
    as_json: bool,
    **descent: Any,
) -> None:
    """Hold the convergence theory against a training run.

    SOURCE is a problem or a bag, to run gradient descent on. Or it is a model (.onnx), to tell
    whether its error calls for more training, more data or a larger network. Samples come from
    the bags if there are any, and otherwise from the MPC.

    A bare name is a bundled problem, and NAME.onnx a bundled model.
    """
    from vdp_control.analysis import data
    from vdp_control.analysis.architecture import Architecture
    from vdp_control.analysis.diagnosis import diagnose, trial_samples
    from vdp_control.analysis.study import study
    from vdp_control.network.file import read_model
    from vdp_control.problem.loading import load_problem
    from vdp_control.recording.bag import is_bag
    from vdp_control.recording.samples import read_samples
    from vdp_control.report import analysis as pages
    from vdp_control.report.page import write_page

    def gather(known: "Problem | None", paths: tuple[str, ...], n: int) -> "Data":
        if known and not paths:
            if wiring:
                raise InputError("--wiring is for reading bags, and none was given")
            return data.simulated_data(known, n, seed=seed, progress=True)
        recording = read_samples(paths, known or problem, wiring, progress=True)
        return data.recorded_data(recording, n, seed=seed)

    check_distinct(report, [source, *bags, problem, wiring])
    path = Path(source)
    if problem and not is_bag(path):
        raise InputError(f"--problem is for bags, and {source} is none")
    if path.suffix.lower() == ".onnx":
        _refuse_given(descent)
        model = read_model(path.stem if source == path.name and not path.exists() else source)
        gathered = gather(model.problem, bags, samples or trial_samples(model))
        diagnosis = diagnose(model, gathered, seed=seed, progress=True)
        result, sections = diagnosis.summary(), pages.diagnosis_sections(diagnosis)
    else:
        steps, step_size = descent.pop("steps"), descent.pop("step_size")
        architecture, n = Architecture(**descent), samples or SAMPLES
        if is_bag(path):
            gathered = gather(None, (source, *bags), n)
        else:
            plant = load_problem(source)
            if not bags:
                architecture.check(plant, n)
            gathered = gather(plant, bags, n)
        run = study(
            gathered, architecture, steps=steps, step_size=step_size, seed=seed, progress=True
        )
        result, sections = run.summary(), pages.study_sections(run)
    write_page(report, f"Analysis of {path.name}", sections)
    show(result | {"report": report}, as_json, f"{as_text(sections[0])}\n\nReport: {report}")
    if result.get("diverged"):
        safe = result["kernel"][0]["largest_safe_step"]
        raise RunError(f"gradient descent diverged: keep the step below {safe:.3g}")


def _refuse_given(options: dict[str, Any]) -> None:
    source = click.get_current_context().get_parameter_source
    if given := [name for name in options if source(name) != ParameterSource.DEFAULT]:
        names = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        raise InputError(f"{names}: for gradient descent on a problem or a bag, not for a model")
