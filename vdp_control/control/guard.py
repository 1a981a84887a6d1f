"""A network with the MPC behind it. The guard is tested, not proved."""

import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.control.controller import OUTCOMES, KernelController, Status
from vdp_control.control.mpc import Plan, last_plan, mpc_kernel, unmet_limits
from vdp_control.control.policy import NOT_FINITE_REASON, Policy
from vdp_control.errors import InputError, unknown_name
from vdp_control.native.dynamics import step_kernel, violation_kernel
from vdp_control.native.program import Program
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.solver.codes import (
    FAILED,
    INFEASIBLE,
    NETWORK,
    OUT_OF_ITERATIONS,
    SAFE,
    SOLVED,
    WAITING,
)
from vdp_control.solver.sqp import SQP

MAX_ITERATIONS = 30


class Screen:
    """The kernel that decides whether a network may answer.

    Attributes:
        reasons: why it may not, by the number that `objection` returns.
    """

    def __init__(self, policy: Policy, tolerance: float) -> None:
        problem, layout = policy.problem, policy.problem.layout
        self.network, self.tolerance = policy.kernel, tolerance
        names, self.region = policy.model.feature_names, policy.model.feature_region.copy()
        self.watched = constant(
            (i for i, name in enumerate(names) if name not in layout.names[layout.u_prev.span]),
            np.int64,
        )
        if not policy.model.graph.features:  # of z itself, some rows of a preview are never read
            self.watched = constant(np.union1d(np.r_[layout.x.span], layout.exogenous), np.int64)
        self.limited = tuple(np.flatnonzero(np.isfinite(problem.y_limits).any(axis=1)).tolist())
        self.steps = problem.horizon if self.limited else 1
        if self.limited:
            self.advance, self.violation = step_kernel(problem), violation_kernel(problem)
        self.x, self.signals = layout.x.of(self.network.z), layout.signals.now(self.network.z)
        self.ny, self.previews = (
            problem.ny,
            constant(layout.exogenous[:, layout.previewed], np.int64),
        )

        outside = [name.replace("ref.", "the reference of ") for name in names]
        self.reasons = (
            "",
            NOT_FINITE_REASON,
            *(f"the network is predicted to break the limits of {y}" for y in problem.y_names),
            *(f"{name.partition('[')[0]} is outside the trained region" for name in outside),
        )
        self.NOT_FINITE, self.BREAKS, self.OUTSIDE = 1, 2, 2 + problem.ny

    def objection(self, z: Array, u: Array) -> int:
        """Leave the network's command in `u`. Return the number of a reason to refuse it, or 0."""
        self.network.z[:] = z
        for k in range(self.steps):
            code = self.network.step()
            if k == 0:
                u[:] = self.network.u
                for j in range(len(self.watched)):
                    i = self.watched[j]
                    if not self.region[i, 0] <= self.network.graph.features[i] <= self.region[i, 1]:
                        return self.OUTSIDE + int(i)
            if code != NETWORK:
                return self.NOT_FINITE
            if self.limited:
                broken = self._predict()
                if broken >= 0:
                    return self.BREAKS + broken
        return 0

    def _predict(self) -> int:
        """Move the network's input on by a step. Return an entry of y beyond its limits, or -1."""
        network, nu = self.network, len(self.network.u)
        x, held = np.empty(len(self.x)), np.empty(nu + len(self.signals))
        excess = np.empty(self.ny)
        x[:] = self.x
        held[:nu] = network.u
        held[nu:] = self.signals
        network.u_prev[:] = network.u
        for k in range(len(self.previews) - 1):  # the last row is held
            for j in range(self.previews.shape[1]):
                network.z[self.previews[k, j]] = network.z[self.previews[k + 1, j]]
        self.advance(x, held, self.x)
        self.violation(x, held, self.x, self.signals, excess)
        for i in self.limited:
            if not excess[i] <= self.tolerance:
                return i
        return -1


class GuardKernel:
    """The screened policy and its fallback as one kernel."""

    def __init__(self, policy: Policy, mpc: SQP | None, tolerance: float) -> None:
        problem = policy.problem
        self.screen, self.mpc = Screen(policy, tolerance), mpc
        self.z, self.u = np.zeros(problem.nz), np.zeros(problem.nu)
        self.objection, self.u_safe = np.zeros(1, np.int64), problem.u_safe

    def step(self) -> int:
        self.objection[0] = self.screen.objection(self.z, self.u)
        if not self.objection[0]:
            return NETWORK
        if self.mpc is None:
            self.u[:] = self.u_safe
            return SAFE
        self.mpc.z[:] = self.z
        code = self.mpc.step()
        self.u[:] = self.mpc.u
        return code

    def reset(self) -> None:
        if self.mpc is not None:
            self.mpc.reset()


class Guard(KernelController):
    """A policy that answers only where it was trained and is predicted to keep the hard limits.

    The prediction follows the network on the problem's model, over the MPC's horizon. When the
    network is refused, `status.reason` says why.

    Args:
        policy: The network.
        fallback: Who answers then: "mpc", or "safe" for the inputs' `safe` values.
        max_iterations: Bounds the work of that MPC.
        tolerance: The share of a range by which a prediction may exceed its limit.
    """

    kernel: GuardKernel
    explained = (SOLVED, INFEASIBLE, OUT_OF_ITERATIONS, FAILED, SAFE)

    def __init__(
        self,
        policy: Policy,
        *,
        fallback: str = "mpc",
        max_iterations: int = MAX_ITERATIONS,
        tolerance: float = LIMIT_TOLERANCE,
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

    @property
    def plan(self) -> Plan | None:
        """The MPC's plan if it gave the last command, and otherwise None."""
        return last_plan(self, self.kernel.mpc) if self.kernel.mpc else None

    def explain(self, code: int) -> Status:
        kernel, view = self.kernel, self.program.view
        limits: tuple[str, ...] = ()
        if kernel.mpc and code == INFEASIBLE:
            limits = unmet_limits(self.problem, view(kernel.mpc.unmet))
        return Status(OUTCOMES[code], limits, kernel.screen.reasons[view(kernel.objection)[0]])


def fell_back(codes: Array) -> Array:
    """Tell which of a guard's step codes, as `run_episodes` returns them, are fallbacks."""
    return np.asarray((codes >= 0) & (codes != NETWORK) & (codes != WAITING))


def refusals(policy: Policy, z: Array) -> Array:
    """Tell at which of the rows z, (n, nz), a guard would refuse the network. No MPC is built."""
    screen, nu = Screen(policy, LIMIT_TOLERANCE), policy.problem.nu

    def screen_rows(z: Array, refused: Array) -> None:
        u = np.empty(nu)
        for k in range(len(z)):
            refused[k] = screen.objection(z[k], u) != 0

    z, refused = np.ascontiguousarray(z, float), np.empty(len(z), bool)
    Program(screen_rows, z, refused).map_rows(z, refused)
    return refused
