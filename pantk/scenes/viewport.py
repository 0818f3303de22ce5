"""The pixels of an image that are drawn: a plane, optionally cropped and subsampled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pantk.errors import InputError, format_truncated_list, validate_choice

MAX_FULL_SIDE, SUBSAMPLED_SIDE = 2400, 1200
"""A side longer than MAX_FULL_SIDE is subsampled to at most SUBSAMPLED_SIDE pixels."""
STRIP_RATIO = 1 / 8
"""The height over the width at which a 1D map is drawn."""

type Indexers = Mapping[str, int | slice]
type PixelSpacing = tuple[float, ...] | None


@dataclass(frozen=True)
class Viewport:
    """A plane of an image: the pixel range on each axis, and the axes that are drawn."""

    dims: tuple[str, ...]
    full_shape: tuple[int, ...]
    ranges: tuple[range, ...]
    drawn_axes: tuple[int, ...]
    aspect: float = 1.0
    """A pixel's height over its width."""

    @classmethod
    def from_indexers(
        cls,
        dims: tuple[str, ...],
        shape: tuple[int, ...],
        indexers: Indexers,
        axis: str | None = None,
        spacing: PixelSpacing = None,
    ) -> Viewport:
        """In `indexers`, an integer selects a slice and a `slice` crops.

        Surplus axes are sliced at their center. `axis` is the first of those. By default it is z,
        or else the one that leaves the largest plane in pixels.
        """
        if unknown := [name for name in indexers if name not in dims]:
            raise InputError(
                f"{format_truncated_list(unknown)} is neither an option nor a dimension. "
                f"The dimensions are {format_truncated_list(dims)}."
            )
        ranges = list(resolve_indexers(dims, shape, indexers))
        free_axes = [
            a for a, dim in enumerate(dims) if isinstance(indexers.get(dim, slice(0)), slice)
        ]
        if len(free_axes) < min(2, len(dims)):
            raise InputError(
                f"Two of the dimensions {format_truncated_list(dims)} must be unindexed or indexed "
                "by a slice."
            )
        if "z" not in dims:
            free_axes.sort(key=lambda a: shape[a])
        if axis is not None:
            validate_choice("axis", axis, dims)
            free_axes.sort(key=lambda a: dims[a] != axis)
            if dims.index(axis) in free_axes[-2:]:
                raise InputError(f"axis={axis!r} would leave fewer than two axes to draw.")
        for sliced_axis in free_axes[:-2]:
            ranges[sliced_axis] = ranges[sliced_axis][len(ranges[sliced_axis]) // 2 :][:1]
        longest = max(map(len, ranges))
        step = 1 if longest <= MAX_FULL_SIDE else -(-longest // SUBSAMPLED_SIDE)
        drawn_axes = tuple(sorted(free_axes[-2:]))
        sizes = [abs(spacing[a]) for a in drawn_axes] if spacing else [1.0]
        aspect = sizes[0] / sizes[-1] if all(0 < size < math.inf for size in sizes) else 1.0
        if len(dims) == 1:
            aspect = STRIP_RATIO * len(ranges[0]) * ranges[0].step
        return cls(dims, shape, tuple(span[::step] for span in ranges), drawn_axes, aspect)

    @property
    def slice_indices(self) -> dict[str, int]:
        """The slice index on each dimension that is not drawn."""
        return {d: self.ranges[a][0] for a, d in enumerate(self.dims) if a not in self.drawn_axes}

    @property
    def plane(self) -> tuple[range, range]:
        """The row and column ranges. A 1D map is a single row."""
        *_, rows, columns = range(1), *(self.ranges[axis] for axis in self.drawn_axes)
        return rows, columns

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.plane[0]), len(self.plane[1])

    @property
    def full_plane(self) -> tuple[int, int]:
        """The plane's height and width before any cropping."""
        *_, height, width = 1, *(self.full_shape[axis] for axis in self.drawn_axes)
        return height, width

    @property
    def step(self) -> int:
        return max(span.step for span in self.plane)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The extent for `imshow`, in the full image's pixel coordinates."""
        y, x = self.plane
        return x[0] - 0.5, x[-1] + x.step - 0.5, y[-1] + y.step - 0.5, y[0] - 0.5

    @property
    def proportions(self) -> float:
        """The displayed height over the displayed width."""
        left, right, bottom, top = self.extent
        return self.aspect * (bottom - top) / (right - left)

    @property
    def unit(self) -> str:
        """The unit of segment areas."""
        return {1: "points", 2: "px"}.get(len(self.dims), "voxels")

    @property
    def is_whole(self) -> bool:
        return tuple(map(len, self.ranges)) == self.full_shape

    def __str__(self) -> str:
        """Format the slices and crops, such as "z = 12, x = 0:500"."""
        return ", ".join(
            f"{dim} = {span.start}:{min(span.stop, n)}"
            if axis in self.drawn_axes
            else f"{dim} = {span[0]}"
            for axis, (dim, span, n) in enumerate(
                zip(self.dims, self.ranges, self.full_shape, strict=True)
            )
            if axis not in self.drawn_axes or span.start > 0 or span.stop < n
        )


def resolve_indexers(
    dims: tuple[str, ...], shape: tuple[int, ...], indexers: Indexers
) -> list[range]:
    return [
        _resolve_range(dim, n, indexers.get(dim, slice(None)))
        for dim, n in zip(dims, shape, strict=True)
    ]


def _resolve_range(dim: str, length: int, index: int | slice) -> range:
    try:
        selection = range(length)[index]
    except IndexError, TypeError, ValueError:
        selection = range(0)
    span = range(selection, selection + 1) if isinstance(selection, int) else selection
    if not span or span.step < 0:
        raise InputError(
            f"{dim}={index!r} selects no pixels. Pass an index below {length:,}, or an "
            "increasing slice."
        )
    return span
