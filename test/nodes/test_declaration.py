from pathlib import Path

import pytest
import yaml

pytest.importorskip("rclpy")

from vdp_control.errors import InputError
from vdp_control.nodes.declaration import declare, refuse_qos_overrides
from vdp_control.nodes.graph import deployed
from vdp_control.nodes.parameter_files import take_files
from vdp_control.nodes.parameters import SCHEMAS


@pytest.fixture
def given(rclpy, tmp_path):
    """Return the parameters that a node makes of `-p` pairs and a file, and the node."""
    nodes = []

    def given(name, *pairs, file=None, words=()):
        arguments = [*(word for pair in pairs for word in ("-p", pair))]
        if file is not None:
            Path(path := f"{tmp_path}/params.yaml").write_bytes(file.encode())
            arguments = ["-p", "stall_timeout:=1", "--params-file", path, *arguments]
        arguments, files = take_files(["--ros-args", *arguments, *words])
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
        ("MPC_node: {ros__parameters: {horizon: 7}}", "did you mean 'mpc_node'"),
        ("MPC-NODE: {ros__parameters: {horizon: 7}}", "unknown node"),
        ("/smi/mpc_node: {ros__parameters: {horizon: 7}}", "no section is for /sim/mpc_node"),
        ("/mpc_node: {ros__parameters: {horizon: 7}}", "no section is for /sim/mpc_node"),
        ("controller: {ros__parameters: {horizon: 7}}", "no section is for /sim/mpc_node"),
        ("mpc_node: {ros__parameters: {enabled: }}", "enabled is blank"),
        ("/**: {ros__parameters: {horizon: ~}}", "horizon is blank"),
        ("mpc_node: {ros__parameters: {mu: }}", "mu is blank"),
        ("mpc_node: {ros__parameters: {u_prev: {u: }}}", "u_prev.u is blank"),
        ("mpc_node: {ros__parameters: {use_sim_time: }}", "use_sim_time is blank"),
        ("mpc_node: {ros__parameters: {enabled: ''}}", "enabled: should be a valid boolean"),
        ("mpc_node: {ros__parameters: {qos_overrides: {/a: {}}}}", "qos_overrides is not"),
        ("mpc_node: {ros__parameters: {qos_overrides./a.depth: 1}}", "qos_overrides is not"),
        ("mpc_node: {ros__parameters: {start_type_description_service: no}}", "command line"),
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
        ("mpc_node", ["use_sim_times:=true"], "did you mean 'use_sim_time'"),
        ("mpc_node", ["use_sim_time:=maybe"], "use_sim_time: should be a valid boolean"),
        ("timing_node", ["pace:=lockstep", "qos_overrides./a.publisher.depth:=1"], "not supported"),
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


@pytest.mark.parametrize("value", ["true", "1", "'yes'"])
def test_simulated_time_is_followed_however_it_is_written(given, value):
    assert given("timing_node", f"use_sim_time:={value}")[1].get_clock().ros_time_is_active


@pytest.mark.parametrize(
    "file",
    [
        "amcl: {ros__parameters: {alpha1: 0.2}}",
        "nn_node: {ros__parameters: {guard: safe}}",
        "{/**: {ros__parameters: {poll: 0}}, /smi/mpc_node: {ros__parameters: {horizon: 7}}}",
    ],
)
def test_a_file_that_may_have_missed_its_node_is_remarked_on(given, capfd, file):
    given("mpc_node", file=file)
    assert "no section is for /sim/mpc_node" in capfd.readouterr().err


def test_qos_overrides_for_all_nodes_are_refused_for_our_topics_alone(given, tmp_path):
    from std_msgs.msg import String

    file = "/**: {ros__parameters: {qos_overrides: {/sim/command: {publisher: {depth: 1}}}}}"
    _, node = given("mpc_node", file=file)
    _, files = take_files(["--params-file", f"{tmp_path}/params.yaml"])
    refuse_qos_overrides(node, files)
    node.create_publisher(String, "command", 1)
    with pytest.raises(InputError, match=r"/sim/command\.publisher\.depth: qos_overrides is not"):
        refuse_qos_overrides(node, files)


