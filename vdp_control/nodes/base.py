"""What the six nodes share: starting, stopping, quality of service, and dropping bad messages."""

import gc
import json
import math
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, ClassVar, Generic

import rclpy
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from vdp_control.errors import InputError, VdpError
from vdp_control.files import write_atomically
from vdp_control.nodes.declaration import Parameters, declare
from vdp_control.nodes.parameter_files import take_files
from vdp_control.nodes.parameters import SCHEMAS
from vdp_control.nodes.spin import Spinner

QUEUE = 2000
"""Messages that a node which must see them all can fall behind by."""
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LOSSLESS = QoSProfile(depth=QUEUE, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""In a simulated graph: also delivers what was published before the two nodes found each other."""


class BaseNode(Generic[Parameters]):
    """A ROS node whose messages are handled by a `Spinner`."""

    settable: ClassVar[tuple[str, ...]] = ()
    """The parameters that can be set while it runs."""

    def __init__(self, ros: Node, spinner: Spinner, parameters: Parameters) -> None:
        self.ros, self.spinner, self.parameters = ros, spinner, parameters
        self.log = ros.get_logger()
        self.simulated = parameters.pace != "live"
        self.lockstep = parameters.pace == "lockstep"
        self.dropped = 0
        self._complained = -math.inf

    def advertise(self, message_type: Any, topic: str, depth: int = 10) -> Callable[[bytes], None]:
        """Return a function that publishes CDR bytes, reliably."""
        qos = LOSSLESS if self.simulated else QoSProfile(depth=depth)
        return self.spinner.advertise(message_type, topic, qos)

    def subscribe(
        self,
        message_type: Any,
        topic: str,
        callback: Callable[[bytes], None],
        depth: int = QUEUE,
        *,
        qos: QoSProfile | None = None,
    ) -> str:
        """Listen, by default to reliable and best-effort publishers alike. Return the full name.

        A message for which `callback` raises InputError is logged and dropped.
        """

        def checked(raw: bytes) -> None:
            try:
                callback(raw)
            except InputError as error:
                self._drop(topic, error)

        live = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        qos = qos or (LOSSLESS if self.simulated else live)
        return self.spinner.subscribe(message_type, topic, checked, qos)

    def settle(self) -> float:
        """Do what is due. Return the `time.monotonic()` at which more is."""
        raise NotImplementedError

    def let_messages_gather(self) -> None:
        """In lockstep, where nobody waits for an onlooker, waking costs more than the messages."""
        if self.lockstep:
            time.sleep(0.02)

    def close(self) -> None:
        """Do what must be done before the node leaves the graph."""

    def summary(self) -> dict[str, Any]:
        """Return the node's figures."""
        return {"dropped_messages": self.dropped}

    def _drop(self, topic: str, error: InputError) -> None:
        self.dropped += 1
        if time.monotonic() > self._complained + 1:
            self._complained = time.monotonic()
            self.log.warning(f"dropped a message on {topic} ({self.dropped} so far): {error}")


def run_node(
    name: str,
    kind: type[BaseNode[Any]],
    arguments: Sequence[str] | None = None,
    show: Callable[[dict[str, Any]], None] | None = None,
) -> int:
    """Run a node until it ends or is sent SIGINT or SIGTERM. Return the exit status.

    `arguments` default to the command line's, and `show` is given the node's figures at the end.
    """
    spinner = Spinner()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: spinner.stop())
    arguments, files = take_files(sys.argv[1:] if arguments is None else arguments)
    try:
        ros = _join_graph(name, arguments)
        spinner.attach(ros)
        node = kind(ros, spinner, declare(ros, SCHEMAS[name], files, kind.settable))
        with closing(node):
            gc.freeze()  # or a full collection would now and then pause the loop for a long time
            spinner.spin(node.settle)
        if node.parameters.summary:
            write_atomically(node.parameters.summary, json.dumps(node.summary(), indent=2))
        if show:
            show(node.summary())
    except VdpError as error:
        print(f"Error: {name}: {error}", file=sys.stderr)
        return error.exit_status
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # under `ros2 launch`, Ctrl-C arrives twice
        spinner.detach()
        rclpy.try_shutdown()
    return 0


def _join_graph(name: str, arguments: list[str]) -> Node:
    if arguments and arguments[0] != "--ros-args":
        raise InputError(f"expected --ros-args, as in `--ros-args -p NAME:=VALUE`: {arguments[0]}")
    try:
        # rclpy's own handlers would close the context before the safe command is sent.
        rclpy.init(args=[name, *arguments], signal_handler_options=SignalHandlerOptions.NO)
        return Node(name, automatically_declare_parameters_from_overrides=True)
    except RuntimeError as error:
        if str(error).startswith("["):  # the list of the arguments that it did not understand
            raise InputError(
                f"ROS does not know {error}: put -p before each NAME:=VALUE"
            ) from error
        raise InputError(f"ROS could not start: {error}") from error
