"""`vdp distill` with default options and empty caches, then its model on fresh episodes.

python -m benchmarks.distill [PROBLEM...] [--seed K] [--keep FOLDER]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

import vdp_control as vc
from benchmarks.timing import print_table
from vdp_control.control.guard import fell_back
from vdp_control.problem.loading import bundled_problems
from vdp_control.scoring.scores import Baseline

EPISODES = 200
HEADERS = ["Problem", "Exit", "Seconds", "MB", "Parameters", "Guarded cost / MPC"]
HEADERS += ["Tracking error / MPC", "Fallbacks %", "Bad episodes", "Steady error"]


def measure(problem, seed, keep):
    with tempfile.TemporaryDirectory() as folder:
        model = Path(keep or folder, Path(problem).stem + ".onnx")
        command = [sys.executable, "-m", "vdp_control", "distill", problem, f"--seed={seed}"]
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, "-o", model],
            env=os.environ | {"XDG_CACHE_HOME": folder},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        spent = [time.perf_counter() - start, usage.ru_maxrss >> 10]
        policy = vc.load_policy(model)

    loop = Baseline(vc.MPC(policy.problem), episodes=EPISODES).closed_loop(vc.Guard(policy))
    rare, steady = (policy.model.training[key] or {} for key in ("rare_events", "steady"))
    return [
        policy.problem.name,
        os.waitstatus_to_exitcode(status),
        *spent,
        policy.model.parameter_count,
        f"{loop.cost_ratio:.4f}",
        f"{loop.tracking_ratio:.2f}",
        100 * float(fell_back(loop.network.codes).mean()),
        f"{rare['bad']} of {rare['episodes']}",
        steady.get("error"),
    ]


@click.command()
@click.argument("problems", nargs=-1)
@click.option("--seed", default=0)
@click.option("--keep", type=click.Path(exists=True, file_okay=False), help="For the models.")
def main(problems, seed, keep):
    rows = [measure(problem, seed, keep) for problem in problems or bundled_problems()]
    print_table("Distillation", HEADERS, rows)


if __name__ == "__main__":
    main()
