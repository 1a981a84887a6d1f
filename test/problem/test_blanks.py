"""A constraint whose value was forgotten must not vanish."""

import math

import pytest

import vdp_control as vc

TEXT = """
step: 0.1
horizon: 5
states:
  x:
    range: [-1, 1]
    limits: {limits}
inputs:
  u: {{limits: [-1, 1], rate: {rate}}}
references:
dynamics: {{x: u}}
cost: {{track: {{x: 1}}}}
"""


@pytest.fixture
def load(tmp_path):
    def load(limits, rate, **overrides):
        (tmp_path / "plant.yaml").write_text(TEXT.format(limits=limits, rate=rate))
        return vc.load_problem(tmp_path / "plant.yaml", **overrides)

    return load


@pytest.mark.parametrize("overrides", [{}, {"states": {"x": {"start": 1}}, "horizon": 3}])
@pytest.mark.parametrize(
    ("limits", "rate", "key"),
    [("", "2", "states.x: `limits:`"), ("[0, 2]", "", "inputs.u: `rate:`")],
)
def test_a_blank_is_refused(load, limits, rate, key, overrides):
    with pytest.raises(vc.InputError, match=rf"plant\.yaml: {key} is blank"):
        load(limits, rate, **overrides)


def test_null_and_none_are_meant(load):
    for problem in (load("null", "~"), load("", "2", states={"x": {"limits": None}})):
        assert problem.x_limits.tolist() == [[-math.inf, math.inf]]
