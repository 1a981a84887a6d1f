import json

import numpy as np
import pytest

import vdp_control as vc
from benchmarks.estimator import sensed_oscillator
from vdp_control.messages.wiring import load_wiring
from vdp_control.recording.runs import read_run
from vdp_control.recording.samples import read_samples

PROBLEMS = {
    "swing_up": vc.load_problem("swing_up"),
    "mu and sensors": sensed_oscillator(),
    "mu alone": sensed_oscillator().replace(sensors=None),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_bag_holds_truth_readings_and_estimate_and_trains_by_either_route(vdp, tmp_path, name):
    problem, file, bag = PROBLEMS[name], tmp_path / "problem.yaml", tmp_path / "bag"
    file.write_text(problem.to_yaml())
    result = vdp("simulate", file, "--duration", 100 * problem.step, "--bag", bag, "--json")
    run = vc.simulate(problem, vc.MPC(problem), duration=100 * problem.step)
    assert json.loads(result.stdout)["estimate_rmse"] == run.summary()["estimate_rmse"]
    recorded, _ = read_run(bag, problem)
    for field in ("x", "u", "readings", "estimate", "told_signals"):
        np.testing.assert_array_equal(getattr(recorded, field), getattr(run, field))

    sampled, paired = read_samples(bag), read_samples(bag, problem, "standard")
    assert sampled.dropped == ({"no estimate yet": 1} if problem.sensors else {})
    np.testing.assert_allclose(paired.z[-99:], sampled.z[-99:], atol=1e-9)


def test_a_wiring_gives_the_sensors_and_no_estimated_signal(tmp_path):
    def wired(text):
        (tmp_path / "wiring.yaml").write_text(text)
        return load_wiring(tmp_path / "wiring.yaml", sensed_oscillator())

    wiring = wired("sensors: {x1_sensor: {topic: /probe, type: Float64}}")
    assert [port.topic for port in wiring.readings] == ["/probe"] and not wiring.signals
    with pytest.raises(vc.InputError, match="wire x1_sensor under `sensors:`"):
        wired("states: {x1: {topic: /a, type: Float64}, x2: {topic: /b, type: Float64}}")
    with pytest.raises(vc.InputError, match="'mu' is estimated"):
        wired("signals: {mu: {topic: /mu, type: Float64}}")


def test_true_state_leaves_the_sensors_out(vdp):
    result = vdp("simulate", "--model", "swing_up", "--true-state", "--duration", 1, "--json")
    summary = json.loads(result.stdout)
    assert "estimate_rmse" not in summary and "held" not in summary["sources"]
