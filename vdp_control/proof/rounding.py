"""How far a back end's command can be from the exact value of the graph.

A worst-case error analysis over a box of inputs. It holds for any back end that rounds
the inputs and each + - × ÷ to float32 or better, sums a layer in any order, fused or not, may
divide by multiplying with a reciprocal, and whose functions are as accurate as stated here.

Errors are carried forward by their size. Each rounding is also weighed by the command's derivative
with respect to it, which keeps the signs that cancel between layers. The smaller bound is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from vdp_control.arrays import Array
from vdp_control.network.layers import TANH_ERROR
from vdp_control.network.operations import ELEMENTWISE, Graph, Operation
from vdp_control.proof.tape import OutOfScope

UNIT = 1.01 * 2.0**-24
"""Float32's unit roundoff. The 1% covers second-order terms, and this module's own rounding."""
UNDERFLOW = 1e-30
FUNCTION_ERROR = 2.0**-19
"""A float32 function f other than tanh errs by at most this times 1 + |f(x)| + |x·f'(x)|."""
_VALUES = 2**21  # held at once. The box is cut up, as saturated units pass on less error

# |f'|. On any interval it is largest, and f is extreme, at an end or at the point nearest zero.
_SLOPES: dict[str, Callable[[Array], Array]] = {
    "tanh": lambda x: 1 / np.cosh(x) ** 2,
    "atan": lambda x: 1 / (1 + x**2),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "log": np.reciprocal,
    "tan": lambda x: np.where(abs(x) < 1.57, 1 / np.cos(x) ** 2, np.inf),
    "exp": np.exp,
    **dict.fromkeys(["sinh", "cosh"], np.cosh),
    **dict.fromkeys(["asin", "acos"], lambda x: 1 / np.sqrt(1 - x**2)),
    **dict.fromkeys(["sin", "cos", "relu", "abs", "neg"], np.ones_like),
}


@dataclass(frozen=True)
class Rounded:
    """A vector whose exact and computed values lie in [low, high], and at most `error` apart.

    While the graph is walked, each array has a row for each part of the box.
    """

    low: Array
    high: Array
    error: Array

    @property
    def size(self) -> Array:
        """The largest magnitude."""
        return np.maximum(-self.low, self.high)

    @property
    def landmarks(self) -> Array:
        """The two ends and the point nearest zero, stacked."""
        return np.array([self.low, self.high, np.clip(0, self.low, self.high)])

    def plus(self, rounding: Array | float) -> "Rounded":
        """Allow for one more error."""
        extra = rounding + UNDERFLOW
        return Rounded(self.low - extra, self.high + extra, self.error + extra)


def command_bounds(
    graph: Graph, box: Array, frame: Array | None = None, cut: Array | None = None
) -> Rounded:
    """Bound the command (nu,), and its rounding error, at z = frame @ p for every p in box (nz, 2).

    By default z = p. The box is cut into parts along the axes `cut`: by default, all.
    """
    frame = np.eye(len(box)) if frame is None else frame
    counts, cut = np.ones(len(box), int), np.arange(len(box)) if cut is None else cut
    counts[cut] = max((_VALUES / sum(op.size for op in graph.operations)) ** (1 / len(cut)), 1)
    radii = np.ptp(box, axis=1) / (2 * counts)
    steps = np.indices(counts.tolist()).reshape(len(box), -1).T
    with np.errstate(all="ignore"):
        values = _forward(graph, (box[:, 0] + (2 * steps + 1) * radii) @ frame.T, (frame * radii).T)
        u = values[graph.output]
        weighed = np.array([_backward(graph, values, i) for i in range(u.error.shape[1])]).T
    return Rounded(u.low.min(axis=0), u.high.max(axis=0), np.fmin(u.error, weighed).max(axis=0))


