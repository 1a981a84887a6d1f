"""mpc_node: the problem's MPC, whose weights, limits and parameters can be set while it runs."""

import sys
from functools import partial
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor

from vdp_control.control.building import build_controller
from vdp_control.control.controller import Controller
from vdp_control.errors import InputError
from vdp_control.nodes.base import run_node
from vdp_control.nodes.controller_node import ControllerNode
from vdp_control.nodes.parameters import MpcParameters
from vdp_control.problem.problem import Problem
from vdp_control.problem.tunable import tunable_numbers, tuned

SWITCH_INTERVAL = 50e-6
"""Seconds for which the thread that checks a new value can keep the loop's thread waiting."""


class MpcNode(ControllerNode):
    """A new value is checked and prepared beside the loop, which stops only to copy numbers."""

    parameters: MpcParameters

    def _build(self, model: str) -> Controller:
        return self._mpc(self.parameters.load())

    def _mpc(self, problem: Problem) -> Controller:
        return build_controller(problem, max_iterations=self.parameters.max_iterations)

    def _declare_more(self, problem: Problem) -> None:
        sys.setswitchinterval(SWITCH_INTERVAL)
        numbers = tunable_numbers(problem)
        self._tunable = [name for name in numbers if not self.ros.has_parameter(name)]
        for name in self._tunable:  # of any type, as `2` is a number too; `tuned` checks it
            descriptor = ParameterDescriptor(description="Of the problem.", dynamic_typing=True)
            self.ros.declare_parameter(name, numbers[name], descriptor, ignore_override=True)

    def _change(self, changes: dict[str, Any]) -> None:
        if not (numbers := {name: changes[name] for name in self._tunable if name in changes}):
            return
        problem = tuned(self._loop.problem, numbers)
        if change := self._loop.prepare_tuning(problem):
            with self.spinner.lock:
                change()
            self._publish_problem(problem)
        elif self._loop.enabled:
            raise InputError(
                "the problem has no such limit or weight so far, and adding one takes a compile: "
                "disable the controller first, or give it a wide limit or a weight of 0 in the file"
            )
        else:
            self._swap(self._mpc(problem), retuned=True)


main = partial(run_node, "mpc_node", MpcNode)
