"""How far a back end's command can be from the exact value of the graph.

A worst-case forward error analysis over a box of inputs. It holds for any back end that rounds
the inputs and each + - × ÷ to float32 or better, sums a layer in any order, fused or not, may
divide by multiplying with a reciprocal, and whose functions are as accurate as stated here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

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
_VALUES = 2**22  # held at once. The box is cut up, as saturated units pass on less error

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


def command_bounds(graph: Graph, box: Array) -> Rounded:
    """Bound the command (nu,), and its rounding error, for every z in box (nz, 2)."""
    parts = _VALUES / sum(op.size for op in graph.operations)
    edges = np.linspace(box[:, 0], box[:, 1], max(int(parts ** (1 / len(box))), 1) + 1).T
    low, high = (np.array(list(product(*ends))) for ends in (edges[:, :-1], edges[:, 1:]))
    z = Rounded(low, high, np.zeros(low.shape))
    values = [z.plus(UNIT * z.size)]
    with np.errstate(all="ignore"):
        for op in graph.operations[1:]:
            # A runtime may fuse an addition into the layer before it, as the first term of its sum.
            layers = [graph.operations[i] for i in op.args if graph.operations[i].kind == "dense"]
            terms = max((len(layer.data) for layer in layers if op.kind == "add"), default=0)
            value = _bound(op, [values[i] for i in op.args], len(low), terms)
            if not (value.size + value.error < np.finfo(np.float32).max).all():
                raise OutOfScope(f"the graph's {op.kind} may not be finite in the region")
            values.append(value)
    u = values[graph.output]
    return Rounded(u.low.min(axis=0), u.high.max(axis=0), u.error.max(axis=0))


def _bound(op: Operation, args: list[Rounded], parts: int, fused_terms: int) -> Rounded:
    match op.kind, args:
        case "constant", []:
            value = np.broadcast_to(op.data.astype(float), (parts, op.size))
            return Rounded(value, value, 0 * value)
        case "gather", [a]:
            return Rounded(a.low[:, op.data], a.high[:, op.data], a.error[:, op.data])
        case "concat", _:
            return Rounded(*np.dstack([[a.low, a.high, a.error] for a in args]))
        case "dense", [a, b]:
            up, down = np.maximum(op.data, 0).astype(float), np.minimum(op.data, 0).astype(float)
            low, high = a.low @ up + a.high @ down + b.low, a.high @ up + a.low @ down + b.high
            rounding = (len(op.data) + 1) * UNIT * (a.size @ (up - down) + b.size)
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
    return _unary(op.kind, *args)


def _unary(kind: str, a: Rounded) -> Rounded:
    if kind not in _SLOPES:
        raise OutOfScope(f"the proof cannot enclose the function {kind}, which jumps")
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
