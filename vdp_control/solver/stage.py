"""The algebra of one stage of the horizon, written in CasADi and traced into kernels.

The plan is a list of nodes w[k] = (x[k], u[k-1]), for k = 0..N, each state divided by the width
of its range and each input by the span of its limits. Stage k joins w = w[k] to w⁺ = w[k+1], so
every cost and limit is a function of (w, w⁺), the first move and the rate limits included.

Tracing keeps only what is structurally nonzero: a plant with decoupled axes, or with no weight
on its moves, pays nothing for the coupling that it lacks.
"""

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.coefficients import Coefficients
from vdp_control.native.symbolic import trace
from vdp_control.problem.maths import Maths, Tuning
from vdp_control.problem.problem import Problem
from vdp_control.solver.domains import FINITE_FUNCTIONS
from vdp_control.solver.integrator import Integrator
from vdp_control.solver.riccati import factor_for, transition
from vdp_control.solver.structure import Numbers, Structure

FAR = 1e4
"""In ranges: a limit that is further away counts as this far, or it would swamp the others."""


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
    | V, p | the Hessian and the gradient of the cost to go |
    | λ, μ | the multipliers of the dynamics and of the rows |

    Attributes:
        model, jacobian, bend: the sparsity of M, of G, and of the outputs' curvature.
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
        self._maths = Maths(problem, tuning, FINITE_FUNCTIONS)
        exists = np.r_[self.structure.tracked, self.structure.remembers, [True] * problem.nu]
        self._terms = np.flatnonzero(exists).tolist()
        self._weights = self._maths.weights[self._terms]
        self.rows, self.terms, tuned = rows, len(self._terms), self._coefficients.trace

        self.integrator = Integrator(
            self._maths, self._coefficients, self._scale, numbers.per_y_scale[:nx]
        )
        model = self.model = self.integrator.model
        self.pull_back = trace(lambda M, λ: M[:, 1:].T @ λ, model, nx)

        v = ca.SX.sym("v", 2 * n)
        outputs = self._outputs(v, ca.SX.sym("e", ne), ca.SX.sym("e_next", ne))
        G = self.jacobian = ca.jacobian_sparsity(outputs, v)
        self.evaluate = tuned(self._evaluate, n, n, model, ne, ne)
        self.referenced = tuned(self._referenced, n, ne)
        self.cost = tuned(lambda r: ca.dot(self._weights, r**2) / 2, self.terms)
        self.shares = tuned(self._shares, self.terms, G, n, n)
        self.curve = tuned(self._curve, n, n, ne, ne, rows)
        bend = self.bend = self.curve.function.sparsity_out(0)

        terms = G, bend, rows, 1
        self.riccati = factor_for(self._coefficients, self._hessian, terms, self.integrator)
        value, gains, nu = self.riccati.value, self.riccati.gains, problem.nu
        self.backward = tuned(
            self._backward, value, n, self.terms, G, bend, model, nx, rows, rows, rows, gains, nu
        )
        self.forward = trace(self._forward, gains, nu, model, G, nx, rows, n)
        self.costate = tuned(self._costate, value, n, self.terms, G, bend, n, n, rows)

    def coefficients(self, problem: Problem) -> Array:
        """Return the kernels' first argument: a row for running stages, and one for the last."""
        stages = (self.structure.numbers(problem, terminal=last) for last in (False, True))
        return np.array([self._coefficients.values(np.concatenate(each)) for each in stages])

    def _signals(self, e: ca.SX) -> ca.SX:
        return e[self.problem.nr :, 0]

    def _referenced(self, w: ca.SX, e: ca.SX) -> ca.SX:
        """Return the values at a node of the states and outputs that have references."""
        x, u_prev = ca.vertsplit(w * self._scale, [0, self.nx, self.n])
        return self._maths.outputs(x, u_prev, self._signals(e))[self.problem.r_index.tolist(), 0]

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
        c = ca.fmax(c, -FAR)
        G = ca.project(ca.jacobian(outputs, v), self.jacobian)
        return M[:, 0] - w_next[: self.nx], r, c, G

    def _slopes(self, G: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Return the Jacobians of r and of c in (w, w⁺)."""
        v, e = ca.SX.sym("v", 2 * self.n), ca.SX.zeros(self.problem.nr + self.problem.ns)
        r, c = self._objective(v, G @ v, e, e)
        return ca.sparsify(ca.jacobian(r, v)), ca.sparsify(ca.jacobian(c, v))

    def _shares(self, r: ca.SX, G: ca.SX, dw: ca.SX, dw_next: ca.SX) -> ca.SX:
        """Return what the errors and the inputs cost after a step, to first order in r."""
        costs = self._weights * (r + self._slopes(G)[0] @ ca.vertcat(dw, dw_next)) ** 2 / 2
        errors = int(self.structure.tracked.sum())
        return ca.vertcat(ca.sum1(costs[:errors]), ca.sum1(costs[errors:]))

    def _curve(self, w: ca.SX, w_next: ca.SX, e: ca.SX, e_next: ca.SX, μ: ca.SX) -> ca.SX:
        """Return the outputs' part of the Lagrangian's Hessian, which Gauss-Newton leaves out."""
        v, y = ca.vertcat(w, w_next), ca.SX.sym("y", len(self.structure.outputs))
        outputs, (r, c) = self._outputs(v, e, e_next), self._objective(v, y, e, e_next)
        pull = ca.gradient(ca.dot(self._weights, r**2) / 2 + ca.dot(μ, c), y)
        bend = ca.hessian(ca.dot(y, outputs), v)[0]
        return ca.triu(ca.substitute(bend, y, ca.substitute(pull, y, outputs)))

    def _quadratic(self, r: ca.SX, G: ca.SX, bend: ca.SX) -> tuple[ca.SX, ca.SX, ca.SX]:
        """Return the cost's gradient and Hessian in (w, w⁺), and the Jacobian of the rows."""
        J, C = self._slopes(G)
        weighted = J.T @ ca.diag(self._weights)
        return weighted @ r, weighted @ J + ca.triu2symm(bend), C

    def _hessian(self, G: ca.SX, bend: ca.SX, W: ca.SX, damping: ca.SX) -> ca.SX:
        """Return the Hessian in (w, w⁺) of the cost, the rows' penalties and the damping of du."""
        _, hessian, C = self._quadratic(ca.SX(self.terms, 1), G, bend)
        of_inputs = ca.diagcat(
            ca.SX(self.n + self.nx, self.n + self.nx), ca.SX.eye(self.n - self.nx)
        )
        return hessian + C.T @ ca.diag(W) @ C + damping * of_inputs

    def _backward(
        self,
        V: ca.SX,
        p: ca.SX,
        r: ca.SX,
        G: ca.SX,
        bend: ca.SX,
        M: ca.SX,
        d: ca.SX,
        c: ca.SX,
        g: ca.SX,
        W: ca.SX,
        gains: ca.SX,
        per_pivot: ca.SX,
    ) -> tuple[ca.SX, ca.SX]:
        """Take the vector half of a step of the Riccati recursion, from the next node's V and p.

        Return the p of this node, and the part of du that does not depend on dw.
        """
        n, nu, gains = self.n, self.n - self.nx, self.riccati.unpack_gains(gains)
        gradient, hessian, C = self._quadratic(r, G, bend)
        gap = ca.vertcat(ca.SX(n, 1), d, ca.SX(nu, 1))  # (dw, dw⁺) when dw and du are 0
        gradient += hessian @ gap + C.T @ (g + W * (c + C @ gap))
        later = gradient[n:] + self.riccati.unpack_value(V) @ gap[n:] + self._slope(p)
        q = ca.vertcat(gradient[:n], ca.SX(nu, 1)) + transition(M).T @ later
        offsets = ca.SX(nu, 1)
        for j in reversed(range(nu)):
            offsets[j] = -q[n + j] * per_pivot[j]
            q = q[: n + j] + gains[j, : n + j].T * q[n + j]
        return q, offsets

    def _slope(self, p: ca.SX) -> ca.SX:
        """Return p without the entries that are always 0: those of a u_prev that costs nothing."""
        return p * ca.sparsify(ca.DM(np.r_[np.ones(self.nx), self.structure.remembers]))

    def _forward(
        self, gains: ca.SX, offsets: ca.SX, M: ca.SX, G: ca.SX, d: ca.SX, c: ca.SX, dw: ca.SX
    ) -> tuple[ca.SX, ca.SX]:
        """Return dw⁺, and the rows after the step."""
        v, gains = dw, self.riccati.unpack_gains(gains)
        for j in range(self.n - self.nx):
            v = ca.vertcat(v, offsets[j] + gains[j, : v.numel()] @ v)
        dw_next = ca.vertcat(d, ca.SX(self.n - self.nx, 1)) + transition(M) @ v
        return dw_next, c + self._slopes(G)[1] @ ca.vertcat(dw, dw_next)

    def _costate(
        self,
        V: ca.SX,
        p: ca.SX,
        r: ca.SX,
        G: ca.SX,
        bend: ca.SX,
        dw: ca.SX,
        dw_next: ca.SX,
        μ: ca.SX,
    ) -> ca.SX:
        """Return λ: the slope in x⁺ of this stage's cost and of all later ones, after the step."""
        nx, n = self.nx, self.n
        gradient, hessian, C = self._quadratic(r, G, bend)
        here = gradient + hessian @ ca.vertcat(dw, dw_next) + C.T @ μ
        return here[n : n + nx] + (p + self.riccati.unpack_value(V) @ dw_next)[:nx]
