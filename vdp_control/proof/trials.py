"""Plain runs of the loop, from which a proof learns where to look."""

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController
from vdp_control.simulation.episodes import Episodes, run_episodes

BATCH_STEPS = 2**19
"""Steps that are simulated at a time, where each is kept."""


def follow(
    controller: KernelController, z: Array, steps: int, *, keep: bool = True, fine: bool = False
) -> Episodes:
    """Run the loop from each z (n, nz), with its reference held."""
    x, ref, u_prev = controller.problem.split(z)
    return run_episodes(
        controller, x, ref[:, None], steps=steps, u_prev=u_prev, keep=keep, fine=fine
    )


def batches(z: Array, steps: int) -> list[Array]:
    """Split starts so that the runs of each part fit in a few tens of megabytes."""
    size = max(BATCH_STEPS // steps, 1)
    return [z[i : i + size] for i in range(0, len(z), size)]
