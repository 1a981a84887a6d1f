"""From what a node was given to checked parameters, declared to ROS with their descriptions."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import RootModel
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from vdp_control.errors import InputError, unknown_name
from vdp_control.nodes.parameter_files import OF_ANY_NODE, Files, Given
from vdp_control.nodes.parameters import Common, MpcParameters, PlantParameters, Tunable
from vdp_control.problem.tunable import SECTIONS
from vdp_control.reading.documents import validate
from vdp_control.reading.fields import Finite

Parameters = TypeVar("Parameters", bound=Common)

_SWITCHES_OF_ROS = ("use_sim_time", "start_type_description_service")
_NEVER_INHERITED = ("enabled", "allow")
"""What an including launch file sets for all its nodes must not unlock a robot."""
_NO_QOS = "qos_overrides is not supported, as the quality of service is fixed; remove it"


def declare(
    node: Node, schema: type[Parameters], files: Files, settable: Collection[str]
) -> Parameters:
    """Check and declare the parameters. All but those in `settable` are read-only.

    `node` must have declared its overrides automatically.
    """
    given = _gather(node, files)
    if (qos := given.pop("qos_overrides", None)) and not qos.shared:
        raise _fault(qos, _NO_QOS)
    for name in _SWITCHES_OF_ROS:
        if name in given:
            _set_switch(node, name, given.pop(name))

    tuning = _take_tuning(given) if issubclass(schema, MpcParameters) else {}
    parameters, numbers = _check(schema, given)
    for name, field in schema.model_fields.items():
        value = getattr(parameters, name)
        descriptor = ParameterDescriptor(
            description=field.description,
            read_only=name not in settable,
            dynamic_typing=value in (None, []),  # ROS cannot tell the type of these
        )
        # None would be dumped as a blank, which is refused.
        value = "" if value is None else value
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    if isinstance(parameters, MpcParameters):  # whose node declares all the problem's numbers
        return parameters.with_tuning(numbers | tuning)
    for name, number in numbers.items():
        descriptor = ParameterDescriptor(description="Of the problem.", read_only=True)
        node.declare_parameter(name, number, descriptor, ignore_override=True)
    if isinstance(parameters, Tunable) and numbers:  # only now, or a dump would hold them twice
        pairs = [parameters.problem_parameters, *(f"{name}={x}" for name, x in numbers.items())]
        return parameters.model_copy(update={"problem_parameters": ", ".join(pairs)})
    return parameters


def refuse_qos_overrides(node: Node, files: Files) -> None:
    """Refuse those that are offered to every node, if they name a topic that this one uses.

    Call it once the node has its publishers and subscriptions.
    """
    ends = {"publisher": node.publishers, "subscription": node.subscriptions}
    ours = tuple(f"qos_overrides.{end.topic_name}.{kind}" for kind in ends for end in ends[kind])
    for source in files.sources:
        for name, item in source.read(node.get_fully_qualified_name()).items():
            for key in _leaves(name, item.value):
                if key.startswith(ours) and "/parameter_events." not in key:
                    raise _fault(item, f"{key}: {_NO_QOS}, or put it under another node's name")


def _take_tuning(given: dict[str, Given]) -> dict[str, Any]:
    """Remove the weights and limits from what is given, and return them by their dotted names."""
    tuning: dict[str, Any] = {}
    for name in given.keys() & SECTIONS:
        _refuse_blank(name, given[name])
        tuning |= _leaves(name, given.pop(name).value, dict)
    return tuning


def _gather(node: Node, files: Files) -> dict[str, Given]:
    """Merge the command line and the files, and take from `node` what it declared by itself."""
    typed: dict[str, Given] = {}
    for name, parameter in node.get_parameters_by_prefix("").items():
        typed[name] = Given(parameter.value, "")
        if name not in _SWITCHES_OF_ROS:
            node.undeclare_parameter(name)
    given, full_name, log = dict(typed), node.get_fully_qualified_name(), node.get_logger()
    for source in files.sources:
        for name, item in source.read(full_name).items():
            if item.inherited and item.shared and name in _NEVER_INHERITED:
                log.warning(f"{item.source}: {name} is for all nodes; pass it to the include")
            elif item.value is None or name not in source.later or name not in typed:
                given[name] = item
        if doubt := source.check_audience(full_name, files.peers):
            log.warning(doubt)
    return _nested(given)


def _set_switch(node: Node, name: str, item: Given) -> None:
    """Honour one of ROS's own parameters, which ROS ignores unless it is a boolean."""
    _refuse_blank(name, item)
    on = validate(RootModel[bool], item.value, f"{item.source}: {name}".removeprefix(": ")).root
    if node.has_parameter(name) and node.get_parameter(name).value is on:
        return
    if name != "use_sim_time":
        raise _fault(item, f"{name} can only be set on the command line, as -p {name}:={on}")
    node.undeclare_parameter(name)  # it may have been declared as a text or a number
    node.declare_parameter(name, on, ignore_override=True)


