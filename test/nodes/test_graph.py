import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from vdp_control.errors import InputError
from vdp_control.nodes import graph, launch_arguments
from vdp_control.nodes.launch_arguments import DEPLOYMENT, SIMULATION, graph_from


def simulated(parameters, **options):
    made = graph.simulated(parameters, **options)
    made.claim.close()
    return made


@pytest.mark.parametrize("module", [graph, launch_arguments])
def test_it_imports_with_the_standard_library_alone(module):
    root = Path(graph.__file__).parents[2]
    subprocess.run([sys.executable, "-ES", "-c", f"import {module.__name__}"], cwd=root, check=True)


def test_a_simulation_keeps_to_this_host_whatever_the_environment_says(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    monkeypatch.setenv("ROS_STATIC_PEERS", "robot.invalid")
    monkeypatch.setenv("ROS_DISCOVERY_SERVER", "robot.invalid")
    local, wide = simulated({}), simulated({}, discover_network=True)
    assert local.namespace.startswith("/sim")
    assert local.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert "robot.invalid" not in local.environment.values()
    assert wide.environment["ROS_STATIC_PEERS"] == "robot.invalid"


def test_two_simulations_never_share_a_namespace():
    name = f"/sim_{uuid.uuid4().hex}"
    first = graph.simulated({}, namespace=name)
    with first.claim:
        assert (first.namespace, simulated({}, namespace=name).namespace) == (name, f"{name}/run2")
    assert simulated({}, namespace=name).namespace == name


def test_the_plant_awaits_every_other_node():
    nodes = simulated({"bag": "b"}, controller="nn").nodes
    assert "nn_node" in nodes
    assert ["plant_node", *nodes["plant_node"]["awaits"].split(",")] == list(nodes)
    assert "logger_node" in nodes
    assert "logger_node" not in simulated({}).nodes


def test_deployment_starts_disabled_and_demands_safe_values():
    made = graph.deployed({"model": "m.onnx", "deadline": 0.1})
    nodes = made.nodes
    assert nodes["nn_node"] == {"model": "m.onnx", "enabled": False, "require_safe": True}
    assert list(nodes) == ["nn_node", "timing_node"]
    assert nodes["timing_node"]["deadline"] == 0.1


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: graph.deployed({"problem": "van_der_pol"}), "explicit model"),
        (lambda: graph.deployed({"model": "m", "require_safe": "false"}), "always needs"),
        (lambda: simulated({"pace": "live"}), "sets this itself"),
        (lambda: simulated({}, controller="mcp"), "valid: mpc, nn"),
        (lambda: simulated({}, namespace="a b"), "not a ROS name"),
    ],
)
def test_mistakes_are_named(make, complaint):
    with pytest.raises(InputError, match=complaint):
        make()


@pytest.mark.parametrize("text", ["007", "on", "[a, b]", "a: b # c", "é \"x\" 'y' \\ $(z):=😀"])
def test_text_reaches_the_node_as_it_was_typed(rclpy, text):
    arguments = ["--ros-args", *simulated({"bag": text}).ros_arguments("logger_node")]
    node = rclpy.create_node("logger_node", cli_args=arguments)
    assert node.declare_parameter("bag", "").value == text
    node.destroy_node()


@pytest.mark.parametrize(
    ("pushed", "given", "namespace"),
    [
        ("", "", ""),
        ("", "r1", "/r1"),
        ("/fleet", "", "/fleet"),
        ("/fleet", "r1", "/fleet/r1"),
        ("/fleet", "/r1", "/r1"),
        ("/", "r1", "/r1"),
    ],
)
def test_a_relative_namespace_is_inside_the_pushed_one(pushed, given, namespace):
    made = graph_from(graph.deployed, DEPLOYMENT, {"model": "m", "namespace": given}, pushed)
    assert made.namespace == namespace


def test_a_simulation_stays_out_of_the_pushed_namespace_itself():
    made = graph_from(simulated, SIMULATION, {"namespace": ""}, "/robot")
    assert made.namespace.startswith("/robot/sim")


def test_every_argument_but_those_of_launch_reaches_a_node():
    arguments = {"model": "m", "gaurd": "safe", "use_sim_time": "true", "sigterm_timeout": "9"}
    nodes = graph_from(graph.deployed, DEPLOYMENT, arguments).nodes
    assert nodes["nn_node"].keys() == {"model", "gaurd", "use_sim_time", "require_safe", "enabled"}
    assert nodes["timing_node"]["use_sim_time"] == "true"


def test_a_deployment_outlives_its_timing_node_unless_that_refused_a_setting():
    made = graph.deployed({"model": "m"})
    assert made.carries_on("timing_node", -9)
    assert not made.carries_on("timing_node", InputError.exit_status)
    assert not made.carries_on("nn_node", 0)


def test_a_simulation_has_a_clock_of_its_own(robot):
    from rosgraph_msgs.msg import Clock

    made = simulated({"use_sim_time": True}, realtime=True, namespace=robot.namespace)
    made.nodes["plant_node"]["awaits"] = ""
    clock = robot.listen(Clock, "clock")
    for name in ("plant", "timing"):
        robot.vdp("node", name, "--ros-args", *made.ros_arguments(f"{name}_node"))

    def followers():
        ends = robot.node.get_subscriptions_info_by_topic(f"{robot.namespace}/clock")
        return [end.node_name for end in ends]

    robot.until(lambda: clock and "timing_node" in followers())
    ends = robot.node.get_publishers_info_by_topic("/clock")
    ends += robot.node.get_subscriptions_info_by_topic("/clock")
    assert not [end for end in ends if end.node_namespace == robot.namespace]
