"""Only the named numbers of a file change."""

import pytest

from vdp_control.errors import InputError
from vdp_control.reading.rewriting import with_numbers

FILES = [
    ("parameters: {a: <1>, b: 2, c: <3>}  # a: 1\nother: {a: 1}\n"),
    ("# µ ≈ 1 𝜇\nname: a\nparameters:\n  a:   <1.0>   # kg\n\n  b: 2\n  c: <2 * a>\t# N\n"),
    ("other: [{a: 1}, parameters]\nparameters:\n  a: '<1>'\n  b: 2\n  c: \"<a +\n    b>\"\n"),
    ("---\nparameters:\n  a: &unused <1>\n  b: &b 2\n  c: <*b>\n"),
    ('{"parameters": {"a": <1>, "b": 2, "c": <3>}}'),
    ("parameters:\n  a: <1>\n  b: 2\n  c: <|\n    a + b>\nother: 1\n"),
]


@pytest.mark.parametrize("marked", FILES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_every_other_byte_stays(marked, newline, encoding):
    start, first, middle, second, end = marked.replace(">", "<").split("<")

    def saved(a, c):
        text = "\ufeff" * encoding.endswith("be") + start + a + middle + c + end
        return text.replace("\n", newline).encode(encoding)

    changed = with_numbers(saved(first, second), "parameters", {"c": 1e-7, "a": -0.25}, "f")
    assert changed == saved("-0.25", "1.0e-07")


@pytest.mark.parametrize(
    "text", ["parameters: {a: &a 1}\nother: *a\n", "parameters:\n  <<: {a: 1}\n  b: 2\n"]
)
def test_a_number_that_is_not_written_once_is_refused(text):
    with pytest.raises(InputError, match="cannot change only a"):
        with_numbers(text.encode(), "parameters", {"a": 3}, "f")
