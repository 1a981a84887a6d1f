"""What the loop returns for each command."""

from collections.abc import Sequence
from typing import NamedTuple

from vdp_control.arrays import Array
from vdp_control.control.controller import Status


class Answer(NamedTuple):
    """A command to send, and the sample that goes with it."""

    stamp: int
    """Of the state that it answers. For a safe command, of the last state."""
    command: Array
    """What to send to the plant, (nu,)."""
    z: Array
    """What the controller really saw, (nz,): after prediction and the disturbance's shift."""
    u: Array
    """What the controller answered, (nu,): `command` before the disturbance is subtracted."""
    status: Status
    compute_time: float
    """Seconds."""
    ref: Sequence[float]
    """The references in force, (nr,). Those in `z` differ if they are approached in stages."""
    signals: Sequence[float]
    """The signals in force, (ns,). An estimated one is at its `start` here."""
    estimate: Array | None = None
    """If anything is estimated: the state, then the estimated signals."""
    readings: Array | None = None
    """What that estimate took in, with NaN for a missing reading."""
