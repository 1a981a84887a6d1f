"""The errors that the package raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class VdpError(Exception):
    """Base class. The message is complete: the command line prints it with no traceback."""

    exit_status = 1


class InputError(VdpError, ValueError):
    """A file, an option or an argument is wrong."""

    exit_status = 2


class RunError(VdpError):
    """The input was accepted, but a run or a check failed."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> str:
    """Word the complaint about an unknown name, with the nearest and all the valid ones."""
    names = list(valid)
    nearest = get_close_matches(name, names, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return f"unknown {kind} {name!r}{hint}; valid: {', '.join(names) or 'none'}"
