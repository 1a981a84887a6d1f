"""The `problem` topic, on which the controller latches the text of the problem it runs."""

from collections.abc import Callable
from typing import Any

from std_msgs.msg import String

from vdp_control.messages.cdr import STRING, Decoder, Field, serialise
from vdp_control.nodes.base import LATCHED, BaseNode
from vdp_control.problem.loading import parse_stored_problem
from vdp_control.problem.problem import Problem

TOPIC = "problem"


def advertise_problem(node: BaseNode[Any]) -> Callable[[Problem], None]:
    """Return a function that publishes a problem."""
    publish = node.spinner.advertise(String, TOPIC, LATCHED)
    return lambda problem: publish(serialise(STRING, {"data": problem.to_yaml()}))


def subscribe_problem(node: BaseNode[Any], callback: Callable[[Problem, bytes], None]) -> str:
    """Have `callback` called with each problem and its message. Return the topic's full name."""
    decode = Decoder(STRING, [Field("data")]).decode

    def parse(raw: bytes) -> None:
        callback(parse_stored_problem(decode(raw)[0], TOPIC), raw)

    return node.subscribe(String, TOPIC, parse, qos=LATCHED)
