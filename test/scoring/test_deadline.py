import json

import pytest

from benchmarks.networks import random_model
from vdp_control.control.guard import Guard
from vdp_control.scoring import latency


@pytest.fixture
def model(tmp_path):
    random_model().save(tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(("seconds", "status"), [(1000, 0), (1e-9, 1)])
def test_the_status_answers_the_question(vdp, model, seconds, status):
    result = vdp("deadline", model, "--deadline", seconds, "--steps", 20, "--json")
    figures = json.loads(result.stdout)
    assert (result.exit_code, figures["meets"]) == (status, not status)
    for row in (figures["mpc"], figures["network"], figures["cold_fallback"]):
        assert 0 < row["p50_us"] <= row["p99_us"] <= row["max_us"]
        assert row["meets"] == (not status)
    assert figures["governor"]


def test_every_cold_call_is_a_fallback_after_a_reset(monkeypatch):
    events, call = [], Guard.__call__

    def watched(guard, *arguments):
        before = guard.status
        call(guard, *arguments)
        events.append((str(before), guard.status.source))

    monkeypatch.setattr(Guard, "__call__", watched)
    latency.check_deadline(random_model(), steps=30)
    assert events[30:] == [("not called yet", "mpc")] * 30


@pytest.mark.parametrize(
    "options",
    [
        ["--deadline", 0],
        ["--deadline", "nan"],
        ["--deadline", "2ms"],
        ["--priority", 100],
        ["--cpus", 4000],
    ],
)
def test_bad_options_are_refused(vdp, model, options):
    result = vdp("deadline", model, *options)
    assert result.exit_code == 2
    assert options[0][2:] in result.stderr
