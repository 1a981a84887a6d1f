"""The scores of an MPC and its networks as one table, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from vdp_control.scoring.scores import Evaluation

_COMMAND_SCORES = {"rmse": "RMSE", "worst_error": "Worst error", "r2": "R²"}


def score_table(evaluations: Mapping[str, Evaluation]) -> tuple[list[str], list[list[str]]]:
    """Return headers and worded rows, for networks by label that one Baseline has scored."""
    summaries = [evaluation.summary() for evaluation in evaluations.values()]
    loop, mpc_times = summaries[0]["closed_loop"], summaries[0]["microseconds_a_call"]["mpc"]
    rows = []

    def add(label: str, mpc: Any, *keys: str, form: str = ".3g") -> None:
        cells = summaries
        for key in keys:
            cells = [cell[key] for cell in cells]
        rows.append([label, *("-" if c is None else format(c, form) for c in [mpc, *cells])])

    add("Parameters", None, "parameters", form=",")
    for part, where in [("trajectories", "on trajectories"), ("range", "over the range")]:
        for key, score in _COMMAND_SCORES.items():
            for name in summaries[0][part][key]:
                form = ".6f" if key == "r2" else ".3g"
                add(f"{score} of {name} {where}", None, part, key, name, form=form)
    add("Closed-loop cost an episode", loop["mpc_cost"], "closed_loop", "cost", form=".5g")
    add("Closed-loop cost over the MPC's", 1, "closed_loop", "cost_ratio", form=".4f")
    add("Tracking error over the MPC's", 1, "closed_loop", "tracking_ratio", form=".4f")
    add("Episodes that diverge", loop["mpc_diverged"], "closed_loop", "diverged", form=",")
    add(
        "Episodes that break a limit", loop["mpc_violations"], "closed_loop", "violations", form=","
    )
    add("Worst violation, in range widths", None, "closed_loop", "worst_violation")
    add("Steady error", None, "steady", "error")
    add("Distance from the MPC's resting point", None, "steady", "distance_from_mpc")
    for key, time in mpc_times.items():
        add(f"Microseconds a call, {key}", time, "microseconds_a_call", "network", key, form=",.1f")
    return ["", "MPC", *evaluations], rows
