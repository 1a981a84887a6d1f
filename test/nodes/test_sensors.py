"""Real nodes on a problem that has sensors."""

import json

import numpy as np

import vdp_control as vc
from benchmarks.estimator import sensed_oscillator


def test_a_graph_gives_the_simulators_numbers(robot, tmp_path):
    problem, file = sensed_oscillator(), tmp_path / "problem.yaml"
    file.write_text(problem.to_yaml())
    process = robot.vdp("run", file, "--plant-signals", 1.3, "--seed", 2, "--json")
    assert process.wait() == 0, process.errors()
    summary = json.loads(process.stdout.read())
    expected = vc.simulate(problem, vc.MPC(problem), plant_signals=1.3, seed=2).summary()
    for key in ("cost", "estimate_rmse", "final_state", "statuses"):
        assert summary[key] == expected[key]


def test_a_live_node_waits_for_its_estimate_and_takes_readings_one_by_one(robot, tmp_path):
    from sensor_msgs.msg import JointState

    file = tmp_path / "problem.yaml"
    states, sensors = {"a": {"range": [-1, 1]}, "b": {"range": [-1, 1]}}, {}
    for name in states:
        sensors[f"{name}_sensor"] = {"formula": name, "noise": 0.01}
    content = {"step": 2, "horizon": 5, "states": states, "sensors": sensors}
    content |= {"inputs": {"u": {"limits": [-1, 1], "safe": 0}}, "cost": {"effort": {"u": 1}}}
    file.write_text(json.dumps(content | {"dynamics": {"a": "0.01 * u", "b": "-0.01 * u"}}))
    robot.start("mpc", problem=file)
    commands, estimates = (robot.listen(JointState, name) for name in ("command", "estimate"))
    publisher, stamps = robot.publisher(JointState, "sensors"), iter(range(2, 10**6, 2))

    def send(*messages):
        seconds = next(stamps)
        for readings in messages:
            publisher.publish(robot.joint_state(seconds, **readings))

    def is_waiting():
        return any("an estimate of b" in report.message for report in robot.reports("mpc_node"))

    robot.until(is_waiting, lambda: send({"a_sensor": 0.3}), 0.1)
    assert not commands
    robot.until(lambda: commands and estimates, lambda: send({"a_sensor": 0.3}, {"b_sensor": -0.6}))
    assert estimates[-1].name == ["a", "b"]
    np.testing.assert_allclose(estimates[-1].position, [0.3, -0.6], atol=0.01)
