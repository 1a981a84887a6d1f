"""Mehrotra's primal-dual interior-point method for the QP.

Each row has a slack t and an excess e with c + t - e = 0, and their multipliers μ and ν, which sum
to its penalty. The central path is t·μ = e·ν = τ. A soft row has c - μ / stiffness in place of c.
"""

import numpy as np

from vdp_control.solver.qp import QP, STIFFNESS

MAX_STEPS = 60
"""From one start."""
FIRST_GAP = FIRST_SLACK = 0.1
TO_BOUNDARY = 0.995


class InteriorPoint:
    """Its arrays hold the rows of all the stages end to end."""

    def __init__(self, qp: QP) -> None:
        self.qp, self.size = qp, qp.N * qp.rows
        self._c, self._c_new, self._g, self._W, self._guess = (
            array.reshape(-1) for array in (qp.c, qp.c_new, qp.g, qp.W, qp.μ)
        )
        self._t, self._e, self._μ, self._ν = np.zeros((4, self.size))
        self._dt, self._de, self._dμ = np.zeros((3, self.size))
        self._t_aim, self._e_aim = np.zeros((2, self.size))  # where each goes if μ and ν stay
        self._give, self._steepness = np.zeros((2, self.size))
        self._gap, self._residual, self._steps = np.zeros(1), np.zeros(1), np.zeros(1, np.int64)

    def start(self) -> None:
        """Begin at a point that suits a plan near its limits, with multipliers of about 1."""
        qp, τ = self.qp, FIRST_GAP
        for k in range(qp.N):
            for j in range(qp.rows):
                i, t = k * qp.rows + j, max(-qp.c[k, j], 0.0) + FIRST_SLACK
                μ = min(τ / t, qp.penalty[j] / 2)
                self._t[i], self._μ[i], self._ν[i] = t, μ, qp.penalty[j] - μ
                self._e[i] = τ / self._ν[i]
                self._give[i] = 1 / qp.stiffness[j] if qp.soft(j) else 0.0
        self._gap[0], self._residual[0], self._steps[0] = τ, 1.0, 0

    def advance(self, gap: float) -> bool:
        """Follow the path down to this gap, and leave a guess in `qp.μ`. False if not convex."""
        while (self._gap[0] > gap or self._residual[0] > 1e3 * gap) and self._steps[0] < MAX_STEPS:
            self._steps[0] += 1
            if not self.predict():
                return False
            self._step()
        for i in range(self.size):
            t, e, μ, ν = self._t[i], self._e[i], self._μ[i], self._ν[i]
            penalty = self.qp.penalty[i % self.qp.rows]
            self._guess[i] = 0.0 if μ < t else penalty if ν < e else min(μ, penalty)
        return True

    def predict(self) -> bool:
        """Find the direction towards a gap of 0, which at the end is the QP's solution."""
        for i in range(self.size):
            t, e, μ, ν = self._t[i], self._e[i], self._μ[i], self._ν[i]
            self._W[i] = μ * ν / (t * ν + e * μ + μ * ν * (self._give[i] + 1 / STIFFNESS))
            self._t_aim[i], self._e_aim[i] = 0.0, 0.0
        self.qp.new_matrices[0] = self.qp.N
        return self._direction()

    def _step(self) -> None:
        """Correct the predicted direction, and take it."""
        τ = self._gap[0] * (self._gap_after(self._longest()) / self._gap[0]) ** 3
        for i in range(self.size):
            self._t_aim[i] = (τ - self._dt[i] * self._dμ[i]) / self._μ[i]
            self._e_aim[i] = (τ + self._de[i] * self._dμ[i]) / self._ν[i]
        self.qp.new_matrices[0] = 0
        self._direction()
        α = self._longest()
        self._gap[0] = self._gap_after(α)
        self._residual[0] *= 1 - α
        for i in range(self.size):
            self._t[i] += α * self._dt[i]
            self._e[i] += α * self._de[i]
            self._μ[i] += α * self._dμ[i]
            self._ν[i] -= α * self._dμ[i]

    def _direction(self) -> bool:
        for i in range(self.size):
            offset = self._t_aim[i] - self._e_aim[i] - self._give[i] * self._μ[i]
            self._g[i] = self._μ[i] + self._W[i] * offset
        self.qp.new_vectors[0] = self.qp.N
        if not self.qp.minimise():
            return False
        for i in range(self.size):
            t, e, μ, ν = self._t[i], self._e[i], self._μ[i], self._ν[i]
            offset = self._t_aim[i] - self._e_aim[i] - self._give[i] * μ
            dμ = self._W[i] * (self._c_new[i] + offset)
            of_μ, of_ν = dμ / μ, -dμ / ν
            dt, de = self._t_aim[i] - t * (1 + of_μ), self._e_aim[i] - e * (1 + of_ν)
            self._dt[i], self._de[i], self._dμ[i] = dt, de, dμ
            self._steepness[i] = -min(min(dt / t, de / e), min(of_μ, of_ν))
        return True

    def _longest(self) -> float:
        """Return the longest share of the direction that stays inside."""
        steepest = TO_BOUNDARY
        for i in range(self.size):
            steepest = max(steepest, self._steepness[i])
        return TO_BOUNDARY / steepest

    def _gap_after(self, α: float) -> float:
        total = 0.0
        for i in range(self.size):
            of_slack = (self._t[i] + α * self._dt[i]) * (self._μ[i] + α * self._dμ[i])
            total += of_slack + (self._e[i] + α * self._de[i]) * (self._ν[i] - α * self._dμ[i])
        return total / (2 * self.size)
