from pathlib import Path

import onnx
import pytest

from benchmarks.planted import tank_policy
from vdp_control.errors import InputError
from vdp_control.network.file import Model, build_model, read_model, read_network
from vdp_control.problem.loading import bundled_problems, load_problem
from vdp_control.reading.files import bundled
from vdp_control.scoring.certificate import read_certificate
from vdp_control.scoring.clearance import OVERRIDES, check_cleared

MISSED = {"met": False, "bad": 3, "episodes": 100, "bound": 0.125, "target": 0.001}


def tank(training=None, **certificate):
    model = tank_policy().model
    model = build_model(model.problem, read_network(model), model.region, training or {})
    return model.with_certificate(certificate) if certificate else model


def refusal(model, *allow, guarded=False):
    try:
        check_cleared(model, guarded=guarded, allow=allow, option="allow:={}")
    except InputError as error:
        return str(error)
    return ""


def test_the_released_models_are_cleared_behind_their_guard():
    old = Path(__file__).parents[1] / "network" / "format_1.onnx"
    for path in [old, *bundled("models").glob("*.onnx")]:
        assert not refusal(read_model(path), guarded=True)


@pytest.mark.parametrize("name", bundled_problems())
def test_every_bundled_problem_has_a_certified_model(name):
    model = read_model(name)
    certificate = read_certificate(model)
    assert model.problem == load_problem(name) and certificate.passes()
    assert certificate.statistical.bound <= {"chain": 0.025}.get(name, 1e-3)
    assert bool(refusal(model)) == bool(certificate.statistical.broke_limits)


@pytest.mark.parametrize(
    ("records", "name", "figure"),
    [
        ({"training": {"met": False, "misses": ["gap is 9"]}}, "missed_tolerance", "gap is 9"),
        ({"training": {"met": False}}, "missed_tolerance", "no figures"),
        ({"statistical": MISSED}, "failed_certificate", "3 of 100"),
        ({"formal": {"verdict": "refuted", "reason": "it rests"}}, "failed_certificate", "rests"),
        ({"training": {"closed_loop": {"violations": 7}}}, "crosses_limits", "in 7 of"),
        ({"training": {"rare_events": {"broke_limits": 4}}}, "crosses_limits", "in 4 of"),
        ({"statistical": {"met": True, "broke_limits": 2}}, "crosses_limits", "in 2 of"),
    ],
)
def test_each_objection_gives_its_figures_and_yields_to_its_own_name(records, name, figure):
    model = tank(**records)
    message = refusal(model, *set(OVERRIDES) - {name})
    assert figure in message and f"allow:={name}" in message
    assert not refusal(model, name)
    assert bool(refusal(model, guarded=True)) == (name != "crosses_limits")


def test_a_counterexample_past_a_limit_raises_both_objections_at_once():
    model = tank(formal={"verdict": "refuted", "reason": "level reaches 2, past its limit, after"})
    assert refusal(model).count("allow:=") == 2


def test_voiding_a_failed_certificate_does_not_clear_the_model():
    proto = onnx.load_model_from_string(tank(statistical=MISSED).content)
    proto.graph.doc_string = "edited"
    model = Model(proto.SerializeToString())
    assert model.certificate_void and "allow:=failed_certificate" in refusal(model)


def test_a_misspelt_override_is_refused_even_for_a_good_model():
    assert "did you mean 'crosses_limits'" in refusal(tank(), "crosses_limit")
