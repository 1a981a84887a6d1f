"""Where the windows of closed-loop training start: anew, where others led, and at failures."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning import sampling
from vdp_control.learning.rollouts import VIOLATION, Outcome, Windows
from vdp_control.learning.situations import Situations
from vdp_control.scoring.failures import limit_crossing
from vdp_control.scoring.judging import Trial
from vdp_control.simulation.episodes import Episodes

EPISODES, MOST_VALUES = 3000, 10**7
"""References and signals are drawn for so many episodes, or as many as fit in so many values."""
FRESH, VISITED, CLOSE, FAILED = range(4)
SHARES = 0.3, 0.3, 0.25, 0.15
"""A batch has these shares of new starts, of points that earlier windows reached, of windows that
came close to a hard limit, and of those at which a validation failed."""
KEPT = EPISODES, 4000, 1000, 1000
"""This many starts of each kind are remembered."""
URGENCY = 3
"""The penalty counts this many times in a window that has failed."""
NEAR = -0.4, 1.0
"""A window is close to a limit if its worst excess, in margins, is between these."""
HOPELESS = 4
"""A window that breaks a limit by over this many margins probably had no way to keep it."""
JITTER = 0.05
"""A start is moved by up to this share of each range when it is tried again."""


class _Starts:
    """The latest starts: each a state and previous command, and a row of exogenous values."""

    def __init__(self, size: int, most: int) -> None:
        self.points, self.rows, self.count = np.zeros((most, size)), np.zeros(most, np.int64), 0

    def places(self, n: int) -> Array:
        """Return where the next n starts will be kept."""
        return (self.count + np.arange(n)) % len(self.rows)

    def add(self, points: Array, rows: Array) -> None:
        places = self.places(len(rows))
        self.points[places], self.rows[places] = points, rows
        self.count += len(rows)


class Experience:
    """Draws batches of windows, and learns from their outcomes which to draw next.

    Windows of `window` steps are cut from episodes of `steps` steps, as long as the states stay in
    the `region` (nz, 2), or are free to shift.
    """

    def __init__(
        self,
        situations: Situations,
        region: Array,
        steps: int,
        window: int,
        rng: np.random.Generator,
    ) -> None:
        problem = self._problem = situations.problem
        self._situations, self._steps, self._window, self._rng = situations, steps, window, rng
        self._states = np.where(
            problem.x_periodic[:, None], [-np.inf, np.inf], region[: problem.nx]
        )
        self._box = np.vstack([problem.x_range, problem.u_limits])
        self._starts = [_Starts(len(self._box), most) for most in KEPT]

        # One table holds the episodes, and after them the rows ahead of each failed start.
        self._ahead = window + problem.layout.lookahead + 1
        length, size = steps + self._ahead, problem.nr + problem.ns
        n = min(EPISODES, MOST_VALUES // (length * max(size, 1)))
        self._first_failure = n * length
        self._exogenous = np.zeros((n * length + KEPT[FAILED] * self._ahead, size + 1))
        self._episodes = self._exogenous[: n * length].reshape(n, length, -1)[..., :-1]
        self._failures = self._exogenous[n * length :].reshape(KEPT[FAILED], self._ahead, -1)[
            ..., :-1
        ]
        self.renew()

    def renew(self) -> None:
        """Draw other episodes. Only the failed starts are remembered from before."""
        (n, length, _), lookahead = self._episodes.shape, self._problem.layout.lookahead
        trial = self._situations.varied(n, length - lookahead, self._rng)
        self._episodes[:] = trial.exogenous
        for kind in (FRESH, VISITED, CLOSE):
            self._starts[kind].count = 0
        assert trial.u_prev is not None
        self._starts[FRESH].add(np.hstack([trial.starts, trial.u_prev]), length * np.arange(n))

    def draw(self, n: int) -> Windows:
        """Return a batch of n windows."""
        points, rows, rng = np.empty((n, len(self._box))), np.empty(n, np.int64), self._rng
        edges, urgency = np.round(n * np.cumsum([0, *SHARES])).astype(int).tolist(), np.ones(n)
        for kind, own in enumerate(map(slice, edges, edges[1:])):
            source = self._starts[kind]
            if not source.count:
                source = self._starts[FRESH]
            picks = rng.integers(min(source.count, len(source.rows)), size=own.stop - own.start)
            points[own], rows[own] = source.points[picks], source.rows[picks]
            if source is self._starts[FRESH] and not self._situations.own:
                points[own] = np.hstack(self._situations.varied_starts(len(picks), rng))
            urgency[own] = URGENCY if source is self._starts[FAILED] else 1
        self._jitter(points[edges[CLOSE] :])
        stops = 1 + (self._window * rng.random(n) ** 1.5).astype(np.int64)
        return Windows(self._exogenous, points, rows, stops, urgency)

    def untried(self, n: int) -> Windows:
        """Return n windows from starts that are new, for `note_probed`.

        A random episode's start is drawn anew. Where a reference can jump, some are points that
        earlier windows reached, in another episode.
        """
        rng, fresh, visited = self._rng, self._starts[FRESH], self._starts[VISITED]
        picks = rng.integers(min(fresh.count, len(fresh.rows)), size=n)
        points, rows = fresh.points[picks], fresh.rows[picks]
        if self._situations.own:
            self._jitter(points)
        else:
            points = np.hstack(self._situations.varied_starts(n, rng))
            if self._situations.jumps and visited.count:
                points[::4] = rng.choice(visited.points[: visited.count], len(points[::4]))
        return Windows(self._exogenous, points, rows, np.zeros(n, np.int64), np.ones(n))

    def note_probed(self, windows: Windows, outcome: Outcome) -> None:
        """Remember the windows that came close to a limit, on either side."""
        violation = outcome.scores[:, VIOLATION]
        near = (NEAR[0] < violation) & (violation < NEAR[1])
        self._starts[CLOSE].add(windows.points[near], windows.rows[near])

    def _jitter(self, points: Array) -> None:
        sizes = JITTER * self._rng.random((len(points), 1)) ** 2 * np.ptp(self._box, axis=1)
        bounds = np.minimum(self._box[:, 0], points), np.maximum(self._box[:, 1], points)
        if self._situations.own:
            bounds[0][:, : self._problem.nx], bounds[1][:, : self._problem.nx] = -np.inf, np.inf
        points[:] = np.clip(points + sizes * self._rng.standard_normal(points.shape), *bounds)

    def seen(self) -> Array:
        """Return z, (n, nz), at the starts that are remembered."""
        layout, nx = self._problem.layout, self._problem.nx
        points, rows = (
            np.concatenate([getattr(starts, name)[: starts.count] for starts in self._starts])
            for name in ("points", "rows")
        )
        z = np.zeros((len(rows), layout.size))
        z[:, layout.x.span], z[:, layout.u_prev.span] = points[:, :nx], points[:, nx:]
        z[:, layout.told] = self._exogenous[rows[:, None] + layout.source[0], layout.source[1]]
        return z

    def note(self, windows: Windows, outcome: Outcome) -> None:
        """Remember where the windows led, and those that came close to a limit."""
        length, violation = self._episodes.shape[1], outcome.scores[:, VIOLATION]
        later = windows.rows + windows.stops
        going = (
            (later < self._first_failure) & (later % length < self._steps) & (violation < HOPELESS)
        )
        going &= sampling.inside(self._states, outcome.reached[:, : len(self._states)])
        self._starts[VISITED].add(outcome.reached[going], later[going])
        self.note_probed(windows, outcome)

    def add_failures(self, trial: Trial, runs: Episodes, *, stalls: bool) -> None:
        """Start windows just before each run breaks a limit or, given `stalls`, in its middle."""
        layout, failed = self._problem.layout, self._starts[FAILED]
        for e, exogenous in enumerate(trial.exogenous):
            crossing = limit_crossing(self._problem, runs, e, exogenous, 0.0)
            if not (crossing or stalls):
                continue
            step = crossing[0] if crossing else np.sum(runs.codes[e] >= 0) // 2
            firsts = np.maximum(step - self._window // np.array([2, 4, 8]), 0)
            ahead = (firsts[:, None] + np.arange(self._ahead)).clip(max=len(exogenous) - 1)
            z, places = runs.z[e, firsts], failed.places(len(firsts))
            self._failures[places] = exogenous[ahead]
            points = np.hstack([layout.x.of(z), layout.u_prev.of(z)])
            failed.add(points, self._first_failure + self._ahead * places)
