"""The references, signals and states in a bag, whoever was in control and whatever it commanded."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.messages.cdr import JOINT_STATE, NANO
from vdp_control.messages.sample_message import SOURCES
from vdp_control.messages.wiring import Wiring
from vdp_control.problem.problem import Problem
from vdp_control.recording.bag import Bag
from vdp_control.recording.samples import carried_problems, gather, sample_rows
from vdp_control.recording.streams import (
    GAP,
    NEGLIGIBLE,
    SILENCE,
    Stream,
    between_restarts,
    late,
    on_clock,
    read_streams,
    shares_stamps,
    usual_period,
)
from vdp_control.recording.stretch import Stretch, check_length, exogenous_labels


def sampled_stretches(bag: Bag, problem: Problem) -> Iterator[Stretch]:
    """Yield what our own controller saw. Its problem need only share some names with this one."""
    bag.find("sample", JOINT_STATE, " To read other topics, give --wiring.")
    recorded = next(carried_problems(bag), problem)
    samples = gather(recorded, [sample_rows(bag, recorded, answered_by=SOURCES)], bag.cut_short)
    layout, labels = recorded.layout, [*recorded.states, *exogenous_labels(recorded)]
    table = np.hstack([layout.x.of(samples.z), layout.present(samples.z)])
    for rows in np.split(table, np.flatnonzero(np.diff(samples.segment)) + 1):
        yield _stretch(labels, rows, recorded.step)


def wired_stretches(bag: Bag, problem: Problem, wiring: Wiring) -> Iterator[Stretch]:
    """Yield the newest value on each of a wiring's topics at every step.

    A stretch ends where a clock goes back, or where a state falls silent or is not finite. The
    values of a topic that the bag lacks are left out.
    """
    labels, nx, nr = [*problem.states, *exogenous_labels(problem)], problem.nx, problem.nr
    states = () if problem.sensors else wiring.states
    sections = [(states, 0), (wiring.references, nx), (wiring.signals, nx + nr)]
    wired = [(port, first) for ports, first in sections for port in ports]
    ports = [(port, first) for port, first in wired if bag.matches(port.topic, port.msgtype)]
    constants = {nx + slot: value for slot, value in wiring.constants.items()}
    constants |= {nx + nr + slot: value for slot, value in wiring.constant_signals.items()}
    n_states = sum(first == 0 for _, first in ports)
    if not ports or not (constants or ports[n_states:]):
        port = wired[-1][0]
        bag.find(port.topic, port.msgtype)  # raises, and lists the topics that the bag has
    for port, first in wired:
        if (port, first) not in ports:
            logging.getLogger(__name__).warning("%s has no messages on %s", bag.path, port.topic)
    streams = read_streams(bag, ports, progress=False)
    for stream in streams[n_states:]:
        for column in np.argwhere(~np.isfinite(stream.values))[:1, 1]:
            raise InputError(f"{bag.path}: a value of {labels[stream.slots[column]]} is not finite")
    given = [*constants, *(slot for stream in streams for slot in stream.slots)]
    for spans in between_restarts(streams, range(n_states, len(streams))):
        run = [stream[slice(*span)] for stream, span in zip(streams, spans, strict=True)]
        if all(len(stream.stamps) for stream in run):
            for rows in _tables(run, n_states, problem, bag):
                rows[:, [*constants]] = [*constants.values()]
                yield _stretch([labels[i] for i in given], rows[:, given], problem.step)


def _tables(streams: list[Stream], n_states: int, problem: Problem, bag: Bag) -> Iterator[Array]:
    """Yield x and the exogenous values, a row a step, from streams in which no clock goes back."""
    step = round(problem.step * NANO)
    clock = next((stream for stream in streams[:n_states] if stream.stamped), None)
    times = [
        holding_times(stream, clock, is_state=i < n_states) for i, stream in enumerate(streams)
    ]
    silences = [max(SILENCE * step, GAP * usual_period(t)) for t in times[:n_states]]
    if n_states:
        parts = np.split(times[0], np.flatnonzero(late(times[0], silences[0])))
    else:
        parts = [np.sort(np.concatenate(times))]
    check_length(sum((part[-1] - part[0]) / step for part in parts), problem, bag.path)
    orders = [np.argsort(t, kind="stable") for t in times]
    times = [t[order] for t, order in zip(times, orders, strict=True)]
    for part in parts:
        t = np.arange(part[0], part[-1] + round(NEGLIGIBLE * step), step)
        table = np.zeros((len(t), problem.nx + problem.nr + problem.ns))
        known = np.ones(len(t), bool)
        for i, stream in enumerate(streams):
            newest = np.searchsorted(times[i], t + round(NEGLIGIBLE * step), "right") - 1
            stream.fill(table, orders[i][newest])
            known &= newest >= 0
            if i < n_states:
                known &= t - times[i][newest] <= silences[i]
        known &= np.isfinite(table).all(axis=1)
        edges = np.flatnonzero(np.diff(known, prepend=False, append=False))
        yield from (table[start:stop] for start, stop in edges.reshape(-1, 2))


def holding_times(stream: Stream, clock: Stream | None, *, is_state: bool) -> Array:
    """Return the nanoseconds from which each message holds, on the states' clock if any."""
    if clock is None:
        return stream.arrivals
    if shares_stamps(stream, clock):
        return stream.stamps
    arrivals = on_clock(stream.arrivals, clock)
    return arrivals if is_state else np.maximum(arrivals, stream.stamps)


def _stretch(labels: Sequence[str], rows: Array, step: float) -> Stretch:
    t = step * np.arange(len(rows))
    return {label: (t, column) for label, column in zip(labels, rows.T, strict=True)}
