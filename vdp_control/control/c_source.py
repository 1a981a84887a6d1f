"""A model's bare network as C99, translated from the kernel that the policy runs."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.c_text import comment, inert, render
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


@dataclass(frozen=True)
class Export:
    """The text of each file by its name, and how the code compares with onnxruntime."""

    files: dict[str, str]
    error: float
    """The largest difference on the test vectors, as a share of the input's span."""
    stack_bytes: int
    """The scratch space of a call, without what the compiler adds."""


def export_c(model: Model, *, crossing: str | None = None, accepted: bool = False) -> Export:
    """Return policy.c, policy.h, and test vectors whose commands come from onnxruntime.

    Args:
        crossing: the record of the network crossing a limit, if there is one. Unless the user has
            `accepted` that, code that includes policy.h does not compile.
    """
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
    warning = accept = ""
    if crossing:
        warning = f"\n/* WARNING: NOT SAFE WITHOUT ITS GUARD.\n{comment(inert(crossing))}\n */\n"
        accept = "/* WARNING: this network crosses a limit without its guard. */\n"
        if not accepted:
            warning += render("unguarded.h")
            accept += "#undef POLICY_ALLOW_CROSSES_LIMITS\n#define POLICY_ALLOW_CROSSES_LIMITS\n"
    kernels = unit.source(unit.struct())
    texts = (
        _header(model, real, warning),
        render("policy.c", accept=accept, kernels=kernels, call=call.code, real=real),
        "".join(",".join(map(str, row)) + "\n" for row in rows),
    )
    return Export(
        files=dict(zip(FILES, texts, strict=True)),
        error=float(np.max(abs(u - expected) / np.ptp(problem.u_limits, axis=1))),
        stack_bytes=sum(array.nbytes for array, _ in unit.memory),
    )


def _header(model: Model, real: str, warning: str) -> str:
    problem = model.problem
    ports = [
        f" * {port}[{i}]: {inert(name)}, {relation} [{low:g}, {high:g}]"
        for port, names, relation, bounds in [
            ("input", problem.z_names, "trained on", model.region),
            ("command", problem.input_names, "within", problem.u_limits),
        ]
        for i, (name, (low, high)) in enumerate(zip(names, bounds, strict=True))
    ]
    return render(
        "policy.h",
        warning=warning,
        name=inert(problem.name),
        hash=model.hash,
        real=real,
        step=problem.step,
        substitute="its trim" if problem.u_safe is None else "its safe value",
        ports="\n".join(ports),
        nz=problem.nz,
        nu=problem.nu,
    )
