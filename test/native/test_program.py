"""A compiled kernel does what the same Python does."""

import math

import numpy as np
import pytest

from vdp_control.native.program import Program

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


def test_a_failed_check_stops_the_kernel_and_spares_the_next_call():
    θ, counts = np.zeros(1, np.int64), np.zeros(2)

    def count():
        counts[θ[0]] += 1
        counts[0] += 10

    program = Program(count)
    for run in (program, program.bare()):
        program.view(counts)[:], program.view(θ)[0] = 0, 2
        with pytest.raises(IndexError, match=r"in count: counts\[θ\[0]] \+= 1"):
            run()
        program.view(θ)[0] = -1
        run()
        assert program.view(counts).tolist() == [10, 1]
