"""Small plants, and a label store that starts empty."""

import pytest

from vdp_control.learning import curriculum, demonstrations, improvement, labelling, ladder
from vdp_control.problem.loading import parse_problem

LAG = """
name: lag
step: 0.2
horizon: 4
states: {x: {range: [-1, 1]}}
inputs: {u: {limits: [-2, 2]}}
references: {x: {range: [-0.8, 0.8], hold: 2}}
dynamics: {x: u - sin(x)}
cost: {track: {x: 1}, move: {u: 0.1}}
"""


@pytest.fixture(scope="session")
def lag():
    """One state, at rest where u = sin(ref)."""
    return parse_problem(LAG, "lag")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    folder = tmp_path / "labels"
    folder.mkdir()
    monkeypatch.setattr(labelling, "cache_folder", lambda name: folder)
    return folder


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    """Less of everything, which small plants allow."""
    monkeypatch.setattr(ladder, "ROUNDS", 15)
    monkeypatch.setattr(ladder, "FEWEST_SAMPLES", 1000)
    monkeypatch.setattr(curriculum, "STEPS_A_DRAW", 15_000)
    monkeypatch.setattr(demonstrations, "SURVEY_EPISODES", 100)
    monkeypatch.setattr(demonstrations, "STEPS_IN_ALL", 12_000)
    monkeypatch.setattr(improvement, "IMITATION_UPDATES", 500)
    monkeypatch.setattr(improvement, "FIRST_ROUND", 500)


@pytest.fixture
def labeller():
    with labelling.open_labeller() as labeller:
        yield labeller
