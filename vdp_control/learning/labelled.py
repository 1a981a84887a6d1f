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
    def joined(cls, parts: list["Labelled"]) -> "Labelled":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: Array | slice) -> "Labelled":
        return Labelled(*(array[rows] for array in vars(self).values()))
