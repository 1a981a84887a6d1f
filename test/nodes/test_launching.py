"""The launch files. These need ROS's `launch`, and the package built by colcon and sourced."""

import subprocess
from itertools import count

import pytest

pytest.importorskip("launch.actions")  # `launch` alone would find this project's folder
pytest.importorskip("launch_pytest")

import launch_pytest
from ament_index_python import get_resources
from launch.actions import IncludeLaunchDescription
from launch.launch_description import LaunchDescription
from launch.launch_description_sources import AnyLaunchDescriptionSource
from launch_pytest.actions import ReadyToTest
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool

from vdp_control.files import bundled
from vdp_control.recording.samples import read_samples

if "vdp_control" not in get_resources("packages"):
    pytest.skip("needs the package built by colcon, and sourced", allow_module_level=True)


def launched(file, **arguments):
    source = str(bundled("launch", f"{file}.launch.py"))
    pairs = [(name, str(value)) for name, value in arguments.items()]
    include = IncludeLaunchDescription(AnyLaunchDescriptionSource(source), launch_arguments=pairs)
    return LaunchDescription([include, ReadyToTest()])


@launch_pytest.fixture(params=["mpc", "nn"])
def closed_loop(request, robot):
    arguments = {"controller": request.param, "duration": "inf", "namespace": robot.namespace}
    return launched("closed_loop", **arguments), request.param


@pytest.mark.launch(fixture=closed_loop)
def test_the_closed_loop_follows_its_reference(closed_loop, robot):
    samples = robot.listen(JointState, "sample")
    robot.until(lambda: len(samples) > 400)
    errors = sorted(abs(sample.position[0] - sample.position[2]) for sample in samples)
    sources = [sample.header.frame_id for sample in samples]
    assert errors[len(errors) // 2] < 0.1
    assert sources.count({"mpc": "mpc", "nn": "network"}[closed_loop[1]]) > len(sources) / 2


@launch_pytest.fixture
def record(robot, tmp_path):
    return launched("record", bag=tmp_path / "bag", duration=100, namespace=robot.namespace)


@pytest.mark.launch(fixture=record)
def test_recording_ends_by_itself_with_every_step(robot, tmp_path):
    robot.until((tmp_path / "bag" / "metadata.yaml").exists)
    samples = read_samples(tmp_path / "bag")
    assert (len(samples.z), samples.dropped, samples.cut_short) == (200, {}, False)


@launch_pytest.fixture
def deploy(robot):
    return launched("deploy", model="van_der_pol", namespace=robot.namespace)


@pytest.mark.launch(fixture=deploy)
def test_a_deployed_model_waits_to_be_enabled(robot):
    commands, clock = robot.listen(JointState, "command"), count(1)
    state, reference = (robot.publisher(JointState, topic) for topic in ("state", "reference"))

    def send():
        reference.publish(robot.joint_state(x1=0.5))
        state.publish(robot.joint_state(next(clock), x1=0, x2=0))

    robot.until(lambda: len(robot.reports("nn_node")) > 1 and robot.reports("timing_node"), send)
    assert not commands
    assert robot.call(SetBool, "nn_node/enable", data=True).success
    assert robot.until(lambda: [command for command in commands if command.effort[0] > 0], send)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["closed_loop.launch.py", "duration:=5", "mu:=2", "noise:=0.01"], 0, "10 steps"),
        (["closed_loop.launch.py", "nois:=0.01"], 1, "did you mean 'noise'"),
        (["deploy.launch.py"], 1, "explicit model"),
        (["deploy.launch.py", "model:=absent.onnx"], 1, "nn_node ended with status 2"),
    ],
)
def test_ros2_launch_exits_with_what_happened(robot, arguments, status, words):
    command = ["ros2", "launch", "vdp_control", *arguments, f"namespace:={robot.namespace}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == status
    assert words in result.stdout + result.stderr
