"""Kernels written as CasADi maths: differentiated, stripped of zeros, and unrolled."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.values import KernelError, literal

LONG, PIECE = 4000, 400
"""A function of LONG operations or more is compiled PIECE operations at a time."""
_NOT_IN_LIBM = {
    ca.OP_SQ: "{0} * {0}",
    ca.OP_SIGN: "{0} < 0 ? -1 : {0} > 0 ? 1 : {0}",
    ca.OP_FMIN: "{1} < {0} || {0} != {0} ? {1} : {0}",  # libm's is a call, on most compilers
    ca.OP_FMAX: "{1} > {0} || {0} != {0} ? {1} : {0}",
}
_NOT_IN_C = {getattr(ca, f"OP_{name}"): name.lower() for name in ("ERFINV", "PRINTME", "CALL")}


class Traced:
    """A kernel called with its input arrays, then its output arrays, which may be the same.

    A column is stored whole. A matrix is stored as its structural nonzeros, column by column.
    """

    def __init__(self, function: ca.Function) -> None:
        self.function = function
        self.input_sizes = [function.nnz_in(i) for i in range(function.n_in())]
        self.output_sizes = [function.nnz_out(i) for i in range(function.n_out())]

    def __call__(self, *arrays: Array) -> None:
        f = self.function
        inputs = [
            ca.DM(f.sparsity_in(i), arrays[i].ravel()[: f.nnz_in(i)]) for i in range(f.n_in())
        ]
        for target, result in zip(arrays[f.n_in() :], f.call(inputs), strict=True):
            target.reshape(-1)[: result.nnz()] = np.array(result.nonzeros())

    def c_function(self, name: str) -> str:
        """Return the function as straight-line C that stores its outputs last.

        A long one is cut into pieces, which pass values on in an array: the time that compilers
        take to allocate registers grows with the square of a function's length.
        """
        f = self.function
        operations, outputs = _operations(f)
        size = LONG if len(operations) < LONG else PIECE
        piece = {k: i // size for i, k in enumerate(operations)}
        crossing = [i for k, (_, ins) in operations.items() for i in ins if piece[i] != piece[k]]
        slots = {k: f"w[{i}]" for i, k in enumerate(dict.fromkeys([*crossing, *outputs.values()]))}
        inputs = [f"x{i}" for i in range(f.n_in())]
        parameters = "".join(f"const double *{x}, " for x in inputs)
        kind = (
            "inline __attribute__((always_inline))" if size > PIECE else "__attribute__((noinline))"
        )
        lines, calls = [], []
        for n, members in groupby(operations, piece.get):
            lines.append(f"static {kind} void {name}_{n}({parameters}double *restrict w) {{")
            for k in members:
                form, ins = operations[k]
                value = form.format(*(f"a{i}" if piece[i] == n else slots[i] for i in ins))
                store = f" {slots[k]} = a{k};" if k in slots else ""
                lines.append(f"    const double a{k} = {value};{store}")
            lines.append("}")
            calls.append(f"    {name}_{n}({', '.join([*inputs, 'w'])});")
        results = ", ".join(f"double *y{i}" for i in range(f.n_out()))
        lines += [f"static inline void {name}({parameters}{results}) {{"]
        lines += [f"    double w[{len(slots) + 1}];", *calls]
        lines += [f"    {target} = {slots[k]};" for target, k in outputs.items()]
        return "\n".join([*lines, "}\n"])


def _operations(f: ca.Function) -> tuple[dict[int, tuple[str, list[int]]], dict[str, int]]:
    """Return each operation's C template and operands, and the operation behind each output."""
    operations: dict[int, tuple[str, list[int]]] = {}
    held: dict[int, int] = {}
    outputs, forms, nodes = {}, dict(_NOT_IN_LIBM), f.instructions_sx()
    for k in range(f.n_instructions()):
        op, ins, outs = f.instruction_id(k), f.instruction_input(k), f.instruction_output(k)
        if op in _NOT_IN_C:
            raise KernelError(f"CasADi's {_NOT_IN_C[op]} has no form in C")
        if op == ca.OP_OUTPUT:
            outputs[f"y{outs[0]}[{outs[1]}]"] = held[ins[0]]
            continue
        if op == ca.OP_INPUT:
            operations[k] = f"x{ins[0]}[{ins[1]}]", []
        elif op == ca.OP_CONST:
            operations[k] = literal(f.instruction_constant(k)).code, []
        else:
            if op not in forms:
                forms[op] = ca.print_operator(nodes[k], ["{0}", "{1}"][: len(ins)])
            operations[k] = forms[op], [held[i] for i in ins]
        held[outs[0]] = k  # CasADi reuses its registers
    return operations, outputs


def trace(maths: Callable[..., Any], *shapes: int | ca.Sparsity) -> Traced:
    """Make a kernel of a function of CasADi symbols that returns one matrix or a tuple of them.

    Each shape is the length of a column, or the sparsity of a matrix.
    """
    inputs = [ca.SX.sym(f"x{i}", shape) for i, shape in enumerate(shapes)]
    result = maths(*inputs)
    return traced(inputs, [ca.SX(y) for y in (result if isinstance(result, tuple) else [result])])


def traced(inputs: list[ca.SX], outputs: list[ca.SX]) -> Traced:
    """Make the kernel that computes `outputs` from the symbols `inputs`."""
    outputs = [ca.densify(y) if y.is_column() else y for y in outputs]
    return Traced(ca.Function("traced", inputs, outputs, {"cse": True}))
