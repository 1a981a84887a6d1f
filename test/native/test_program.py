"""A compiled kernel does what the same Python does."""

import math
import subprocess
import sys

import numpy as np
import pytest

from vdp_control.native import compiler
from vdp_control.native.program import Program
from vdp_control.native.values import KernelError

TABLE = np.array([[1.0, 2.0], [3.0, math.inf]])
TABLE.flags.writeable = False


def dot(a, b, *, start=0.0):
    total = start
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def medley(rows, out):
    for k in range(len(rows)):
        row, result = rows[k], out[k]
        a, b, c = row
        n = int(10 * a)
        result[0] = n // 3 + n % 4 + abs(n) + n / 2 + math.floor(b)
        result[1] = min(a, b, 0.3) * max(a, -1) if -1 < a <= b or not c > 0 else abs(c) ** 1.5
        a, b = b, a
        result[2] = math.atan2(a, b) + np.tanh(c) + dot(row[1:], TABLE[0], start=2.0)
        window = np.zeros(3)
        first = n % 2
        window[:2] = row[first : first + 2]
        result[3] = dot(window, row) + row[-1] + math.isfinite(TABLE[1, first])
        steps = 0
        while True:
            steps += 1
            if steps % 2:
                continue
            if steps > abs(n):
                break
        for i in range(2, -1, -1):
            steps += i
        result[4] = steps + i + len(rows[k:])


def test_compiled_and_interpreted_agree():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    expected, actual = np.zeros((2, 200, 5))
    medley(rows, expected)
    Program(medley, rows, actual)(rows, actual)
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)


def test_float32_stays_float32():
    def lose_digits(x):
        return (x[0] + 1e-9) - x[0]

    x = np.ones(1, np.float32)
    assert Program(lose_digits, x)(x) == 0
    assert Program(lose_digits, np.ones(1))(np.ones(1)) > 0


class Accumulator:
    def __init__(self, gains):
        self.gains = gains
        self.both = np.array([0.0, 10.0])
        self.total = self.both[1:]

    def add(self, x):
        for gain in self.gains:
            self.total[0] += gain * x
        return self.total[0]


@pytest.mark.parametrize("cc", ["cc", "no-such-compiler"])
def test_writable_arrays_are_memory(cc, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", cc)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    kernel = Accumulator((1.0, 2.0))
    program = Program(kernel.add, 0.0)
    assert program.compiled == (cc == "cc")
    assert program(1.0) == 13
    program.view(kernel.total)[:] = 100
    assert program(2.0) == 106
    assert program.view(kernel.both).tolist() == [0, 106]


def test_a_clone_has_its_own_memory():
    program = Program(Accumulator((1.0,)).add, 0.0)
    twin = program.clone()
    assert (program(1.0), twin(5.0), program(1.0)) == (11, 15, 12)


@pytest.mark.parametrize("rows", [0, 1, 1001])
def test_map_rows_covers_every_row_once(rows):
    def scale(x, gain, y):
        for k in range(len(x)):
            y[k] += gain * x[k]

    x, y = np.arange(rows, dtype=float), np.zeros(rows)
    Program(scale, x, 0.0, y).map_rows(x, 3.0, y)
    assert (y == 3 * x).all()


def test_what_cannot_be_translated_is_refused():
    def truncates(x):
        total = 0
        total += x
        return total

    with pytest.raises(KernelError, match="total changes its type"):
        Program(truncates, 0.5)


def test_the_cache_tells_cpus_apart(monkeypatch):
    source = "int entry(void) { return 1; }"
    here = compiler.build(source)
    monkeypatch.setattr(compiler, "cpu_identity", lambda: "another CPU")
    assert compiler.build(source) != here


def test_processes_that_start_at_once_compile_once(monkeypatch, tmp_path):
    counting = tmp_path / "cc"
    counting.write_text(f'#!/bin/sh\necho run >> {tmp_path}/runs\nexec cc "$@"\n')
    counting.chmod(0o755)
    monkeypatch.setenv("CC", str(counting))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = (
        "import ctypes, sys; from vdp_control.native.compiler import build;"
        "sys.exit(ctypes.CDLL(str(build('int entry(void) { return 7; }'))).entry())"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [process.wait() for process in processes] == [7] * 4
    assert (tmp_path / "runs").read_text() == "run\n"
