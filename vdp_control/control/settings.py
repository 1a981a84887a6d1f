"""The settings of a run, each declared once for Python, the command line and the nodes.

Values by name are written `x1=0.5, x2=-1`, or in order `0.5, -1`, or as one value for all.
"""

from pydantic import Field

from vdp_control.problem.assignments import Assignments
from vdp_control.problem.fields import NonNegative, Positive, Section
from vdp_control.problem.references import FORMS


class Start(Section):
    """What the plant and the controller both need to know."""

    u_prev: Assignments = Field(
        default="",
        description="The command before the first, by input. The default is each `start`.",
    )


class Seeded(Section):
    seed: int = Field(
        default=0, ge=0, lt=2**63, description="Seed of the random references and noise."
    )


class LoopSettings(Start):
    """How the loop makes up for a plant that differs from its model."""

    compensate_delay: NonNegative = Field(
        default=0.0,
        description="Seconds from a measurement to its command acting, to predict across.",
    )
    estimate_disturbance: bool = Field(
        default=False, description="Estimate a disturbance on the inputs, and cancel it."
    )
    estimate_steps: Positive = Field(
        default=8.0,
        description="Time constant of that estimate, in steps. Raise it for noisy sensors.",
    )


class PlantSettings(Start, Seeded):
    """How a simulated plant starts, and how it differs from its model."""

    start: Assignments = Field(
        default="", description="The first state, as x1=1,x2=0 or 1,0. The default is each `start`."
    )
    noise: Assignments = Field(
        default="",
        description="Standard deviation of the sensor noise, by state, in the state's units.",
    )
    disturbance: Assignments = Field(
        default="",
        description="A constant added to an input, or to a state's derivative, as u=0.1.",
    )
    delay: NonNegative = Field(
        default=0.0, description="Seconds before a command acts on the plant."
    )
    parameters: Assignments = Field(
        default="",
        description="The plant's parameters where they differ from the model's, as mu=1.15.",
    )


class ReferenceSettings(Seeded):
    """What the plant is asked to follow."""

    reference: Assignments = Field(
        default="random", description=f"For all references, or as NAME=... for some: {FORMS}."
    )


class Scenario(LoopSettings, PlantSettings, ReferenceSettings):
    """Everything that decides the numbers of a simulated run, besides problem and controller."""

    duration: Positive = Field(default=60.0, description="Simulated seconds.")

    def steps(self, step: float) -> int:
        """Count the commands in the run: at least one."""
        return max(round(min(self.duration / step, 2.0**62)), 1)
