"""Which episodes of an evaluation are worth a figure, and why.

`loops` holds each network's closed loop by label. They all share the MPC's episodes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem
from vdp_control.report.page import Table
from vdp_control.scoring.scores import ClosedLoop
from vdp_control.simulation.episodes import Episodes
from vdp_control.simulation.result import Run

NEAR = 0.02
"""A state or output is near a hard limit within this share of its range."""


class Choice(NamedTuple):
    """An episode, counted from 0, and a sentence on why it is shown."""

    episode: int
    reason: str


def worst_episode(loops: Mapping[str, ClosedLoop]) -> Choice:
    """Choose the episode in which a network's cost is furthest above the MPC's."""
    reason = "The episode in which the network does worst, by its cost less the MPC's."
    return Choice(int(_extra_cost(loops).argmax()), _worded(reason, loops))


def typical_episode(loops: Mapping[str, ClosedLoop]) -> Choice:
    """Choose the median episode by the measure of `worst_episode`."""
    extra = _extra_cost(loops)
    order = np.argsort(extra)[np.isneginf(extra).sum() % len(extra) :]
    reason = "A typical episode: the median, by the cost of the network less the MPC's."
    return Choice(int(order[(len(order) - 1) // 2]), _worded(reason, loops))


def limit_episode(problem: Problem, loops: Mapping[str, ClosedLoop], shown: int) -> Choice | None:
    """Choose an episode that tests a hard limit, other than the one that is `shown` already.

    The MPC keeps the limits in it, so it does not start inside an obstacle. Return None if there
    is no such episode, or no hard limit on a state or output.
    """
    if np.isinf(problem.y_limits).all():
        return None
    mpc, *networks = _controllers(loops).values()
    margins = _margins(problem, mpc).min(axis=2)
    fair = (margins.min(axis=1) >= -LIMIT_TOLERANCE) & ~mpc.diverged
    fair[shown] = False
    if not fair.any():
        return None
    excesses = [-_margins(problem, e).min(axis=(1, 2)) for e in networks]
    excess = np.where([fair & ~e.diverged for e in networks], excesses, 0).max(axis=0)
    if excess.max() > LIMIT_TOLERANCE:
        best, reason = excess.argmax(), "the network goes furthest past a limit that the MPC keeps"
    else:
        steps = np.sum(margins < NEAR, axis=1)
        best = np.lexsort([-margins.min(axis=1), steps, fair])[-1]
        reason = f"the MPC {'stays longest at' if steps[best] else 'comes nearest to'} a limit"
    reason = f"Near a hard limit: the episode, other than the worst, in which {reason}."
    return Choice(int(best), _worded(reason, loops))


def episode_runs(problem: Problem, loops: Mapping[str, ClosedLoop], episode: int) -> dict[str, Run]:
    """Return the MPC's run of an episode, then each network's. One that diverges ends there."""
    runs, layout = {}, problem.layout
    for label, episodes in _controllers(loops).items():
        lasted = episodes.codes[episode] >= 0
        z, u = episodes.z[episode, lasted], episodes.u[episode, lasted]
        x, ref, u_prev = layout.x.now(z), layout.ref.now(z), layout.u_prev.now(z)
        signals = layout.signals.now(z)
        runs[label] = Run(problem, x, ref, u_prev, u, (), np.empty(0), signals=signals)
    return runs


def describe(
    problem: Problem, loops: Mapping[str, ClosedLoop], choice: Choice
) -> list[str | Table]:
    """Return the reason for a choice, and a table of how each controller did in that episode."""
    k, limited, rows = choice.episode, np.isfinite(problem.y_limits).any(), []
    for label, episodes in _controllers(loops).items():
        end = problem.step * np.sum(episodes.codes[k] >= 0)
        row: list[Any] = [label]
        row.append(f"diverges at {end:.4g} s" if episodes.diverged[k] else float(episodes.cost[k]))
        if limited:
            margins = _margins(problem, episodes, k).min(axis=0)
            i = margins.argmin()
            margin = margins[i] * np.ptp(problem.y_range[i])
            row += [problem.y_names[i], float(margin) if abs(margins[i]) > LIMIT_TOLERANCE else 0]
        rows.append(row)
    headers = ["", "Cost", "Nearest hard limit", "Least margin (negative if broken)"]
    opening = f"{choice.reason} Every controller has the same start, references and signals."
    return [opening, Table(headers[: len(rows[0])], rows)]


def _controllers(loops: Mapping[str, ClosedLoop]) -> dict[str, Episodes]:
    networks = {label: loop.network for label, loop in loops.items()}
    return {"MPC": next(iter(loops.values())).mpc} | networks


def _extra_cost(loops: Mapping[str, ClosedLoop]) -> Array:
    """Return the most that a network costs over the MPC, (n,): -inf where the MPC diverges."""
    mpc, *networks = _controllers(loops).values()
    costs = np.max([network.cost for network in networks], axis=0)
    return np.asarray(np.where(mpc.diverged, 0, costs) - mpc.cost)


def _margins(problem: Problem, episodes: Episodes, which: int | slice = slice(None)) -> Array:
    """Return how far y is inside its hard limits, in ranges, (..., steps, ny).

    It is infinite where there is no limit, and after an episode has diverged.
    """
    maths, layout = Maths(problem), problem.layout
    x, s = layout.x.now(episodes.z[which]), layout.signals.now(episodes.z[which])
    excess = over_rows(lambda *at: maths.violation(maths.outputs(*at)), x, episodes.u[which], s)
    return np.where(np.isfinite(problem.y_limits).any(axis=1) & ~np.isnan(excess), -excess, np.inf)


def _worded(reason: str, loops: Mapping[str, ClosedLoop]) -> str:
    return reason.replace("the network", "the worse network") if len(loops) > 1 else reason
