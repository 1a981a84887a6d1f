"""The panels that draw a run of gradient descent and the curves that speak of it."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from vdp_control.analysis.claims import PublishedClaim
from vdp_control.analysis.descent import Descent
from vdp_control.analysis.spectrum import Spectrum
from vdp_control.arrays import Array
from vdp_control.figures import BLUE, COLOURS, GREEN, GREY, ORANGE, RED

TITLES = {
    "paper": "paper's equation 15",
    "slides": "slides' √μ",
    "forecast": "fixed-kernel forecast",
    "linear_convergence": "linear convergence",
    "drift": "measured drift",
    "phi_as_published": "Φ on the weights' norm",
    "phi_on_displacement": "Φ on their displacement",
    "summed_errors": "summed errors",
    "rademacher_as_published": "Rademacher, as published",
    "rademacher_with_phi": "slides' F = 4Φ + μ/n",
    "rademacher": "Rademacher, corrected",
    "held_out": "held-out kl",
    "occam": "Occam",
}
_MOST_LINES, _MOST_POINTS = 60, 400


def draw_claims(
    ax: Axes, claims: Mapping[str, PublishedClaim], actual: str, *, h: float = 1.0
) -> None:
    """Draw curves that share one actual run, against steps or, given `h`, against flow time.

    Bounds are solid and estimates dashed. Crosses mark where the run lay above a curve.
    """
    first = next(iter(claims.values()))
    shown = _thinned(len(first.steps))
    t = h * first.steps[shown]
    ax.plot(t, first.actual[shown], color="black", lw=2.5, label=actual)
    for (name, claim), colour in zip(claims.items(), COLOURS, strict=False):
        flags = [claim.kind] + ["broken"] * bool(claim.broken.any()) + ["vacuous"] * claim.vacuous
        style = "-" if claim.kind == "bound" else "--"
        label = f"{TITLES[name]} ({', '.join(flags)})"
        ax.plot(t, claim.values[shown], style, color=colour, lw=1.4, label=label)
        broken = np.flatnonzero(claim.broken)
        broken = broken[_thinned(len(broken), 12)]
        ax.plot(h * claim.steps[broken], claim.values[broken], "x", color=colour)
    ax.set_xlabel("step" if h == 1 else "flow time t")
    ax.legend(fontsize=8)


def draw_eigenvalues(ax: Axes, steps: Array, spectra: Sequence[Spectrum], *, per: int = 1) -> None:
    """Draw the eigenvalues over training, divided by `per`. A line ends where the rank falls."""
    table = np.full((len(spectra), max(s.rank for s in spectra)), np.nan)
    for row, spectrum in zip(table, spectra, strict=True):
        row[: spectrum.rank] = spectrum.eigenvalues / per
    lines = table.T[np.unique(np.linspace(0, table.shape[1] - 1, _MOST_LINES).astype(int))]
    for line, colour in zip(lines, _shades(len(lines)), strict=True):
        ax.semilogy(steps, line, ".-" if len(steps) == 1 else "-", color=colour, lw=1)
    ax.set(xlabel="step", ylabel="eigenvalue" if per == 1 else "eigenvalue / n")


def draw_split(ax: Axes, run: Descent, spectra: Sequence[Spectrum]) -> None:
    """Draw the error, and its parts on and off each checkpoint's eigenvectors."""
    k, floors = run.checkpoints, [s.floor for s in spectra]
    ax.semilogy(k, run.errors[k], color="black", lw=2.5, label="error ‖v‖")
    ax.semilogy(k, [s.learnable for s in spectra], color=BLUE, label="part that can be learned")
    if any(floors):
        ax.semilogy(k, np.where(floors, floors, np.nan), color=ORANGE, label="floor")
    if floors[0]:
        ax.axhline(floors[0], color=GREY, ls=":", label=f"b = {floors[0]:.3g}, the first floor")
    ax.set(xlabel="step", ylabel="norm")
    ax.legend(fontsize=8)


def draw_modes(ax: Axes, run: Descent, modes: Iterable[int], *, h: float = 1.0) -> None:
    """Draw the error's projections on some of the first kernel's eigenvectors."""
    k, first = run.checkpoints, run.spectra[0]
    for i, colour in zip(modes, COLOURS, strict=False):
        label = f"mode {i + 1}, λ = {first.eigenvalues[i]:.3g}"
        ax.plot(h * k, abs(run.first_modes[:, i]), color=colour, label=label)
    ax.set(xlabel="step" if h == 1 else "flow time t", ylabel="projection of the error")
    ax.legend(fontsize=8)


def draw_spectrum(ax: Axes, spectrum: Spectrum, last: Array | None = None) -> None:
    """Draw each mode's error against its eigenvalue, and what a run left of it."""
    eigenvalues = spectrum.eigenvalues / spectrum.n
    ax.loglog(eigenvalues, abs(spectrum.modes), "o", ms=4, color=BLUE, label="at the start")
    if last is not None:
        ax.vlines(eigenvalues, abs(last), abs(spectrum.modes), color=GREY, lw=0.5)
        ax.loglog(eigenvalues, abs(last), "o", ms=4, color=GREEN, label="at the end")
        ax.legend(fontsize=8)
    ax.set(xlabel="eigenvalue / n", ylabel="projection of the error")


def draw_step_size(ax: Axes, run: Descent) -> None:
    """Draw the largest safe step of each checkpoint's kernel, and the step that was used."""
    ax.semilogy(run.checkpoints, [s.safe_step for s in run.spectra], label="largest safe step")
    ax.axhline(run.h, color=RED, ls="--", label="step used")
    ax.set(xlabel="step", ylabel="step size h")
    ax.legend(fontsize=8)


def _thinned(n: int, most: int = _MOST_POINTS) -> Array:
    """Return at most `most` of the indices below n, denser at the start."""
    if n <= most:
        return np.arange(n)
    return np.unique(np.round((n - 1) * np.linspace(0, 1, most) ** 3).astype(int))


def _shades(count: int) -> Array:
    return np.asarray(colormaps["viridis"](np.linspace(0, 0.85, count)))
