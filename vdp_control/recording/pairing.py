"""Training rows from a recording of any controller, through a wiring.

Each command is paired with what the controller had when it sent it: the newest state and
reference, and the command of one step before. Where the bag leaves that in doubt, the row is
dropped. Signals are paired as references are, and sensors are read by the estimator.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.readings import SAME_CLOCK
from vdp_control.errors import InputError
from vdp_control.messages.cdr import NANO
from vdp_control.messages.wiring import Wiring
from vdp_control.problem.problem import Problem
from vdp_control.recording.bag import Bag
from vdp_control.recording.estimates import estimate_rows
from vdp_control.recording.rows import Rows
from vdp_control.recording.streams import (
    GAP,
    NEGLIGIBLE,
    SILENCE,
    Stream,
    between_restarts,
    late,
    nearest,
    on_clock,
    read_streams,
    shares_stamps,
    usual_period,
)

_RACE = 0.05  # periods: a message recorded this soon after a command may have come before it


def pair_topics(bag: Bag, problem: Problem, wiring: Wiring, *, progress: bool = False) -> Rows:
    """Return one candidate row for each message on the first input's topic."""
    layout = problem.layout
    if layout.lookahead:
        raise InputError(
            f"{problem.name} has `preview`, and a wiring cannot show what a controller saw coming: "
            "record the `sample` topic of our own controller"
        )
    blocks = [
        (wiring.readings, layout.x),
        (wiring.references, layout.ref),
        (wiring.signals, layout.signals),
    ]
    ports = [(port, block.span.start) for section, block in blocks for port in section]
    streams = read_streams(bag, [*ports, *((port, 0) for port in wiring.inputs)], progress)
    first_reference, first_input = len(wiring.readings), len(streams) - len(wiring.inputs)
    n = len(streams[first_input].stamps)
    rows = Rows(np.zeros(n, np.int64), np.zeros((n, problem.nz + problem.nu)))
    for block, constants in [
        (layout.ref, wiring.constants),
        (layout.signals, wiring.constant_signals),
    ]:
        block.of(rows.values)[:, list(constants)] = list(constants.values())
    for spans in between_restarts(streams, range(first_reference, first_input)):
        run = [stream[slice(*span)] for stream, span in zip(streams, spans, strict=True)]
        here = slice(*spans[first_input])
        part = Rows(rows.stamps[here], rows.values[here], rows.dropped)
        if all(len(stream.stamps) for stream in run):
            parts = run[:first_reference], run[first_reference:first_input], run[first_input:]
            _pair_run(part, problem, *parts)
        else:
            part.drop("a topic was silent", part.keep)
        rows.keep[here] = part.keep
    period = usual_period(rows.stamps) / NANO
    if not rows.keep.any() and period > GAP * problem.step:
        raise InputError(
            f"{bag.path}: commands come every {period:.3g} s, but the problem's step is "
            f"{problem.step:.3g} s: set `step` to the recorded controller's"
        )
    u = rows.values[:, problem.nz :]
    low, high = problem.u_limits.T
    slack = 1e-6 * (high - low)
    rows.drop("command beyond the limits", ((u < low - slack) | (u > high + slack)).any(axis=1))
    return rows


def _pair_run(
    rows: Rows,
    problem: Problem,
    states: list[Stream],
    references: list[Stream],
    inputs: list[Stream],
) -> None:
    """Fill in the rows of a stretch in which no clock goes back."""
    step, commands = problem.step * NANO, inputs[0]
    z, u = np.hsplit(rows.values, [problem.nz])
    u_prev = problem.layout.u_prev.of(z)
    clock = next((stream for stream in states if stream.stamped), None)
    echoes = clock is not None and shares_stamps(commands, clock)

    def arrivals(stream: Stream) -> Array:
        return stream.arrivals if clock is None else on_clock(stream.arrivals, clock)

    t = rows.stamps[:] = commands.stamps if echoes else arrivals(commands)
    period = min(usual_period(t), step)
    rows.drop("repeated", ~commands.changes & ~late(t, period / 2))
    lost = np.zeros(len(t), bool)  # the commands that follow a hole in a state's messages
    shape = len(t), len(problem.sensors)
    readings, ages = np.full(shape, np.nan), np.zeros(shape)
    for stream in states:
        if problem.sensors:
            times = stream.stamps if echoes and stream.stamped else arrivals(stream)
            _spread_readings(stream, times, t, readings, ages)
            continue
        if shares_stamps(commands, stream):
            times = stream.stamps
            index, found = nearest(times, commands.stamps, 0)
        else:
            times = arrivals(stream)
            index, found = _newest(times, t, stream.changes, NEGLIGIBLE * step)
            found &= t - times[index] <= SILENCE * step
        stream.fill(z, index)
        rows.drop("no certain state", ~found)
        lost[1:] |= np.diff(np.cumsum(late(times, GAP * usual_period(times)))[index]) > 0
    outages = t[lost & late(t, GAP * period)]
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
            index, found = nearest(times, t, period / 4)
            stream.fill(u, index)
            rows.drop("incomplete command", ~found)
        index, found = nearest(times, t - round(step), min(period / 2, 0.35 * step))
        stream.fill(u_prev, index)
        rows.drop("no command one step before", ~found)
    if problem.sensing.needs_estimator:
        rows.drop("no estimate yet", ~estimate_rows(problem, z, u, t, readings, ages))


def _spread_readings(stream: Stream, times: Array, t: Array, readings: Array, ages: Array) -> None:
    """Give each reading to the first command after it. Of several, the newest stays."""
    following = np.searchsorted(t, times)
    for values, sensor in zip(stream.values.T, stream.slots, strict=True):
        used = np.flatnonzero(np.isfinite(values) & (following < len(t)))
        used = used[t[following[used]] - times[used] <= SAME_CLOCK * NANO]
        readings[following[used], sensor] = values[used]
        ages[following[used], sensor] = (t[following[used]] - times[used]) / NANO


def _reference(
    stream: Stream, arrivals: Array, commands: Stream, t: Array, outages: Array, step: float
) -> tuple[Array, Array]:
    """Choose a reference for each command, and say whether it is sure to have held."""
    if shares_stamps(commands, stream):
        return nearest(stream.stamps, commands.stamps, 0)
    times = np.maximum(arrivals, stream.stamps)  # a stamp is the time from which it holds
    order = np.argsort(times, kind="stable")
    times, changes = times[order], stream[order].changes
    if 0 < usual_period(times) <= GAP * step:
        index, found = _newest(times, t, changes, 0)
        index_after = np.minimum(index + 1, len(times) - 1)
        found |= (times[index] <= t) & ~changes[index_after]  # the same on both sides of a hole
    else:  # sent on change only, so a change may have gone unrecorded in an outage
        index, found = _newest(times, t, changes, np.inf, race=_RACE * step)
        found &= np.searchsorted(outages, t, "right") == np.searchsorted(outages, times[index])
    return order[index], found


def _newest(
    times: Array, t: Array, changes: Array, young: float, race: float | None = None
) -> tuple[Array, Array]:
    """Return the last message up to each t, and whether no other can have been the last.

    A message no older than `young` passes even if a newer one is missing.
    """
    period = usual_period(times)
    index = np.maximum(np.searchsorted(times, t, "right") - 1, 0)
    age = t - times[index]
    ahead = np.append(times[1:], 2**62)[index] - t
    unbroken = (age + ahead <= GAP * period) | (age <= max(young, period / 2))
    racing = np.append(changes[1:], False)[index] & (ahead <= (race or _RACE * period))
    return index, (age >= 0) & unbroken & ~(racing & ((age > young) | (race is not None)))
