import signal
import subprocess

import numpy as np
import pytest

from vdp_control.control.mpc import MPC
from vdp_control.learning import equilibria, rest
from vdp_control.learning.progress import Progress
from vdp_control.problem.loading import parse_problem

TANKS = """
step: 0.1
horizon: 5
states: {"λ": {range: [0.5, 2]}, E: {range: [0.2, 1]}, free: {range: [1, 3]}}
inputs: {S: {limits: [0, 2]}}
references: {E: {range: [0.3, 0.9], hold: 9}}
dynamics: {"λ": S^2 - sqrt(λ), E: sqrt(λ) - 2 * sqrt(abs(E)), free: 0}
cost: {track: {E: 1}}
"""


def find(problem, labeller):
    return rest.RestFinder(problem, labeller, Progress(None))(problem)


def test_equilibria_are_solved_through_roots_and_powers_whatever_the_names():
    problem = parse_problem(TANKS, "tanks")
    candidates = [{k: v.format("E") for k, v in c.items()} for c in equilibria.equilibria(problem)]
    points = [
        rest.resting_points(problem, c, np.array([[0, 0, 2, 0.25, 0]]))[0] for c in candidates
    ]
    assert np.allclose(sorted(map(list, points)), [[1, 0.25, 2, 0.25, s] for s in (-1, 1)])


def test_an_equation_that_takes_for_ever_is_given_up(lag, monkeypatch):
    definitions = {f"d{i + 1}": f"sin(d{i}) + cos(d{i}) * u" for i in range(40)}
    problem = lag.replace(definitions={"d0": "x"} | definitions, dynamics={"x": "d40 / 1e9"})
    statuses, run = [], subprocess.run

    def watched(*args, **options):
        result = run(*args, **options, timeout=60)
        statuses.append(result.returncode)
        return result

    monkeypatch.setattr(subprocess, "run", watched)
    monkeypatch.setattr(equilibria, "CPU_SECONDS", 1)
    assert equilibria.equilibria(lag) == [{"x": "{0}", "u": "sin({0})"}]
    assert equilibria.equilibria(problem) == []
    assert statuses == [0, -signal.SIGKILL]  # by the limit on CPU time, and not by a crash


def test_a_false_root_is_passed_over(lag, labeller, monkeypatch):
    false = [{"x": "{0}", "u": text} for text in ("LambertW({0})", "log({0})", "{0}")]
    monkeypatch.setattr(rest, "equilibria", lambda _: [*false, {"x": "{0}", "u": "sin({0})"}])
    assert find(lag, labeller) == {"x": "x", "u": "sin(x)"}


def test_the_offset_that_a_weight_on_effort_leaves_is_followed(lag, labeller, monkeypatch):
    problem = lag.replace(cost={"effort": {"u": 0.05}})
    monkeypatch.setattr(rest, "equilibria", lambda _: [{"x": "{0}", "u": "sin({0})"}])
    formula = find(problem, labeller)
    ((x, ref, u),) = rest.resting_points(problem, formula, np.array([[0, 0.7, 0]]))
    assert ref - x > 0.01
    assert MPC(problem)([x], [ref], [u]) == pytest.approx([u], abs=2e-5)
    assert u == pytest.approx(np.sin(x), abs=2e-5)


def test_an_mpc_that_has_not_settled_gives_no_formula(lag, labeller, monkeypatch):
    monkeypatch.setattr(rest, "equilibria", lambda _: [])
    assert find(lag, labeller) is not None
    assert find(lag.replace(dynamics={"x": "(u - sin(x)) / 1000"}), labeller) is None
