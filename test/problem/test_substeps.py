import re
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm

from vdp_control import InputError, load_problem
from vdp_control.problem.loading import parse_problem, parse_stored_problem

FAST_MODE = Path(__file__).parents[1] / "hard_cases" / "fast_mode.yaml"


def spring(frequency, growth, substeps):
    dynamics = {"q": f"{frequency} * w", "w": f"-{frequency} * q + {growth} * w + u"}
    return load_problem(FAST_MODE, dynamics=dynamics, substeps=substeps)


def advice(error):
    return int(re.search(r"`substeps: (\d+)`", str(error.value))[1])


@pytest.mark.parametrize(
    ("frequency", "growth", "substeps"),
    [(500, 0.5, 64), (500, 0.01, 128), (50, 0.02, 8), (7, 0.002, 1)],
)
def test_growth_is_never_integrated_as_decay_and_the_advice_restores_it(
    frequency, growth, substeps
):
    with pytest.raises(InputError, match="too few") as error:
        spring(frequency, growth, substeps)
    step = spring(frequency, growth, advice(error)).advance(np.eye(2), [0.0])
    assert np.log(np.linalg.det(step)) / 0.1 == pytest.approx(growth, rel=0.1)


@pytest.mark.parametrize(
    ("frequency", "substeps"),
    [(500, 64), (1000, 40)],
    ids=["small errors add up", "half the substep damps it away too"],
)
def test_the_error_of_the_whole_step_counts(frequency, substeps):
    with pytest.raises(InputError, match="wrong by over 2%") as error:
        spring(frequency, -1, substeps)
    step = spring(frequency, -1, advice(error)).advance(np.eye(2), [0.0]).T
    assert step == pytest.approx(expm(0.1 * np.array([[0, frequency], [-frequency, -1]])), abs=0.04)


def test_an_error_that_begins_late_in_the_step_counts():
    dynamics = {"q": "40", "w": "200 * cos(100 * max(q, 2))"}
    with pytest.raises(InputError, match="too few"):
        load_problem(FAST_MODE, dynamics=dynamics, substeps=64)


def test_a_stored_problem_opens_where_a_new_one_is_refused():
    with pytest.raises(InputError, match="substeps: 64 is too few"):
        parse_problem(FAST_MODE.read_text(), "new")
    assert parse_stored_problem(FAST_MODE.read_text(), "stored").substeps == 64


def test_a_problem_too_large_to_follow_through_a_step_is_checked_in_bounded_time():
    ballast = {f"x{i}": " + ".join([f"-0.01 * x{i}"] * 100) for i in range(30)}
    states = {name: {"range": [-1, 1]} for name in ballast}
    start = time.process_time()
    assert load_problem(FAST_MODE, states=states, dynamics=ballast, substeps=1000).nx == 32
    with pytest.raises(InputError, match="too few"):
        load_problem(FAST_MODE, states=states, dynamics=ballast)
    assert time.process_time() - start < 30  # following every substep takes minutes
