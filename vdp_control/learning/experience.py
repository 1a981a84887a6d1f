"""Where the windows of closed-loop training start: anew, where others led, and where they failed."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.rollouts import VIOLATION, Outcome
from vdp_control.learning.situations import Situations

EPISODES, MOST_VALUES = 3000, 10**7
"""References and signals are drawn for this many episodes, or for as many as fit in these values."""
FRESH, VISITED, CLOSE, FAILED = range(4)
SHARES = 0.25, 0.45, 0.2, 0.1
"""A batch has these shares of new starts, of points that earlier windows reached, of windows that
came close to a hard limit, and of starts from which a trial failed."""
KEPT = 4000
"""This many starts of each kind are remembered."""
AVOIDABLE = 0.03
"""A window that breaks a limit by over this share of the range probably had no way to keep it."""
JITTER = 0.01
"""A start is moved by this share of each range when it is tried again."""


class _Starts:
    """The latest `KEPT` starts: the state and previous command, and a row of exogenous values."""

    def __init__(self, size: int) -> None:
        self.points, self.rows, self.count = np.zeros((KEPT, size)), np.zeros(KEPT, np.int64), 0

    def add(self, points: Array, rows: Array) -> None:
        places = (self.count + np.arange(len(rows))) % KEPT
        self.points[places], self.rows[places] = points, rows
        self.count += len(rows)


class Experience:
    """Draws batches of windows, and learns from their outcomes which to draw next.

    Attributes:
        exogenous: (rows, nr + ns + 1), the episodes one after the other. The last column is the
            number of steps that are left of each.
    """

    def __init__(
        self, situations: Situations, steps: int, window: int, rng: np.random.Generator
    ) -> None:
        problem = self._problem = situations.problem
        self._situations, self._steps, self._window, self._rng = situations, steps, window, rng
        self._length = steps + window + problem.layout.lookahead + 1
        n = min(EPISODES, MOST_VALUES // (self._length * (problem.nr + problem.ns + 1)))
        self._starts = [_Starts(problem.nx + problem.nu) for _ in SHARES]
        self._spread = JITTER * np.r_[np.ptp(problem.x_range, axis=1), np.zeros(problem.nu)]
        self._episodes, self._failures = n, 0
        self.exogenous = np.zeros((2 * n * self._length, problem.nr + problem.ns + 1))
        self.exogenous[:, -1] = np.tile(steps - np.arange(self._length), 2 * n)
        self._by_episode = self.exogenous.reshape(2 * n, self._length, -1)[..., :-1]
        self.renew()

    def renew(self) -> None:
        """Draw other episodes for the new starts. Remembered starts carry on in them."""
        n, lookahead = self._episodes, self._problem.layout.lookahead
        drawn = self._situations.varied(n, self._length - lookahead, self._rng)
        x, self._by_episode[:n], u_prev = drawn
        self._starts[FRESH].count = self._starts[VISITED].count = self._starts[CLOSE].count = 0
        self._starts[FRESH].add(np.hstack([x, u_prev]), self._length * np.arange(n))

    def add_failures(self, points: Array, exogenous: Array) -> None:
        """Remember starts (n, nx + nu) that failed, each with the rows (n, any, nr + ns) ahead."""
        episodes = self._episodes + (self._failures + np.arange(len(points))) % self._episodes
        ahead = np.minimum(np.arange(self._length), exogenous.shape[1] - 1)
        self._by_episode[episodes] = exogenous[:, ahead]
        self._starts[FAILED].add(points, self._length * episodes)
        self._failures += len(points)

    def draw(self, n: int) -> tuple[Array, Array]:
        """Return the `starts` and `rows` of n windows, as `Rollouts` takes them."""
        points, rows, rng = [], [], self._rng
        for kind, count in enumerate(np.diff(np.round(n * np.cumsum([0, *SHARES])).astype(int))):
            known = min(self._starts[kind].count, KEPT)
            source = self._starts[kind if known else FRESH]
            picks = rng.integers(min(source.count, KEPT), size=count)
            moves = rng.standard_normal((count, len(self._spread))) * rng.random((count, 1))
            points.append(source.points[picks] + moves * self._spread * (kind != VISITED))
            rows.append(source.rows[picks])
        stops = 1 + (self._window * rng.random(n) ** 1.5).astype(np.int64)
        return np.vstack(points), np.column_stack([np.concatenate(rows), stops])

    def note(self, starts: Array, rows: Array, outcome: Outcome, close: float) -> None:
        """Remember where windows led, and those whose violation was above `close`."""
        later, violation = rows.sum(axis=1), outcome.scores[:, VIOLATION]
        going = (self.exogenous[later, -1] > 0) & (violation < AVOIDABLE)
        going &= self._situations.plausible(outcome.reached)
        self._starts[VISITED].add(outcome.reached[going], later[going])
        near = (close < violation) & ((violation < AVOIDABLE) | (outcome.early < 0))
        self._starts[CLOSE].add(starts[near], rows[near, 0])
