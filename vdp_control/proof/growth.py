"""The cells of one slice, proved nearest the core first so that later ones land in earlier ones."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from threading import Lock

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.native.program import Program
from vdp_control.proof.funnel import Funnel
from vdp_control.proof.grid import grid_boxes
from vdp_control.proof.search import MAX_DEPTH, Goal, Search
from vdp_control.proof.shearing import ShearedFrame, sensitivity_gramian, sheared_frame
from vdp_control.proof.trials import batches, follow

PLAIN_BUDGET = 2_000
"""A cell that takes more steps than this is begun again in a sheared frame, with the funnel."""
TURN = 5_000
"""The funnel is extended, and the clock read, after this many steps."""
BUDGET, LEAST_BUDGET = 4_000_000, 1_000
"""One cell may take this many steps: fewer while cells fail, as those behind often fail too."""
FRAME_SHARE = 1 / 16
"""A frame is fitted to this first share of a run."""
FUNNEL_RUNS, FRAME_RUNS = 1000, 64
"""The funnel covers this many runs, and its frame is fitted to this many of them."""


class Growth:
    """Decides which cells `Search` tries, in which order and in which frame.

    Args:
        region: the claim's, (nz, 2).
        edges: those of the cells along each coordinate of w. A reference has the slice's two.
        late: tells whether the time has run out.
    """

    def __init__(
        self,
        policy: Policy,
        search: Search,
        region: Array,
        edges: list[Array],
        late: Callable[[], bool],
    ) -> None:
        self.policy, self.search, self.region, self.late = policy, search, region, late
        self.coordinates, self.steps = search.loop.coordinates, int(search.steps[0])
        self.boxes, self.corners = grid_boxes(edges), np.array(list(product(*edges)))
        self.proved = np.zeros(len(self.boxes), bool)
        self.suspects: list[Array] = []
        """Points w at which the proof failed."""
        self.funnel: Funnel | None = None
        self.lock = Lock()

    def run(self, program: Program, threads: int, tick: Callable[[], object]) -> None:
        """Prove what can be, given a program that holds a core. `tick` marks each cell proved."""
        lengths = self._path_lengths(self.corners)
        self.suspects += list(self.corners[np.isinf(lengths)])
        self.corners = self.corners[np.isfinite(lengths)]
        by_cell = sliding_window_view(lengths.reshape(self.search.counts + 1), (2,) * self.search.n)
        lengths = by_cell.reshape(len(self.boxes), -1).max(axis=1)  # as far as the worst corner
        programs = [(program.clone(), program.clone()) for _ in range(threads)]
        budgets = [BUDGET] * threads

        def work(cells: Iterator[int], thread: int) -> None:
            for i in cells:
                if self.late():
                    return
                self.proved[i] = self._prove(self.boxes[i], budgets[thread], *programs[thread])
                if self.proved[i]:
                    budgets[thread] = min(2 * budgets[thread], BUDGET)
                    tick()
                else:
                    budgets[thread] = max(budgets[thread] // 4, LEAST_BUDGET)

        waiting = np.argsort(lengths)[: np.isfinite(lengths).sum()]
        with ThreadPoolExecutor(threads) as pool:
            while len(waiting):
                list(pool.map(partial(work, iter(waiting.tolist())), range(threads)))
                proved = self.proved[waiting]
                waiting = waiting[~proved] if proved.any() else waiting[:0]

    def _prove(self, box: Array, budget: int, program: Program, helper: Program) -> bool:
        """Prove a cell with `program`, pausing to extend the funnel with `helper`."""
        search, view = self.search, program.view
        view(search.cells.proved)[:] = helper.view(search.cells.proved)[:] = self.proved
        view(search.frame)[:] = view(search.inverse)[:] = np.eye(search.n)
        if self.funnel is None and program(box, Goal.CELL, min(budget, PLAIN_BUDGET)):
            return True
        if self.funnel is not None or (budget > PLAIN_BUDGET and not self._stuck(program)):
            frame, goal = self._frame(box.mean(axis=1) + self._spread(box)), Goal.CELL
            view(search.frame)[:], view(search.inverse)[:] = frame.matrix, frame.inverse
            funnel = self._funnel()
            while budget > 0 and not self.late():
                funnel.exchange(program)
                funnel.extend(helper, self._path_lengths, self.late)
                funnel.exchange(program)
                if program(box, goal, min(budget, TURN)):
                    return True
                if self._stuck(program):
                    break
                goal, budget = Goal.RESUME, budget - view(search.work)[0]
        part = view(search.stack)[max(view(search.top)[0], 0)]
        self.suspects.append(view(search.frame) @ part.mean(axis=1))
        return False

    def _stuck(self, program: Program) -> bool:
        """Whether the program stopped at a part that is too small to halve."""
        depth, top = program.view(self.search.depth), program.view(self.search.top)
        return bool(depth[top[0]] == MAX_DEPTH)

    def _spread(self, box: Array) -> Array:
        """Return offsets from a box's centre, (2n, n), toward each of its faces."""
        offsets = np.diag(np.ptp(box, axis=1) / 3)
        return np.vstack([offsets, -offsets])

    def _frame(self, w: Array) -> ShearedFrame:
        """Return the frame that suits the start of the runs from w (count, n)."""
        search, steps = self.search, int(FRAME_SHARE * self.steps) + 1
        gramian = sensitivity_gramian(
            self.policy, self.coordinates, self.region, w, search.cell, steps
        )
        return sheared_frame(gramian, search.cell, search.moving)

    def _funnel(self) -> Funnel:
        """Return the funnel, which is laid out when it is first needed."""
        with self.lock:
            if self.funnel is None:
                picks = np.random.default_rng(0).permutation(len(self.corners))[:FUNNEL_RUNS]
                starts = self.coordinates.lift(self.corners[picks], self.region)
                runs = follow(self.policy, starts, self.steps)
                passed = self.coordinates.project(runs.z[:, self.search.delay[0] :])
                frame = self._frame(passed[:FRAME_RUNS, self.search.delay[0]])
                references = self.boxes[0, self.coordinates.ref]
                self.funnel = Funnel(
                    self.search, frame, passed.reshape(-1, self.search.n), references
                )
            return self.funnel

    def _path_lengths(self, starts: Array) -> Array:
        """Sum the distance from rest along the run from each w. Infinite if the run fails."""
        result = []
        for z in batches(self.coordinates.lift(starts, self.region), self.steps):
            runs = follow(self.policy, z, self.steps)
            w = self.coordinates.project(runs.z)
            lengths = np.linalg.norm((w - w[:, -1:]) / self.search.cell, axis=2).sum(axis=1)
            good = self.search.points_in_band(w[:, -1]) & (runs.violation == 0)
            result.append(np.where(good, lengths, np.inf))
        return np.hstack(result)
