"""`vdp distill` with default options and empty caches, then its model on fresh episodes.

python -m benchmarks.distill [PROBLEM...] [--seed K]
"""

import os
import subprocess
import sys
import tempfile
import time

import click
import numpy as np

import vdp_control as vc
from benchmarks.mpc import OTHERS
from benchmarks.timing import print_table
from vdp_control.control.guard import fell_back
from vdp_control.scoring.scores import Baseline

SET_POINTS = ["van_der_pol", "van_der_pol_slides", *OTHERS]
HEADERS = ["Problem", "Exit", "Seconds", "CPU seconds", "MB", "Parameters"]
HEADERS += ["RMSE, trajectories", "RMSE, range", "Cost / MPC", "Diverged", "Fallbacks %"]


def measure(problem, seed):
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.onnx"
        command = [sys.executable, "-m", "vdp_control", "distill", problem, f"--seed={seed}"]
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, "-o", model],
            env=os.environ | {"XDG_CACHE_HOME": folder},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        spent = [
            time.perf_counter() - start,
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss >> 10,
        ]
        policy = vc.load_policy(model)

    baseline = Baseline(vc.MPC(policy.problem), episodes=300)
    half_span = np.ptp(policy.problem.u_limits, axis=1) / 2
    errors = baseline.on_trajectories(policy), baseline.on_range(policy)
    loop, guarded = baseline.closed_loop(policy), baseline.closed_loop(vc.Guard(policy))
    fallbacks = fell_back(guarded.network.codes[~guarded.mpc.broke_limit])
    return [
        policy.problem.name,
        os.waitstatus_to_exitcode(status),
        *spent,
        policy.model.parameter_count,
        *(float(max(error.rmse / half_span)) for error in errors),
        f"{loop.cost_ratio:.4f}",
        loop.diverged,
        100 * float(fallbacks.mean()),
    ]


@click.command()
@click.argument("problems", nargs=-1)
@click.option("--seed", default=0)
def main(problems, seed):
    rows = [measure(problem, seed) for problem in problems or SET_POINTS]
    print_table("Distillation (RMSE over half an input's span)", HEADERS, rows)


if __name__ == "__main__":
    main()