def _forward(graph: Graph, centres: Array, sides: Array) -> list[Rounded]:
    """Bound every operation on each part: centres (parts, nz) ± each row of sides (nz, nz)."""
    # What is affine in z has an exact range. Intervals would forget that a state follows its
    # reference. The allowance in `UNIT` covers the float64 rounding of these two.
    middles = graph.values(centres)
    probes = graph.values(centres[0] + np.vstack([0 * centres[0], sides]))
    reach = abs(sides).sum(axis=0)
    z = Rounded(centres - reach, centres + reach, np.zeros(centres.shape))
    values, degrees = [z.plus(UNIT * z.size)], [1]
    for op, middle, probe in zip(graph.operations[1:], middles[1:], probes[1:], strict=True):
        value = _bound(op, [values[i] for i in op.args], len(centres), _fused_terms(graph, op))
        if not (value.size + value.error < np.finfo(np.float32).max).all():
            raise OutOfScope(f"the graph's {op.kind} may not be finite in the region")
        degrees.append(_degree(op.kind, [degrees[i] for i in op.args]))
        if degrees[-1] == 1 and op.kind in ("add", "sub", "dense"):
            reach = abs(probe[1:] - probe[0]).sum(axis=0) + value.error
            low, high = np.fmax(value.low, middle - reach), np.fmin(value.high, middle + reach)
            value = Rounded(low, high, value.error)
        values.append(value)
    return values


def _degree(kind: str, degrees: list[int]) -> int:
    """Return 0 for a constant, 1 for an affine function of z, and more for anything else."""
    if not any(degrees):
        return 0
    if kind in ("gather", "concat", "dense", "add", "sub", "neg"):
        return max(degrees)
    return min(sum(degrees), 2) if kind == "mul" or (kind == "div" and not degrees[1]) else 2


def _fused_terms(graph: Graph, op: Operation) -> int:
    """Count the terms of a layer into which a runtime may fuse this addition, as the first."""
    layers = [graph.operations[i] for i in op.args if graph.operations[i].kind == "dense"]
    return max((len(layer.data) for layer in layers if op.kind == "add"), default=0)


def _backward(graph: Graph, values: list[Rounded], command: int) -> Array:
    """Bound one command's error on each part, (parts,), as the sum of derivative times rounding."""
    parts, size = values[graph.output].error.shape
    seed = np.zeros((2, parts, size))
    seed[0, :, command] = 1.0
    derivatives, total = {graph.output: seed}, np.zeros(parts)  # each is (middle, radius)
    for index in range(graph.output, -1, -1):
        if (derivative := derivatives.pop(index, None)) is None:
            continue
        op, error = graph.operations[index], values[index].error
        args = [values[i] for i in op.args]
        if error.any() and (passed := _pull_back(op, args, derivative)):
            exact = [replace(a, error=np.zeros(a.error.shape)) for a in args]
            error = _bound(op, exact, parts, _fused_terms(graph, op)).error
            for i, share in zip(op.args, passed, strict=True):
                derivatives[i] = derivatives.get(i, 0) + share
        total += (abs(derivative).sum(axis=0) * error).sum(axis=1)
    return total


def _pull_back(op: Operation, args: list[Rounded], derivative: Array) -> list[Array]:
    """Turn a derivative by a result into one by each argument. Return none for other operations.

    By the mean value theorem, each slope may be taken anywhere between exact and computed values.
    """

    def scaled(low: Array | float, high: Array | float) -> Array:
        middle, radius = derivative
        slope, spread = np.add(low, high) / 2, abs(np.subtract(high, low)) / 2
        return np.array([middle * slope, radius * (abs(slope) + spread) + abs(middle) * spread])

    match op.kind, args:
        case "gather", [a]:
            picks = np.zeros((a.error.shape[1], *derivative.shape[1::-1]))
            np.add.at(picks, op.data, derivative.T)
            return [picks.T]
        case "concat", _:
            return np.split(derivative, np.cumsum([a.error.shape[1] for a in args[:-1]]), axis=2)
        case "dense", _:
            weights = op.data.T.astype(float)
            return [np.array([derivative[0] @ weights, derivative[1] @ abs(weights)]), derivative]
        case "add" | "sub", _:
            return [derivative, derivative if op.kind == "add" else scaled(-1.0, -1.0)]
        case "mul", [a, b]:
            return [scaled(b.low, b.high), scaled(a.low, a.high)]
        case "div", [_, b] if not b.error.any():
            return [scaled(1 / b.low, 1 / b.high), 0 * derivative]
        case "min" | "max", [a, b]:
            above, below = 1.0 * (a.low > b.high), 1.0 * (a.high < b.low)
            first, second = (above, below) if op.kind == "max" else (below, above)
            return [scaled(first, 1 - second), scaled(second, 1 - first)]
        case "relu", [a]:
            return [scaled(1.0 * (a.low >= 0), 1.0 * (a.high > 0))]
        case "tanh", [a]:
            slopes = _SLOPES["tanh"](a.landmarks)
            return [scaled(slopes.min(axis=0), slopes.max(axis=0))]
    return []


