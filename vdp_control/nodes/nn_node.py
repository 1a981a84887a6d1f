"""nn_node: a model's network behind its guard. The model can be changed while it is disabled."""

from functools import partial
from typing import Any

from vdp_control.control.building import build_controller
from vdp_control.control.controller import Controller
from vdp_control.errors import InputError
from vdp_control.network.file import read_model
from vdp_control.nodes.base import run_node
from vdp_control.nodes.controller_node import ControllerNode
from vdp_control.nodes.parameters import NnParameters
from vdp_control.reading.assignments import split
from vdp_control.scoring.clearance import check_cleared


class NnNode(ControllerNode):
    """Outside a simulation, it refuses a model whose own records speak against it."""

    parameters: NnParameters
    settable = ("enabled", "model")

    def _build(self, model: str) -> Controller:
        settings = self.parameters
        problem = settings.load() if settings.problem else None
        network, guard = read_model(model), settings.guard
        if not self.simulated:
            allow = split(settings.allow.strip("[]"))
            check_cleared(network, guarded=guard != "off", allow=allow, option="allow:={}")
        return build_controller(
            problem, network, guard=guard, max_iterations=settings.max_iterations
        )

    def _change(self, changes: dict[str, Any]) -> None:
        if "model" not in changes:
            return
        if self._loop.enabled or not (model := changes["model"]):
            raise InputError("disable the controller, then set `model` to a file")
        self._swap(self._deployable(self._build(model), model))


main = partial(run_node, "nn_node", NnNode)
