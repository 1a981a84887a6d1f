"""plant_node: a simulated plant, which also paces a simulated graph."""

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from tqdm import tqdm

from vdp_control.errors import InputError
from vdp_control.messages.cdr import CLOCK, CLOCK_FIELDS, NANO, Encoder
from vdp_control.messages.ports import PortReader, PortWriter
from vdp_control.messages.wiring import load_wiring
from vdp_control.nodes.base import LATCHED, QUEUE, BaseNode, run_node
from vdp_control.nodes.feeder import Feeder
from vdp_control.nodes.parameters import PlantParameters
from vdp_control.nodes.progress import ENDLESS, Progress
from vdp_control.nodes.spin import Spinner
from vdp_control.simulation.plant import Plant
from vdp_control.simulation.scenario import Scenario
from vdp_control.simulation.schedule import Schedule

LEAD = QUEUE // 2
"""Steps by which the plant may be ahead of the slowest node."""


class PlantNode(BaseNode[PlantParameters]):
    """Publishes step k with the stamp (k + 1) * step, since a stamp of 0 means none.

    It reports the signals too, as the robot would. With sensors, `state` is the true state, for
    onlookers alone.
    """

    def __init__(self, ros: Node, spinner: Spinner, parameters: PlantParameters) -> None:
        super().__init__(ros, spinner, parameters)
        problem = parameters.load()
        self._plant = Plant(problem, parameters)
        self._u: Sequence[float] = self._plant.u_start.tolist()
        self._period = round(problem.step * NANO)
        steps = Scenario.model_construct(duration=parameters.duration).steps(problem.step)
        steps = min(steps, ENDLESS // self._period)
        self._stamp, self._answered, self._end = 0, 0, steps * self._period
        self._due, self._moved = 0.0, time.monotonic()
        self._finished = False
        self._awaits = parameters.awaits.replace(",", " ").split()

        wiring = load_wiring(None, problem)
        self._encode_state = PortWriter(wiring.states[0]).encode
        self._read_command = PortReader(wiring.inputs[0]).read
        told, self._signals = Schedule.signals(
            problem, parameters.signals, parameters.plant_signals, seed=parameters.seed
        )
        self._feeder = Feeder(self, problem, wiring.signals, told)
        self._encode_clock = Encoder(CLOCK, CLOCK_FIELDS).encode
        self._publish_state = self.advertise(JointState, "state")
        self._publish_clock = spinner.advertise(Clock, "clock", LATCHED)  # suits any subscriber
        self._sensors = [
            (PortWriter(port).encode, self.advertise(JointState, port.topic))
            for port in wiring.sensors
        ]
        self.subscribe(JointState, "command", self._on_command, depth=1)
        self._progress = Progress(self, is_plant=True)
        endless = math.isinf(parameters.duration)
        self._bar = tqdm(total=steps, unit="step", delay=1, leave=False, disable=endless or None)

    def settle(self) -> float:
        now = self.spinner.woke
        self._progress.report(self._end)
        if awaited := self._awaited():
            self._progress.check_stall(awaited, max(self._moved, self._due))
            return math.inf
        if now < self._due:
            return self._due
        if self._stamp == self._end:
            self._finished = True
            self.spinner.stop()
            return math.inf
        self._step()
        self._moved = now
        if self.lockstep:
            return math.inf
        step = self._plant.problem.step
        self._due = max((self._due or now) + step, now + step / 2)  # never catch up in a burst
        return self._due

    def close(self) -> None:
        self._bar.close()

    def summary(self) -> dict[str, Any]:
        return {"steps": self._stamp // self._period, "finished": self._finished}

    def _on_command(self, raw: bytes) -> None:
        stamp, u = self._read_command(raw) or (0, ())
        if not math.isfinite(sum(u)):
            raise InputError(f"expected a finite command, got {list(u)}")
        if not self.lockstep or self._answered < stamp == self._stamp:
            self._u, self._answered = u, stamp

    def _awaited(self) -> str:
        """Name the node that holds up the next step. Those that feed others are listed first."""
        unanswered = self.lockstep and self._answered < self._stamp
        lead = 0 if unanswered or self._stamp == self._end else LEAD * self._period
        for name in self._awaits:
            if self._progress.heard.get(name, -math.inf) < self._stamp - lead:
                return name
        return "a command" if unanswered else ""

    def _step(self) -> None:
        if self._stamp:
            self._plant.step(self._u, self._signals(self._plant.k))
        self._stamp += self._period
        self._feeder.send_for(self._stamp)
        readings = self._plant.measure(self._signals(self._plant.k)).tolist()
        for encode, publish in self._sensors:
            publish(encode(self._stamp, readings))
        state = self._plant.x.tolist() if self._sensors else readings
        self._publish_state(self._encode_state(self._stamp, state))
        self._publish_clock(self._encode_clock(*divmod(self._stamp, NANO)))
        self._bar.update()


main = partial(run_node, "plant_node", PlantNode)
