"""Recording a run that has no ROS graph, as the logger would record one that has."""

import os
from typing import Self

from vdp_control.arrays import Array
from vdp_control.control.answer import Answer
from vdp_control.messages.cdr import JOINT_STATE, STRING, serialise
from vdp_control.messages.estimate_message import estimate_port
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.sample_message import SampleEncoder, source_of
from vdp_control.messages.wiring import load_wiring
from vdp_control.problem.problem import Problem
from vdp_control.recording.writer import BagWriter, check_new

NAMESPACE = "/sim"


class Recorder:
    """An observer for `simulate`. Use it as a context manager.

    The bag is created at the first step, so that a run which is refused leaves nothing behind.
    """

    def __init__(self, folder: str | os.PathLike[str], problem: Problem) -> None:
        check_new(folder)
        self._folder, self._problem = folder, problem
        self._bag: BagWriter | None = None
        wiring = load_wiring(None, problem)
        self._state, self._command = PortWriter(wiring.states[0]), PortWriter(wiring.inputs[0])
        self._references = [PortWriter(port) for port in wiring.references]
        self._signals = [PortWriter(port) for port in wiring.signals]
        self._sensors = [PortWriter(port) for port in wiring.sensors]
        self._estimate = PortWriter(estimate_port(problem))
        self._sample = SampleEncoder(problem)

    def __call__(self, x: Array, answer: Answer) -> None:
        """Record one step: the plant's state, and the loop's answer to it."""
        stamp, problem = answer.stamp, self._problem
        if self._bag is None:
            self._bag = BagWriter(self._folder)
            text = serialise(STRING, {"data": problem.to_yaml()})
            self._bag.write(f"{NAMESPACE}/problem", STRING, stamp, text)
        sample = [*answer.z.tolist(), *answer.u.tolist(), answer.compute_time, answer.compute_time]
        estimated = []
        if answer.estimate is not None and answer.readings is not None:
            estimated += [("sensors", w.encode(stamp, answer.readings)) for w in self._sensors]
            estimated += [("estimate", self._estimate.encode(stamp, answer.estimate))]
        for topic, raw in [
            *(("reference", writer.encode(stamp, answer.ref)) for writer in self._references),
            *(("signals", writer.encode(stamp, answer.signals)) for writer in self._signals),
            ("state", self._state.encode(stamp, x)),
            *estimated,
            ("command", self._command.encode(stamp, answer.command)),
            ("sample", self._sample.encode(stamp, source_of(answer.status), sample)),
        ]:
            self._bag.write(f"{NAMESPACE}/{topic}", JOINT_STATE, stamp, raw)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bag:
            self._bag.close()
