"""The linear model of each stage: RK4 and its derivative, for several stages at once.

RK4 of the variational equation is RK4's derivative. So a substep first follows the state, keeping
the Jacobian of x' at its four points, and then carries the columns of ∂x/∂(x, u) along those.
"""

from collections.abc import Callable

import casadi as ca
import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.native.coefficients import Coefficients
from vdp_control.native.lanes import LANES, InLanes, lanes
from vdp_control.native.symbolic import trace
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.maths import Maths

MOST_UNROLLED = 600
"""Products in one Jacobian times the model. Beyond this, one dense column's code serves for all."""


class Integrator:
    """Computes models M = [F, ∂F/∂x, ∂F/∂u] of the next state F, in the units of the nodes.

    Attributes:
        model: the sparsity of M.
        curved: the entries of (x, u) in which F is not linear.
    """

    def __init__(
        self, maths: Maths, coefficients: Coefficients, scale: ca.SX, per_x: ca.SX
    ) -> None:
        problem = maths.problem
        nx, nu, ns = self.nx, self.nu, self.ns = problem.nx, problem.nu, problem.ns
        self._nr, self._substeps, h = problem.nr, problem.substeps, problem.step / problem.substeps
        v, s = ca.SX.sym("v", nx + nu), ca.SX.sym("s", ns)
        f = maths.slope(v[:nx], v[nx:], s)
        jacobian = ca.cse(ca.jacobian(f, v))
        varying, self._jacobian = _split_constants(jacobian, ca.vertcat(v, s))
        reach = _reach(np.array(ca.DM.ones(jacobian.sparsity()), bool), 4 * self._substeps)
        bent = np.array(ca.DM.ones(ca.jacobian_sparsity(varying, v))).any(axis=0)
        self.curved = np.flatnonzero(reach[bent].any(axis=0)).tolist()
        self.model = _sparsity(np.column_stack([np.ones(nx, bool), reach[:nx]]))

        def tuned(maths: object, *shapes: int | ca.Sparsity) -> InLanes:
            return InLanes(coefficients.trace(maths, *shapes), shared=1)  # type: ignore[arg-type]

        def slopes(x: ca.SX, held: ca.SX) -> tuple[ca.SX, ...]:
            return tuple(
                ca.substitute([f, varying], [v, s], [ca.vertcat(x, held[:nu]), held[nu:, 0]])
            )

        def point(i: int) -> InLanes:
            return InLanes(trace(lambda x, k: _rk4_points(x, k, h)[i], nx, 4 * nx))

        self._begin = tuned(lambda x, u: (x * scale[:nx], u * scale[nx:]), nx, nu)
        self._slopes = tuned(slopes, nx, nu + ns)
        self._second, self._third, self._fourth, self._end = map(point, range(1, 5))
        self._kept = varying.numel()

        def carry(J: ca.SX, S: ca.SX, du: ca.SX) -> ca.SX:
            jacobians = map(self._jacobian, ca.vertsplit(J, [self._kept * i for i in range(5)]))
            return ca.project(
                rk4(lambda S: next(jacobians) @ ca.vertcat(S, du), S, h), S.sparsity()
            )

        products = (np.array(ca.DM.ones(jacobian.sparsity())) @ reach).sum()
        self._unrolled = bool(products <= MOST_UNROLLED)
        stored = reach[:nx] if self._unrolled else np.ones_like(reach[:nx])
        identity = np.eye(nx, nx + nu).T[stored.T]
        self._identity = constant(np.repeat(identity[:, None], LANES, axis=1))
        if self._unrolled:
            du = ca.horzcat(ca.SX(nu, nx), ca.SX.eye(nu))
            self._carry = tuned(lambda J, S: carry(J, S, du), 4 * self._kept, _sparsity(stored))
        else:
            self._carry = tuned(carry, 4 * self._kept, nx, nu)
            self._du = constant(np.repeat(np.eye(nx + nu)[:, nx:, None], LANES, axis=2))
        self._used = constant(np.flatnonzero(reach[:nx].T[stored.T]), np.int64)
        units = ca.project(per_x @ ca.vertcat(1, scale).T, self.model).nz[:]
        self._units = coefficients.place(units)
        self._S = lanes(len(identity))

    def linearise(
        self, c: Array, w: Array, exogenous: Array, models: Array, first: int, end: int
    ) -> None:
        """Write the models of the stages from `first` up to `end`, between the nodes w.

        `c` is the coefficients, and `exogenous` has a row for each node or one for all.
        """
        nx, nu, S, units = self.nx, self.nu, self._S, c[self._units.start : self._units.stop]
        x, held = np.empty((nx, LANES)), np.empty((nu + self.ns, LANES))
        for start in range(first, end, LANES):
            for lane in range(LANES):
                k = min(start + lane, end - 1)
                for i in range(nx):
                    x[i, lane] = w[k, i]
                for i in range(nu):
                    held[i, lane] = w[k + 1, nx + i]
                for i in range(self.ns):
                    held[nu + i, lane] = exogenous[min(k, len(exogenous) - 1), self._nr + i]
            self._begin(c, x, held, x, held)
            S[:] = self._identity
            for _ in range(self._substeps):
                self._substep(c, x, held)
            for lane in range(min(LANES, end - start)):
                model = models[start + lane]
                for i in range(nx):
                    model[i] = x[i, lane] * units[i]
                for j in range(len(self._used)):
                    model[nx + j] = S[self._used[j], lane] * units[nx + j]

    def _substep(self, c: Array, x: Array, held: Array) -> None:
        nx, S = self.nx, self._S
        k, point = np.empty((4, nx, LANES)), np.empty((nx, LANES))
        J = np.empty((4, max(self._kept, 1), LANES))
        self._slopes(c, x, held, k[0], J[0])
        self._second(x, k, point)
        self._slopes(c, point, held, k[1], J[1])
        self._third(x, k, point)
        self._slopes(c, point, held, k[2], J[2])
        self._fourth(x, k, point)
        self._slopes(c, point, held, k[3], J[3])
        self._end(x, k, x)
        if self._unrolled:
            self._carry(c, J, S, S)
            return
        for i in range(nx + self.nu):
            column = S[i * nx : (i + 1) * nx]
            self._carry(c, J, column, self._du[i], column)


