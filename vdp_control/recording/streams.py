"""The messages of a wiring's ports in a bag, as arrays, and the clocks that they follow."""

from array import array
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.messages.ports import PortReader
from vdp_control.messages.wiring import Port
from vdp_control.recording.bag import Bag

GAP = 1.5  # periods between two messages, from which one is taken to be missing
NEGLIGIBLE = 0.1  # steps: a state this young will do, even if there was a newer one
SILENCE = 3  # steps, after which a live controller gives up on a state too
_BLOCK = 4096  # rows


@dataclass(frozen=True)
class Stream:
    """The messages of one port. Times are int64 nanoseconds."""

    slots: list[int]
    places: Array  # orders all ports' messages: the arrivals or, if those go back, as stored
    arrivals: Array
    stamps: Array  # 0 where there is none
    values: Array  # (n, len(slots))

    def __getitem__(self, rows: Array | slice) -> "Stream":
        parts = self.places, self.arrivals, self.stamps, self.values
        return Stream(self.slots, *(part[rows] for part in parts))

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


def read_streams(bag: Bag, placed: Sequence[tuple[Port, int]], progress: bool) -> list[Stream]:
    """Read each port, whose slots count from the column that is given with it."""
    ports = [port for port, _ in placed]
    topics = [bag.find(port.topic, port.msgtype) for port in ports]
    readers = [_reader(bag, topic, port) for topic, port in zip(topics, ports, strict=True)]
    stores = [[array(code) for code in "qqqd"] for _ in ports]  # the arrays of a Stream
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
        streams.append(Stream(slots, order, arrivals, stamps, values.reshape(-1, len(slots))))
    if all((np.diff(stream.arrivals) >= 0).all() for stream in streams):
        return [replace(stream, places=stream.arrivals) for stream in streams]
    return streams


def _reader(bag: Bag, topic: str, port: Port) -> PortReader:
    definitions = bag.definitions(topic)
    try:
        return PortReader(port.defined_by(definitions))
    except InputError as error:
        raise InputError(f"{bag.path}: {error}") from error


def between_restarts(
    streams: Sequence[Stream], references: Container[int]
) -> Iterator[tuple[tuple[int, int], ...]]:
    """Yield each stretch in which no clock goes back, as a start and a stop in every stream.

    `references` are the positions of the streams whose stamps need not rise.
    """
    starts = [s.places[1:][np.diff(s.arrivals) < 0] for s in streams]
    starts += [
        s.places[1:][np.diff(s.stamps) < 0] for i, s in enumerate(streams) if i not in references
    ]
    restarts = np.unique(np.concatenate(starts))
    edges = [[0, *np.searchsorted(s.places, restarts), len(s.places)] for s in streams]
    return zip(*map(pairwise, edges), strict=True)


def shares_stamps(stream: Stream, other: Stream) -> bool:
    """Tell whether most of a stream's stamps are also another's, as those of its answers are."""
    if not (stream.stamped and other.stamped and (np.diff(other.stamps) >= 0).all()):
        return False
    return bool(nearest(other.stamps, stream.stamps, 0)[1].mean() > 0.5)


def on_clock(arrivals: Array, clock: Stream) -> Array:
    """Translate the recorder's times into those of a stream's stamps, which may be simulated."""
    ahead, origin = clock.stamps - clock.arrivals, clock.arrivals[0]
    drift = np.interp(arrivals - origin, clock.arrivals - origin, ahead - ahead[0])
    return np.asarray(arrivals + ahead[0] + np.rint(drift).astype(np.int64))


def usual_period(times: Array) -> float:
    """Estimate the time between messages, in spite of repeats and gaps."""
    waits = np.diff(times)
    waits = waits[waits > np.percentile(waits, 75) / 10] if len(waits) else waits
    return float(np.median(waits, overwrite_input=True)) if len(waits) else 0.0


def late(times: Array, wait: float) -> Array:
    """Tell whether each message came more than `wait` after the one before."""
    return np.append(False, np.diff(times) > wait)


def nearest(times: Array, t: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the message nearest to each t, and whether it is within `tolerance`."""
    index = np.searchsorted(times[:-1] + np.diff(times) // 2, t)
    distance = times[index] - t
    return index, (-tolerance <= distance) & (distance <= tolerance)
