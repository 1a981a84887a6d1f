from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from vdp_control.errors import InputError
from vdp_control.nodes.declaration import declare
from vdp_control.nodes.parameter_files import take_files
from vdp_control.nodes.parameters import SCHEMAS


@pytest.fixture
def given(rclpy, tmp_path):
    """Return the parameters that a node makes of `-p` pairs and a file, and the node."""
    nodes = []

    def given(name, *pairs, file=None):
        arguments = [*(word for pair in pairs for word in ("-p", pair))]
        if file is not None:
            Path(path := f"{tmp_path}/params.yaml").write_bytes(file.encode())
            arguments = ["-p", "stall_timeout:=1", "--params-file", path, *arguments]
        arguments, files = take_files(["--ros-args", *arguments])
        options = {"automatically_declare_parameters_from_overrides": True, "namespace": "/sim"}
        nodes.append(rclpy.create_node(name, cli_args=arguments, **options))
        return declare(nodes[-1], SCHEMAS[name], files, ["enabled"]), nodes[-1]

    yield given
    for node in nodes:
        node.destroy_node()


@pytest.mark.parametrize("pair", ["mu:=2", "mu:=2.0", "mu:=20e-1", "problem_parameters:=mu=2"])
@pytest.mark.parametrize("name", ["plant_node", "mpc_node"])
def test_a_number_can_be_written_in_any_way(given, name, pair):
    assert given(name, pair)[0].load().parameters == {"mu": 2}


def test_each_parameter_is_declared_with_its_description(given):
    parameters, node = given("nn_node", "model:=m.onnx", "guard:=off", "compensate_delay:=1")
    assert (parameters.guard, node.get_parameter("compensate_delay").value) == ("off", 1.0)
    for name, field in type(parameters).model_fields.items():
        descriptor = node.describe_parameter(name)
        assert descriptor.description == field.description
        assert descriptor.read_only == (name != "enabled")


@pytest.mark.parametrize("cpus", ["1", "[1]", "'1,'"])
def test_cores_are_a_number_or_a_list(given, cpus):
    assert given("mpc_node", f"cpus:={cpus}")[0].cpus == [1]


@pytest.mark.parametrize("section", ["/**", "plant_node", "/sim/plant_node", "/*/plant_node"])
def test_a_file_as_people_save_it(given, section):
    lines = [f"\ufeff{section}:", "  ros__parameters:", "    mu: 2", "    start: [1, 0.5]  # é"]
    lines += ["    noise: {x1: 1e-5}", "    delay: 1", "    seed: 3", "    use_sim_time: true"]
    parameters, node = given("plant_node", "seed:=4", "disturbance.u:=0.1", file="\r\n".join(lines))
    assert (parameters.start, parameters.noise) == ("1, 0.5", "x1=1e-5")
    assert (parameters.delay, parameters.seed, parameters.disturbance) == (1, 4, "u=0.1")
    assert node.get_parameter("mu").value == 2
    assert node.get_parameter("use_sim_time").value


def test_the_later_of_a_file_and_a_pair_wins(given):
    file = "/**: {ros__parameters: {stall_timeout: 2, seed: 3}}"
    parameters, _ = given("reference_node", "seed:=4", file=file)
    assert (parameters.stall_timeout, parameters.seed) == (2, 4)


def test_a_simulation_finds_the_model_of_a_bundled_problem(given):
    assert given("nn_node", "pace:=lockstep")[0].model == "van_der_pol"
    assert given("nn_node", "pace:=lockstep", "problem:=cart_pole")[0].model == "cart_pole"


def test_what_a_file_says_to_other_nodes_is_left_alone(given):
    file = """
        /**: {ros__parameters: {robot_description: text, guard: safe, horizon: 7}}
        /elsewhere/mpc_node: {ros__parameters: {horizon: 9}}
        nn_node: {ros__parameters: {model: m.onnx}}
    """
    parameters, _ = given("mpc_node", file=file)
    assert (parameters.horizon, parameters.model) == (7, "")


@pytest.mark.parametrize(
    ("file", "complaint"),
    [
        ("mpc_node: {ros__parameters: {horizn: 7}}", "did you mean 'horizon'"),
        ("/**: {ros__parameters: {horizn: 7}}", "did you mean 'horizon'"),
        ("mpc_node: {ros__parameters: {guard: safe}}", "unknown parameter 'guard'"),
        ("mpc_nodes: {ros__parameters: {horizon: 7}}", "did you mean 'mpc_node'"),
        ("mpc_node: {ros_parameters: {horizon: 7}}", "two underscores"),
        ("horizon: 7", "ros__parameters"),
        ("mpc_node: {ros__parameters: {horizon: 7, horizon: 8}}", "horizon: this key is repeated"),
        ("mpc_node: {ros__parameters: {priority: 100}}", "priority: should be less than"),
        ("mpc_node: {ros__parameters: {mu: high}}", "expected a number"),
    ],
)
def test_a_faulty_file_is_named_with_the_key_and_the_fix(given, file, complaint):
    with pytest.raises(InputError, match=f"params.yaml.*{complaint}"):
        given("mpc_node", file=file)


@pytest.mark.parametrize(
    ("name", "pairs", "complaint"),
    [
        ("mpc_node", ["muu:=2"], "did you mean 'mu'"),
        ("nn_node", [], "give a model"),
        ("nn_node", ["pace:=lockstep", "problem:=mine.yaml"], "give a model"),
        ("nn_node", ["model:=m.onnx", "mu:=2"], "unknown parameter 'mu'"),
        ("plant_node", ["pace:=lockstep", "gaurd:=safe"], "did you mean 'guard'"),
        ("mpc_node", ["pace:=lockstep", "wiring:=w.yaml"], "could reach a robot"),
    ],
)
def test_bad_configuration_fails_at_the_start(given, name, pairs, complaint):
    with pytest.raises(InputError, match=complaint):
        given(name, *pairs)
