"""Reads arrays in files, stores or memory as label maps. Each format subclasses `StoredArray`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pantk.core.encodings import BACKGROUND
from pantk.core.grid import CHANNEL, SPACE, TIME, Grid
from pantk.core.runs import VOID, Runs, as_void, check_label_type
from pantk.core.source import (
    PixelSource,
    TileReader,
    Window,
    get_common_label_dtype,
    get_window_shape,
    make_full_window,
)
from pantk.engine.tiles import MAX_TILE_PIXELS
from pantk.errors import InputError, UnreadableError, wrap_read_errors

from .axis_inference import infer_grid
from .options import ReadOptions

NO_DATA_ATTRIBUTES = ("_FillValue", "missing_value", "nodata", "no_data", "nodatavals")


@dataclass(frozen=True, kw_only=True)
class StoredArray:
    """An array's metadata, available without reading its pixels. Must be picklable."""

    location: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None
    """The smallest window that is efficient to read. None if the array is read whole."""
    grid: Grid | None = None
    is_stack: bool | None = None
    """Without `grid`: whether a third axis indexes images. None if the format does not specify."""
    no_data: tuple[float, ...] = ()
    """The values that the file marks as missing."""
    companion_files: tuple[str, ...] = ()
    """Other files that store part of the array."""
    is_file_backed = True
    assumptions: tuple[str, ...] = ()
    """The assumptions about its values that `metrics.ambiguity` should check."""
    takes_channel = False
    """Whether the format applies `channel=` itself, and so exposes no channel axis."""
    is_unsigned = False
    """Whether its values are never negative, although `dtype` is signed."""
    class_names: tuple[tuple[int, str], ...] | None = None
    """The class of each foreground value, if the file names them."""

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        raise NotImplementedError

    def read_runs(self) -> Runs:
        """Run-length encode the array. Formats that decode directly to runs override this."""
        return Runs.from_array(self.read(make_full_window(self.shape)))


def read_no_data_values(attributes: Mapping[Any, Any]) -> tuple[float, ...]:
    """Return the values that `attributes` mark as missing, except NaN, which is always void."""
    markers = [np.ravel(attributes.get(name, ())) for name in NO_DATA_ATTRIBUTES]
    values = [
        value for marker in markers if marker.dtype.kind in "iuf" for value in marker.tolist()
    ]
    return tuple(value for value in dict.fromkeys(values) if value == value)


class ArrayLayout(NamedTuple):
    """A stored array and the mapping from its axes to images."""

    array: StoredArray
    grid: Grid
    order: list[int | None]
    """The stored axis for each spatial dim; None for a dim of length 1 that is not stored."""
    channel: int
    void_values: tuple[float, ...]
    """The values that are read as void."""
    background_values: tuple[int, ...] = ()
    """The negative values that are read as BACKGROUND. VOID among them stands for NaN too.

    They get a value of their own, so that pixels which are masked later remain void.
    """

    @property
    def replaces_values(self) -> bool:
        return bool(self.void_values or self.background_values)

    @property
    def images(self) -> int:
        return math.prod([self.array.shape[axis] for axis in self.grid.find_axes(TIME)])

    def get_spatial_shape(self, values: Sequence[int] | Mapping[int, int]) -> tuple[int, ...]:
        return tuple(1 if axis is None else values[axis] for axis in self.order)

    def get_slices(self, stack_index: int, window: Window, count: int = 1) -> tuple[slice, ...]:
        """Return the array slices for `window` in `count` images, starting at `stack_index`."""
        shape = self.array.shape
        stored_window = list(make_full_window(shape))
        for axis in reversed(self.grid.find_axes(TIME)):
            stack_index, index = divmod(stack_index, shape[axis])
            stored_window[axis] = slice(index, min(index + count, shape[axis]))
        for axis in self.grid.find_axes(CHANNEL):
            stored_window[axis] = slice(
                min(self.channel, shape[axis] - 1), min(self.channel + 1, shape[axis])
            )
        for stored_axis, span in zip(self.order, window or (), strict=False):
            if stored_axis is not None:
                stored_window[stored_axis] = span
        return tuple(stored_window)

    def to_stack(self, block: Any) -> Any:
        """Reshape `block`, a NumPy or dask array in stored order, to (image, *spatial dims)."""
        spatial_axes = [axis for axis in self.order if axis is not None]
        other_axes = [axis for axis in range(block.ndim) if axis not in spatial_axes]
        lengths = dict(enumerate(block.shape))
        shape = (math.prod(lengths[axis] for axis in other_axes), *self.get_spatial_shape(lengths))
        if other_axes + spatial_axes != list(lengths):
            block = block.transpose(other_axes + spatial_axes)
        block = as_void(block.reshape(shape), self.void_values)
        if not self.background_values or block.dtype.kind in "bu":
            return block
        is_background = np.isin(block, self.background_values)
        if VOID in self.background_values:
            is_background |= block != block
        return np.where(is_background, BACKGROUND, np.where(block == BACKGROUND, VOID, block))

    def read(self, stack_index: int, window: Window, count: int = 1) -> np.ndarray:
        stored_window = self.get_slices(stack_index, window, count)
        with wrap_read_errors(self.array.location):
            block = self.array.read(stored_window)
        self.validate_shape(block.shape, get_window_shape(stored_window))
        return self.to_stack(block)

    def validate_shape(self, actual: tuple[int, ...], expected: tuple[int, ...]) -> None:
        if actual != expected:
            raise UnreadableError(
                f"{self.array.location} is truncated, or has changed size since it was opened."
            )