@pytest.fixture
def deploy(given, tmp_path):
    """Return the parameters of a deployed node, given a `params_file` or what it inherits."""

    def deploy(name="nn_node", *, file="", inherited=(), inherited_file="", **arguments):
        (path := tmp_path / "file.yaml").write_text(file or inherited_file)
        graph = deployed({"model": "m"} | arguments, params_file=str(path) if file else "")
        graph.inherited = [*inherited, *([str(path)] if inherited_file else [])]
        return given(name, words=graph.ros_arguments(name))[0]

    return deploy


def test_a_deployment_is_enabled_only_by_its_argument(deploy):
    ours, everyones = (f"{to}: {{ros__parameters: {{enabled: true}}}}" for to in ("nn_node", "/**"))
    assert not deploy().enabled
    assert not deploy(file=ours).enabled
    assert not deploy(inherited_file=ours).enabled
    assert deploy(enabled="true").enabled
    assert not deploy(inherited_file=everyones, inherited=[("enabled", True)]).enabled


def test_what_is_inherited_yields_to_arguments_and_may_be_for_strangers(deploy):
    inherited = [("model", "burger"), ("mode", [1, 2]), ("guard", "safe")]
    loose = "amcl: {ros__parameters: {alpha1: 1, alpha1: 2}}"
    parameters = deploy(inherited=inherited, inherited_file=loose)
    assert (parameters.model, parameters.guard) == ("m", "safe")
    with pytest.raises(InputError, match="repeated"):
        deploy(inherited_file=loose.replace("amcl", "nn_node"))


def test_a_file_must_reach_a_node_of_the_graph(deploy, capfd):
    deploy("timing_node", file="nn_node: {ros__parameters: {guard: safe}}")
    assert not capfd.readouterr().err
    with pytest.raises(InputError, match="no section is for /sim/nn_node; it has mpc_node"):
        deploy(file="mpc_node: {ros__parameters: {horizon: 7}}")


@pytest.mark.parametrize(
    ("name", "pairs"),
    [
        *((name, ["model:=m"] if name == "nn_node" else []) for name in SCHEMAS),
        ("plant_node", ["mu:=2", "noise.x1:=0.1", "start:=[1.0, 0.5]", "use_sim_time:=true"]),
        ("mpc_node", ["mu:=2", "horizon:=7", "cpus:=[0, 1]", "enabled:=false"]),
        ("mpc_node", ["problem_parameters:=mu=2"]),
        ("nn_node", ["model:=m", "guard:=off"]),
    ],
)
def test_a_dump_reloads(given, name, pairs):
    """The file is made as `ros2 param dump` makes it."""
    from rclpy.parameter import parameter_value_to_python

    def dump(node):
        values = {
            key: parameter_value_to_python(parameter.get_parameter_value())
            for key, parameter in node.get_parameters_by_prefix("").items()
        }
        return yaml.safe_dump({node.get_fully_qualified_name(): {"ros__parameters": values}})

    parameters, node = given(name, *pairs)
    again, reloaded = given(name, file=dump(node))
    assert (again.model_dump(), dump(reloaded)) == (parameters.model_dump(), dump(node))


def test_typed_problem_parameters_overrule_a_dump(given):
    """A dump of `mpc_node` holds each of the problem's parameters under its own name."""
    dump = "/sim/mpc_node: {ros__parameters: {mu: 1.5, problem_parameters: ''}}"
    assert given("mpc_node", file=dump)[0].load().parameters == {"mu": 1.5}
    assert given("mpc_node", "problem_parameters:=mu=2", file=dump)[0].load().parameters == {
        "mu": 2
    }
