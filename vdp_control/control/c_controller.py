"""The complete controller as C99, translated from the kernels that Python runs."""

import re
import textwrap
from collections.abc import Iterable

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.c_text import comment, inert, render
from vdp_control.control.complete import INVALID_INPUT, CompleteKernel
from vdp_control.control.controller import OUTCOMES, KernelController, Outcome
from vdp_control.control.guard import Guard
from vdp_control.control.mpc import MPC
from vdp_control.control.policy import Policy
from vdp_control.control.vectors import Vectors
from vdp_control.errors import InputError
from vdp_control.native.stack import Stack
from vdp_control.native.standalone import Call, Standalone
from vdp_control.native.values import DOUBLE, Value

MPC_TOLERANCE, NETWORK_TOLERANCE = 1e-9, 1e-5
"""The share of each input's span by which the C may differ from Python."""
_MEANINGS = {
    Outcome.SOLVED: "the MPC's command",
    Outcome.INFEASIBLE: "the MPC's, which cannot keep the hard limits and breaks them least",
    Outcome.OUT_OF_ITERATIONS: "the MPC's best so far",
    Outcome.FAILED: "a fault: the model's prediction is not finite, or the estimate is lost",
    Outcome.NETWORK: "the network's command",
    Outcome.SAFE: "a fault: the network is refused with no MPC, or the estimate is lost",
    Outcome.WAITING: "the previous command, until the estimate has converged",
}
_TAKEN = (
    "policy|example|replay|all|clean|help|install|test|m|"
    "math|float|std(io|int|bool|lib|def|arg)|string|time|limits|features|"
    r"double|s?size|ptrdiff|wchar|off|fpos|u?int(\d+|ptr|max|_\w+)"
)
"""Prefixes that would make the name of another file, a target, or a standard header or type."""


