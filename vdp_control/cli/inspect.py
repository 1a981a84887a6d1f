"""`vdp inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vdp_control.cli.options import json_option
from vdp_control.cli.output import show
from vdp_control.errors import InputError

if TYPE_CHECKING:
    from vdp_control.problem.problem import Problem


@click.command("inspect")
@click.argument("path")
@json_option
def command(path: str, as_json: bool) -> None:
    """Check and describe a problem, a wiring, a model (.onnx) or a bag (a folder, .mcap or .db3).

    A bare name is a bundled problem, and NAME.onnx a bundled model.
    """
    from vdp_control.recording.bag import is_bag

    if is_bag(Path(path)):
        show(_bag(path), as_json)
    elif Path(path).suffix.lower() == ".onnx":
        show(_model(path, whole=as_json), as_json)
    else:
        show(_document(path), as_json)


def _document(path: str) -> dict[str, Any]:
    from vdp_control.messages.wiring import check_wiring, is_wiring
    from vdp_control.problem.loading import load_problem
    from vdp_control.problem.observability import check_observable
    from vdp_control.reading.documents import read_yaml

    if Path(path).is_file() and is_wiring(content := read_yaml(path)):
        return {"kind": "wiring"} | check_wiring(content, path).model_dump(exclude_defaults=True)
    check_observable(problem := load_problem(path))
    return {"kind": "problem"} | _problem(problem)


def _problem(problem: "Problem") -> dict[str, Any]:
    content = problem.model_dump(exclude_defaults=True)
    return {"name": problem.name} | content | {"deployable": problem.u_safe is not None}


def _model(path: str, *, whole: bool) -> dict[str, Any]:
    from vdp_control.network.file import read_model
    from vdp_control.reading.files import bundled
    from vdp_control.scoring.certificate import read_certificate

    bare = path == Path(path).name and not Path(path).exists()
    model = read_model(Path(path).stem if bare and bundled("models", path).is_file() else path)
    certificate: Any = f"void: {model.void_reason}" if model.certificate_void else model.certificate
    if not whole and (stored := read_certificate(model)):
        certificate = f"\n{stored.text(path)}"
    return {
        "kind": "model",
        "problem": _problem(model.problem) if whole else model.problem.name,
        "parameters": model.parameter_count,
        "input": model.problem.z_names,
        "command": model.problem.input_names,
        "region": dict(zip(model.problem.z_names, model.region, strict=True)),
        "training": {k: v for k, v in model.training.items() if whole or k != "curve"},
        "hash": model.hash,
        "certificate": certificate,
    }


def _bag(path: str) -> dict[str, Any]:
    from vdp_control.messages.cdr import JOINT_STATE
    from vdp_control.recording.bag import Bag
    from vdp_control.recording.samples import gather, problem_of, sample_rows

    with Bag(path) as bag:
        topics = dict(sorted(bag.topics.items()))
        result: dict[str, Any] = {
            "kind": "bag",
            "files": [file.name for file in bag.files],
            "messages": sum(topic.count for topic in topics.values()),
            "topics": {name: topic.count for name, topic in topics.items()},
            "types": {name: topic.msgtype for name, topic in topics.items()},
        }
        if bag.matches("sample", JOINT_STATE):
            try:
                problem = problem_of(bag)
                rows = sample_rows(bag, problem, progress=True)
                samples = gather(problem, [rows], bag.cut_short)
                result |= {"problem": problem.name} | samples.summary()
            except InputError as error:
                result["no_rows"] = str(error)
        if bag.cut_short:
            click.echo(f"{path} was cut short: this is what is left", err=True)
        return result | {"cut_short": bag.cut_short}
