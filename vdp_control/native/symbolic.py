"""Kernels written as CasADi maths: differentiated, stripped of zeros, and unrolled."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.values import KernelError, literal

SHORT = 100
"""A function of fewer operations is always inlined, so that its arrays can stay in registers."""
LONG, PIECE = 3000, 300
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

    _type = "double"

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
        operations, outputs = self._operations()
        size = LONG if len(operations) < LONG else PIECE
        piece = {k: i // size for i, k in enumerate(operations)}
        used = ((i, k) for k, (_, ins) in operations.items() for i in ins if isinstance(i, int))
        crossing = [i for i, k in used if piece[i] != piece[k]]
        slots = {k: f"w[{i}]" for i, k in enumerate(dict.fromkeys([*crossing, *outputs.values()]))}
        inputs = [f"x{i}" for i in range(f.n_in())]
        parameters = "".join(f"const double *{x}, " for x in inputs)
        lines, calls = [], []
        for n, members in groupby(operations, piece.get):
            kind = "ALWAYS_INLINE" if size > PIECE else "NEVER_INLINE"
            lines.append(f"static {kind} void {name}_{n}({parameters}{self._type} *restrict w) {{")
            for k in members:
                form, ins = operations[k]
                operands = (
                    i if isinstance(i, str) else f"a{i}" if piece[i] == n else slots[i] for i in ins
                )
                store = f" {slots[k]} = a{k};" if k in slots else ""
                lines.append(f"    const {self._type} a{k} = {form.format(*operands)};{store}")
            lines.append("}")
            calls.append(f"    {name}_{n}({', '.join([*inputs, 'w'])});")
        results = ", ".join(f"double *y{i}" for i in range(f.n_out()))
        kind = "ALWAYS_INLINE" if len(operations) < SHORT else "inline"
        lines += [f"static {kind} void {name}({parameters}{results}) {{"]
        lines += [f"    {self._type} w[{len(slots) + 1}];", *calls]
        lines += [f"    {target} = {slots[k]};" for target, k in outputs.items()]
        return "\n".join([*lines, "}\n"])

    def _operations(self) -> tuple[dict[int, tuple[str, list[int | str]]], dict[str, int]]:
        """Return each operation's C template and operands, and the operation behind each output.

        An operand is an earlier operation, or the C for an input or a constant.
        """
        f = self.function
        operations: dict[int, tuple[str, list[int | str]]] = {}
        held: dict[int, int | str] = {}  # by CasADi's registers, which it reuses
        outputs, forms, nodes = {}, {}, f.instructions_sx()
        for k in range(f.n_instructions()):
            op, ins, outs = f.instruction_id(k), f.instruction_input(k), f.instruction_output(k)
            if op in _NOT_IN_C:
                raise KernelError(f"CasADi's {_NOT_IN_C[op]} has no form in C")
            if op == ca.OP_OUTPUT:
                if isinstance(source := held[ins[0]], str):  # read it before any output is stored
                    operations[k], source = ("{0}", [source]), k
                outputs[self._element(f"y{outs[0]}", outs[1])] = source
            elif op == ca.OP_INPUT:
                held[outs[0]] = self._element(f"x{ins[0]}", ins[1], argument=ins[0])
            elif op == ca.OP_CONST:
                held[outs[0]] = self._constant(literal(f.instruction_constant(k)).code)
            else:
                if op not in forms:
                    libm = ca.print_operator(nodes[k], ["{0}", "{1}"][: len(ins)])
                    forms[op] = self._form(op, _NOT_IN_LIBM.get(op, libm), len(ins))
                operations[k], held[outs[0]] = (forms[op], [held[i] for i in ins]), k
        return operations, outputs

    def _element(self, array: str, index: int, *, argument: int = -1) -> str:
        return f"{array}[{index}]"

    def _constant(self, code: str) -> str:
        return f"({code})"

    def _form(self, op: int, scalar: str, arity: int) -> str:
        return scalar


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
