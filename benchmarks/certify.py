"""The two certificates of the shipped Van der Pol model, compilation included."""

import time

from benchmarks.timing import print_table
from vdp_control import load_policy
from vdp_control.scoring.certification import certify


def timed(**settings):
    wall, cpu = time.perf_counter(), time.process_time()
    certificate = certify(load_policy("van_der_pol"), band=0.02, **settings)
    return certificate, [time.perf_counter() - wall, time.process_time() - cpu]


def main():
    sampled, sampling = timed(target=1e-5, proof=False)
    proved, proving = timed(episodes=1)
    s, f = sampled.statistical, proved.formal
    rows = [
        ["Statistical", f"{s.bad} bad in {s.episodes:,}: at most {s.bound:.3g}", *sampling, 60],
        ["Formal", f"{f.verdict}, share {f.share:g}", *proving, 120],
    ]
    headers = ["Certificate", "Result", "Seconds", "CPU seconds", "Target, seconds"]
    print_table("Certifying Van der Pol, with a band of 0.02", headers, rows)


if __name__ == "__main__":
    main()
