"""The model's graph and the plant's RK4 step, recorded as operations on affine forms."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import VdpError
from vdp_control.network.operations import Graph
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.problem import Problem
from vdp_control.proof import functions
from vdp_control.proof.affine import HUGE, LANES, AffineForms
from vdp_control.proof.functions import Kind
from vdp_control.reading.formulas import FUNCTIONS

MAX_ROWS = 2_000
MAX_WEIGHTS = 40_000


class OutOfScope(VdpError):
    """No proof can be attempted. The message says why."""


class Tape:
    """Operations in order. Each makes one row of forms; the first `inputs` rows are given."""

    def __init__(self, inputs: int) -> None:
        self.kinds = [Kind.SUM] * inputs
        self.constants = [0.0] * inputs
        self.errors = [0.0] * inputs
        """How far the constant of each sum may be from its true value, rounding apart."""
        self.starts = [0] * (inputs + 1)
        """Row i has the operands and weights from starts[i] to starts[i + 1]."""
        self.operands: list[int] = []
        self.weights: list[float] = []
        self.exact_weights: list[Fraction | int] = []

    def __len__(self) -> int:
        return len(self.kinds)

    def term(self, row: int) -> Term:
        """Return the quantity in a row."""
        return Term(self, {row: Fraction(1)}, Fraction(0))

    def record(
        self,
        kind: Kind,
        operands: Iterable[tuple[int, Fraction | int]],
        constant: float = 0.0,
        error: float = 0.0,
    ) -> int:
        """Append an operation on (row, weight) pairs, and return its row."""
        if len(self) == MAX_ROWS:
            raise OutOfScope(f"one step of the loop takes over {MAX_ROWS:,} operations")
        for row, weight in operands:
            self.operands.append(row)
            self.weights.append(float(weight))
            self.exact_weights.append(weight)
        self.kinds.append(kind)
        self.constants.append(constant)
        self.errors.append(error)
        self.starts.append(len(self.operands))
        return len(self) - 1

    def total(self, pairs: Iterable[tuple[Term | float, Fraction | float]]) -> Term:
        """Return the exact sum of value·weight."""
        weights: dict[int, Fraction] = defaultdict(Fraction)
        constant = error = Fraction(0)
        for value, weight in pairs:
            factor = Fraction(weight)
            if isinstance(value, Term):
                for row, inner in value.weights.items():
                    weights[row] += factor * inner
                if value.error:
                    error += abs(factor) * value.error
            constant += factor * (value.constant if isinstance(value, Term) else Fraction(value))
        return Term(self, {row: w for row, w in weights.items() if w}, constant, error)

    def store(self, value: Term | float) -> int:
        """Give a quantity a new row."""
        term = self.total([(value, 1)])
        return self.record(Kind.SUM, term.weights.items(), float(term.constant), float(term.error))

    def shifts(self, moved: Iterable[int]) -> list[Fraction] | None:
        """Return exactly how far each row moves when the given rows `moved` all move by 1.

        Return None if an operand of a nonlinear operation moves. Otherwise the answer holds at
        every point, and in proportion for a move of any size.
        """
        shifts = [Fraction(0)] * len(self)
        for row in moved:
            shifts[row] = Fraction(1)
        for row, kind in enumerate(self.kinds):
            for k in range(self.starts[row], self.starts[row + 1]):
                if shift := shifts[self.operands[k]]:
                    if kind != Kind.SUM:
                        return None
                    shifts[row] += self.exact_weights[k] * shift
        return shifts

    def call(self, name: str, *args: Term | float) -> Term:
        """Apply one of the graph's or the problem file's functions."""
        if name not in _FUNCTIONS:
            raise OutOfScope(f"the proof cannot enclose the function {name}, which jumps")
        return _FUNCTIONS[name](*(self.total([(arg, 1)]) for arg in args))

    def network(self, graph: Graph, z: Sequence[Term]) -> list[Term]:
        """Record the graph, and return the command."""
        if sum(op.data.size for op in graph.operations if op.kind == "dense") > MAX_WEIGHTS:
            raise OutOfScope(f"the network takes over {MAX_WEIGHTS:,} multiplications a command")
        values = [list(z)]
        for op in graph.operations[1:]:
            args = [values[i] for i in op.args]
            match op.kind:
                case "constant":
                    value = [self.total([(number, 1)]) for number in op.data.tolist()]
                case "dense":
                    value = [
                        self.total([*zip(args[0], column, strict=True), (bias, 1)])
                        for column, bias in zip(op.data.T.tolist(), args[1], strict=True)
                    ]
                case "gather":
                    value = [args[0][i] for i in op.data]
                case "concat":
                    value = [term for arg in args for term in arg]
                case _:
                    value = list(map(partial(self.call, op.kind), *args))
            values.append(value)
        return values[graph.output]

    def plant(self, problem: Problem, x: Sequence[Term], u: Sequence[Term]) -> list[Term]:
        """Record one step of the problem's RK4 model, and return the next state."""
        calls = {name: partial(self.call, name) for name in FUNCTIONS}

        def f(x: Array) -> Array:
            return np.array(problem.derivative(x, u, calls), object)

        for _ in range(problem.substeps):
            stepped = rk4(f, np.array(x, object), problem.step / problem.substeps)
            x = [self.term(term.row) for term in stepped]
        return list(x)


