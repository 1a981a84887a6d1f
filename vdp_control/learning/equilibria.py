"""Closed forms of the equilibria at which every tracked state is on its target.

Symbolic solving can take for ever, so it runs as a process of its own with a limit on CPU time.
"""

import json
import math
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from vdp_control.problem.loading import parse_stored_problem
from vdp_control.problem.problem import Problem
from vdp_control.reading.formulas import FUNCTIONS

CPU_SECONDS = 4
MAX_BRANCHES = 16


def equilibria(problem: Problem) -> list[dict[str, str]]:
    """Return candidates: a formula for each state and input, with {i} for the i-th reference.

    None is checked here. A candidate may be a false root, or lie outside the expression language.
    """
    command = [sys.executable, "-P", "-m", __name__, str(CPU_SECONDS)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(command, input=problem.to_yaml().encode(), capture_output=True, env=env)
    return [json.loads(line) for line in run.stdout.split(b"\n")[:-1]]


def _candidates(problem: Problem) -> Iterator[dict[str, str]]:
    import sympy

    names = [*problem.state_names, *problem.input_names]
    values = [sympy.Dummy(real=True) for _ in names]
    for i in range(problem.nx):
        if problem.w_track[i] or problem.w_terminal[i]:
            values[i] = sympy.Integer(0)
    for j, i in enumerate(problem.r_index):
        values[i] = sympy.Symbol(f"{{{j}}}", real=True)
    # What the equations leave free stays where it costs least, so those are solved for last.
    cheapest = [*problem.x_range.mean(axis=1), *problem.u_trim]
    costly = [False] * problem.nx + list(problem.w_effort > 0)
    unknowns = {
        values[i]: float(cheapest[i])
        for i in sorted(range(len(names)), key=costly.__getitem__)
        if values[i].is_Dummy
    }
    capitals = {"abs": "Abs", "min": "Min", "max": "Max"}
    functions = {name: getattr(sympy, capitals.get(name, name)) for name in FUNCTIONS}
    rates = problem.derivative(values[: problem.nx], values[problem.nx :], functions)
    for solution in _eliminate(list(map(sympy.sympify, rates)), list(unknowns), values):
        texts = [str(value.subs(unknowns).evalf()) for value in solution]
        texts = [re.sub("Abs|Min|Max", lambda name: name[0].lower(), text) for text in texts]
        yield dict(zip(names, texts, strict=True))


def _eliminate(equations: list[Any], unknowns: list[Any], values: list[Any]) -> Iterator[list[Any]]:
    """Solve the simplest equation for one unknown, substitute each root, and go on."""
    import sympy

    pending = [equation for equation in equations if equation.has(*unknowns)]
    pending.sort(key=lambda equation: len(equation.free_symbols & set(unknowns)))
    for equation in pending:
        for unknown in filter(equation.has, unknowns):
            try:
                roots = sympy.solve(equation, unknown, rational=False, simplify=False, check=False)
            except NotImplementedError:
                continue
            for root in roots:
                others = [other.subs(unknown, root) for other in pending if other is not equation]
                yield from _eliminate(others, unknowns, [v.subs(unknown, root) for v in values])
            if roots:
                return
    yield values


def _main(seconds: int) -> None:
    import sympy  # noqa: F401  (before the clock starts)

    problem = parse_stored_problem(sys.stdin.buffer.read().decode(), "the problem")
    limit = math.ceil(time.process_time()) + seconds
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    for candidate in islice(_candidates(problem), MAX_BRANCHES):
        print(json.dumps(candidate), flush=True)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
