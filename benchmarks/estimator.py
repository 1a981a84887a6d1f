"""One step of the estimator, beside filterpy's extended Kalman filter and the MPC's own step."""

import time

import casadi as ca
import numpy as np
from filterpy.kalman import ExtendedKalmanFilter
from tabulate import tabulate

import vdp_control as vc
from vdp_control.problem.maths import Maths

STEPS = 1000


def reading(noise, *names):
    """Return a `sensors` section that reads some states."""
    return {f"{name}_sensor": {"formula": name, "noise": noise} for name in names}


def sensed_drone(position=0.005, attitude=0.005, gyro=0.01):
    """The drone, read by position, attitude and gyro, with its mass estimated."""
    sensors = reading(position, *"xyz") | reading(attitude, "qw", "qx", "qy", "qz")
    sensors |= reading(gyro, "wx", "wy", "wz")
    return vc.load_problem("drone", sensors=sensors, signals={"mass": {"estimate": True}})


def sensed_oscillator(noise=0.002):
    """Van der Pol, read by its position, with mu estimated."""
    mu = {"mu": {"range": [0.5, 1.5], "estimate": True}}
    return vc.load_problem("van_der_pol", parameters=None, signals=mu, sensors=reading(noise, "x1"))


class Filterpy(ExtendedKalmanFilter):
    """filterpy's filter, with the estimator's first guess and noise, and CasADi's Jacobians.

    The problem's signals must all be estimated.
    """

    def __init__(self, problem):
        nx, n, ours = problem.nx, problem.nx + problem.ns, vc.Estimator(problem)
        super().__init__(n, len(problem.sensors))
        self.x = np.r_[problem.x_range.mean(axis=1), problem.s_start]
        self.P, self.Q = ours.covariance, ours.process_covariance
        self.R, self._angle = np.diag(problem.sensing.noise**2), problem.sensing.angle
        maths, state, u = Maths(problem), ca.SX.sym("state", n), ca.SX.sym("u", problem.nu)
        x, s = ca.vertsplit(state, [0, nx, n])
        self._step = _buffered(ca.vertcat(maths.step(x, u, s), s), state, u)
        self._read, self._started = _buffered(maths.readings(x, s), state, u), False

    def predict_x(self, u=0):
        self.x = self._following.copy()

    def __call__(self, readings, u_prev):
        if self._started:
            self._following, self.F = self._step(self.x, u_prev)
            self.predict()
        self._started, (expected, H) = True, self._read(self.x, u_prev)
        self.update(readings, lambda _: H, lambda _: expected, residual=self._residual)
        return self.x

    def _residual(self, a, b):
        return np.where(self._angle, (a - b + np.pi) % (2 * np.pi) - np.pi, a - b)


def _buffered(values, state, u):
    """Return a function and its Jacobian, called in CasADi's quickest way."""
    outputs = [ca.densify(values), ca.densify(ca.jacobian(values, state).T)]
    buffer, run = ca.Function("f", [state, u], outputs, {"cse": True}).buffer()
    given = np.zeros(state.numel()), np.zeros(u.numel())
    found = np.zeros(values.numel()), np.zeros((values.numel(), state.numel()))
    for i in range(2):
        buffer.set_arg(i, given[i].data)
        buffer.set_res(i, found[i].data)

    def call(x, u, keep=buffer):
        given[0][:], given[1][:] = x, u
        run()
        return found

    return call


def _median_us(call, rows):
    times = []
    for row in rows:
        began = time.perf_counter()
        call(*row)
        times.append(time.perf_counter() - began)
    return 1e6 * np.median(times)


def main():
    chain = vc.load_problem("chain")
    positions = [name for name in chain.states if not name.startswith("v")]
    problems = [sensed_oscillator(), vc.load_problem("swing_up"), sensed_drone()]
    table = []
    for problem in [*problems, chain.replace(sensors=reading(0.001, *positions))]:
        mpc, seen = vc.MPC(problem), []
        run = vc.simulate(
            problem,
            mpc,
            duration=STEPS * problem.step,
            observer=lambda x, answer, seen=seen: seen.append(answer.z),
        )
        rows = list(zip(run.readings, run.u_prev, strict=True))
        ours, theirs = (_median_us(f(problem), rows) for f in (vc.Estimator, Filterpy))
        mpc.reset()
        solve = _median_us(mpc, map(problem.split, seen))
        sizes = problem.nx + problem.ns, len(problem.sensors)
        table.append([problem.name, *sizes, ours, theirs, theirs / ours, solve, ours / solve])
    headers = ["Problem", "Unknowns", "Sensors", "Ours, µs", "filterpy", "Ratio", "MPC", "Share"]
    print(tabulate(table, headers, "github", floatfmt=".3g"))


if __name__ == "__main__":
    main()
