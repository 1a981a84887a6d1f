"""Reading YAML as people type it, for problem, wiring and parameter files alike.

YAML's own guesses at types are not used, because they make `on` a boolean and `1e-5` a text.
Every scalar is read as text, and the schema that it is checked against gives it its type.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from vdp_control.errors import InputError

MAX_BYTES = 256_000
MAX_VALUES = 20_000
MAX_NESTING = 16
MAX_WORD = 200
"""For a run of characters outside ASCII, which takes quadratic time to normalise."""

Schema = TypeVar("Schema", bound=BaseModel)
_SPLIT_PAIR = (
    "Write `key: value` with a space after the colon. Inside { } a comma ends the value, "
    "so use . as the decimal mark, and quote a formula that has a comma"
)


class Entries(dict[str, Any]):
    """A mapping from a file. `blank` holds the keys that are None as nothing follows the colon."""

    def __init__(self) -> None:
        self.blank: set[str] = set()


def read_yaml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a file with `parse_yaml`."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    return parse_yaml(content, str(path))


def parse_yaml(content: str | bytes, source: str) -> dict[str, Any]:
    """Read one YAML mapping into dicts, lists, texts and None. Errors start with `source`."""
    if isinstance(content, str):
        content = content.encode(errors="replace")
    if len(content) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES // 1000} kB")
    content = content.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # as pasted from a web page
    try:
        documents = _Builder(content).documents()
    except yaml.MarkedYAMLError as error:
        marks = [(error.context_mark, error.context), (error.problem_mark, error.problem)]
        lines = dict(enumerate(content.decode(errors="replace").splitlines()))
        causes = [
            f"line {mark.line + 1}, {lines.get(mark.line, '')!r:.60}: {cause}"
            for mark, cause in marks
            if mark and cause
        ]
        raise InputError(
            f"{source}: not valid YAML ({'; '.join(causes)}). Indent with spaces, not tabs, "
            "put a space after each colon and none after a leading minus, and close every bracket"
        ) from error
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{source}: byte {error.position} is not text ({error.reason}); save the file as UTF-8"
        ) from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    if len(documents) > 1:
        raise InputError(f"{source}: holds several documents; remove the `---` between them")
    if not documents or not isinstance(documents[0], dict):
        raise InputError(f"{source}: expected lines of `key: value`, and found none")
    return documents[0]


def validate(schema: type[Schema], data: Any, source: str) -> Schema:
    """Check `data` against `schema`. The error names the source, and each faulty key."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        lines = []
        for fault in error.errors()[:5]:
            if fault["type"] == "missing":
                cause = "is missing; add it"
            elif fault["type"] == "value_error":
                cause = str(fault["ctx"]["error"])
            elif fault["type"] in {"dict_type", "model_type"}:
                cause = f"expected `key: value` pairs, not {fault['input']!r:.60}"
            else:
                cause = f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r:.60}"
            key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
            lines.append(": ".join(filter(None, [source, key, cause])))
        raise InputError("\n".join(lines)) from None


class _Builder:
    """Builds values from the parser's events, so that a limit stops the parser too."""

    def __init__(self, content: bytes) -> None:
        self.events: Iterator[Any] = yaml.parse(content, yaml.CBaseLoader)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = 0  # these two count an alias as all that it stands for
        self.characters = 0

    def documents(self) -> list[Any]:
        roots = (event for event in self.events if isinstance(event, yaml.NodeEvent))
        return [value for root in roots if (value := self.value(root, ())) is not None]

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def value(self, event: Any, keys: tuple[str, ...]) -> Any:
        values, characters = self.values, self.characters
        if len(keys) > MAX_NESTING:
            raise _fault(event, keys[:1], f"nested deeper than the limit of {MAX_NESTING} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _fault(event, keys, f"no anchor &{event.anchor} is complete before here")
            value, values, characters = self.anchors[event.anchor]
            self.count(event, values, characters)
            return value
        if event.tag is not None:
            raise _fault(event, keys, f"remove the tag {event.tag!r}: only plain values are read")
        if isinstance(event, yaml.ScalarEvent):
            self.count(event, 1, len(event.value))
            if any(len(run) > MAX_WORD for run in re.findall(r"[^\0-\x7f]+", event.value)):
                raise _fault(event, keys, f"a word is past the limit of {MAX_WORD} characters")
            blank = not event.style and event.value in {"", "~", "null"}
            value = None if blank else unicodedata.normalize("NFC", event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            self.count(event, 1, 0)
            value = [self.value(item, (*keys, str(i))) for i, item in enumerate(self.children())]
        else:
            self.count(event, 1, 0)
            value = self.mapping(keys)
        if event.anchor is not None:
            self.anchors[event.anchor] = value, self.values - values, self.characters - characters
        return value

    def mapping(self, keys: tuple[str, ...]) -> dict[str, Any]:
        mapping = Entries()
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise _fault(event, keys, "a key must be a plain name")
            key = self.value(event, keys) or event.value
            if key in mapping:
                raise _fault(event, (*keys, key), "this key is repeated; keep one of the two")
            value = next(self.events)
            mapping[key] = self.value(value, (*keys, key))
            if mapping[key] is None and not getattr(value, "value", ""):
                mapping.blank.add(key)
            if mapping[key] is None and re.search(r"^\d|[:=)]", key):
                raise _fault(event, keys, f"{key!r:.60} has no value. {_SPLIT_PAIR}")
        if isinstance(mapping.get("<<"), Entries):
            inherited, own = mapping.pop("<<"), dict(mapping)
            mapping.clear()
            mapping.update(inherited | own)
            mapping.blank |= inherited.blank - own.keys()
        return mapping

    def count(self, event: Any, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_BYTES:
            limits = f"{MAX_VALUES} values or {MAX_BYTES // 1000} kB"
            raise _fault(event, (), f"past the limit of {limits}, with aliases written out")


def _fault(event: Any, keys: tuple[str, ...], cause: str) -> InputError:
    line = f"line {event.start_mark.line + 1}"
    return InputError(": ".join(filter(None, [line, ".".join(keys), cause])))
