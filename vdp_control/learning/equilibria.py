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

import numpy as np

from vdp_control.problem.loading import parse_stored_problem
from vdp_control.problem.problem import Problem
from vdp_control.problem.symmetry import find_symmetry
from vdp_control.reading.formulas import FUNCTIONS

CPU_SECONDS = 4
MAX_BRANCHES = 16


def equilibria(problem: Problem) -> list[dict[str, str]]:
    """Return candidates: a formula for each state and input, with {i} for the i-th reference.

    A signal, or a state that can rest anywhere, appears by its name.
    None is checked here. A candidate may be a false root, or lie outside the expression language.
    """
    command = [sys.executable, "-P", "-m", __name__, str(CPU_SECONDS)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(command, input=problem.to_yaml().encode(), capture_output=True, env=env)
    return [json.loads(line) for line in run.stdout.split(b"\n")[:-1]]


def _candidates(problem: Problem) -> Iterator[dict[str, str]]:
    import sympy

    names, nx = [*problem.state_names, *problem.input_names], problem.nx
    values = [sympy.Dummy(real=True) for _ in names]
    signals = [sympy.Symbol(name, real=True) for name in problem.signals]
    referenced = (problem.sources["outputs", y] for y in problem.references if y in problem.outputs)
    placed, anchors = set().union(*referenced), find_symmetry(problem).anchors
    for i, name in enumerate(problem.states):
        if problem.w_track[i] or problem.w_terminal[i]:
            values[i] = sympy.Integer(0)
        elif name in placed or anchors.get(i) == i:  # it can rest wherever it is
            values[i] = sympy.Symbol(name, real=True)
    for j, i in enumerate(problem.r_index):
        if i < nx:
            values[i] = sympy.Symbol(f"{{{j}}}", real=True)
    # An input that the equations leave free costs least at its trim, so those are solved for last.
    costly = [False] * nx + list(problem.w_effort > 0)
    order = [i for i in sorted(range(len(names)), key=costly.__getitem__) if values[i].is_Dummy]
    box = np.vstack([problem.x_range, problem.u_limits])
    box += np.diff(box) * [-1, 1]
    unknowns = {values[i]: box[i].tolist() for i in order}
    free = [*(sympy.Symbol(name, real=True) for name in problem.states), *problem.u_trim.tolist()]
    capitals = {"abs": "Abs", "min": "Min", "max": "Max"}
    functions = {name: getattr(sympy, capitals.get(name, name)) for name in FUNCTIONS}
    rates = problem.derivative(values[:nx], values[nx:], functions, signals=signals)
    for solution in _eliminate(list(map(sympy.sympify, rates)), unknowns, values):
        texts = [str(value.subs({values[i]: free[i] for i in order}).evalf()) for value in solution]
        texts = [re.sub(r"\b(Abs|Min|Max)\(", lambda name: name[0].lower(), text) for text in texts]
        yield dict(zip(names, texts, strict=True))


def _eliminate(
    equations: list[Any], unknowns: dict[Any, list[float]], values: list[Any]
) -> Iterator[list[Any]]:
    """Solve the simplest equation for one unknown, substitute each root, and go on.

    A root that is a number counts only between the bounds that `unknowns` gives.
    """

    pending = [equation for equation in equations if equation.has(*unknowns)]
    pending.sort(key=lambda equation: len(equation.free_symbols & unknowns.keys()))
    for equation in pending:
        for unknown in filter(equation.has, unknowns):
            roots = _roots(equation, unknown)
            low, high = unknowns[unknown]
            roots = [r for r in roots if r.free_symbols or (r.is_real and low <= r <= high)]
            for root in roots:
                others = [other.subs(unknown, root) for other in pending if other is not equation]
                yield from _eliminate(others, unknowns, [v.subs(unknown, root) for v in values])
            if roots:
                return
    yield values


def _roots(equation: Any, unknown: Any) -> list[Any]:
    """A linear equation is solved here, since SymPy would multiply its terms out."""
    import sympy

    if not (slope := equation.diff(unknown)).has(unknown) and slope != 0:
        return [-equation.subs(unknown, 0) / slope]
    try:
        return list(sympy.solve(equation, unknown, rational=False, simplify=False, check=False))
    except NotImplementedError:
        return []


def _main(seconds: int) -> None:
    import sympy  # noqa: F401  (before the clock starts)

    problem = parse_stored_problem(sys.stdin.buffer.read().decode(), "the problem")
    limit = math.ceil(time.process_time()) + seconds
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    for candidate in islice(_candidates(problem), MAX_BRANCHES):
        print(json.dumps(candidate), flush=True)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
