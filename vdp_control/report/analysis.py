"""The pages of `vdp analyze`: of a run of gradient descent, and of a trained model."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vdp_control.analysis.data import MISS
from vdp_control.analysis.diagnosis import DATA, EITHER, SIZE, TRAINING, Diagnosis
from vdp_control.analysis.study import Study
from vdp_control.figures import BLUE, GREEN, GREY, panels
from vdp_control.report import analysis_figures as draw
from vdp_control.report.page import Chapter, Table

_ADVICE = {
    TRAINING: "It has not converged: use the default recipe, or give it more time.",
    DATA: "It does much better on its training samples than on fresh ones: record more, cover more "
    "of the range, or let `vdp distill` choose the samples.",
    EITHER: "The same network can do better. Its file does not give its training error, which "
    "would tell the two apart.",
    SIZE: "Retraining leaves most of the error: raise --width or --depth if it matters. No size "
    "removes noise in the labels or a jump in the control law; `vdp evaluate` locates the error.",
}


def study_overview(study: Study) -> Chapter:
    """Return the results in words and one table, for the page and for the terminal."""
    run, net, stopping = study.run, study.learner.net, study.stopping()
    first, safe = run.spectra[0], min(spectrum.safe_step for spectrum in run.spectra)
    lines = [
        f"A {net} {net.activation} network with "
        f"{len(study.learner.theta):,} trained parameters took {len(run.errors) - 1:,} steps on "
        f"{len(study.data.train):,} samples of {study.data.problem.name}. The error ‖v‖ went from "
        f"{run.errors[0]:.4g} to {run.errors[-1]:.4g}{', and diverged' * run.diverged}.",
        f"The step size was {run.h:.3g}, {'above' if run.h > safe else 'within'} the largest safe "
        f"one: {first.safe_step:.3g} at the start, and {safe:.3g} at its least.",
        f"The first kernel has rank {first.rank:,} of {first.n:,}. "
        + (
            "That is full rank: there is no floor, and while the kernel stays put the error falls "
            f"linearly to zero, by a factor e every {1 / (run.h * stopping['rate']):,.0f} steps."
            if first.rank == first.n
            else f"It can learn {first.learnable:.4g} of the error, which leaves the floor "
            f"b = {first.floor:.4g}. The last kernel's floor is {run.spectra[-1].floor:.4g}."
        ),
        f"The slides' stopping time is t = {stopping['published']:.4g} as published and "
        f"{stopping['corrected']:.4g} corrected. The held-out rule, which is the one to use, stops "
        f"at t = {stopping['held_out_rule']:.4g} (step {stopping['held_out_rule_step']:,}).",
    ]
    groups = {"‖v‖": study.errors, "weights": study.weights, "true MSE": study.population}
    rows = [
        [
            *(draw.TITLES[name], subject, claim.kind, claim.values[-1], claim.actual[-1]),
            f"from step {claim.steps[claim.broken][0]:,}" if claim.broken.any() else False,
            claim.vacuous,
        ]
        for subject, claims in groups.items()
        for name, claim in claims.items()
    ]
    headers = ["curve", "on", "kind", "last value", "actual", "broken", "vacuous"]
    return Chapter("Summary", [*lines, Table(headers, rows)])


def study_sections(study: Study) -> list[Chapter]:
    """Return the page of a run of gradient descent."""
    weights = (
        "Φ starts at 0, so it can cover how far a unit's weights move, but not their norm. It was "
        "derived for the slides' model, where it is multiplied by √(n/m). For any other network "
        "it is multiplied by √λ₁ here."
    )
    return [
        study_overview(study),
        Chapter(
            "The tangent kernel",
            [
                "Commands are scaled to [-1, 1], and v is the vector of their errors. The floor is "
                "the part of v off the kernel's eigenvectors. It moves as they turn, so b is no "
                "lower bound on the error.",
                _kernel(study),
            ],
        ),
        Chapter(
            "Spectral bias",
            [
                "The error along each eigenvector of the first kernel. Modes with large "
                "eigenvalues are learned first.",
                _bias(study),
            ],
        ),
        Chapter(
            "Training error",
            [
                "Solid curves are bounds. Dashed ones are estimates, and crosses mark where the "
                "run lay above one. The drift bound always holds, but it audits a run and predicts "
                "nothing. A curve is vacuous here if it falls by less than a tenth.",
                _errors(study),
            ],
        ),
        Chapter("Weights", [weights, _weights(study)]),
        Chapter(
            "Population loss",
            [
                "Fresh samples stand for the truth. In the grey band a curve is vacuous: "
                "commanding the middle of the limits does as well. Occam's bound is for the "
                "network rounded to float16.",
                _population(study),
                "The held-out bounds where the held-out rule stops, paying for that choice:",
                *_held_out(study.held_out),
            ],
        ),
    ]


def diagnosis_overview(diagnosis: Diagnosis) -> Chapter:
    """Return the verdict and its evidence, for the page and for the terminal."""
    shares = [(remedy, f"{share:.0%}") for remedy, share in diagnosis.shares.items()]
    return Chapter(
        "More training, more data or a larger network?",
        [
            f"Verdict: {diagnosis.verdict}. {_ADVICE[diagnosis.verdict]}",
            Table(["remedy", "share of the squared error (estimate)"], shares),
            Table(["commands scaled to [-1, 1]", "RMSE"], list(_rmse(diagnosis).items())),
            *_held_out(diagnosis.held_out),
        ],
    )


def diagnosis_sections(diagnosis: Diagnosis) -> list[Chapter]:
    """Return the page of a trained model."""
    spectrum = diagnosis.spectrum
    figure, axes = panels(2 if spectrum and spectrum.rank else 1, columns=2, height=3.4, width=11)
    errors = {name: rmse for name, rmse in _rmse(diagnosis).items() if rmse is not None}
    axes[0].bar_label(axes[0].barh(list(errors), list(errors.values()), color=BLUE), fmt=" %.2g")
    axes[0].invert_yaxis()
    axes[0].set(xlabel="RMSE", xmargin=0.2)
    axes[0].locator_params(axis="x", nbins=4)
    text = "The network is too large for its kernel to be computed."
    if spectrum:
        text = (
            f"On {diagnosis.samples:,} new samples its kernel has rank {spectrum.rank:,}. Of the "
            f"error ‖v‖ it can learn {spectrum.learnable:.4g}, which leaves the floor "
            f"b = {spectrum.floor:.4g}. The largest safe step is {spectrum.safe_step:.3g}."
        )
        if spectrum.rank:
            draw.draw_spectrum(axes[1], spectrum)
    return [diagnosis_overview(diagnosis), Chapter("The errors and the kernel", [text, figure])]


def _rmse(diagnosis: Diagnosis) -> dict[str, float | None]:
    return {
        "on its training samples": diagnosis.trained,
        "on fresh samples": diagnosis.fresh,
        "on those, after retraining": diagnosis.retrained,
    }


def _held_out(report: dict[str, Any]) -> list[str | Table]:
    rows = [
        ["mean squared error, kl (the one to use)", report["mse"], report["kl"]],
        ["mean squared error, Bernstein", report["mse"], report["bernstein"]],
        ["mean squared error, Hoeffding", report["mse"], report["hoeffding"]],
        [f"share of errors above {MISS}", report["miss_rate"], report["miss_rate_bound"]],
    ]
    basis = (
        f"From {report['episodes']:,} independent episodes of the MPC's closed loop."
        if report["kind"] == "bound"
        else f"From {report['episodes']:,} stretches of a recording. They are not independent, so "
        "these are estimates."
    )
    headers = ["held out", "measured", f"{report['confidence']:.0%} {report['kind']}"]
    return [Table(headers, rows), basis]


def _kernel(study: Study) -> Figure:
    figure, axes = panels(3, columns=3, height=3.8, width=12)
    run = study.run
    draw.draw_eigenvalues(axes[0], run.checkpoints, run.spectra, per=run.spectra[0].n)
    draw.draw_step_size(axes[1], run)
    draw.draw_split(axes[2], run, run.spectra)
    return _logarithmic_steps(figure)


def _bias(study: Study) -> Figure:
    figure, (left, right) = panels(2, columns=2, height=3.6)
    first = study.run.spectra[0]
    draw.draw_modes(left, study.run, np.unique(np.geomspace(1, first.rank, 6).astype(int)) - 1)
    left.set_yscale("log")
    draw.draw_spectrum(right, first, study.run.first_modes[-1])
    return _logarithmic_steps(figure)


def _errors(study: Study) -> Figure:
    figure, axes = panels(2, columns=2, height=4)
    for ax in axes:
        draw.draw_claims(ax, study.errors, "what happened")
        errors = study.run.errors
        ax.set(ylabel="‖v‖", yscale="log", ylim=(max(errors.min(), 1e-16) / 4, 2 * errors.max()))
    axes[1].legend().remove()
    axes[1].set_xlabel("step, on a linear scale")
    return _logarithmic_steps(figure)


def _weights(study: Study) -> Figure:
    figure, (left, right) = panels(2, columns=2, height=3.6)
    norm, *moved = study.weights.items()
    draw.draw_claims(left, dict([norm]), "largest ‖w‖ of a unit")
    draw.draw_claims(right, dict(moved), "largest ‖w − w(0)‖")
    for ax in (left, right):
        if len(study.run.checkpoints) > 1:
            ax.set_yscale("log", nonpositive="mask")
    return _logarithmic_steps(figure)


def _population(study: Study) -> Figure:
    figure, (ax,) = panels(height=4.5)
    draw.draw_claims(ax, study.population, "on fresh samples")
    ax.set(ylabel="mean squared error", yscale="log")
    top = ax.get_ylim()[1]
    ax.axhspan(study.population["held_out"].useless, top, color=GREY, alpha=0.12, lw=0)
    ax.set_ylim(top=top)
    ax.axvline(study.run.checkpoints[study.best], color=GREEN, ls=":", label="held-out rule stops")
    ax.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    return _logarithmic_steps(figure)


def _logarithmic_steps(figure: Figure) -> Figure:
    for ax in figure.axes:
        if ax.get_xlabel() == "step":
            ax.set_xscale("symlog", linthresh=1, linscale=0.3)
            ax.set_xlim(left=0)
    return figure
