"""The launch files. These need ROS's `launch`, and the package built by colcon and sourced."""

import json
import signal
import subprocess
from contextlib import suppress
from itertools import count

import psutil
import pytest

pytest.importorskip("launch.actions")  # `launch` alone would find this project's folder
pytest.importorskip("launch_pytest")

import launch_pytest
from ament_index_python import get_resources
from launch.actions import IncludeLaunchDescription
from launch.launch_description import LaunchDescription
from launch.launch_description_sources import AnyLaunchDescriptionSource
from launch_pytest.actions import ReadyToTest
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool

from vdp_control.problem.loading import bundled_problems, load_problem
from vdp_control.reading.files import bundled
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
        (["closed_loop.launch.py", "problem:=arm", "duration:=1", "signals:=0.9"], 0, "50 steps"),
        (["closed_loop.launch.py", "nois:=0.01"], 1, "did you mean 'noise'"),
        (["deploy.launch.py"], 1, "explicit model"),
        (["deploy.launch.py", "model:=absent.onnx"], 1, "nn_node ended with status 2"),
        (["deploy.launch.py", "model:=van_der_pol", "deadline:=soon"], 1, "timing_node ended"),
    ],
)
def test_ros2_launch_exits_with_what_happened(robot, arguments, status, words):
    command = ["ros2", "launch", "vdp_control", *arguments, f"namespace:={robot.namespace}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == status
    assert words in result.stdout + result.stderr


@pytest.mark.parametrize("name", bundled_problems())
def test_every_bundled_problem_runs_under_its_network(robot, name):
    arguments = [f"problem:={name}", "controller:=nn", f"duration:={20 * load_problem(name).step}"]
    test_ros2_launch_exits_with_what_happened(
        robot, ["closed_loop.launch.py", *arguments], 0, "0 missed deadlines"
    )


DEPLOY = str(bundled("launch", "deploy.launch.py"))
PARENT = f"""
from launch import LaunchDescription
from launch.actions import *
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import PushRosNamespace, SetParameter, SetParametersFromFile

def include(file="deploy", **arguments):
    path = {DEPLOY!r}.replace("deploy.launch", file + ".launch")
    return IncludeLaunchDescription(path, launch_arguments=arguments.items())

def deploy(**arguments):
    return include(model="van_der_pol", **arguments)

def generate_launch_description():
    return LaunchDescription([PushRosNamespace(LaunchConfiguration("base")), %s])
"""
BYSTANDER = 'ExecuteProcess(cmd=["sleep", "600"])'


class Parent:
    """`ros2 launch` of a user's file, which pushes the robot's namespace, given as `base`."""

    def __init__(self, robot, file, arguments):
        self.robot, self._log = robot, file.with_suffix(".log")
        command = ["ros2", "launch", "--noninteractive", file, f"base:={robot.namespace}"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*command, *arguments], stdout=log, stderr=log)
        self.process.errors = self._log.read_text
        robot.processes.append(self.process)

    def says(self, words):
        return self.robot.until(lambda: words in self._log.read_text())

    def parameters(self, node, *names):
        """The values of a node, once it has declared them."""
        self.robot.until(lambda: self.robot.reports(node))
        return self.robot.get_parameters(node, *names)

    def children(self, word=""):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                found += [child] if word in " ".join(child.cmdline()) else []
        return found

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)


@pytest.fixture
def parent(robot, tmp_path):
    """Launch a file, or Python actions in a file that has the same name as ours."""
    parents = []

    def parent(text, *arguments, name="deploy.launch.py"):
        (tmp_path / name).write_text(PARENT % text if name.endswith(".py") else text)
        parents.append(Parent(robot, tmp_path / name, arguments))
        return parents[-1]

    yield parent
    for launch in parents:
        launch.interrupt()


R1 = {"namespace": "r1", "enabled": "true", "guard": "safe", "use_sim_time": "true"}
R1_XML = "".join(f'<arg name="{name}" value="{value}"/>' for name, value in R1.items())
MODEL_XML = '<arg name="model" value="van_der_pol"/>'


def as_yaml(**arguments):
    pairs = [{"name": k, "value": v} for k, v in (arguments | {"model": "van_der_pol"}).items()]
    return {"include": {"file": DEPLOY, "arg": pairs}}


