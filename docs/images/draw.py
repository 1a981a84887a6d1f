"""Draw the README's picture and the gallery's: python docs/images/draw.py [PROBLEM...]

`draw.py paths` draws the base.csv and arm.csv that the tutorial on paths leaves in its folder.
"""

import io
import re
import shlex
import sys
from pathlib import Path

import numpy as np
from matplotlib.patches import Circle
from PIL import Image

import vdp_control as vc
from vdp_control.cli.simulate import command
from vdp_control.figures import BLUE, GREY, RED, Figure, add_panels, blank, legend, panels
from vdp_control.simulation.plane import find_plane
from vdp_control.simulation.run_plots import draw_plane, draw_trace
from vdp_control.simulation.scenario import Scenario
from vdp_control.simulation.traces import command_traces, quantity_traces, signal_traces

FOLDER = Path(__file__).parent
PANELS = {
    "mobile_robot": ["distance", "heading", "speed"],
    "race_car": ["curvature", "speed", "offset", "grip", "steer", "push"],
    "arm": ["tip_z", "payload", "shoulder_torque"],
    "drone": ["z", "upright", "f1"],
    "swing_up": ["angle", "position", "spin", "force"],
    "chain": ["y4", "y2", "uy"],
}


def draw_readme() -> None:
    """Draw the bundled network beside its MPC."""
    policy = vc.load_policy("van_der_pol")
    problem = policy.problem
    figure, (tracking, law) = panels(2, columns=2, height=3, width=9)
    tracking.get_gridspec().set_width_ratios([2.2, 1])
    for label, controller, stroke in [
        ("MPC", vc.MPC(problem), {"color": BLUE, "lw": 5, "alpha": 0.35}),
        (
            f"network of {policy.model.parameter_count} parameters",
            policy,
            {"color": RED, "lw": 1.3},
        ),
    ]:
        run = vc.simulate(problem, controller, duration=60, seed=1)
        tracking.plot(run.t, run.x[:, 0], label=label, **stroke)
    tracking.step(run.t, run.ref, where="post", color="black", ls="--", lw=1, label="reference")
    tracking.set(title="Van der Pol oscillator in closed loop", xlabel="seconds", ylabel="position")

    x1, x2 = np.meshgrid(*np.linspace(*problem.x_range.T, 200).T)
    u = policy.batch(np.column_stack([x1.ravel(), x2.ravel(), np.zeros((x1.size, 2))]))
    figure.colorbar(law.contourf(x1, x2, u.reshape(x1.shape), 16, cmap="RdBu_r"), ticks=[-1, 0, 1])
    law.set(title="The network's command", xlabel="position", ylabel="speed")
    legend(figure).savefig(FOLDER / "van_der_pol.png", dpi=110)


def draw_example(name: str) -> None:
    """Draw the run of the gallery's own command for a problem."""
    gallery = (FOLDER.parent / "gallery.md").read_text(encoding="utf-8").replace("\\\n", "")
    (line,) = re.findall(rf"^vdp simulate ({name} .*)", gallery, re.MULTILINE)
    options = command.make_context("simulate", shlex.split(line)).params
    settings = {key: options[key] for key in Scenario.model_fields}
    run = vc.simulate(name, vc.MPC(vc.load_problem(name)), **settings)

    figure = blank(height=4.2)
    if plane := find_plane(run):
        left, right = figure.subfigures(1, 2)
        draw_plane(add_panels(left)[0], run, plane)
        axes = add_panels(right, len(PANELS[name]))
    else:
        axes = add_panels(figure, len(PANELS[name]), columns=2)
    traces = {t.name: t for t in (*quantity_traces(run), *signal_traces(run), *command_traces(run))}
    for ax, panel in zip(axes, PANELS[name], strict=True):
        draw_trace(ax, run, traces[panel])
    for ax in axes[-1 if plane else -2 :]:
        ax.set_xlabel("seconds")
    save(figure, name)


def draw_paths() -> None:
    """Draw the two runs of the tutorial on paths, from the current folder."""
    base, arm = np.loadtxt("base.csv"), np.loadtxt("arm.csv")
    figure, (floor, tip) = panels(2, columns=2, height=3.2)
    floor.get_gridspec().set_width_ratios([2, 1])
    asked = {"color": "black", "ls": "--", "lw": 1, "label": "path or trajectory"}
    floor.add_patch(
        Circle((3, 0), 0.5, color=GREY, alpha=0.3, lw=0, label="0.5 m from the obstacle")
    )
    floor.plot(*base.T, color=BLUE, lw=2, label="robot")
    floor.plot(*base[::10].T, "o", color=BLUE, ms=4, label="each second")
    floor.plot([0, 6], [0, 0], **asked)
    floor.set(title="mobile_robot", xlabel="x, m", ylabel="y, m")
    tip.plot(*arm[:, :2].T, color=BLUE, lw=2)
    tip.plot(*arm[:, 2:].T, **asked)
    tip.set(title="The tip of arm", xlabel="x, m", ylabel="z, m")
    for ax in (floor, tip):
        ax.set_aspect("equal", "datalim")
    save(figure, "paths")


def save(figure: Figure, name: str) -> None:
    """Write a figure with its legend, in few colours to keep the file small."""
    legend(figure).savefig(image := io.BytesIO(), dpi=100)
    few_colours = Image.open(image).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    few_colours.save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["van_der_pol", *PANELS]:
        special = {"van_der_pol": draw_readme, "paths": draw_paths}
        special[name]() if name in special else draw_example(name)
