"""The quadratic subproblem of one SQP iteration, solved in time linear in the horizon.

Both methods here replace the limits by quadratic penalties, and minimise those with the same
Riccati recursion. Guessing the active limits nearly always works, at once when warm started;
the interior-point method takes over when the guesses go round in circles.

Hard limits on states and outputs are an exact penalty: a unit of violation costs PENALTY, far above
any gain in tracking. So the QP always has a solution, which keeps the limits if it can and violates
them least if not. A soft limit is a spring: its multiplier is its stiffness times its excess.
"""

import numpy as np

from vdp_control.arrays import constant
from vdp_control.solver.stage import Stage

PENALTY = 1e5
"""Of violating a state limit by the state's whole range. The largest cost weight is 1."""
INPUT_PENALTY = 1e14
STIFFNESS = 1e10
"""Of an active limit. Its multiplier is carried over, so the limit ends up met exactly."""
SLACK = 1e-10
"""A violation too small to act on."""
MAX_GUESSES = 12
MAX_INTERIOR_STEPS = 80

_SETTLED, _UNSETTLED, _NOT_CONVEX = range(3)


class QP:
    """The data and the solution. The first index of each array is the stage, or the node."""

    def __init__(self, stage: Stage, horizon: int) -> None:
        self.stage, self.N, self.rows = stage, horizon, stage.rows
        N, nx, n, rows = horizon, stage.nx, stage.n, stage.rows
        self.is_soft = stage.structure.row_is_soft
        self.has_soft = bool(self.is_soft.any())
        is_elastic = (stage.structure.row_entry >= 0) & ~self.is_soft
        self.penalty = constant(np.where(is_elastic, PENALTY, INPUT_PENALTY))
        self.coefficients = np.zeros_like(stage.coefficients(stage.problem))
        self.stiffness = np.zeros(rows)  # of the soft rows

        self.w = np.zeros((N + 1, n))  # the plan
        self.r = np.zeros((N, stage.terms))  # residuals of the cost
        self.G = np.zeros((N, stage.jacobian.nnz()))  # the outputs' Jacobian
        self.bend = np.zeros((N, stage.bend.nnz()))  # and their curvature
        self.model = np.zeros((N, stage.model.nnz()))
        self.curvature = np.zeros((N, n, n))  # of the dynamics; zero gives Gauss-Newton
        self.damping = np.zeros(1)
        self.d = np.zeros((N, nx))  # defects of the dynamics
        self.c = np.zeros((N, rows))  # limit rows, met when c ≤ 0

        self.dw = np.zeros((N + 1, n))  # the step, of which dw[0] is given
        self.c_new = np.zeros((N, rows))  # the rows after the step
        self.μ = np.zeros(
            (N, rows)
        )  # 0: free; up to the penalty: at the limit; the penalty: beyond
        self.V = np.zeros((N + 1, stage.value.nnz()))

        self._gains = np.zeros((N, stage.gains.nnz()))
        self._g, self._W = np.zeros((N, rows)), np.zeros((N, rows))
        self._interior = np.zeros((N, rows, 4))  # slack, excess, and the multiplier of each
        self._direction = np.zeros((N, rows, 4))

    def solve(self) -> bool:
        """Find dw and μ, starting from μ. If the QP is not convex, leave μ and return False."""
        outcome = self._guess_active_limits()
        if outcome == _UNSETTLED:
            return self._follow_central_path()
        return outcome == _SETTLED

    def soft(self, j: int) -> bool:
        """Say whether row j is a soft limit."""
        if self.has_soft:
            return bool(self.is_soft[j])
        return False

    def _riccati(self) -> bool:
        """Minimise the cost plus the penalties g·c + W·c²/2, or return False if not convex."""
        stage, model, d, c, dw = self.stage, self.model, self.d, self.c, self.dw
        pivots = np.empty(stage.n - stage.nx)
        for k in range(self.N - 1, -1, -1):
            stage.backward(
                self.coefficients[int(k == self.N - 1)], self.V[k + 1], self.r[k], self.G[k],
                self.bend[k], model[k], d[k], c[k], self._g[k], self._W[k], self.curvature[k],
                self.damping, self.V[k], self._gains[k], pivots,
            )  # fmt: skip
            for j in range(len(pivots)):
                if not pivots[j] > 0:
                    return False
        for k in range(self.N):
            stage.forward(
                self._gains[k], model[k], self.G[k], d[k], c[k], dw[k], dw[k + 1], self.c_new[k]
            )
        return True

    def _guess_active_limits(self) -> int:
        """Primal-dual active set: hold the guessed limits, then correct every wrong guess."""
        g, W, μ = self._g, self._W, self.μ
        for k in range(self.N):
            for j in range(self.rows):
                g[k, j] = μ[k, j]
                W[k, j] = STIFFNESS if 0 < μ[k, j] < self.penalty[j] else 0.0
                if self.soft(j):
                    g[k, j], W[k, j] = 0.0, self.stiffness[j] if μ[k, j] > 0 else 0.0
        for _ in range(MAX_GUESSES):
            if not self._riccati():
                return _NOT_CONVEX
            if self._correct_guesses() == 0:
                for k in range(self.N):
                    for j in range(self.rows):
                        μ[k, j] = g[k, j] + W[k, j] * self.c_new[k, j]
                return _SETTLED
        return _UNSETTLED

    def _correct_guesses(self) -> int:
        g, W = self._g, self._W
        wrong = 0
        for k in range(self.N):
            for j in range(self.rows):
                c = self.c_new[k, j]
                if W[k, j] > 0:
                    force = g[k, j] + W[k, j] * c
                    if not 0 <= force <= self.penalty[j]:
                        g[k, j], W[k, j] = 0.0 if force < 0 else self.penalty[j], 0.0
                        wrong += 1
                elif (c if g[k, j] == 0 else -c) > SLACK:
                    W[k, j] = self.stiffness[j] if self.soft(j) else STIFFNESS
                    wrong += 1
        return wrong

    def _follow_central_path(self) -> bool:
        """Primal-dual interior point on c + t - e = 0, with t·μ = e·ν = τ and μ + ν = penalty.

        A soft row has c - μ / stiffness in place of c.
        """
        point = self._interior
        for k in range(self.N):
            for j in range(self.rows):
                c, μ = self.c[k, j], PENALTY / 2
                ν = self.penalty[j] - μ
                point[k, j, 0], point[k, j, 1] = 1 + max(-c, 0.0), (1 + max(c, 0.0)) * μ / ν
                point[k, j, 2], point[k, j, 3] = μ, ν
        τ, residual = PENALTY / 20, 1.0
        for _ in range(MAX_INTERIOR_STEPS):
            for k in range(self.N):
                for j in range(self.rows):
                    t, e, μ, ν = point[k, j]
                    give = 1 / self.stiffness[j] if self.soft(j) else 0.0
                    self._W[k, j] = 1 / (t / μ + e / ν + give + 1 / STIFFNESS)
                    self._g[k, j] = μ + self._W[k, j] * (τ / μ - τ / ν - give * μ)
            if not self._riccati():
                return False
            α = self._interior_direction(τ)
            gap = 0.0
            for k in range(self.N):
                for j in range(self.rows):
                    for i in range(4):
                        point[k, j, i] += α * self._direction[k, j, i]
                    gap += point[k, j, 0] * point[k, j, 2] + point[k, j, 1] * point[k, j, 3]
            gap /= 2 * self.N * self.rows
            residual *= 1 - α
            if gap < 1e-13 and residual < 1e-8:
                break
            τ = gap * min(max((1 - α) ** 2, 0.02), 0.5)
        for k in range(self.N):
            for j in range(self.rows):
                t, e, μ, ν = point[k, j]
                self.μ[k, j] = (
                    0.0 if μ < t else self.penalty[j] if ν < e else min(μ, self.penalty[j])
                )
        return True

    def _interior_direction(self, τ: float) -> float:
        """Complete the Newton direction, and return the longest step that stays inside."""
        steepest = 0.0
        for k in range(self.N):
            for j in range(self.rows):
                t, e, μ, ν = self._interior[k, j]
                stretch = μ / self.stiffness[j] if self.soft(j) else 0.0
                dμ = self._W[k, j] * (self.c_new[k, j] + τ / μ - τ / ν - stretch)
                direction = self._direction[k, j]
                direction[0], direction[1] = (τ - t * dμ) / μ - t, (τ + e * dμ) / ν - e
                direction[2], direction[3] = dμ, -dμ
                for i in range(4):
                    steepest = max(steepest, -direction[i] / self._interior[k, j, i])
        return 1.0 if steepest < 0.995 else 0.995 / steepest
