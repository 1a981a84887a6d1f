"""Plain runs of the loop, from which a proof learns where to look."""

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController
from vdp_control.simulation.episodes import Episodes, run_episodes

BATCH_STEPS, BATCH_VALUES = 2**19, 10**7
"""At most this many steps, and this many entries of z, are simulated and kept at a time."""


def follow(
    controller: KernelController,
    z: Array,
    steps: int,
    exogenous: Array | None = None,
    *,
    keep: bool = True,
    fine: bool = False,
) -> Episodes:
    """Run the loop from each z (n, nz), under `exogenous` (n, rows, nr + ns) or else z's own."""
    layout = controller.problem.layout
    told = layout.present(z)[:, None] if exogenous is None else exogenous
    x, u_prev = layout.x.of(z), layout.u_prev.of(z)
    return run_episodes(controller, x, told, steps=steps, u_prev=u_prev, keep=keep, fine=fine)


def batches(z: Array, steps: int) -> list[Array]:
    """Split starts (n, nz) so that the runs of each part fit in some tens of megabytes."""
    size = max(min(BATCH_STEPS, BATCH_VALUES // z.shape[1]) // steps, 1)
    return [z[i : i + size] for i in range(0, len(z), size)]
