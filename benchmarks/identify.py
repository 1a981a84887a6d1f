"""`vdp identify`: accuracy and coverage over seeds, time on long logs, and two peers."""

import os
import resource
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from time import perf_counter, process_time

import casadi as ca
import click
import numpy as np
from scipy.optimize import least_squares
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from benchmarks.plant_logs import CASES, guessed, simulated_log, write_csv
from benchmarks.timing import print_table
from vdp_control import load_problem
from vdp_control.learning.identification.identify import identify_log
from vdp_control.learning.identification.predictor import Predictor
from vdp_control.problem.maths import Maths, Tuning

WINDOWS = (5, 10, 25)
"""Rows in each of the peers' shooting intervals. Each peer is timed at its quickest."""


def coverage(rows, seeds):
    table = []
    for title, case in CASES.items():
        names, errors, covered, failed = case.fit.split(","), [], [], 0
        for seed in range(seeds):
            problem, log = simulated_log(case, rows, seed)
            found = identify_log(log, guessed(problem, names, seed), names)
            failed += not found.ok or len(found.values) < len(names)
            for name, value in found.values.items():
                truth, (low, high) = problem.parameters[name], found.parameters[name].interval
                errors.append(100 * abs(value / truth - 1))
                covered.append(low <= truth <= high)
        figures = [np.median(errors), max(errors), 100 * np.mean(covered)]
        table.append([title, case.fit, failed, *map(float, figures)])
    headers = ["Plant", "Fitted", "Failed", "Median error, %", "Largest, %", "Covered, %"]
    print_table(f"{seeds} logs of {rows:,} rows each", headers, table)


def long_logs(rows):
    table = []
    for title in ("van_der_pol", "swing_up", "motor", "drone, feedback"):
        case = CASES[title]
        problem, log = simulated_log(case, rows, 0)
        with tempfile.TemporaryDirectory() as folder:
            csv, file = Path(folder, "log.csv"), Path(folder, "plant.yaml")
            write_csv(csv, problem, log)
            file.write_text(guessed(problem, case.fit.split(","), 0).to_yaml())
            command = [sys.executable, "-m", "vdp_control", "identify", csv, "--problem", file]
            command += ["--fit", case.fit, "-o", Path(folder, "fitted.yaml")]
            table.append([title])
            for _ in ("empty cache", "again"):
                start, cpu = perf_counter(), _children_seconds()
                environment = os.environ | {"XDG_CACHE_HOME": folder}
                subprocess.run(command, check=True, capture_output=True, env=environment)
                table[-1] += [perf_counter() - start, _children_seconds() - cpu]
    headers = ["Plant", "Empty cache, s", "CPU, s", "Again, s", "CPU, s"]
    print_table(f"The whole command on a CSV file of {rows:,} rows", headers, table)


