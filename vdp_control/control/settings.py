"""The settings of the loop, each declared once for Python, the command line and the nodes.

Values by name are written `x1=0.5, x2=-1`, or in order `0.5, -1`, or as one value for all.
"""

from pydantic import Field

from vdp_control.reading.assignments import Assignments
from vdp_control.reading.fields import NonNegative, Positive, Section


class Start(Section):
    """What the plant and the controller both need to know."""

    u_prev: Assignments = Field(
        default="",
        description="The command before the first, by input. The default is each `start`.",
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