def _rk4_points(x: ca.SX, slopes: ca.SX, h: float) -> list[ca.SX]:
    """Return the four points at which RK4 takes the `slopes`, end to end, and then its result."""
    points, given = [], iter(ca.vertsplit(slopes, x.numel()))

    def slope(point: ca.SX) -> ca.SX:
        points.append(point)
        return next(given)

    end = rk4(slope, x, h)
    return [*points, end]


def _split_constants(matrix: ca.SX, variables: ca.SX) -> tuple[ca.SX, Callable[[ca.SX], ca.SX]]:
    """Return the distinct entries that vary, and the matrix as a function of those."""
    entries = matrix.nonzeros()
    varies = ca.which_depends(matrix.nz[:], variables, 1, True) if entries else []
    distinct = {e.element_hash(): e for e, flag in zip(entries, varies, strict=True) if flag}

    def rebuilt(values: ca.SX) -> ca.SX:
        by_hash = dict(zip(distinct, ca.vertsplit(values), strict=False))
        nonzeros = [by_hash.get(entry.element_hash(), entry) for entry in entries]
        return ca.SX(matrix.sparsity(), ca.vertcat(ca.SX(0, 1), *nonzeros))

    return ca.vertcat(ca.SX(0, 1), *distinct.values()), rebuilt


def _reach(jacobian: Array, evaluations: int) -> Array:
    """Return which entries of (x, u) each can depend on, (n, n) bool, after so many slopes."""
    n = jacobian.shape[1]
    once = np.eye(n, dtype=bool)
    once[: len(jacobian)] |= jacobian
    return np.linalg.matrix_power(once, min(evaluations, n))


def _sparsity(pattern: Array) -> ca.Sparsity:
    return ca.sparsify(ca.DM(pattern.astype(float))).sparsity()
