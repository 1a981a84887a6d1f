"""From the bag of one simulated run back to the run."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.messages.cdr import JOINT_STATE
from vdp_control.messages.estimate_message import estimate_port
from vdp_control.messages.ports import PortReader
from vdp_control.messages.sample_message import TIMES, SampleDecoder, sample_names
from vdp_control.messages.wiring import load_wiring
from vdp_control.problem.problem import Problem
from vdp_control.recording.bag import Bag
from vdp_control.simulation.result import Run


def read_run(path: str | os.PathLike[str], problem: Problem) -> tuple[Run, Array] | None:
    """Return the steps that were recorded whole, if any, and the latency of each in seconds."""
    wiring, sensing = load_wiring(None, problem), problem.sensing
    estimates = [estimate_port(problem)] * sensing.needs_estimator
    sections = [wiring.states, wiring.inputs, wiring.references, wiring.signals, estimates]
    with Bag(path) as bag:
        samples = _by_stamp(bag, "sample", SampleDecoder([*sample_names(problem), *TIMES]).decode)
        read = [
            [_by_stamp(bag, port.topic, PortReader(port).read) for port in ports]
            for ports in [*sections, wiring.readings * sensing.needs_estimator]
        ]
    stamps = sorted(set(samples).intersection(*(part for parts in read for part in parts)))
    if not stamps:
        return None
    seen, x, u, ref, supplied, estimate, readings = (
        np.array([[value for part in parts for value in part[t][-1]] for t in stamps])
        for parts in [[samples], *read]
    )
    signals = np.empty((len(stamps), problem.ns))
    signals[:, sensing.supplied] = supplied
    estimate, signals[:, sensing.estimated] = np.hsplit(estimate, [problem.nx])
    u_prev = np.vstack([problem.layout.u_prev.of(seen[:1]), u[:-1]])
    source = [samples[t][1].removesuffix("_failed") for t in stamps]
    run = Run(problem, x, ref, u_prev, u, source, seen[:, -2], (), (), signals, signals)
    return replace(run, estimate=estimate, readings=readings), seen[:, -1]


def _by_stamp(bag: Bag, topic: str, decode: Callable[[bytes], Any]) -> dict[int, Any]:
    """Keep the first message of each stamp: a safe command repeats that of the last state."""
    messages: dict[int, Any] = {}
    for *_, raw in bag.messages(bag.matches(topic, JOINT_STATE)):
        message = decode(raw)
        messages.setdefault(message[0], message)
    return messages
