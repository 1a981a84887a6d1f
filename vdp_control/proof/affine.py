"""Affine arithmetic as kernels, sound in spite of its own rounding.

A form is a quantity  c + Σ a[j]·ε[j] ± e  in unknown symbols ε[j] ∈ [-1, 1]. Forms that share
symbols keep their correlation. The first n symbols are the coordinates of a box. The next stand
for polynomials in them up to some order, such as ε[i]·ε[j] and 2·ε[i]² - 1, so that curvature is
carried along, and what an operation loses is of higher order in the size of the box. Each later
symbol is one such loss.

Rounding. Every operation adds to e `ROUNDING` times the summed magnitude of its terms, and `TINY`
for underflow. A float64 sum of k products, in any order, fused or not, is wrong by little more than
k·2⁻⁵³ of that magnitude, and k is at most `MAX_SYMBOLS`: a quarter of the allowance.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.proof.chebyshev import basis, products

ROUNDING = 2.0**-39
TINY = 1e-100
HUGE = 1e50
MAX_SYMBOLS = 4096
SHIFT = 3
LANES = 1 << SHIFT  # coefficients are handled in blocks, which the compiler vectorises
MASK = LANES - 1
PRIVATE = -1


class AffineForms:
    """A table of forms over a box of `n` dimensions. An operation's result is the row `out`.

    `order` is 2 or 3. The row `spare`, after the `rows` that are asked for, is scratch.
    """

    def __init__(self, n: int, rows: int, symbols: int, order: int = 2) -> None:
        self.n, self.order, self.products = n, order, products(n, order)
        self.reserved, self.factors = len(basis(n, order)), len(basis(n, order - 1))
        """How many symbols are polynomials, and how many of those are below the highest order."""
        self.term_blocks, self.factor_blocks = -(-self.reserved // LANES), -(-self.factors // LANES)
        self.spare, rows = rows, rows + 1
        self.c = np.zeros(rows)
        self.a = np.zeros((rows, (symbols // LANES + 1) | 1, LANES))  # an odd stride suits caches
        self.blocks = np.zeros(rows, np.int64)
        """How many blocks of `a` are in use. The coefficients beyond them are zero."""
        self.e = np.zeros(rows)
        self.symbol = np.zeros(rows, np.int64)
        """The symbol that `e` multiplies, or PRIVATE where it is too small to deserve one."""
        self.radius = np.zeros(rows)
        """Such that c - radius and c + radius, as computed, enclose the form."""
        self.count = np.zeros(1, np.int64)
        """How many symbols are in use."""

    def load(self, first: int, box: Array) -> None:
        """Forget all symbols, and let the n rows from `first` be the coordinates of box (n, 2)."""
        self.count[0] = self.reserved
        for i in range(self.n):
            out = first + i
            self.blocks[out] = 0
            self._add(out, i, (box[i, 1] - box[i, 0]) / 2)
            self._finish(out, (box[i, 0] + box[i, 1]) / 2, 0.0, abs(box[i, 0]) + abs(box[i, 1]))

    def combine(self, out: int, rows: Array, weights: Array, constant: float, e: float) -> None:
        """out = constant + Σ weights·rows ± e, where each number may have been rounded once."""
        c, magnitude, blocks = constant, abs(constant), 0
        for k in range(len(rows)):
            x = rows[k]
            c += weights[k] * self.c[x]
            magnitude += abs(weights[k]) * (abs(self.c[x]) + self.radius[x])
            blocks = max(blocks, self.blocks[x])
        for block in range(min(blocks, self.a.shape[1])):
            total = np.zeros(LANES)
            for k in range(len(rows)):
                x = rows[k]
                if block < self.blocks[x]:
                    _accumulate(total, self.a[x, block], weights[k])
            self.a[out, block] = total
        self.blocks[out] = blocks
        for k in range(len(rows)):
            e += self._inherit(out, rows[k], weights[k])
        self._finish(out, c, e, magnitude)

    def linear(self, out: int, x: int, c: float, alpha: float, e: float) -> None:
        """out = c + alpha·(x - c[x]) ± e."""
        self.blocks[out] = 0
        e += self._add_deviation(out, x, alpha)
        self._finish(out, c, e, abs(c) + abs(alpha) * self.radius[x])
        self._name_error(out)

    def bilinear(
        self, out: int, x: int, y: int, c: float, alpha: float, beta: float, gamma: float, e: float
    ) -> None:
        """out = c + alpha·dx + beta·dy + gamma·dx·dy ± e, with dx = x - c[x] and dy = y - c[y]."""
        rx, ry = self.radius[x], self.radius[y]
        magnitude = abs(c) + abs(alpha) * rx + abs(beta) * ry + abs(gamma) * rx * ry
        self.blocks[out] = 0
        e += self._add_deviation(out, x, alpha) + self._add_deviation(out, y, beta)
        self._widen(out, self.reserved)
        ax, ay = np.empty(self.factor_blocks * LANES), np.empty(self.factor_blocks * LANES)
        self._read_factors(x, ax)
        self._read_factors(y, ay)
        terms = np.zeros(self.term_blocks * LANES + 1)
        linear_x, linear_y, curved_x, curved_y = 0.0, 0.0, 0.0, 0.0
        for i in range(self.n):
            linear_x += abs(ax[i])
            linear_y += abs(ay[i])
        for i in range(self.n, self.factors):
            curved_x += abs(ax[i])
            curved_y += abs(ay[i])
        for first, second, result, weight in self.products:
            terms[result] += weight * ax[first] * ay[second]
        c += gamma * terms[self.reserved]
        terms[self.reserved] = 0.0
        for block in range(self.term_blocks):
            _accumulate(self.a[out, block], terms[block * LANES : (block + 1) * LANES], gamma)
        kept = linear_x * (linear_y + curved_y) + curved_x * linear_y
        self._finish(out, c, e + abs(gamma) * (rx * ry - kept), magnitude)
        self._name_error(out)

    def cubic(self, out: int, x: int, k0: float, k1: float, k2: float, k3: float, e: float) -> None:
        """out = k0 + k1·dx + k2·dx² + k3·dx³ ± e, with dx = x - c[x]."""
        self.bilinear(self.spare, x, x, 0.0, 0.0, 0.0, 1.0, 0.0)
        self.count[0] -= 1  # the square's error is used once, and needs no symbol
        self.symbol[self.spare], mean = PRIVATE, self.c[self.spare]
        e += ROUNDING * (abs(k2) + abs(k3) * self.radius[x]) * abs(mean)
        self.bilinear(out, x, self.spare, k0 + k2 * mean, k1 + k3 * mean, k2, k3, e)

    def product(self, out: int, x: int, y: int) -> None:
        """out = x·y."""
        self.bilinear(out, x, y, self.c[x] * self.c[y], self.c[y], self.c[x], 1.0, 0.0)

    def condense(self, first: int, rows: Array, kept: int, errors: Array) -> None:
        """Copy rows to those from `first`, ± errors, merging all symbols from `kept` on.

        Each copy gets one new symbol. No other row that uses a merged symbol may be read again.
        """
        self.count[0] = kept
        for k in range(len(rows)):
            out, x = first + k, rows[k]
            self.blocks[out] = 0
            e = errors[k] + self._add_deviation(out, x, 1.0)
            for j in range(kept, self.blocks[out] * LANES):
                e += abs(self.a[out, j >> SHIFT, j & MASK])
                self.a[out, j >> SHIFT, j & MASK] = 0.0
            self.blocks[out] = min(self.blocks[out], (kept + LANES - 1) // LANES)
            self._finish(out, self.c[x], e, 0.0)
            self._name_error(out)

    def copy(self, out: int, x: int) -> None:
        """out = x."""
        for block in range(self.blocks[x]):
            self.a[out, block] = self.a[x, block]
        self.c[out], self.e[out], self.radius[out] = self.c[x], self.e[x], self.radius[x]
        self.blocks[out], self.symbol[out] = self.blocks[x], self.symbol[x]

    def coefficient(self, x: int, symbol: int) -> float:
        """Return what a symbol is multiplied by in row x."""
        if symbol == self.symbol[x]:
            return float(self.e[x])
        used = symbol < self.blocks[x] * LANES
        return float(self.a[x, symbol >> SHIFT, symbol & MASK]) if used else 0.0

    def within(self, x: int, low: float, high: float) -> bool:
        """Whether every value of x lies in [low, high]."""
        return bool(low <= self.c[x] - self.radius[x] and self.c[x] + self.radius[x] <= high)

    def _read_factors(self, x: int, factors: Array) -> None:
        for block in range(self.factor_blocks):
            if block < self.blocks[x]:
                factors[block * LANES : (block + 1) * LANES] = self.a[x, block]
            else:
                factors[block * LANES : (block + 1) * LANES] = 0.0

    def _widen(self, out: int, symbols: int) -> None:
        for block in range(self.blocks[out], (symbols + MASK) >> SHIFT):
            self.a[out, block] = 0.0
            self.blocks[out] = block + 1

    def _add(self, out: int, symbol: int, amount: float) -> None:
        self._widen(out, symbol + 1)
        self.a[out, symbol >> SHIFT, symbol & MASK] += amount

    def _inherit(self, out: int, x: int, weight: float) -> float:
        """Add weight times the error of x to out. Return the part that has no symbol."""
        if self.symbol[x] == PRIVATE:
            return float(abs(weight) * self.e[x])
        self._add(out, self.symbol[x], weight * self.e[x])
        return 0.0

    def _add_deviation(self, out: int, x: int, weight: float) -> float:
        """Add weight·(x - c[x]) to out. Return the part that has no symbol."""
        if weight == 0:
            self._widen(out, self.n)
            return 0.0
        self._widen(out, self.blocks[x] * LANES)
        for block in range(self.blocks[x]):
            _accumulate(self.a[out, block], self.a[x, block], weight)
        return self._inherit(out, x, weight)

    def _finish(self, out: int, c: float, e: float, magnitude: float) -> None:
        self._widen(out, self.n)
        lanes = np.zeros(LANES)
        for block in range(self.blocks[out]):
            part = self.a[out, block]
            for j in range(LANES):
                lanes[j] += abs(part[j])
        e += ROUNDING * (e + magnitude) + TINY
        for j in range(LANES // 2):
            lanes[j] += lanes[j + LANES // 2]
        radius = e
        for j in range(LANES // 2):
            radius += lanes[j]
        self.c[out], self.e[out], self.symbol[out] = c, e, PRIVATE
        self.radius[out] = radius + ROUNDING * (radius + abs(c))

    def _name_error(self, out: int) -> None:
        self.symbol[out] = self.count[0]
        self.count[0] += 1


def _accumulate(total: Array, block: Array, weight: float) -> None:
    """total += weight·block. All is read before any is written, so that it can be vectorised."""
    result = np.empty(LANES)
    for j in range(LANES):
        result[j] = total[j] + weight * block[j]
    total[:] = result
