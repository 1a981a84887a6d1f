"""The settings of a simulated run, each declared once for Python, the command line and nodes."""

from pydantic import Field

from vdp_control.control.settings import LoopSettings, Start
from vdp_control.reading.assignments import Assignments
from vdp_control.reading.fields import NonNegative, Positive, Section
from vdp_control.simulation.profiles import FORMS


class Seeded(Section):
    """Settings of something that draws random numbers."""

    seed: int = Field(
        default=0, ge=0, lt=2**63, description="Seed of the random references, signals and noise."
    )


class PlantSettings(Start, Seeded):
    """How a simulated plant starts, and how it differs from its model."""

    start: Assignments = Field(
        default="", description="The first state, as x1=1,x2=0 or 1,0. The default is each `start`."
    )
    noise: Assignments = Field(
        default="",
        description="Standard deviation of the noise, by sensor or, if there are none, by state. "
        "The default is each sensor's `noise`.",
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
    signals: Assignments = Field(
        default="",
        description="The signals, in the forms of `reference`. By default each begins at its "
        "`start`, and moves at random if it has a `hold`.",
    )
    plant_signals: Assignments = Field(
        default="", description="The plant's signals, where they differ from what it reports."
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
