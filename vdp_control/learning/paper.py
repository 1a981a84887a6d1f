"""The paper's recipe: ten ReLU units on raw inputs, a clipped output and full-batch AdamW."""

from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm import trange

from vdp_control.arrays import Array
from vdp_control.network.network import Network

WIDTH = 10
EPOCHS = 10_000
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 1e-6
CURVE_POINTS = 200


@dataclass(frozen=True)
class PaperFit:
    """A trained network and its scores, in the units of the command."""

    network: Network
    curve: dict[str, list[float]]
    """RMSE on the "train" and "validation" parts after each listed "epoch"."""
    predicted: Array
    """The network's commands on the test part, (test rows, nu)."""
    train_mse: float
    """The mean squared training error, of commands scaled to [-1, 1] unlike the other scores."""
    test_rmse: float
    test_r2: float


def split(n: int) -> tuple[slice, slice, slice]:
    """Cut `n` rows, in time order, into 60% for training, 20% for validation and 20% for test."""
    first, second = n * 3 // 5, n * 4 // 5
    return slice(0, first), slice(first, second), slice(second, n)


def paper_network(nz: int, nu: int, *, seed: int = 0) -> torch.nn.Sequential:
    """Return the untrained float32 network, its parameters uniform in ±1/√fan_in."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return torch.nn.Sequential(
            torch.nn.Linear(nz, WIDTH),
            torch.nn.ReLU(),
            torch.nn.Linear(WIDTH, nu),
            torch.nn.Hardtanh(),
        )


def train_paper(
    z: Array,
    u: Array,
    u_limits: Array,
    *,
    parts: tuple[slice, slice, slice] | None = None,
    seed: int = 0,
    epochs: int = EPOCHS,
    progress: bool = False,
) -> PaperFit:
    """Fit commands `u` (n, nu) to inputs `z` (n, nz), and keep the last epoch's weights.

    The output's range, [-1, 1], stands for `u_limits` (nu, 2). `parts` are the rows for training,
    validation and test, `split(n)` by default.
    """
    n, nz = z.shape
    train, validation, test = parts or split(n)
    u_offset, u_scale = u_limits.mean(axis=1), np.ptp(u_limits, axis=1) / 2
    inputs = torch.tensor(z, dtype=torch.float32)
    targets = torch.tensor((u - u_offset) / u_scale, dtype=torch.float32)
    net = paper_network(nz, u.shape[1], seed=seed)
    optimiser = torch.optim.AdamW(
        net.parameters(), lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )

    def predict(rows: slice) -> Array:
        return np.asarray(u_offset + u_scale * net(inputs[rows]).detach().numpy())

    def rmse(rows: slice) -> float:
        return float(np.sqrt(np.mean((predict(rows) - u[rows]) ** 2)))

    curve: dict[str, list[float]] = {"epoch": [], "train": [], "validation": []}
    with threadpool_limits(1):  # faster at this size, and the same sums on any number of cores
        for epoch in trange(1, epochs + 1, desc="training", unit="epoch", disable=not progress):
            optimiser.zero_grad()
            loss = torch.nn.functional.mse_loss(net(inputs[train]), targets[train])
            torch.autograd.backward(loss)
            optimiser.step()
            if epoch in (1, epochs) or epoch % max(1, epochs // CURVE_POINTS) == 0:
                curve["epoch"].append(epoch)
                curve["train"].append(rmse(train))
                curve["validation"].append(rmse(validation))

    layers = [layer for layer in net if isinstance(layer, torch.nn.Linear)]
    network = Network(
        weights=[layer.weight.detach().double().numpy().T for layer in layers],
        biases=[layer.bias.detach().double().numpy() for layer in layers],
        activation="relu",
        z_offset=np.zeros(nz),
        z_scale=np.ones(nz),
        u_offset=u_offset,
        u_scale=u_scale,
    )
    variance = float(u[test].var(axis=0).mean())
    r2 = 1 - rmse(test) ** 2 / variance if variance else np.nan
    train_mse = float(np.mean(((predict(train) - u[train]) / u_scale) ** 2))
    return PaperFit(network, curve, predict(test), train_mse, rmse(test), r2)
