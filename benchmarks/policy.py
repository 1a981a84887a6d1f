"""The policy's call beside onnxruntime's `run`, at many sizes."""

from time import perf_counter_ns

import numpy as np

from benchmarks.networks import OSCILLATOR_AT_REST, points, random_model
from benchmarks.timing import percentiles, print_table
from vdp_control import Policy
from vdp_control.network.runtime import open_session

WIDTHS = [
    (10,),
    (16, 16),
    (28, 28),
    (160,),
    (64, 64),
    (128, 128),
    (100, 300, 50),
    (512, 512),
    (2048, 2048),
]
ROUNDS = 20


def microseconds(function, calls):
    times = []
    for arguments in calls:
        start = perf_counter_ns()
        function(*arguments)
        times.append((perf_counter_ns() - start) / 1000)
    return times


def compare(hidden, activation, rest):
    """Time both in alternating rounds. Every call has a new reference, so nothing is reused."""
    model = random_model("van_der_pol", hidden, activation, rest)
    policy, session = Policy(model), open_session(model)
    z = points(model.problem, min(1000, 10**8 // model.parameter_count))
    our_calls = [model.problem.split(row) for row in z]
    their_calls = [(None, {"input": row[None]}) for row in z.astype(np.float32)]
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours += microseconds(policy, our_calls)
        theirs += microseconds(session.run, their_calls)
    ours, theirs = percentiles(ours), percentiles(theirs)
    name = f"{'-'.join(map(str, (4, *hidden, 1)))} {activation}{', exact at rest' if rest else ''}"
    target = 4 if model.parameter_count <= 1000 else 1
    return [name, model.parameter_count, *ours, *theirs, theirs[0] / ours[0], target]


def main():
    forms = [("relu", None), ("tanh", None), ("tanh", OSCILLATOR_AT_REST)]
    rows = [compare(hidden, *form) for hidden in WIDTHS for form in forms]
    times = ["p50", "p99", "max", "onnxruntime p50", "p99", "max"]
    print_table("Policy call, µs", ["Network", "Parameters", *times, "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
