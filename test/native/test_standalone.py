"""Portable C does what the code for this computer does, with no C library and no extension."""

import ctypes
import subprocess
from itertools import product

import numpy as np
import pytest

from vdp_control.arrays import constant
from vdp_control.native.program import Program
from vdp_control.native.stack import deepest_chain
from vdp_control.native.standalone import Standalone
from vdp_control.native.values import INT, INT_MAX, INT_MIN, Value

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def compiled(folder, kernel, size, *flags):
    """Return a function that runs `kernel(n)` on new memory, and gives the check that failed."""
    standalone = Standalone("memory", {"run": (kernel, (Value("n", INT, (size,)),))})
    unit, calls = standalone.unit, standalone.calls
    (folder / "unit.c").write_text(
        f"{unit.source(unit.struct())}int run(int64_t *n) {{ struct memory all, *m = &all; "
        f"m->failed = 0; {calls['restore']}; {calls['run']}; return (int)m->failed; }}\n"
    )
    command = ["cc", *STRICT, *flags, "-shared", "-fPIC", "unit.c", "-o", "unit.so"]
    subprocess.run(command, cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "unit.so"))
    return lambda n: (k := library.run(n.ctypes)) and unit.failures[k - 1][0]


def outcome(program, n):
    try:
        program(n)
    except (ArithmeticError, IndexError, ValueError) as error:
        return type(error)
    return 0


def mark(n, i):
    n[i] += 1
    return n[i]


def everything(n):
    """Fails, by n[:3], in a call, an operand that may not run, a loop's test, or arithmetic."""
    a, b, which = n[0], n[1], n[2]
    if which == 0:
        n[3] = a + b
    if which == 1:
        n[3] = a - b
    if which == 2:
        n[3] = a * b
    if which == 3:
        n[3] = mark(n, 4) + (mark(n, a) if b > 0 and mark(n, b) > 3 else a // b) + mark(n, 5)
    if which == 4:
        while mark(n, 6) < 5 and n[a] != 77:
            n[7] += 1
    if which == 5:
        n[a : a + 70] = n[b : b + 70]
    n[8] = -1


@pytest.mark.parametrize("flags", [[], ["-DVDP_PLAIN_C99"]])
def test_a_failed_check_stops_at_once(tmp_path, flags):
    portable = compiled(tmp_path, everything, 80, "-O2", *flags)
    program, seen = Program(everything, np.arange(80)), set()
    values = [INT_MIN, -(2**32), -81, -1, 0, 1, 9, 12, 80, 2**31, 2**32, INT_MAX]
    for given in product(values, values, range(6)):
        ours, theirs = np.r_[given, 3:6, 0, 7:80], np.r_[given, 3:6, 0, 7:80]
        seen.add(error := outcome(program, theirs))
        assert portable(ours) == error and ours.tolist() == theirs.tolist(), given
    assert seen == {0, IndexError, OverflowError, ValueError, ZeroDivisionError}


def test_only_arrays_that_are_stored_in_are_memory(tmp_path):
    table, direct, passed, either, other = (np.arange(1, 5) * 10**i for i in range(5))

    def kernel(n):
        direct[0] += table[n[0]]
        chosen = either
        if n[0]:
            chosen = other
        chosen[1:] = table[:3]
        n[0] = direct[0] + mark(passed[2:], 0) + other[1]

    standalone = Standalone("memory", {"run": (kernel, (Value("n", INT, (1,)),))})
    memory = [id(array) for array, _ in standalone.unit.memory]
    assert id(table) not in memory and set(map(id, [direct, passed, either, other])) < set(memory)
    n = np.array([1])
    assert not compiled(tmp_path, kernel, 1)(n) and n[0] == 12 + 301 + 1


def test_constants_that_end_in_zeros_survive_gcc_12_with_avx_512(tmp_path):
    table = constant((5 * (i < ones) for ones in (4, 2, 6, 3) for i in range(8)), np.int64)

    def copy(n):
        n[:] = table

    n = np.ones(len(table), np.int64)
    compiled(tmp_path, copy, len(n), "-O3", "-march=native")(n)
    assert n.tolist() == table.tolist()


def test_the_stack_is_that_of_the_deepest_chain():
    frames = {"top": 10, "wide": 100, "middle": 70, "leaf": 40}
    graph = [
        f'node: {{ title: "{f}" label: "{f}\\n{n} bytes (static)" }}' for f, n in frames.items()
    ]
    calls = [("top", "wide"), ("top", "middle"), ("middle", "leaf"), ("leaf", "sin")]
    graph += [f'edge: {{ sourcename: "{a}" targetname: "{b}" }}' for a, b in calls]
    assert deepest_chain("\n".join(graph)) == 120
