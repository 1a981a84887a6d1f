"""Upper confidence bounds on a network's error over data that it has not seen.

Each holds with probability at least 1 - delta, provided that:

- the n samples are independent. Consecutive steps of a run are not: count episodes, with one
  sample or one mean loss from each;
- commands and labels are scaled to [-1, 1], so that a squared error is at most 4;
- the bound was chosen before the data were seen.

A bound speaks of the sampled distribution only, and says nothing of stability.
"""

import math

from vdp_control.arrays import Array
from vdp_control.errors import InputError

DELTA = 0.05
WORST_LOSS = 4.0


def kl_inverse(q: float, c: float) -> float:
    """Return the largest s with kl(q, s) <= c, where kl is the divergence between two coins."""
    if not (0 <= q <= 1 and c >= 0):
        raise InputError(f"kl_inverse needs q in [0, 1] and c >= 0, not q = {q} and c = {c}")
    low, high = q, 1.0
    while low < (s := (low + high) / 2) < high:
        kl = (1 - q) * (math.log1p(-q) - math.log1p(-s))
        if q > 0:
            kl += q * (math.log(q) - math.log(s))
        low, high = (s, high) if kl <= c else (low, s)
    return high


def held_out_bound(mse: float, n: int, *, delta: float = DELTA, checkpoints: int = 1) -> float:
    """Bound the true mean squared error from that of n held-out samples. The one to prefer.

    It stays valid for the best of `checkpoints` networks, if that number was fixed in advance.
    """
    _check(n, delta)
    return WORST_LOSS * kl_inverse(mse / WORST_LOSS, math.log(checkpoints / delta) / n)


def bernstein_bound(losses: Array, *, delta: float = DELTA) -> float:
    """Bound the true mean squared error from held-out squared errors (n,) and their variance."""
    n = len(losses)
    _check(n, delta)
    if n == 1:
        return math.inf
    c = math.log(2 / delta)
    spread = math.sqrt(2 * losses.var(ddof=1) * c / n)
    return float(losses.mean()) + spread + 7 * WORST_LOSS * c / (3 * (n - 1))


def hoeffding_bound(mse: float, n: int, *, delta: float = DELTA) -> float:
    """Bound the true mean squared error from that of n held-out samples, by its range alone."""
    _check(n, delta)
    return mse + WORST_LOSS * math.sqrt(math.log(1 / delta) / (2 * n))


def clopper_pearson(k: int, n: int, *, delta: float = DELTA) -> float:
    """Bound, exactly, the probability of an event that was seen in k of n independent trials."""
    from scipy.special import betainccinv

    _check(n, delta)
    if not 0 <= k <= n:
        raise InputError(f"an event cannot be seen in {k} of {n} trials")
    return 1.0 if k == n else float(betainccinv(k + 1, n - k, delta))


def occam_bound(mse: float, n: int, parameters: int, *, delta: float = DELTA) -> float:
    """Bound the true mean squared error from that of the n *training* samples.

    `mse` must be that of the network rounded to float16, of which the bound then speaks. An input
    scaling that was fitted to the data counts among the `parameters`.
    """
    _check(n, delta)
    c = 16 * parameters * math.log(2) + math.log(1 / delta)
    return WORST_LOSS * kl_inverse(mse / WORST_LOSS, c / n)


def rademacher_bound(
    mse: float, n: int, path_norm: float, radius: float, *, delta: float = DELTA
) -> float:
    """Bound the true mean squared error of one ReLU layer from that of the n training samples.

    `path_norm` is the sum of |a_r| ‖(w_r, b_r)‖ over the units, plus |output bias|. `radius` bounds
    ‖(x, 1)‖ over the whole distribution. The norm is rounded up to the grid 0.1 * 1.1^j, and the
    last term pays for choosing j from the data.
    """
    _check(n, delta)
    j = math.ceil(math.log(max(path_norm / 0.1, 1.1), 1.1))
    complexity = 16 * 0.1 * 1.1**j * radius / math.sqrt(n)
    return complexity + hoeffding_bound(mse, n, delta=delta / (j * (j + 1)))


def _check(n: int, delta: float) -> None:
    if not (n >= 1 and 0 < delta < 1):
        raise InputError(f"a bound needs n >= 1 and 0 < delta < 1, not n = {n} and delta = {delta}")
