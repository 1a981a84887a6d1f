"""What mpc_node and nn_node share: one node around the `Loop`."""

import math
import os
import signal
import time
from typing import Any, ClassVar

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool

from vdp_control.control.answer import Answer
from vdp_control.control.controller import Controller
from vdp_control.control.loop import Loop
from vdp_control.control.plans import Predictor
from vdp_control.errors import InputError, RunError, VdpError
from vdp_control.messages.estimate_message import estimate_port
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.sample_message import SampleEncoder, source_of
from vdp_control.messages.wiring import load_wiring
from vdp_control.nodes.actuators import Actuators
from vdp_control.nodes.base import QUEUE, BaseNode
from vdp_control.nodes.briefing import Briefing
from vdp_control.nodes.clock import MISSING, SimulatedClock, SteadyClock
from vdp_control.nodes.health import Health
from vdp_control.nodes.parameters import ControllerParameters
from vdp_control.nodes.plan_topics import PlanTopics
from vdp_control.nodes.polling import Poller
from vdp_control.nodes.problem_topic import advertise_problem
from vdp_control.nodes.progress import Progress
from vdp_control.nodes.rehearsal import Rehearsal
from vdp_control.nodes.spin import Spinner
from vdp_control.nodes.subscribers import StateSubscriber, label
from vdp_control.problem.problem import Problem

LINGER = 0.1
"""Seconds for the last messages to be delivered before the node leaves the graph."""


