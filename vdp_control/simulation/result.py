"""The record of one closed-loop run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import Status
from vdp_control.control.mpc import Plan
from vdp_control.errors import RunError
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem

if TYPE_CHECKING:
    from vdp_control.figures import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """n steps, one a row. Each state is the one that the row's command answers."""

    problem: Problem
    x: Array
    """(n, nx): the true states if there are sensors, and otherwise the states as measured."""
    ref: Array
    """(n, nr)."""
    u_prev: Array
    """(n, nu)."""
    u: Array
    """(n, nu): the commands as sent."""
    source: Sequence[str]
    """Who produced each command, such as "mpc", "network" or "safe"."""
    compute_time: Array
    """(n,) seconds."""
    status: Sequence[Status] = ()
    """The controller's account of each command. A recording does not hold it."""
    warnings: Sequence[str] = ()
    """What the loop found amiss, each once."""
    signals: Array = field(default_factory=lambda: np.empty(0))
    """(n, ns): the plant's."""
    told_signals: Array = field(default_factory=lambda: np.empty(0))
    """(n, ns): what the controller was told of them, or the estimator found."""
    plans: Mapping[int, Plan] = field(default_factory=dict)
    """Some of the MPC's plans, by step. A recording does not hold them."""
    plan_delay: float = 0.0
    """Seconds from a step to the first state of its plan: the delay that is compensated."""
    estimate: Array = field(default_factory=lambda: np.empty(0))
    """(n, nx): the estimated states. It is empty unless the problem needs an estimator."""
    readings: Array = field(default_factory=lambda: np.empty(0))
    """(n, number of sensors): what the estimator was given, likewise."""

    @property
    def t(self) -> Array:
        """(n,) seconds since the start."""
        return self.problem.step * np.arange(len(self.x))

    @cached_property
    def y(self) -> Array:
        """(n, ny): the states, then the outputs."""
        return over_rows(self._maths.outputs, self.x, self.u, self.signals)

    @property
    def outputs(self) -> Array:
        """(n, number of outputs)."""
        return self.y[:, self.problem.nx :]

    @cached_property
    def error(self) -> Array:
        """(n, nr): what follows a reference, less that reference. An angle's is within ±π."""
        maths = self._maths
        errors = over_rows(lambda y, r: maths.difference(y, maths.target(r)), self.y, self.ref)
        return errors[:, self.problem.r_index]

    @property
    def cost(self) -> float:
        """The problem's track, move, effort and soft limit costs, summed from the first command."""
        steps = self.x, self.u, self.u_prev, self.ref, self.signals
        first = next((k for k, source in enumerate(self.source) if source != "held"), 0)
        return float(over_rows(self._maths.stage_cost, *steps)[first:].sum())

    @cached_property
    def _maths(self) -> Maths:
        return Maths(self.problem)

    @np.errstate(all="ignore")  # a run that is diverging can overflow
    def summary(self) -> dict[str, Any]:
        """Return the run's figures, ready for JSON, in the units of each state and output."""
        problem, soft = self.problem, self.problem.w_soft > 0
        excess = over_rows(self._maths.excess, self.y).max(axis=0)
        beyond = excess > LIMIT_TOLERANCE * np.ptp(problem.y_range, axis=1)

        def exceeded(which: Array) -> dict[str, float]:
            return _named([*compress(problem.y_names, which)], excess[which])

        microseconds = 1e6 * np.percentile(self.compute_time, [50, 99, 100])
        return {
            "problem": problem.name,
            "steps": len(self.x),
            "duration": len(self.x) * problem.step,
            "cost": self.cost,
            "tracking_rmse": _named(problem.reference_names, np.mean(self.error**2, axis=0) ** 0.5),
            "final_error": _named(problem.reference_names, self.error[-1]),
            "final_state": _named(problem.state_names, self.x[-1]),
            **({"estimate_rmse": self._estimate_errors()} if self.estimate.size else {}),
            "limits_exceeded_by": exceeded(beyond & ~soft),
            **({"soft_limits_exceeded_by": exceeded(beyond & soft)} if soft.any() else {}),
            "sources": dict(Counter(self.source)),
            "statuses": {str(status): n for status, n in Counter(self.status).items()},
            "warnings": list(self.warnings),
            "compute_time": _named(["p50_us", "p99_us", "max_us"], microseconds),
        }

    def _estimate_errors(self) -> dict[str, float | None]:
        """Return the RMS error of each estimate, over the steps at which it was in use."""
        problem, found = self.problem, self.problem.sensing.estimated
        names = problem.sensing.unknowns
        signals = (self.told_signals - self.signals).reshape(len(self.x), -1)[:, found]
        errors = np.hstack([over_rows(self._maths.difference, self.estimate, self.x), signals])
        used = errors[np.isin(self.source, ["mpc", "network"])]
        return (
            {**_named(names, np.mean(used**2, axis=0) ** 0.5)}
            if len(used)
            else dict.fromkeys(names)
        )

    def plot(self, *names: str) -> "Figure":
        """Draw the run: the path in the plane if there is one, and a panel for each of `names`.

        The default is every state, output, signal and command. The result is a matplotlib figure,
        which a notebook shows by itself.
        """
        try:
            from vdp_control.simulation.run_plots import run_figure
        except ModuleNotFoundError as error:
            error.add_note("To plot, install vdp_control with its [train] extra.")
            raise
        return run_figure(self, names)

    def __repr__(self) -> str:
        return f"<Run of {self.problem.name}: {len(self.x)} steps>"


class RunStoppedError(RunError):
    """A simulation could not go on. `run` holds the steps so far: at least one."""

    run: Run


def _named(names: Sequence[str], values: Array) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))
