"""One number that says whether a step improved a plan with defects."""

import numpy as np

from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.solver.qp import QP

SMOOTH = 0.01
"""The merit is smooth in defects below this, or it would reject good steps near the optimum."""


class Merit:
    """The Lagrangian, plus a penalty on each defect and each violated limit."""

    def __init__(self, qp: QP) -> None:
        self.qp = qp
        self.λ = np.zeros_like(qp.d)  # the multipliers of the dynamics
        self._defect_penalty, self._row_penalty = np.zeros_like(qp.d), np.zeros_like(qp.c)

    def update_costates(self) -> None:
        """Take λ from the QP just solved."""
        qp = self.qp
        for k in range(qp.N):
            qp.stage.costate(
                qp.coefficients[int(k == qp.N - 1)], qp.V[k + 1], qp.p[k + 1], qp.r[k],
                qp.G[k], qp.bend[k], qp.dw[k], qp.dw[k + 1], qp.μ[k], self.λ[k],
            )  # fmt: skip

    def update_penalties(self, remember: bool) -> None:
        """Keep each penalty above its multiplier, letting it fall only by halves (Powell)."""
        qp = self.qp
        for k in range(qp.N):
            for i in range(qp.stage.nx):
                old, new = self._defect_penalty[k, i] if remember else 0.0, 1.5 * abs(self.λ[k, i])
                self._defect_penalty[k, i] = max(new, (old + new) / 2)
            for j in range(qp.rows):
                old = self._row_penalty[k, j] if remember else 0.0
                new = min(1.5 * qp.μ[k, j], qp.penalty[j])
                self._row_penalty[k, j] = max(new, (old + new) / 2)

    def promised(self) -> float:
        """Return the cost and the penalties that the QP expects after its step."""
        qp = self.qp
        total, shares = 0.0, np.empty(2)
        for k in range(qp.N):
            numbers = qp.coefficients[int(k == qp.N - 1)]
            qp.stage.shares(numbers, qp.r[k], qp.G[k], qp.dw[k], qp.dw[k + 1], shares)
            total += shares[0] + shares[1]
            for j in range(qp.rows):
                excess = max(qp.c_new[k, j], 0.0)
                if qp.soft(j):
                    total += qp.stiffness[j] * excess * excess / 2
                elif qp.is_elastic[j] and excess > LIMIT_TOLERANCE:
                    total += qp.penalty[j] * excess
        return total

    def value(self) -> float:
        """Return the merit of the plan as it stands."""
        qp = self.qp
        merit, cost = 0.0, np.empty(1)
        for k in range(qp.N):
            qp.stage.cost(qp.coefficients[int(k == qp.N - 1)], qp.r[k], cost)
            merit += cost[0]
            for i in range(qp.stage.nx):
                d = qp.d[k, i]
                merit += self.λ[k, i] * d + self._defect_penalty[k, i] * d * d / (abs(d) + SMOOTH)
            for j in range(qp.rows):
                excess = max(qp.c[k, j], 0.0)
                rate = qp.stiffness[j] * excess / 2 if qp.soft(j) else self._row_penalty[k, j]
                merit += rate * excess
        return merit
