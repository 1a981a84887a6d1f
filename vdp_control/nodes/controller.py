"""mpc_node and nn_node: one node around the `Loop`, with either controller."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool

from vdp_control.control.building import build_controller
from vdp_control.control.controller import Controller, Outcome, Status
from vdp_control.control.loop import Answer, Loop
from vdp_control.errors import InputError, VdpError
from vdp_control.nodes.base import QUEUE, BaseNode, run_node
from vdp_control.nodes.diagnostics import ERROR, OK, PERIOD, WARN, Diagnostics
from vdp_control.nodes.parameters import ControllerParameters, MpcParameters, NnParameters
from vdp_control.nodes.polling import Poller
from vdp_control.nodes.problem_topic import advertise_problem
from vdp_control.nodes.progress import Progress
from vdp_control.nodes.spin import Spinner
from vdp_control.problem.loading import load_problem
from vdp_control.recording.ports import PortReader, PortWriter
from vdp_control.recording.sample_message import SampleEncoder, source_of
from vdp_control.recording.wiring import Port, load_wiring

LINGER = 0.2
"""Seconds for the last safe command to be delivered before the node leaves the graph."""
SHORT_QUEUE = 100


class ControllerNode(BaseNode[ControllerParameters]):
    """Carries messages to the loop and its answers back, and reports on /diagnostics."""

    settable: ClassVar[tuple[str, ...]] = ("enabled",)

    def __init__(self, ros: Node, spinner: Spinner, parameters: ControllerParameters) -> None:
        super().__init__(ros, spinner, parameters)
        controller = self._build(parameters.model)
        wiring = load_wiring(parameters.wiring or None, controller.problem)
        self._loop = Loop(
            controller,
            parameters,
            topics={_label(port): port.slots for port in wiring.states},
            lockstep=self.lockstep,
            enabled=parameters.enabled,
        )
        if wiring.constants:
            self._loop.on_reference(list(wiring.constants.values()), 0, list(wiring.constants))
        self._newest: dict[str, tuple[int, Sequence[float]]] = {}
        self._statuses: Counter[Status] = Counter()
        self._status, self._answered = Status(Outcome.NONE), 0
        self._ready = not wiring.references  # a simulated plant waits for this
        self._reported: object = None
        self._report_due, self._logged = 0.0, ""
        self._poller = Poller(0.0 if self.lockstep else parameters.poll)

        self._encode_sample = SampleEncoder(controller.problem).encode
        self._outputs = [
            (PortWriter(port).encode, self.advertise(_message_type(port), port.topic))
            for port in wiring.inputs
        ]
        self._publish_sample = self.advertise(JointState, "sample", depth=QUEUE)
        self._publish_problem = advertise_problem(self)
        self._publish_problem(controller.problem)
        self._diagnostics, self._progress = Diagnostics(ros), Progress(self)
        ros.add_on_set_parameters_callback(self._on_parameters)
        ros.create_service(SetBool, "~/enable", self._on_enable)
        parameters.apply()
        for port in wiring.references:
            on_reference = partial(self._on_reference, PortReader(port))
            self.subscribe(_message_type(port), port.topic, on_reference, SHORT_QUEUE)
        for port in reversed(wiring.states):  # the first paces the loop, so it is handled last
            on_state = partial(self._on_state, PortReader(port), _label(port))
            depth = SHORT_QUEUE if port.shared else 1
            self.subscribe(_message_type(port), port.topic, on_state, depth)

    def settle(self) -> float:
        loop, now = self._loop, self.spinner.woke
        if self._newest:
            for topic, (stamp, values) in self._newest.items():
                self._send(loop.on_state(values, stamp, now, topic))
            self._newest.clear()
        self._send(loop.check(now))
        if self.simulated and self._ready:
            self._progress.report(self._answered)
            if self._answered == self._progress.end:
                loop.disable()  # the plant's silence from here on is no fault
        if now >= self._report_due or self._reported != (loop.fault, loop.enabled, self._status):
            self._report()
        return min(loop.next_check, self._poller.wake_at(now))

    def close(self) -> None:
        if self._loop.enabled and not self.lockstep:
            self._send(self._loop.safe("shutdown"))
            self._report()
            time.sleep(LINGER)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"statuses": {str(s): n for s, n in self._statuses.items()}}

    def _on_state(self, reader: PortReader, topic: str, raw: bytes) -> None:
        if message := reader.read(raw):
            stamp, values = message
            self._newest[topic] = stamp or self.ros.get_clock().now().nanoseconds, values

    def _on_reference(self, reader: PortReader, raw: bytes) -> None:
        if message := reader.read(raw):
            stamp, values = message
            self._send(self._loop.on_reference(values, stamp, reader.port.slots))
            self._ready = True

    def _send(self, answer: Answer | None, began: float | None = None) -> None:
        if answer is None:
            return
        stamp, command, z, u, status, compute_time = answer
        values = command.tolist()
        for encode, publish in self._outputs:
            publish(encode(stamp, values))
        latency = time.monotonic() - (began or self.spinner.woke)
        sample = [*z.tolist(), *u.tolist(), compute_time, latency]
        self._publish_sample(self._encode_sample(stamp, source_of(status), sample))
        self._status, self._answered = status, stamp
        self._statuses[status] += 1
        self._poller.answered(self.spinner.woke)

    def _report(self) -> None:
        loop, status = self._loop, self._status
        self._reported = loop.fault, loop.enabled, status
        self._report_due = self.spinner.woke + PERIOD
        if loop.fault:
            sent = "no safe command to send" if loop.problem.u_safe is None else "safe command sent"
            level, message = ERROR, f"{loop.fault}: {sent}"
        elif not loop.enabled:
            level, message = WARN, f"disabled: call {self.ros.get_fully_qualified_name()}/enable"
        elif loop.awaited and not self.lockstep:
            level, message = WARN, f"waiting for {loop.awaited}"
        else:
            well = status.outcome in (Outcome.SOLVED, Outcome.NETWORK, Outcome.NONE)
            level, message = OK if well and not status.reason else WARN, str(status)
        counts = {str(status): count for status, count in self._statuses.items()}
        self._diagnostics.publish(level, message, {"dropped_messages": self.dropped, **counts})
        line = "in command" if message == str(status) else message
        if line != self._logged and (loop.fault or not self.simulated):
            self._logged = line
            if loop.fault:
                self.log.warning(line)
            else:
                self.log.info(line)

    def _on_enable(self, request: Any, response: Any) -> Any:
        [result] = self.ros.set_parameters([Parameter("enabled", value=request.data)])
        response.success = result.successful
        response.message = "enabled" if self._loop.enabled else "disabled"
        return response

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters}
        try:
            if "model" in changes:
                self._swap(changes["model"])
        except VdpError as error:
            self.log.error(f"kept the old model: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        with self.spinner.lock:
            if changes.get("enabled") is True:
                self._loop.enable()
            elif changes.get("enabled") is False:
                self._send(self._loop.disable(), time.monotonic())
        return SetParametersResult(successful=True)

    def _swap(self, model: str) -> None:
        if self._loop.enabled or not model:
            raise InputError("disable the controller, then set `model` to a file")
        controller = self._build(model)  # outside the lock, as it may have to compile
        with self.spinner.lock:
            self._loop.swap(controller)
            self._publish_problem(controller.problem)

    def _build(self, model: str) -> Controller:
        settings, cap = self.parameters, self.parameters.max_iterations
        if isinstance(settings, NnParameters):
            problem = settings.load() if settings.problem else None
            controller = build_controller(problem, model, guard=settings.guard, max_iterations=cap)
        else:
            problem = settings.load()
            if isinstance(settings, MpcParameters) and settings.horizon is not None:
                problem = load_problem(problem, horizon=settings.horizon)
            controller = build_controller(problem, max_iterations=cap)
        unsafe = [name for name, u in controller.problem.inputs.items() if u.safe is None]
        if unsafe and (settings.require_safe or settings.wiring):
            raise InputError(
                f"{model or controller.problem.name} cannot be deployed: in its problem, give a "
                f"`safe` value to {', '.join(unsafe)}"
            )
        return controller


class NnNode(ControllerNode):
    settable = ("enabled", "model")


def _message_type(port: Port) -> Any:
    package, _, name = port.msgtype.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{port.topic}: this ROS installation lacks {port.msgtype}") from error


def _label(port: Port) -> str:
    return f"{port.topic} ({', '.join(port.names)})" if port.shared else port.topic


mpc_main = partial(run_node, "mpc_node", ControllerNode)
nn_main = partial(run_node, "nn_node", NnNode)
