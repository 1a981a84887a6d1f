"""Overshoot against the horizon and the move weight, as the paper's Remark 1 suggests."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vdp_control.analysis.sources.findings import Comparison, compare
from vdp_control.control.mpc import MPC
from vdp_control.problem.loading import load_problem
from vdp_control.simulation.result import Run
from vdp_control.simulation.simulator import simulate

HORIZONS = (3, 5, 7, 10)
MOVE_WEIGHTS = (0.01, 0.1, 1.0)
DURATION = 360.0  # seconds, as the paper's test


@dataclass(frozen=True)
class SweepPoint:
    """The paper's MPC with one horizon and move weight."""

    horizon: int
    move_weight: float
    scores: dict[str, Comparison]
    step_response: Run


def try_tuning(horizon: int, move_weight: float, seeds: Iterable[int]) -> SweepPoint:
    """Follow each seed's random references, and one step from rest."""
    problem = load_problem("van_der_pol", horizon=horizon, cost={"move": {"u": move_weight}})
    mpc = MPC(problem)
    runs = [simulate(problem, mpc, duration=DURATION, seed=seed) for seed in seeds]
    scores = [
        {"overshoot, %": 100 * overshoot(run), "tracking RMSE": np.sqrt(np.mean(run.error**2))}
        for run in runs
    ]
    step = simulate(problem, mpc, duration=15, start=(0, 0), reference=0.5)
    return SweepPoint(horizon, move_weight, compare(scores, {}), step)


def overshoot(run: Run) -> float:
    """Return how far the state passed its references, over how far it had to go to them.

    Both are summed over the reference's steps, so that a tiny step cannot dominate.
    """
    errors = np.split(run.error[:, 0], np.flatnonzero(np.diff(run.ref[:, 0])) + 1)
    passed = sum(np.max(-np.sign(error[0]) * error, initial=0) for error in errors)
    return float(passed / sum(abs(error[0]) for error in errors))
