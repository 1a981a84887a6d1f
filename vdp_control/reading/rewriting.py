"""Changing some numbers of a YAML file, and no other byte of it."""

import codecs
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from vdp_control.errors import InputError
from vdp_control.reading.documents import parse_yaml

_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE_END = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_VALUE = re.compile(r"(?:&\S+\s+)?(['\"]?)(.*?)\1\s*", re.DOTALL)
"""A value's anchor, its quotes and the space after it stay. The second group is what changes."""


def with_numbers(content: bytes, section: str, numbers: Mapping[str, float], source: str) -> bytes:
    """Return a file in which some keys of a top-level `section` have these numbers as values.

    Raise InputError if that would change anything else, as it does where an alias repeats one.
    """
    expected = parse_yaml(content, source)
    encoding = _ENCODINGS.get(content[:2], "utf-8")
    text = content.decode(encoding)
    written = {key: yaml.safe_dump(float(number)).split()[0] for key, number in numbers.items()}
    for key, start, stop in reversed([*_spans(text, section)]):
        if key in written and (value := _VALUE.fullmatch(text, start, stop)):
            text = text[: value.start(2)] + written[key] + text[value.end(2) :]
    changed = text.encode(encoding)
    if parse_yaml(changed, source) != expected | {section: expected[section] | written}:
        raise InputError(
            f"{source}: {section}: cannot change only {', '.join(numbers)}, because of an anchor "
            "(&), an alias (*) or a merge (<<); write the name of a parameter in its place"
        )
    return changed


def _spans(text: str, section: str) -> Iterator[tuple[str, int, int]]:
    """Yield each key of a section, and where its value starts and stops in the text."""
    first = int(text.startswith("\N{BYTE ORDER MARK}"))
    lines = [first, *(end.end() for end in _LINE_END.finditer(text)), len(text)]
    depth, position, inside, key = 0, [0, 0], False, ""
    events: Iterator[Any] = yaml.parse(text[first:].replace("\xa0", " "), yaml.CBaseLoader)
    for event in events:
        if isinstance(event, yaml.NodeEvent) and depth in (1, 2):
            is_key = position[depth - 1] % 2 == 0
            position[depth - 1] += 1
            if depth == 1 and is_key:
                inside, position[1] = getattr(event, "value", None) == section, 0
            elif depth == 2 and is_key:
                key = unicodedata.normalize("NFC", getattr(event, "value", ""))
            elif depth == 2 and inside:
                marks: list[Any] = [event.start_mark, event.end_mark]
                start, stop = (lines[mark.line] + mark.column for mark in marks)
                yield key, start, stop
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
