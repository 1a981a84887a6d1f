"""How a perceptron's scaled inputs and outputs stand to a problem's physical ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.loss import Examples
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.sampling import MARGIN
from vdp_control.network.features import Features
from vdp_control.network.network import Network, Rest
from vdp_control.network.operations import Graph
from vdp_control.network.writing import input_graph
from vdp_control.problem.limits import clip_command
from vdp_control.problem.problem import Problem
from vdp_control.proof.observed import outputs_of_steps
from vdp_control.scoring.draws import uniform_points

ON_LIMIT = 1e-6
"""A label within this share of its input's span from a limit is on that limit."""
BOXED = 50_000
"""The features' box is taken from at most this many samples."""
LEAST_SCALE = 0.02
"""A quantity that hardly moves in the samples is scaled by this share of its range."""


@dataclass(frozen=True)
class Scaling:
    """Everything of a `Network` but its layers."""

    features: Features
    z_offset: Array
    z_scale: Array
    u_offset: Array
    u_scale: Array
    rest: Rest | None
    keeps_limits: bool = False
    projection: Array | None = None

    @classmethod
    def fitted(
        cls, features: Features, z: Array, u: Array, rest: Rest | None, mpc: bool
    ) -> "Scaling":
        """Scale samples to unit variance. Only labels from the `mpc` are known to keep limits."""
        problem, graph = features.problem, input_graph(features, None)
        seen, anywhere = graph(z), graph(uniform_points(problem, 1000, np.random.default_rng(0)))
        z_scale = np.maximum(seen.std(axis=0), LEAST_SCALE * np.ptp(anywhere, axis=0))
        u_scale = np.maximum(u.std(axis=0), LEAST_SCALE * np.ptp(problem.u_limits, axis=1))
        moments = seen.mean(axis=0), np.where(z_scale > 0, z_scale, 1), u.mean(axis=0), u_scale
        return cls(features, *moments, rest, mpc and bool(np.isfinite(problem.y_limits).any()))

    @property
    def problem(self) -> Problem:
        return self.features.problem

    @property
    def size(self) -> int:
        """The number of the perceptron's inputs."""
        return len(self.z_offset)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of the perceptron's inputs and outputs."""
        return self.size, self.problem.nu

    @cached_property
    def _graph(self) -> Graph:
        return input_graph(self.features, self.rest)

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

    def network(self, net: Perceptron, theta: Array, trained_on: Array) -> Network:
        layers = net.layers(theta)
        return Network(
            weights=[W[:, :-1].T for W in layers],
            biases=[W[:, -1] for W in layers],
            activation=net.activation,
            z_offset=self.z_offset,
            z_scale=self.z_scale,
            u_offset=self.u_offset,
            u_scale=self.u_scale,
            rest=self.rest,
            features=self.features,
            trained_on=trained_on,
            projection=self.projection,
        )

    def inputs(self, z: Array) -> tuple[Array, Array, Array]:
        """Return the perceptron's inputs at z and at rest, and what its output is added to."""
        now, at_rest, u_rest = np.hsplit(self._graph(z), [self.size, 2 * self.size])
        if self.rest is None:
            return self._scaled(now), np.empty((0, len(z))), self.u_offset
        return self._scaled(now), self._scaled(at_rest), u_rest

    def symbolic_inputs(self, z: ca.SX) -> tuple[ca.SX, Any]:
        """Return the same for a CasADi column, with the inputs at rest below the others."""
        values, passes = self._graph.symbolic(z), 1 + (self.rest is not None)
        offset, scale = (ca.SX(np.tile(a, passes)) for a in (self.z_offset, self.z_scale))
        base = ca.SX(self.u_offset) if self.rest is None else values[2 * self.size :]
        return (values[: passes * self.size] - offset) / scale, base

    @property
    def typical_change(self) -> Array:
        """The unit in which each state and previous command is measured, (nx + nu,)."""
        return np.concatenate([np.ptp(self.problem.x_range, axis=1) / 2, self.u_scale])

    def feature_box(self, z: Array, region: Array) -> Array:
        """Return the box, (features, 2), in which a network trained on z (n, nz) is trusted.

        A feature that is an entry of z has that entry's side of the `region`, (nz, 2).
        """
        z = z[:: len(z) // BOXED + 1]
        seen, names = self._graph(z)[:, : self.size], self.problem.z_names
        box = np.column_stack([seen.min(axis=0), seen.max(axis=0)])
        box += MARGIN * np.maximum(np.diff(box), self.z_scale[:, None]) * [-1, 1]
        for k, name in enumerate(self.features.names):
            if name in names and np.allclose(seen[:, k], z[:, names.index(name)]):
                box[k] = region[names.index(name)]
        return np.asarray(box)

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

    def _scaled(self, features: Array) -> Array:
        s = np.ones((self.size + 1, len(features)), np.float32)
        s[:-1] = ((features - self.z_offset) / self.z_scale).T
        return s

    def bounds(self, z: Array) -> tuple[Array, Array]:
        """Return the least and the largest command that the rates and limits allow at each z."""
        u_prev, change = self.problem.layout.u_prev.of(z), self.problem.u_max_change
        low, high = self.problem.u_limits.T
        least, most = (
            clip_command(u, u_prev, change, low, high, np.minimum, np.maximum) for u in (low, high)
        )
        return least, most
