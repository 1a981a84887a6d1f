"""Record the MPC, train the paper's network on it, and let both follow the test references."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.mpc import MPC
from vdp_control.control.policy import Policy
from vdp_control.learning import paper
from vdp_control.network.file import build_model
from vdp_control.simulation.result import Run
from vdp_control.simulation.simulator import simulate

TEST_START = (-0.3, 0.0)


@dataclass(frozen=True)
class Setup:
    """A source's bundled problem, its split of one recording, and the figures that it prints."""

    problem: str
    steps: int
    parts: tuple[slice, slice, slice]
    published: Mapping[str, float]


PAPER = Setup(
    "van_der_pol",
    3600,
    paper.split(3600),
    {
        "test RMSE": 0.0314,
        "test R²": 0.9975,
        "tracking RMSE, MPC": 0.252,
        "tracking RMSE, network": 0.312,
        "tracking RMSE, network / MPC": 0.312 / 0.252,
        "ms a call, MPC": 2.420,
        "ms a call, network": 0.045,
    },
)
# The slides keep no validation part. The recipe only plots its error, so the test part stands in.
SLIDES = Setup(
    "van_der_pol_slides",
    8000,
    (slice(0, 6000), slice(6000, 8000), slice(6000, 8000)),
    {
        "tracking MSE, MPC": 0.066,
        "tracking MSE, network": 0.067,
        "tracking MSE, network / MPC": 0.067 / 0.066,
        "ms a call, MPC": 2.34,
        "ms a call, network": 0.17,
    },
)


@dataclass(frozen=True)
class Imitation:
    """One seed's experiment: the test part's commands, (steps, 1), and the two closed loops."""

    setup: Setup
    fit: paper.PaperFit
    labels: Array
    mpc: Run
    network: Run

    def scores(self) -> dict[str, float]:
        """Return our value of each published figure."""
        mpc, network = (float(np.mean(run.error**2)) for run in (self.mpc, self.network))
        scores = {"test RMSE": self.fit.test_rmse, "test R²": self.fit.test_r2}
        for name, mse in {"MPC": mpc, "network": network, "network / MPC": network / mpc}.items():
            scores |= {f"tracking MSE, {name}": mse, f"tracking RMSE, {name}": mse**0.5}
        for name, run in {"MPC": self.mpc, "network": self.network}.items():
            scores[f"ms a call, {name}"] = 1e3 * float(np.median(run.compute_time))
        return {name: scores[name] for name in self.setup.published}


def record(mpc: MPC, steps: int, seed: int) -> tuple[Array, Array]:
    """Return z (steps, nz) and u (steps, nu) of one run on random references."""
    run = simulate(mpc.problem, mpc, duration=steps * mpc.problem.step, seed=seed)
    return mpc.problem.layout.join(run.x, run.ref, run.u_prev), run.u


def imitate(setup: Setup, mpc: MPC, seed: int) -> Imitation:
    """Run a source's experiment once. `seed` draws the references and the first weights."""
    problem, test = mpc.problem, setup.parts[2]
    z, u = record(mpc, setup.steps, seed)
    fit = paper.train_paper(
        z, u, problem.u_limits, parts=setup.parts, seed=seed, epochs=paper.EPOCHS
    )
    policy = Policy(build_model(problem, fit.network, np.column_stack([z.min(0), z.max(0)]), {}))

    ref = problem.layout.ref.now(z[test]).ravel()
    changes = np.flatnonzero(np.diff(ref, prepend=np.inf))
    reference = f"steps({', '.join(f'{k * problem.step}: {ref[k]}' for k in changes)})"
    duration = len(ref) * problem.step
    runs = (
        simulate(problem, controller, duration=duration, start=TEST_START, reference=reference)
        for controller in (mpc, policy)
    )
    return Imitation(setup, fit, u[test], *runs)
