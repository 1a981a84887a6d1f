"""How a perceptron's scaled inputs and outputs stand to a problem's physical ones."""

from dataclasses import dataclass

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.loss import Examples
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.rest import Rest, resting_points
from vdp_control.network.network import Network
from vdp_control.problem.limits import clip_command
from vdp_control.problem.problem import Problem
from vdp_control.proof.observed import outputs_of_steps

ON_LIMIT = 1e-6
"""A label within this share of its input's span from a limit is on that limit."""
LEAST_SCALE = 0.02
"""A quantity that hardly moves in the samples is scaled by this share of its range."""


@dataclass(frozen=True)
class Scaling:
    """Everything of a `Network` but its layers. `read` lists the entries of z that it reads."""

    problem: Problem
    read: Array
    z_offset: Array
    z_scale: Array
    u_offset: Array
    u_scale: Array
    rest: Rest | None
    keeps_limits: bool = False

    @classmethod
    def fitted(
        cls, problem: Problem, z: Array, u: Array, rest: Rest | None, mpc: bool
    ) -> "Scaling":
        """Scale samples to unit variance. An `mpc` reads u_prev only for a move's cost or rate."""
        layout, read = problem.layout, np.ones(problem.nz, bool)
        read[np.setdiff1d(layout.told, layout.exogenous)] = False  # unused rows of a preview
        if mpc:
            read[layout.u_prev.span] = (problem.w_move > 0) | np.isfinite(problem.u_max_change)
        least = LEAST_SCALE * np.ptp(layout.box, axis=1)
        z_scale = np.maximum(z.std(axis=0), least)
        u_scale = np.maximum(u.std(axis=0), layout.u_prev.of(least))
        moments = z.mean(axis=0), z_scale, u.mean(axis=0), u_scale
        limited = mpc and bool(np.isfinite(problem.y_limits).any())
        return cls(problem, np.flatnonzero(read), *moments, rest, limited)

    def examples(self, z: Array, u: Array, weight: Array) -> Examples:
        """Scale the samples z (n, nz) and u (n, nu), with their `weight`, (n,)."""
        s, s_rest, base = self.inputs(z)
        least, most = self.bounds(z)
        near = ON_LIMIT * np.ptp(self.problem.u_limits, axis=1)
        target = (u - base) / self.u_scale
        low = np.where(u <= least + near, -np.inf, target)
        high = np.where(u >= most - near, np.inf, target)
        arrays = [s, s_rest, low.T, high.T, weight]
        if self.keeps_limits:
            arrays += self._nearest_limits(z, u)
        return Examples(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def commands(self, net: Perceptron, theta: Array, z: Array) -> Array:
        """Return the clipped commands, (n, nu), that the model file would give for `z`."""
        layers, (s, s_rest, base) = net.layers(theta.astype(np.float32)), self.inputs(z)
        y = net.forward(layers, s)[1]
        if self.rest is not None:
            y -= net.forward(layers, s_rest)[1]
        return np.asarray(np.clip(base + self.u_scale * y.T, *self.bounds(z)))

    def network(self, net: Perceptron, theta: Array) -> Network:
        layers = net.layers(theta)
        first = np.zeros((self.problem.nz, len(layers[0])))
        first[self.read] = layers[0][:, :-1].T
        return Network(
            weights=[first, *(W[:, :-1].T for W in layers[1:])],
            biases=[W[:, -1] for W in layers],
            activation=net.activation,
            z_offset=self.z_offset,
            z_scale=self.z_scale,
            u_offset=self.u_offset,
            u_scale=self.u_scale,
            rest=self.rest,
        )

    def inputs(self, z: Array) -> tuple[Array, Array, Array]:
        """Return the perceptron's inputs at z and at rest, and what its output is added to."""
        if self.rest is None:
            return self._scaled(z), np.empty((0, len(z))), self.u_offset
        z_rest = resting_points(self.problem, self.rest, self.problem.layout.ref.now(z))
        return self._scaled(z), self._scaled(z_rest), self.problem.layout.u_prev.of(z_rest)

    def _nearest_limits(self, z: Array, u: Array) -> list[Array]:
        """Return `normal` and `margin`: the errors that use up half the way to a hard limit."""
        problem, layout, step = self.problem, self.problem.layout, 1e-4
        x, s, (low, high) = layout.x.of(z), layout.signals.now(z), problem.y_limits.T
        s_next = z[:, layout.exogenous[min(layout.lookahead, 1), problem.nr :]]
        after, *moved = (
            outputs_of_steps(problem, x, command, s, problem.advance(x, command, s), s_next)
            for command in [u, *(u + change for change in step * np.diag(self.u_scale))]
        )
        outward = np.where(high - after < after - low, 1, -1)
        slopes = np.nan_to_num((np.array(moved) - after) / step * outward, posinf=0, neginf=0).T
        lengths = np.linalg.norm(slopes, axis=2) + 1e-30  # (ny, n)
        margin = np.fmax(np.minimum(high - after, after - low).T, 0) / 2 / lengths
        count = min(problem.nu, np.isfinite(problem.y_limits).any(axis=1).sum())
        nearest = np.argsort(margin, axis=0)[:count], np.arange(len(z))
        normal = (slopes / lengths[..., None])[nearest].swapaxes(1, 2)
        return [normal, margin[nearest].clip(max=1e6)]

    def _scaled(self, z: Array) -> Array:
        s = np.ones((len(self.read) + 1, len(z)), np.float32)
        s[:-1] = ((z - self.z_offset) / self.z_scale)[:, self.read].T
        return s

    def bounds(self, z: Array) -> tuple[Array, Array]:
        """Return the least and the largest command that the rates and limits allow at each z."""
        u_prev, change = self.problem.layout.u_prev.of(z), self.problem.u_max_change
        low, high = self.problem.u_limits.T
        least, most = (
            clip_command(u, u_prev, change, low, high, np.minimum, np.maximum) for u in (low, high)
        )
        return least, most
