import pytest

from benchmarks.networks import random_model
from vdp_control import MPC, Guard, InputError, Outcome, Policy, load_problem
from vdp_control.control.building import build_controller

MODEL = random_model()


def test_a_problem_alone_gives_its_mpc():
    mpc = build_controller("van_der_pol", max_iterations=1)
    mpc([1, 0], [0], [0])
    assert isinstance(mpc, MPC)
    assert mpc.status.outcome == Outcome.OUT_OF_ITERATIONS


def test_a_model_is_guarded_unless_told_otherwise(tmp_path):
    MODEL.save(tmp_path / "model.onnx")
    guard = build_controller(model=tmp_path / "model.onnx")
    safe = build_controller(model=MODEL, guard="safe")
    for controller, source in ((guard, "mpc"), (safe, "safe")):
        controller([3, 0], [0], [0])
        assert isinstance(controller, Guard)
        assert controller.status.source == source
    assert isinstance(build_controller(model=MODEL, guard="off"), Policy)


def test_the_plant_may_differ_from_the_model():
    plant = load_problem("van_der_pol", parameters={"mu": 1.2})
    assert build_controller(plant, MODEL, guard="off").problem == MODEL.problem


@pytest.mark.parametrize(
    ("problem", "complaint"),
    [
        ("cart_pole", "state names"),
        ("van_der_pol_speed_limit", "limits x1, x2 more tightly"),
        (load_problem("van_der_pol", inputs={"u": {"rate": 1}}), "limits u more tightly"),
    ],
)
def test_a_model_for_another_problem_is_refused(problem, complaint):
    with pytest.raises(InputError, match=complaint):
        build_controller(problem, MODEL)


@pytest.mark.parametrize("own", [None, -0.5])
def test_the_plant_s_safe_values_replace_the_model_s(own):
    model = random_model(MODEL.problem.replace(inputs={"u": {"safe": own}}))
    plant = MODEL.problem.replace(inputs={"u": {"safe": 0.25}})
    guard = build_controller(plant, model, guard="safe")
    assert guard.problem.u_safe == guard([9, 0], [0], [0]) == 0.25
    assert model.problem.inputs["u"].safe == own


def test_incomplete_settings_are_refused():
    with pytest.raises(InputError, match="a problem or a model"):
        build_controller()
    with pytest.raises(InputError, match="unknown guard 'of'"):
        build_controller(model=MODEL, guard="of")
