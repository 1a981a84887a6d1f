"""The matrix half of the Riccati recursion: from the next node's cost to go to this node's.

With S the Hessian of a stage's objective in (w, w⁺), and V that of the cost to go in w⁺, a step
forms their sum Q in (dw, du), and minimises over one input at a time, the last first. That leaves
V of this node, a row of gains for each input, and the pivots, all positive if the stage is convex.

A small or sparse stage is unrolled, without its zeros. A dense one would take long to compile that
way, and runs quicker in loops that the compiler vectorises.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import casadi as ca
import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.native.coefficients import Coefficients
from vdp_control.native.lanes import LANES, InLanes
from vdp_control.native.symbolic import trace
from vdp_control.solver.integrator import Integrator

MOST_UNROLLED = 1000
"""Of the cubes of the sizes of the coupled groups, summed. Up to this a stage is unrolled."""

Hessian = Callable[[ca.SX, ca.SX, ca.SX, ca.SX], ca.SX]
Shapes = tuple[int | ca.Sparsity, ...]


def transition(M: ca.SX) -> ca.SX:
    """Return the matrix that takes (dw, du) to dw⁺, from a stage's model."""
    nx, n = M.size1(), M.size2() - 1
    dx = ca.horzcat(M[:, 1 : 1 + nx], ca.SX(nx, n - nx), M[:, 1 + nx :])
    return ca.vertcat(dx, ca.horzcat(ca.SX(n - nx, n), ca.SX.eye(n - nx)))


def _arguments(nx: int, n: int) -> list[int]:
    """Return the places of x and u in (dw, du)."""
    return [*range(nx), *range(n, 2 * n - nx)]


class UnrolledFactor:
    """`hessian` gives S from the four arguments G, bend, W and damping, of the given `shapes`.

    Attributes:
        value, gains: the sparsity in which V and the gains are stored.
    """

    def __init__(
        self,
        coefficients: Coefficients,
        hessian: Hessian,
        shapes: Shapes,
        model: ca.Sparsity,
        curved: list[int],
    ) -> None:
        self._hessian, self._curved, n = hessian, curved, model.size2() - 1
        shapes = model, ca.Sparsity.dense(len(curved), len(curved)), *shapes
        others = [ca.SX.sym("other", shape) for shape in shapes]
        value = ca.Sparsity(n, n)
        while (grown := value + self._step(ca.SX.sym("V", value), *others)[0].sparsity()) != value:
            value = grown
        self._factor = coefficients.trace(self._step, value, *shapes)
        self.value, self.gains = (self._factor.function.sparsity_out(i) for i in range(2))

    def factor(
        self,
        c: Array,
        V_next: Array,
        M: Array,
        is_curved: bool,
        curvature: Array,
        G: Array,
        bend: Array,
        W: Array,
        damping: Array,
        V: Array,
        gains: Array,
        per_pivot: Array,
    ) -> None:
        """Write V, the gains and the reciprocals of the pivots."""
        self._factor(c, V_next, M, curvature, G, bend, W, damping, V, gains, per_pivot)

    def unpack_value(self, V: ca.SX) -> ca.SX:
        """Return V as a symmetric matrix, (n, n)."""
        return ca.triu2symm(V)

    def unpack_gains(self, gains: ca.SX) -> ca.SX:
        """Return the gains, (nu, n + nu): each du from dw and the inputs before it."""
        return gains

    def _step(self, V: ca.SX, M: ca.SX, curvature: ca.SX, *terms: ca.SX) -> tuple[ca.SX, ...]:
        nx, n = M.size1(), V.size1()
        S = self._hessian(*terms)
        S[n:, n:] += ca.triu2symm(V)
        T = ca.vertcat(ca.SX.eye(2 * n - nx)[:n, :], transition(M))
        Q = T.T @ (S @ T)
        if self._curved:
            coupled = (M[:, 1:].T @ M[:, 1:])[self._curved, self._curved].sparsity()
            places = [_arguments(nx, n)[i] for i in self._curved]
            Q[places, places] += ca.project(curvature, coupled)
        gains, per_pivot = ca.SX(n - nx, 2 * n - nx), ca.SX(n - nx, 1)
        for j in reversed(range(n - nx)):
            i = n + j
            per_pivot[j] = 1 / Q[i, i]
            gains[j, :i] = Q[:i, i].T * -per_pivot[j]
            Q = Q[:i, :i] + Q[:i, i] @ gains[j, :i]
        return ca.triu(Q), gains, per_pivot


