"""ROS parameter files, read as our other files are.

ROS's own reader refuses `[1, 0.5]`, lets a repeated key pass, and ignores a misspelt node.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from vdp_control.errors import InputError, unknown_name
from vdp_control.nodes.parameters import SCHEMAS
from vdp_control.problem.documents import read_yaml

_KEY = "ros__parameters"


class Given(NamedTuple):
    """A parameter's value, and where it came from. A `shared` one is offered to every node."""

    value: Any
    source: str
    shared: bool = False


Files = dict[str, set[str]]
"""Each parameter file, with the names that are set after it on the command line, and so win."""


def take_files(arguments: Sequence[str]) -> tuple[list[str], Files]:
    """Split a command line into the rest and the users' parameter files.

    The files that launch_ros writes hold Python tags, and are left to ROS.
    """
    rest: list[str] = []
    files: Files = {}
    for argument in arguments:
        if rest[-1:] == ["--params-file"] and not Path(argument).name.startswith("launch_params_"):
            rest.pop()
            files[argument] = set()
            continue
        if rest[-1:] in (["-p"], ["--param"]):
            for later in files.values():
                later.add(argument.partition(":=")[0].rpartition(":")[2])
        rest.append(argument)
    return rest, files


def read_parameters(path: str, node: str) -> dict[str, Given]:
    """Return what a file says to the node with the full name `node`, such as /sim/mpc_node.

    A section that is named without a namespace applies in every namespace.
    """
    given: dict[str, Given] = {}
    for section, values in _sections(read_yaml(path), "", path):
        name = section.rpartition("/")[2]
        pattern = re.escape(f"/{section.lstrip('/')}" if "/" in section else f"/**/{section}")
        if re.fullmatch(pattern.replace(r"/\*\*", r"(/\w+)*").replace(r"\*", r"\w*"), node):
            given |= {key: Given(value, path, "*" in name) for key, value in values.items()}
        elif name not in SCHEMAS and get_close_matches(name, [node.rpartition("/")[2]], cutoff=0.9):
            raise InputError(f"{path}: {unknown_name('node', name, SCHEMAS)}")
    return given


def _sections(tree: dict[str, Any], name: str, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, branch in tree.items():
        if key == _KEY and name and isinstance(branch, dict | None):
            yield name, branch or {}
        elif isinstance(branch, dict) and key != _KEY:
            yield from _sections(branch, f"{name}/{key.lstrip('/')}" if name else key, path)
        else:
            raise InputError(
                f"{path}: {key}: expected a node's name or /**, under it `{_KEY}:` with two "
                "underscores, and under that the parameters"
            )
