"""Whether an episode is bad: it breaks a limit that could be kept, or it does not track.

The MPC runs only the episodes that the network's own figures do not clear.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.problem.problem import Problem
from vdp_control.proof.trials import BATCH_STEPS
from vdp_control.simulation.episodes import Episodes, run_episodes

BETWEEN_COMMANDS = 0.1
"""The share of its range by which a state or output may pass a limit between commands. The MPC
keeps limits only at the commands, so a loop that rides on one bulges past it in between."""
BAND = 0.02
"""The default band around a target, as a share of the range."""
USUAL, SLACK = 0.95, 1.1
"""While things move, a band grows to SLACK times what holds this share of the MPC's episodes."""


@dataclass(frozen=True)
class Trial:
    """Some episodes to be run: the arguments of `run_episodes`, with a row for each."""

    starts: Array
    exogenous: Array
    steps: int
    u_prev: Array | None = None
    noise: Array | float | None = None
    parameters: Mapping[str, Array] = field(default_factory=dict)
    seed: int = 0
    sensed: bool = False

    def run(
        self,
        controller: KernelController,
        rows: Array | None = None,
        steps: int | None = None,
        **options: bool,
    ) -> Episodes:
        """Run the episodes `rows`, or all, for `steps`, or to their end. Each keeps its own noise.

        Their `error` is taken at the last step or, if anything moves, over the second half.
        """
        rows = np.arange(len(self.starts)) if rows is None else rows
        return run_episodes(
            controller,
            self.starts[rows],
            self.exogenous[rows],
            steps=steps or self.steps,
            u_prev=None if self.u_prev is None else self.u_prev[rows],
            sensed=self.sensed,
            noise=self.noise,
            parameters={name: values[rows] for name, values in self.parameters.items()},
            seed=self.seed + rows,
            tail=max(self.steps // 2, 1) if self.moves else 1,
            **{"keep": False} | options,
        )

    def part(self, rows: Array) -> "Trial":
        """Return some of the episodes, on the true state and the problem's own plant."""
        u_prev = None if self.u_prev is None else self.u_prev[rows]
        return Trial(self.starts[rows], self.exogenous[rows], self.steps, u_prev)

    @property
    def moves(self) -> bool:
        """Whether the references and signals have a row for each step."""
        return bool(self.exogenous.shape[1] > 1)


Draw = Callable[[int, int, np.random.Generator], Trial]
"""Draws a number of episodes of a number of steps."""


@dataclass(frozen=True)
class Verdicts:
    """What became of n episodes. Each array is (n,)."""

    broke: Array
    """Whether the network diverged, or broke a hard limit that the MPC keeps."""
    unavoidable: Array
    """Whether the MPC breaks a limit too, as from a start inside an obstacle."""
    astray: Array
    """Whether it kept the limits, and did not track."""
    distance: Array
    """Its largest error, in bands."""
    violation: Array
    """The most that it exceeded a limit at a command, as a share of the range."""
    between: Array
    """The same on the fine plant, or 0 if that was not run."""

    @property
    def bad(self) -> Array:
        return np.asarray(self.broke | self.astray)


def batch_sizes(episodes: int, steps: int) -> Iterator[int]:
    """Cut a number of episodes into batches that fit in memory. The first ones are small."""
    done = 0
    while done < episodes:
        size = min(max(min(done // 2, BATCH_STEPS // steps), 128), episodes - done)
        yield size
        done += size


def tracked(problem: Problem) -> Array:
    """Return the weight of each state's and output's error, (ny,): 0 for those that are free."""
    return np.asarray(problem.w_track + problem.w_terminal / problem.horizon)


def usual_band(mpc: KernelController, pilot: Trial) -> Array:
    """Return the default band, (ny,), widened to the MPC's own errors if anything moves."""
    problem = mpc.problem
    band: Array = BAND * np.ptp(problem.y_range, axis=1)
    if not pilot.moves:
        return band
    runs, share = pilot.run(mpc), (1 - USUAL) / max(int(np.sum(tracked(problem) > 0)), 1)
    errors = np.vstack([runs.error[~runs.broke_limit], 0 * band])
    return np.asarray(np.maximum(band, SLACK * np.quantile(errors, 1 - share, axis=0)))


def breaks_a_limit(mpc: KernelController, trial: Trial, suspects: Array) -> Array:
    """Tell in which episodes the MPC breaks a limit, (n,). Only the `suspects` are run."""
    broke = np.zeros(len(trial.starts), bool)
    for steps in sorted({min(k, trial.steps) for k in (1, 4, mpc.problem.horizon, trial.steps)}):
        if len(suspects):  # a limit that cannot be kept is mostly broken at once
            broke[suspects] = trial.run(mpc, suspects, steps).broke_limit
            suspects = suspects[~broke[suspects]]
    return broke


def judge(
    network: KernelController,
    mpc: KernelController,
    trial: Trial,
    band: Array | None,
    *,
    tolerance: float = LIMIT_TOLERANCE,
    fine: bool = False,
) -> Verdicts:
    """Judge each episode by its limits and, given a `band` (ny,), by its tracking.

    It tracks if every weighted error is within its band, or if what lies beyond the bands costs no
    more than the MPC's errors do in the same episode. With `fine`, limits count between commands.
    """
    problem, ours = network.problem, trial.run(network)
    n, limited = len(ours.cost), np.isfinite(problem.y_limits).any()
    between = trial.run(network, fine=True).violation if fine and limited else np.zeros(n)
    broke = (ours.violation > tolerance) | (between > tolerance + BETWEEN_COMMANDS)
    unavoidable = breaks_a_limit(mpc, trial, np.flatnonzero(broke & ~ours.diverged))

    distance, astray = np.zeros(n), np.zeros(n, bool)
    if band is not None:
        weights = tracked(problem)
        distance = (ours.error / band)[:, weights > 0].max(axis=1, initial=0)
        if len(suspects := np.flatnonzero(~broke & (distance > 1))):
            theirs = trial.run(mpc, suspects)
            beyond = (ours.error[suspects] - band).clip(0) ** 2 @ weights
            astray[suspects] = theirs.diverged | (
                beyond > theirs.error.clip(max=1e100) ** 2 @ weights
            )
    return Verdicts(broke & ~unavoidable, unavoidable, astray, distance, ours.violation, between)
