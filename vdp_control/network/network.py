"""A feed-forward network as plain arrays: what a trainer hands to the model file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from vdp_control.arrays import Array


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron g of z = (x, ref, u_prev), with its scaling.

    With s(z) = (z - z_offset) / z_scale, the command before clipping is

        y = u_offset + u_scale * g(s(z)),

    or, when `rest` is given, the form that is exact at the resting point z_rest(ref):

        y = u_rest(ref) + u_scale * (g(s(z)) - g(s(z_rest(ref)))).

    The model file then clips y to the inputs' rates, and last to their limits.

    Attributes:
        weights: one (in, out) matrix a layer, from nz inputs to nu outputs.
        biases: one (out,) vector a layer.
        activation: applied after every layer but the last.
        z_offset, z_scale: (nz,), in the units of z.
        u_offset, u_scale: (nu,), in the units of the inputs. `rest` replaces `u_offset`.
        rest: the resting value of every state and input, by name, as an expression in the
            problem's expression language. In it a referenced state's name means its reference.
    """

    weights: Sequence[Array]
    biases: Sequence[Array]
    activation: Literal["relu", "tanh"]
    z_offset: Array
    z_scale: Array
    u_offset: Array
    u_scale: Array
    rest: Mapping[str, str] | None = None
