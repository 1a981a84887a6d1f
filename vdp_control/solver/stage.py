"""The algebra of one stage of the horizon, written in CasADi and traced into kernels.

The plan is a list of nodes w[k] = (x[k], u[k-1]), for k = 0..N, each state divided by the width
of its range and each input by the span of its limits. Stage k joins w = w[k] to w⁺ = w[k+1], so
every cost and limit is a function of (w, w⁺), the first move and the rate limits included.

Tracing keeps only what is structurally nonzero: a plant with decoupled axes, or with no weight
on its moves, pays nothing for the coupling that it lacks.
"""

from collections.abc import Callable

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.dynamics import slope
from vdp_control.native.symbolic import trace
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.problem import Problem


class Stage:
    """Scales, limit rows, and the kernels that work on one stage.

    A stage's linear model is the matrix M = [F, ∂F/∂x, ∂F/∂u] of the next state F(x, u). Its
    objective is the `goal` (state weights, then state targets), and for each limit row c ≤ 0 the
    penalty g·c + W·c²/2, with which the QP stands in for the limit.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        nx, n = self.nx, self.n = problem.nx, problem.nx + problem.nu
        self.scale = np.concatenate([np.ptp(problem.x_range, 1), np.ptp(problem.u_limits, 1)])
        x_square, u_square = self.scale[:nx] ** 2, self.scale[nx:] ** 2
        weights = [problem.w_track * x_square, problem.w_terminal * x_square]
        weights += [problem.w_move * u_square, problem.w_effort * u_square]
        largest = np.concatenate(weights).max() or 1.0
        self.track, self.terminal, self.move, self.effort = (w / largest for w in weights)

        self.C, self.bound, self.row_state = self._limit_rows()
        self.scale.flags.writeable = self.row_state.flags.writeable = False
        rows = self.rows = len(self.bound)

        model = self.model = _closure(self._substep, self._identity(ca.SX.ones(nx)), problem.nu)
        self.begin = trace(lambda x: ca.project(self._identity(x), model), nx)
        self.substep = trace(lambda M, u: ca.project(self._substep(M, u), model), model, problem.nu)
        self.pull_back = trace(lambda M, λ: M[:, 1:].T @ λ, model, nx)
        self.residuals = trace(self._residuals, n, n, model, rows)
        self.cost = trace(self._cost, n, n, 2 * nx)

        shapes = n, n, 2 * nx, model, nx, rows, rows, rows, ca.Sparsity.dense(n, n), 1
        empty = ca.SX(1 + n, 1 + n)
        value = self.value = _closure(lambda *args: self._backward(*args)[0], empty, *shapes)
        self.backward = trace(self._backward, value, *shapes)
        gains = self.gains = self.backward.function.sparsity_out(1)
        self.forward = trace(self._forward, gains, model, nx, rows, n)
        self.costate = trace(self._costate, value, n, n, 2 * nx, rows)

    def _limit_rows(self) -> tuple[ca.DM, Array, Array]:
        """Return C and b of the rows C·(w, w⁺) ≤ b, and the state that each limits, or -1."""
        p, nx, n = self.problem, self.nx, self.n
        now, then = np.eye(n, 2 * n), np.eye(n, 2 * n, n)
        limits = np.vstack([p.x_limits, p.u_limits]) / self.scale[:, None]
        change = p.u_max_change / self.scale[nx:]
        moves = (then - now)[nx:]
        C = np.vstack([-then, then, -moves, moves])
        bound = np.concatenate([-limits[:, 0], limits[:, 1], change, change])
        state = np.concatenate([np.tile(np.r_[:nx, [-1] * p.nu], 2), [-1] * 2 * p.nu])
        finite = np.isfinite(bound)
        return ca.sparsify(ca.DM(C[finite])), bound[finite], state[finite]

    def _identity(self, x: ca.SX) -> ca.SX:
        """The model of a step of no duration."""
        return ca.horzcat(x, ca.SX.eye(self.nx), ca.SX(self.nx, self.n - self.nx))

    def _substep(self, M: ca.SX, u: ca.SX) -> ca.SX:
        """Extend a model by one substep: RK4 of the variational equation is RK4's derivative."""
        nx = self.nx
        v = ca.SX.sym("v", self.n)
        physical = v * self.scale
        f = slope(self.problem, physical[:nx], physical[nx:]) * (1 / self.scale[:nx])
        linearised = ca.Function("linearised", [v], [f, ca.jacobian(f, v)])
        du = ca.horzcat(ca.SX(u.numel(), nx), ca.SX.eye(u.numel()))

        def variational(M: ca.SX) -> ca.SX:
            f, J = linearised(ca.vertcat(M[:, 0], u))
            return ca.horzcat(f, J @ ca.vertcat(M[:, 1:], du))

        return rk4(variational, M, self.problem.step / self.problem.substeps)

    def _residuals(self, w: ca.SX, w_next: ca.SX, M: ca.SX, b: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Return the defect d = F - x⁺ and the rows c."""
        return M[:, 0] - w_next[: self.nx], self.C @ ca.vertcat(w, w_next) - b

    def _cost(self, w: ca.SX, w_next: ca.SX, goal: ca.SX) -> ca.SX:
        nx = self.nx
        x, u, u_prev = w_next[:nx], w_next[nx:], w[nx:]
        weight = goal[:nx] * (self.track + self.terminal > 0).astype(float)
        trim = self.problem.u_trim / self.scale[nx:]
        return (
            ca.dot(weight, (x - goal[nx:]) ** 2)
            + ca.dot(self.move, (u - u_prev) ** 2)
            + ca.dot(self.effort, (u - trim) ** 2)
        ) / 2

    def _transition(self, M: ca.SX, d: ca.SX) -> ca.SX:
        """Return the matrix that takes v = (1, dw, du) to dw⁺."""
        nx, nu = self.nx, self.n - self.nx
        dx = ca.horzcat(d, M[:, 1 : 1 + nx], ca.SX(nx, nu), M[:, 1 + nx :])
        return ca.vertcat(dx, ca.horzcat(ca.SX(nu, 1 + self.n), ca.SX.eye(nu)))

    def _backward(
        self,
        V: ca.SX,
        w: ca.SX,
        w_next: ca.SX,
        goal: ca.SX,
        M: ca.SX,
        d: ca.SX,
        c: ca.SX,
        g: ca.SX,
        W: ca.SX,
        curvature: ca.SX,
        damping: ca.SX,
    ) -> tuple[ca.SX, ca.SX, ca.SX]:
        """Take one step of the Riccati recursion.

        V is the upper triangle of the cost to go, a quadratic form in (1, dw⁺). Return that form
        for (1, dw), the gains that give du, and the pivots, all positive if the stage is convex.
        """
        nx, n, nu = self.nx, self.n, self.n - self.nx
        hessian, gradient = ca.hessian(self._cost(w, w_next, goal), ca.vertcat(w, w_next))
        hessian = ca.sparsify(hessian) + self.C.T @ ca.diag(W) @ self.C
        gradient += self.C.T @ (g + W * c)
        S = ca.blockcat(ca.SX(1, 1), gradient.T, gradient, hessian)  # in (1, dw, dw⁺)
        later = [0, *range(1 + n, 1 + 2 * n)]
        S[later, later] += ca.triu2symm(V) + ca.diagcat(
            ca.SX(1 + nx, 1 + nx), damping * ca.SX.eye(nu)
        )

        T = ca.vertcat(ca.SX.eye(1 + n + nu)[: 1 + n, :], self._transition(M, d))
        Q = T.T @ (S @ T)  # in v = (1, dw, du)
        arguments = [*range(1, 1 + nx), *range(1 + n, 1 + n + nu)]  # of F
        Q[arguments, arguments] += ca.project(curvature, (M[:, 1:].T @ M[:, 1:]).sparsity())

        gains, pivots = ca.SX(nu, n + nu), ca.SX(nu, 1)
        for j in reversed(range(nu)):  # minimise over one input at a time
            i = 1 + n + j
            pivots[j] = Q[i, i]
            gains[j, :i] = Q[:i, i].T * (-1 / Q[i, i])
            Q = Q[:i, :i] + Q[:i, i] @ gains[j, :i]
        Q[0, 0] = ca.SX(1, 1)  # a constant, of no use
        return ca.triu(Q), gains, pivots

    def _forward(
        self, gains: ca.SX, M: ca.SX, d: ca.SX, c: ca.SX, dw: ca.SX
    ) -> tuple[ca.SX, ca.SX]:
        """Return dw⁺, and the rows after the step."""
        v = ca.vertcat(1, dw)
        for j in range(self.n - self.nx):
            v = ca.vertcat(v, gains[j, : v.numel()] @ v)
        dw_next = self._transition(M, d) @ v
        return dw_next, c + self.C @ ca.vertcat(dw, dw_next)

    def _costate(self, V: ca.SX, w_next: ca.SX, dw_next: ca.SX, goal: ca.SX, μ: ca.SX) -> ca.SX:
        """Return λ, the multiplier of the dynamics: the slope of all later costs in x⁺."""
        nx, n = self.nx, self.n
        here = goal[:nx] * ((w_next + dw_next)[:nx] - goal[nx:]) + self.C[:, n : n + nx].T @ μ
        return here + ca.triu2symm(V)[1 : 1 + nx, :] @ ca.vertcat(1, dw_next)


def _closure(
    recursion: Callable[..., ca.SX], start: ca.SX, *shapes: int | ca.Sparsity
) -> ca.Sparsity:
    """Return the sparsity that holds every iterate of a matrix recursion."""
    others = [ca.SX.sym("other", shape) for shape in shapes]
    pattern = start.sparsity()
    while True:
        grown = pattern + recursion(ca.SX.sym("X", pattern), *others).sparsity()
        if grown == pattern:
            return pattern
        pattern = grown