def _leaves(name: str, value: Any, kinds: Any = dict | list) -> dict[str, Any]:
    """Flatten mappings and lists, or these `kinds`, joining the keys with dots as ROS does."""
    if not isinstance(value, kinds):
        return {name: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in members for k, v in _leaves(f"{name}.{key}", item, kinds).items()}


def _refuse_blank(name: str, item: Given) -> None:
    for key, value in _leaves(name, item.value).items():
        if value is None:
            raise _fault(item, f"{key} is blank: give it a value, or remove it for the default")


def _fault(item: Given, complaint: str) -> InputError:
    return InputError(f"{item.source}: {complaint}".removeprefix(": "))


def _nested(given: dict[str, Given]) -> dict[str, Given]:
    """Gather `noise.x1` and `noise.x2` into one mapping."""
    nested: dict[str, Given] = {}
    for key, item in given.items():
        name, dot, member = key.partition(".")
        if dot:
            earlier = nested.get(name, item).value
            members = earlier if isinstance(earlier, dict) else {}
            shared = item.shared and nested.get(name, item).shared
            item = item._replace(value=members | {member: item.value}, shared=shared)
        nested[name] = item
    return nested


def _check(
    schema: type[Parameters], given: dict[str, Given]
) -> tuple[Parameters, dict[str, float]]:
    """Return the parameters, and the values of the problem's own that were given by name."""
    values, others = {}, dict(given)
    for name, field in schema.model_fields.items():
        if item := others.pop(name, None):
            _refuse_blank(name, item)
            if item.value != "" or field.default is not None:  # '' is how None is dumped
                values[name] = item.value
    source = ", ".join(sorted({item.source for item in given.values()} - {""}))
    parameters = validate(schema, values, source)

    valid, numbers = list(schema.model_fields), {}
    if isinstance(parameters, Tunable) and others.keys() - OF_ANY_NODE:
        valid += parameters.load().parameters
        named = {name: others.pop(name).value for name in valid if name in others}
        for name in named:
            _refuse_blank(name, given[name])
        numbers = validate(RootModel[dict[str, Finite]], named, source).root

    # A simulated graph offers everything to all its nodes, and the plant looks for mistakes.
    simulated = parameters.pace != "live"
    if simulated and not isinstance(parameters, PlantParameters):
        return parameters, numbers
    valid.append("use_sim_time")
    for name, item in others.items():
        for_sibling = (item.shared or simulated) and name in OF_ANY_NODE
        for_stranger = item.shared and (
            item.inherited or not get_close_matches(name, valid, cutoff=0.8)
        )
        if not (for_sibling or for_stranger):
            names = dict.fromkeys([*valid, *(sorted(OF_ANY_NODE) if simulated else ())])
            raise _fault(item, unknown_name("parameter", name, names))
    return parameters, numbers