TWO_ROBOTS = {
    "deploy.launch.py": f"deploy(**{R1}), deploy()",
    "grouped.launch.py": f"GroupAction([deploy(**{R1})]), GroupAction([deploy()])",
    "two.launch.xml": f"""<launch><push_ros_namespace namespace="$(var base)"/>
        <include file="{DEPLOY}">{MODEL_XML}{R1_XML}</include>
        <include file="{DEPLOY}">{MODEL_XML}</include></launch>""",
    "two.launch.yaml": json.dumps(
        {"launch": [{"push_ros_namespace": {"namespace": "$(var base)"}}, as_yaml(**R1), as_yaml()]}
    ),
}


@pytest.mark.parametrize("name", TWO_ROBOTS)
def test_an_include_gets_its_own_arguments_and_no_others(parent, name):
    launch = parent(TWO_ROBOTS[name], "enabled:=true", "wiring:=lamps", "rviz:=true", name=name)
    names = ("enabled", "guard", "use_sim_time")
    assert launch.parameters("r1/nn_node", *names) == [True, "safe", True]
    assert launch.parameters("nn_node", *names) == [False, "mpc", False]
    assert launch.parameters("r1/timing_node", "use_sim_time") == [True]
    assert launch.says("not used by it: wiring, enabled")
    assert launch.interrupt() == 0


def test_an_include_leaves_the_arguments_of_its_parent_as_they_were(parent):
    launch = parent("""
        DeclareLaunchArgument("enabled", default_value="false"),
        deploy(namespace="r1", enabled="true"),
        DeclareLaunchArgument("namespace", default_value="r2"),
        DeclareLaunchArgument("controller", default_value="pid"),
        LogInfo(msg=[LaunchConfiguration(name) for name in ("enabled", "namespace", "controller")])
    """)
    assert launch.says("falser2pid")


def test_parameters_for_all_nodes_apply_if_they_are_ours_and_never_enable(parent, tmp_path):
    (tmp_path / "all.yaml").write_text("""
        amcl: {ros__parameters: {alpha1: 0.2}}
        /**: {ros__parameters: {enabled: true, poll: 0, guards: 3}}
    """)
    values = {"use_sim_time": True, "enabled": True, "mode": "a: b", "model": "burger"}
    launch = parent(f"""
        *(SetParameter(name, value) for name, value in {values}.items()),
        SetParametersFromFile("{tmp_path}/all.yaml"),
        deploy(),
        OpaqueFunction(function=lambda context: [
            LogInfo(msg=f"{{len(context.launch_configurations['global_params'])}} are left")
        ]),
    """)
    names = ("use_sim_time", "enabled", "model", "poll")
    assert launch.parameters("nn_node", *names) == [True, False, "van_der_pol", 0]
    assert launch.parameters("timing_node", "use_sim_time") == [True]
    assert launch.says("5 are left")


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ("deploy(gaurd='safe')", "did you mean 'guard'"),
        ("include('closed_loop', nois='0.1')", "did you mean 'noise'"),
        ("TimerAction(period=0.1, actions=[include()])", "explicit model"),
    ],
)
def test_a_mistake_in_an_include_stops_that_graph_alone_and_loudly(parent, robot, action, words):
    launch = parent(f"{BYSTANDER}, {action}")
    assert launch.says(words) and launch.says("vdp_control has stopped")
    robot.until(lambda: not launch.children("_node"))
    assert launch.children("sleep")
    assert launch.interrupt() == 1


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_the_end_of_one_controller_leaves_the_rest_running(parent, robot, number, status):
    launch = parent("deploy(namespace='r1'), deploy(namespace='r2')")
    for name in ("r1/nn_node", "r1/timing_node", "r2/nn_node", "r2/timing_node"):
        launch.parameters(name, "pace")
    launch.children(f"nn_node --ros-args -r __ns:={robot.namespace}/r1")[0].send_signal(number)
    assert launch.says("r1/nn_node " + ("ended with status -9" if status else "has finished"))
    robot.until(lambda: not launch.children(f"{robot.namespace}/r1"))
    robot.spin(1)
    assert len(launch.children(f"{robot.namespace}/r2")) == 2
    assert launch.interrupt() == status


def test_an_included_simulation_keeps_to_the_pushed_namespace(parent, robot):
    ours, everyones = robot.listen(Clock, "sim/clock"), robot.listen(Clock, "/clock")
    launch = parent("include('closed_loop', realtime='true', duration='inf', mu='2')")
    assert launch.parameters("sim/mpc_node", "mu") == [2]
    robot.until(lambda: len(ours) > 1)
    assert not everyones
