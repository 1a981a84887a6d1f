"""Our versions of the sources' figures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from vdp_control.analysis import closed_forms
from vdp_control.analysis.sources import slides_theory, twenty_points
from vdp_control.analysis.sources.paper_imitation import Imitation
from vdp_control.analysis.sources.slides_theory import H, SlidesRun
from vdp_control.analysis.sources.sweep import SweepPoint
from vdp_control.figures import BLUE, GREEN, GREY, RED, legend, panels
from vdp_control.report.analysis_figures import (
    draw_claims,
    draw_eigenvalues,
    draw_modes,
    draw_split,
)

_SHOWN = 720  # steps of a closed loop
_KNOWN_MINIMUM = 100.0, 400.0, 40.0


def commands(result: Imitation) -> Figure:
    """The paper's Figure 2."""
    figure, (ax,) = panels()
    ax.plot(result.mpc.t, result.labels, color=BLUE, lw=2, label="MPC")
    ax.plot(result.mpc.t, result.fit.predicted, color=RED, lw=0.9, label="network")
    ax.set(title="Figure 2: commands on the test part", xlabel="time (s)", ylabel="u")
    return legend(figure)


def tracking(result: Imitation, title: str) -> Figure:
    """The paper's Figure 3, and the slides' closed loop."""
    figure, (ax,) = panels()
    t = result.mpc.t[:_SHOWN]
    ax.step(t, result.mpc.ref[:_SHOWN], where="post", color=GREY, lw=1, label="reference")
    ax.plot(t, result.mpc.x[:_SHOWN, 0], color=BLUE, lw=2, label="MPC")
    ax.plot(t, result.network.x[:_SHOWN, 0], color=RED, lw=0.9, label="network")
    ax.set(title=title, xlabel="time (s)", ylabel="x1")
    return legend(figure)


def kernel_and_floor(result: twenty_points.TwentyPoints) -> Figure:
    """The paper's Figures 4 and 5."""
    figure, (left, right) = panels(2, columns=2, height=3.8)
    draw_eigenvalues(left, result.run.checkpoints, result.spectra)
    left.axhline(twenty_points.THRESHOLD, color=GREY, ls=":")
    left.set_title("Figure 4: eigenvalues above 0.001")
    draw_split(right, result.run, result.spectra)
    curve = result.curve
    right.plot(curve.steps, curve.values, "--", color=RED, label="equation 15 (estimate)")
    right.set_title("Figure 5: the error and its floor")
    right.legend(fontsize=8)
    return figure


def slides_errors(results: dict[str, SlidesRun]) -> Figure:
    """A row for each model: its eigenvalues, its projections, and its error against √μ."""
    figure, axes = panels(3 * len(results), columns=3, width=12)
    for row, (title, result) in enumerate(results.items()):
        left, middle, right = axes[3 * row : 3 * row + 3]
        eigenvalues = result.run.spectra[0].eigenvalues
        left.semilogy(1 + np.arange(len(eigenvalues)), eigenvalues, "o", label="ours")
        left.semilogy([1, 2, 3], slides_theory.EIGENVALUES, "+", ms=12, label="published")
        left.set(title=title, xlabel="mode", ylabel="eigenvalue at the start")
        left.locator_params(axis="x", integer=True)
        left.legend(fontsize=8)
        draw_modes(middle, result.run, range(3), h=H)
        draw_claims(right, {name: result.claims[name] for name in ("slides", "drift")}, "‖v‖", h=H)
        right.set(ylabel="training error", ylim=(0, None))
        for ax in (middle, right):
            ax.set_xscale("log", nonpositive="mask")
    return figure


def slides_weights(results: dict[str, SlidesRun]) -> Figure:
    """A row for each model: the weights' norm and their displacement, against Φ."""
    figure, axes = panels(2 * len(results), columns=2)
    for row, (title, result) in enumerate(results.items()):
        left, right = axes[2 * row : 2 * row + 2]
        draw_claims(left, {"phi_as_published": result.claims["phi_as_published"]}, "‖w‖", h=H)
        moved = {name: result.claims[name] for name in ("phi_on_displacement", "summed_errors")}
        draw_claims(right, moved, "‖w − w(0)‖", h=H)
        for ax in (left, right):
            ax.set(title=title, ylabel="largest over the units")
            ax.loglog(nonpositive="mask")
    return figure


def early_stopping(result: SlidesRun) -> Figure:
    """F on the slides' own figures, on figures that give it a minimum, and on a real run."""
    figure, axes = panels(3, columns=3, height=3.6, width=12)
    n = slides_theory.POINTS
    cases = [(slides_theory.LEVELS, 1.0), (_KNOWN_MINIMUM, 0.15)]
    for ax, (levels, end) in zip(axes, cases, strict=False):
        t = np.linspace(0, end, 200)
        total, weights = (
            closed_forms.population_loss(*levels, n, t),
            4 * closed_forms.phi(*levels, t),
        )
        ax.plot(t, total, color="black", label="F")
        ax.plot(t, weights, "--", color=BLUE, label="4Φ")
        ax.plot(t, total - weights, "--", color=RED, label="μ/n")
        best = closed_forms.stopping_time(*levels, n)
        printed = closed_forms.published_stopping_time(*levels, n)
        ax.axvline(best, color=GREEN, label=f"t* = {best:.4g}")
        ax.axvline(printed, color=GREY, ls=":", label=f"published form: {printed:.4g}")
        ax.set(xlim=(-0.03 * end, end), ylim=(0, 1.6 * total.max()))
        ax.set(title="A = {:g}, B = {:.4g}, λ = {:g}".format(*levels), xlabel="flow time t")
        ax.legend(fontsize=8, loc="upper right")
    names = "rademacher_with_phi", "rademacher_as_published"
    draw_claims(axes[2], {name: result.claims[name] for name in names}, "true loss", h=H)
    axes[2].set(title="ReLU, from weights near 0", yscale="log")
    axes[2].set_ylim(top=30 * axes[2].get_ylim()[1])  # room for the legend
    return figure


def overshoot(tunings: Sequence[SweepPoint]) -> Figure:
    """Overshoot and tracking error over the sweep, and step responses at the paper's horizon."""
    figure, (*axes, last) = panels(3, columns=3, height=3.6, width=12)
    for ax, name in zip(axes, tunings[0].scores, strict=True):
        for horizon in dict.fromkeys(t.horizon for t in tunings):
            row = [t for t in tunings if t.horizon == horizon]
            weights, values = [t.move_weight for t in row], [t.scores[name].values for t in row]
            ax.semilogx(weights, np.median(values, axis=1), "o-", label=f"N = {horizon}")
            ax.fill_between(weights, np.min(values, axis=1), np.max(values, axis=1), alpha=0.12)
        ax.set(xlabel="move weight", ylabel=name, yscale="log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        ax.legend(fontsize=8)
    for tuning in (t for t in tunings if t.horizon == 5):
        run = tuning.step_response
        last.plot(run.t, run.x[:, 0], label=f"move weight {tuning.move_weight:g}")
    last.axhline(tunings[0].step_response.ref[0, 0], color=GREY, ls=":")
    last.set(title="A step from rest, N = 5", xlabel="time (s)", ylabel="x1")
    last.legend(fontsize=8)
    return figure
