"""A set of training samples."""

from dataclasses import dataclass

import numpy as np

from vdp_control.arrays import Array


@dataclass(frozen=True)
class Labelled:
    """Points z (n, nz) and their commands u (n, nu), with a `weight` and an `episode` for each."""

    z: Array
    u: Array
    weight: Array
    episode: Array

    @classmethod
    def points(cls, z: Array, weight: float = 1.0) -> "Labelled":
        """Return points that have no commands yet, each an episode of its own."""
        return cls(z, np.empty((len(z), 0)), np.full(len(z), weight), np.arange(len(z)))

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: Array | slice) -> "Labelled":
        return Labelled(*(array[rows] for array in vars(self).values()))

    def __add__(self, other: "Labelled") -> "Labelled":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Labelled(*map(np.concatenate, pairs))
