"""The samples of a distillation: from the MPC's episodes at first, and then from the network's."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.learning import sampling
from vdp_control.learning.demonstrations import SURVEY_STEPS, Demonstrations
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.labelling import Labeller
from vdp_control.learning.situations import Situations
from vdp_control.problem.problem import Problem
from vdp_control.scoring.draws import uniform_points
from vdp_control.solver.codes import INFEASIBLE

STEPS_A_DRAW = 300_000
"""The network runs at most this many steps for a batch of samples, to bound time and memory."""
HELD_OUT_DRAWS = 2
VISITED, NEARBY, IN_RANGE, IN_REGION = 0.4, 0.3, 0.25, 0.05
"""A batch of samples has these shares of each kind of point."""
RANGE_WEIGHT, REGION_WEIGHT = 0.4, 0.05
"""Uniform points weigh this much in the loss, and the others 1, as few are ever visited."""
RARE = 0.02
"""Infeasible points are left out unless this share of the MPC's episodes meets one."""
OTHER_MINIMUM = 0.01
"""A cold solve has found another local minimum if it is this share of a span from the warm one."""


class Curriculum:
    """Draws points and has them labelled.

    Attributes:
        several_minima: whether the MPC's command depends on where its solver starts.
    """

    def __init__(
        self,
        situations: Situations,
        demonstrations: Demonstrations,
        labeller: Labeller,
        rng: np.random.Generator,
    ) -> None:
        problem, survey = situations.problem, demonstrations.survey
        self._situations, self._rng, self._region = situations, rng, demonstrations.region
        self._steps, self._survey = demonstrations.trial.steps, survey.z[~survey.diverged]

        cold = labeller.label(problem, self._survey.reshape(-1, 1, problem.nz))
        warm = survey.u[~survey.diverged].reshape(-1, problem.nu)[cold.episode]
        apart = abs(cold.u - warm) / np.ptp(problem.u_limits, axis=1)
        self.several_minima = bool(apart.max() > OTHER_MINIMUM)
        self._length = SURVEY_STEPS if self.several_minima else 1
        # Just past a limit the MPC answers in full scale, and a network that learns so steep a law
        # bounces off the limit. Such labels are kept only if the MPC's own loop goes there.
        feasible = (survey.codes == INFEASIBLE).any(axis=1).mean() < RARE
        self._label = partial(labeller.label, feasible=bool(feasible))

    def batch(self, teacher: Problem, driver: Policy | None, n: int) -> Labelled:
        """Return about n training samples, led by what the `driver` visits, or else the MPC."""
        rng, region = self._rng, self._region
        wanted = round(VISITED * n)
        z = self._survey[::2] if driver is None else self._run(driver, wanted // 4, varied=True)
        visited = sampling.pick(z, region, -(-wanted // len(z)), self._length, rng, transients=True)
        parts = [
            (visited, 1.0),
            (sampling.around(teacher.layout, visited, round(NEARBY * n), region, rng), 1.0),
            (uniform_points(teacher, round(IN_RANGE * n), rng)[:, None], RANGE_WEIGHT),
        ]
        if self._length == 1:  # otherwise a cold solve out there may pick a minimum that misleads
            anywhere = uniform_points(teacher, round(IN_REGION * n), rng, region)
            parts.append((anywhere[:, None], REGION_WEIGHT))
        return Labelled.joined([self._label(teacher, *part) for part in parts])

    def held_out(self, teacher: Problem, driver: Policy | None) -> Labelled:
        """Return one random step from each of many independent episodes, new to training."""

        def draws() -> Iterator[Array]:
            if driver is None:
                yield self._survey[1::2]
            else:
                yield from (self._run(driver, 2000, varied=False) for _ in range(HELD_OUT_DRAWS))

        ends = [
            sampling.pick(z, self._region, 1, self._length, self._rng, transients=False)
            for z in draws()
        ]
        return self._label(teacher, np.concatenate(ends))

    def _run(self, driver: Policy, most: int, *, varied: bool) -> Array:
        """Return z of at most so many episodes."""
        draw = self._situations.varied if varied else self._situations.usual
        trial = draw(min(most, STEPS_A_DRAW // self._steps), self._steps, self._rng)
        return trial.run(driver, keep=True).z
