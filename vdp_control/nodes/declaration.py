"""From what a node was given to checked parameters, declared to ROS with their descriptions."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import TypeVar

from pydantic import RootModel
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from vdp_control.errors import InputError, unknown_name
from vdp_control.nodes.parameter_files import Files, Given, read_parameters
from vdp_control.nodes.parameters import SCHEMAS, Common, PlantParameters, Tunable
from vdp_control.problem.documents import validate
from vdp_control.problem.fields import Finite

Parameters = TypeVar("Parameters", bound=Common)

_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides")
_OF_ANY_NODE = {name for schema in SCHEMAS.values() for name in schema.model_fields}


def declare(
    node: Node, schema: type[Parameters], files: Files, settable: Collection[str]
) -> Parameters:
    """Check and declare the parameters. All but those in `settable` are read-only.

    `node` must have declared its overrides automatically.
    """
    given: dict[str, Given] = {}
    for name, parameter in node.get_parameters_by_prefix("").items():
        if not name.startswith(_OF_ROS):
            given[name] = Given(parameter.value, "")
            node.undeclare_parameter(name)
    for path, later in files.items():
        read = read_parameters(path, node.get_fully_qualified_name())
        given |= {name: item for name, item in read.items() if name not in later}
    if "use_sim_time" in given:
        value = given["use_sim_time"]
        on = validate(RootModel[bool], value.value, f"{value.source}: use_sim_time").root
        node.set_parameters([Parameter("use_sim_time", value=on)])

    parameters, numbers = _check(schema, _nested(given))
    for name, field in schema.model_fields.items():
        value = getattr(parameters, name)
        descriptor = ParameterDescriptor(
            description=field.description,
            read_only=name not in settable,
            dynamic_typing=value in (None, []),  # ROS cannot tell the type of these
        )
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    for name, number in numbers.items():
        descriptor = ParameterDescriptor(description="Of the problem.", read_only=True)
        node.declare_parameter(name, number, descriptor, ignore_override=True)
    return parameters


def _nested(given: dict[str, Given]) -> dict[str, Given]:
    """Gather `noise.x1` and `noise.x2` into one mapping, and leave out what is ROS's own."""
    nested: dict[str, Given] = {}
    for key, item in given.items():
        name, dot, member = key.partition(".")
        if dot:
            earlier = nested.get(name, item).value
            members = earlier if isinstance(earlier, dict) else {}
            item = item._replace(value=members | {member: item.value})
        if name not in _OF_ROS:
            nested[name] = item
    return nested


def _check(
    schema: type[Parameters], given: dict[str, Given]
) -> tuple[Parameters, dict[str, float]]:
    """Return the parameters, and the values of the problem's own that were given by name."""
    values = {name: item.value for name, item in given.items() if name in schema.model_fields}
    others = {name: item for name, item in given.items() if name not in values}
    source = ", ".join(sorted({item.source for item in given.values()} - {""}))
    parameters = validate(schema, values, source)

    valid, numbers = list(schema.model_fields), {}
    if isinstance(parameters, Tunable) and others.keys() - _OF_ANY_NODE:
        valid += parameters.load().parameters
        named = {name: others.pop(name).value for name in valid if name in others}
        numbers = validate(RootModel[dict[str, Finite]], named, source).root
        pairs = [parameters.problem_parameters, *(f"{name}={x}" for name, x in numbers.items())]
        parameters = parameters.model_copy(update={"problem_parameters": ", ".join(pairs)})

    # A simulated graph offers everything to all its nodes, and the plant looks for mistakes.
    simulated = parameters.pace != "live"
    if simulated and not isinstance(parameters, PlantParameters):
        return parameters, numbers
    for name, item in others.items():
        for_sibling = (item.shared or simulated) and name in _OF_ANY_NODE
        for_stranger = item.shared and not get_close_matches(name, valid, cutoff=0.8)
        if not (for_sibling or for_stranger):
            names = dict.fromkeys([*valid, *(sorted(_OF_ANY_NODE) if simulated else ())])
            complaint = unknown_name("parameter", name, names)
            raise InputError(f"{item.source}: {complaint}".removeprefix(": "))
    return parameters, numbers
