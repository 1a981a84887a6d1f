"""Training rows from a recording of any controller, through a wiring.

Each command is paired with what the controller had when it sent it: the newest state and
reference, and the command of one step before. Where the bag leaves that in doubt, the row is
dropped. Signals are paired as references are.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.messages.cdr import NANO
from vdp_control.messages.ports import PortReader
from vdp_control.messages.wiring import Port, Wiring
from vdp_control.problem.problem import Problem
from vdp_control.recording.bag import Bag
from vdp_control.recording.rows import Rows

_BLOCK = 4096  # rows
_GAP = 1.5  # periods between two messages, from which one is taken to be missing
_NEGLIGIBLE = 0.1  # steps: a state this young will do, even if there was a newer one
_RACE = 0.05  # periods: a message recorded this soon after a command may have come before it
_SILENCE = 3  # steps, after which a live controller gives up on a state too


@dataclass(frozen=True)
class _Stream:
    """The messages of one port. Times are int64 nanoseconds."""

    slots: list[int]
    places: Array  # orders all ports' messages: the arrivals or, if those go back, as stored
    arrivals: Array
    stamps: Array  # 0 where there is none
    values: Array  # (n, len(slots))

    def __getitem__(self, rows: Array | slice) -> "_Stream":
        parts = self.places, self.arrivals, self.stamps, self.values
        return _Stream(self.slots, *(part[rows] for part in parts))

    def fill(self, table: Array, index: Array) -> None:
        """Copy the messages at `index` into this port's columns, in blocks to spare memory."""
        for start in range(0, len(index), _BLOCK):
            rows = slice(start, start + _BLOCK)
            table[rows, self.slots] = self.values[index[rows]]

    @property
    def stamped(self) -> bool:
        return bool(self.stamps.any())

    @property
    def changes(self) -> Array:
        """Whether each message's values differ from those of the one before."""
        return np.append(True, (self.values[1:] != self.values[:-1]).any(axis=1))


def pair_topics(bag: Bag, problem: Problem, wiring: Wiring, *, progress: bool = False) -> Rows:
    """Return one candidate row for each message on the first input's topic."""
    layout = problem.layout
    if layout.lookahead:
        raise InputError(
            f"{problem.name} has `preview`, and a wiring cannot show what a controller saw coming: "
            "record the `sample` topic of our own controller"
        )
    blocks = [
        (wiring.states, layout.x),
        (wiring.references, layout.ref),
        (wiring.signals, layout.signals),
    ]
    ports = [(port, block.span.start) for section, block in blocks for port in section]
    streams = _read(bag, [*ports, *((port, 0) for port in wiring.inputs)], progress)
    first_reference, first_input = len(wiring.states), len(streams) - len(wiring.inputs)
    references = range(first_reference, first_input)  # their stamps need not rise
    starts = [s.places[1:][np.diff(s.arrivals) < 0] for s in streams]
    starts += [
        s.places[1:][np.diff(s.stamps) < 0] for i, s in enumerate(streams) if i not in references
    ]
    restarts = np.unique(np.concatenate(starts))
    n = len(streams[first_input].stamps)
    rows = Rows(np.zeros(n, np.int64), np.zeros((n, problem.nz + problem.nu)))
    for block, constants in [
        (layout.ref, wiring.constants),
        (layout.signals, wiring.constant_signals),
    ]:
        block.of(rows.values)[:, list(constants)] = list(constants.values())
    edges = [[0, *np.searchsorted(s.places, restarts), len(s.places)] for s in streams]
    for spans in zip(*map(pairwise, edges), strict=True):
        run = [stream[slice(*span)] for stream, span in zip(streams, spans, strict=True)]
        here = slice(*spans[first_input])
        part = Rows(rows.stamps[here], rows.values[here], rows.dropped)
        if all(len(stream.stamps) for stream in run):
            parts = run[:first_reference], run[first_reference:first_input], run[first_input:]
            _pair_run(part, problem, *parts)
        else:
            part.drop("a topic was silent", part.keep)
        rows.keep[here] = part.keep
    period = _period(rows.stamps) / NANO
    if not rows.keep.any() and period > _GAP * problem.step:
        raise InputError(
            f"{bag.path}: commands come every {period:.3g} s, but the problem's step is "
            f"{problem.step:.3g} s: set `step` to the recorded controller's"
        )
    u = rows.values[:, problem.nz :]
    low, high = problem.u_limits.T
    slack = 1e-6 * (high - low)
    rows.drop("command beyond the limits", ((u < low - slack) | (u > high + slack)).any(axis=1))
    return rows


