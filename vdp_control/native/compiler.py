"""C source to a shared library, through a cache on disk."""

import hashlib
import logging
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

from vdp_control.errors import RunError
from vdp_control.files import cache_folder, write_atomically

FLAGS = ["-O3", "-march=native", "-fno-math-errno", "-fno-trapping-math", "-fPIC", "-shared", "-w"]
CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU part", "isa")


def compiler() -> list[str] | None:
    """Return the command of the C compiler, $CC or else cc, if there is one."""
    command = shlex.split(os.environ.get("CC") or "cc")
    return command if shutil.which(command[0]) else None


def build(source: str) -> Path | None:
    """Return the library for this source and this CPU, or None if it needs an absent compiler.

    The name is a hash of all that the machine code depends on, so a cache that several computers
    share is safe. Of several processes that ask at once, one compiles and the others wait.
    """
    key = hashlib.sha256(f"{cpu_identity()}\n{FLAGS}\n{source}".encode()).hexdigest()[:32]
    library = cache_folder("native") / f"{key}.so"
    if library.exists():
        return library
    command = compiler()
    if command is None:
        _say_once("No C compiler found: the answers are the same, but much slower. Install gcc.")
        return None
    with FileLock(library.with_suffix(".lock")), tempfile.TemporaryDirectory() as scratch:
        if not library.exists():
            draft = Path(scratch, library.name)
            command += [*FLAGS, "-x", "c", "-", "-o", str(draft), "-lm"]
            result = subprocess.run(command, input=source, text=True, capture_output=True)
            if result.returncode:
                raise RunError(f"the C compiler {command[0]} failed:\n{result.stderr[-2000:]}")
            write_atomically(library, draft.read_bytes())
    return library


@cache
def cpu_identity() -> str:
    """Describe the instruction set and C library that compiled code may rely on."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else [platform.node()]
    cpu = {line for line in lines if line.partition(":")[0].strip() in CPU_FIELDS} or set(lines)
    return "\n".join([platform.machine(), *platform.libc_ver(), *sorted(cpu)])


@cache
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
