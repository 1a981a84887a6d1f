"""How much stack compiled C takes, by the compiler's own account."""

import re
import subprocess
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

MARGIN, LIBM_BYTES = 1.5, 2048
"""What `allowance` adds: a factor for other targets and flags, and room for libm's own frames."""
_FRAME = re.compile(r'node: \{ title: "([^"]+)" label: "[^"]*?(\d+) bytes')
_CALL = re.compile(r'edge: \{ sourcename: "([^"]+)" targetname: "([^"]+)"')


class Stack(NamedTuple):
    """The stack that a call of any of a file's functions can take."""

    measured: int
    """Bytes, without what other files' functions take."""
    compiler: str
    """Its version and its target."""

    @property
    def allowance(self) -> int:
        """The bytes to reserve."""
        return -(-int(MARGIN * self.measured + LIBM_BYTES) // 256) * 256


def compile_and_measure(command: list[str], source: Path) -> Stack | None:
    """Compile a file that has no recursion to an object beside it, and return its stack.

    GCC gives the graph of calls. Of a compiler that gives only the frames, all of them are summed,
    and of one that gives neither the result is None. Raises CalledProcessError on a failure.
    """

    def run(*options: str | Path) -> str:
        done = subprocess.run([*command, *options], check=True, capture_output=True, text=True)
        return done.stdout.partition("\n")[0]

    graph, frames = source.with_suffix(".ci"), source.with_suffix(".su")
    for earlier in (graph, frames):
        earlier.unlink(missing_ok=True)
    build: list[str | Path] = ["-c", source, "-o", source.with_suffix(".o")]
    for options in (["-fstack-usage", "-fcallgraph-info=su"], ["-fstack-usage"]):
        try:
            run(*options, *build)
            break
        except subprocess.CalledProcessError:
            continue
    else:
        run(*build)
    if graph.exists():
        measured = deepest_chain(graph.read_text(errors="replace"))
    elif frames.exists():
        measured = sum(int(line.split(b"\t")[-2]) for line in frames.read_bytes().splitlines())
    else:
        return None
    return Stack(
        measured, f"{Path(command[0]).name} {run('-dumpversion')} for {run('-dumpmachine')}"
    )


def deepest_chain(graph: str) -> int:
    """Return the most bytes that a chain of calls takes, from GCC's -fcallgraph-info=su."""
    frames, callees = dict(_FRAME.findall(graph)), defaultdict(list)
    for caller, callee in _CALL.findall(graph):
        callees[caller].append(callee)

    @cache
    def depth(function: str) -> int:
        return int(frames.get(function, 0)) + max(map(depth, callees[function]), default=0)

    return max(map(depth, frames))
