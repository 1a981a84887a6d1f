"""What a controller's kernel returns from a step. `control.controller.Outcome` words each."""

import numpy as np

from vdp_control.arrays import Array

SOLVED, INFEASIBLE, OUT_OF_ITERATIONS, FAILED, NETWORK, SAFE, WAITING = range(7)


def is_label(codes: Array) -> Array:
    """Tell which of the MPC's codes belong to finished commands, which are fit to learn from."""
    return np.isin(codes, [SOLVED, INFEASIBLE])