def _is_tag_applied(no_data_value: float, options: ReadOptions) -> bool:
    """An option wins over a file's tag. The encoding handles 0, which may be background."""
    is_overridden = options.void == () or no_data_value in (options.background or ())
    return no_data_value != 0 and not is_overridden


def build_layouts(
    arrays: Sequence[StoredArray], options: ReadOptions
) -> tuple[list[ArrayLayout], tuple[str, ...], tuple[str, ...]]:
    """Return each array's layout, the spatial dims, and their stored order if it differs."""
    grid_cache: dict[Any, Grid] = {}
    grids = []
    for array in arrays:
        key = (array.shape, array.grid, array.is_stack, array.takes_channel)
        if key not in grid_cache:
            check_label_type(array.dtype)
            array_options = (
                replace(options, channel=None, encoding=None) if array.takes_channel else options
            )
            grid_cache[key] = infer_grid(
                array.shape, array.grid, array_options, array.is_stack, array.location
            )
        grids.append(grid_cache[key])
    distinct_grids = dict.fromkeys(grid_cache.values())
    reference_grid = max(
        distinct_grids, key=lambda grid: len(grid.spatial_names), default=Grid.from_names("yx")
    )
    dims = reference_grid.spatial_names
    orders: dict[Grid, list[int | None]] = {}
    for grid in distinct_grids:
        names = grid.spatial_names
        if not set(names) <= set(dims) or len(names) < min(2, len(dims)):
            raise InputError(
                f"The label maps differ in their number of dimensions, or in their names: "
                f"{names} and {dims}."
            )
        orders[grid] = [grid.names.index(dim) if dim in names else None for dim in dims]
    stored_dims = tuple(name for name in reference_grid.names if name in dims)
    uint64_void = [value for value in options.void or () if value >= 2**63]
    layouts = [
        ArrayLayout(
            array,
            grid,
            orders[grid],
            options.channel or 0,
            (
                *(value for value in array.no_data if _is_tag_applied(value, options)),
                *(uint64_void if array.dtype.kind == "u" and array.dtype.itemsize == 8 else ()),
            ),
            tuple(value for value in options.background or () if value < 0),
        )
        for array, grid in zip(arrays, grids, strict=True)
    ]
    return layouts, dims, () if stored_dims == dims else stored_dims


