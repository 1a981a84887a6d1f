"""How `vdp run` takes the signals of a terminal."""

import json
import signal
from functools import partial

import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState

from vdp_control.recording.samples import read_samples


def running(robot, bag, **options):
    samples = robot.listen(JointState, "sample")
    arguments = ("--duration", 1e6, "--bag", bag, "--namespace", robot.namespace, "--json")
    process = robot.vdp("run", "van_der_pol", *arguments, **options)
    robot.until(lambda: len(samples) > 10)
    return process, samples


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT])
def test_it_ends_with_a_closed_bag_and_the_figures(robot, tmp_path, number):
    as_in_a_terminal = partial(signal.signal, number, signal.SIG_DFL)
    process, _ = running(robot, tmp_path / "bag", preexec_fn=as_in_a_terminal)
    process.send_signal(number)
    assert json.loads(process.communicate(timeout=60)[0])["interrupted"]
    assert process.returncode == 0, process.errors()
    assert not read_samples(tmp_path / "bag").cut_short


def test_under_nohup_it_outlives_a_hangup(robot, tmp_path):
    nohup = partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    process, _ = running(robot, tmp_path / "bag", preexec_fn=nohup)
    process.send_signal(signal.SIGHUP)
    robot.spin(3)
    assert process.poll() is None
    assert not (tmp_path / "bag" / "metadata.yaml").exists()
    process.terminate()
    assert process.wait(60) == 0
