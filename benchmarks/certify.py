"""The certificates of the shipped Van der Pol and cart-pole models, compilation included."""

import time

from benchmarks.timing import print_table
from vdp_control import load_policy
from vdp_control.scoring.certification import certify


def timed(model, **settings):
    wall, cpu = time.perf_counter(), time.process_time()
    certificate = certify(load_policy(model), **settings)
    return certificate, [time.perf_counter() - wall, time.process_time() - cpu]


def formal_row(model, target, **settings):
    certificate, seconds = timed(model, episodes=1, **settings)
    f = certificate.formal
    return [model, "Formal", f"{f.verdict}, share {f.share:g}", *seconds, target]


def main():
    sampled, seconds = timed("van_der_pol", band=0.02, target=1e-5, proof=False)
    s = sampled.statistical
    result = f"{s.bad} bad in {s.episodes:,}: at most {s.bound:.3g}"
    rows = [
        ["van_der_pol", "Statistical", result, *seconds, 60],
        formal_row("van_der_pol", 120, band=0.02),
        formal_row("cart_pole", 300),
    ]
    headers = ["Model", "Certificate", "Result", "Seconds", "CPU seconds", "Target, seconds"]
    print_table("Certifying, with a band of 0.02 for Van der Pol", headers, rows)


if __name__ == "__main__":
    main()
