"""The MPC as the manual states it, solved by IPOPT: what the tests hold our solver against.

It is written from the problem file's keys alone, and shares no cost or limit with the package.
"""

import casadi as ca
import numpy as np

from vdp_control.problem.discretisation import rk4
from vdp_control.problem.maths import SYMBOLIC_FUNCTIONS

OPTIONS = {"tol": 1e-11, "print_level": 0, "sb": "yes", "bound_relax_factor": 0, "mu_init": 1e-3}


class Ipopt:
    """`ipopt(x, ref, u_prev[, signals])` gives the first command, or None where IPOPT fails."""

    def __init__(self, p):
        self.problem, N = p, p.horizon
        self.opti = opti = ca.Opti()
        self.given = [opti.parameter(*shape) for shape in [(p.nx,), (p.nr, N + 1), (p.nu,)]]
        self.given.append(opti.parameter(p.ns, N + 1))
        x0, ref, u_prev, s = self.given
        self.x_scale, self.u_scale = np.ptp(p.x_range, axis=1), np.ptp(p.u_limits, axis=1)
        self.x, self.u = opti.variable(p.nx, N), opti.variable(p.nu, N)
        x = ca.horzcat(x0, ca.diag(self.x_scale) @ self.x)
        u = ca.diag(self.u_scale) @ self.u
        step, outputs = _functions(p)
        cost = 0
        for i in range(N + 1):
            y = outputs(x[:, i], u[:, min(i, N - 1)], s[:, i])
            for j, (name, entry) in enumerate(p.quantities.items()):
                wanted = ref[p.reference_names.index(name), i] if name in p.references else 0
                error = y[j] - wanted
                error = ca.atan2(ca.sin(error), ca.cos(error)) if entry.angle else error
                cost += (p.cost.track if i < N else p.cost.terminal).get(name, 0) * error**2
                if i != (N if p.y_uses_input[j] else 0):
                    cost += self._limit(y[j], entry)
            if i < N:
                opti.subject_to((x[:, i + 1] - step(x[:, i], u[:, i], s[:, i])) / self.x_scale == 0)
                cost += self._inputs(u[:, i], u[:, i - 1] if i else u_prev)
        opti.minimize(cost)
        opti.solver("ipopt", {"print_time": False, "expand": True}, OPTIONS)

    def _limit(self, y, entry):
        """Add the limits of a state or output, and return the cost of exceeding soft ones."""
        (low, high), width = entry.limits, np.ptp(entry.range)
        excess = width * self.opti.variable() if entry.soft else 0
        for beyond in [low - y] * (low > -np.inf) + [y - high] * (high < np.inf):
            self.opti.subject_to((beyond - excess) / width <= 0)
        return (entry.soft or 0) * excess**2

    def _inputs(self, u, before):
        p, cost = self.problem, 0
        for j, (name, entry) in enumerate(p.inputs.items()):
            move, most, span = u[j] - before[j], entry.rate * p.step, self.u_scale[j]
            low, high = entry.limits
            self.opti.subject_to(self.opti.bounded(low / span, u[j] / span, high / span))
            if most < np.inf:
                self.opti.subject_to(self.opti.bounded(-most / span, move / span, most / span))
            cost += p.cost.move.get(name, 0) * move**2
            cost += p.cost.effort.get(name, 0) * (u[j] - entry.trim) ** 2
        return cost

    def __call__(self, x, ref, u_prev, signals=(), *, start=None):
        """`start` is a plan to begin from, with x (N + 1, nx) and u (N, nu)."""
        p, opti = self.problem, self.opti
        values = x, _told(p, ref, p.references), u_prev, _told(p, signals, p.signals)
        for parameter, value in zip(self.given, values, strict=True):
            if parameter.numel():
                opti.set_value(parameter, value)
        for variable, scale, guess in [
            (self.x, self.x_scale, start.x[1:] if start else [x] * p.horizon),
            (self.u, self.u_scale, start.u if start else [u_prev] * p.horizon),
        ]:
            opti.set_initial(variable, (np.array(guess) / scale).T)
        try:
            solution = opti.solve()
        except RuntimeError:
            return None
        self.cost = solution.value(opti.f)
        return np.reshape(solution.value(self.u[:, 0]), -1) * self.u_scale


def _told(p, values, entries):
    """Return a column for each step, in which an entry without preview keeps its first value."""
    rows = np.broadcast_to(values, (p.horizon + 1, len(entries)))
    return np.where([entry.preview for entry in entries.values()], rows, rows[0]).T


def _functions(p):
    x, u, s = (ca.SX.sym("v", size) for size in (p.nx, p.nu, p.ns))

    def slope(x):
        return ca.vertcat(*p.derivative(x, u, SYMBOLIC_FUNCTIONS, signals=s))

    end = x
    for _ in range(p.substeps):
        end = rk4(slope, end, p.step / p.substeps)
    y = ca.vertcat(x, *p.output_values(x, u, SYMBOLIC_FUNCTIONS, signals=s))
    return ca.Function("step", [x, u, s], [end]), ca.Function("outputs", [x, u, s], [y])
