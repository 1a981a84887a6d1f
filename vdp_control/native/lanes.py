"""Traced kernels that compute several cases at once, in the lanes of a vector register."""

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.elementary import IN_LANES
from vdp_control.native.symbolic import Traced, trace

LANES = 4
"""Doubles in a vector register of AVX2, or in two of NEON."""
_ON_VECTORS = {
    ca.OP_ADD: "{0} + {1}",
    ca.OP_SUB: "{0} - {1}",
    ca.OP_MUL: "{0} * {1}",
    ca.OP_DIV: "{0} / {1}",
    ca.OP_NEG: "-{0}",
    ca.OP_SQ: "{0} * {0}",
    ca.OP_TWICE: "{0} + {0}",
    ca.OP_INV: "1.0 / {0}",
}


class InLanes(Traced):
    """A traced kernel whose arrays have a last axis of `LANES` independent cases.

    The first `shared` arguments are the exception: they are plain, and the same for all.
    """

    _type = "lanes"

    def __init__(self, kernel: Traced, shared: int = 0) -> None:
        super().__init__(kernel.function)
        self._shared = shared
        self.input_sizes[shared:] = [LANES * size for size in self.input_sizes[shared:]]
        self.output_sizes = [LANES * size for size in self.output_sizes]

    def __call__(self, *arrays: Array) -> None:
        shared, own = arrays[: self._shared], arrays[self._shared :]
        for lane in range(LANES):
            cases = [array.reshape(-1, LANES)[:, lane].copy() for array in own]
            super().__call__(*shared, *cases)
            for array, case, size in zip(
                own[::-1], cases[::-1], self.output_sizes[::-1], strict=False
            ):
                array.reshape(-1, LANES)[: size // LANES, lane] = case[: size // LANES]

    def c_function(self, name: str) -> str:
        """Return a function that takes the cases as many at a time as the target's vectors hold."""
        inputs = [f"x{i}" for i in range(len(self.input_sizes))]
        outputs = [f"y{i}" for i in range(len(self.output_sizes))]
        parameters = [*(f"const double *{x}" for x in inputs), *(f"double *{y}" for y in outputs)]
        own = (f"{array} + lane" for array in [*inputs[self._shared :], *outputs])
        return (
            f"{self._on_one_vector(f'{name}_vector')}\n"
            f"static ALWAYS_INLINE void {name}({', '.join(parameters)}) {{\n"
            f"    for (int lane = 0; lane < {LANES}; lane += VECTOR_LANES)\n"
            f"        {name}_vector({', '.join([*inputs[: self._shared], *own])});\n}}\n"
        )

    def _on_one_vector(self, name: str) -> str:
        self._name, self._helpers = name, dict[int, str]()
        body = super().c_function(name)
        return "\n".join([*self._helpers.values(), body])

    def _element(self, array: str, index: int, *, argument: int = -1) -> str:
        if 0 <= argument < self._shared:
            return self._constant(f"{array}[{index}]")
        return f"(*({self._type} *)({array} + {LANES * index}))"

    def _constant(self, code: str) -> str:
        return f"({code} - ({self._type}){{0}})"

    def _form(self, op: int, scalar: str, arity: int) -> str:
        """Return the operation on vectors. What C has no operator for gets a function."""
        if op in _ON_VECTORS:
            return _ON_VECTORS[op]
        kind, helper = self._type, f"{self._name}_op{op}"
        parameters = ", ".join(f"{kind} a{i}" for i in range(arity))
        if op in IN_LANES:
            series = InLanes(trace(IN_LANES[op], 1))._on_one_vector(f"{helper}_series")
            body = f"{helper}_series((double *)&a0, (double *)&y);"
        else:
            series = ""
            value = scalar.format("LANE(a0, i)", "LANE(a1, i)")
            body = f"for (int i = 0; i < VECTOR_LANES; i++) LANE(y, i) = {value};"
        self._helpers[op] = (
            f"{series}static inline {kind} {helper}({parameters}) {{ {kind} y; {body} return y; }}"
        )
        return f"{helper}({', '.join(['{0}', '{1}'][:arity])})"


def lanes(size: int) -> Array:
    """Return an array for `size` values in each lane."""
    return np.zeros((size, LANES))
