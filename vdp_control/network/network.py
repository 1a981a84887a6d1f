"""A feed-forward network as plain arrays: what a trainer hands to the model file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from vdp_control.arrays import Array
from vdp_control.network.features import Features

Rest = Mapping[str, str]
"""The resting value of every state and input, by name, as a formula. In one, the name of a state
with a reference means that reference, and that of any other state or signal its present value."""


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron g of the features of z, with its scaling.

    With s(z) = (features(z) - z_offset) / z_scale, the command before clipping is

        y = u_offset + u_scale * g(s(z)),

    or, when `rest` is given, the form that is exact at the resting point z_rest:

        y = u_rest + u_scale * (g(s(z)) - g(s(z_rest))).

    The model file then clips y to the inputs' rates, and last to their limits.

    Attributes:
        weights: one (in, out) matrix a layer, from the features to nu outputs.
        biases: one (out,) vector a layer.
        activation: applied after every layer but the last.
        z_offset, z_scale: (features,), in their units.
        u_offset, u_scale: (nu,), in the units of the inputs. `rest` replaces `u_offset`.
        features: by default z itself.
        trained_on: the box, (features, 2), outside which the guard refuses the network.
        projection: the distances, (ny, 2), by which the command is then kept inside the limits of
            the outputs that use it. See `projection.project`.
    """

    weights: Sequence[Array]
    biases: Sequence[Array]
    activation: Literal["relu", "tanh"]
    z_offset: Array
    z_scale: Array
    u_offset: Array
    u_scale: Array
    rest: Rest | None = None
    features: Features | None = None
    trained_on: Array | None = None
    projection: Array | None = None
