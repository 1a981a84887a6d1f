"""A set of training samples."""

from dataclasses import dataclass

from vdp_control.arrays import Array, concatenated


@dataclass(frozen=True)
class Labelled:
    """Points z (n, nz) and their commands u (n, nu), with a `weight` and an `episode` for each."""

    z: Array
    u: Array
    weight: Array
    episode: Array

    @classmethod
    def joined(cls, parts: list["Labelled"]) -> "Labelled":
        return cls(*concatenated(parts))

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: Array | slice) -> "Labelled":
        return Labelled(*(array[rows] for array in vars(self).values()))
