"""Random networks and models, for benchmarks and tests that need no training."""

from itertools import pairwise

import numpy as np

from vdp_control import load_problem
from vdp_control.model.file import build_model
from vdp_control.model.network import Network

OSCILLATOR_AT_REST = {"x1": "x1", "x2": "0", "u": "x1"}


def box(problem):
    """The ranges of z = (x, ref, u_prev)."""
    return np.vstack([problem.x_range, problem.r_range, problem.u_limits])


def points(problem, n, seed=0):
    return np.random.default_rng(seed).uniform(*box(problem).T, (n, problem.nz))


def random_network(problem, hidden=(10,), activation="tanh", rest=None, seed=0):
    rng = np.random.default_rng(seed)
    shapes = list(pairwise([problem.nz, *hidden, problem.nu]))
    return Network(
        weights=[rng.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes],
        biases=[rng.normal(size=shape[1]) / 4 for shape in shapes],
        activation=activation,
        z_offset=box(problem).mean(1),
        z_scale=np.ptp(box(problem), axis=1) / 2,
        u_offset=problem.u_limits.mean(1),
        u_scale=np.ptp(problem.u_limits, axis=1) / 2,
        rest=rest,
    )


def random_model(problem="van_der_pol", *args, **options):
    problem = load_problem(problem)
    return build_model(problem, random_network(problem, *args, **options), box(problem), {})