def _read(bag: Bag, placed: Sequence[tuple[Port, int]], progress: bool) -> list[_Stream]:
    """Read each port, whose slots count from the column that is given with it."""
    ports = [port for port, _ in placed]
    topics = [bag.find(port.topic, port.msgtype) for port in ports]
    readers = [PortReader(port) for port in ports]
    stores = [[array(code) for code in "qqqd"] for _ in ports]  # the arrays of a _Stream
    causes, done = [""] * len(ports), 0
    for batch in bag.batches(set(topics), progress=progress):
        for i, (topic, reader) in enumerate(zip(topics, readers, strict=True)):
            if not (places := [k for k, message in enumerate(batch) if message[0] == topic]):
                continue
            arrivals = np.array([batch[k][1] % 2**63 for k in places])
            stamps, values, faults = reader.read_all([batch[k][2] for k in places])
            usable = np.ones(len(places), bool)
            for rows, error in faults:  # they count as lost
                usable[rows], causes[i] = False, str(error)
            parts = np.add(places, done), arrivals, stamps, values
            for column, part in zip(stores[i], parts, strict=True):
                column.frombytes(part[usable].tobytes())
        done += len(batch)
    streams = []
    for (port, first), store, cause in zip(placed, stores, causes, strict=True):
        order, arrivals, stamps, values = map(np.asarray, store)
        if not len(values):
            raise InputError(f"{bag.path}: no message on {port.topic} fits the wiring: {cause}")
        slots = [first + slot for slot in port.slots]
        streams.append(_Stream(slots, order, arrivals, stamps, values.reshape(-1, len(slots))))
    if all((np.diff(stream.arrivals) >= 0).all() for stream in streams):
        return [replace(stream, places=stream.arrivals) for stream in streams]
    return streams


def _pair_run(
    rows: Rows,
    problem: Problem,
    states: list[_Stream],
    references: list[_Stream],
    inputs: list[_Stream],
) -> None:
    """Fill in the rows of a stretch in which no clock goes back."""
    step, commands = problem.step * NANO, inputs[0]
    z, u = np.hsplit(rows.values, [problem.nz])
    u_prev = problem.layout.u_prev.of(z)
    clock = next((stream for stream in states if stream.stamped), None)
    echoes = clock is not None and _echoes(commands, clock)

    def arrivals(stream: _Stream) -> Array:
        return stream.arrivals if clock is None else _on_clock(stream.arrivals, clock)

    t = rows.stamps[:] = commands.stamps if echoes else arrivals(commands)
    period = min(_period(t), step)
    rows.drop("repeated", ~commands.changes & ~_late(t, period / 2))
    lost = np.zeros(len(t), bool)  # the commands that follow a hole in a state's messages
    for stream in states:
        if _echoes(commands, stream):
            times = stream.stamps
            index, found = _nearest(times, commands.stamps, 0)
        else:
            times = arrivals(stream)
            index, found = _newest(times, t, stream.changes, _NEGLIGIBLE * step)
            found &= t - times[index] <= _SILENCE * step
        stream.fill(z, index)
        rows.drop("no certain state", ~found)
        lost[1:] |= np.diff(np.cumsum(_late(times, _GAP * _period(times)))[index]) > 0
    outages = t[lost & _late(t, _GAP * period)]
    for stream in references:
        index, found = _reference(stream, arrivals(stream), commands, t, outages, step)
        stream.fill(z, index)
        rows.drop("no certain reference", ~found)
    for stream in inputs:
        times = t
        if stream is commands:
            stream.fill(u, np.arange(len(t)))
        else:
            times = stream.stamps if echoes and stream.stamped else arrivals(stream)
            index, found = _nearest(times, t, period / 4)
            stream.fill(u, index)
            rows.drop("incomplete command", ~found)
        index, found = _nearest(times, t - round(step), min(period / 2, 0.35 * step))
        stream.fill(u_prev, index)
        rows.drop("no command one step before", ~found)


