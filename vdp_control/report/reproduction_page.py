"""The page of `vdp reproduce`: each published number beside ours, and the sources' figures."""

from vdp_control.analysis.sources.findings import Comparison
from vdp_control.analysis.sources.reproduction import Reproduction
from vdp_control.report import reproduction_figures as figures
from vdp_control.report.analysis_figures import TITLES
from vdp_control.report.page import Chapter, Table


def reproduction_overview(result: Reproduction) -> Chapter:
    """Return every published number beside ours, for the terminal."""
    blocks: list[str | Table] = []
    for name, table in result.tables().items():
        if published := {k: c for k, c in table.items() if c.published is not None}:
            blocks += [f"{name.replace('_', ' ')}:", _table(published)]
    return Chapter("Summary", [*blocks, tracking_gap(result)])


def reproduction_sections(result: Reproduction) -> list[Chapter]:
    """Return the whole page."""
    tables = {name: _table(table) for name, table in result.tables().items()}
    curves = {name: _verdicts(counts) for name, counts in result.verdicts().items()}
    relu = {
        "ReLU, from N(0, 1) weights": result.relu_normal[0],
        "ReLU, from weights near 0": result.relu_near_zero[0],
    }
    return [
        Chapter(
            "Sources",
            [
                "The paper is Martin Xavier, Chamoin and Fribourg, “Data-driven MPC applied to "
                "non-linear systems for real-time applications”. The slides are Fribourg, "
                "“SSSmoothRazor”, SYNCOP 2024. We had neither their code nor their data.",
                f"Seeds: {', '.join(map(str, result.seeds))}. Each draws the references and the "
                "first weights. Figures show the first, and nothing was tuned toward a "
                "published number.",
            ],
        ),
        Chapter(
            "The paper: Table 1, and Figures 2 and 3",
            [
                tables["paper_imitation"],
                tracking_gap(result),
                "Times are medians through Python on this computer, with our compiled solver. "
                "The published ones come from another solver on another computer.",
                figures.commands(result.paper[0]),
                figures.tracking(result.paper[0], "Figure 3: closed loop on the test references"),
            ],
        ),
        Chapter(
            "The paper: Figures 4 and 5",
            [
                "Gradient descent on 20 samples. The paper does not say which, so we try 20 drawn "
                "from the training part (here and in the figure), and its first 20.",
                tables["paper_20_random_points"],
                curves["paper_20_random_points"],
                figures.kernel_and_floor(result.random_points[0]),
                "With the first 20:",
                tables["paper_first_20_points"],
                curves["paper_first_20_points"],
            ],
        ),
        Chapter(
            "The paper's Remark 1: horizon, move weight and overshoot",
            [
                "Overshoot is how far x1 passes each random reference, as a share of the distance "
                "that it had to go. The paper's tuning is N = 5 with a move weight of 0.1. Bands "
                "span the seeds.",
                figures.overshoot(result.tunings),
                Table(
                    ["horizon", "move weight", *result.tunings[0].scores],
                    [
                        [t.horizon, t.move_weight, *map(spread, t.scores.values())]
                        for t in result.tunings
                    ],
                ),
            ],
        ),
        Chapter(
            "The slides: 6,000 and 2,000 samples, with state limits",
            [
                tables["slides_imitation"],
                figures.tracking(result.slides[0], "The start of the test"),
            ],
        ),
        Chapter(
            "The slides: eigenvalues, projections and training error",
            [
                "The slides' kernel has rank 3 on 50 samples, which suggests a model that is in "
                "effect linear. The first row is a linear model built to have the published "
                "eigenvalues, first error and floor, so their agreement is no evidence. The others "
                "are the slides' ReLU model with 10 units, on the MPC's commands.",
                "The slides leave open the level α at which each mode stalls, and need each "
                "eigenvalue's least value over all time. We take α = 0 and the first eigenvalues, "
                "so a run that breaks √μ breaks this estimate, and not the theorem's exact form.",
                figures.slides_errors({"Linear, built to match": result.linear[0]} | relu),
                "The linear model:",
                tables["slides_linear"],
                curves["slides_linear"],
                "ReLU, from N(0, 1) weights:",
                tables["slides_relu_normal"],
                curves["slides_relu_normal"],
                "ReLU, from weights near 0, as the slides assume:",
                tables["slides_relu_near_zero"],
                curves["slides_relu_near_zero"],
            ],
        ),
        Chapter(
            "The slides: the weights against Φ",
            [
                "Φ starts at 0, so it can cover how far the weights move, but not their norm. "
                "Crosses mark where a run lay above a curve. From weights near 0 that may be at "
                "t = 0 alone, which the logarithmic axis leaves out.",
                figures.slides_weights(relu),
            ],
        ),
        Chapter(
            "The slides: early stopping",
            [
                "On the slides' own figures (left) the curve F only rises, and the published "
                "formula gives a negative time. Where F has a minimum (middle), that formula "
                "approximates it. On a real run (right), F lies far above the true loss.",
                figures.early_stopping(result.relu_near_zero[0]),
            ],
        ),
    ]


def tracking_gap(result: Reproduction) -> str:
    """Say whether these runs show the paper's gap between the network and the MPC."""
    ratio = result.tables()["paper_imitation"]["tracking RMSE, network / MPC"]
    outcome = "was reproduced" if ratio.spans_published else "did not reproduce"
    return (
        f"The paper's 0.312 for the network, against 0.252 for the MPC, {outcome}: that is a ratio "
        f"of {ratio.published:.2f}, and ours is {spread(ratio)}. The draw of references moves both "
        "errors together, so the ratio is the test. No reading of the paper that we tried gave its "
        "gap, while the slides report a near tie."
    )


def spread(comparison: Comparison) -> str:
    """Word our runs as median [least, largest]."""
    values = comparison.values
    return f"{comparison.median:.4g} [{min(values):.4g}, {max(values):.4g}]"


def _table(comparisons: dict[str, Comparison]) -> Table:
    return Table(
        ["quantity", "published", "ours: median [min, max]", "runs", "published in our range"],
        [
            [name, c.published, spread(c), len(c.values), c.spans_published]
            for name, c in comparisons.items()
        ],
    )


def _verdicts(counts: dict[str, dict[str, int]]) -> Table:
    return Table(
        ["curve", "runs", "runs that broke it", "runs at whose end it is vacuous"],
        [[TITLES[name], *count.values()] for name, count in counts.items()],
    )
