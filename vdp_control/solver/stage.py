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
from vdp_control.native.coefficients import Coefficients
from vdp_control.native.symbolic import trace
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.maths import Maths, Tuning
from vdp_control.problem.problem import Problem
from vdp_control.solver.structure import Numbers, Structure


class Stage:
    """The kernels that work on one stage. Most take a row of `coefficients` first.

    | Symbol | Meaning |
    |---|---|
    | M | the linear model [F, ∂F/∂x, ∂F/∂u] of the next state F(x, u) |
    | d | the defect F - x⁺ |
    | e, e⁺ | the references and signals at the two nodes |
    | r | the residuals of the cost, which is ½ Σ weight·r² |
    | G | the Jacobian of the outputs in (w, w⁺) |
    | c | the limit rows, met when c ≤ 0. The QP replaces each by a penalty g·c + W·c²/2 |
    | V | the upper triangle of the cost to go, a quadratic form in (1, dw) |
    | λ, μ | the multipliers of the dynamics and of the rows |

    Attributes:
        model, jacobian, bend, value, gains: the sparsity of M, of G, of the outputs' curvature, of
            V, and of the feedback gains.
        rows, terms: the sizes of c and r.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.structure = problem, Structure(problem)
        nx, n = self.nx, self.n = problem.nx, problem.nx + problem.nu
        rows, ne = len(self.structure.rows), problem.nr + problem.ns
        sizes = map(len, self.structure.numbers(problem))
        numbers = self._numbers = Numbers(*map(ca.SX.sym, Numbers._fields, sizes))
        self._coefficients = Coefficients(ca.vertcat(*numbers))
        self._scale = ca.vertcat(numbers.y_scale[:nx], numbers.u_scale)
        tuning = Tuning(*(getattr(numbers, name) for name in Tuning._fields))
        self._maths = Maths(problem, tuning)
        exists = np.r_[self.structure.tracked, self.structure.remembers, [True] * problem.nu]
        self._terms = np.flatnonzero(exists).tolist()
        self._weights = self._maths.weights[self._terms]
        self.rows, self.terms, tuned = rows, len(self._terms), self._coefficients.trace

        start = self._identity(ca.SX.ones(nx))
        model = self.model = _closure(self._substep, start, problem.nu, ne)
        self.begin = tuned(lambda x: ca.project(self._identity(x * self._scale[:nx]), model), nx)
        self.substep = tuned(lambda *a: ca.project(self._substep(*a), model), model, problem.nu, ne)
        units = numbers.per_y_scale[:nx] @ ca.vertcat(1, self._scale).T
        self.finish = tuned(lambda M: M * units, model)
        self.pull_back = trace(lambda M, λ: M[:, 1:].T @ λ, model, nx)

        v = ca.SX.sym("v", 2 * n)
        outputs = self._outputs(v, ca.SX.sym("e", ne), ca.SX.sym("e_next", ne))
        G = self.jacobian = ca.jacobian_sparsity(outputs, v)
        self.evaluate = tuned(self._evaluate, n, n, model, ne, ne)
        self.cost = tuned(lambda r: ca.dot(self._weights, r**2) / 2, self.terms)
        self.curve = tuned(self._curve, n, n, ne, ne, rows)
        bend = self.bend = self.curve.function.sparsity_out(0)

        shapes = self.terms, G, bend, model, nx, rows, rows, rows, ca.Sparsity.dense(n, n), 1
        empty = ca.SX(1 + n, 1 + n)
        value = self.value = _closure(lambda *args: self._backward(*args)[0], empty, *shapes)
        self.backward = tuned(self._backward, value, *shapes)
        gains = self.gains = self.backward.function.sparsity_out(1)
        self.forward = trace(self._forward, gains, model, G, nx, rows, n)
        self.costate = tuned(self._costate, value, self.terms, G, bend, n, n, rows)

    def coefficients(self, problem: Problem) -> Array:
        """Return the kernels' first argument: a row for running stages, and one for the last."""
        stages = (self.structure.numbers(problem, terminal=last) for last in (False, True))
        return np.array([self._coefficients.values(np.concatenate(each)) for each in stages])

    def _identity(self, x: ca.SX) -> ca.SX:
        """Return the model of a step of no duration."""
        return ca.horzcat(x, ca.SX.eye(self.nx), ca.SX(self.nx, self.n - self.nx))

    def _substep(self, M: ca.SX, u: ca.SX, e: ca.SX) -> ca.SX:
        """Extend a model by one substep: RK4 of the variational equation is RK4's derivative.

        From `begin` to `finish` the model is in physical units, in which it takes fewer operations.
        """
        nx, v, u = self.nx, ca.SX.sym("v", self.n), u * self._numbers.u_scale
        f = self._maths.slope(v[:nx], v[nx:], self._signals(e))
        linearised = ca.horzcat(f, ca.jacobian(f, v))
        du = ca.horzcat(ca.SX(u.numel(), nx), ca.SX.eye(u.numel()))

        def variational(M: ca.SX) -> ca.SX:
            here = ca.substitute(linearised, v, ca.vertcat(M[:, 0], u))
            return ca.horzcat(here[:, 0], here[:, 1:] @ ca.vertcat(M[:, 1:], du))

        return rk4(variational, M, self.problem.step / self.problem.substeps)

    def _signals(self, e: ca.SX) -> ca.SX:
        return e[self.problem.nr :, 0]

    def _outputs(self, v: ca.SX, e: ca.SX, e_next: ca.SX) -> ca.SX:
        """Return the outputs that matter, divided by their ranges, at v = (w, w⁺)."""
        nx, maths = self.nx, self._maths
        w, w_next = (node * self._scale for node in ca.vertsplit(v, self.n))
        s, s_next = self._signals(e), self._signals(e_next)
        y = maths.as_limited(maths.outputs_of_step(w[:nx], w_next[nx:], s, w_next[:nx], s_next))
        return (y * self._numbers.per_y_scale)[self.structure.outputs, 0]

    def _objective(self, v: ca.SX, outputs: ca.SX, e: ca.SX, e_next: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Return r and c, given v = (w, w⁺) and the values of the outputs."""
        nx, n, nr, maths, numbers = self.nx, self.n, self.problem.nr, self._maths, self._numbers
        y, u, u_prev = ca.SX.zeros(self.problem.ny), v[n + nx :], v[nx:n]
        y[[*range(nx), *self.structure.outputs]] = ca.vertcat(v[n : n + nx], outputs)
        target = maths.by_step(maths.target(e[:nr, 0]), maths.target(e_next[:nr, 0]))
        span = numbers.u_scale
        r = maths.residuals(y * numbers.y_scale, target, u * span, u_prev * span)
        limited = ca.vertcat(-y, -u, y, u, u_prev - u, u - u_prev)
        return r[self._terms], limited[self.structure.rows] - numbers.bounds

    def _evaluate(
        self, w: ca.SX, w_next: ca.SX, M: ca.SX, e: ca.SX, e_next: ca.SX
    ) -> tuple[ca.SX, ...]:
        """Return d, r, c and G."""
        v = ca.vertcat(w, w_next)
        outputs = self._outputs(v, e, e_next)
        r, c = self._objective(v, outputs, e, e_next)
        G = ca.project(ca.jacobian(outputs, v), self.jacobian)
        return M[:, 0] - w_next[: self.nx], r, c, G

    def _slopes(self, G: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Return the Jacobians of r and of c in (w, w⁺)."""
        v, e = ca.SX.sym("v", 2 * self.n), ca.SX.zeros(self.problem.nr + self.problem.ns)
        r, c = self._objective(v, G @ v, e, e)
        return ca.sparsify(ca.jacobian(r, v)), ca.sparsify(ca.jacobian(c, v))

    def _curve(self, w: ca.SX, w_next: ca.SX, e: ca.SX, e_next: ca.SX, μ: ca.SX) -> ca.SX:
        """Return the outputs' part of the Lagrangian's Hessian, which Gauss-Newton leaves out."""
        v, y = ca.vertcat(w, w_next), ca.SX.sym("y", len(self.structure.outputs))
        outputs, (r, c) = self._outputs(v, e, e_next), self._objective(v, y, e, e_next)
        pull = ca.gradient(ca.dot(self._weights, r**2) / 2 + ca.dot(μ, c), y)
        bend = ca.hessian(ca.dot(y, outputs), v)[0]
        return ca.triu(ca.substitute(bend, y, ca.substitute(pull, y, outputs)))

    def _transition(self, M: ca.SX, d: ca.SX) -> ca.SX:
        """Return the matrix that takes (1, dw, du) to dw⁺."""
        nx, nu = self.nx, self.n - self.nx
        dx = ca.horzcat(d, M[:, 1 : 1 + nx], ca.SX(nx, nu), M[:, 1 + nx :])
        return ca.vertcat(dx, ca.horzcat(ca.SX(nu, 1 + self.n), ca.SX.eye(nu)))

    def _quadratic(self, r: ca.SX, G: ca.SX, bend: ca.SX) -> tuple[ca.SX, ca.SX, ca.SX]:
        """Return the cost's gradient and Hessian in (w, w⁺), and the Jacobian of the rows."""
        J, C = self._slopes(G)
        weighted = J.T @ ca.diag(self._weights)
        return weighted @ r, weighted @ J + ca.triu2symm(bend), C

    def _backward(
        self,
        V: ca.SX,
        r: ca.SX,
        G: ca.SX,
        bend: ca.SX,
        M: ca.SX,
        d: ca.SX,
        c: ca.SX,
        g: ca.SX,
        W: ca.SX,
        curvature: ca.SX,
        damping: ca.SX,
    ) -> tuple[ca.SX, ca.SX, ca.SX]:
        """Take one step of the Riccati recursion, from the V of the next node.

        Return the V of this node, the gains that give du, and the pivots, which are all positive
        if the stage is convex.
        """
        nx, n, nu = self.nx, self.n, self.n - self.nx
        gradient, hessian, C = self._quadratic(r, G, bend)
        hessian += C.T @ ca.diag(W) @ C
        gradient += C.T @ (g + W * c)
        S = ca.blockcat(ca.SX(1, 1), gradient.T, gradient, hessian)  # in (1, dw, dw⁺)
        later = [0, *range(1 + n, 1 + 2 * n)]
        S[later, later] += ca.triu2symm(V) + ca.diagcat(
            ca.SX(1 + nx, 1 + nx), damping * ca.SX.eye(nu)
        )

        T = ca.vertcat(ca.SX.eye(1 + n + nu)[: 1 + n, :], self._transition(M, d))
        Q = T.T @ (S @ T)  # in (1, dw, du)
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
        self, gains: ca.SX, M: ca.SX, G: ca.SX, d: ca.SX, c: ca.SX, dw: ca.SX
    ) -> tuple[ca.SX, ca.SX]:
        """Return dw⁺, and the rows after the step."""
        v = ca.vertcat(1, dw)
        for j in range(self.n - self.nx):
            v = ca.vertcat(v, gains[j, : v.numel()] @ v)
        dw_next = self._transition(M, d) @ v
        return dw_next, c + self._slopes(G)[1] @ ca.vertcat(dw, dw_next)

    def _costate(
        self, V: ca.SX, r: ca.SX, G: ca.SX, bend: ca.SX, dw: ca.SX, dw_next: ca.SX, μ: ca.SX
    ) -> ca.SX:
        """Return λ: the slope in x⁺ of this stage's cost and of all later ones, after the step."""
        nx, n = self.nx, self.n
        gradient, hessian, C = self._quadratic(r, G, bend)
        here = gradient + hessian @ ca.vertcat(dw, dw_next) + C.T @ μ
        return here[n : n + nx] + ca.triu2symm(V)[1 : 1 + nx, :] @ ca.vertcat(1, dw_next)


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
