"""Euclidean balls as cones, so that a shunt can set their radii. The derivation is in docs/shunting-theory.md."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gabalab.errors import InputError
from gabalab.geometry import geometry_named

__all__ = ["Lift"]


@dataclass(frozen=True, eq=False)
class Lift:
    """The inverse stereographic projection. `origin` goes to the pole, and points at `scale` from it to the equator."""

    origin: NDArray
    scale: float

    @classmethod
    def about(cls, centres: NDArray, radii: NDArray, r0: float) -> "Lift":
        """The lift that puts these balls round the equator, or nearer the pole if a cone would be wider than r0."""
        origin = centres.mean(axis=0)
        squares = np.vecdot(centres - origin, centres - origin)
        room = (radii / np.sin(r0)) ** 2 - squares
        least = (radii / np.tan(r0) + np.sqrt(np.abs(room)))[room >= 0]
        return cls(origin, float(least.max(initial=np.sqrt(squares.mean()))))

    def points(self, patterns: ArrayLike) -> NDArray:
        """Unit vectors (patterns, features + 1)."""
        values = geometry_named("euclidean").prepare(patterns)
        if values.shape[1] != len(self.origin):
            raise InputError(f"The patterns have {values.shape[1]} features, but the circuit has {len(self.origin)}.")
        return self.cones(values, np.zeros(len(values)))[0]

    def cones(self, centres: NDArray, radii: NDArray) -> tuple[NDArray, NDArray]:
        """The axis and the lambda of the cone that holds the very points of each ball."""
        moved = (centres - self.origin) / self.scale
        power = np.vecdot(moved, moved) - (radii / self.scale) ** 2
        axes = np.column_stack([2 * moved, 1 - power])
        lengths = np.linalg.norm(axes, axis=1)
        return axes / lengths[:, None], np.maximum(lengths / (1 + power), 1)
