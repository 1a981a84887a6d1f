"""ROS parameter files, read as our other files are.

ROS's own reader refuses `[1, 0.5]`, lets a repeated key pass, and ignores a misspelt node.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from vdp_control.errors import InputError
from vdp_control.nodes.graph import INHERITED_FILE, INHERITED_PARAMETER, PEERS
from vdp_control.nodes.parameters import SCHEMAS
from vdp_control.problem.tunable import SECTIONS
from vdp_control.reading.documents import read_yaml

OF_ANY_NODE = {name for schema in SCHEMAS.values() for name in schema.model_fields} | {*SECTIONS}
_KEY = "ros__parameters"
_Section = tuple[str, dict[str, Any]]


class Given(NamedTuple):
    """A parameter's value, and where it came from.

    A `shared` one is offered to every node, and an `inherited` one comes from an including file.
    """

    value: Any
    source: str
    shared: bool = False
    inherited: bool = False


@dataclass
class Source:
    """A parameter file, or a `SetParameter` of an including launch file."""

    name: str
    inherited: bool = False
    """Whether an including launch file gives it to all nodes, so it need not be meant for ours."""
    sections: list[_Section] | None = None
    """By default read from the file `name`, once, since it may be a pipe."""
    later: set[str] = field(default_factory=set)
    """The names that are set after it on the command line, and so win."""

    def read(self, node: str) -> dict[str, Given]:
        """Return what it says to the node with the full name `node`, such as /sim/mpc_node."""
        given: dict[str, Given] = {}
        for section, values in self._load(node):
            name = _base_name(section)
            if _applies(section, node):
                given |= {
                    key: Given(value, self.name, "*" in name, self.inherited)
                    for key, value in values.items()
                }
            elif self._misspells(name, _base_name(node)):
                raise InputError(
                    f"{self.name}: unknown node {name!r} (did you mean {_base_name(node)!r}?)"
                )
        return given

    def check_audience(self, node: str, peers: Sequence[str]) -> str:
        """Refuse a file that is meant for our nodes and reaches none. Return a warning, or "".

        `peers` names the nodes that were started with the same file, if that is known.
        """
        namespace, _, name = node.rpartition("/")
        audience = [node, *(f"{namespace}/{peer}" for peer in peers or SCHEMAS)]
        sections = dict(self._load(node))
        ours = [section for section in sections if _applies(section, node)]
        heard = any(_applies(section, member) for section in sections for member in audience)
        complaint = f"{self.name}: no section is for {node}; it has {', '.join(sections) or 'none'}"
        if not (heard or self.inherited) and any(map(_looks_ours, sections.items())):
            raise InputError(f"{complaint}. Head one `{name}:`, which applies in any namespace")
        elsewhere = name in map(_base_name, sections) and name not in map(_base_name, ours)
        unused = not (ours or self.inherited or (peers and heard))
        return complaint if elsewhere or unused else ""

    def _misspells(self, name: str, node: str) -> bool:
        if name in SCHEMAS or name == node:
            return False
        cutoff = 1.0 if self.inherited else 0.9  # among strangers, rnn_node is no slip
        return bool(get_close_matches(name.lower().replace("-", "_"), [node], cutoff=cutoff))

    def _load(self, node: str) -> list[_Section]:
        if self.sections is None:
            try:
                self.sections = list(_sections(read_yaml(self.name), "", self.name))
            except InputError:
                if not self.inherited or _may_address(Path(self.name), node):
                    raise
                self.sections = []  # other nodes' files need not meet our stricter rules
        return self.sections


@dataclass
class Files:
    """What a command line says of parameters, beside what ROS reads for itself."""

    sources: list[Source] = field(default_factory=list)
    peers: Sequence[str] = ()
    """All the nodes of the graph, if a launch file started this one."""


def take_files(arguments: Sequence[str]) -> tuple[list[str], Files]:
    """Split a command line into what is for ROS, and the users' parameter files.

    The files that launch_ros writes hold Python tags, and are left to ROS.
    """
    rest: list[str] = []
    files = Files()
    for argument in arguments:
        option = rest[-1] if rest else ""
        if option == "--params-file" and not Path(argument).name.startswith("launch_params_"):
            files.sources.append(Source(argument))
        elif option == INHERITED_FILE:
            files.sources.append(Source(argument, inherited=True))
        elif option == INHERITED_PARAMETER:
            name, value = json.loads(argument)
            files.sources.append(Source("SetParameter", True, [("/**", {name: value})]))
        elif option == PEERS:
            files.peers = argument.split(",")
        else:
            for source in files.sources if option in ("-p", "--param") else ():
                source.later.add(argument.partition(":=")[0].rpartition(":")[2])
            rest.append(argument)
            continue
        rest.pop()
    return rest, files


def _base_name(name: str) -> str:
    return name.rpartition("/")[2]


def _applies(section: str, node: str) -> bool:
    """A section that is named without a namespace applies in every namespace."""
    pattern = re.escape(f"/{section.lstrip('/')}" if "/" in section else f"/**/{section}")
    return bool(re.fullmatch(pattern.replace(r"/\*\*", r"(/\w+)*").replace(r"\*", r"\w*"), node))


def _looks_ours(section: _Section) -> bool:
    """Whether it has the name of one of our nodes, or only parameters of theirs."""
    name, values = section
    keys = {key.partition(".")[0] for key in values} - {"use_sim_time"}
    return _base_name(name).lower() in SCHEMAS or (bool(keys) and keys <= OF_ANY_NODE)


def _may_address(file: Path, node: str) -> bool:
    """Whether a file that we cannot parse could have a section for `node`."""
    try:
        text = file.read_text(errors="replace")
    except OSError:
        return True
    return "/*" in text or _base_name(node) in text


def _sections(tree: dict[str, Any], name: str, path: str) -> Iterator[_Section]:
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
