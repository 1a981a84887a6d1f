"""The text of exported files: templates, and users' names made harmless."""

import re
import textwrap
from importlib.resources import files


def render(template: str, **values: object) -> str:
    """Return a file of templates/, with a value in place of each @name@."""
    text = files("vdp_control.control").joinpath("templates", f"{template}.in").read_text("ascii")
    return re.sub(r"@(\w+)@", lambda match: str(values[match[1]]), text)


def comment(text: str) -> str:
    """Return a paragraph as lines inside a block comment."""
    return textwrap.indent(textwrap.fill(text, 97, break_on_hyphens=False), " * ")


def inert(text: str) -> str:
    """Spell a user's text in characters that cannot end a comment or trouble a compiler."""
    return re.sub(r"[^A-Za-z0-9_.,:;'\[\] -]", lambda match: f"<U+{ord(match[0]):04X}>", text)
