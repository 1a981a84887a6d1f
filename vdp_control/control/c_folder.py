"""Writing an export into a folder that may hold the user's own files."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from vdp_control.errors import InputError
from vdp_control.reading.files import write_atomically

MARK = b"Written by `vdp export`"
"""In the first line of each file of a controller."""
EDITABLE = ("example.c", "CMakeLists.txt")
"""The files to start from. Each is replaced only while it is as an export left it."""


def check_replaceable(paths: Iterable[Path]) -> None:
    """Refuse to replace a file that no export wrote. The editable ones are never at risk."""
    for path in paths:
        content = _read(path)
        if path.name not in EDITABLE and content and MARK not in content.partition(b"\n")[0]:
            raise InputError(
                f"cannot write {path}: it would replace a file that `vdp export` did not write. "
                "Give another folder, or another --prefix"
            )


def write_files(folder: Path, files: Mapping[str, str]) -> list[Path]:
    """Write the files, except editable ones that are the user's. Return those that were written."""
    written = []
    for name, text in files.items():
        path, content = folder / name, text.encode()
        if name in EDITABLE:
            old = _read(path)
            if old and old != _stamped(name, old[:-1].rpartition(b"\n")[0] + b"\n"):
                logging.getLogger(__name__).warning("Kept %s, which is your own or edited.", path)
                continue
            content = _stamped(name, content)
        write_atomically(path, content)
        written.append(path)
    return written


def _stamped(name: str, content: bytes) -> bytes:
    """Add a last line by which an edit shows."""
    note = (
        f"`vdp export` keeps this file once it is edited: {hashlib.sha256(content).hexdigest():.16}"
    )
    return content + (f"/* {note} */\n" if name.endswith(".c") else f"# {note}\n").encode()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
