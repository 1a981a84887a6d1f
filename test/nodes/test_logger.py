import json
import resource
from itertools import count

import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState
from std_msgs.msg import String

import vdp_control as vc
from vdp_control.messages.sample_message import SampleEncoder
from vdp_control.nodes.base import LATCHED
from vdp_control.recording.samples import read_samples

PROBLEM = vc.load_problem("van_der_pol")


@pytest.fixture
def send(robot):
    """Publish some samples as a controller would. Return how many have been sent in all."""
    robot.publisher(String, "problem", LATCHED).publish(String(data=PROBLEM.to_yaml()))
    publisher = robot.publisher(JointState, "sample", 2000)
    encode, steps = SampleEncoder(PROBLEM).encode, count(1)

    def send(n=20):
        for _ in range(n):
            k = next(steps)
            publisher.publish(encode(k * 500_000_000, "mpc", [k / 7, 0, 0, 0, 0.5, 1e-5, 1e-4]))
        return k

    return send


def rows(bag):
    try:
        return read_samples(bag).z[:, 0] * 7
    except vc.InputError:
        return []


def test_records_a_thousand_samples_a_second_and_a_kill_loses_none_on_disk(robot, send, tmp_path):
    logger = robot.start("logger", bag=tmp_path / "bag")
    robot.until(lambda: len(rows(tmp_path / "bag")), send, period=0.2)
    first = send(1)
    robot.until(lambda: send(20) > first + 2000)
    last = send(1)
    robot.until(lambda: rows(tmp_path / "bag")[-1] == pytest.approx(last), period=0.2)
    logger.kill()
    logger.wait()
    assert read_samples(tmp_path / "bag").cut_short
    assert rows(tmp_path / "bag")[first - last - 1 :] == pytest.approx(range(first, last + 1))


def test_a_full_disk_ends_it_with_a_message_and_leaves_a_readable_bag(robot, send, tmp_path):
    logger = robot.start("logger", bag=tmp_path / "bag")
    robot.until(lambda: len(rows(tmp_path / "bag")), send, period=0.2)
    [file] = (tmp_path / "bag").glob("*.mcap")
    room = file.stat().st_size + 5000
    resource.prlimit(logger.pid, resource.RLIMIT_FSIZE, (room, room))
    robot.until(lambda: "cannot write" in logger.errors(), send)
    assert logger.wait(60) == 1
    assert "Traceback" not in logger.errors()
    assert read_samples(tmp_path / "bag").cut_short


def test_nodes_started_one_by_one_record_a_bag_that_trains(robot, tmp_path):
    (tmp_path / "fast.yaml").write_text(PROBLEM.replace(step=0.1).to_yaml())
    logger = robot.start("logger", bag=tmp_path / "bag")
    robot.start("mpc", problem=tmp_path / "fast.yaml")
    robot.start("plant", problem=tmp_path / "fast.yaml", mu=2)
    robot.start("reference", problem=tmp_path / "fast.yaml", reference=0.5)
    robot.until(lambda: len(rows(tmp_path / "bag")) > 5, period=0.3)
    logger.terminate()
    topics = json.loads(logger.communicate(timeout=60)[0])["topics"]
    assert f"{robot.namespace}/problem" in topics
    samples = read_samples(tmp_path / "bag")
    assert (samples.problem.step, samples.cut_short) == (0.1, False)
    assert set(samples.z[:, 2]) == {0.5}
    assert len(set(samples.z[:, 0])) > 1
