import math
import pickle
import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from vdp_control.errors import InputError
from vdp_control.problem.loading import bundled_problems, load_problem, parse_problem

CLEAN = bundled_problems()["van_der_pol"].read_text()


def edited(old, new):
    assert old in CLEAN
    return parse_problem(CLEAN.replace(old, new), "mine.yaml")


@pytest.mark.parametrize("name", bundled_problems())
def test_bundled_problems_load_and_survive_being_stored(name):
    problem = load_problem(name)
    assert problem.name == name
    for copy in (parse_problem(problem.to_yaml(), "copy"), pickle.loads(pickle.dumps(problem))):
        assert copy == problem
        assert hash(copy) == hash(problem)
        assert not copy.x_range.flags.writeable


def test_bundled_problems_are_the_published_ones(shared):
    for name in (
        "van_der_pol",
        "van_der_pol_speed_limit",
        "cart_pole",
        "stirred_tank",
        "quadcopter",
    ):
        assert load_problem(shared / "problems" / f"{name}.yaml") == load_problem(name)


def test_the_first_release_format_still_opens():
    problem = load_problem(Path(__file__).with_name("first_release.yaml"))
    assert (problem.name, problem.step, problem.horizon) == ("driven pendulum", 0.05, 12)
    assert problem.z_names == ("θ", "ω", "ref.θ", "prev.torque")
    expected = {
        "substeps": 2,
        "x_range": [[-math.pi / 4, math.pi / 4], [-2, 2]],
        "x_limits": [[-1, math.inf], [-math.inf, math.inf]],
        "x_start": [0.25, 0],
        "u_limits": [[-20, 20]],
        "u_max_change": [5],
        "u_trim": [1],
        "u_start": [2],
        "u_safe": [0],
        "r_range": [[-0.5, 0.5]],
        "r_hold": [2],
        "r_index": [0],
        "w_track": [10, 0],
        "w_move": [1e-3],
        "w_effort": [1e-4],
        "w_terminal": [20, 1],
    }
    assert {key: np.asarray(getattr(problem, key)).tolist() for key in expected} == expected
    rates = problem.derivative([0.5, 2.0], [3.0])
    assert rates == pytest.approx([2, -19.62 * math.sin(0.5) - 0.8 + 3])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("step: 0.5", "step: 5e-1"),
        ("step: 0.5", "step: '1/2'"),
        ("mu: 1.0", "mu: 1"),
        ("horizon: 5", "horizon: 5.0"),
        ("x2: {range: [-2, 2]}", "x2: {range: [−2, +2], limits: [-inf, Infinity]}"),
        ("x2: {range: [-2, 2]}", "x2:\n    range:\n    - -2\n    - 2\n    limits: null"),
        ("safe: 0", "safe: 0, rate: .inf"),
        ("cost:", "definitions:\ncost:\n  terminal:"),
    ],
)
def test_other_spellings_give_the_same_problem(old, new):
    assert edited(old, new) == load_problem("van_der_pol")


@pytest.mark.parametrize("name", ["y", "on", "no", "lambda", "θ", "débit", "e", "pi", "inf"])
def test_a_state_can_have_any_name(name):
    problem = parse_problem(CLEAN.replace("x1", name).replace("**", "^"), "mine.yaml")
    assert problem.state_names == (name, "x2")
    assert parse_problem(problem.to_yaml(), "copy") == problem
    assert problem.advance([1, 0], [0.5]) == pytest.approx([0.9384, -0.2434], abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizn", "unknown key 'horizn' (did you mean 'horizon'?)"),
        ("safe", "save", "inputs.u: unknown key 'save' (did you mean 'safe'?)"),
        ("horizon: 5", "horizon: 5\nhorizon: 6", "line 5: horizon: this key is repeated"),
        ("horizon: 5", "", "horizon: is missing"),
        ("horizon: 5", "horizon: 5.5", "horizon: expected a whole number"),
        ("horizon: 5", "horizon: 1e300", "horizon: should be less than or equal to 2000"),
        ("substeps: 4", "substeps: 1001", "substeps: should be less than or equal to 1000"),
        ("step: 0.5", "step: 0,5", "step: expected a number such as 2, 0.5"),
        ("step: 0.5", "step: 0", "step: should be greater than"),
        ("mu: 1.0", "mu: .nan", "parameters.mu: expected a number"),
        ("mu: 1.0", "mu: 9^9^9^9", "parameters.mu: '9^9^9^9' is not a finite number"),
        ("mu: 1.0", "mu: 1, u: 2", "inputs.u: is also in parameters"),
        ("mu: 1.0", "mu: 1, a b: 2", "parameters.a b: a name is up to 64 letters"),
        ("name: van_der_pol", "name: ../up", "name: write up to 64 printable characters"),
        ("[-1, 1], safe", "[1, -1], safe", "inputs.u.limits: [1, -1] is reversed; write [-1, 1]"),
        ("[-1, 1], safe", "[-1, inf], safe", "inputs.u.limits.1: must be finite"),
        ("[-1, 1], safe", "1, safe", "inputs.u.limits: expected [low, high]"),
        ("[-2, 2], start", "[2, 2], start", "states.x1.range: [2, 2] has no width"),
        ("safe: 0", "safe: 2", "inputs.u: safe is 2; it must be within limits"),
        ("u: 0.1", "u: -0.1", "cost.move.u: the weight -0.1 is negative"),
        ("u: 0.1", "x1: 0.1", "cost.move: unknown input 'x1'"),
        ("track: {x1", "track: {x2", "references.x1: has no weight"),
        ("{x1: 1}\n  move: {u: 0.1}", "{x1: 0}", "cost: every weight is 0"),
        ("x1: {range: [-1", "x3: {range: [-1", "references: unknown state 'x3'"),
        ("x1: x2", "x1: x_2", "dynamics.x1: unknown name 'x_2' (did you mean 'x2'?)"),
        ("x1: x2", "dx1: x2", "dynamics: unknown state 'dx1' (did you mean 'x1'?)"),
        ("x1: x2", "", "dynamics: no equation for 'x1'"),
        ("x1: x2", "x1:", "dynamics.x1: the formula is missing"),
        ("cost:", "definitions: {a: b, b: 1}\ncost:", "definitions.a: uses 'b', which must come"),
        ("cost:", "definitions: {a: a}\ncost:", "definitions.a: uses 'a'"),
    ],
)
def test_mistakes_name_the_file_the_key_and_the_fix(old, new, message):
    with pytest.raises(InputError, match=re.escape(f"mine.yaml: {message}")):
        edited(old, new)


