"""Views of label maps: cropped, padded, flipped, transposed, or filled with zeros."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pantk.core.grid import Grid
from pantk.core.maps import LabelMaps
from pantk.core.pixel_coords import (
    Positions,
    are_positions_equal,
    as_array,
    as_index,
    compress_positions,
    compute_stride,
    shift_positions,
    take_positions,
)
from pantk.core.runs import VOID, Runs, get_signed_dtype
from pantk.core.source import (
    DerivationStep,
    DerivedSource,
    PixelSource,
    Window,
    get_window_shape,
    make_full_window,
)


@dataclass(frozen=True)
class ArrayView:
    """For each output axis: its input axis, and the ordered positions to take along that axis.

    An input axis of None inserts an axis of length 1. Omitted input axes must have length 1.
    A position outside the input reads as no segment.
    """

    axes: tuple[int | None, ...]
    positions: tuple[Positions, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.positions))

    def is_effective(self, shape: Sequence[int]) -> bool:
        in_order = self.axes == tuple(range(len(shape)))
        return not (
            in_order
            and all(map(are_positions_equal, self.positions, map(range, shape), strict=True))
        )

    def find_inner_indices(self, shape: Sequence[int]) -> list[Positions]:
        """For each output axis, the indices whose positions lie inside an input of `shape`."""
        indices: list[Positions] = []
        for axis, positions in zip(self.axes, self.positions, strict=True):
            length, (start, stop) = 1 if axis is None else shape[axis], _get_bounds(positions)
            if start >= 0 and stop <= length:
                indices.append(range(len(positions)))
            else:
                values = as_array(positions)
                indices.append(
                    compress_positions(np.flatnonzero((values >= 0) & (values < length)))
                )
        return indices

    def count_inner_pixels(self, shape: Sequence[int]) -> int:
        return math.prod(map(len, self.find_inner_indices(shape)))


def _get_bounds(positions: Positions) -> tuple[int, int]:
    ends = [*positions[:1], *positions[-1:]] if isinstance(positions, range) else positions
    return (int(np.min(ends)), int(np.max(ends)) + 1) if len(positions) else (0, 0)


class ViewSource(DerivedSource):
    def __init__(self, inner: PixelSource, views: Sequence[ArrayView], fill_value: int) -> None:
        self.inputs, self.views, self.fill_value = [inner], views, fill_value
        self.dtype = get_signed_dtype(inner.dtype) if fill_value < 0 else inner.dtype
        self.shapes = np.array([view.shape for view in views], np.int64)

    def select(self, image_indices: np.ndarray) -> ViewSource:
        views = [self.views[image_index] for image_index in image_indices.tolist()]
        return ViewSource(self.inputs[0].select(image_indices), views, self.fill_value)

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...] | None:
        chunk = self.inputs[0].get_chunk_shape(image_index)
        return chunk and tuple(
            1 if axis is None else chunk[axis] for axis in self.views[image_index].axes
        )

    def plan_step(self, image_index: int, window: Window) -> DerivationStep:
        view, shape = self.views[image_index], self.inputs[0].shapes[image_index].tolist()
        if window is not None:
            view = ArrayView(
                view.axes, tuple(p[s] for p, s in zip(view.positions, window, strict=True))
            )
        inner_indices = view.find_inner_indices(shape)
        input_slices, local_positions = list(make_full_window(shape)), []
        for axis, positions, indices in zip(view.axes, view.positions, inner_indices, strict=True):
            inner_positions = take_positions(positions, indices)
            start, stop = _get_bounds(inner_positions)
            local_positions.append(shift_positions(inner_positions, -start))
            if axis is not None:
                input_slices[axis] = slice(start, max(stop, min(1, shape[axis])))
        box, inner_view = tuple(input_slices), ArrayView(view.axes, tuple(local_positions))
        input_window = None if box == make_full_window(shape) else box
        if inner_view.shape == view.shape:
            return input_window, partial(_apply_view, inner_view)
        return input_window, partial(
            _apply_padded_view, inner_view, inner_indices, view.shape, self.fill_value
        )


def _apply_padded_view(
    view: ArrayView, targets: list[Positions], shape: tuple[int, ...], fill_value: int, runs: Runs
) -> Runs:
    if not all(view.shape):
        return _make_constant_runs(shape, fill_value)
    pixels, indices = np.full(shape, fill_value), tuple(map(as_index, targets))
    if not all(isinstance(index, slice) for index in indices):
        indices = np.ix_(*map(as_array, targets))
    pixels[indices] = _apply_view(view, runs).to_array()
    return Runs.from_array(pixels)._replace(contested=runs.contested)


def _apply_view(view: ArrayView, runs: Runs) -> Runs:
    if not view.is_effective(runs.shape):
        return runs
    source_axes = [axis for axis in view.axes if axis is not None]
    pixels = runs.to_array().transpose(
        source_axes + [a for a in range(len(runs.shape)) if a not in source_axes]
    )
    pixels = pixels.reshape([1 if axis is None else runs.shape[axis] for axis in view.axes])
    for axis, positions in enumerate(view.positions):
        pixels = pixels[(slice(None),) * axis + (as_index(positions),)]
    return Runs.from_array(pixels)._replace(contested=runs.contested)


def apply_views(maps: LabelMaps, views: Sequence[ArrayView], **changes: Any) -> LabelMaps:
    """Apply one view per image. `pixel_coords` is dropped, unless `changes` replaces it."""
    source = maps.source.with_exact_shapes()
    if not any(map(ArrayView.is_effective, views, source.shapes.tolist(), strict=True)):
        return replace(maps, **changes)
    shapes = source.shapes.tolist()
    inner_counts = np.array(list(map(ArrayView.count_inner_pixels, views, shapes, strict=True)))
    is_padded = (inner_counts < [math.prod(view.shape) for view in views]).any()
    fill_value = VOID if is_padded and 0 not in maps.encoding.background else 0
    view_source = ViewSource(source, views, fill_value)
    is_reduced = (inner_counts < source.shapes.prod(axis=1)).any()
    is_cropped = maps.pixel_coords is not None and maps.pixel_coords.cropped.any()
    changes = {
        "pixel_coords": None,
        "is_crop": bool(maps.is_crop or is_reduced or is_cropped),
        **changes,
    }
    if maps.grids is not None and "grids" not in changes:
        changes["grids"] = np.fromiter(
            map(partial(_scale_spacing, maps), maps.grids, views, strict=True), object
        )
    return replace(maps, source=view_source, **changes)


def _scale_spacing(maps: LabelMaps, grid: Grid | None, view: ArrayView) -> Grid | None:
    """Multiply the spacing of `grid` by the strides of `maps.pixel_coords` and `view`."""
    if grid is None:
        return None
    coords, strides = maps.pixel_coords, {}
    steps = grid.get_pixel_size(maps.dims)[0].tolist()
    for axis, positions in zip(view.axes, view.positions, strict=True):
        if axis is not None:
            base_stride = 1 if coords is None else coords.get_stride(axis, steps[axis])
            strides[maps.dims[axis]] = float(base_stride * compute_stride(positions))
    return grid.with_strides(strides)


class FilledSource(DerivedSource):
    """Reads images that have no size, because they have no annotations, as zeros of `shapes`."""

    def __init__(self, inner: PixelSource, shapes: np.ndarray) -> None:
        self.inputs, self.shapes, self.dtype = [inner], shapes, inner.dtype

    def select(self, image_indices: np.ndarray) -> FilledSource:
        return FilledSource(self.inputs[0].select(image_indices), self.shapes[image_indices])

    def plan_step(self, image_index: int, window: Window) -> DerivationStep:
        if self.inputs[0].shapes[image_index].all():
            return window, _return_unchanged
        return None, partial(
            _make_constant_runs,
            get_window_shape(window or make_full_window(self.shapes[image_index])),
            0,
        )


def _return_unchanged(runs: Runs) -> Runs:
    return runs


def _make_constant_runs(shape: tuple[int, ...], value: int, _: Runs | None = None) -> Runs:
    return Runs(np.array([0, math.prod(shape)]), np.full(1, value, np.int64), shape)