class ControllerNode(BaseNode[ControllerParameters]):
    """Carries messages to the loop, and its answers back."""

    settable: ClassVar[tuple[str, ...]] = ("enabled",)
    stop_signals = (*BaseNode.stop_signals, signal.SIGTSTP)  # Ctrl-Z would leave a command applied

    def __init__(self, ros: Node, spinner: Spinner, parameters: ControllerParameters) -> None:
        super().__init__(ros, spinner, parameters)
        controller = self._deployable(self._build(parameters.model), parameters.model)
        problem = controller.problem
        wiring = load_wiring(parameters.wiring or None, problem)
        self._loop = loop = Loop(
            controller,
            parameters,
            topics={label(port): port.slots for port in wiring.readings},
            lockstep=self.lockstep,
            enabled=parameters.enabled,
        )
        predictor = Predictor(controller)
        self._answered, self._ready = 0, not wiring.references  # a simulated plant waits for these
        poll = 0.0 if self.lockstep else parameters.poll
        self._poller = Poller(poll)
        self._on_sim_time = ros.get_parameter("use_sim_time").value and not self.lockstep
        self._clock = SimulatedClock(self, problem.step) if self._on_sim_time else SteadyClock(self)
        self._clock_fault_due = 0.0

        self._actuators = Actuators(self, wiring.inputs, self._clock)
        loop.actuate = self._actuators.send
        self._encode_sample = SampleEncoder(problem).encode
        self._publish_sample = self.advertise(JointState, "sample", depth=QUEUE)
        if problem.sensing.needs_estimator:
            port = estimate_port(problem)
            self._encode_estimate = PortWriter(port).encode
            self._publish_estimate = self.advertise(JointState, port.topic)
        self._publish_problem = advertise_problem(self)
        self._publish_problem(problem)
        self._progress = Progress(self)
        self._declare_more(problem)
        ros.add_on_set_parameters_callback(self._on_parameters)
        ros.create_service(SetBool, "~/enable", self._on_enable)
        parameters.apply()

        stamp = self._clock.arrival if isinstance(self._clock, SimulatedClock) else None
        # The first port paces the loop, so it is handled last.
        self._states = [StateSubscriber(self, port, stamp) for port in reversed(wiring.readings)]
        self._starting = self._states.copy()
        self._rehearse = Rehearsal(problem, wiring.readings[0], wiring.inputs) if poll else None
        self._briefing = briefing = Briefing(
            self, loop, wiring, self._clock, self._states, self._on_told
        )
        self._plans = PlanTopics(
            ros, problem, predictor, wiring, parameters.compensate_delay, briefing.world_frame
        )
        self._health = Health(
            self, loop, self._clock, self._states, briefing.subscribers, self._actuators
        )

    def settle(self) -> float:
        loop, clock, real = self._loop, self._clock, self.spinner.woke
        if self._starting:
            self._learn_frames()
        in_time = not self._on_sim_time or self._watch_clock(real)
        for state in self._states:
            if state.unread:
                (stamp, values), state.unread = state.unread, None
                now = clock.now(real, stamp)
                if state.port.timeout and any(map(math.isfinite, values)):
                    self._briefing.heard(state.port)
                while state.earlier:
                    loop.on_readings(*state.earlier.pop(0)[::-1], now, state.label)
                if in_time:
                    self._report(loop.on_state(values, stamp, now, state.label))
        self._report(loop.check(clock.now(real)))
        if self.lockstep and loop.fault and loop.problem.u_safe is None:
            raise RunError(f"{loop.fault}, and there is no `safe` command to send")
        if self.simulated and self._ready:
            self._progress.report(self._answered)
            if self._answered == self._progress.end:
                loop.actuate = None  # the plant takes no more, and its silence is no fault
                loop.disable()
        self._health.update(real)
        loop.get_ready()
        if self._rehearse and self._poller.is_imminent(real) and (raw := self._states[-1].raw):
            self._rehearse(raw)
        checks_at = clock.real_time(loop.next_check)
        return min(checks_at, self._actuators.repeat(real), self._poller.wake_at(real))

    def close(self) -> None:
        if self.lockstep:
            return
        self._let_go(self._loop.safe("shutdown"))
        self._health.update(time.monotonic())
        while (due := self._actuators.repeat(time.monotonic())) < math.inf:
            time.sleep(max(due - time.monotonic(), 0))
        time.sleep(LINGER * self._loop.enabled)

    def summary(self) -> dict[str, Any]:
        counts = {str(status): count for status, count in self._health.statuses.items()}
        return super().summary() | {"statuses": counts, "warnings": [*self._health.warned]}

    def _learn_frames(self) -> None:
        """Do what had to wait for the first message of a state topic."""
        for state in [state for state in self._starting if state.unread]:
            self._starting.remove(state)
            if state is self._states[-1]:
                world = state.frame(state.port.leads[0].field.path) or ""
                has_body = state.port.msgtype.endswith("/Odometry")
                self._actuators.use_frames(world, (has_body and state.frame("twist.")) or "")
            self._briefing.on_first_state(self._clock.now(self.spinner.woke))

    def _watch_clock(self, real: float) -> bool:
        """Say whether simulated time runs. While it has stopped, send the safe command."""
        loop = self._loop
        loop.deadline = loop.problem.step * self._clock.slowdown
        if not self._clock.has_stopped(real):
            return bool(self._clock.stamp())
        if real >= self._clock_fault_due:
            self._clock_fault_due = real + loop.problem.step
            self._report(loop.safe(MISSING))
        return False

    def _on_told(self, answer: Answer | None) -> None:
        self._report(answer)
        self._ready = True

    def _report(self, answer: Answer | None, began: float | None = None) -> None:
        """Tell onlookers of an answer. The loop has had its command sent already."""
        if answer is None:
            return
        if not self.lockstep:
            os.sched_yield()  # the command's receiver may be waiting for this core
        stamp, _, z, u, status, compute_time, _, _, estimate, _ = answer
        latency = self._actuators.sent_at - (began or self.spinner.woke)
        sample = [*z.tolist(), *u.tolist(), compute_time, latency]
        self._publish_sample(self._encode_sample(stamp, source_of(status), sample))
        if estimate is not None:
            self._publish_estimate(self._encode_estimate(stamp, estimate.tolist()))
        self._health.status, self._answered = status, stamp
        self._health.statuses[status] += 1
        self._poller.answered(self.spinner.woke)
        self._plans.publish(answer, self.spinner.woke)

    def _let_go(self, answer: Answer | None) -> None:
        """See to it that the last command before a silence arrives."""
        if answer:
            self._report(answer, self._actuators.sent_at)
            self._actuators.begin_repeats(time.monotonic())

    def _on_enable(self, request: Any, response: Any) -> Any:
        [result] = self.ros.set_parameters([Parameter("enabled", value=request.data)])
        response.success = result.successful
        response.message = "enabled" if self._loop.enabled else "disabled"
        return response

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters}
        try:
            self._change(changes)
        except VdpError as error:
            self.log.error(f"kept the old {', '.join(changes)}: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        with self.spinner.lock:
            if changes.get("enabled") is True:
                self._loop.enable()
            elif changes.get("enabled") is False:
                self._let_go(self._loop.disable())
        return SetParametersResult(successful=True)

    def _swap(self, controller: Controller, *, retuned: bool = False) -> None:
        predictor = Predictor(controller)  # outside the lock, as it may have to compile
        with self.spinner.lock:
            self._loop.swap(controller, retuned=retuned)
            self._plans.predictor = predictor
        self._publish_problem(self._loop.problem)

    def _deployable(self, controller: Controller, name: str) -> Controller:
        unsafe = [name for name, u in controller.problem.inputs.items() if u.safe is None]
        if unsafe and (self.parameters.require_safe or self.parameters.wiring):
            raise InputError(
                f"{name or controller.problem.name} cannot be deployed: in its problem, give a "
                f"`safe` value to {', '.join(unsafe)}"
            )
        return controller

    def _build(self, model: str) -> Controller:
        """Return the controller that the parameters describe, with this `model`."""
        raise NotImplementedError

    def _declare_more(self, problem: Problem) -> None:
        """Declare the parameters that depend on the problem."""

    def _change(self, changes: dict[str, Any]) -> None:
        """Act on new parameter values, on the executor's thread, or raise and change nothing."""
        raise NotImplementedError
