"""Writing a Network as an ONNX graph, with its features, scaling and clipping inside."""

from typing import Any

import numpy as np
import onnx

from vdp_control.arrays import Array
from vdp_control.network.clipping import inner_limits
from vdp_control.network.features import Features
from vdp_control.network.network import Network, Rest
from vdp_control.network.operations import Graph
from vdp_control.network.projection import project
from vdp_control.network.tensors import Tensor, joined, row_of
from vdp_control.network.translation import FEATURES, translate
from vdp_control.problem.limits import clip_command
from vdp_control.problem.problem import Problem
from vdp_control.reading.formulas import FUNCTIONS, Functions, evaluate


def build_graph(problem: Problem, network: Network) -> onnx.GraphProto:
    """Return the graph from `input` [batch, nz] to `command` [batch, nu]."""
    features = network.features
    z = Tensor.input(problem.nz, features.dtype if features else np.float32)
    seen = features(z).named(FEATURES) if features else z
    z_offset = seen.constant(np.reshape(network.z_offset, (1, -1)), "z_offset")
    z_scale = seen.constant(network.z_scale, "z_scale")
    u_scale = seen.constant(network.u_scale, "u_scale")
    layers = [
        (seen.constant(weights, f"weights_{i}"), seen.constant(bias, f"bias_{i}"))
        for i, (weights, bias) in enumerate(zip(network.weights, network.biases, strict=True))
    ]

    def g(point: Tensor) -> Tensor:
        hidden: Tensor = (point - z_offset) / z_scale
        for layer in layers[:-1]:
            hidden = hidden.apply("Gemm", *layer).apply(network.activation.capitalize())
        return hidden.apply("Gemm", *layers[-1])

    if network.rest is None:
        y = g(seen) * u_scale + seen.constant(network.u_offset, "u_offset")
    else:
        z_rest = _resting_point(problem, network.rest, z)
        at_rest = features(z_rest) if features else z_rest
        y = (g(seen) - g(at_rest)) * u_scale + _u_prev(problem, z_rest)
    u = _clip(problem, y, z)
    if network.projection is not None:
        u = _project(problem, network.projection, u, z)
    return u.as_output(problem.nu)


def input_graph(features: Features, rest: Rest | None) -> Graph:
    """Return the graph from z to its features and, given `rest`, those at rest and u_rest."""
    problem, size = features.problem, len(features.names)
    z = Tensor.input(problem.nz, features.dtype)
    parts = [features(z)]
    if rest is not None:
        z_rest = _resting_point(problem, rest, z)
        parts += [features(z_rest), _u_prev(problem, z_rest)]
        size = 2 * size + problem.nu
    return translate(joined(parts).as_output(size), problem.nz, size)


def _u_prev(problem: Problem, z: Tensor) -> Tensor:
    return z.columns(np.r_[problem.layout.u_prev.span]).single()


def _clip(problem: Problem, y: Tensor, z: Tensor) -> Tensor:
    bounds = inner_limits(problem, np.float32)
    low, high = (y.constant(*pair) for pair in zip(bounds, ("u_low", "u_high"), strict=True))
    rated = np.isfinite(problem.u_max_change)
    if not rated.any():
        return y.larger(low).smaller(high)
    # No constant may be infinite, so an input with no rate may move from 0 to either limit.
    u_prev = _u_prev(problem, z) * rated
    change = y.constant(np.where(rated, problem.u_max_change, np.abs(bounds).max(axis=0)))
    clipped: Tensor = clip_command(y, u_prev, change, low, high, Tensor.smaller, Tensor.larger)
    return clipped


def _project(problem: Problem, distances: Array, u: Tensor, z: Tensor) -> Tensor:
    def columns(tensor: Tensor, indices: Array) -> list[Tensor]:
        return [tensor.columns([i]).single() for i in indices.tolist()]

    layout, inputs = problem.layout, np.arange(problem.nu)
    x, signals = (
        columns(z, block.now(np.arange(problem.nz))) for block in (layout.x, layout.signals)
    )
    least, most = (columns(_clip(problem, 0 * u + end, z), inputs) for end in problem.u_limits.T)
    return joined(
        project(problem, distances, x, signals, columns(u, inputs), (least, most), u.functions)
    )


def _resting_point(problem: Problem, rest: Rest, z: Tensor) -> Tensor:
    """Return z at rest, with each preview held."""
    layout = problem.layout
    now = [z.columns([i]) for i in layout.exogenous[0].tolist()]
    states = [z.columns([i]) for i in np.r_[layout.x.span].tolist()]
    entries: list[Any] = resting_entries(problem, rest, states, now, z.functions)
    told = np.arange(problem.nz)  # where each entry of z is among the entries
    told[layout.told] = problem.nx + layout.source[1]
    told[layout.u_prev.span] = problem.nx + len(now) + np.arange(problem.nu)
    row = row_of(entries, (now or states)[0])
    return row if (told == np.arange(problem.nz)).all() else row.columns(told)


def resting_entries(
    problem: Problem, rest: Rest, x: Any, exogenous: Any, functions: Functions = FUNCTIONS
) -> list[Any]:
    """Return x, the references and signals, and u at rest, given those now, in any number type.

    The reference of an output is that output's value there.
    """
    references, signals = list(exogenous[: problem.nr]), list(exogenous[problem.nr :])
    names = {**problem.parameters, **dict(zip(problem.states, x, strict=True))}
    names |= dict(zip([*problem.references, *problem.signals], exogenous, strict=True))
    x_rest, u_rest = (
        [evaluate(rest[name], names, functions) for name in group]
        for group in (problem.states, problem.inputs)
    )
    if (problem.r_index >= problem.nx).any():
        y = problem.values(x_rest, u_rest, functions, signals=signals)
        references = [
            y[name] if name in problem.outputs else reference
            for name, reference in zip(problem.references, references, strict=True)
        ]
    return [*x_rest, *references, *signals, *u_rest]
