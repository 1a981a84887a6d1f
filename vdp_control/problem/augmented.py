"""The plant as an estimator sees it: whatever is unknown is part of one state."""

from functools import cached_property

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.maths import Maths, Tuning
from vdp_control.problem.problem import Problem


class AugmentedPlant:
    """Its state is x, the estimated signals and, if `disturbed`, an offset on each input.

    The last two parts are constant in time. A vector called `given` holds all the signals, of
    which the estimated ones are not read, and then the parameters.

    Attributes:
        names: of the state's entries, less the offsets.
        signals, offsets: where those parts lie in the state.
        box: (size, 2), the range of each entry. An offset's is half its input's span either way.
        given: the problem's own values of that vector.
    """

    def __init__(self, problem: Problem, *, disturbed: bool = False) -> None:
        self.problem, estimated = problem, problem.sensing.estimated
        self.names = problem.sensing.unknowns
        self.size = len(self.names) + problem.nu * disturbed
        self.signals = slice(problem.nx, len(self.names))
        self.offsets = slice(len(self.names), self.size)
        spans = np.ptp(problem.u_limits, axis=1)[: problem.nu * disturbed]
        boxes = problem.x_range, problem.s_range[estimated], np.outer(spans, [-0.5, 0.5])
        self.box = np.vstack(boxes)
        self.given = np.r_[problem.s_start, Tuning.of(problem).parameters]

    def slope(self, state: ca.SX, u: ca.SX, given: ca.SX) -> ca.SX:
        """Return the state's derivative, per second."""
        maths, x, s = self._parts(state, given)
        acting = u + state[self.offsets] if self.size > len(self.names) else u
        return ca.vertcat(maths.slope(x, acting, s), ca.SX(self.size - self.problem.nx, 1))

    def readings(self, state: ca.SX, given: ca.SX) -> ca.SX:
        """Return the readings without their noise."""
        maths, x, s = self._parts(state, given)
        return maths.readings(x, s)

    def outputs(self, state: ca.SX, u: ca.SX, given: ca.SX) -> ca.SX:
        """Return y."""
        maths, x, s = self._parts(state, given)
        return maths.outputs(x, u, s)

    def symbols(self) -> tuple[ca.SX, ca.SX, ca.SX]:
        """Return a new state, u and `given`."""
        sizes = {"state": self.size, "u": self.problem.nu, "given": len(self.given)}
        state, u, given = (ca.SX.sym(name, size) for name, size in sizes.items())
        return state, u, given

    def linearised(self, state: Array, u: Array) -> tuple[Array, Array, Array, Array]:
        """Return the next state, and the Jacobians of that, of the readings and of y."""
        following, transition = (part.full() for part in self._step(state, np.eye(self.size), u))
        readings, outputs = (part.full() for part in self._jacobians(state, u))
        return following[:, 0], transition, readings, outputs

    @cached_property
    def _step(self) -> ca.Function:
        """From a state, directions in which to move it, and u, to the same a step later."""
        problem, (state, u, _), n = self.problem, self.symbols(), self.size
        direction = ca.SX.sym("direction", n)
        h = problem.step / problem.substeps
        after = rk4(lambda point: self.slope(point, u, ca.SX(self.given)), state, h)
        moved = ca.densify(ca.jtimes(after, state, direction))
        both = ca.vertcat(state, direction)
        step = ca.Function("substep", [both, u], [ca.vertcat(after, moved)]).fold(problem.substeps)
        start, along, held = ca.MX.sym("x", n), ca.MX.sym("d", n), ca.MX.sym("u", problem.nu)
        end = step(ca.vertcat(start, along), ca.repmat(held, 1, problem.substeps))
        return ca.Function("step", [start, along, held], [end[:n], end[n:]]).map(n)

    @cached_property
    def _jacobians(self) -> ca.Function:
        (state, u, _), given = self.symbols(), ca.SX(self.given)
        values = self.readings(state, given), self.outputs(state, u, given)
        return ca.Function("jacobians", [state, u], [ca.jacobian(y, state) for y in values])

    def _parts(self, state: ca.SX, given: ca.SX) -> tuple[Maths, ca.SX, ca.SX]:
        problem = self.problem
        s, parameters = ca.vertsplit(given, [0, problem.ns, given.numel()])
        for i, j in enumerate(problem.sensing.estimated.tolist(), problem.nx):
            s[j] = state[i]
        return Maths.with_parameters(problem, parameters), state[: problem.nx], s
