"""A run as curves against time: each quantity with its reference, its limits and its plans."""

import math
from dataclasses import dataclass, field

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import Outcome, Status
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.simulation.result import Run

_LARGEST = 1e100
"""A run that diverges is cut off here, so that the arithmetic of an axis cannot overflow."""
_JUMP = 0.3
"""An angle's reference that moves by more radians than this in a step is a new set point."""
_PLAIN = (Status(Outcome.SOLVED), Status(Outcome.NETWORK))


@dataclass(frozen=True)
class Trace:
    """One quantity during a run of n steps, in its own units."""

    name: str
    kind: str
    """One of "state", "output", "error", "signal" and "command"."""
    values: Array
    """(n,)."""
    range: Array
    """(2,): its usual values."""
    limits: Array = field(default_factory=lambda: np.array([-np.inf, np.inf]))
    soft: bool = False
    wanted: Array | None = None
    """(n,): its reference or, for a signal, what the controller was told if that differs."""
    plans: list[tuple[Array, Array]] = field(default_factory=list)
    """The times in seconds and the values of each plan."""
    estimate: Array | None = None
    """(n,): what the estimator made of it."""


@np.errstate(all="ignore")
def quantity_traces(run: Run) -> list[Trace]:
    """Return the states, then the outputs.

    An angle is continuous, and its reference and plans are in the same turn.
    """
    problem, traces = run.problem, []
    plans = {k: _planned_outputs(run, k) for k in run.plans}
    times = run.plan_delay + problem.step * np.arange(problem.horizon + 1)
    for i, name in enumerate(problem.y_names):
        values, limits, is_state = _finite(run.y[:, i]), problem.y_bounds[i], i < problem.nx
        j = problem.reference_names.index(name) if name in problem.references else None
        wanted = None if j is None else run.ref[:, j]
        planned = {k: _finite(y[:, i]) for k, y in plans.items()}
        if problem.y_angle[i]:
            repeats = problem.y_limits_repeat[i]
            if repeats or np.isinf(limits).all():  # other limits refer to the turn as it is
                values = values if is_state else _unwrapped(values)
                middle = (limits if repeats else problem.y_range[i]).mean()
                values = values + _turns(middle - np.median(np.nan_to_num(values)))
                planned = {k: y if is_state else _unwrapped(y) for k, y in planned.items()}
                planned = {k: y + _turns(values[k] - y[0]) for k, y in planned.items()}
            wanted = None if wanted is None else _beside(wanted, values)
        estimate = None
        if is_state and problem.sensors and run.estimate.size:
            estimate = _finite(run.estimate[:, i])
            estimate = estimate + _turns(values - estimate) * problem.y_angle[i]
        traces.append(
            Trace(
                name,
                "state" if is_state else "output",
                values,
                problem.y_range[i],
                limits,
                bool(problem.w_soft[i]),
                None if wanted is None else _finite(wanted),
                [(k * problem.step + times, y) for k, y in planned.items()],
                estimate,
            )
        )
    return traces


def error_traces(run: Run) -> list[Trace]:
    """Return each tracking error, which is often too small to see beside its reference."""
    problem = run.problem
    scales = np.ptp(problem.y_range[problem.r_index], axis=1)
    return [
        Trace(name, "error", _finite(error), scale * np.array([-0.05, 0.05]))
        for name, error, scale in zip(problem.references, run.error.T, scales, strict=True)
    ]


def signal_traces(run: Run) -> list[Trace]:
    """Return the plant's signals, each with what the controller was told where that differs."""
    traces = []
    for i, (name, signal) in enumerate(run.problem.signals.items()):
        values = _finite(run.signals[:, i])
        told = _finite(run.told_signals[:, i]) if run.told_signals.size else values
        if signal.angle:
            values = _unwrapped(values)
            told = told + _turns(values - told)
        usual = run.problem.s_range[i]
        same = np.allclose(told, values, rtol=0, atol=1e-9 * np.ptp(usual))
        if signal.estimate and run.estimate.size:
            traces.append(Trace(name, "signal", values, usual, estimate=told))
        else:
            traces.append(Trace(name, "signal", values, usual, wanted=None if same else told))
    return traces


def command_traces(run: Run) -> list[Trace]:
    """Return the commands."""
    problem, traces = run.problem, []
    times = problem.step * np.arange(problem.horizon)
    for i, (name, limits) in enumerate(zip(problem.inputs, problem.u_limits, strict=True)):
        plans = [(k * problem.step + times, plan.u[:, i]) for k, plan in run.plans.items()]
        traces.append(Trace(name, "command", run.u[:, i], limits, limits, plans=plans))
    return traces


def unusual_steps(run: Run) -> dict[str, list[int]]:
    """Return the steps of each status other than plain success, the commonest status first.

    A recording holds only who answered: a safe command, or the MPC in place of a network.
    """
    steps: dict[Status | str, list[int]] = {}
    accounts: list[Status | str] = [*(run.status or run.source)]
    for k, account in enumerate(accounts):
        steps.setdefault(account, []).append(k)
    plain = (*_PLAIN, "network" if "network" in steps else "mpc")
    ranked = sorted(steps.items(), key=lambda item: -len(item[1]))
    return {str(account): found for account, found in ranked if account not in plain}


def _planned_outputs(run: Run, k: int) -> Array:
    """Return the y of the plan of step k, (N + 1, ny), with the signals as it was told them."""
    problem, (x, u) = run.problem, run.plans[k]
    if not problem.outputs:
        return x
    previewed = problem.layout.previewed[problem.nr :]
    rows = k + np.outer(np.arange(len(x)), previewed).astype(int)
    told = run.told_signals.reshape(-1 if problem.ns else len(run.x), problem.ns)
    signals = np.take_along_axis(told, np.minimum(rows, len(told) - 1), axis=0)
    y = over_rows(Maths(problem).outputs, x, np.vstack([u, u[-1:]]), signals)
    y[-1, problem.y_uses_input] = np.nan  # the plan has no command there
    y[rows.max(axis=1, initial=0) >= len(told), problem.nx :] = np.nan  # nor the run a signal
    return y


def _finite(values: Array) -> Array:
    return np.asarray(np.clip(values, -_LARGEST, _LARGEST))


def _unwrapped(angles: Array) -> Array:
    """Remove the jumps of a whole turn, and pass over values that are not numbers."""
    known, angles = ~np.isnan(angles), angles.copy()
    angles[known] = np.unwrap(angles[known])
    return angles


def _beside(reference: Array, angle: Array) -> Array:
    """Return a reference in the turn in which the angle next comes close to it.

    The nearest turn at each step would jump whenever the error passes half a turn. A set point that
    is never reached is taken in the turn that is nearest at its end.
    """
    reference = _unwrapped(reference)
    turns = _turns(angle - reference)
    is_last = abs(np.diff(reference, append=np.inf)) > _JUMP
    settled = np.flatnonzero(is_last | (abs(angle - reference - turns) < math.pi / 2))
    return np.asarray(reference + turns[settled[settled.searchsorted(np.arange(len(angle)))]])


def _turns(angle: Array | float) -> Array:
    """Round to whole turns, in radians."""
    return np.asarray(math.tau * np.round(np.divide(angle, math.tau)))
