"""Time and memory of the tangent kernel's spectrum, for the paper's 61-parameter network."""

import resource
import time

import numpy as np

from benchmarks.timing import print_table
from vdp_control.analysis.architecture import plain_network
from vdp_control.analysis.spectrum import Kernel
from vdp_control.learning.perceptron import Perceptron


def measure(n):
    """Time the way from the samples to the eigenvalues, the projections and the floor."""
    rng = np.random.default_rng(0)
    learner = plain_network(Perceptron((4, 10, 1), "relu"), rng)
    s, y = rng.uniform(-1, 1, (n, 4)), rng.uniform(-1, 1, (n, 1))
    wall, cpu = time.perf_counter(), time.process_time()
    spectrum = Kernel(learner.training(s, y), learner.theta).spectrum
    seconds = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [f"{n:,}", spectrum.rank, *seconds, peak]


def main():
    print_table(
        "Spectrum of a 4-10-1 network (target: a million samples in 5 s and 500 MB)",
        ["samples", "rank", "seconds", "CPU seconds", "peak MB of the process"],
        [measure(n) for n in (10**4, 10**5, 10**6)],
    )


if __name__ == "__main__":
    main()
