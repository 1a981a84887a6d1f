"""The quadratic subproblem of one SQP iteration, and its Riccati recursion.

The limits are replaced by quadratic penalties, which one recursion minimises in time linear in the
horizon. `active_set` and `interior` are two ways of finding the penalties that meet the limits.

Hard limits on states and outputs are an exact penalty: a unit of violation costs PENALTY, far above
any gain in tracking. So the QP always has a solution, which keeps the limits if it can and violates
them least if not. A soft limit is a spring: its multiplier is its stiffness times its excess.
"""

from math import inf

import numpy as np

from vdp_control.arrays import constant
from vdp_control.solver.stage import Stage

PENALTY = 1e5
"""Of violating a hard limit by a whole range. The largest cost weight is 1."""
INPUT_PENALTY = 1e14
STIFFNESS = 1e10
"""Of an active limit. Its multiplier is carried over, so the limit ends up met exactly."""


class QP:
    """The data and the solution. The first index of each array is the stage, or the node."""

    def __init__(self, stage: Stage, horizon: int) -> None:
        self.stage, self.N, self.rows = stage, horizon, stage.rows
        N, nx, n, rows = horizon, stage.nx, stage.n, stage.rows
        self.is_soft, self.is_elastic = stage.structure.row_is_soft, stage.structure.row_is_elastic
        self.limits_y = constant(self.is_soft | self.is_elastic, bool)
        self.has_soft = bool(self.is_soft.any())
        self.penalty = np.where(self.is_elastic, PENALTY, INPUT_PENALTY)
        self.coefficients = np.zeros_like(stage.coefficients(stage.problem))
        self.stiffness = np.zeros(rows)  # of the soft rows

        self.w = np.zeros((N + 1, n))  # the plan
        self.r = np.zeros((N, stage.terms))  # residuals of the cost
        self.G = np.zeros((N, stage.jacobian.nnz()))  # the outputs' Jacobian
        self.bend = np.zeros((N, stage.bend.nnz()))  # and their curvature
        self.model = np.zeros((N, stage.model.nnz()))
        curved = len(stage.integrator.curved)
        self.curvature = np.zeros((N, curved, curved))  # of the dynamics; zero gives Gauss-Newton
        self.is_curved, self.damping = np.zeros(1, bool), np.zeros(1)
        self.d = np.zeros((N, nx))  # defects of the dynamics
        self.c = np.zeros((N, rows))  # limit rows, met when c ≤ 0
        self.g, self.W = np.zeros((N, rows)), np.zeros((N, rows))  # their penalties g·c + W·c²/2

        self.dw = np.zeros((N + 1, n))  # the step, of which dw[0] is given
        self.c_new = np.zeros((N, rows))  # the rows after the step
        self.μ = np.zeros((N, rows))  # 0 if free, the penalty if beyond, between if at the limit
        self.V, self.p = np.zeros((N + 1, stage.riccati.value.nnz())), np.zeros((N + 1, n))
        self._gains = np.zeros((N, stage.riccati.gains.nnz()))
        self._offsets, self._per_pivot = np.zeros((N, n - nx)), np.zeros((N, n - nx))
        # The recursion runs backward, so it can keep what it has for the stages from these on.
        self.new_matrices, self.new_vectors = np.zeros(1, np.int64), np.zeros(1, np.int64)

    def soft(self, j: int) -> bool:
        """Say whether row j is a soft limit."""
        if self.has_soft:
            return bool(self.is_soft[j])
        return False

    def minimise(self) -> bool:
        """Find dw and c_new for the present penalties, or return False if the QP is not convex."""
        stage, model, d, c, dw = self.stage, self.model, self.d, self.c, self.dw
        for k in range(min(self.new_vectors[0], self.N) - 1, -1, -1):
            numbers = self.coefficients[int(k == self.N - 1)]
            if k < self.new_matrices[0]:
                stage.riccati.factor(
                    numbers, self.V[k + 1], model[k], self.is_curved[0], self.curvature[k],
                    self.G[k], self.bend[k], self.W[k], self.damping,
                    self.V[k], self._gains[k], self._per_pivot[k],
                )  # fmt: skip
                for j in range(self._per_pivot.shape[1]):
                    if not 0 < self._per_pivot[k, j] < inf:
                        return False
            stage.backward(
                numbers, self.V[k + 1], self.p[k + 1], self.r[k], self.G[k], self.bend[k], model[k],
                d[k], c[k], self.g[k], self.W[k], self._gains[k], self._per_pivot[k],
                self.p[k], self._offsets[k],
            )  # fmt: skip
        for k in range(self.N):
            stage.forward(
                self._gains[k], self._offsets[k], model[k], self.G[k], d[k], c[k], dw[k],
                dw[k + 1], self.c_new[k],
            )  # fmt: skip
        return True