@pytest.mark.parametrize(
    ("key", "entry", "limit"), [("states", "range", 32), ("inputs", "limits", 16)]
)
def test_dimensions_are_limited(key, entry, limit):
    more = "".join(f"  n{i}: {{{entry}: [0, 1]}}\n" for i in range(limit))
    with pytest.raises(InputError, match=f"{key}: .* the limit is 1 to {limit}"):
        edited(f"{key}:\n", f"{key}:\n{more}")


SLIPS = ["", "-", "0", "inf", "[]", "{}", "[1]", "{a: 1}", "x1", "1e308", ":", "\n"]


def test_any_slip_gives_a_problem_or_a_message():
    text = re.sub(" *#.*", "", CLEAN)
    accepted, refused = 0, 0
    for word, slip in product(re.finditer(r"[\w.]+|\[.*?]|{.*?}", text), SLIPS):
        try:
            problem = parse_problem(text[: word.start()] + slip + text[word.end() :], "mine.yaml")
        except InputError as error:
            assert re.match(r"mine\.yaml\b.*: \S", str(error))
            refused += 1
        else:
            assert parse_problem(problem.to_yaml(), "copy") == problem
            accepted += 1
    assert min(accepted, refused) > 20


def test_keywords_are_merged_into_the_file():
    problem = load_problem(
        "cart_pole",
        horizon=np.int64(7),
        parameters={"m": 0.2},
        references=None,
        cost={"effort": {}},
    )
    assert (problem.horizon, problem.nr, problem.r_range.shape) == (7, 0, (0, 2))
    assert problem.parameters == {"M": 1, "m": 0.2, "l": 0.8, "g": 9.81}
    assert not problem.w_effort.any()
    assert problem.w_track.any()
    assert load_problem(problem) is problem
    assert load_problem(problem, horizon=8) == problem.replace(horizon=8) != problem


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"horizont": 3}, "did you mean 'horizon'"),
        ({"parameters": {"muu": 2}}, "did you mean 'mu'"),
        ({"parameters": {"mu": 30}}, "too few"),
        ({"horizon": True}, "expected a number"),
    ],
)
def test_keywords_are_checked_like_the_file(overrides, message):
    with pytest.raises(InputError, match=message):
        load_problem("van_der_pol", **overrides)


def test_names_and_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yml").write_text(CLEAN.replace("name: van_der_pol", ""))
    Path("van_der_pol").mkdir()  # as a bag or an export might be called
    assert load_problem("mine.yml").name == "mine"
    assert load_problem("van_der_pol").name == "van_der_pol"
    with pytest.raises(InputError, match="did you mean 'cart_pole'"):
        load_problem("cartpole")
    with pytest.raises(InputError, match=r"cannot read absent\.yaml"):
        load_problem("absent.yaml")


def test_the_manuals_example_loads():
    page = Path(__file__).parents[2] / "docs" / "problem-files.md"
    example = re.search(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)[1]
    assert parse_problem(example, page.name).state_names == ("θ", "ω")


def test_a_model_is_not_read_as_a_problem():
    with pytest.raises(InputError, match=r"names a model.*--model"):
        load_problem("model.onnx")


def test_a_file_named_without_its_suffix_is_suggested(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tanks.yaml").write_text(CLEAN)
    with pytest.raises(InputError, match=r"did you mean 'tanks\.yaml'"):
        load_problem("tanks")
