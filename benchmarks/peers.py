"""The same MPC in other tools, each set up to be as fast as we know how.

Each peer is called like a controller. They take problems with no outputs, signals or preview.
"""

import subprocess
import tempfile
import warnings
from pathlib import Path

import casadi as ca
import numpy as np

from vdp_control.problem.maths import Maths

TOLERANCE = 1e-6
CASADI = Path(ca.__file__).parent


def dynamics(p):
    """Return one command step as a CasADi function of x and u."""
    x, u = ca.SX.sym("x", p.nx), ca.SX.sym("u", p.nu)
    return ca.Function("F", [x, u], [Maths(p).step(x, u, ca.SX(0, 1))])


def residuals(p, x, r, u=None, u_prev=None):
    """Return the vector whose sum of squares is a stage's cost or, without u, the terminal one."""
    maths, idle = Maths(p), ca.SX.zeros(p.nu)
    weights = p.w_terminal if u is None else np.r_[p.w_track, p.w_move, p.w_effort]
    errors = maths.residuals(x, maths.target(r), *((idle, idle) if u is None else (u, u_prev)))
    return ca.vertcat(*(weights[i] ** 0.5 * errors[int(i)] for i in np.flatnonzero(weights)))


def single_shooting(p):
    """Return the NLP in the scaled inputs, its residuals, and the bounds."""
    F, span = dynamics(p), np.ptp(p.u_limits, axis=1)
    z, U = ca.SX.sym("z", p.nz), ca.SX.sym("u", p.nu, p.horizon)
    x, r, u_prev = ca.vertsplit(z, [0, p.nx, p.nx + p.nr, p.nz])
    limited = np.flatnonzero(np.isfinite(p.x_limits).any(axis=1)).tolist()
    errors, g = [], []
    for k in range(p.horizon):
        u = U[:, k] * span
        errors.append(residuals(p, x, r, u, u_prev))
        x, u_prev = F(x, u), u
        g += [x[i] for i in limited]
    errors = ca.vertcat(*errors, residuals(p, x, r))
    nlp = {"x": ca.vec(U), "p": z, "f": ca.sumsqr(errors), "g": ca.SX(ca.vertcat(*g))}
    lbx, ubx = np.tile(p.u_limits.T / span, p.horizon)
    lbg, ubg = np.tile(p.x_limits[limited].T, p.horizon)
    return nlp, errors, {"lbx": lbx, "ubx": ubx, "lbg": lbg, "ubg": ubg}


def multiple_shooting(p):
    """Return the NLP in (s[0], u[0], s[1], ...), its bounds, and a function for a first guess.

    s is the state, then u_prev if anything depends on it. All variables are scaled.
    """
    F, N = dynamics(p), p.horizon
    rated = np.flatnonzero(np.isfinite(p.u_max_change)).tolist()
    memory = p.nu if p.w_move.any() or rated else 0
    span = np.ptp(p.u_limits, axis=1)
    scale = np.r_[np.ptp(p.x_range, axis=1), span[:memory]]
    z = ca.SX.sym("z", p.nz)
    x0, r, u_prev = ca.vertsplit(z, [0, p.nx, p.nx + p.nr, p.nz])
    S = [ca.SX.sym("s", len(scale)) for _ in range(N + 1)]
    U = [ca.SX.sym("u", p.nu) for _ in range(N)]
    free = np.full((len(scale), 2), [-np.inf, np.inf])
    limits = np.vstack([p.x_limits, free[:memory]]) / scale[:, None]

    def node(x, u):
        return (ca.vertcat(x, u) if memory else x) / scale

    cost, g, widths, variables, box = 0, [], [], [], []
    for k in range(N):
        s, u = S[k] * scale, U[k] * span
        x, before = s[: p.nx], s[p.nx :] if memory else u
        cost += ca.sumsqr(residuals(p, x, r, u, before))
        equalities = [S[k + 1] - node(F(x, u), u)] + [S[0] - node(x0, u_prev)] * (k == 0)
        g += equalities + [u[i] - before[i] for i in rated]
        widths += [0.0] * len(scale) * len(equalities) + p.u_max_change[rated].tolist()
        variables += [S[k], U[k]]
        box += [limits if k else free, p.u_limits / span[:, None]]
    cost += ca.sumsqr(residuals(p, (S[N] * scale)[: p.nx], r))
    nlp = {"x": ca.vertcat(*variables, S[N]), "p": z, "f": cost, "g": ca.vertcat(*g)}
    lbx, ubx = np.vstack([*box, limits]).T
    bounds = {"lbx": lbx, "ubx": ubx, "lbg": -np.array(widths), "ubg": np.array(widths)}
    guess = ca.vertcat(*[node(x0, u_prev), u_prev / span] * N, node(x0, u_prev))
    return nlp, bounds, ca.Function("guess", [z], [guess]), len(scale)


