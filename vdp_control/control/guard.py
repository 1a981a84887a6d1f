"""A network with the MPC behind it. The guard is tested, not proved."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController, Outcome, Status
from vdp_control.control.mpc import describe_solve, mpc_kernel
from vdp_control.control.policy import ANSWERED, NOT_FINITE_REASON, Policy
from vdp_control.errors import InputError, unknown_name
from vdp_control.native.dynamics import step_kernel
from vdp_control.solver.sqp import SQP

MAX_ITERATIONS = 30
TOLERANCE = 5e-4
"""By this share of a state's range, a prediction may exceed a limit and still pass."""

_REASON = 2**40  # a step's code is the MPC's, plus this times the number of the objection


class GuardKernel:
    """The policy, the prediction and the fallback as one kernel."""

    def __init__(self, policy: Policy, mpc: SQP | None, tolerance: float) -> None:
        problem = self.problem = policy.problem
        self.network, self.mpc = policy.kernel, mpc
        self.z, self.u = np.zeros(problem.nz), np.zeros(problem.nu)
        self.region = policy.model.region[: problem.nx + problem.nr].copy()
        self.limits = problem.x_limits + tolerance * np.diff(problem.x_range) * [-1, 1]
        self.limited = tuple(np.flatnonzero(np.isfinite(self.limits).any(axis=1)).tolist())
        self.advance = step_kernel(problem) if self.limited else None

        names = problem.state_names
        labels = [*names, *(f"the reference of {name}" for name in problem.reference_names)]
        self.reasons = (
            "",
            NOT_FINITE_REASON,
            *(f"the network is predicted to break the limits of {name}" for name in names),
            *(f"{label} is outside the trained region" for label in labels),
        )
        self.NOT_FINITE, self.BREAKS, self.OUTSIDE = 1, 2, 2 + problem.nx

    def step(self) -> int:
        objection = self._try_network()
        if not objection:
            return 0
        if self.mpc is None:
            self.u[:] = self.problem.u_safe
            return _REASON * objection
        self.mpc.z[:] = self.z
        code = self.mpc.step()
        self.u[:] = self.mpc.u
        return _REASON * objection + code

    def reset(self) -> None:
        if self.mpc is not None:
            self.mpc.reset()

    def _try_network(self) -> int:
        """Leave the network's command in `u`. Return the index of a reason to refuse it, or 0."""
        network = self.network
        for i in range(len(self.region)):
            if not self.region[i, 0] <= self.z[i] <= self.region[i, 1]:
                return self.OUTSIDE + i
        network.z[:] = self.z
        x = network.z[: self.problem.nx]
        for k in range(self.problem.horizon if self.limited else 1):
            if network.step() != ANSWERED:
                return self.NOT_FINITE
            if k == 0:
                self.u[:] = network.u
            if self.advance is not None:
                network.u_prev[:] = network.u
                self.advance(x, network.u, x)
                for j in self.limited:
                    if not self.limits[j, 0] <= x[j] <= self.limits[j, 1]:
                        return self.BREAKS + j
        return 0


class Guard(KernelController):
    """A policy that answers only where it was trained and is predicted to keep the state limits.

    The prediction follows the network on the problem's model, over the MPC's horizon. When the
    network is refused, `status.reason` says why.

    Args:
        policy: The network.
        fallback: Who answers then: "mpc", or "safe" for the inputs' `safe` values.
        max_iterations: Bounds the work of that MPC.
        tolerance: The share of a state's range by which a prediction may exceed its limit.
    """

    kernel: GuardKernel

    def __init__(
        self,
        policy: Policy,
        *,
        fallback: str = "mpc",
        max_iterations: int = MAX_ITERATIONS,
        tolerance: float = TOLERANCE,
    ) -> None:
        if not isinstance(policy, Policy):
            raise InputError(f"expected a Policy, as load_policy returns, not {policy!r}")
        if fallback not in ("mpc", "safe"):
            raise InputError(unknown_name("fallback", str(fallback), ("mpc", "safe")))
        if not 0 <= tolerance < 1:
            raise InputError(f"tolerance must be at least 0 and under 1, not {tolerance!r}")
        problem = policy.problem
        if fallback == "safe" and problem.u_safe is None:
            missing = ", ".join(name for name, u in problem.inputs.items() if u.safe is None)
            raise InputError(f"the safe fallback needs a `safe` value for the inputs: {missing}")
        self.policy, self.model = policy, policy.model
        mpc = mpc_kernel(problem, max_iterations) if fallback == "mpc" else None
        super().__init__(problem, GuardKernel(policy, mpc, tolerance))

    def describe(self, code: int) -> Status:
        objection, solve = divmod(code, _REASON)
        if not objection:
            return Status(Outcome.NETWORK)
        reason = self.kernel.reasons[objection]
        if self.kernel.mpc is None:
            return Status(Outcome.SAFE, reason=reason)
        solved = describe_solve(self.problem, solve)
        return Status(solved.outcome, solved.limits, reason)


def fell_back(codes: Array) -> Array:
    """Tell which of a guard's step codes, as `run_episodes` returns them, are fallbacks."""
    return codes >= _REASON
