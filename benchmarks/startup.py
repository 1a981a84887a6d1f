"""What it costs to get going, each in a new process, and how fast a batch is labelled."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import vdp_control as vc
from benchmarks.mpc import OTHERS
from benchmarks.timing import print_table
from vdp_control.scoring.draws import uniform_points

PROBLEMS = ["van_der_pol", *OTHERS]
FIRST_CALL = """
import vdp_control as vc
p = vc.load_problem({!r}, **{})
vc.MPC(p)(p.x_start, p.r_range[:, 0], p.u_start)
"""


def seconds(*command, **environment):
    start = time.perf_counter()
    subprocess.run(command, check=True, env=os.environ | environment, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def first_use(name, overrides):
    """Return the seconds from starting Python to the first command: compiling, then cached."""
    script = FIRST_CALL.format(name, overrides)
    with tempfile.TemporaryDirectory() as cache:
        return [seconds(sys.executable, "-c", script, XDG_CACHE_HOME=cache) for _ in range(2)]


def labels_a_second(name):
    """Return cold solves a second, at uniform points, on one core and on all."""
    problem = vc.load_problem(name)
    z = uniform_points(problem, 2_000_000 // problem.horizon**2, np.random.default_rng(0))
    mpc, cores, rates = vc.MPC(problem), os.sched_getaffinity(0), []
    mpc.solve_batch(z[:10])
    for allowed in ({min(cores)}, cores):
        os.sched_setaffinity(0, allowed)
        start = time.perf_counter()
        _, ok = mpc.solve_batch(z)
        rates.append(len(z) / (time.perf_counter() - start))
    return [*rates, f"{ok.mean():.2%}"]


def main():
    rows = [[name, *first_use(name, {}), *first_use(name, {"horizon": 500})] for name in PROBLEMS]
    headers = ["problem", "compiling", "cached", "N = 500, compiling", "N = 500, cached"]
    print_table("From starting Python to the first command, s", headers, rows)
    rows = [[name, *labels_a_second(name)] for name in PROBLEMS]
    print_table("Cold solves a second", ["problem", "one core", "all cores", "converged"], rows)
    vdp = Path(sys.executable).with_name("vdp")
    median = float(np.median([seconds(vdp, "--help") for _ in range(9)]))
    print_table("Command line, s", ["command", "median of 9"], [["vdp --help", median]])


if __name__ == "__main__":
    main()
