"""Which nodes start, with which parameters. The launch files and `vdp run` both read this.

`ros2 launch` imports it outside the package's environment: the standard library only, here.
"""

import errno
import hashlib
import itertools
import json
import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from vdp_control.errors import InputError, unknown_name

CONTROLLERS = ("mpc", "nn")
SIMULATED_NAMESPACE = "/sim"
INHERITED_PARAMETER, INHERITED_FILE, PEERS = "--inherited-param", "--inherited-file", "--peers"
"""Our own options among a node's ROS arguments, which `parameter_files.take_files` takes out."""
_WIDEN_DISCOVERY = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS_LOCALHOST_ONLY",
    "ROS2_EASY_MODE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "CYCLONEDDS_URI",
)


@dataclass
class NodeGraph:
    """Nodes by executable name, with their parameters.

    The graph ends well when `leader` does, and fails when any node but an `optional` one ends.
    """

    nodes: dict[str, dict[str, object]]
    namespace: str
    environment: dict[str, str]
    leader: str
    optional: tuple[str, ...] = ()
    params_file: str = ""
    defaults: dict[str, dict[str, object]] = field(default_factory=dict)
    """By node, the parameters that `inherited` and `params_file` can override."""
    inherited: list[str | tuple[str, object]] = field(default_factory=list)
    """The parameter files, and names with values, that an including file sets for all nodes."""
    remappings: dict[str, str] = field(default_factory=dict)
    claim: ExitStack = field(default_factory=ExitStack)
    """Holds the namespace against other simulated graphs, until it is closed."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"/|(/[A-Za-z_]\w*)*", self.namespace, re.ASCII):
            raise InputError(f"namespace: {self.namespace!r} is not a ROS name such as /robot")

    def ros_arguments(self, node: str) -> list[str]:
        """Return what follows --ros-args. Of two values for a parameter, the later wins."""
        remappings = ({"__ns": self.namespace} if self.namespace else {}) | self.remappings
        words = [word for old, new in remappings.items() for word in ("-r", f"{old}:={new}")]
        words += _settings(self.defaults.get(node, {}))
        for item in self.inherited:
            if isinstance(item, tuple):
                words += [INHERITED_PARAMETER, json.dumps(item, default=str)]
            else:
                words += [INHERITED_FILE, str(item)]
        if self.params_file:
            words += ["--params-file", self.params_file, PEERS, ",".join(self.nodes)]
        return [*words, *_settings(self.nodes[node])]

    def carries_on(self, node: str, status: int) -> bool:
        """Whether the graph outlives a node. It never outlives one that refused its settings."""
        return node in self.optional and status != InputError.exit_status


def simulated(
    parameters: Mapping[str, object],
    *,
    controller: str = "",
    record: bool = False,
    realtime: bool = False,
    namespace: str = SIMULATED_NAMESPACE,
    discover_network: bool = False,
    params_file: str = "",
) -> NodeGraph:
    """Plant, reference, controller, timing and, to `record`, the logger.

    Each node takes those of `parameters` that it knows. The controller is the network if there
    is a model. By default a run lasts 60 s, and a recording 1,800 s. The graph has a clock of its
    own, in its namespace.
    """
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    controller = _controller(controller or ("nn" if "model" in given else "mpc"))
    for name in ("pace", "awaits"):
        if name in given:
            raise InputError(f"{name}: a simulated graph sets this itself; see realtime:=true")
    given["pace"] = "real_time" if realtime else "lockstep"
    others = ["reference_node", controller, "timing_node"]
    others += ["logger_node"] if record or "bag" in given else []
    nodes = {"plant_node": given | {"awaits": ",".join(others)}} | {n: dict(given) for n in others}

    environment = dict(os.environ) if discover_network else local_environment()
    graph = NodeGraph(nodes, f"/{namespace.strip('/')}", environment, "plant_node", (), params_file)
    graph.defaults["plant_node"] = {"duration": 1800 if record else 60}
    graph.remappings["/clock"] = "clock"
    _claim_namespace(graph)
    return graph


def deployed(
    parameters: Mapping[str, object],
    *,
    controller: str = "",
    namespace: str = "",
    params_file: str = "",
) -> NodeGraph:
    """The controller, disabled unless `parameters` says otherwise, and the timing node."""
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    controller = _controller(controller or "nn")
    if "model" not in given and (controller == "nn_node" or "problem" not in given):
        raise InputError("deploying needs an explicit model, as model:=FILE")
    if str(given.get("require_safe", True)).lower() not in ("true", "1"):
        raise InputError("require_safe: a deployed controller always needs its `safe` values")
    timing = {name: given.pop(name, None) for name in ("deadline", "summary")}
    timing["use_sim_time"] = given.get("use_sim_time")
    # `enabled` is always an argument, so that no file, such as a dump, can start a robot moving.
    nodes = {controller: {"enabled": False} | given | {"require_safe": True}, "timing_node": timing}
    namespace = namespace and f"/{namespace.strip('/')}"
    return NodeGraph(nodes, namespace, dict(os.environ), controller, ("timing_node",), params_file)


def local_environment() -> dict[str, str]:
    """Return this process's environment, changed so that ROS discovers this host alone."""
    environment = {k: v for k, v in os.environ.items() if k not in _WIDEN_DISCOVERY}
    if "zenoh" in environment.get("RMW_IMPLEMENTATION", ""):  # which ignores the range
        del environment["RMW_IMPLEMENTATION"]
    environment |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "SKIP_DEFAULT_XML": "1"}
    return environment | dds_profile(environment)


def dds_profile(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variable that gives Fast DDS 3 our profile, or nothing if the user has one."""
    named = any(name.endswith("_DEFAULT_PROFILES_FILE") for name in environment)
    in_folder = Path("DEFAULT_FASTDDS_PROFILES.xml").exists()
    if named or (in_folder and environment.get("SKIP_DEFAULT_XML") != "1"):
        return {}
    return {"FASTDDS_DEFAULT_PROFILES_FILE": str(Path(__file__).with_name("fastdds.xml"))}


def _settings(parameters: Mapping[str, object]) -> Iterator[str]:
    """Quote each value as text, so that the node checks it and ROS does not guess its type."""
    for name, value in parameters.items():
        if value not in (None, ""):
            is_switch = name == "use_sim_time" and str(value).lower() in ("true", "false")
            text = str(value).lower() if is_switch else json.dumps(str(value), ensure_ascii=False)
            yield from ("-p", f"{name}:={text}")


def _controller(name: str) -> str:
    if name not in CONTROLLERS:
        raise InputError(unknown_name("controller", name, CONTROLLERS))
    return f"{name}_node"


def _claim_namespace(graph: NodeGraph) -> None:
    """Move to NAMESPACE/run2, and so on, while another graph on this host has the namespace.

    An abstract socket's name is the lock: it has DDS's reach, and dies with its process.
    """
    lock = graph.claim.enter_context(socket.socket(socket.AF_UNIX))
    domain, first = graph.environment.get("ROS_DOMAIN_ID") or "0", graph.namespace
    for n in itertools.count(2):
        try:
            lock.bind(f"\0vdp {hashlib.sha256((domain + graph.namespace).encode()).hexdigest()}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            graph.namespace = f"{first.rstrip('/')}/run{n}"
        else:
            return
