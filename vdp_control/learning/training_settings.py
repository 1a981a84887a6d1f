"""What the user can ask of the trainer, and the network sizes that follow from it."""

from typing import Annotated, Any, Self

from pydantic import Field

from vdp_control.errors import InputError
from vdp_control.learning.perceptron import Activation, Perceptron
from vdp_control.reading.documents import validate
from vdp_control.reading.fields import Positive, Section

AIM = 0.0015
"""The command RMSE, over half an input's span, that is sought when no tolerance is given."""
SMALL = 1000
"""A network may grow to this many parameters in pursuit of `AIM`."""
LADDER = (4, 2), (8, 2), (12, 2), (16, 2), (24, 2), (24, 3), (32, 3), (48, 3)
"""The widths and depths that are tried, in order."""
MAX_PARAMETERS = 300_000


class TrainSettings(Section):
    """The options that `distill` and `train` share.

    Attributes:
        tolerance: the largest command RMSE on trajectories, over half of each input's span.
        width, depth: of the hidden layers. Whichever is not given grows as needed.
        time_budget: seconds after which the best network so far is taken.
    """

    tolerance: Positive | None = None
    width: Annotated[int, Field(ge=1, le=512)] | None = None
    depth: Annotated[int, Field(ge=1, le=8)] | None = None
    activation: Activation = "tanh"
    time_budget: Positive | None = None
    seed: Annotated[int, Field(ge=0)] = 0

    @classmethod
    def read(cls, options: dict[str, Any]) -> Self:
        return validate(cls, options, "options")

    def ladder(self, inputs: int, outputs: int) -> list[Perceptron]:
        """Return the networks to try, smallest first."""
        shapes = [(self.width or width, self.depth or depth) for width, depth in LADDER]
        if self.width:  # a width that is given means one network
            shapes = shapes[:1]
        sizes = dict.fromkeys((inputs, *[width] * depth, outputs) for width, depth in shapes)
        nets = [Perceptron(size, self.activation) for size in sizes]
        if nets[0].p > MAX_PARAMETERS:
            raise InputError(
                f"that network has {nets[0].p:,} parameters; the limit is {MAX_PARAMETERS:,}"
            )
        return nets

    def for_closed_loop(self, inputs: int, outputs: int, *, small: bool) -> Perceptron:
        """Return the one network that is trained in closed loop: `small`, if the law is smooth."""
        width, depth = (24, 2) if small or self.width else (32, 3)
        shape = {"width": self.width or width, "depth": self.depth or depth}
        return self.model_copy(update=shape).ladder(inputs, outputs)[0]


class DistillSettings(TrainSettings):
    """The options of `distill`.

    Attributes:
        cost_tolerance: how far the closed-loop cost may be above the MPC's, as a share of it.
        target: the probability of a bad episode that a certificate is to get below.
    """

    cost_tolerance: Positive = 0.01
    target: Annotated[float, Field(ge=1e-6, lt=1)] = 1e-3
