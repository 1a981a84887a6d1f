"""C source to the bytes of a shared library, with arithmetic that keeps NaNs and infinities."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from vdp_control.errors import RunError

IEEE = ["-fno-fast-math", "-fno-unsafe-math-optimizations", "-fno-finite-math-only"]
FLAGS = [
    "-O3",
    "-march=native",
    *IEEE,
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
]
"""These come after any flags in $CC, and so overrule them. The last keeps the compiler from fusing
products with sums as it sees fit, so that an exported controller rounds as this one does."""
WHERE_KNOWN = ["-mmove-max=128", "-mstore-max=128"]
"""For a compiler that has them. Without these, GCC 12.2 for a processor with AVX-512 stores
eight constants such as (1, 1, 1, 1, 0, 0, 0, 0) as eight copies of the first."""
PREAMBLE = """\
#if __FINITE_MATH_ONLY__ || __FAST_MATH__ || __ASSOCIATIVE_MATH__ || __RECIPROCAL_MATH__
#error "$CC forces unsafe maths, such as -ffast-math, which would remove the checks for NaN"
#endif
_Static_assert(sizeof 1.0 == sizeof(double), "$CC rounds constants to single precision");
"""
"""Stops a compiler that has the last word on its flags, as a wrapper script can."""


def compiler() -> list[str] | None:
    """Return the command of the C compiler, $CC or else cc, if there is one."""
    try:
        command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise RunError(f"$CC is not a command: {error}") from error
    return command if shutil.which(command[0]) else None


def compiler_identity(command: list[str]) -> str:
    """Describe a command and each program in it, such as both of `ccache gcc`, running none."""
    programs = [Path(path).resolve() for path in map(shutil.which, command) if path]
    return repr([command, *((str(p), p.stat().st_size, p.stat().st_mtime) for p in programs)])


def compile_library(command: list[str], source: str, spare_folder: Path) -> bytes | None:
    """Return the library, or None if there is no writable folder for the compiler to work in."""
    for parent in (None, spare_folder, os.environ.get("XDG_RUNTIME_DIR"), "/dev/shm"):
        with suppress(OSError):
            scratch = tempfile.TemporaryDirectory(dir=parent)
            break
    else:
        return None
    with scratch as folder:
        library = Path(folder, "library.so")
        try:
            for flags in (FLAGS + WHERE_KNOWN, FLAGS):
                result = subprocess.run(
                    [*command, *flags, "-fPIC", "-shared", "-w", "-xc", "-", "-o", library, "-lm"],
                    input=PREAMBLE + source,
                    encoding="utf-8",
                    errors="replace",
                    capture_output=True,
                    env=os.environ | {"TMPDIR": folder},
                )
                if not result.returncode:
                    return library.read_bytes()
                if WHERE_KNOWN[0] not in result.stderr:
                    break
        except OSError as error:
            raise RunError(f"the C compiler {command[0]} failed: {error}") from error
    raise RunError(f"the C compiler {command[0]} failed:\n{result.stderr[-2000:]}")