def file_names(prefix: str) -> dict[str, str]:
    """Return the name of each file by that of its template, or say why the prefix will not do."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", prefix):
        raise InputError(
            f"the prefix {prefix!r} must be a lower-case letter, then up to 31 more, digits or _"
        )
    if re.fullmatch(_TAKEN, prefix):
        raise InputError(f"the prefix {prefix!r} is taken, by C, CMake or another file")
    return {
        "controller.h": f"{prefix}.h",
        "controller.c": f"{prefix}.c",
        "vectors.h": f"{prefix}_vectors.h",
        "replay.c": f"{prefix}_replay.c",
        "example.c": "example.c",
        "CMakeLists.txt": "CMakeLists.txt",
    }


class ControllerSource:
    """The C of a controller and its estimator. Its names all begin with `prefix`.

    Attributes:
        tolerance: the share of each input's span by which it may differ from Python.
        memory_bytes, constant_bytes: the size of its struct, and of its tables.
    """

    def __init__(self, controller: KernelController, prefix: str) -> None:
        problem = self._problem = controller.problem
        self._controller, self._prefix = controller, prefix
        self._names = file_names(prefix)
        self.tolerance = MPC_TOLERANCE if isinstance(controller, MPC) else NETWORK_TOLERANCE
        kernel = CompleteKernel(problem, controller.kernel)
        self._layout = kernel.layout
        given = Value("(double *)input", DOUBLE, (kernel.layout.size,), writable=False)
        ports = given, Value("command", DOUBLE, (problem.nu,))
        calls: dict[str, Call] = {
            "reset": (kernel.reset, ()),
            "step": (kernel.step, ports),
            "let_go": (kernel.let_go, ports),
        }
        standalone = Standalone(f"{prefix}_memory", calls)
        self._struct, self._code = standalone.unit.struct(), standalone.calls
        self._kernels = standalone.unit.source("")
        self.memory_bytes, self.constant_bytes = standalone.memory_bytes, standalone.constant_bytes

    def files(self, vectors: Vectors, stack: Stack | None) -> dict[str, str]:
        """Return the text of each file by its name. The `stack` only goes into the header."""
        problem, layout = self._problem, self._layout
        prefix, macro = self._prefix, self._prefix.upper()
        statuses = [
            (outcome.name, code, _MEANINGS[outcome])
            for code, outcome in OUTCOMES.items()
            if outcome is not Outcome.NONE
        ]
        statuses.append(("INVALID_INPUT", INVALID_INPUT, "a fault: an input is not finite"))
        values = {
            "prefix": prefix,
            "PREFIX": macro,
            "name": inert(problem.name),
            "description": comment(self._description()),
            "faults": comment(self._faults()),
            "stack": comment(_describe_stack(stack, macro)),
            "stack_macro": f"#define {macro}_STACK_BYTES {stack.allowance}\n" if stack else "",
            "ports": "\n".join(f" * {line}" for line in self._ports()),
            "statuses": "\n".join(
                f"#define {macro}_{name} ({code}) /* {meaning} */"
                for name, code, meaning in statuses
            ),
            "period": repr(problem.step),
            "input_size": layout.size,
            "command_size": problem.nu,
            "memory_bytes": self.memory_bytes,
            "constant_bytes": self.constant_bytes,
            "struct": self._struct,
            "kernels": self._kernels,
            "tolerance": repr(self.tolerance),
            "spans": _numbers(np.ptp(problem.u_limits, axis=1)),
            "first_input": _indented(_numbers(np.nan_to_num(vectors.inputs[0]), "{:.6g}"), 8),
            "vectors": "\n".join(
                _indented(f"{{{{{_numbers(given)}}}, {{{_numbers(command)}}}, {status}}},", 4)
                for given, command, status in zip(*vectors, strict=True)
            ),
            **layout.starts,
            **self._code,
        }
        return {name: render(template, **values) for template, name in self._names.items()}

    def _description(self) -> str:
        controller = self._controller
        if isinstance(controller, MPC):
            text = f"It is the MPC, with at most {controller.kernel.max_iterations[0]} iterations."
        elif isinstance(controller, Guard):
            mpc = controller.kernel.mpc
            fallback = f"the MPC, in at most {mpc.max_iterations[0]} iterations" if mpc else ""
            text = "It is a network behind its guard. Where that refuses the network, the command "
            text += f"comes from {fallback or 'the safe values'}."
        else:
            text = "It is a network with NO GUARD: it checks neither the trained region nor the "
            text += "hard limits."
        if self._problem.sensing.needs_estimator:
            text += " An estimator finds the states and the signals that the input lacks, so the "
            text += "previous command must be the one that really acted."
        if isinstance(controller, Guard | Policy):
            text += f" Model hash: {controller.model.hash}"
        return text

    def _faults(self) -> str:
        safe = self._problem.u_safe
        text = "A reading that is NaN or infinite is missing. Any other input must be finite. "
        text = text if self._problem.sensors else "Every input must be finite. "
        text += "The command is always finite and within its limits. "
        if safe is None:
            return text + (
                "This problem has NO SAFE COMMAND, so act on the status: for an invalid input the "
                "command moves to its trim, and on a failure it stays as it was."
            )
        if isinstance(self._controller, Policy):
            text += "If the network's output is not finite it moves to the safe command. "
        return text + f"On a fault it is the safe command, ({_numbers(safe, '{:g}')})."

    def _ports(self) -> Iterable[str]:
        problem, layout = self._problem, self._problem.layout
        notes = [f"range [{low:g}, {high:g}]" for low, high in layout.box]
        for i in np.setdiff1d(layout.told, layout.exogenous):
            notes[i] = "not read, as it has no preview"
        sensors = [f"a reading with noise {sensor.noise:g}" for sensor in problem.sensors.values()]
        notes = [*(sensors or notes[: problem.nx]), *(notes[i] for i in self._layout.told)]
        for i, (name, note) in enumerate(zip(self._layout.names, notes, strict=True)):
            yield f"input[{i}]: {inert(name)}, {note}"
        for i, (low, high) in enumerate(self._problem.u_limits):
            yield f"command[{i}]: {inert(problem.input_names[i])}, within [{low:g}, {high:g}]"


def _describe_stack(stack: Stack | None, macro: str) -> str:
    if stack is None:
        return "The stack was not measured: compile with -fstack-usage."
    return (
        f"The deepest chain of calls takes {stack.measured} bytes of stack, by -fstack-usage with "
        f"{inert(stack.compiler)} at -O2. {macro}_STACK_BYTES adds a margin, for libm and for "
        "other targets. Measure it with your own compiler and flags."
    )


def _numbers(values: Array, form: str = "{!r}") -> str:
    return ", ".join("NAN" if x != x else form.format(x) for x in values.tolist()).replace(
        "inf", "INFINITY"
    )


def _indented(text: str, spaces: int) -> str:
    return textwrap.indent(textwrap.fill(text, 100 - spaces, break_on_hyphens=False), " " * spaces)
