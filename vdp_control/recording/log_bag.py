"""A plant's readings, inputs and signals in a bag, each at its own time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vdp_control.arrays import Array
from vdp_control.messages.cdr import NANO
from vdp_control.recording.bag import Bag
from vdp_control.recording.bag_stretches import holding_times
from vdp_control.recording.log_wiring import HELD, READINGS, Columns, LogWiring
from vdp_control.recording.streams import Stream, between_restarts, on_clock, read_streams


def read_log_bag(path: Path, wiring: LogWiring, notes: list[str]) -> Iterator[Columns]:
    """Yield each stretch in which no clock goes back. A topic that the bag lacks is left out.

    Times are the readings' stamps. A message with no stamp counts from when it was recorded.
    """
    with Bag(path) as bag:
        present = {
            section: [port for port in ports if bag.matches(port.topic, port.msgtype)]
            for section, ports in wiring.ports.items()
        }
        read = next((section for section in READINGS if present[section]), READINGS[-1])
        for section in (read, "inputs"):
            if not present[section]:  # this raises, and lists the topics that the bag has
                port = wiring.ports[section][0]
                bag.find(port.topic, port.msgtype, " To read other topics, give --wiring.")
        for section in (read, *HELD):
            absent = (port for port in wiring.ports[section] if port not in present[section])
            notes += [f"{path} has no {port.msgtype} on {port.topic}" for port in absent]
        ports = [(section, port) for section in (read, *HELD) for port in present[section]]
        streams = read_streams(bag, [(port, 0) for _, port in ports], progress=False)
        if bag.cut_short:
            notes.append(f"{path} was cut short: reading what is left")
    count = len(present[read])
    for spans in between_restarts(streams, range(count, len(streams))):
        run = [stream[slice(*span)] for stream, span in zip(streams, spans, strict=True)]
        clock = next((stream for stream in run[:count] if stream.stamped), None)
        times = [
            stream.stamps
            if i < count and stream.stamped and clock and _agree(stream, clock)
            else holding_times(stream, clock, is_state=i < count)
            for i, stream in enumerate(run)
        ]
        began = min((at[0] for at in times[:count] if len(at)), default=0)
        for i, (section, _) in enumerate(ports):
            if section == "inputs" and (early := _unheard(run[i], times[i], began)):
                run[i], times[i] = run[i][early:], times[i][early:]
        t = np.unique(np.concatenate(times))
        columns = {"t": (t - t[:1]) / NANO}
        for (section, port), stream, at in zip(ports, run, times, strict=True):
            table = np.full((len(port.names), len(t)), np.nan)
            for column, values in zip(table, stream.values.T, strict=True):
                given = np.isfinite(values)
                column[np.searchsorted(t, at[given])] = values[given]
            columns |= {f"{section}.{n}": c for n, c in zip(port.names, table, strict=True)}
        yield columns


def _agree(stream: Stream, clock: Stream) -> bool:
    """Tell whether a stream's stamps are on the same clock, to within a second."""
    return bool(abs(np.median(stream.stamps - on_clock(stream.arrivals, clock))) < NANO)


def _unheard(commands: Stream, times: Array, began: int) -> int:
    """Count the commands from before the first reading, if the next one repeats them.

    The robot may not have been listening yet, and waiting for the repeat costs one period.
    """
    early = int((times < began).sum())
    return early if 0 < early < len(times) and not commands.changes[early] else 0
