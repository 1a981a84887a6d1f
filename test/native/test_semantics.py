"""Whatever the translator accepts gives Python's result. The rest is refused, with a reason.

Each kernel is the body of `def f(a, n, s, b)`: six each of float64, int64, float32 and bool.
"""

import math
import os
import random
import re
import runpy
import textwrap
import warnings

import numpy as np
import pytest

from vdp_control.arrays import constant
from vdp_control.native.program import Program
from vdp_control.native.unit import Unit
from vdp_control.native.values import KernelError

PRELUDE = """
import math
import numpy as np

MEMORY, TABLE = np.ones(3), np.array([2, -1, 0])
TABLE.flags.writeable = False
REINTERPRETED = MEMORY.view(np.int64)

def bump(v):
    v[0] += 1
    return v[0]

def put(target, source):
    target[:] = source

def same(x):
    return x

def forever(x):
    return forever(x)

def sometimes(x):
    if x > 0:
        return x
"""
FLOATS = [0.5, -0.25, 2.0, -3.5, 7.0, 1.0, 0.0, -1.0]


def define(tmp_path, bodies):
    """Return a kernel for each body."""
    sources = [
        f"def f{k}(a, n, s, b):\n{textwrap.indent(body, '    ')}\n" for k, body in enumerate(bodies)
    ]
    (tmp_path / "kernels.py").write_text("\n".join([PRELUDE, *sources]))
    names = runpy.run_path(str(tmp_path / "kernels.py"))
    return [names[f"f{k}"] for k in range(len(bodies))]


def draw(rng):
    """Return arguments for a kernel. Sums and products of these floats are mostly exact."""
    odd = [math.nan, math.inf] if rng.random() < 0.3 else []
    large = [2**31, -(2**33) - 1] if rng.random() < 0.3 else []
    a, s = (rng.choices(FLOATS + odd, k=6) for _ in range(2))
    n = rng.choices([*range(-6, 8), *large], k=6)
    return np.array(a), np.array(n), np.float32(s), np.array(rng.choices([False, True], k=6))


def with_known_lengths(kernel):
    def call(a, n, s, b):
        x, m, r, c = np.empty(6), np.empty(6, np.int64), np.empty(6, np.float32), np.empty(6, bool)
        x[:], m[:], r[:], c[:] = a, n, s, b
        kernel(x, m, r, c)
        a[:], n[:], s[:], b[:] = x, m, r, c

    return call


def compile_together(kernels):
    """Return one program that runs the kernel whose number it is given."""
    numbered = list(enumerate(kernels))

    def dispatch(which, a, n, s, b):
        for k, kernel in numbered:
            if which == k:
                kernel(a, n, s, b)

    return Program(dispatch, 0, *draw(random.Random(0)))


def compare(bodies, kernels, rng, *, draws):
    """Run each kernel both ways. Return how often each gave a result to compare."""
    program, compared = compile_together(kernels), [0] * len(kernels)
    for k, kernel in enumerate(kernels):
        for _ in range(draws):
            given = draw(rng)
            expected, actual = ([array.copy() for array in given] for _ in range(2))
            story = f"\n{bodies[k]}\ngiven {given}"
            try:
                with warnings.catch_warnings(action="error"), np.errstate(invalid="ignore"):
                    kernel(*expected)
            except IndexError:
                with pytest.raises((IndexError, OverflowError, ValueError)):
                    program(k, *actual)
                continue
            except (ArithmeticError, ValueError, RuntimeWarning):
                continue  # Python has no result
            try:
                program(k, *actual)
            except (OverflowError, ValueError) as error:
                assert "64" in str(error) or "another length" in str(error), story
                continue
            for ours, theirs in zip(actual, expected, strict=True):
                np.testing.assert_array_equal(ours, theirs, err_msg=story)
            compared[k] += 1
    return compared