@dataclass
class StoredSource(PixelSource):
    layouts: list[ArrayLayout]
    """One entry for each image."""
    stack_indices: np.ndarray
    """Each image's index within its array."""
    shapes: np.ndarray
    dtype: np.dtype

    @classmethod
    def from_layouts(cls, layouts: Sequence[ArrayLayout], ndim: int) -> StoredSource:
        counts = [layout.images for layout in layouts]
        shapes = np.array(
            [layout.get_spatial_shape(layout.array.shape) for layout in layouts], np.int64
        )
        dtype_void_pairs = {(layout.array.dtype, layout.void_values) for layout in layouts}
        dtypes = {
            as_void(np.empty(0, dtype), void_values).dtype
            for dtype, void_values in dtype_void_pairs
        }
        return cls(
            [layout for layout, count in zip(layouts, counts, strict=True) for _ in range(count)],
            np.array([index for count in counts for index in range(count)], np.int64),
            np.repeat(shapes.reshape(-1, ndim), counts, axis=0),
            get_common_label_dtype(dtypes),
        )

    @property
    def is_file_backed(self) -> bool:  # type: ignore[override]
        return all(layout.array.is_file_backed for layout in self.layouts)

    def select(self, image_indices: np.ndarray) -> StoredSource:
        layouts = [self.layouts[image_index] for image_index in image_indices.tolist()]
        return StoredSource(
            layouts, self.stack_indices[image_indices], self.shapes[image_indices], self.dtype
        )

    def get_locations(self) -> Sequence[str]:
        arrays = {id(layout.array): layout.array for layout in self.layouts}.values()
        return [path for array in arrays for path in (array.location, *array.companion_files)]

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...] | None:
        layout = self.layouts[image_index]
        return layout.array.chunks and layout.get_spatial_shape(layout.array.chunks)

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        return self.layouts[image_index].read(int(self.stack_indices[image_index]), window)[0]

    def read_runs(self, image_index: int, window: Window = None) -> Runs:
        layout = self.layouts[image_index]
        if (
            window is not None
            or layout.replaces_values
            or layout.order != list(range(len(layout.array.shape)))
        ):
            return super().read_runs(image_index, window)
        with wrap_read_errors(layout.array.location):
            runs = layout.array.read_runs()
        layout.validate_shape(runs.shape, layout.array.shape)
        return runs

    def create_tile_reader(
        self, image_indices: np.ndarray, windows: Sequence[Window]
    ) -> TileReader:
        return _ChunkReader(self.select(image_indices), windows)

    def get_spatial_grids(self) -> np.ndarray | None:
        """Return the grid of each image's spatial axes, or None if no file specifies a spacing."""
        grid_by_layout = {
            id(layout): layout.grid.take(layout.grid.find_axes(SPACE))
            for layout in self.layouts
            if layout.grid.spacing and None not in layout.order
        }
        grids = (grid_by_layout.get(id(layout)) for layout in self.layouts)
        return np.fromiter(grids, object, len(self.layouts)) if grid_by_layout else None


@dataclass(frozen=True)
class _ChunkReader:
    """Caches a chunk, so that consecutive images in it need only one read."""

    source: StoredSource
    windows: Sequence[Window]
    cache: dict[str, Any] = field(default_factory=dict)

    def read_runs(self, tile: int) -> Runs:
        source, cache = self.source, self.cache
        layout = source.layouts[tile]
        stack_axes = [axis for axis in layout.grid.find_axes(TIME) if layout.array.shape[axis] > 1]
        step = (
            (layout.array.chunks or layout.array.shape)[stack_axes[0]]
            if len(stack_axes) == 1
            else 1
        )
        if step == 1 or self.windows[tile] or step * source.shapes[tile].prod() > MAX_TILE_PIXELS:
            return source.read_runs(tile, self.windows[tile])
        chunk_index, offset = divmod(int(source.stack_indices[tile]), step)
        if cache.get("key") != (id(layout), chunk_index):
            cache.update(
                key=(id(layout), chunk_index), block=layout.read(chunk_index * step, None, step)
            )
        runs = Runs.from_array(cache["block"][offset])
        if tile == len(self.windows) - 1:
            cache.clear()  # the task graph references this object until the computation ends
        return runs
