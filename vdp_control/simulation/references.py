"""Reference signals: random steps, a constant, a sine, or a list of steps."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from vdp_control.errors import InputError
from vdp_control.problem.problem import Problem
from vdp_control.reading.assignments import assigned, split
from vdp_control.reading.fields import finite

FORMS = "random, a number, sine(AMPLITUDE, PERIOD[, CENTRE]) or steps(TIME: VALUE, ...)"

Signal = Callable[[float], float]
_BLOCK = 256  # random values drawn at a time
_EARLY = 1e-6  # of a step: 3 * 0.3 rounds below 0.9, and must not miss a change at 0.9


class References:
    """The references of a problem, as a function of the step number alone.

    `signals` gives one of FORMS to all the references, or `NAME=FORM` to some; the rest are random.
    """

    def __init__(self, problem: Problem, signals: str = "", *, seed: int = 0) -> None:
        self._step = problem.step
        read = partial(_signal, early=_EARLY * problem.step)
        names = problem.reference_names
        chosen = assigned("" if signals == "random" else signals, names, "reference", read)
        self._signals = [
            chosen.get(name) or _random_steps(problem, i, seed) for i, name in enumerate(names)
        ]

    def __call__(self, k: int) -> list[float]:
        """Return the nr references that hold at step k, which is at k * step seconds."""
        t = k * self._step
        return [signal(t) for signal in self._signals]


def _signal(text: str, early: float) -> Signal | None:
    """Read one of FORMS. None stands for random."""
    if text == "random":
        return None
    call = re.fullmatch(r"(sine|steps)\s*\((.*)\)", text)
    if call:
        return _sine(split(call[2])) if call[1] == "sine" else _steps(split(call[2]), early)
    try:
        value = finite(text)
    except InputError as error:
        raise InputError(f"expected {FORMS}, not {text!r:.60}") from error
    return lambda t: value


def _random_steps(problem: Problem, i: int, seed: int) -> Signal:
    (low, high), hold = problem.r_range[i], max(float(problem.r_hold[i]), problem.step)
    early = _EARLY * problem.step

    @lru_cache(maxsize=1)
    def draw(block: int) -> list[float]:
        stream = np.random.SeedSequence(seed, spawn_key=(i, block % 2**64))
        return list(map(float, np.random.default_rng(stream).uniform(low, high, _BLOCK)))

    def signal(t: float) -> float:
        block, index = divmod(math.floor((t + early) / hold), _BLOCK)
        return draw(block)[index]

    return signal


def _sine(arguments: list[str]) -> Signal:
    if len(arguments) not in (2, 3):
        raise InputError("write sine(AMPLITUDE, PERIOD) or sine(AMPLITUDE, PERIOD, CENTRE)")
    amplitude, period, centre = [*map(finite, arguments), 0.0][:3]
    if period <= 0:
        raise InputError(f"the period of a sine must be above 0 seconds, not {period:g}")
    return lambda t: centre + amplitude * math.sin(math.tau * (t % period / period))


def _steps(arguments: list[str], early: float) -> Signal:
    pairs = [argument.split(":") for argument in arguments]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise InputError("write steps(TIME: VALUE, ...), such as steps(0: 0.5, 10: -0.5)")
    times, values = ([finite(pair[i].strip()) for pair in pairs] for i in range(2))
    if times[0] != 0 or any(a >= b for a, b in pairwise(times)):
        raise InputError("the times of steps(...) must start at 0 and increase")
    return lambda t: values[max(bisect_right(times, t + early) - 1, 0)]
