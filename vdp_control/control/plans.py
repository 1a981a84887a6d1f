"""What a controller expects to happen, whether or not it has made a plan."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import Controller, Outcome
from vdp_control.control.guard import Guard
from vdp_control.control.mpc import MPC, Plan
from vdp_control.control.policy import Policy
from vdp_control.native.dynamics import step_kernel
from vdp_control.native.program import Program


class Predictor:
    """Gives the MPC's plan or, for a network, rolls it forward on the model.

    Making one for a network compiles the model's step.
    """

    def __init__(self, controller: Controller) -> None:
        self.controller, problem = controller, controller.problem
        policy = controller.policy if isinstance(controller, Guard) else controller
        if isinstance(policy, Policy):
            self._network = policy.program.clone()
            self._run_network = self._network.bare()
            self._z, self._u = map(self._network.view, (policy.kernel.z, policy.kernel.u))
            x, held = np.zeros(problem.nx), np.zeros(problem.nu + problem.ns)
            advance = step_kernel(problem)

            def step() -> None:
                advance(x, held, x)

            self._model = Program(step)
            self._run_model = self._model.bare()
            self._x, self._held = self._model.view(x), self._model.view(held)

    def plan(self, z: Array) -> Plan | None:
        """Return the plan of the controller's last call, whose input was `z`, if there is one."""
        controller = self.controller
        if controller.status.outcome is Outcome.NETWORK:
            return self._roll_forward(z)
        return controller.plan if isinstance(controller, MPC | Guard) else None

    def _roll_forward(self, first: Array) -> Plan | None:
        problem, z = self.controller.problem, self._z
        layout, nu = problem.layout, problem.nu
        x, u = np.empty((problem.horizon + 1, problem.nx)), np.empty((problem.horizon, nu))
        state, u_prev, signals = layout.x.of(z), layout.u_prev.of(z), layout.signals.now(z)
        previews = layout.exogenous[:, layout.previewed]
        z[:] = first
        x[0] = self._x[:] = state
        for k in range(problem.horizon):
            if self._run_network() < 0:  # its input is not finite
                return None
            u[k] = u_prev[:] = self._held[:nu] = self._u
            self._held[nu:] = signals
            self._run_model()
            x[k + 1] = state[:] = self._x
            z[previews[:-1]] = z[previews[1:]]  # the last row is held
        return Plan(x, u)
