"""Where the package's own files are, and how it writes the user's."""

import hashlib
import logging
import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from vdp_control.errors import InputError, RunError

BAG_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def bundled(*parts: str) -> Path:
    """Return a path in config/, models/ or launch/, in a checkout or an installation."""
    parents = Path(__file__).resolve().parents
    for folder in [parents[2], *(prefix / "share" / "vdp_control" for prefix in parents)]:
        if (folder / "package.xml").is_file():
            return folder.joinpath(*parts)
    raise RunError(f"no share/vdp_control folder above {parents[0]}: install the package again")


def cache_folder(name: str) -> Path:
    """Return a folder under $XDG_CACHE_HOME/vdp_control, creating it if that is possible."""
    folder = platformdirs.user_cache_path("vdp_control") / name
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def read_cached(path: Path) -> bytes | None:
    """Return what `write_cached` stored, or None if the file is absent, unreadable or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write_cached(path: Path, content: bytes) -> bool:
    """Store content, followed by its checksum. If that cannot be done, warn and return False."""
    try:
        write_atomically(path, content + hashlib.sha256(content).digest())
    except (InputError, OSError):
        _warn_of_unwritable_cache(path.parent)
        return False
    return True


@cache
def _warn_of_unwritable_cache(folder: Path) -> None:
    logging.getLogger(__name__).warning(
        "Cannot write to %s, so each run repeats this work. Set $XDG_CACHE_HOME to a writable "
        "folder.",
        folder,
    )


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Return the file that `path` leads to, or say why it cannot be written."""
    target = Path(path).resolve()
    folder = next((parent for parent in target.parents if parent.exists()), target)
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it exists and is not a regular file")
    if target.suffix in {".mcap", ".db3"} and target.exists():
        raise InputError(f"cannot write {path}: it is a bag, and bags are never overwritten")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")
    return target


def check_distinct(
    output: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None]
) -> None:
    """Refuse an output that is one of the inputs, by any name or link, or lies in an input bag.

    Inputs that name no file, such as None or a bundled problem's name, are skipped.
    """
    target = Path(os.path.realpath(output))
    for source in filter(None, inputs):
        if _same_file(target, source):
            raise InputError(f"cannot write {output}: it would replace the input {source}")
        if os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises on some names)
            files = list(Path(source).glob("*"))
            inside = any(_same_file(folder, source) for folder in target.parents)
            linked = any(_same_file(target, file) for file in files)
            if (inside or linked) and any(file.name.endswith(BAG_SUFFIXES) for file in files):
                raise InputError(f"cannot write {output}: it is inside the input bag {source}")


def _same_file(a: str | os.PathLike[str], b: str | os.PathLike[str]) -> bool:
    try:
        return Path(a).samefile(b)
    except (OSError, ValueError):  # one of them names no file
        return False


def write_atomically(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Write a file and its folders, so that an interruption leaves the earlier file whole."""
    target = check_writable(path)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
