"""The C functions through which Python calls a kernel, and learns of a failed check."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from vdp_control.native.unit import Unit
from vdp_control.native.values import UNKNOWN, Value, ctype_of, literal, replace

# `work` is a function of its own because setjmp hinders the optimiser. `bare_entry` raises through
# Python's C API because a test of `failed` in Python would add 0.1 µs to every call.
_CHECKED = """\
static __attribute__((noinline)) {returns} work({parameters}) {{ {give}{call}; }}

{returns} entry({parameters}) {{
    jmp_buf escape;
    m->escape = &escape;
    if (setjmp(escape)) return{zero};
    {give}work({arguments});
}}

extern void PyErr_SetString(void *, const char *), {exceptions};

void raise_failure(struct memory *m) {{
{cases}
    m->failed = 0;
}}

{returns} bare_entry({parameters}) {{
    jmp_buf escape;
    m->escape = &escape;
    if (setjmp(escape)) {{ raise_failure(m); return{zero}; }}
    {give}work({arguments});
}}
"""


def entry_points(
    unit: Unit, kernel: Callable[..., Any], examples: tuple[Any, ...], alignment: int
) -> tuple[str, str]:
    """Return the C source, with the function `entry` that ctypes calls, and its return type.

    If the kernel has checks, there are two more functions, for callers that hold the GIL.
    `raise_failure` raises the error that stopped `entry`, and `bare_entry` does the work of both.
    """
    values = [_parameter(i, example) for i, example in enumerate(examples)]
    parameters = ", ".join(["struct memory *m", *(value.parameter for value in values)])
    call = unit.call(kernel, *values)
    give, zero = ("", "") if call.ctype == "void" else ("return ", " 0")
    entries = f"{call.ctype} entry({parameters}) {{ {give}{call.code}; }}\n"
    if unit.failures:
        errors = [f"PyExc_{error.__name__}" for error, _ in unit.failures]
        messages = [json.dumps(message, ensure_ascii=False) for _, message in unit.failures]
        entries = _CHECKED.format(
            returns=call.ctype,
            parameters=parameters,
            arguments=", ".join(["m", *(value.argument for value in values)]),
            call=call.code,
            give=give,
            zero=zero,
            exceptions=", ".join(f"*{error}" for error in dict.fromkeys(errors)),
            cases="\n".join(
                f"    if (m->failed == {k}) PyErr_SetString({error}, {message});"
                for k, (error, message) in enumerate(zip(errors, messages, strict=True), 1)
            ),
        )
    return unit.source(unit.struct(alignment=alignment)) + entries, call.ctype


def _parameter(i: int, example: Any) -> Value:
    if isinstance(example, np.ndarray):
        shape = (UNKNOWN, *example.shape[1:])
        return Value(f"a{i}", ctype_of(example.dtype), shape, length=f"n{i}")
    return replace(literal(example).general().named(f"a{i}"), weak=None)
