"""Figures of a network's commands beside the MPC's."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.figure import Figure

from vdp_control.arrays import Array
from vdp_control.figures import BLUE, GREY, legend, panels
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.scores import Evaluation
from vdp_control.simulation.run_plots import CONTROLLER_COLOURS

_DOTS, _GRID, _LAW_INPUTS = 25_000, 56, 4  # points in a scatter plot, along a slice; inputs drawn


def agreement_figure(errors: Mapping[str, CommandErrors]) -> Figure:
    """Draw each network's command, and its error, against the MPC's command."""
    names = next(iter(errors.values())).problem.input_names
    figure, axes = panels(2 * len(names), columns=2 if len(names) <= 3 else 4)
    for i, name in enumerate(names):
        commands, residuals = axes[2 * i : 2 * i + 2]
        for colour, (label, e) in zip(CONTROLLER_COLOURS[1:], errors.items(), strict=False):
            rows = slice(None, None, len(e.z) // _DOTS + 1)
            theirs, ours = e.u_mpc[rows, i], e.u_network[rows, i]
            commands.plot(theirs, ours, ".", ms=2.5, color=colour, label=label)
            residuals.plot(theirs, ours - theirs, ".", ms=2.5, color=colour)
        commands.axline((theirs[0], theirs[0]), slope=1, color=GREY, lw=0.8)
        commands.set(xlabel=f"{name}, MPC", ylabel=f"{name}, network")
        residuals.set(xlabel=f"{name}, MPC", ylabel="network − MPC")
    return legend(figure)


def typical_point(evaluation: Evaluation) -> Array:
    """Return the z (nz,) through which `law_figure` cuts: the median along the MPC's episodes.

    A preview is held at its first row, and an angle is taken in the turn of its range.
    """
    problem, z = evaluation.mpc.problem, evaluation.trajectories.z.copy()
    x, middle = problem.layout.x.now(z), problem.x_range.mean(axis=1)
    x -= problem.x_periodic * math.tau * np.round((x - middle) / math.tau)
    return problem.layout.held(np.median(z, axis=0))


def law_figure(evaluation: Evaluation) -> Figure:
    """Draw both laws for the first few inputs, each over the two states that affect it most."""
    problem, sampled = evaluation.mpc.problem, evaluation.range
    box = problem.layout.box
    shares = (sampled.z - sampled.z.mean(axis=0)) / np.ptp(box, axis=1)
    entries = np.array([*problem.layout.current.values()])[: max(problem.nx, 2)]
    sensitivity = np.abs(shares.T @ sampled.u_mpc)[entries]
    names = problem.input_names[:_LAW_INPUTS]
    figure, axes = panels(3 * len(names), columns=3, height=2.8)
    for k, name in enumerate(names):
        i, j = sorted(entries[np.argsort(sensitivity[:, k])[-2:]])
        across, up = (np.linspace(low, high, _GRID) for low, high in box[[i, j]])
        z = np.tile(typical_point(evaluation), (_GRID**2, 1))
        z[:, i], z[:, j] = (grid.ravel() for grid in np.meshgrid(across, up))
        z = problem.layout.held(z)
        theirs, solved = evaluation.mpc.solve_batch(z)
        theirs[~solved] = np.nan
        ours = evaluation.policy.batch(z)
        both = np.append(theirs[solved, k], ours[:, k])
        scale = Normalize(both.min(), both.max())
        pictures = [
            ("MPC", theirs[:, k], "viridis", scale),
            ("network", ours[:, k], "viridis", scale),
            ("network − MPC", ours[:, k] - theirs[:, k], "RdBu_r", CenteredNorm()),
        ]
        for ax, (title, u, colours, norm) in zip(axes[3 * k :], pictures, strict=False):
            mesh = ax.pcolormesh(across, up, u.reshape(_GRID, _GRID), cmap=colours, norm=norm)
            ax.set_title(f"{name}, {title}", size="medium")
            ax.set(xlabel=problem.z_names[i], ylabel=problem.z_names[j])
            figure.colorbar(mesh, ax=ax)
    return figure


def error_map(errors: Mapping[str, CommandErrors]) -> Figure:
    """Draw the RMS error over the two entries of z on which it depends most, for each set."""
    figure, axes = panels(len(errors), columns=2, height=3.8)
    for ax, (title, e) in zip(axes, errors.items(), strict=True):
        i, j = e.hotspot.axes
        percent = np.maximum(100 * e.relative, 1e-9)
        cells = ax.hexbin(
            e.within_a_turn[:, i],
            e.within_a_turn[:, j],
            percent,
            reduce_C_function=lambda values: np.sqrt(np.mean(np.square(values))),
            gridsize=24,
            cmap="YlOrBr",
            norm=LogNorm(),
            linewidths=0.2,
        )
        cells.set_clim(vmin=cells.get_clim()[1] / 100)
        figure.colorbar(cells, ax=ax, label="RMS error, % of the input's span", extend="min")
        worst = e.within_a_turn[e.relative.argmax()]
        ax.plot(worst[i], worst[j], "X", color=BLUE, mec="white", ms=11, label="worst point")
        ax.set(title=title, xlabel=e.problem.z_names[i], ylabel=e.problem.z_names[j])
        ax.grid(visible=False)
    return legend(figure)
