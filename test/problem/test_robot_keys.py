"""Signals, outputs, sensors, angles, soft limits, preview, and numbers as formulas."""

import pickle

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import vdp_control as vc
from vdp_control.problem.loading import parse_problem
from vdp_control.problem.maths import Maths, over_rows

ROBOT = vc.load_problem("mobile_robot")
HOVER = {
    "step": "1 / hertz",
    "horizon": "hertz / 2",
    "parameters": {"m": 2, "g": 9.81, "weight": "m * g", "hertz": 20},
    "states": {"z": {"range": [-1, 1], "limits": ["-m", "inf"], "soft": "10 * m"}},
    "inputs": {"f": {"limits": [0, "2 * weight"], "trim": "weight", "safe": "m - 2"}},
    "dynamics": {"z": "f / m - g"},
    "cost": {"track": {"z": "m"}, "effort": {"f": "1 / weight^2"}},
}


@pytest.mark.parametrize("name", ["mobile_robot", "race_car", "arm", "drone", "swing_up", "chain"])
def test_the_bundled_robots_are_the_published_ones(shared, name):
    assert vc.load_problem(shared / "problems" / f"{name}.yaml") == vc.load_problem(name)


def test_numbers_follow_their_parameters_through_every_copy():
    light = vc.load_problem(HOVER)
    assert (light.step, light.horizon, light.u_trim) == (0.05, 10, 2 * 9.81)
    for copy in (light, parse_problem(light.to_yaml(), "text"), pickle.loads(pickle.dumps(light))):
        heavy = vc.load_problem(copy, parameters={"m": 3})
        assert copy == light != heavy
        assert heavy.u_limits.tolist() == [[0, 2 * 3 * 9.81]]
        assert (heavy.w_soft, heavy.w_track, heavy.u_safe, heavy.y_bounds[0, 0]) == (30, 3, 1, -3)
    assert vc.load_problem(light, inputs={"f": {"trim": 5}}, parameters={"m": 3}).u_trim == 5
    assert light.parameter_values({"m": 3})["weight"] == 3 * 9.81
    assert HOVER["step"] == "1 / hertz"


def test_pi_in_a_number_is_the_constant_even_beside_a_parameter_of_that_name():
    content = HOVER | {"parameters": HOVER["parameters"] | {"pi": 3}}
    assert vc.load_problem(content, states={"z": {"start": "pi"}}).x_start == np.pi