class DenseFactor:
    """The same on padded matrices, which leave out each u_prev that nothing depends on."""

    def __init__(
        self,
        coefficients: Coefficients,
        hessian: Hessian,
        shapes: Shapes,
        model: ca.Sparsity,
        curved: list[int],
    ) -> None:
        nx, n = model.size1(), model.size2() - 1
        self._n, self._nu = n, n - nx
        self._hessian = coefficients.trace(lambda *terms: ca.tril(hessian(*terms)), *shapes)
        rows, columns = np.array(self._hessian.function.sparsity_out(0).get_triplet())
        self._kept = [i for i in range(n) if i < nx or i in columns]
        size = self._size = len(self._kept)
        high, wide = _padded(size), _padded(size + self._nu)
        self.value, self.gains = ca.Sparsity.dense(high, high), ca.Sparsity.dense(wide, self._nu)

        # Where each entry of (w, w⁺) lies in Q or, for x⁺, in V.
        place = np.zeros(2 * n, np.int64)
        place[self._kept], place[n:] = range(size), [*range(nx), *range(size, size + self._nu)]
        in_V = (n <= columns) & (rows < n + nx)
        self._to_V, self._to_Q = (
            constant(
                np.column_stack([np.flatnonzero(m), place[rows[m]], place[columns[m]]]), np.int64
            )
            for m in (in_V, ~in_V)
        )
        arguments = place[[*range(nx), *range(n + nx, 2 * n)]]
        state, column = np.array(model.get_triplet())[:, nx:]
        self._to_E = constant(state * wide + arguments[column - 1], np.int64)
        self._curved = constant(arguments[curved], np.int64)

        self._E = np.zeros((size, wide))  # takes (dw, du) to dw⁺
        self._E[range(nx, size), place[[n + i for i in self._kept[nx:]]]] = 1
        self._flat_E, self._nx = self._E.reshape(-1), nx
        self._S, self._V = np.zeros(len(rows)), np.zeros((high, high))
        self._VE, self._Q = np.zeros((high, wide)), np.zeros((wide, wide))
        self._gains, self._rest = np.zeros((self._nu, wide)), np.zeros((high, high))
        self._flat_V, self._flat_gains = self._V.reshape(-1), self._gains.reshape(-1)
        self._times_E = _Product(self._V[:size], self._E, self._VE, lower=False)
        self._E_times = _Product(self._E, self._VE[:size], self._Q, lower=True)
        self._eliminate = _Product(
            self._Q[size : size + self._nu], self._gains, self._rest, lower=True
        )

    def factor(
        self,
        c: Array,
        V_next: Array,
        M: Array,
        is_curved: bool,
        curvature: Array,
        G: Array,
        bend: Array,
        W: Array,
        damping: Array,
        V: Array,
        gains: Array,
        per_pivot: Array,
    ) -> None:
        """Write V, the gains and the reciprocals of the pivots. Only lower triangles count."""
        size, Q, K, high = self._size, self._Q, self._gains, len(self._V)
        self._hessian(c, G, bend, W, damping, self._S)
        for e in range(len(self._to_E)):
            self._flat_E[self._to_E[e]] = M[self._nx + e]
        self._flat_V[:] = V_next
        for e in range(len(self._to_V)):
            self._V[self._to_V[e, 1], self._to_V[e, 2]] += self._S[self._to_V[e, 0]]
        for i in range(size):
            for j in range(i):
                self._V[j, i] = self._V[i, j]
        self._times_E.run()
        self._E_times.run()
        for e in range(len(self._to_Q)):
            Q[self._to_Q[e, 1], self._to_Q[e, 2]] += self._S[self._to_Q[e, 0]]
        if is_curved:
            for i in range(len(self._curved)):
                for j in range(i + 1):
                    Q[self._curved[i], self._curved[j]] += curvature[i, j]
        for u in range(self._nu - 1, -1, -1):
            per_pivot[u] = 1 / Q[size + u, size + u]
            factor = -per_pivot[u]
            for j in range(K.shape[1]):
                K[u, j] = Q[size + u, j] * factor
            for earlier in range(u):
                factor = Q[size + u, size + earlier]
                for j in range(K.shape[1]):
                    Q[size + earlier, j] += factor * K[u, j]
        self._eliminate.run()
        for i in range(size):
            for j in range(high):
                V[i * high + j] = Q[i, j] + self._rest[i, j]
        gains[:] = self._flat_gains

    def unpack_value(self, V: ca.SX) -> ca.SX:
        """Return V as a symmetric matrix, (n, n)."""
        whole = ca.SX(self._n, self._n)
        whole[self._kept, self._kept] = ca.triu2symm(ca.triu(V[: self._size, : self._size]))
        return whole

    def unpack_gains(self, gains: ca.SX) -> ca.SX:
        """Return the gains, (nu, n + nu): each du from dw and the inputs before it."""
        whole = ca.SX(self._nu, self._n + self._nu)
        for j in range(self._nu):
            places = [*self._kept, *range(self._n, self._n + j)]
            whole[j, places] = gains[: len(places), j].T
        return whole