EXAMPLES = [
    "n[0] = 1 << 31",
    "n[0] = (1 if b[0] else 3) << 31\nn[1] = (a[0] < a[1]) << 40",
    "n[0] = (100000 if b[0] else 7) * 100000",
    "n[0], n[1] = n[2] >> 70, n[3] >> abs(n[4]) % 99",
    "n[0], n[1] = n[2] // n[3], n[2] % n[3]",
    "n[0] = n[1] % (2**63 - 1)",
    "a[0] = n[0] / 4",
    "a[0], a[1], n[0] = a[2] or 5.0, a[3] and a[4], n[1] and 3 or n[2]",
    "a[0] = (0 or 5.0) + (2 and 3)",
    "b[0] = 0 < bump(n) < 5",
    "b[0] = a[1] < a[2] < bump(a)",
    "a[0], a[1] = min(a[2], a[3]), max(a[4], a[5], 1)",
    "n[0], n[1], n[2] = int(a[0]), math.floor(a[1]), np.abs(n[2]) << 30 | 1",
    "a[0] = a[n[0]]\na[n[1]] = a[-1]",
    "a[1:4] = a[:3]",
    "a[:5] = a[1:]",
    "put(a[1:], a[:5])",
    "x = np.zeros(99)\nx[:6] = a\nx[2:] = x[:97]\na[:] = x[1:7]",
    "a[:] = a[3]",
    "n[0], n[1], n[2] = len(a[n[3] : n[4]]), len(a[n[5] : n[5] + 2]), len(a[2:99])",
    "a[0], a[1] = a[1], a[0]",
    "pair = a[0], a[1]\na[0] = 9.0\na[1] = pair[0]",
    "for x in (a[0], a[1]):\n    a[1] = 4 * x",
    "i = 0\ni, a[i] = 1, 9.0",
    "a[bump(n) % 6] += 1.0",
    "n[0] += bump(n)",
    "n[1] = n[0] * 100 + bump(n) * 10 + bump(n)",
    "n[bump(n) % 6] = n[0]",
    "n[0] %= 7\nfor i in range(n[0]):\n    n[0] -= 1\n    n[1] += 1",
    "for i in range(3):\n    i += 2\n    n[i] = i\nn[0] = i",
    "i = 5\nfor i in range(n[0] % 2):\n    pass\nn[0] = i",
    "n[0] %= 7\nwhile bump(n) < 9:\n    if b[n[0] % 6]:\n        continue\n    n[1] += 1",
    "x = b[0] and not a[0]\nb[1] = x | b[2]",
    "a[0] = math.sqrt(abs(s[0]) + 3)",
    "a[0], a[1] = s[0] * float(a[0] + 0.1), s[1] * (n[0] + 2**25 + 1)",
    "a[0], a[1] = s[0] * same(0.1), s[0] * np.float64(0.1)",
    "a[0] = s[0] if b[0] else 0.1",
    "x, y, z = MEMORY\nput(MEMORY, 5.0)\na[0] = x + MEMORY[0]\nput(MEMORY, 1.0)",
    "a[0] = a[TABLE[n[0] % 3]]",
    "x = np.zeros((4, 3))\nx[0], x[-3] = a[:3], a[3:]\nx[1:] = x[:3]\na[:3] = x[n[0] % 8 - 4]",
    "x = np.zeros((3, 6))\nx[1] = a\nx[n[0] % 3, 1:] = x[1, :5]\nx[2] = x[1]\na[:] = x[2]",
    "x = np.zeros((4, 6))\nx[1] = a\nk = n[0] % 4\nx[4 - k :] = x[:k]\na[:] = x[n[1] % 4]",
    "x = np.zeros((2, 3))\nx[1] = a[:3]\nx[0], x[1] = x[1], x[0]\na[:3] = x[1]",
]


