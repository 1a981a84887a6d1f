"""Affine arithmetic as kernels, sound in spite of its own rounding.

A form is a quantity  c + Σ a[j]·ε[j] ± e  in unknown symbols ε[j] ∈ [-1, 1]. AffineForms that share
symbols keep their correlation. The first n symbols are the coordinates of a box. The next stand
for their products, ε[i]·ε[j] and 2·ε[i]² - 1, so that curvature is carried along, and what an
operation loses is of third order in the size of the box. Each later symbol is one such loss.

Rounding. Every operation adds to e `ROUNDING` times the summed magnitude of its terms, and `TINY`
for underflow. A float64 sum of k products, in any order, fused or not, is wrong by little more than
k·2⁻⁵³ of that magnitude, and k is at most `MAX_SYMBOLS`: a quarter of the allowance.
"""

import numpy as np

from vdp_control.arrays import Array

ROUNDING = 2.0**-39
TINY = 1e-100
HUGE = 1e50
MAX_SYMBOLS = 4096
SHIFT = 3
LANES = 1 << SHIFT  # coefficients are handled in blocks, which the compiler vectorises
MASK = LANES - 1
PRIVATE = -1


class AffineForms:
    """A table of forms over a box of `n` dimensions. An operation's result is the row `out`."""

    def __init__(self, n: int, rows: int, symbols: int) -> None:
        self.n = n
        self.reserved = n + n * (n + 1) // 2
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

    def combine(self, out: int, rows: Array, weights: Array, constant: float) -> None:
        """out = constant + Σ weights·rows, where each number may have been rounded once."""
        c, e, magnitude, blocks = constant, 0.0, abs(constant), 0
        for k in range(len(rows)):
            c += weights[k] * self.c[rows[k]]
            magnitude += abs(weights[k]) * (abs(self.c[rows[k]]) + self.radius[rows[k]])
            blocks = max(blocks, self.blocks[rows[k]])
        for block in range(blocks):
            total = np.zeros(LANES)
            for k in range(len(rows)):
                if block < self.blocks[rows[k]]:
                    for j in range(LANES):
                        total[j] += weights[k] * self.a[rows[k], block, j]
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
        ax, ay = self.a[x, 0], self.a[y, 0]
        linear_x, linear_y, pair = 0.0, 0.0, self.n
        for i in range(self.n):
            linear_x += abs(ax[i])
            linear_y += abs(ay[i])
            half_square = gamma * ax[i] * ay[i] / 2
            c += half_square
            self.a[out, pair // LANES, pair % LANES] += half_square
            pair += 1
            for j in range(i):
                self.a[out, pair // LANES, pair % LANES] += gamma * (ax[i] * ay[j] + ax[j] * ay[i])
                pair += 1
        self._finish(out, c, e + abs(gamma) * (rx * ry - linear_x * linear_y), magnitude)
        self._name_error(out)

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

    def within(self, x: int, low: float, high: float) -> bool:
        """Whether every value of x lies in [low, high]."""
        return bool(low <= self.c[x] - self.radius[x] and self.c[x] + self.radius[x] <= high)

    def _widen(self, out: int, symbols: int) -> None:
        while self.blocks[out] * LANES < symbols:
            self.a[out, self.blocks[out]] = 0.0
            self.blocks[out] += 1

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
            scaled = np.empty(LANES)
            for j in range(LANES):
                scaled[j] = self.a[out, block, j] + weight * self.a[x, block, j]
            self.a[out, block] = scaled
        return self._inherit(out, x, weight)

    def _finish(self, out: int, c: float, e: float, magnitude: float) -> None:
        self._widen(out, self.n)
        lanes = np.zeros(LANES)
        for block in range(self.blocks[out]):
            for j in range(LANES):
                lanes[j] += abs(self.a[out, block, j])
        e += ROUNDING * (e + magnitude) + TINY
        radius = e
        for j in range(LANES):
            radius += lanes[j]
        self.c[out], self.e[out], self.symbol[out] = c, e, PRIVATE
        self.radius[out] = radius + ROUNDING * (radius + abs(c))

    def _name_error(self, out: int) -> None:
        self.symbol[out] = self.count[0]
        self.count[0] += 1
