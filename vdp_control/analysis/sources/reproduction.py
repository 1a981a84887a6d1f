"""Every experiment of both sources, over several seeds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from vdp_control.analysis import closed_forms
from vdp_control.analysis.claims import PublishedClaim
from vdp_control.analysis.sources import paper_imitation, slides_theory, sweep, twenty_points
from vdp_control.analysis.sources.findings import Comparison, compare
from vdp_control.control.mpc import MPC
from vdp_control.problem.loading import load_problem

Item = TypeVar("Item")
DRAWS = 2
"""The small descents are quick, so each seed gives this many."""


@dataclass(frozen=True)
class Reproduction:
    """Each experiment's runs, in the order of the seeds. Figures show the first."""

    seeds: Sequence[int]
    paper: list[paper_imitation.Imitation]
    random_points: list[twenty_points.TwentyPoints]
    first_points: list[twenty_points.TwentyPoints]
    slides: list[paper_imitation.Imitation]
    linear: list[slides_theory.SlidesRun]
    relu_normal: list[slides_theory.SlidesRun]
    relu_near_zero: list[slides_theory.SlidesRun]
    tunings: list[sweep.SweepPoint]

    def tables(self) -> dict[str, dict[str, Comparison]]:
        """Return each experiment's quantities, beside what its source prints."""
        scored: dict[str, tuple[Sequence[Any], Any]] = {
            "paper_imitation": (self.paper, paper_imitation.PAPER.published),
            "paper_20_random_points": (self.random_points, twenty_points.PUBLISHED),
            "paper_first_20_points": (self.first_points, twenty_points.PUBLISHED),
            "slides_imitation": (self.slides, paper_imitation.SLIDES.published),
            "slides_relu_normal": (self.relu_normal, slides_theory.PUBLISHED),
            "slides_relu_near_zero": (self.relu_near_zero, slides_theory.PUBLISHED),
        }
        tables = {
            name: compare([run.scores() for run in runs], published)
            for name, (runs, published) in scored.items()
        }
        return tables | {"slides_linear": compare([r.curve_scores() for r in self.linear], {})}

    def verdicts(self) -> dict[str, dict[str, dict[str, int]]]:
        """Count, by experiment and curve, the runs that broke it and those where it is vacuous."""
        claims = {
            "paper_20_random_points": [{"paper": run.curve} for run in self.random_points],
            "paper_first_20_points": [{"paper": run.curve} for run in self.first_points],
            "slides_linear": [run.claims for run in self.linear],
            "slides_relu_normal": [run.claims for run in self.relu_normal],
            "slides_relu_near_zero": [run.claims for run in self.relu_near_zero],
        }
        return {
            experiment: {name: _count([run[name] for run in runs]) for name in runs[0]}
            for experiment, runs in claims.items()
        }

    def summary(self) -> dict[str, Any]:
        """Return every number, ready for JSON."""
        levels = *slides_theory.LEVELS, slides_theory.POINTS
        return {
            "seeds": list(self.seeds),
            "experiments": {name: _summaries(table) for name, table in self.tables().items()},
            "curves": self.verdicts(),
            "stopping_time_on_the_slides_figures": {
                "published": closed_forms.published_stopping_time(*levels),
                "corrected": closed_forms.stopping_time(*levels),
            },
            "sweep": [
                {"horizon": t.horizon, "move_weight": t.move_weight, **_summaries(t.scores)}
                for t in self.tunings
            ],
        }


def reproduce(seeds: Sequence[int], *, progress: bool = False) -> Reproduction:
    """Run everything. A seed's results do not depend on the other seeds."""

    def each(items: Iterable[Item], title: str) -> Iterable[Item]:
        return tqdm(list(items), desc=title, unit="run", disable=not progress)

    paper, slides = paper_imitation.PAPER, paper_imitation.SLIDES
    paper_mpc, slides_mpc = MPC(load_problem(paper.problem)), MPC(load_problem(slides.problem))
    random_points, first_points, linear, normal, near_zero = [], [], [], [], []
    with threadpool_limits(1):  # the matrices are too small to share out
        for seed, draw in each(product(seeds, range(DRAWS)), "descents"):
            rng, n = np.random.default_rng([seed, draw]), twenty_points.POINTS
            z, u = paper_imitation.record(paper_mpc, paper.parts[0].stop, seed)
            rows = rng.choice(len(z), n, replace=False)
            random_points.append(twenty_points.descend_on(z[rows], u[rows], rng))
            first_points.append(twenty_points.descend_on(z[:n], u[:n], rng))
            z, u = paper_imitation.record(slides_mpc, slides.parts[0].stop, seed)
            linear.append(slides_theory.linear_run(rng))
            normal.append(slides_theory.relu_run(z, u, 1.0, rng))
            near_zero.append(slides_theory.relu_run(z, u, slides_theory.NEAR_ZERO, rng))
    grid = product(sweep.HORIZONS, sweep.MOVE_WEIGHTS)
    return Reproduction(
        seeds=seeds,
        paper=[
            paper_imitation.imitate(paper, paper_mpc, k) for k in each(seeds, "paper's network")
        ],
        random_points=random_points,
        first_points=first_points,
        slides=[
            paper_imitation.imitate(slides, slides_mpc, k) for k in each(seeds, "slides' network")
        ],
        linear=linear,
        relu_normal=normal,
        relu_near_zero=near_zero,
        tunings=[sweep.try_tuning(*tuning, seeds) for tuning in each(grid, "sweep")],
    )


def _count(claims: Sequence[PublishedClaim]) -> dict[str, int]:
    return {
        "runs": len(claims),
        "broken": sum(bool(claim.broken.any()) for claim in claims),
        "vacuous": sum(claim.vacuous for claim in claims),
    }


def _summaries(table: dict[str, Comparison]) -> dict[str, Any]:
    return {name: comparison.summary() for name, comparison in table.items()}