def _reference(
    stream: _Stream, arrivals: Array, commands: _Stream, t: Array, outages: Array, step: float
) -> tuple[Array, Array]:
    """Choose a reference for each command, and say whether it is sure to have held."""
    if _echoes(commands, stream):
        return _nearest(stream.stamps, commands.stamps, 0)
    times = np.maximum(arrivals, stream.stamps)  # a stamp is the time from which it holds
    order = np.argsort(times, kind="stable")
    times, changes = times[order], stream[order].changes
    if 0 < _period(times) <= _GAP * step:
        index, found = _newest(times, t, changes, 0)
        index_after = np.minimum(index + 1, len(times) - 1)
        found |= (times[index] <= t) & ~changes[index_after]  # the same on both sides of a hole
    else:  # sent on change only, so a change may have gone unrecorded in an outage
        index, found = _newest(times, t, changes, np.inf, race=_RACE * step)
        found &= np.searchsorted(outages, t, "right") == np.searchsorted(outages, times[index])
    return order[index], found


def _echoes(commands: _Stream, stream: _Stream) -> bool:
    """Tell whether the commands carry the stamps of the messages that they answer."""
    if not (commands.stamped and stream.stamped and (np.diff(stream.stamps) >= 0).all()):
        return False
    return bool(_nearest(stream.stamps, commands.stamps, 0)[1].mean() > 0.5)


def _on_clock(arrivals: Array, clock: _Stream) -> Array:
    """Translate the recorder's times into those of a stream's stamps, which may be simulated."""
    ahead, origin = clock.stamps - clock.arrivals, clock.arrivals[0]
    drift = np.interp(arrivals - origin, clock.arrivals - origin, ahead - ahead[0])
    return np.asarray(arrivals + ahead[0] + np.rint(drift).astype(np.int64))


def _period(times: Array) -> float:
    """Estimate the time between messages, in spite of repeats and gaps."""
    waits = np.diff(times)
    waits = waits[waits > np.percentile(waits, 75) / 10] if len(waits) else waits
    return float(np.median(waits, overwrite_input=True)) if len(waits) else 0.0


def _late(times: Array, wait: float) -> Array:
    """Tell whether each message came more than `wait` after the one before."""
    return np.append(False, np.diff(times) > wait)


def _nearest(times: Array, t: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the message nearest to each t, and whether it is within `tolerance`."""
    index = np.searchsorted(times[:-1] + np.diff(times) // 2, t)
    distance = times[index] - t
    return index, (-tolerance <= distance) & (distance <= tolerance)


def _newest(
    times: Array, t: Array, changes: Array, young: float, race: float | None = None
) -> tuple[Array, Array]:
    """Return the last message up to each t, and whether no other can have been the last.

    A message no older than `young` passes even if a newer one is missing.
    """
    period = _period(times)
    index = np.maximum(np.searchsorted(times, t, "right") - 1, 0)
    age = t - times[index]
    ahead = np.append(times[1:], 2**62)[index] - t
    unbroken = (age + ahead <= _GAP * period) | (age <= max(young, period / 2))
    racing = np.append(changes[1:], False)[index] & (ahead <= (race or _RACE * period))
    return index, (age >= 0) & unbroken & ~(racing & ((age > young) | (race is not None)))
