"""Whole graphs, through `vdp run`. test_launching.py does the same through `ros2 launch`."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState

import vdp_control as vc
from benchmarks.networks import random_model
from vdp_control.nodes.supervisor import run_graph
from vdp_control.recording.bag import Bag
from vdp_control.recording.samples import read_samples


def children(process):
    """The process id of each node, by the name given to `vdp node`."""
    pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    words = {int(pid): Path(f"/proc/{pid}/cmdline").read_text().split("\0") for pid in pids}
    return {line[line.index("node") + 1]: pid for pid, line in words.items()}


def gone(pids):
    paths = [Path(f"/proc/{pid}/cmdline") for pid in pids]
    return not any(path.exists() and path.read_text() for path in paths)


def running(robot, *options):
    """Start a long run, and wait until it is under way."""
    commands = robot.listen(JointState, "command")
    arguments = ["--duration", 10**6, "--namespace", robot.namespace, "--json", *options]
    run = robot.vdp("run", *arguments, process_group=0)
    robot.until(lambda: len(commands) > 2)
    return run, children(run)


def test_lockstep_loses_nothing_and_gives_the_numbers_of_simulate(rclpy, tmp_path):
    settings = {"duration": 600, "seed": 3, "noise": 0.01, "delay": 0.5, "disturbance": "u=0.1"}
    settings |= {"parameters": "mu=1.1", "compensate_delay": 0.5, "estimate_disturbance": True}
    result = run_graph(bag=tmp_path / "bag", **settings)
    expected = vc.simulate("van_der_pol", vc.MPC(vc.load_problem("van_der_pol")), **settings)
    for name in ("x", "ref", "u_prev", "u"):
        np.testing.assert_array_equal(getattr(result.run, name), getattr(expected, name))
    assert result.statuses == expected.summary()["statuses"]
    assert result.timing["steps"] == len(result.latency) == 1200
    with Bag(tmp_path / "bag") as bag:
        counts = {Path(name).name: topic.count for name, topic in bag.topics.items()}
        assert all(name.startswith(("/sim/", "/diagnostics")) for name in bag.topics)
        assert not bag.cut_short
    assert {counts[name] for name in ("state", "reference", "command", "sample")} == {1200}
    assert len(read_samples(tmp_path / "bag").z) == result.statuses["solved"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mobile_robot", {"signals": "obstacle_x=sine(1, 9)", "duration": 20}),
        ("race_car", {"plant_signals": "0.1", "compensate_delay": 0.04, "duration": 4}),
    ],
)
def test_so_it_does_with_signals_and_preview_and_the_bag_holds_them(
    rclpy, tmp_path, name, settings
):
    mpc = vc.MPC(vc.load_problem(name))
    result, expected = (
        run_graph(name, bag=tmp_path / "bag", **settings),
        vc.simulate(name, mpc, **settings),
    )
    for key in ("x", "ref", "u", "signals", "told_signals", "cost"):
        np.testing.assert_array_equal(getattr(result.run, key), getattr(expected, key))
    samples = read_samples(tmp_path / "bag")
    mpc.reset()
    assert (samples.problem, len(samples.z)) == (mpc.problem, len(expected.u))
    np.testing.assert_array_equal([mpc(*mpc.problem.split(z)) for z in samples.z], samples.u)


def test_a_network_controls_a_plant_that_has_no_reference(rclpy, vdp, tmp_path):
    problem = vc.load_problem("van_der_pol").replace(references={"x1": None})
    random_model(problem).save(tmp_path / "model.onnx")
    options = ["--model", tmp_path / "model.onnx", "--duration", 50, "--json"]
    ours, theirs = (json.loads(vdp(verb, *options).stdout) for verb in ("run", "simulate"))
    assert ours["sources"]["network"]
    for key in theirs.keys() - {"compute_time"}:
        assert ours[key] == theirs[key]


def test_ctrl_c_ends_a_real_time_run_cleanly_and_closes_the_bag(robot, tmp_path):
    run, nodes = running(robot, "--realtime", "--bag", tmp_path / "bag")
    os.killpg(run.pid, signal.SIGINT)
    result = json.loads(run.communicate(timeout=60)[0])
    assert (run.returncode, result["interrupted"]) == (0, True)
    assert result["steps"] >= 2
    assert result["timing"]["jitter"]["max_us"] > 0
    assert "Traceback" not in run.errors()
    assert len(nodes) == 5
    assert gone(nodes.values())
    assert (tmp_path / "bag" / "metadata.yaml").exists()
    assert not read_samples(tmp_path / "bag").cut_short


def test_a_node_that_dies_ends_the_run_with_its_name(robot, tmp_path):
    run, nodes = running(robot, "--bag", tmp_path / "bag")
    os.kill(nodes["reference"], signal.SIGKILL)
    assert run.wait(60) == 1
    assert "reference_node died of SIGKILL" in run.errors()
    assert gone(nodes.values())
    assert (tmp_path / "bag" / "metadata.yaml").exists()


@pytest.mark.parametrize("name", ["mpc", "logger", "plant"])
def test_a_stall_ends_the_run_naming_who_is_awaited(robot, name):
    run, nodes = running(robot, "--stall-timeout", 3)
    os.kill(nodes[name], signal.SIGSTOP)
    assert run.wait(90) == 1
    assert f"waited 3 s for {name}_node" in run.errors()
    assert gone(nodes.values())


def test_no_node_outlives_a_killed_run(robot):
    run, nodes = running(robot)
    run.kill()
    assert robot.until(lambda: gone(nodes.values()))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["van_der_poll"], "did you mean 'van_der_pol'"),
        (["--model", "absent.onnx"], "absent.onnx"),
        (["--noise", "x3=1"], "unknown name 'x3'"),
        (["--reference", "sine(1)"], "AMPLITUDE"),
        (["--duration", "-1"], "duration"),
        (["--duration", "1e12"], "past the limit"),
        (["--namespace", "a-b"], "not a ROS name"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(vdp, tmp_path, options, complaint):
    result = vdp("run", *options, "--bag", tmp_path / "bag")
    assert result.exit_code == 2
    assert complaint in result.stderr
    assert not (tmp_path / "bag").exists()


def test_a_bag_is_never_overwritten(vdp, tmp_path):
    result = vdp("run", "--bag", tmp_path)
    assert result.exit_code == 2
    assert "never overwritten" in result.stderr
