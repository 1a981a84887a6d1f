"""What the six nodes share: starting, stopping, quality of service, and dropping bad messages."""

import gc
import json
import math
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Generic

import rclpy
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from vdp_control.errors import InputError, VdpError
from vdp_control.messages.wiring import Port
from vdp_control.nodes.declaration import Parameters, declare, refuse_qos_overrides
from vdp_control.nodes.graph import dds_profile
from vdp_control.nodes.parameter_files import take_files
from vdp_control.nodes.parameters import SCHEMAS
from vdp_control.nodes.spin import Spinner
from vdp_control.problem.schema import MAX_HORIZON
from vdp_control.reading.files import check_distinct, check_writable, write_atomically

QUEUE = 2000
"""Messages that a node which must see them all can fall behind by."""
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LOSSLESS = QoSProfile(depth=QUEUE + MAX_HORIZON, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""In a simulated graph: also delivers what was published before the two nodes found each other."""


class BaseNode(Generic[Parameters]):
    """A ROS node whose messages are handled by a `Spinner`."""

    settable: ClassVar[tuple[str, ...]] = ()
    """The parameters that can be set while it runs."""
    stop_signals: ClassVar[tuple[signal.Signals, ...]] = (
        signal.SIGINT,
        signal.SIGTERM,
        signal.SIGHUP,
        signal.SIGQUIT,
        signal.SIGUSR1,
        signal.SIGUSR2,
        signal.SIGALRM,
        signal.SIGXCPU,
    )
    """Each would kill the process before `close`, so each ends the node in good order instead."""

    def __init__(self, ros: Node, spinner: Spinner, parameters: Parameters) -> None:
        self.ros, self.spinner, self.parameters = ros, spinner, parameters
        self.log = ros.get_logger()
        self.simulated = parameters.pace != "live"
        self.lockstep = parameters.pace == "lockstep"
        self.dropped = 0
        self._complained, self._complaint = -math.inf, ""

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
        live = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        qos = qos or (LOSSLESS if self.simulated else live)
        return self.spinner.subscribe(message_type, topic, self.checked(topic, callback), qos)

    def checked(self, topic: str, callback: Callable[[bytes], None]) -> Callable[[bytes], None]:
        """Wrap a callback, so that a message for which it raises InputError is dropped."""

        def checked(raw: bytes) -> None:
            try:
                callback(raw)
            except InputError as error:
                self._drop(topic, error)

        return checked

    @property
    def recent_drop(self) -> str:
        """Why a message was dropped in the last few seconds, or ""."""
        return self._complaint if time.monotonic() < self._complained + 3 else ""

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
            self._complaint = f"dropped a message on {topic}: {error}"
            self.log.warning(f"{self._complaint} ({self.dropped} so far)")


def message_type(port: Port) -> Any:
    """Return the class of a port's messages."""
    port.check_usable()
    try:
        return message_class(port.msgtype)
    except InputError as error:
        raise InputError(f"{port.topic}: {error}") from error


def message_class(msgtype: str) -> Any:
    """Return the class of a message type, such as nav_msgs/msg/Path."""
    package, _, name = msgtype.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"this ROS installation lacks {msgtype}") from error


def run_node(
    name: str,
    kind: type[BaseNode[Any]],
    arguments: Sequence[str] | None = None,
    show: Callable[[dict[str, Any]], None] | None = None,
) -> int:
    """Run a node until it ends or is sent one of its `stop_signals`. Return the exit status.

    `arguments` default to the command line's, and `show` is given the node's figures at the end.
    """
    spinner = Spinner()
    for number in kind.stop_signals:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, lambda *_: spinner.stop())
    try:
        arguments, files = take_files(sys.argv[1:] if arguments is None else arguments)
        ros = _join_graph(name, arguments)
        spinner.attach(ros)
        parameters = declare(ros, SCHEMAS[name], files, kind.settable)
        if parameters.summary:
            inputs = [getattr(parameters, key, "") for key in ("problem", "model", "wiring")]
            _check_summary(parameters.summary, [*inputs, *(s.name for s in files.sources)])
        node = kind(ros, spinner, parameters)
        with closing(node):
            refuse_qos_overrides(ros, files)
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
        for number in kind.stop_signals:
            signal.signal(number, signal.SIG_IGN)  # under `ros2 launch`, Ctrl-C arrives twice
        spinner.detach()
        rclpy.try_shutdown()
    return 0


def _check_summary(path: str, inputs: Sequence[str]) -> None:
    """A summary may replace only an earlier one: the file could be another node's input."""
    check_distinct(path, inputs)
    if check_writable(path).exists():
        with Path(path).open("rb") as file:
            if not re.fullmatch(rb'|\{\n  "(dropped_messages|steps|bag)".*', file.read(99), re.S):
                raise InputError(f"summary: {path} holds something else; give a new file's name")


def _join_graph(name: str, arguments: list[str]) -> Node:
    if arguments and arguments[0] != "--ros-args":
        raise InputError(f"expected --ros-args, as in `--ros-args -p NAME:=VALUE`: {arguments[0]}")
    try:
        logs = os.environ.get("ROS_LOG_DIR") or Path(os.environ.get("ROS_HOME") or "~/.ros", "log")
        check_writable(Path(logs, name).expanduser().with_suffix(".log"))
    except InputError:  # as on a read-only home, where ROS would refuse to start
        arguments = [*arguments, "--ros-args", "--disable-external-lib-logs"]
    try:
        os.environ |= dds_profile(os.environ)
        # rclpy's own handlers would close the context before the safe command is sent.
        rclpy.init(args=[name, *arguments], signal_handler_options=SignalHandlerOptions.NO)
        return Node(name, automatically_declare_parameters_from_overrides=True)
    except RuntimeError as error:
        if str(error).startswith("["):  # the list of the arguments that it did not understand
            raise InputError(
                f"ROS does not know {error}: put -p before each NAME:=VALUE"
            ) from error
        raise InputError(f"ROS could not start: {error}") from error