def _children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class MultipleShooting:
    """Weighted errors in simulating short windows, each from a state that is fitted too.

    It is told the true noise, starts from the readings, and has exact derivatives compiled to C.
    """

    def __init__(self, problem, names, log, noise, window):
        nx, count, self.size = problem.nx, len(log) // window, len(names)
        self.guesses = np.array([problem.parameters[name] for name in names])
        factors, x = ca.SX.sym("factors", self.size), ca.SX.sym("x", nx)
        u, y = ca.SX.sym("u", problem.nu), ca.SX.sym("y", nx)
        values = dict(zip(names, ca.vertsplit(factors * self.guesses), strict=True))
        parameters = ca.vertcat(*problem.parameter_values(values).values())
        maths = Maths(problem, Tuning.of(problem)._replace(parameters=parameters))
        after = maths.step(x, u, ca.SX(problem.s_start))
        slopes = ca.SX.sym("slopes", nx, self.size + nx)  # of x, by the factors and the first state
        carried = ca.jacobian(after, x) @ slopes
        carried[:, : self.size] += ca.jacobian(after, factors)
        errors, jit = (x - y) / noise, {"jit": True, "cse": True}
        jit |= {"jit_cleanup": False, "jit_options": {"flags": ["-O2"], "cleanup": False}}
        weighted = ca.vec((ca.diag(1 / noise) @ slopes).T)
        step = ca.Function("step", [x, factors, u, y], [after, errors], jit)
        inputs = [ca.vertcat(x, ca.vec(slopes)), factors, u]
        sloped = ca.Function("sloped", inputs, [ca.vertcat(after, ca.vec(carried)), weighted], jit)

        rows, point = count * window, ca.MX.sym("point", self.size + count * nx)
        held, read = log.held[:rows, : problem.nu].T, log.readings[:rows].T
        factors, starts = point[: self.size], ca.reshape(point[self.size :], nx, count)
        residuals = ca.vec(step.mapaccum(window).map(count)(starts, factors, held, read)[1])
        seeds = np.tile(np.eye(nx, self.size + nx, self.size).reshape(-1, 1, order="F"), count)
        nonzeros = sloped.mapaccum(window).map(count)(ca.vertcat(starts, seeds), factors, held)[1]
        blocks = ca.kron(ca.Sparsity.diag(count), ca.Sparsity.dense(nx, window * nx))
        pattern = ca.vertcat(ca.Sparsity.dense(self.size, rows * nx), blocks)
        transposed = ca.sparsity_cast(ca.vec(nonzeros), pattern)
        self.start = np.r_[np.ones(self.size), read[:, ::window].ravel(order="F")]
        self.residuals = ca.Function("residuals", [point], [residuals])
        self.transposed = ca.Function("transposed", [point], [transposed])

    def scipy(self):
        pattern = self.transposed.sparsity_out(0)
        structure = np.array(pattern.row()), np.array(pattern.colind())
        errors, nonzeros = _on_arrays(self.residuals), _on_arrays(self.transposed)

        def jacobian(point):
            return csr_array((nonzeros(point), *structure), pattern.shape[::-1])

        options = {"x_scale": "jac", "ftol": 1e-6, "max_nfev": 50}
        return lambda: least_squares(errors, self.start, jacobian, **options).x

    def ipopt(self):
        """With the Gauss-Newton Hessian, as in CasADi's own example of identification."""
        point, none, weight = ca.MX.sym("x", len(self.start)), ca.MX.sym("p", 0), ca.MX.sym("w")
        errors, slopes = self.residuals(point), self.transposed(point)
        cost, gauss_newton = ca.sumsqr(errors) / 2, ca.triu(weight * (slopes @ slopes.T))
        options = {
            "grad_f": ca.Function("grad_f", [point, none], [cost, slopes @ errors]),
            "hess_lag": ca.Function("h", [point, none, weight, ca.MX(0, 1)], [gauss_newton]),
            "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-5, "max_iter": 50},
            "print_time": False,
            "no_nlp_grad": True,
            "calc_lam_p": False,
        }
        solver = ca.nlpsol("solver", "ipopt", {"x": point, "f": cost}, options)
        return lambda: solver(x0=self.start)["x"].full().ravel()


def _on_arrays(function):
    """Call a CasADi function without converting its argument or its result."""
    buffer, run = function.buffer()

    def call(point):
        result = np.empty(function.nnz_out(0))
        buffer.set_arg(0, point.data)
        buffer.set_res(0, result.data)
        run()
        return result

    return call


def _timed(function):
    start = process_time()
    return function(), process_time() - start


def peers(rows):
    table = []
    for title in ("van_der_pol, pushed", "cart_pole, feedback", "stirred_tank"):
        case = CASES[title]
        states, names = load_problem(case.problem).states, case.fit.split(",")
        case = case._replace(noise={name: case.noise.get(name, 0.01) for name in states})
        problem, log = simulated_log(case, rows, 0)
        guess = guessed(problem, names, 0)
        truth = np.array([problem.parameters[name] for name in names])
        identify_log(log, guess, names)
        found, seconds = _timed(lambda: identify_log(log, guess, names))  # noqa: B023
        with np.errstate(all="ignore"):  # as for the peers, building the functions is left out
            seconds -= _timed(lambda: Predictor(guess, names, log))[1]  # noqa: B023
        results = {"ours": [(seconds, [*found.values.values()])], "scipy": [], "ipopt": []}
        for window in WINDOWS:
            with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
                peer = MultipleShooting(guess, names, log, np.array([*case.noise.values()]), window)
                for name in ("scipy", "ipopt"):
                    point, seconds = _timed(getattr(peer, name)())
                    results[name].append((seconds, point[: peer.size] * peer.guesses))
        table.append([title])
        for runs in results.values():
            scored = [(seconds, float(100 * abs(v / truth - 1).max())) for seconds, v in runs]
            table[-1] += min(scored, key=lambda run: (run[1] > 2, run[0]))
    headers = ["Plant", *(f"{who}, {u}" for who in ("Ours", "SciPy", "IPOPT") for u in ("s", "%"))]
    print_table(f"CPU time and largest error on {rows:,} rows of every state", headers, table)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["coverage", "time", "peers"]))
@click.option("--seeds", default=100)
@click.option("--rows", type=int, help="[default: 2,000 for coverage, and 100,000 otherwise]")
def main(parts, seeds, rows):
    """Run some PARTS, by default all."""
    if not parts or "coverage" in parts:
        coverage(rows or 2000, seeds)
    if not parts or "time" in parts:
        long_logs(rows or 100_000)
    if not parts or "peers" in parts:
        peers(rows or 100_000)


if __name__ == "__main__":
    main()