@pytest.mark.parametrize("wrap", [lambda kernel: kernel, with_known_lengths])
def test_the_traps_of_c_are_avoided(tmp_path, wrap):
    kernels = [wrap(kernel) for kernel in define(tmp_path, EXAMPLES)]
    assert min(compare(EXAMPLES, kernels, random.Random(0), draws=40)) >= 10


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x = 0\nx += a[0]", "x changes its type"),
        ("x = s[0]\nx = a[0]", "x changes its type"),
        ("x = a\nx = s", "x changes its type"),
        ("x = 0.5\nfor x in range(n[0]):\n    pass", "x changes its type"),
        ("x = 0.0\nfor i in range(6):\n    x += s[i]", "convert one with np.float32"),
        ("a[0] = n[0] if b[0] else 0.5", "an integer on one path and a float on another"),
        ("n[0] = b[0] or 2", "a bool on one path"),
        ("n[0] = b[0] + b[1]", "disagree on bool"),
        ("b[0] = int(n[0]) == 0.5", "round an integer"),
        ("n[0] = n[1] ** 2", "takes a float"),
        ("n[0] = n[1] + 2**64", "does not fit"),
        ("a[0] = a[1] % 2.0", "takes integers"),
        ("n[0] = ~n[1]", "Invert is not allowed"),
        ("n[0] = round(a[0])", "cannot be called"),
        ("a[0] = math.log(a[0], 2)", "cannot take 2 arguments"),
        ("a[0] = max(MEMORY)", "takes scalars"),
        ("a[0] = a[b[0]]", "an index is an integer"),
        ("if MEMORY[:1]:\n    pass", "take scalars"),
        ("x = MEMORY\nx += 1", "scalars"),
        ("for x in MEMORY:\n    a[0] = x", "for i in range"),
        ("for i in range(a[0]):\n    pass", "takes integers"),
        ("b[0] = a is a", "None only"),
        ("b[0] = (a[0], a[1]) == (a[0], a[1])", "tuple has no value"),
        ("a[0] = same((a[0], a[1]))", "tuple of constants"),
        ("if b[0]:\n    x = 1.0\na[0] = x", "x may be used before"),
        ("for i in range(n[0]):\n    pass\nn[0] = i", "i may be used before"),
        ("for k in (1, 2):\n    if k == 1 or b[0]:\n        x = k\n    n[0] = x", "x may be used"),
        ("x = np.zeros(2)\nfor i in range(3):\n    y = x\n    x = np.zeros(2)", "made in a loop"),
        ("x = np.zeros(10**6)", "at most"),
        ("put(TABLE, 0)", "read-only"),
        ("MEMORY[0] = REINTERPRETED[0]", "share memory"),
        ("a[0] = sometimes(a[0])", "on every path"),
        ("a[0] = put(a, 0.0)", "NoneType has no value"),
        ("forever(a[0])", "recursive"),
    ],
)
def test_what_cannot_be_translated_faithfully_is_refused(tmp_path, body, reason):
    with pytest.raises(KernelError, match=reason):
        Unit().call(*define(tmp_path, [body]), *draw(random.Random(0)))


def test_what_depends_on_the_data_is_refused_as_it_runs(tmp_path):
    errors = {
        "n[0] = n[1] + n[1]": OverflowError,
        "n[0] = n[1] * -3": OverflowError,
        "n[0] = n[1] << 1": OverflowError,
        "n[0] = 1 << n[1]": OverflowError,
        "n[0] = abs(n[2])": OverflowError,
        "n[0] = n[2] // n[3]": OverflowError,
        "n[0] = int(a[0])": OverflowError,
        "n[:] = a": OverflowError,
        "n[0] = 1 % n[0]": ZeroDivisionError,
        "n[0] = 1 >> n[3]": ValueError,
        "a[1:] = a[:3]": ValueError,
        "a[6] = 0.0": IndexError,
        "a[-7] = 0.0": IndexError,
        "a[n[2]] = 0.0": IndexError,
    }
    program = compile_together(define(tmp_path, errors))
    a, n, s, b = draw(random.Random(0))
    a[0], n[:4] = math.nan, [0, 2**62, -(2**63), -1]
    for k, error in enumerate(errors.values()):
        with pytest.raises(error, match=f"in f{k}: |in copy: "):
            program(k, a, n, s, b)
    with pytest.raises(OverflowError):
        program(2**64, a, n, s, b)