class Generated:
    """A CasADi solver generated as C, called through buffers and warm started."""

    def __init__(self, p, solver, bounds, libraries, first=0, guess=None):
        z = ca.MX.sym("z", p.nz)
        warm = {
            name: ca.MX.sym(name, solver.sparsity_in(name)) for name in ("x0", "lam_x0", "lam_g0")
        }
        out = solver(p=z, **warm, **bounds)
        u = out["x"][first : first + p.nu] * np.ptp(p.u_limits, axis=1)
        step = ca.Function("step", [z, *warm.values()], [u, out["x"], out["lam_x"], out["lam_g"]])
        with tempfile.TemporaryDirectory() as folder:
            generator = ca.CodeGenerator("step.c")
            generator.add(step)
            source = generator.generate(f"{folder}/")
            flags = ["-O3" if Path(source).stat().st_size < 2e6 else "-O1", "-march=native", "-w"]
            flags += ["-shared", "-fPIC", f"-L{CASADI}", f"-Wl,-rpath,{CASADI}"]
            flags += [f"-I{CASADI}/include{sub}" for sub in ("", "/daqp", "/blasfeo/include")]
            links = [f"-l{name}" for name in [*libraries, "m"]]
            subprocess.run(["cc", source, *flags, *links, "-o", f"{folder}/step.so"], check=True)
            self.function = ca.external("step", f"{folder}/step.so")
        self.z, self.u, self.guess = np.zeros(p.nz), np.zeros(p.nu), guess
        self.x, self.ref, self.u_prev = p.split(self.z)
        self.warm = [np.zeros(symbol.nnz()) for symbol in warm.values()]
        self.buffer, self.run = self.function.buffer()
        for i, array in enumerate([self.z, *self.warm]):
            self.buffer.set_arg(i, memoryview(array))
        for i, array in enumerate([self.u, *self.warm]):
            self.buffer.set_res(i, memoryview(array))

    def start(self, z):
        for array in self.warm:
            array[:] = 0
        if self.guess:
            self.warm[0][:] = self.guess(z).full().ravel()

    def __call__(self, x, ref, u_prev):
        self.x[...], self.ref[...], self.u_prev[...] = x, ref, u_prev
        self.run()
        return self.u.copy()


def sqp_daqp(p):
    """CasADi's SQP with DAQP: single shooting, Gauss-Newton, full steps."""
    nlp, errors, bounds = single_shooting(p)
    J = ca.jacobian(errors, nlp["x"])
    weight, multipliers = ca.SX.sym("weight"), ca.SX.sym("multipliers", nlp["g"].numel())
    hessian = 2 * weight * J.T @ J + 1e-9 * ca.SX.eye(J.shape[1])
    options = {
        "hess_lag": ca.Function("hess_lag", [nlp["x"], nlp["p"], weight, multipliers], [hessian]),
        "qpsol": "daqp",
        "qpsol_options": {"error_on_fail": False},
        "max_iter_ls": 0,
        "calc_lam_p": False,
        "tol_pr": TOLERANCE,
        "tol_du": TOLERANCE,
    }
    options |= {f"print_{what}": False for what in ("time", "header", "iteration", "status")}
    return Generated(p, ca.nlpsol("sqp", "sqpmethod", nlp, options), bounds, ["daqp"])


def fatrop(p):
    """CasADi's fatrop: multiple shooting, interior point, warm started."""
    nlp, bounds, guess, first = multiple_shooting(p)
    options = {
        "structure_detection": "auto",
        "equality": (bounds["ubg"] == 0).tolist(),
        "fatrop": {"print_level": 0, "tol": TOLERANCE, "mu_init": 1e-5},
        "calc_lam_p": False,
        "print_time": False,
    }
    solver = ca.nlpsol("fatrop", "fatrop", nlp, options)
    return Generated(p, solver, bounds, ["fatrop", "blasfeo"], first, guess)


class DoMpc:
    """do-mpc with its default solver, IPOPT, on the same discrete model."""

    def __init__(self, p):
        with warnings.catch_warnings(action="ignore"):
            import do_mpc
        model = do_mpc.model.Model("discrete")
        x, u = model.set_variable("_x", "x", p.nx), model.set_variable("_u", "u", p.nu)
        r = model.set_variable("_p", "r", p.nr)
        model.set_rhs("x", dynamics(p)(x, u))
        model.setup()
        mpc = self.mpc = do_mpc.controller.MPC(model)
        mpc.settings.n_horizon, mpc.settings.t_step = p.horizon, p.step
        mpc.settings.supress_ipopt_output()
        mpc.settings.nlpsol_opts["ipopt.tol"] = TOLERANCE
        mpc.set_objective(ca.sumsqr(residuals(p, x, r)), ca.sumsqr(residuals(p, x, r, u, u)))
        mpc.set_rterm(u=p.w_move)
        for side, name in enumerate(["lower", "upper"]):
            mpc.bounds[name, "_u", "u"] = p.u_limits[:, side]
            mpc.bounds[name, "_x", "x"] = mpc.terminal_bounds[name, "x"] = p.x_limits[:, side]
        mpc.scaling["_x", "x"] = np.ptp(p.x_range, axis=1)
        self.problem, self.parameters = p, mpc.get_p_template(1)
        mpc.set_p_fun(lambda _: self.parameters)
        mpc.setup()

    def start(self, z):
        self.mpc.x0, _, self.mpc.u0 = self.problem.split(z)
        self.mpc.set_initial_guess()

    def __call__(self, x, ref, u_prev):
        self.parameters["_p", 0, "r"] = ref
        self.mpc.u0 = u_prev
        return self.mpc.make_step(x).ravel()
