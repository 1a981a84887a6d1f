"""The geometry of a path. A *station* is a distance along it from its start."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.waypoints import segments

SAME_POINT = 1e-6
"""Two points that are closer than this are one."""


class Polyline:
    """Straight segments through `points`, (n, dimensions), of which repeats are left out.

    Attributes:
        kept: which of the points remain. There are at least two, even if they are the same.
        stations: of those.
    """

    def __init__(self, points: Array) -> None:
        travelled = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
        kept = np.flatnonzero(np.diff(travelled // SAME_POINT, append=np.inf))
        self.kept = kept if len(kept) > 1 else kept.repeat(2)
        self._points = points[self.kept]
        chords = np.diff(self._points, axis=0)
        lengths = np.maximum(np.linalg.norm(chords, axis=1), SAME_POINT)
        self._tangents = chords / lengths[:, None]
        self.stations = np.append(0, np.cumsum(lengths))
        self.length = float(self.stations[-1])

    def at(self, stations: Array) -> Array:
        """Return the points (..., dimensions) at some stations (...). The ends are held."""
        index, share = segments(self.stations, stations)
        first = self._points[index]
        return np.asarray(first + share[..., None] * (self._points[index + 1] - first))

    def nearest(self, point: Array, first: float, last: float) -> tuple[float, float]:
        """Return the station from `first` to `last` that is nearest to a point, and how near."""
        stations, distances = self.project(point, first, last)
        best = (distances <= distances.min() + SAME_POINT).argmax()  # the first of equals
        return float(stations[best]), float(distances[best])

    def passes(self, point: Array) -> tuple[Array, Array]:
        """Return each station at which the path is nearest to a point for a while, and how near."""
        stations, distances = self.project(point, 0.0, self.length)
        around = np.concatenate([[np.inf], distances, [np.inf]])
        is_least = (distances <= around[:-2]) & (distances <= around[2:])
        return stations[is_least], distances[is_least]

    def project(self, point: Array, first: float, last: float) -> tuple[Array, Array]:
        """Return the station and the distance of the nearest point of each segment in a stretch."""
        i, j = self.stations[1:-1].searchsorted((first, last), "right").tolist()
        starts, tangents = self.stations[i : j + 1], self._tangents[i : j + 1]
        offsets = point - self._points[i : j + 1]
        stations = starts + np.einsum("ij,ij->i", offsets, tangents)
        stations = np.minimum(np.maximum(stations, starts), self.stations[i + 1 : j + 2])
        stations = np.minimum(np.maximum(stations, min(first, self.length)), max(last, 0.0))
        offsets -= (stations - starts)[:, None] * tangents
        return stations, np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