GRAMMAR = {
    "I": """n[K] | n[K] | i | j | K | K | -K | 100000 | (1 << 31) | len(V) | bump(n) | int(F)
        | int(B) | (I + I) | (I - I) | (I * I) | (I // I) | (I % I) | (I << K) | (1 << I % 50)
        | (I >> I % 70) | (I & I) | (I ^ I) | (-I) | abs(I) | min(I, I) | max(I, I) | (I or I)
        | (I and I) | n[X] | (I if C else I) | (B + I) | (B << 33) | math.floor(F) | math.ceil(F)
        | same(I)""",
    "F": """a[K] | a[K] | x | y | 0.5 | -2.0 | a[X] | bump(a) | (F + F) | (F - I % 9) | (F * 4)
        | (I % 99 / 4) | (F / 2) | (-F) | abs(F) | min(F, F) | max(F, F, K) | (F or F) | (F and F)
        | (F if C else F) | (F if C else K) | float(S) | (S + a[K]) | np.floor(F) | same(F)
        | V[X]""",
    "S": """s[K] | s[X] | bump(s) | (S + S) | (S + 0.1) | (S - K) | (S + float(F)) | (-S) | abs(S)
        | np.float32(F) | min(S, S) | (S or S) | (S if C else S) | same(S)""",
    "B": """b[K] | p | True | (I < I) | (F <= F) | (S > F) | (I % 9 == F) | (F != F) | (I < I <= I)
        | (F < F < F) | (not C) | (B and B) | (B or B) | (B ^ B) | math.isnan(F) | bool(I)""",
    "C": "B | B | I | F | (C and C) | (C or C)",
    "K": "0 | 0 | 1 | 2 | 3 | 4 | 5",
    "X": "K | -K | I % 6 | I % 12 - 6 | i | j",
    "V": "a | a | a[K:] | a[:X] | a[X:X] | a[I:I] | a[i : i + 2]",
    "T": """a[X] = F | n[X] = I | s[X] = S | b[X] = B | a[X] = I % 99 | n[X] = F | b[X] = F
        | a[X] += F | n[X] -= I | x = F | y += F | i = I | j += I | p = B | i, j = j, I
        | x, a[X], y = y, F, x | i = n[X] = I | V[:] = F | a[1:] = a[:5] | a[:4] = a[2:]
        | put(a[2:], a[:4]) | put(V, V) | a[:3] = n[3:] | a[j:] = a[:-j]""",
}
"""Integers, floats, float32s, bools, conditions, digits, indices, views and statements."""
HEADS = [
    "if C:",
    "for i in range(I % 5):",
    "for j in range(K, I % 9 - 4, -2):",
    "for i in range(-K, K):",
    "for x in (F, F):",
]


def expand(rng, template, depth):
    """Replace each capital letter that stands alone by one of its forms, simpler with depth."""

    def choose(match):
        forms = [form.strip() for form in GRAMMAR[match[0]].split("|")]
        if depth <= 0:
            forms = forms[:2]
        return expand(rng, rng.choice(forms), depth - 1)

    return re.sub(r"\b[A-Z]\b", choose, template)


def block(rng, depth, *, in_loop=False):
    lines = []
    for _ in range(rng.randint(1, 3)):
        if depth and rng.random() < 0.4:
            head = rng.choice(HEADS)
            inner = block(rng, depth - 1, in_loop="range" in head or (in_loop and "if" in head))
            lines += [expand(rng, head, 2), textwrap.indent(inner, "    ")]
            if "if" in head and rng.random() < 0.5:
                lines += ["else:", textwrap.indent(block(rng, 0), "    ")]
        elif in_loop and rng.random() < 0.2:
            lines.append(expand(rng, f"if C: {rng.choice(['break', 'continue', 'return'])}", 2))
        else:
            lines.append(expand(rng, "T", rng.randint(2, 4)))
    return "\n".join(lines)


def is_accepted(kernel, rng):
    try:
        Unit().call(kernel, *draw(rng))
    except KernelError:
        return False
    return True


@pytest.mark.parametrize("seed", range(int(os.environ.get("VDP_FUZZ_SEEDS", 2))))
def test_random_kernels_equal_python(tmp_path, seed):
    rng = random.Random(seed)
    start, end = "i, j, x, y, p = 1, n[5], 0.5, a[5], b[5]", "n[5], a[5], b[5] = i ^ j, x - y, p"
    bodies = [f"{start}\n{block(rng, 2)}\n{end}" for _ in range(60)]
    kernels = define(tmp_path, bodies)
    kernels[::2] = map(with_known_lengths, kernels[::2])
    accepted = {body: f for body, f in zip(bodies, kernels, strict=True) if is_accepted(f, rng)}
    compared = compare(list(accepted), list(accepted.values()), rng, draws=20)
    assert sum(compared) > 0.5 * 20 * len(bodies)


def test_constants_that_end_in_zeros_are_stored_as_they_are():
    """GCC 12.2 for AVX-512 repeats the first of them, unless it is told not to."""
    values = [float(i < ones) for ones in (4, 2, 6, 3) for i in range(8)]
    table, out = constant(values), np.ones(len(values))

    def copy():
        for i in range(len(table)):
            out[i] = table[i]

    program = Program(copy)
    program()
    assert program.view(out).tolist() == values
