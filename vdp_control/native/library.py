"""C source to a loaded library, through a cache on disk that may be damaged or unusable."""

import ctypes
import hashlib
import logging
import os
import platform
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from vdp_control.errors import RunError
from vdp_control.native.compiler import (
    FLAGS,
    PREAMBLE,
    WHERE_KNOWN,
    compile_library,
    compiler,
    compiler_identity,
)
from vdp_control.reading.files import cache_folder, read_cached, write_cached

CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU part", "isa")
LONG_SOURCE, BYTES_A_SECOND = 350_000, 150_000
_COMPILING = "Compiling this problem, once. That takes about %.0f s on a desktop computer."
_SLOWER = "the answers are the same, but much slower"

_in_memory: dict[Path, ctypes.CDLL] = {}
"""The libraries that could not be loaded from their place in the cache."""


def load_library(source: str) -> ctypes.CDLL | None:
    """Return the library for this source and this CPU, or None if it cannot be compiled here.

    Its name holds hashes of all that the machine code depends on, so a cache that several
    computers share is safe. A computer with no compiler takes the library of any compiler.
    Of several processes that ask at once, one compiles and the others wait.
    """
    folder, command = cache_folder("native"), compiler()
    key = _hash(f"{cpu_identity()}\n{FLAGS + WHERE_KNOWN}\n{PREAMBLE}{source}")
    if command is None:
        with suppress(OSError):
            for path in sorted(folder.glob(f"{key}-*.so")):
                if content := read_cached(path):
                    return _load(path, content, on_disk=True)
        _say_once(f"No C compiler found: {_SLOWER}. Install gcc.")
        return None
    path = folder / f"{key}-{_hash(compiler_identity(command))}.so"
    if path in _in_memory:
        return _in_memory[path]
    if content := read_cached(path):
        return _load(path, content, on_disk=True)
    with ExitStack() as locked:
        with suppress(OSError):  # the folder is read-only
            locked.enter_context(FileLock(path.with_suffix(".lock")))
        if content := read_cached(path):
            return _load(path, content, on_disk=True)
        if len(source) > LONG_SOURCE:
            logging.getLogger(__name__).warning(_COMPILING, len(source) / BYTES_A_SECOND)
        if content := compile_library(command, source, folder):
            return _load(path, content, on_disk=write_cached(path, content))
    _say_once(f"The C compiler has no writable folder: {_SLOWER}. Set $TMPDIR to one.")
    return None


def _load(path: Path, content: bytes, *, on_disk: bool) -> ctypes.CDLL:
    if on_disk:
        with suppress(OSError):  # the file system is mounted noexec
            return ctypes.CDLL(str(path))
    if path not in _in_memory:
        try:
            # It stays open: the loader knows a library by its path, so none may get this one again.
            descriptor = os.memfd_create(path.name)
            with open(descriptor, "wb", closefd=False) as file:
                file.write(content)
            _in_memory[path] = ctypes.CDLL(f"/proc/self/fd/{descriptor}")
        except OSError as error:
            raise RunError(f"cannot load {path}, from its file or from memory: {error}") from error
    return _in_memory[path]


@cache
def cpu_identity() -> str:
    """Describe the instruction set and C library that compiled code may rely on."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else [platform.node()]
    cpu = {line for line in lines if line.partition(":")[0].strip() in CPU_FIELDS} or set(lines)
    return "\n".join([platform.machine(), *platform.libc_ver(), *sorted(cpu)])


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


@cache
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
