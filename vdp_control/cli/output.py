"""Printing a verb's result, for a person or as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

import click


def show(result: Mapping[str, Any], as_json: bool, text: str | None = None) -> None:
    """Print `result` as JSON, or else `text`, which defaults to an outline of the result.

    Arrays become lists, and numbers that are not finite become null.
    """
    from pydantic_core import from_json, to_json

    encoded = to_json(result, inf_nan_mode="null", fallback=lambda array: array.tolist())
    click.echo(encoded.decode() if as_json else text or "\n".join(_outline(from_json(encoded))))


def _outline(result: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in result.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{key}:"
            yield from _outline(value, indent + "  ")
        else:
            yield f"{indent}{key}: {_word(value)}"


def _word(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_word, value))}]"
    if value is None or value == {}:
        return "-"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