def _bound(op: Operation, args: list[Rounded], parts: int, fused_terms: int) -> Rounded:
    match op.kind, args:
        case "constant", []:
            value = np.broadcast_to(op.data.astype(float), (parts, op.size))
            error = abs(value - value.astype(np.float32))  # one in float64 may be rounded
            return Rounded(value - error, value + error, error)
        case "gather", [a]:
            return Rounded(a.low[:, op.data], a.high[:, op.data], a.error[:, op.data])
        case "concat", _:
            return Rounded(*np.dstack([[a.low, a.high, a.error] for a in args]))
        case "dense", [a, b]:
            up, down = np.maximum(op.data, 0).astype(float), np.minimum(op.data, 0).astype(float)
            low, high = a.low @ up + a.high @ down + b.low, a.high @ up + a.low @ down + b.high
            # In any order, a partial sum lies between the sums of the terms of each sign.
            above, below = np.maximum(a.high, 0), np.maximum(-a.low, 0)
            positive = above @ up - below @ down + np.maximum(b.high, 0)
            negative = below @ up - above @ down + np.maximum(-b.low, 0)
            sums = len(op.data) * np.maximum(positive, negative)
            rounding = UNIT * (sums + a.size @ (up - down) + b.size)
            return Rounded(low, high, a.error @ (up - down) + b.error).plus(rounding)
        case "min" | "max", [a, b]:
            return _corners(op.kind, a, b, np.maximum(a.error, b.error))
        case "add" | "sub", [a, b]:
            exact = _corners(op.kind, a, b, a.error + b.error)
            return exact.plus(UNIT * (exact.size + fused_terms * (a.size + b.size)))
        case "mul", [a, b]:
            exact = _corners("mul", a, b, a.error * b.size + b.error * a.size)
            return exact.plus(UNIT * exact.size)
        case "div", [a, b]:
            least = abs(b.landmarks[2])
            exact = _corners("div", a, b, a.error / least + b.error * a.size / least**2)
            return exact.plus(2 * UNIT * exact.size)
        case "pow", [a, b]:
            return _power(a, b)
    if op.kind not in _SLOPES:
        raise OutOfScope(f"the proof cannot enclose the function {op.kind}, which jumps")
    return _unary(op.kind, *args)


def _unary(kind: str, a: Rounded) -> Rounded:
    values, slopes = ELEMENTWISE[kind](a.landmarks), _SLOPES[kind](a.landmarks)
    if kind in ("sin", "cos"):
        values = np.array([-slopes[0], slopes[0]])
    if kind not in ("tanh", "relu", "abs", "neg"):
        return _function(a, values, slopes)
    exact = Rounded(values.min(axis=0), values.max(axis=0), a.error * slopes.max(axis=0))
    return exact.plus(TANH_ERROR) if kind == "tanh" else exact


def _power(a: Rounded, b: Rounded) -> Rounded:
    values = np.vstack([a.landmarks**b.low, a.landmarks**b.high])
    slopes = np.vstack([a.landmarks ** (b.low - 1), a.landmarks ** (b.high - 1)]) * b.size
    growth = abs(values).max(axis=0) * abs(np.log(a.landmarks)).max(axis=0)
    return _function(a, values, slopes).plus(np.where(b.error > 0, b.error * growth, 0))


def _function(a: Rounded, values: Array, slopes: Array) -> Rounded:
    """Bound a library function of `a`, given values and slopes among which are its extremes."""
    slope = abs(slopes).max(axis=0)
    exact = Rounded(values.min(axis=0), values.max(axis=0), a.error * slope)
    return exact.plus(FUNCTION_ERROR * (1 + exact.size + a.size * slope))


def _corners(kind: str, a: Rounded, b: Rounded, error: Array) -> Rounded:
    values = [ELEMENTWISE[kind](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return Rounded(np.min(values, axis=0), np.max(values, axis=0), error)