class _Product:
    """out = aᵀ·b for fixed arrays. If `lower`, the tiles above the diagonal are left out."""

    def __init__(self, a: Array, b: Array, out: Array, *, lower: bool) -> None:
        vectors = out.shape[1] // LANES
        widths = [2] * (vectors // 2 - vectors % 2) + [min(vectors, 3)] * (vectors % 2)
        starts = np.cumsum([0, *widths[:-1]]).tolist()
        self._a, self._b, self._out = a, b, out
        self._strips = [
            (s * lower, s * LANES, _tile(w)) for s, w in zip(starts, widths, strict=True)
        ]

    def run(self) -> None:
        for top, left, tile in self._strips:
            self._strip(top, left, tile)

    def _strip(self, top: int, left: int, tile: "_Tile") -> None:
        a, b, out, right = self._a, self._b, self._out, left + tile.width
        sums = np.empty((LANES, tile.width))
        for block in range(top, len(out) // LANES):
            i = block * LANES
            tile.begin(a[0, i : i + LANES], b[0, left:right], sums)
            for k in range(1, len(a)):
                tile.add(a[k, i : i + LANES], b[k, left:right], sums, sums)
            tile.store(
                sums,
                out[i, left:right],
                out[i + 1, left:right],
                out[i + 2, left:right],
                out[i + 3, left:right],
            )


@dataclass(frozen=True)
class _Tile:
    """Kernels on `LANES` rows of `width` sums, few enough to stay in the vector registers."""

    width: int
    begin: InLanes
    add: InLanes
    store: InLanes


@cache
def _tile(vectors: int) -> _Tile:
    def outer(a: ca.SX, b: ca.SX) -> ca.SX:
        return ca.vec(b @ a.T)

    size = LANES * vectors
    return _Tile(
        size,
        InLanes(trace(outer, LANES, vectors), shared=1),
        InLanes(trace(lambda a, b, sums: sums + outer(a, b), LANES, vectors, size), shared=1),
        InLanes(trace(lambda sums: tuple(ca.vertsplit(sums, vectors)), size)),
    )


def _padded(size: int) -> int:
    return -(-size // LANES) * LANES


def factor_for(
    coefficients: Coefficients, hessian: Hessian, shapes: Shapes, integrator: Integrator
) -> UnrolledFactor | DenseFactor:
    """Return the factorisation that suits a stage, by the sizes of its coupled groups of (x, u)."""
    model, n = integrator.model, integrator.nx + integrator.nu
    S = np.array(
        ca.DM.ones(hessian(*(ca.SX.sym("term", shape) for shape in shapes)).sparsity()), bool
    )
    linked = np.eye(n, dtype=bool) | S.reshape(2, n, 2, n).any(axis=(0, 2))
    linked[: integrator.nx] |= np.array(ca.DM.ones(model), bool)[:, 1:]
    sizes = np.linalg.matrix_power(linked | linked.T, n).sum(axis=1)  # of each one's group
    kind = UnrolledFactor if (sizes**2).sum() <= max(MOST_UNROLLED, n**3 / 16) else DenseFactor
    return kind(coefficients, hessian, shapes, model, integrator.curved)
