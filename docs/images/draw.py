"""Draw the README's picture: python docs/images/draw.py"""

from pathlib import Path

import numpy as np

import vdp_control as vc
from vdp_control.figures import BLUE, RED, legend, panels

policy = vc.load_policy("van_der_pol")
problem = policy.problem
figure, (tracking, law) = panels(2, columns=2, height=3, width=9)
tracking.get_gridspec().set_width_ratios([2.2, 1])
for label, controller, stroke in [
    ("MPC", vc.MPC(problem), {"color": BLUE, "lw": 5, "alpha": 0.35}),
    (f"network of {policy.model.parameter_count} parameters", policy, {"color": RED, "lw": 1.3}),
]:
    run = vc.simulate(problem, controller, duration=60, seed=1)
    tracking.plot(run.t, run.x[:, 0], label=label, **stroke)
tracking.step(run.t, run.ref, where="post", color="black", ls="--", lw=1, label="reference")
tracking.set(title="Van der Pol oscillator in closed loop", xlabel="seconds", ylabel="position")

x1, x2 = np.meshgrid(*np.linspace(*problem.x_range.T, 200).T)
u = policy.batch(np.column_stack([x1.ravel(), x2.ravel(), np.zeros((x1.size, 2))]))
figure.colorbar(law.contourf(x1, x2, u.reshape(x1.shape), 16, cmap="RdBu_r"), ticks=[-1, 0, 1])
law.set(title="The network's command", xlabel="position", ylabel="speed")
legend(figure).savefig(Path(__file__).with_name("van_der_pol.png"), dpi=110)
