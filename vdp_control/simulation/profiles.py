"""One reference or signal against time: random, a constant, a sine, steps, or a table."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.problem.schema import Motion
from vdp_control.reading.assignments import split
from vdp_control.reading.fields import finite
from vdp_control.simulation.motion import EARLY, knots, stencil

FORMS = "random, a number, sine(AMPLITUDE, PERIOD[, CENTRE]), steps(TIME: VALUE, ...) or FILE.csv"

Profile = Callable[[Array], Array]
"""From rising times in seconds, (n,), to values, (n,)."""
_BLOCK = 256  # knots drawn at a time


def written_profile(text: str, step: float) -> Profile:
    """Read a number, a sine or a list of steps."""
    if call := re.fullmatch(r"(sine|steps)\s*\((.*)\)", text):
        return _sine(split(call[2])) if call[1] == "sine" else _steps(split(call[2]), step)
    try:
        return held(finite(text))
    except InputError as error:
        raise InputError(f"expected {FORMS}, not {text!r:.60}") from error


def held(value: float) -> Profile:
    """Return the profile that never changes."""
    return lambda t: np.full(len(t), value)


def interpolated(times: Array, values: Array, step: float, *, angle: bool) -> Profile:
    """Join points by straight lines, and hold the ends. A time that is repeated makes a jump."""
    values = np.unwrap(values) if angle else values
    jumps = np.append(times[:-1] == times[1:], False) | np.append(False, times[:-1] == times[1:])
    times = np.maximum.accumulate(times - EARLY * step * jumps)
    return lambda t: np.interp(t, times, values)


class RandomProfile:
    """A motion that depends on the seed and the stream alone. It can begin at a given `start`."""

    def __init__(
        self, motion: Motion, step: float, seed: int, stream: int, start: float | None = None
    ) -> None:
        self._motion, self._step, self._start = motion, step, start
        self._seed, self._stream = seed, stream
        self._before = [start]  # the knot before each block of a smooth motion, as far as is known
        self._block = lru_cache(maxsize=2)(self._draw)

    def __call__(self, t: Array) -> Array:
        index, weights = stencil(self._motion, t, self._step)
        first, last = index.min() // _BLOCK, index.max() // _BLOCK
        values = np.concatenate([self._block(block) for block in range(first, last + 1)])
        return np.asarray((values[index - first * _BLOCK] * weights).sum(axis=1))

    def _draw(self, block: int) -> Array:
        """Return a block of knots. Those of a smooth motion follow from the block before."""
        smooth = bool(self._motion.rate)
        while smooth and len(self._before) <= block:
            self._before.append(float(self._block(len(self._before) - 1)[-1]))
        stream = np.random.SeedSequence(self._seed, spawn_key=(self._stream, block))
        shares = np.random.default_rng(stream).random(_BLOCK)
        fixed = 0 if block or self._start is None else 2 if smooth else 1
        after = self._before[block if smooth else 0]
        drawn = knots(self._motion, shares[fixed:], self._step, after)
        return np.concatenate([[after] * fixed, drawn])


def _sine(arguments: list[str]) -> Profile:
    if len(arguments) not in (2, 3):
        raise InputError("write sine(AMPLITUDE, PERIOD) or sine(AMPLITUDE, PERIOD, CENTRE)")
    amplitude, period, centre = [*map(finite, arguments), 0.0][:3]
    if period <= 0:
        raise InputError(f"the period of a sine must be above 0 seconds, not {period:g}")
    return lambda t: centre + amplitude * np.sin(math.tau * (t % period / period))


def _steps(arguments: list[str], step: float) -> Profile:
    pairs = [argument.split(":") for argument in arguments]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise InputError("write steps(TIME: VALUE, ...), such as steps(0: 0.5, 10: -0.5)")
    times, values = (np.array([finite(pair[i].strip()) for pair in pairs]) for i in range(2))
    if times[0] != 0 or any(a >= b for a, b in pairwise(times)):
        raise InputError("the times of steps(...) must start at 0 and increase")
    return lambda t: values[np.searchsorted(times, t + EARLY * step, "right") - 1]
