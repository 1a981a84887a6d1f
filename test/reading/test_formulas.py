import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdp_control.errors import InputError
from vdp_control.reading.formulas import FUNCTIONS, evaluate, is_name, parse


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2 * x^2 + 1", 19),
        ("-x^2", -9),
        ("2^x^2", 512),
        ("x**-1", 1 / 3),
        ("2^-x * 8", 1),
        ("12 / x / 2", 2),
        ("1 - x - 1", -3),
        ("1 - -x", 4),
        ("1e-5 * x", 3e-5),
        ("1_000 + .5 + 2. + 1E+1 + 010", 1022.5),
        ("2·x² − 6 × x⁻¹", 16),
        ("cos(π) + sin(pi / 2)", 0),
        ("ln(x) - log(x) + arctan2(0, 1)", 0),
        ("pow(x, 2) + log10(100) + log2(8)", 14),
        ("max(min(x, 1), -1)", 1),
    ],
)
def test_precedence_and_spelling(text, value):
    assert evaluate(text, {"x": 3.0}) == pytest.approx(value)
    assert evaluate(text, {"x": np.array([3.0])}) == pytest.approx(value)


@pytest.mark.parametrize("name", ["y", "on", "lambda", "θ", "débit", "θ̇", "x₁", "e", "pi", "sin"])
def test_any_word_is_a_name(name):
    assert is_name(name)
    assert evaluate(f"2*{name} + sin(0)", {name: 3.0}) == 6


@pytest.mark.parametrize("text", ["", "2x", "x²", "a b", "a.b", "a/b", "a;", "<b>"])
def test_what_is_not_a_name(text):
    assert not is_name(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 x", "a product is written with"),
        ("(x", r"expected '\)'"),
        ("x +", "found nothing after 'x \\+'"),
        ("sine(x)", "did you mean 'sin'"),
        ("atan2(x)", "takes 2"),
        ("1e999", "too large"),
        ("x.real", "found 'x.real'"),
        ("__import__('os')", "unknown function"),
        ("(" * 51 + "x" + ")" * 51, "deeper than 50"),
        ("-" * 5000 + "x", "deeper than 50"),
        ("x^" * 5000 + "x", "deeper than 50"),
        ("x+" * 10_001, "limit is 20000"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_numbers_alone_never_raise_or_turn_complex():
    assert evaluate("9^9^9^9", {}) == evaluate("1/0", {}) == math.inf
    assert math.isnan(evaluate("(-8)^(1/3)", {}))


def test_a_long_sum_needs_no_recursion():
    assert evaluate("+".join(["x"] * 9000), {"x": 1.0}) == 9000


def test_other_number_types_get_whole_exponents_and_folded_constants():
    functions = {"^": lambda a, b: (a, b), "sin": lambda a: f"sin {a}"}
    base, exponent = evaluate("sin(x)^(1 + cos(0))", {"x": "x"}, functions)
    assert (base, exponent, type(exponent)) == ("sin x", 2, int)


OPERANDS = st.sampled_from(["x", "y", "two", "half"])
FORMULAS = st.recursive(
    OPERANDS,
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from(["+", " - ", "*", "/", "**"]), inner)
        | st.builds("{}({})".format, st.sampled_from(["", "-", "sin", "exp", "abs"]), inner)
        | st.builds("-{}".format, inner)
        | st.builds("atan2({}, {})".format, inner, inner)
    ),
    max_leaves=12,
)


@settings(max_examples=300)
@given(FORMULAS)
def test_a_formula_means_what_it_means_in_python(text):
    values = {"x": 0.7, "y": -1.3, "two": 2.0, "half": 0.5}
    with np.errstate(all="ignore"):
        expected = eval(text, FUNCTIONS | {name: np.float64(v) for name, v in values.items()})
    typed = text.replace("**", "^").replace("two", "2").replace("half", "5e-1")
    np.testing.assert_equal(evaluate(typed, values), expected)


PIECES = [*"x1e.+-*/^(),_ ²⁻−θ'\"[\\\0\n", "**", "sin", "min", "pi", "1e308", "inf"]


@settings(max_examples=500)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_number_or_a_message(text):
    with suppress(InputError):
        assert isinstance(evaluate(text, {"x": 0.5, "θ": -2.0}), float)
