"""The `sample` message: what a controller saw and answered at one step. Training reads this.

It is a JointState with the stamp of the state. `header.frame_id` says who answered, and
`position` holds the values, named x/STATE, ref/NAME, u_prev/INPUT, signals/NAME, u/INPUT,
time/compute and time/latency. Where there is preview, a name ends in its row, as in ref/x[3].
"""

from collections.abc import Sequence

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import Status
from vdp_control.messages.cdr import (
    FRAME,
    JOINT_STATE,
    NANO,
    STAMP,
    Decoder,
    Encoder,
    Fault,
    Field,
    nanoseconds,
)
from vdp_control.problem.problem import Problem

LABEL = "mpc"
SOURCES = (LABEL, "mpc_failed", "network", "safe", "held")
TIMES = ("time/compute", "time/latency")
"""Seconds in the controller, and from receiving the state to publishing the command."""


def source_of(status: Status) -> str:
    """Say who answered. Only a solve that succeeded is called "mpc"."""
    return "mpc_failed" if status.source == LABEL and not status.ok else status.source


def sample_names(problem: Problem) -> list[str]:
    """Return the names of z and u in a sample."""
    z = [name for block in problem.layout.blocks for name in block.labels(f"{block.label}/")]
    return [*z, *(f"u/{name}" for name in problem.input_names)]


class SampleEncoder:
    """Serialises the samples of one problem."""

    def __init__(self, problem: Problem) -> None:
        fields = [*STAMP, *(Field("position", name) for name in [*sample_names(problem), *TIMES])]
        self._encoders = {
            source: Encoder(JOINT_STATE, fields, {FRAME.path: source}) for source in SOURCES
        }

    def encode(self, stamp: int, source: str, values: Sequence[float]) -> bytes:
        """`stamp` is in nanoseconds, and `values` holds z, then u, then the two TIMES."""
        return self._encoders[source].encode(*divmod(stamp, NANO), *values)


class SampleDecoder:
    """Reads some of a sample's values by name. TIMES can be read without knowing the problem."""

    def __init__(self, names: Sequence[str]) -> None:
        fields = [*STAMP, FRAME, *(Field("position", name) for name in names)]
        self._decoder = Decoder(JOINT_STATE, fields)

    def decode(self, raw: bytes) -> tuple[int, str, tuple[float, ...]]:
        """Return the stamp in nanoseconds, the source and the values, or raise BadMessage."""
        cells = self._decoder.decode(raw)
        return cells[0] * NANO + cells[1], cells[2].decode(errors="replace"), cells[3:]

    def decode_all(self, raws: Sequence[bytes]) -> tuple[Array, Array, Array, list[Fault]]:
        """Return stamps (n,), sources (n,) as bytes, values (n, len(names)) and the faults."""
        (sec, nanosec, sources, *values), faults = self._decoder.decode_all(raws)
        return nanoseconds(sec, nanosec), sources, np.column_stack(values), faults
