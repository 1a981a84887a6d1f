"""The report's section on a model's certificate."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from vdp_control.figures import BLUE, RED, panels
from vdp_control.network.file import Model
from vdp_control.problem.problem import Problem
from vdp_control.report.page import Chapter, Table
from vdp_control.scoring.certificate import Formal, Statistical, read_certificate


def certificate_section(model: Model, name: str = "MODEL") -> Chapter:
    """Word and draw the stored certificate. `name` stands for the model's file in commands."""
    certificate = read_certificate(model)
    if certificate is None:
        state = f"is void: {model.void_reason}" if model.certificate_void else "is not made yet"
        return Chapter("Certificate", [f"The certificate {state}. Run `vdp certify`."])
    statistical, formal = certificate.statistical, certificate.formal
    sampled, proved = certificate.findings(name)
    blocks: list[str | Table | Figure] = [
        " ".join(sampled),
        _distances(statistical),
        Table(["The bound assumes"], [[line] for line in statistical.assumptions]),
        " ".join(proved),
    ]
    if formal.share_by_state:
        blocks.append(_shares(model.problem, formal))
        blocks.append(Table(["The proof assumes"], [[line] for line in formal.assumptions]))
    blocks.append(f"Both are for the graph and problem with SHA-256 {certificate.hash}.")
    return Chapter("Certificate", blocks)


def _distances(statistical: Statistical) -> Figure:
    figure, (ax,) = panels(height=2.6)
    edges, counts = list(statistical.distances), list(statistical.distances.values())
    ax.bar(edges, counts, color=[BLUE if float(edge) <= 1 else RED for edge in edges], log=True)
    ax.set(xlabel="largest error, in bands: up to", ylabel="episodes")
    ax.set_ylim(bottom=0.5)
    return figure


def _shares(problem: Problem, formal: Formal) -> Figure:
    figure, axes = panels(1 + bool(problem.nr), columns=2, height=3.6)
    _state_map(figure, axes[0], problem, formal)
    if problem.nr:
        name = problem.z_names[problem.layout.ref.span.start]
        edges = np.linspace(*formal.region[name], len(formal.share_by_reference) + 1)
        axes[1].stairs(formal.share_by_reference, edges, fill=True, color=BLUE)
        axes[1].set(xlabel=name, ylabel="share proved", ylim=(0, 1.05), title="By reference")
    return figure


def _state_map(figure: Figure, ax: Axes, problem: Problem, formal: Formal) -> None:
    names = problem.state_names[:2]
    sides = [*(formal.region[name] for name in names), (0.0, 1.0)]
    shares = np.array(formal.share_by_state)
    edges = [np.linspace(*sides[i], n + 1) for i, n in enumerate(shares.shape)]
    colours = LinearSegmentedColormap.from_list("share", ["#f4f4f4", BLUE])
    mesh = ax.pcolormesh(*edges, shares.T, cmap=colours, vmin=0, vmax=1)
    figure.colorbar(mesh, label="share proved")
    ax.set(xlabel=names[0], title=f"Starts: {formal.verdict}")
    ax.set_ylabel(names[-1])
    ax.yaxis.set_visible(len(names) == 2)
    if formal.counterexample:
        point = [*(formal.counterexample.start[name] for name in names), 0.5][:2]
        ax.plot(*point, "X", color=RED, ms=10, clip_on=False)
        ax.set_title("Starts: refuted from the cross")
