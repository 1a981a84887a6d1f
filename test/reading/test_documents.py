from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vdp_control.errors import InputError
from vdp_control.reading.documents import MAX_BYTES, parse_yaml, read_yaml


def test_no_type_is_guessed():
    text = "on: no\ny: 1e-5\n010: 1:30\nnull: ~\nquoted: 'null'\nblank:\n"
    expected = {"on": "no", "y": "1e-5", "010": "1:30", "null": None, "quoted": "null"}
    assert parse_yaml(text, "f") == expected | {"blank": None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    (tmp_path / "f").write_bytes("débit:\n  - θ\n".replace("\n", newline).encode(encoding))
    assert read_yaml(tmp_path / "f") == {"débit": ["θ"]}


def test_pasted_spaces_tabs_and_decomposed_accents():
    text = "---\nde\u0301bit:\u00a01\nb:\t2\t\n---\n"
    assert parse_yaml(text, "f") == {"d\u00e9bit": "1", "b": "2"}


def test_aliases_and_merges():
    document = parse_yaml("a: &a {p: 1, q: 2}\nb: *a\nc: {q: 3, <<: *a}", "f")
    assert document["b"] == {"p": "1", "q": "2"}
    assert document["c"] == {"p": "1", "q": "3"}


DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(99))
REFUSED = {
    "line 3: a.b: this key is repeated": "a:\n  b: 1\n  b: 2",
    "line 2, '\\\\tb: 1'.*not tabs": "a:\n\tb: 1",
    "none after a leading minus": "a: - x",
    "space after the colon": "a: {b:1}",
    "decimal mark": "a: {b: 1,5}",
    "save the file as UTF-8": "a: é!".encode("latin-1"),
    "found none": "# nothing",
    "expected lines of": "- a",
    "several documents": "a: 1\n---\na: 2",
    "remove the tag": "a: !!python/name:os.getcwd ''",
    "plain name": "[a]: 1",
    "no anchor &a": "a: &a [*a]",
    "limit of 16 levels": "a: " + "[" * 17 + "]" * 17,
    "larger than the limit": "#" * (MAX_BYTES + 1),
    "limit of 20000 values": DOUBLING,
    "with aliases written out": f"a: &a {'x' * 100_000}\nb: [*a, *a]",
    "a word is past the limit": "a: " + "\u0301\u0316" * 50_000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_file_and_the_cause(message):
    with pytest.raises(InputError, match=f"^f.yaml: .*{message}"):
        parse_yaml(REFUSED[message], "f.yaml")


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path, tmp_path / "absent.yaml"):
        with pytest.raises(InputError, match=f"cannot read {path}"):
            read_yaml(path)


@given(st.binary() | st.text("a: \n-[]{},&*!|>'\"#?%<\t"))
def test_any_content_gives_a_mapping_or_a_message(content):
    with suppress(InputError):
        assert isinstance(parse_yaml(content, "f"), dict)
