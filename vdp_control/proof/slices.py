"""The proof, one slice of the references at a time: first its core, then its cells."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from tqdm import tqdm

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.native.program import Program, cores
from vdp_control.proof.claim import Claim
from vdp_control.proof.grid import cell_edges, grid_boxes
from vdp_control.proof.growth import Growth
from vdp_control.proof.rounding import Rounded, command_bounds
from vdp_control.proof.search import Goal, Search
from vdp_control.proof.tape import OutOfScope
from vdp_control.proof.transition import LoopEnclosure
from vdp_control.proof.trials import follow

STATE_CELLS = {1: 32, 2: 16, 3: 10, 4: 4, 5: 3}
REFERENCE_CELLS = {0: 0, 1: 16, 2: 6}
INPUT_CELLS = 4
"""The grid has this many cells along an axis: for states and references, by their number."""
CORE_SIZES = (0.25, 0.05, 0.0)
"""The cores tried: a share of the band, beyond what the command error needs."""
NEAR = 1.5
"""The command error is bounded anew within this many times its reach from the resting point."""
DELAY = 1 / 48
"""The share of a run in which the fast modes die down. The funnel serves the rest of it."""
HALVINGS = 2
"""How often a slice is halved if no core is found for it."""
CORE_BUDGET, SHELL_BUDGET = 150_000, 10_000
"""The steps that a core may take, and a box of twice its size."""


@dataclass
class Slice:
    """What was shown for one box of references."""

    references: Array
    """The box of the references that w keeps, (count, 2)."""
    proved: Array
    """Whether each cell is proved, with an axis for each entry of w: of length 1 for references."""
    has_core: bool = False
    suspects: list[Array] = field(default_factory=list)
    """Points z at which the proof failed."""


class Prover:
    """Decides what `Search` tries, and in which order. Only that kernel need be right."""

    def __init__(
        self, policy: Policy, loop: LoopEnclosure, claim: Claim, hull: Array, settling: int
    ) -> None:
        problem, coordinates = claim.problem, loop.coordinates
        self.policy, self.claim, self.deadline = policy, claim, 0.0
        self.graph, self.coordinates = policy.model.graph, coordinates
        self.steps = min(3 * settling + 20, loop.max_steps)
        self.x, self.r = coordinates.x, coordinates.ref
        self.region = coordinates.project_box(claim.region)

        # The command error holds in a box around all that was seen, which no enclosure may leave.
        references = claim.region[problem.layout.ref.span]
        self.seen = problem.layout.join(hull.T, references.T, problem.u_limits.T).T
        allowed = coordinates.project_box(self.seen)
        allowed[self.x] += np.diff(allowed[self.x]) * [-0.25, 0.25]
        command = self._command_bounds(allowed)
        low, high = problem.u_limits.T
        if (command.low < low).any() or (command.high > high).any():
            raise OutOfScope("the graph does not clip its command to the inputs' limits")
        self.command_error = np.array([float(f"{1.01 * e:.3g}") for e in command.error])
        loop.command_error[:] = self.command_error
        allowed[self.x] = allowed[self.x].clip(problem.x_limits[:, :1], problem.x_limits[:, 1:])

        sizes = [len(self.region[part]) for part in (self.x, self.r, coordinates.u_prev)]
        counts = np.repeat([STATE_CELLS[sizes[0]], REFERENCE_CELLS[sizes[1]], INPUT_CELLS], sizes)
        self.edges = [cell_edges(side, n) for side, n in zip(self.region, counts, strict=True)]
        self.slabs = grid_boxes(self.edges[self.r])
        self.edges[self.r] = [edges[:2] for edges in self.edges[self.r]]
        self.search = Search(loop, claim, self.edges)
        self.search.allowed[:], self.search.steps[0] = allowed, self.steps
        self.search.delay[0] = int(DELAY * self.steps)
        self.program = Program(self.search.prove, self.region, Goal.CELL, 0)
        self.bar = tqdm(disable=True)

    def run(self, deadline: float, *, progress: bool = False) -> list[Slice]:
        """Work on all cores, at most until `time.monotonic()` reaches `deadline`."""
        self.deadline, cells = deadline, len(self.slabs) * len(self.search.cells.proved)
        self.bar = tqdm(desc="Proof", total=cells, unit="cell", leave=False, disable=not progress)
        with self.bar, ThreadPoolExecutor(cores()) as pool:
            try:
                return [part for parts in pool.map(self._slab, self.slabs) for part in parts]
            finally:
                self.deadline = 0.0  # so that Ctrl-C ends the other threads

    def _command_bounds(self, box: Array) -> Rounded:
        """Bound the command for w in box (n, 2), with what w drops at its true size."""
        whole, kept = self.seen.copy(), self.coordinates.kept
        whole[kept] = box
        return command_bounds(self.graph, whole, self.coordinates.frame, kept)

    def _slab(self, references: Array, halvings: int = HALVINGS) -> list[Slice]:
        result = Slice(references, np.zeros(self.search.counts, bool))
        if self._late():
            return [result]
        samples = np.array(list(product(*(cell_edges(side, 4) for side in references))))
        w = np.tile(self.region.mean(axis=1), (len(samples), 1))
        x, banded, w[:, self.r] = w[:, self.x], self.claim.banded, samples
        x[:, banded] = 0.0
        x[:, banded] -= w @ self.search.error_matrix.T  # which leaves them on their targets
        rests = self.coordinates.project(
            follow(self.policy, self._lift(w), 4 * self.steps).z[:, -1]
        )
        inside, program = self.search.points_in_band(rests), self.program.clone()
        result.has_core = bool(inside.all()) and self._find_core(program, references, rests)
        if result.has_core:
            self._widen_core(program, references)
            self._grow(program, result)
        elif inside.any() and halvings and len(references):
            halves = grid_boxes([cell_edges(side, 2) for side in references])
            return [part for half in halves for part in self._slab(half, halvings - 1)]
        else:
            result.suspects += list(self._lift(np.vstack([w, rests[inside]])))
        return [result]

    def _find_core(self, program: Program, references: Array, rests: Array) -> bool:
        """Leave a proved core in the program's memory, given some resting points (count, n)."""
        search, loop = self.search, self.search.loop
        rest, shear, core = map(program.view, (search.rest, search.shear, search.core))
        middle = references.mean(axis=1)
        features = np.c_[rests[:, self.r] - middle, np.ones(len(rests))]
        fit = np.linalg.lstsq(features, rests[:, search.moving], rcond=None)[0]
        shear[search.moving, self.r] = fit[:-1].T
        rest[search.moving] = fit[-1] - middle @ fit[:-1]

        scale = np.ptp(self.claim.problem.layout.box, axis=1)[self.coordinates.kept]
        scale *= (search.band / scale[self.x][self.claim.banded]).min()
        reach = self._reach_of_errors(program, rests)
        # The last core ignores the reach, which is far too large if a ReLU's corner lies at rest.
        for radii in [*(1.5 * reach + size * scale for size in CORE_SIZES), CORE_SIZES[0] * scale]:
            core[:] = radii
            if self._prove_around(program, references, core, Goal.STAY):
                return True

        # Bound the command error more tightly near rest, and let the core leave the band at first.
        for box, error in zip(program.view(loop.near), program.view(loop.near_error), strict=True):
            near, radii = search.allowed.copy(), NEAR * reach + scale
            around = np.c_[rests.min(axis=0) - radii, rests.max(axis=0) + radii]
            near[self.x], near[self.r] = around[self.x].clip(*near[self.x].T[..., None]), references
            box[:], error[:] = near[self.x], self._command_bounds(near).error
            reach = self._reach_of_errors(program, rests)
        core[:] = 1.5 * reach + CORE_SIZES[0] * scale
        return self._prove_around(program, references, core, Goal.RETURN)

    def _reach_of_errors(self, program: Program, rests: Array) -> Array:
        """Follow each resting point with nowhere to land. Return how far errors take it, (n,)."""
        search = self.search
        rest, shear, core = map(program.view, (search.rest, search.shear, search.core))
        core[:], reach = -1.0, np.zeros(search.n)
        for w in rests:
            program(np.c_[w, w], Goal.CELL, 0)
            hull = program.view(search.trail)[: program.view(search.work)[0]]
            reach = np.maximum(reach, abs(hull - (rest + shear @ w)[:, None]).max(axis=(0, 2)))
        return reach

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
        budget = SHELL_BUDGET if goal == Goal.SHELL else CORE_BUDGET
        return not self._late() and bool(program(box, goal, budget))

    def _grow(self, program: Program, result: Slice) -> None:
        edges = list(self.edges)
        edges[self.r] = list(result.references)
        growth = Growth(self.policy, self.search, self.claim.region, edges, self._late)
        growth.run(program, max(cores() // len(self.slabs), 1), self.bar.update)
        result.proved = growth.proved.reshape(self.search.counts)
        result.suspects += [self._lift(w) for w in growth.suspects]

    def _late(self) -> bool:
        return time.monotonic() > self.deadline

    def _lift(self, w: Array) -> Array:
        return self.coordinates.lift(w, self.claim.region)
