"""The MPC beside its peers, through each one's Python call, along the same closed loop."""

import sys
import time

import numpy as np

import vdp_control as vc
from benchmarks import peers
from benchmarks.timing import percentiles, print_table

STEPS, REPEATS = 1000, 5
OTHERS = ["van_der_pol_speed_limit", "cart_pole", "quadcopter", "stirred_tank"]


def closed_loop(problem):
    """Return the arguments of each call in the MPC's closed loop, and its commands."""
    run = vc.simulate(problem, vc.MPC(problem), duration=STEPS * problem.step, seed=1)
    return list(zip(run.x, run.ref, run.u_prev, strict=True)), run.u


def replay(controller, calls):
    """Return the microseconds of each call, and the commands."""
    if hasattr(controller, "start"):
        controller.start(np.concatenate(calls[0]))
    else:
        controller.reset()
    times, commands, clock = [], [], time.perf_counter_ns
    for x, ref, u_prev in calls:
        start = clock()
        u = controller(x, ref, u_prev)
        times.append(clock() - start)
        commands.append(u)
    return np.array(times) / 1e3, np.array(commands)


def compare(label, problem, makers):
    """Return a row for us and for each peer. Passes alternate; a step's time is its median."""
    calls, ours = closed_loop(problem)
    solvers = {"vdp_control": vc.MPC(problem)} | {
        name: make(problem) for name, make in makers.items()
    }
    passes = {name: [] for name in solvers}
    for repeat in range(REPEATS):
        for name, solver in solvers.items():
            if repeat == 0 or name != "do-mpc":
                passes[name].append(replay(solver, calls))
    times = {name: percentiles(np.median([t for t, _ in runs], 0)) for name, runs in passes.items()}
    rows = []
    for name, runs in passes.items():
        gap = (np.abs(runs[0][1] - ours) / np.ptp(problem.u_limits, axis=1)).max()
        ratios = times[name][:2] / times["vdp_control"][:2]
        rows.append([label, name, *times[name], *ratios, f"{gap:.0e}"])
    return rows


def main():
    generated = {"SQP + DAQP": peers.sqp_daqp, "fatrop": peers.fatrop}
    oscillator = vc.load_problem("van_der_pol")
    cases = {"van_der_pol": (oscillator, generated | {"do-mpc": peers.DoMpc})}
    cases |= {name: (vc.load_problem(name), generated) for name in OTHERS}
    rows = [row for name in sys.argv[1:] or cases for row in compare(name, *cases[name])]
    headers = ["problem", "solver", "p50", "p99", "max", "p50 / ours", "p99 / ours", "gap"]
    print_table("MPC step, µs", headers, rows)

    rows = []
    for horizon in (5, 20, 50, 100, 500):
        problem = oscillator.replace(horizon=horizon)
        times = compare("", problem, {})[0][2:5]
        rows.append([horizon, *times, times[0] / (rows[0][1] if rows else times[0])])
    print_table("Van der Pol by horizon, µs", ["N", "p50", "p99", "max", "p50 / N = 5"], rows)


if __name__ == "__main__":
    main()
