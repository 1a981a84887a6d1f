"""A controller behind its estimator, as one kernel."""

from vdp_control.control.controller import Kernel
from vdp_control.control.estimation import CONVERGING, TRACKING, EstimatorKernel
from vdp_control.control.settings import LoopSettings
from vdp_control.problem.problem import Problem
from vdp_control.solver.codes import FAILED, SAFE, WAITING


class SensedKernel:
    """Takes `readings`, and from `z` all but the state and the estimated signals, which it writes.

    Until the estimate has converged, `u` is the previous command and the code is WAITING. On a
    fault of the estimate it is the safe command and SAFE or, if there is none, likewise and FAILED.
    """

    def __init__(self, problem: Problem, controller: Kernel) -> None:
        self.controller, self.estimator = controller, EstimatorKernel(problem, LoopSettings())
        self.z, self.u, self.readings = controller.z, controller.u, self.estimator.filter.readings
        self._u_safe = problem.u_safe
        self._u_prev = problem.layout.u_prev.of(self.z)
        self._signals = problem.layout.signals.now(self.z)

    def reset(self) -> None:
        self.estimator.reset()
        self.controller.reset()

    def step(self) -> int:
        self.estimator.take_signals(self._signals)
        verdict = self.estimator.step(self._u_prev, 1.0)
        self.estimator.fill(self.z)
        if verdict == TRACKING:
            return self.controller.step()
        self.controller.reset()
        if self._u_safe is not None:  # noqa: SIM102 (a kernel decides this one as it is translated)
            if verdict != CONVERGING:
                self.u[:] = self._u_safe
                return SAFE
        self.u[:] = self._u_prev
        return WAITING if verdict == CONVERGING else FAILED
