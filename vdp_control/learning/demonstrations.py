"""The MPC's own episodes, from which a distillation starts and against which it is judged."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import RunError
from vdp_control.learning import sampling
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.labelling import Labeller
from vdp_control.learning.progress import Progress
from vdp_control.learning.situations import Situations
from vdp_control.problem.problem import Problem
from vdp_control.scoring.judging import Trial
from vdp_control.scoring.scores import episode_steps
from vdp_control.simulation.episodes import Episodes
from vdp_control.solver.codes import is_label

STEPS_IN_ALL = 60_000
SURVEY_EPISODES, SURVEY_STEPS = 500, 30
PARTS, TIME_SHARE = 6, 0.25
"""The episodes are run in parts. None but the first begins after this share of the time budget."""


@dataclass(frozen=True)
class Demonstrations:
    """Long `episodes` of the MPC in the situations `trial`, and a `survey` of many short ones."""

    problem: Problem
    trial: Trial
    episodes: Episodes
    survey: Episodes

    @classmethod
    def run(
        cls,
        situations: Situations,
        labeller: Labeller,
        rng: np.random.Generator,
        progress: Progress,
    ) -> Self:
        problem, steps = situations.problem, episode_steps(situations.problem)
        long = situations.usual(STEPS_IN_ALL // steps, steps, rng)
        short = situations.usual(SURVEY_EPISODES, SURVEY_STEPS, rng)
        if not situations.own:
            short.starts[0] = problem.x_start  # it may lie outside the ranges

        def run(trial: Trial, part: int) -> Episodes:
            rows = np.array_split(np.arange(len(trial.starts)), PARTS)[part]
            progress.tick()
            return labeller.episodes(
                problem, trial.starts[rows], trial.exogenous[rows], trial.steps
            )

        parts: list[tuple[Episodes, Episodes]] = []
        while len(parts) < PARTS and not (parts and progress.past(TIME_SHARE)):
            parts.append((run(long, len(parts)), run(short, len(parts))))
        episodes, survey = (Episodes.joined(kind) for kind in zip(*parts, strict=True))
        if not _solved(episodes).any():
            raise RunError(
                f"the MPC of {problem.name!r} fails or diverges in every episode, so there is "
                "nothing to learn: look at `vdp simulate`, and try a longer horizon"
            )
        n = len(episodes.cost)
        return cls(problem, Trial(long.starts[:n], long.exogenous[:n], steps), episodes, survey)

    @cached_property
    def region(self) -> Array:
        """The box, (nz, 2), of the ranges and all that the MPC visits, with a margin."""
        visited = [z for runs in (self.survey, self.episodes) for z in runs.z[~runs.diverged]]
        return sampling.region_around(
            self.problem, np.vstack([*visited, self.problem.layout.box.T])
        )

    @property
    def samples(self) -> Labelled:
        """The steps of both kinds of episode."""
        return Labelled.joined([solved_steps(self.survey), solved_steps(self.episodes)])


def solved_steps(episodes: Episodes) -> Labelled:
    """Return the steps that the MPC solved, in the episodes that did not diverge."""
    solved = _solved(episodes)
    episode = np.nonzero(solved)[0]
    return Labelled(episodes.z[solved], episodes.u[solved], np.ones(len(episode)), episode)


def _solved(episodes: Episodes) -> Array:
    return np.asarray(is_label(episodes.codes) & ~episodes.diverged[:, None])
