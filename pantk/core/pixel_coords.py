"""The image coordinates of the pixels of a cropped or reordered array."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

type Positions = range | np.ndarray
"""Positions along an axis. A range takes constant memory for any axis length."""


def compress_positions(values: Positions) -> Positions:
    """Return `values` as a range if they are evenly spaced integers, and otherwise unchanged."""
    if isinstance(values, range) or values.dtype.kind not in "iuf":
        return values
    if len(values) == 0:
        return range(0)
    step = values[1].item() - values[0].item() if len(values) > 1 else 1
    if step and step % 1 == 0 and values[0] % 1 == 0:
        as_range = range(int(values[0]), int(values[0]) + int(step) * len(values), int(step))
        if np.array_equal(values, as_array(as_range)):
            return as_range
    return values


def as_array(values: Positions) -> np.ndarray:
    return (
        np.arange(values.start, values.stop, values.step) if isinstance(values, range) else values
    )


def as_index(positions: Positions) -> slice | np.ndarray:
    """Return an index that selects `positions`: a slice if possible, so the result is a view."""
    if not isinstance(positions, range):
        return positions
    if not positions:
        return slice(0, 0)
    stop = positions[-1] + (1 if positions.step > 0 else -1)
    return slice(positions[0], stop if stop >= 0 else None, positions.step)


def take_positions(values: Positions, positions: Positions) -> Positions:
    index = as_index(positions)
    return compress_positions(
        values[index] if isinstance(index, slice) else as_array(values)[index]
    )


def shift_positions(positions: Positions, offset: int) -> Positions:
    if isinstance(positions, range):
        return range(positions.start + offset, positions.stop + offset, positions.step)
    return positions + offset


def are_positions_equal(a: Positions, b: Positions) -> bool:
    if isinstance(a, range) and isinstance(b, range):
        return a == b
    return len(a) == len(b) and np.array_equal(as_array(a), as_array(b))


def compute_stride(positions: Positions) -> int:
    """Return the absolute step between `positions`, or 0 if they are irregular."""
    if len(positions) < 2:
        return 1
    return abs(positions.step) if isinstance(positions, range) else 0


def count_below(ascending: Positions, limit: int) -> int:
    if isinstance(ascending, range):
        return len(range(ascending.start, min(limit, ascending.stop), ascending.step))
    return int(np.searchsorted(ascending, limit))


@dataclass(frozen=True, eq=False)
class PixelCoords:
    """The coordinates along an array's spatial axes, and the full size of each of its images."""

    values: tuple[Positions, ...]
    sizes: np.ndarray
    are_indices: tuple[bool, ...]
    """Per axis. If True, a position is padding unless its value is below the image's size.
    Otherwise the values are user-defined, and there is no padding."""
    slices: dict[str, np.ndarray] = field(default_factory=dict)
    """For each axis that indexing removed, the coordinate at which each image was sliced."""
    _position_cache: dict[tuple[int, int], Positions] = field(default_factory=dict, init=False)

    @classmethod
    def from_shapes(cls, shapes: np.ndarray) -> PixelCoords:
        extent = shapes.max(axis=0, initial=0).tolist()
        return cls(tuple(map(range, extent)), shapes, (True,) * len(extent))

    def select(self, image_indices: np.ndarray) -> PixelCoords:
        slices = {dim: positions[image_indices] for dim, positions in self.slices.items()}
        return replace(self, sizes=self.sizes[image_indices], slices=slices)

    def _get_valid_positions(self, axis: int, size: int) -> Positions:
        if (axis, size) not in self._position_cache:
            values = self.values[axis]
            positions: Positions
            if not self.are_indices[axis]:
                positions = range(len(values) if size else 0)
            elif not isinstance(values, range):
                positions = compress_positions(np.flatnonzero(values < size))
            elif values.step > 0:
                positions = range(count_below(values, size))
            else:
                positions = range(len(values) - count_below(values[::-1], size), len(values))
            self._position_cache[axis, size] = positions
        return self._position_cache[axis, size]

    def get_array_indices(self, image_index: int) -> list[Positions]:
        """Return the ascending array indices of an image's non-padding pixels, per axis."""
        return [
            self._get_valid_positions(axis, size)
            for axis, size in enumerate(self.sizes[image_index].tolist())
        ]

    def get_image_coords(self, image_index: int) -> list[Positions]:
        """Return the coordinates of an image's non-padding pixels, per axis."""
        return list(
            map(take_positions, self.values, self.get_array_indices(image_index), strict=True)
        )

    def get_stride(self, axis: int, spacing: float = np.nan) -> int:
        """Return the number of image pixels per array step along `axis`, or 0 if unknown."""
        values = self.values[axis]
        if self.are_indices[axis]:
            return compute_stride(values)
        # User-defined coordinates have stride 1 only if they are complete or `spacing` apart.
        if len(values) < 2 or len(values) == self.sizes[:, axis].max(initial=0):
            return 1
        steps = np.abs(np.diff(as_array(values)))
        return int(steps.dtype.kind in "iuf" and np.allclose(steps, spacing, atol=0))

    @property
    def extent(self) -> tuple[int, ...]:
        return tuple(map(len, self.values))

    @cached_property
    def shapes(self) -> np.ndarray:
        """The number of non-padding pixels of each image along each axis."""
        if self._has_default_indices:
            return np.minimum(self.sizes, self.extent)
        shapes = np.empty_like(self.sizes)
        for axis, sizes in enumerate(self.sizes.T):
            unique_sizes, inverse = np.unique(sizes, return_inverse=True)
            counts = [len(self._get_valid_positions(axis, size)) for size in unique_sizes.tolist()]
            shapes[:, axis] = np.array(counts, np.int64)[inverse]
        return shapes

    @property
    def cropped(self) -> np.ndarray:
        return (self.shapes != self.sizes).any(axis=1) | bool(self.slices)

    @property
    def _has_default_indices(self) -> bool:
        """Whether every axis has the indices 0, 1, 2 and so on, as readers create them."""
        is_arange = (
            isinstance(values, range) and values == range(len(values)) for values in self.values
        )
        return all(self.are_indices) and all(is_arange)

    @property
    def padding_is_last(self) -> bool:
        return self._has_default_indices or all(
            are_positions_equal(
                positions := self._get_valid_positions(axis, size), range(len(positions))
            )
            for axis, sizes in enumerate(self.sizes.T)
            for size in np.unique(sizes).tolist()
        )

    @property
    def is_whole(self) -> bool:
        is_arange = all(are_positions_equal(values, range(len(values))) for values in self.values)
        return is_arange and not self.cropped.any()
