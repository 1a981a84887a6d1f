"""Kernels written as CasADi maths: differentiated, stripped of zeros, and unrolled."""

from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.values import literal
from vdp_control.problem.expressions import FUNCTIONS

_CASADI_NAMES = {"abs": "fabs", "min": "fmin", "max": "fmax"}
SYMBOLIC_FUNCTIONS = {name: getattr(ca, _CASADI_NAMES.get(name, name)) for name in FUNCTIONS}
"""The functions of the problem file's expressions, on CasADi symbols."""
_NOT_IN_LIBM = {
    ca.OP_SQ: "{0} * {0}",
    ca.OP_SIGN: "{0} < 0 ? -1 : {0} > 0 ? 1 : {0}",
    ca.OP_FMIN: "{1} < {0} ? {1} : {0}",  # libm's is a call, on most compilers
    ca.OP_FMAX: "{1} > {0} ? {1} : {0}",
}


class Traced:
    """A kernel called with its input arrays, then its output arrays, which may be the same.

    A column is stored whole. A matrix is stored as its structural nonzeros, column by column.
    """

    def __init__(self, function: ca.Function) -> None:
        self.function = function

    def __call__(self, *arrays: Array) -> None:
        f = self.function
        inputs = [
            ca.DM(f.sparsity_in(i), arrays[i].ravel()[: f.nnz_in(i)]) for i in range(f.n_in())
        ]
        for target, result in zip(arrays[f.n_in() :], f.call(inputs), strict=True):
            target.reshape(-1)[: result.nnz()] = np.array(result.nonzeros())

    def c_function(self, name: str) -> str:
        """Return the function as straight-line C that stores its outputs last."""
        f = self.function
        held: dict[int, str] = {}  # for each of CasADi's registers, the C variable now in it
        lines, stores = [], []
        for k, node in enumerate(f.instructions_sx().nonzeros()):
            op, ins, outs = f.instruction_id(k), f.instruction_input(k), f.instruction_output(k)
            if op == ca.OP_OUTPUT:
                stores.append(f"    y{outs[0]}[{outs[1]}] = {held[ins[0]]};")
                continue
            if op == ca.OP_INPUT:
                value = f"x{ins[0]}[{ins[1]}]"
            elif op == ca.OP_CONST:
                value = literal(f.instruction_constant(k)).code
            elif op in _NOT_IN_LIBM:
                value = _NOT_IN_LIBM[op].format(*(held[i] for i in ins))
            else:
                value = ca.print_operator(node, [held[i] for i in ins])
            lines.append(f"    const double a{k} = {value};")
            held[outs[0]] = f"a{k}"
        parameters = [f"const double *x{i}" for i in range(f.n_in())]
        parameters += [f"double *y{i}" for i in range(f.n_out())]
        head = f"static inline void {name}({', '.join(parameters)}) {{"
        return "\n".join([head, *lines, *stores, "}\n"])


def trace(maths: Callable[..., Any], *shapes: int | ca.Sparsity) -> Traced:
    """Make a kernel of a function of CasADi symbols that returns one matrix or a tuple of them.

    Each shape is the length of a column, or the sparsity of a matrix.
    """
    inputs = [ca.SX.sym(f"x{i}", shape) for i, shape in enumerate(shapes)]
    result = maths(*inputs)
    outputs = [ca.SX(y) for y in (result if isinstance(result, tuple) else [result])]
    outputs = [ca.densify(y) if y.is_column() else y for y in outputs]
    return Traced(ca.Function("traced", inputs, outputs, {"cse": True}))
