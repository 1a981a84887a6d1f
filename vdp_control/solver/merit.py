"""One number that says whether a step improved a plan with gaps."""

import numpy as np

from vdp_control.solver.qp import QP

SMOOTH = 0.01
"""The merit is smooth in defects below this, or it would reject good steps near the optimum."""


class Merit:
    """The Lagrangian, plus a price on each defect and each violated limit."""

    def __init__(self, qp: QP) -> None:
        self.qp = qp
        self.λ = np.zeros_like(qp.d)  # the multipliers of the dynamics
        self._defect_price, self._row_price = np.zeros_like(qp.d), np.zeros_like(qp.c)

    def update_costates(self) -> None:
        """Take λ from the QP just solved."""
        qp = self.qp
        for k in range(qp.N):
            goal = qp.goal[int(k == qp.N - 1)]
            qp.stage.costate(qp.V[k + 1], qp.w[k + 1], qp.dw[k + 1], goal, qp.μ[k], self.λ[k])

    def update_prices(self, remember: bool) -> None:
        """Keep each price above its multiplier, and let it fall only by halves (Powell's rule)."""
        qp = self.qp
        for k in range(qp.N):
            for i in range(qp.stage.nx):
                old, new = self._defect_price[k, i] if remember else 0.0, 1.5 * abs(self.λ[k, i])
                self._defect_price[k, i] = max(new, (old + new) / 2)
            for j in range(qp.rows):
                old = self._row_price[k, j] if remember else 0.0
                new = min(1.5 * qp.μ[k, j], qp.price[j])
                self._row_price[k, j] = max(new, (old + new) / 2)

    def value(self) -> float:
        """Return the merit of the plan as it stands."""
        qp = self.qp
        merit, cost = 0.0, np.empty(1)
        for k in range(qp.N):
            qp.stage.cost(qp.w[k], qp.w[k + 1], qp.goal[int(k == qp.N - 1)], cost)
            merit += cost[0]
            for i in range(qp.stage.nx):
                d = qp.d[k, i]
                merit += self.λ[k, i] * d + self._defect_price[k, i] * d * d / (abs(d) + SMOOTH)
            for j in range(qp.rows):
                merit += self._row_price[k, j] * max(qp.c[k, j], 0.0)
        return merit