@dataclass(frozen=True, eq=False)
class Term:
    """An exact linear combination of a tape's rows. Only what is nonlinear gets recorded."""

    tape: Tape
    weights: dict[int, Fraction]
    constant: Fraction
    error: Fraction = Fraction(0)
    """How far `constant` may be from the truth, where it holds a function of a constant."""

    @property
    def is_number(self) -> bool:
        """Whether this is exactly its `constant`."""
        return not (self.weights or self.error)

    @cached_property
    def row(self) -> int:
        """A row that holds this quantity."""
        if list(self.weights.values()) == [1] and not (self.constant or self.error):
            return next(iter(self.weights))
        return self.tape.store(self)

    def apply(self, kind: Kind, *others: Term) -> Term:
        """Record a nonlinear operation, unless it is of constants and can be done at once."""
        if not any(t.weights for t in (self, *others)) and (folded := _fold(kind, self, *others)):
            return folded
        return self.tape.term(self.tape.record(kind, [(t.row, 1) for t in (self, *others)]))

    def __add__(self, other: Term | float) -> Term:
        return self.tape.total([(self, 1), (other, 1)])

    def __neg__(self) -> Term:
        return self.tape.total([(self, -1)])

    def __sub__(self, other: Term | float) -> Term:
        return self + -other

    def __rsub__(self, other: float) -> Term:
        return -self + other

    def __mul__(self, other: Term | float) -> Term:
        if not isinstance(other, Term):
            return self.tape.total([(self, other)])
        for factor, term in ((self, other), (other, self)):
            if factor.is_number:
                return self.tape.total([(term, factor.constant)])
        return self.apply(Kind.PRODUCT, other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.tape.call("div", self, other)

    def __rtruediv__(self, other: float) -> Term:
        return self.tape.call("div", other, self)

    def __pow__(self, other: Term | float) -> Term:
        return self.tape.call("pow", self, other)

    def __rpow__(self, other: float) -> Term:
        return self.tape.call("pow", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


def _fold(kind: Kind, *operands: Term) -> Term | None:
    """Enclose a function of constants. Return None if it may not be defined or finite."""
    forms, out, nothing = AffineForms(1, 3, LANES), len(operands), np.zeros(0, np.int64)
    forms.count[0] = forms.reserved
    with np.errstate(all="ignore"):
        for row, term in enumerate(operands):
            forms.combine(row, nothing, nothing, float(term.constant), float(term.error))
        if kind == Kind.PRODUCT:
            forms.product(out, 0, 1)
        elif not functions.apply(forms, out, kind, 0):
            return None
    if not forms.radius[out] < HUGE:
        return None
    return Term(operands[0].tape, {}, Fraction(forms.c[out]), Fraction(forms.radius[out]))


def _divide(a: Term, b: Term) -> Term:
    if not (b.is_number and b.constant):
        return a * b.apply(Kind.RECIPROCAL)
    return a.tape.total([(a, 1 / b.constant)])


def _power(a: Term, b: Term) -> Term:
    if not b.is_number or b.constant.denominator > 1 or abs(b.constant) > 64:
        return (b * a.apply(Kind.LOG)).apply(Kind.EXP)
    if b.constant < 0:
        return _power(1 / a, -b)
    result = a if b.constant else a.tape.total([(1.0, 1)])
    for bit in f"{int(b.constant):b}"[1:]:
        result *= result
        if bit == "1":
            result *= a
    return result


def _arcsine(a: Term) -> Term:
    return (a / (1 - a * a).apply(Kind.SQRT)).apply(Kind.ATAN)


_FUNCTIONS: dict[str, Callable[..., Term]] = {
    **{kind.name.lower(): partial(Term.apply, kind=kind) for kind in Kind if kind >= Kind.RELU},
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    "div": _divide,
    "pow": _power,
    "max": lambda a, b: b + (a - b).apply(Kind.RELU),
    "min": lambda a, b: b - (b - a).apply(Kind.RELU),
    "abs": lambda a: 2 * a.apply(Kind.RELU) - a,
    "tan": lambda a: a.apply(Kind.SIN) / a.apply(Kind.COS),
    "sinh": lambda a: (a.apply(Kind.EXP) - (-a).apply(Kind.EXP)) / 2,
    "cosh": lambda a: (a.apply(Kind.EXP) + (-a).apply(Kind.EXP)) / 2,
    "asin": _arcsine,
    "acos": lambda a: 2 * (0 * a + 1).apply(Kind.ATAN) - _arcsine(a),
}
