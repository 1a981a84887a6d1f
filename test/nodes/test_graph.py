import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from vdp_control.errors import InputError
from vdp_control.nodes import graph


def simulated(parameters, **options):
    made = graph.simulated(parameters, **options)
    made.claim.close()
    return made


def test_it_imports_with_the_standard_library_alone():
    root = Path(graph.__file__).parents[2]
    subprocess.run([sys.executable, "-ES", "-c", f"import {graph.__name__}"], cwd=root, check=True)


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
    nodes = graph.deployed({"model": "m.onnx", "require_safe": "false", "deadline": 0.1}).nodes
    assert nodes["nn_node"] == {"model": "m.onnx", "enabled": False, "require_safe": True}
    assert list(nodes) == ["nn_node", "timing_node"]
    assert nodes["timing_node"]["deadline"] == 0.1


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: graph.deployed({"problem": "van_der_pol"}), "explicit model"),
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
