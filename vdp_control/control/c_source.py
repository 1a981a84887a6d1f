"""A model as C99, translated from the kernel that the policy runs."""

import re
from dataclasses import dataclass
from itertools import chain

import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.program import Program
from vdp_control.native.unit import Unit
from vdp_control.native.values import FLOAT, Value, ctype_of
from vdp_control.network.clipping import CommandLimits
from vdp_control.network.file import Model
from vdp_control.network.kernel import GraphKernel
from vdp_control.network.runtime import open_session
from vdp_control.network.translation import INPUT

TOLERANCE = 1e-5
"""The share of each input's span by which the C may differ from onnxruntime."""
VECTORS = 1000
FILES = ("policy.h", "policy.c", "test_vectors.csv")

_HEADER = """\
/* The network of the problem "{name}", written by `vdp export`.
 * Model hash: {hash}
 *
 * Call policy_step every {step!r} s. It allocates nothing, keeps no state, and needs only libm.
 * There is no guard: it checks neither the trained region nor the hard limits.
 * The command is always finite and within its limits and rates. If an input or the network's
 * output is not finite, it moves to {substitute}. Do not compile with -ffast-math.
 *
{ports}
 */
#ifndef VDP_POLICY_H
#define VDP_POLICY_H

#define POLICY_INPUT_SIZE {nz}
#define POLICY_COMMAND_SIZE {nu}

#ifdef __cplusplus
extern "C" {{
#endif

void policy_step(const {real} *input, float *command);

#ifdef __cplusplus
}}
#endif

#endif
"""
_SOURCE = """\
/* Written by `vdp export`. See policy.h. */
#include "policy.h"

{kernels}
void policy_step(const {real} *input, float *command) {{
    struct memory scratch, *m = &scratch;
    {call};
}}
"""


@dataclass(frozen=True)
class Export:
    """The text of each file by its name, and how the code compares with onnxruntime."""

    files: dict[str, str]
    error: float
    """The largest difference on the test vectors, as a share of the input's span."""
    stack_bytes: int
    """The scratch space of a call, without what the compiler adds."""


def export_c(model: Model) -> Export:
    """Return policy.c, policy.h, and test vectors whose commands come from onnxruntime."""
    problem = model.problem
    graph = GraphKernel(model.graph, problem, portable=True)
    limits = CommandLimits(problem, np.float32)

    u_prev = problem.layout.u_prev.of(graph.input)

    def step(z: Array, u: Array) -> None:
        graph.input[:] = z
        graph.hold()
        graph.run()
        limits.apply(graph.input, graph.command, u_prev, u)

    def step_rows(z: Array, u: Array) -> None:
        for i in range(len(z)):
            step(z[i], u[i])

    unit = Unit(portable=True)
    real = ctype_of(graph.input.dtype)
    ports = Value(f"({real} *)input", real, (problem.nz,)), Value("command", FLOAT, (problem.nu,))
    call = unit.call(step, *ports)
    low, high = model.region.T
    z = np.random.default_rng(0).uniform(low, high, (VECTORS, problem.nz))
    z = z.astype(graph.input.dtype)
    expected = open_session(model).run(None, {INPUT: z})[0]
    u = np.empty_like(expected)
    Program(step_rows, z, u)(z, u)
    rows = [(*problem.z_names, *problem.input_names), *map(chain, z, expected)]
    texts = (
        _header(model, real),
        _SOURCE.format(kernels=unit.source(unit.struct()), call=call.code, real=real),
        "".join(",".join(map(str, row)) + "\n" for row in rows),
    )
    return Export(
        files=dict(zip(FILES, texts, strict=True)),
        error=float(np.max(abs(u - expected) / np.ptp(problem.u_limits, axis=1))),
        stack_bytes=sum(array.nbytes for array, _ in unit.memory),
    )


def _header(model: Model, real: str) -> str:
    problem = model.problem
    ports = [
        f" * {port}[{i}]: {_inert(name)}, {relation} [{low:g}, {high:g}]"
        for port, names, relation, bounds in [
            ("input", problem.z_names, "trained on", model.region),
            ("command", problem.input_names, "within", problem.u_limits),
        ]
        for i, (name, (low, high)) in enumerate(zip(names, bounds, strict=True))
    ]
    return _HEADER.format(
        name=_inert(problem.name),
        hash=model.hash,
        real=real,
        step=problem.step,
        substitute="its trim" if problem.u_safe is None else "its safe value",
        ports="\n".join(ports),
        nz=problem.nz,
        nu=problem.nu,
    )


def _inert(text: str) -> str:
    """Spell a user's text in characters that cannot end a comment or trouble a compiler."""
    return re.sub(r"[^A-Za-z0-9_. -]", lambda match: f"<U+{ord(match[0]):04X}>", text)
