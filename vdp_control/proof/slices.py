"""The proof, one slice of the references at a time: first its core, then its cells."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise, product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tqdm import tqdm

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.native.program import Program, cores
from vdp_control.proof.claim import Claim
from vdp_control.proof.rounding import command_bounds
from vdp_control.proof.search import Goal, Search
from vdp_control.proof.tape import OutOfScope
from vdp_control.proof.transition import LoopEnclosure
from vdp_control.proof.trials import batches, follow

STATE_CELLS = {1: 32, 2: 16, 3: 10, 4: 6}
REFERENCE_CELLS = {0: 0, 1: 16, 2: 6}
INPUT_CELLS = 4
"""The grid has this many cells along an axis: for states and references, by their number."""
CORE_SIZES = (0.25, 0.05, 0.0)
"""The cores tried: a share of the band, beyond what the command error needs."""
HALVINGS = 2
"""How often a slice is halved if no core is found for it."""
BUDGET, LEAST_BUDGET = 150_000, 1_000
"""One box may take this many steps: fewer while cells fail, as those behind often fail too."""


@dataclass
class Slice:
    """What was shown for one box of references."""

    references: Array
    """The box of references, (nr, 2)."""
    proved: Array
    """Whether each cell is proved, with an axis for each entry of z: of length 1 for references."""
    has_core: bool = False
    suspects: list[Array] = field(default_factory=list)
    """Points z at which the proof failed."""


class Prover:
    """Decides what `Search` tries, and in which order. Only that kernel need be right."""

    def __init__(
        self, policy: Policy, loop: LoopEnclosure, claim: Claim, hull: Array, settling: int
    ) -> None:
        problem, layout = claim.problem, claim.problem.layout
        self.policy, self.claim, self.deadline = policy, claim, 0.0
        self.steps = min(3 * settling + 20, loop.max_steps)
        self.x, self.r = layout.x.span, layout.ref.span

        # The command error holds in a box around all that was seen, which no enclosure may leave.
        states = hull + np.diff(hull) * [-0.25, 0.25]
        allowed = layout.join(states.T, claim.region[self.r].T, problem.u_limits.T).T
        command = command_bounds(policy.model.graph, allowed)
        low, high = problem.u_limits.T
        if (command.low < low).any() or (command.high > high).any():
            raise OutOfScope("the graph does not clip its command to the inputs' limits")
        self.command_error = np.array([float(f"{1.01 * e:.3g}") for e in command.error])
        loop.command_error[:] = self.command_error
        allowed[self.x] = states.clip(problem.x_limits[:, :1], problem.x_limits[:, 1:])

        cells = STATE_CELLS[problem.nx], REFERENCE_CELLS[problem.nr], INPUT_CELLS
        counts = np.repeat(cells, [len(block.names) for block in layout.blocks]).tolist()
        self.edges = [_edges(claim.region[i], n) for i, n in enumerate(counts)]
        self.slabs = _boxes(self.edges[self.r])
        self.edges[self.r] = [edges[:2] for edges in self.edges[self.r]]
        self.search = Search(loop, claim, self.edges)
        self.search.allowed[:], self.search.steps[0] = allowed, self.steps
        self.program = Program(self.search.prove, claim.region, Goal.CELL, 0)

    def run(self, deadline: float, *, progress: bool = False) -> list[Slice]:
        """Work on all cores, at most until `time.monotonic()` reaches `deadline`."""
        self.deadline = deadline
        with ThreadPoolExecutor(cores()) as pool:
            try:
                done = pool.map(self._slab, self.slabs)
                bar = tqdm(done, "Proof", len(self.slabs), leave=False, disable=not progress)
                return [part for parts in bar for part in parts]
            finally:
                self.deadline = 0.0  # so that Ctrl-C ends the other threads

    def _slab(self, references: Array, halvings: int = HALVINGS) -> list[Slice]:
        result = Slice(references, np.zeros(self.search.counts, bool))
        if time.monotonic() > self.deadline:
            return [result]
        samples = np.array(list(product(*(_edges(side, 4) for side in references))))
        z = np.tile(self.claim.region.mean(axis=1), (len(samples), 1))
        x, banded, z[:, self.r] = z[:, self.x], self.claim.banded, samples
        x[:, banded] = 0.0
        x[:, banded] -= z @ self.search.error_matrix.T  # which leaves them on their targets
        rests = follow(self.policy, z, 4 * self.steps).z[:, -1]
        inside, program = self._in_band(rests), self.program.clone()
        result.has_core = bool(inside.all()) and self._find_core(program, references, rests)
        if result.has_core:
            self._widen_core(program, references)
            self._grow(program, result)
        elif inside.any() and halvings and len(references):
            halves = _boxes([_edges(side, 2) for side in references])
            return [part for half in halves for part in self._slab(half, halvings - 1)]
        else:
            result.suspects += [*z, *rests[inside]]
        return [result]

    def _find_core(self, program: Program, references: Array, rests: Array) -> bool:
        """Leave a proved core in the program's memory, given some resting points (n, nz)."""
        search, problem = self.search, self.claim.problem
        rest, shear, core = map(program.view, (search.rest, search.shear, search.core))
        middle = references.mean(axis=1)
        features = np.c_[rests[:, self.r] - middle, np.ones(len(rests))]
        fit = np.linalg.lstsq(features, rests[:, search.moving], rcond=None)[0]
        shear[search.moving, self.r] = fit[:-1].T
        rest[search.moving] = fit[-1] - middle @ fit[:-1]

        # Follow each resting point with nowhere to land, to see how far the command error takes it.
        core[:], needed = -1.0, np.zeros(problem.nz)
        for z in rests:
            program(np.c_[z, z], Goal.CELL, 0)
            hull = program.view(search.trail)[: program.view(search.work)[0]]
            needed = np.maximum(needed, abs(hull - (rest + shear @ z)[:, None]).max(axis=(0, 2)))
        scale = np.ptp(problem.layout.box, axis=1)
        scale *= (search.band / scale[self.x][self.claim.banded]).min()
        for size in CORE_SIZES:
            core[:] = 1.5 * needed + size * scale
            if self._prove_around(program, references, core, Goal.STAY):
                return True
        return False

    def _widen_core(self, program: Program, references: Array) -> None:
        """Double the core for as long as that can be proved, up to the size of a cell."""
        core, cell = program.view(self.search.core), self.search.cell
        while (core < cell)[self.search.moving].any():
            wider = np.clip(cell, core, 2 * core)
            if not self._prove_around(program, references, wider, Goal.SHELL):
                return
            core[:] = wider

    def _prove_around(self, program: Program, references: Array, radii: Array, goal: Goal) -> bool:
        box = np.c_[-radii, radii]
        box[self.r] = references
        return time.monotonic() < self.deadline and bool(program(box, goal, BUDGET))

    def _grow(self, program: Program, result: Slice) -> None:
        """Prove the cells, nearest the core first, so that later ones land in earlier ones."""
        edges = list(self.edges)
        edges[self.r] = list(result.references)
        boxes, corners = _boxes(edges), np.array(list(product(*edges)))
        lengths = np.hstack([self._path_lengths(z) for z in batches(corners, self.steps)])
        result.suspects += list(corners[np.isinf(lengths)])
        by_cell = sliding_window_view(lengths.reshape(self.search.counts + 1), (2,) * len(edges))
        lengths = by_cell.reshape(len(boxes), -1).max(
            axis=1
        )  # a cell is as far as its worst corner

        proved, failed = program.view(self.search.proved), program.view(self.search.failed)
        waiting, budget = np.argsort(lengths)[: np.isfinite(lengths).sum()], BUDGET
        while len(waiting):
            for i in waiting:
                if time.monotonic() > self.deadline:
                    break
                proved[i] = program(boxes[i], Goal.CELL, budget)
                if not proved[i]:
                    result.suspects.append(failed.mean(axis=1))
                budget = min(2 * budget, BUDGET) if proved[i] else max(budget // 4, LEAST_BUDGET)
            waiting = waiting[~proved[waiting]] if proved[waiting].any() else waiting[:0]
        result.proved = proved.reshape(self.search.counts).copy()

    def _path_lengths(self, z: Array) -> Array:
        """Sum the distance from rest along the run from each z. Infinite if the run fails."""
        runs = follow(self.policy, z, self.steps)
        lengths = np.linalg.norm((runs.z - runs.z[:, -1:]) / self.search.cell, axis=2).sum(axis=1)
        return np.where(self._in_band(runs.z[:, -1]) & (runs.violation == 0), lengths, np.inf)

    def _in_band(self, z: Array) -> Array:
        """Tell which of the points z (n, nz) are inside the band, as `Search` measures it."""
        return np.asarray((abs(z @ self.search.error_matrix.T) < self.search.band).all(axis=1))


def _edges(side: Array, cells: int) -> Array:
    return np.linspace(side[0], side[1], cells + 1)


def _boxes(edges: list[Array]) -> Array:
    """Return the cells (count, axes, 2) of a grid, in C order."""
    return np.array([np.reshape(box, (-1, 2)) for box in product(*map(pairwise, edges))])
