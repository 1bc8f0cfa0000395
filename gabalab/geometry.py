"""The regions of RCE cells: cones on the unit sphere, Euclidean balls and boxes.

A cell's radii are a row: one number for a cone or a ball, and one for each feature for a box. A shrink leaves a
pattern exactly on the edge, so a pattern within `GUARD` of the edge counts as on it, and does not fire the cell.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist

from gabalab.compiled import compiled
from gabalab.errors import InputError, unknown

__all__ = ["GEOMETRIES", "GUARD", "Field", "Geometry", "blocks", "geometry_named", "half_width"]

GUARD = 1e-9  # radians on the sphere; a share of the radius elsewhere
LARGEST = 1e150  # squares must not overflow
BLOCK = 2**22  # values held at once

# Patterns (n, features) to a value for each pattern and cell (n, cells).
Field = Callable[[NDArray], NDArray]


def half_width(lambda0: float) -> float:
    """The angle, in radians, within which a cell of gain `lambda0` and threshold 1 fires."""
    if not 1 < lambda0 < np.inf:
        raise InputError(f"lambda0 must be finite and above 1, or a cell would not fire at all, not {lambda0}.")
    return float(np.arccos(1 / lambda0))


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows`, so that memory stays bounded when each row takes `width` values."""
    step = max(1, BLOCK // max(width, 1))
    return (slice(start, start + step) for start in range(0, rows, step))


class Geometry(ABC):
    name: str
    metric = "euclidean"  # orders prepared patterns as `distances` does
    resolution = 0.0  # patterns this close are the same pattern

    def prepare(self, patterns: ArrayLike, first_row: int = 0) -> NDArray:
        """The patterns as cells see them. An error counts their rows from `first_row`."""
        values = np.asarray(patterns, np.float64)
        if values.ndim != 2 or not values.size:
            raise InputError(f"Patterns must have shape (patterns, features), not {values.shape}.")
        if not -LARGEST <= values.min() <= values.max() <= LARGEST:
            row, column = np.argwhere(~(np.abs(values) <= LARGEST))[0]
            raise InputError(
                f"Row {first_row + row}, column {column} is {values[row, column]}. NaN, infinity and sizes above "
                f"{LARGEST:g} are not allowed: fill, scale or drop them first."
            )
        return values

    def learnable(self, patterns: NDArray) -> NDArray[np.bool_]:
        """Which prepared patterns can be the centre of a cell."""
        return np.ones(len(patterns), bool)

    def axes(self, features: int) -> int:
        """The number of radii that a cell has."""
        return 1

    def edges(self, radii: NDArray) -> NDArray:
        """A cell fires if every offset is below its edge."""
        return radii * (1 - GUARD)

    def distances(self, first: NDArray, second: NDArray) -> NDArray:
        """Between corresponding rows."""
        return self.offsets(first, second).max(axis=-1)

    def offsets(self, first: NDArray, second: NDArray) -> NDArray:
        """Between corresponding rows, one for each radius."""
        difference = first - second
        return np.sqrt(np.vecdot(difference, difference))[..., None]

    def remoteness(self, pattern: NDArray, centres: NDArray) -> NDArray:
        """Rises with the distance to each centre, up to rounding. Quicker than `distances`."""
        return cdist(pattern[None], centres, self.metric)[0]

    @abstractmethod
    def drives(self, centres: NDArray, radii: NDArray) -> Field:
        """Positive where a cell fires, and zero on its edge. The sign does not depend on rounding."""

    def fires(self, centres: NDArray, radii: NDArray, patterns: NDArray) -> NDArray[np.bool_]:
        """Where the drives are positive (patterns, cells)."""
        return self.drives(centres, radii)(patterns) > 0

    @abstractmethod
    def ratios(self, drives: NDArray, radii: NDArray) -> NDArray:
        """From drives to distances over radii."""

    def drive_scale(self, radii: NDArray) -> float:
        """The unit in which a soft vote measures drives."""
        return 1.0

    def _depths(
        self, patterns: NDArray, centres: NDArray, radii: NDArray, doubtful: NDArray
    ) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Rows, cells and radius less distance, without the cancellation of a matrix product."""
        rows, cells = np.divmod(np.flatnonzero(doubtful), len(centres))
        for part in blocks(len(rows), patterns.shape[1]):
            distances, reach = self.distances(patterns[rows[part]], centres[cells[part]]), radii[cells[part], 0]
            clear = (distances < self.edges(reach)) | (self.edges(distances) > reach)
            yield rows[part], cells[part], np.where(clear, reach - distances, 0)


class Sphere(Geometry):
    """Patterns are scaled to unit length, a radius is an angle r, and the drive is p.f / cos r - 1."""

    name = "sphere"
    resolution = 2 * GUARD

    def prepare(self, patterns: ArrayLike, first_row: int = 0) -> NDArray:
        values = super().prepare(patterns, first_row)
        lengths = np.sqrt(np.vecdot(values, values))[:, None]
        return values / np.where(lengths > 0, lengths, np.inf)

    def learnable(self, patterns: NDArray) -> NDArray[np.bool_]:
        return patterns.any(axis=1)

    def edges(self, radii: NDArray) -> NDArray:
        return radii - GUARD

    def offsets(self, first: NDArray, second: NDArray) -> NDArray:
        return 2 * np.arcsin(np.minimum(super().offsets(first, second) / 2, 1))  # arccos loses small angles

    def remoteness(self, pattern: NDArray, centres: NDArray) -> NDArray:
        return -(centres @ pattern)

    def drives(self, centres: NDArray, radii: NDArray) -> Field:
        cosines = np.cos(radii[:, 0])

        def field(patterns: NDArray) -> NDArray:
            excess = patterns @ centres.T
            excess -= cosines
            doubtful = (excess < 2 * GUARD) & (excess > -2 * GUARD)
            for rows, cells, depths in self._depths(patterns, centres, radii, doubtful):
                exact = 2 * np.sin(radii[cells, 0] - depths / 2) * np.sin(depths / 2)
                excess[rows, cells] = np.where(self.learnable(patterns[rows]), exact, -cosines[cells])
            excess /= cosines
            return excess

        return field

    def fires(self, centres: NDArray, radii: NDArray, patterns: NDArray) -> NDArray[np.bool_]:
        """Single precision is twice as fast, and decides all but the pairs within its rounding of an edge."""
        excess = patterns.astype(np.float32) @ centres.astype(np.float32).T
        excess -= np.cos(radii[:, 0]).astype(np.float32)
        fired, doubtful = excess > 0, np.abs(excess) < (patterns.shape[1] + 4) * np.finfo(np.float32).eps
        if np.count_nonzero(doubtful) > doubtful.size / 100:  # as when all the patterns lie in a narrow cone
            return super().fires(centres, radii, patterns)
        for rows, cells, depths in self._depths(patterns, centres, radii, doubtful):
            fired[rows, cells] = (depths > 0) & self.learnable(patterns[rows])
        return fired

    def ratios(self, drives: NDArray, radii: NDArray) -> NDArray:
        return np.arccos(np.clip((drives + 1) * np.cos(radii.T), -1, 1)) / radii.T


class Balls(Geometry):
    """The drive is the radius less the Euclidean distance."""

    name = "euclidean"

    def drives(self, centres: NDArray, radii: NDArray) -> Field:
        origin = centres.mean(axis=0) if len(centres) else 0.0  # a far origin would cancel the digits that matter
        moved = centres - origin
        lengths = np.vecdot(moved, moved)
        moved *= -2
        reach = radii[:, 0].astype(float)

        def field(patterns: NDArray) -> NDArray:
            shifted = patterns - origin
            depths = shifted @ moved.T
            doubtful = _into_depths(depths, np.vecdot(shifted, shifted), lengths, reach)
            for rows, cells, exact in self._depths(patterns, centres, radii, doubtful):
                depths[rows, cells] = exact
            return depths

        return field

    def ratios(self, drives: NDArray, radii: NDArray) -> NDArray:
        return 1 - np.divide(drives, radii.T, out=np.ones_like(drives), where=np.isfinite(drives))

    def drive_scale(self, radii: NDArray) -> float:
        finite = radii[np.isfinite(radii)]
        return float(np.median(finite)) if finite.size else 1.0


@partial(compiled, error_model="numpy")
def _into_depths(products: NDArray, own: NDArray, lengths: NDArray, radii: NDArray) -> NDArray[np.bool_]:
    """Turn each -2 p.c into radius less distance, in one pass. Returns where rounding could decide the sign."""
    doubtful = np.empty(products.shape, np.bool_)
    for row in range(len(products)):
        values, near = products[row], doubtful[row]
        for cell in range(len(values)):
            total = own[row] + lengths[cell]
            square = values[cell] + total
            near[cell] = abs(square - radii[cell] * radii[cell]) <= total * (8 * GUARD)
            values[cell] = radii[cell] - np.sqrt(abs(square))
    return doubtful


class Boxes(Geometry):
    """A half-width for each feature. The drive is 1 less the largest offset over its half-width."""

    name = "box"
    metric = "chebyshev"

    def axes(self, features: int) -> int:
        return features

    def offsets(self, first: NDArray, second: NDArray) -> NDArray:
        return np.abs(first - second)

    def drives(self, centres: NDArray, radii: NDArray) -> Field:
        def field(patterns: NDArray) -> NDArray:
            depths, columns = np.empty((len(centres), len(patterns))), np.ascontiguousarray(patterns.T)
            for cell, (centre, widths) in enumerate(zip(centres[..., None], radii[..., None], strict=True)):
                depths[cell] = 1 - (self.offsets(columns, centre) / widths).max(axis=0)
            depths[np.abs(depths) <= GUARD] = 0
            return depths.T

        return field

    def ratios(self, drives: NDArray, radii: NDArray) -> NDArray:
        return 1 - drives


GEOMETRIES: dict[str, Geometry] = {geometry.name: geometry for geometry in (Balls(), Sphere(), Boxes())}


def geometry_named(name: str) -> Geometry:
    if not isinstance(name, str) or name not in GEOMETRIES:
        raise unknown("geometry", name, GEOMETRIES)
    return GEOMETRIES[name]
