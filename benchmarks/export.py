"""The exported C against Python: its match over closed loops, its speed and its memory.

python -m benchmarks.export [--only match|speed|memory] [--network] [--episodes N] [PROBLEM ...]
"""

import argparse
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.timing import print_table
from vdp_control.control.building import build_controller
from vdp_control.control.c_controller import ControllerSource
from vdp_control.control.complete import CompleteKernel
from vdp_control.control.vectors import closed_loops, python_step
from vdp_control.native.program import Program
from vdp_control.native.stack import compile_and_measure
from vdp_control.problem.loading import bundled_problems
from vdp_control.simulation.episodes import draw_episodes

STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]
TARGETS = {
    "host": (["gcc"], []),
    "aarch64": (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
}
"""The compiler of each, and what runs its programs."""
CORTEX_M7 = ["arm-none-eabi-gcc", "-mcpu=cortex-m7", "-mfpu=fpv5-d16", "-mfloat-abi=hard"]
SERVER = """
#include <stdio.h>
#include <string.h>
#include "controller.h"
int main(void) {
    static controller_t controller;
    double input[CONTROLLER_INPUT_SIZE], answer[CONTROLLER_COMMAND_SIZE + 1];
    memset(&controller, 0xA5, sizeof controller);
    controller_reset(&controller);
    while (fread(input, sizeof input, 1, stdin)) {
        answer[CONTROLLER_COMMAND_SIZE] = controller_step(&controller, input, answer);
        fwrite(answer, sizeof answer, 1, stdout);
        fflush(stdout);
    }
    return 0;
}
"""
TIMER = """
#include <stdio.h>
#include <time.h>
#include "controller_vectors.h"
int main(void) {
    static controller_t controller;
    double command[CONTROLLER_COMMAND_SIZE], least = 1e9;
    for (int repeat = 0; repeat < 5; repeat++) {
        controller_reset(&controller);
        const clock_t start = clock();
        for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
            controller_step(&controller, vectors[k].input, command);
        least = fmin(least, (double)(clock() - start) / CLOCKS_PER_SEC);
    }
    printf("%g", least);
}
"""


def episodes(problem, count, steps):
    """Return the starts, of which the first is the problem's, and the exogenous values."""
    starts, exogenous = draw_episodes(problem, count, steps, np.random.default_rng(1))
    starts[0] = problem.x_start
    return starts, exogenous


def build(folder, compiler, main):
    """Return the program made of an export and the C text `main`."""
    (folder / "main.c").write_text(main)
    subprocess.run(
        [*compiler, "main.c", "controller.c", "-o", "main", "-lm"], cwd=folder, check=True
    )
    return folder / "main"


@contextmanager
def served(*command):
    """Run a program built from SERVER, and yield its step."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def step(given, u):
            process.stdin.write(given.tobytes())
            process.stdin.flush()
            *u[:], status = np.frombuffer(process.stdout.read(8 * len(u) + 8))
            return int(status)

        yield step


def differences(controller, folder, target, starts, exogenous, flags=STRICT):
    """Close each episode's loop with Python and with the C, each on its own plant.

    Returns the largest difference in each, as a share of a span, and how many statuses differ.
    """
    problem, (compiler, emulator) = controller.problem, TARGETS[target]
    program, errors, others = build(folder, [*compiler, *flags], SERVER), [], 0
    for episode in zip(starts[:, None], exogenous[:, None], strict=True):
        ours = closed_loops(problem, python_step(controller), *episode)
        with served(*emulator, program) as step:
            theirs = closed_loops(problem, step, *episode)
        if len(ours.inputs) != len(theirs.inputs):
            errors.append(np.inf)
            continue
        errors.append((abs(ours.commands - theirs.commands) / np.ptp(problem.u_limits, 1)).max())
        others += (ours.statuses != theirs.statuses).sum()
    return np.array(errors), others


def match(controller, source, folder, vectors, count):
    row, drawn = {}, episodes(controller.problem, count, 200)
    for target in TARGETS:
        errors, others = differences(controller, folder, target, *drawn)
        beyond = (errors > source.tolerance).sum()
        row |= {
            target: f"{errors.max():.0e}",
            f"{target}: episodes beyond, statuses": f"{beyond}, {others}",
        }
    return row


def speed(controller, source, folder, vectors, count):
    kernel = CompleteKernel(controller.problem, controller.kernel)

    def replay(inputs, commands):
        kernel.reset()
        for k in range(len(inputs)):
            kernel.step(inputs[k], commands[k])

    rows = vectors.inputs, vectors.commands.copy()
    program, times = Program(replay, *rows), []
    for _ in range(5):
        began = process_time()
        program(*rows)
        times.append(process_time() - began)
    seconds = {"Python's kernel": min(times)}
    for flags in ("-O2", "-O3 -march=native"):
        timer = build(folder, ["gcc", "-std=c99", *flags.split()], TIMER)
        seconds[flags] = float(subprocess.check_output([timer]))
    return {f"{name}, µs": 1e6 * total / len(vectors.inputs) for name, total in seconds.items()}


def memory(controller, source, folder, vectors, count):
    row, compilers = {"struct": source.memory_bytes}, [c for c, _ in TARGETS.values()]
    for name, compiler in zip([*TARGETS, "M7"], [*compilers, CORTEX_M7], strict=True):
        stack = compile_and_measure([*compiler, *STRICT], folder / "controller.c")
        row |= {"stated stack": stack.allowance} if name == "host" else {}
        row[f"{name} stack"] = stack.measured
    sizes = subprocess.check_output(["arm-none-eabi-size", folder / "controller.o"], text=True)
    return row | {"M7 flash": int(sizes.splitlines()[1].split()[0])}


def main():
    jobs = {job.__name__: job for job in (match, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(bundled_problems()))
    parser.add_argument("--only", choices=jobs)
    parser.add_argument("--network", action="store_true", help="the guarded model, not the MPC")
    parser.add_argument("--episodes", type=int, default=5)
    args = parser.parse_args()
    tables = {job: [] for job in jobs if args.only in (None, job)}
    for name in args.names:
        controller = build_controller(model=name) if args.network else build_controller(name)
        problem, source = controller.problem, ControllerSource(controller, "controller")
        vectors = closed_loops(problem, python_step(controller), *episodes(problem, 3, 100))
        with tempfile.TemporaryDirectory() as scratch:
            for file, text in source.files(vectors, None).items():
                Path(scratch, file).write_text(text)
            for job, rows in tables.items():
                row = jobs[job](controller, source, Path(scratch), vectors, args.episodes)
                rows.append({"Problem": problem.name} | row)
    for job, rows in tables.items():
        print_table(job.capitalize(), list(rows[0]), [row.values() for row in rows])


if __name__ == "__main__":
    main()