DISTANCE = {"formula": "x", "range": [0, 1]}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"signals": {"wind": {"start": 0}}}, "signals.wind.range: is missing"),
        ({"signals": {"wind": {"range": [0, 1], "rate": 1}}}, "signals.wind: `rate` needs `hold`"),
        ({"signals": {"x": {"range": [0, 1]}}}, "signals.x: is also in states"),
        ({"signals": {"obstacle_x": {"preveiw": True}}}, "did you mean 'preview'"),
        (
            {"references": {"x": {"preview": "maybe"}}},
            "references.x.preview: should be a valid bool",
        ),
        ({"references": {"x": {"rate": -1}}}, "references.x.rate: should be greater than 0"),
        ({"references": {"distanse": {"range": [0, 1], "hold": 1}}}, "did you mean 'distance'"),
        ({"references": {"distance": {"range": [0, 1], "hold": 1}}}, "distance: has no weight"),
        ({"outputs": {"gap": {"range": [0, 1]}}}, "outputs.gap.formula: is missing"),
        ({"outputs": {"gap": DISTANCE | {"formula": "xx"}}}, "outputs.gap: unknown name 'xx'"),
        ({"outputs": {"gap": DISTANCE | {"formula": "log(x)"}}}, "outputs.gap: is not finite at"),
        ({"outputs": {"gap": DISTANCE | {"soft": 5}}}, "outputs.gap: `soft` weighs .* add them"),
        ({"outputs": {"distance": {"soft": 0}}}, "distance.soft: should be greater than 0"),
        ({"dynamics": {"x": "distance"}}, "dynamics.x: uses the output 'distance'; put its"),
        (
            {
                "outputs": {"power": DISTANCE | {"formula": "speed"}},
                "cost": {"terminal": {"power": 1}},
            },
            "cost.terminal.power: this output uses the input 'speed'.*remove the weight",
        ),
        ({"sensors": {"odo": {"formula": "speed", "noise": 1}}}, "sensors.odo: uses the input"),
        ({"sensors": {"odo": {"formula": "x"}}}, "sensors.odo.noise: is missing"),
        ({"parameters": {"a": "b", "b": 1}}, "parameters.a: uses 'b', which must come before"),
        ({"parameters": {"top": 1}, "step": "tpo"}, "step: expected a number.*did you mean 'top'"),
        ({"parameters": {"a": 0}, "step": "1 / a"}, "step: '1 / a' is not a finite number"),
        (
            {
                "horizon": 2000,
                "signals": {"obstacle_x": {"preview": True}, "wind": {"range": [0, 1]}},
            },
            "values of preview",
        ),
    ],
)
def test_a_mistake_gets_the_file_the_key_and_the_fix(tmp_path, change, complaint):
    content = ROBOT.content(brief=True)
    for section, entries in change.items():
        if not isinstance(entries, dict):
            content[section] = entries
            continue
        for name, entry in entries.items():
            old = content.setdefault(section, {}).get(name)
            content[section][name] = old | entry if isinstance(old, dict) else entry
    (tmp_path / "robot.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    with pytest.raises(vc.InputError, match=rf"robot\.yaml: .*{complaint}"):
        vc.load_problem(tmp_path / "robot.yaml")
    if "not finite at" not in complaint:
        with pytest.raises(vc.InputError, match=f"^Problem: .*{complaint}"):
            vc.Problem(**content)


@given(st.lists(st.booleans(), min_size=4, max_size=4))
def test_the_layout_is_x_ref_u_prev_signals_with_rows_where_there_is_preview(previews):
    names = ["x", "y", "obstacle_x", "obstacle_y"]
    flags = {name: {"preview": flag} for name, flag in zip(names, previews, strict=True)}
    references, signals = ({name: flags[name] for name in part} for part in (names[:2], names[2:]))
    layout = ROBOT.replace(horizon=3, references=references, signals=signals).layout
    z = np.arange(layout.size)
    parts = layout.split(z)
    assert np.concatenate([part.ravel() for part in parts]).tolist() == z.tolist()
    assert parts[1].shape == ((4, 2) if any(previews[:2]) else (2,))
    assert parts[3].shape == ((4, 2) if any(previews[2:]) else (2,))
    assert len(set(layout.names)) == len(layout.box) == layout.size
    for k, row in enumerate(layout.exogenous):
        for name, flag, i in zip(["ref.x", "ref.y", *names[2:]], previews, row, strict=True):
            assert layout.names[i] in (f"{name}[{k * flag}]", name)
    ahead, column = layout.source
    told = np.zeros(layout.size)
    told[layout.told] = 10 * ahead + column
    expected = 10 * np.arange(len(layout.exogenous))[:, None] * previews + np.arange(4)
    assert (told[layout.exogenous] == expected).all()


def test_the_symbolic_step_and_sensors_agree_with_numpy():
    rng, arm, pole = np.random.default_rng(0), vc.load_problem("arm"), vc.load_problem("swing_up")
    x, u, s = (
        rng.uniform(*box.T, (5000, len(box))) for box in (arm.x_range, arm.u_limits, arm.s_range)
    )
    np.testing.assert_allclose(over_rows(Maths(arm).step, x, u, s), arm.advance(x, u, s))
    assert (over_rows(Maths(pole).readings, x, np.empty(0)) == x[:, :2]).all()


def test_whole_turns_are_dropped_only_where_no_formula_feels_them():
    assert ROBOT.x_periodic.tolist() == [False, False, True]
    assert not ROBOT.replace(dynamics={"heading": "turn - heading"}).x_periodic.any()
