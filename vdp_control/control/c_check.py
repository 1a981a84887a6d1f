"""Building exported files with this computer's compiler, and running their test."""

import logging
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from vdp_control.control.c_controller import file_names
from vdp_control.errors import RunError
from vdp_control.native.compiler import IEEE, compiler
from vdp_control.native.stack import Stack, compile_and_measure

FLAGS = ["-std=c99", "-O2", *IEEE]
_REPORT = re.compile(r"largest error (\S+) .*, (\d+) other statuses")


class Check(NamedTuple):
    """How the C compares with the test vectors."""

    error: float
    """The largest difference of a command, as a share of its span."""
    other_statuses: int
    """At how many steps the status differs."""
    stack: Stack | None


def check_files(files: Mapping[str, str], prefix: str) -> Check | None:
    """Replay the test vectors, or warn and return None if nothing can be built and run here."""
    names, command, reason = file_names(prefix), compiler(), "there is no C compiler"
    try:
        if command:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                for name, text in files.items():
                    (folder / name).write_text(text, "ascii")
                return _replay([*command, *FLAGS], folder, names)
    except subprocess.CalledProcessError as error:
        raise RunError(f"the exported C does not build:\n{error.stderr[-2000:]}") from error
    except OSError as error:
        reason = str(error)
    logging.getLogger(__name__).warning(
        "The C was not checked, as %s. Run %s on your target.", reason, names["replay.c"]
    )
    return None


def _replay(command: list[str], folder: Path, names: Mapping[str, str]) -> Check:
    source, program = folder / names["controller.c"], folder / "replay"
    stack = compile_and_measure(command, source)
    link = [*command, str(folder / names["replay.c"]), str(source.with_suffix(".o"))]
    subprocess.run([*link, "-o", program, "-lm"], check=True, capture_output=True, text=True)
    run = subprocess.run([program], capture_output=True, text=True)
    if not (report := _REPORT.search(run.stdout)):
        raise RunError(f"the exported C stopped with status {run.returncode} on its test vectors")
    return Check(float(report[1]), int(report[2]), stack)
