"""Saying how a run went wrong, in a form that `vdp simulate` can repeat."""

from collections.abc import Sequence

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem
from vdp_control.proof.observed import outputs_of_steps
from vdp_control.scoring.certificate import Failure
from vdp_control.simulation.episodes import Episodes, fine_plant


def by_name(names: Sequence[str], values: Array) -> dict[str, float]:
    """Label the entries of a vector."""
    return dict(zip(names, values.tolist(), strict=True))


def replayable(
    problem: Problem, reason: str, start: Array, exogenous: Array, u_prev: Array, steps: int
) -> Failure:
    """Record a run of `steps` steps, under the `exogenous` values (rows, nr + ns)."""
    shown = exogenous[: steps + 1 + problem.layout.lookahead]
    motions = [_written_motion(values, problem.step) for values in shown.T]
    return Failure(
        reason=reason,
        start=by_name(problem.state_names, start),
        reference=dict(zip(problem.references, motions, strict=False)),
        u_prev=by_name(problem.input_names, u_prev),
        signals=dict(zip(problem.signals, motions[problem.nr :], strict=True)),
        duration=(steps + 1) * problem.step,
        true_state=problem.sensing.needs_estimator,
    )


def limit_crossing(
    problem: Problem,
    runs: Episodes,
    e: int,
    exogenous: Array,
    tolerance: float,
    *,
    fine: bool = False,
) -> tuple[int, int, float] | None:
    """Return the step, the entry of y and its value where run `e` first exceeds a hard limit.

    `exogenous`, (rows, nr + ns), is what that run was given, and `tolerance` a share of the range.
    """
    x, u = problem.layout.x.of(runs.z[e]), runs.u[e]
    rows = np.minimum(np.arange(len(x) + 1), len(exogenous) - 1)
    s, s_next = (exogenous[part, problem.nr :] for part in (rows[:-1], rows[1:]))
    plant, parts = fine_plant(problem) if fine else (problem, 1)
    x_next, by_part = np.vstack([x[1:], runs.x_end[e]]), []
    for _ in range(parts - 1):
        before, x = x, plant.advance(x, u, s)
        by_part.append(outputs_of_steps(problem, before, u, s, x, s))
    y = np.array([*by_part, outputs_of_steps(problem, x, u, s, x_next, s_next)])
    violation = np.nan_to_num(over_rows(Maths(problem).violation, y))
    for k, i in np.argwhere((violation > tolerance).any(axis=0))[:1].tolist():
        return k, i, y[violation[:, k, i].argmax(), k, i]
    return None


def _written_motion(values: Array, step: float) -> float | str:
    """Write a value at each step, (rows,), as `--reference` and `--signals` take it."""
    changes = np.flatnonzero(np.diff(values, prepend=np.inf)).tolist()
    if len(changes) == 1:
        return float(values[0])
    return f"steps({','.join(f'{k * step:.12g}:{float(values[k])}' for k in changes)})"
