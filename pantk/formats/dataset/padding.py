"""Separating a Dataset's pixels from its padding by its coordinates, and restoring the padding."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from pantk.core.pixel_coords import (
    PixelCoords,
    Positions,
    as_array,
    compress_positions,
    count_below,
    shift_positions,
)
from pantk.core.runs import PADDING, Runs, get_signed_dtype
from pantk.core.source import (
    DerivationStep,
    DerivedSource,
    PixelSource,
    Window,
    get_window_shape,
    make_full_window,
)
from pantk.errors import InputError

from .schema import EXTENT, SIZE, SIZE_NAMES, get_size_name


def find_size_coord(data: xr.Dataset, dim: str) -> str:
    """Return the name of the size coordinate for `dim`, even if `dim` was renamed."""
    name = data.variables[dim].attrs.get(SIZE) if dim in data.variables else None
    return str(name) if name in data.variables else get_size_name(dim)


def get_axis_values(data: xr.Dataset | xr.DataArray, dim: str, length: int) -> Positions:
    variable = (data.variables if isinstance(data, xr.Dataset) else data.coords.variables).get(dim)
    if not isinstance(variable, xr.IndexVariable):
        return range(length) if variable is None else compress_positions(variable.values)
    index = variable.to_index()
    if isinstance(index, pd.RangeIndex):
        return range(index.start, index.stop, index.step)
    return compress_positions(index.to_numpy())


def read_pixel_coords(
    dataset: xr.Dataset, dims: Sequence[str], extent: Sequence[int]
) -> PixelCoords:
    sizes = np.stack([_get_sizes(dataset, dim) for dim in dims], axis=1)
    values = tuple(
        get_axis_values(dataset, dim, length) for dim, length in zip(dims, extent, strict=True)
    )
    are_indices = tuple(
        map(_has_pixel_indices, [dataset] * len(dims), dims, values, sizes.T, strict=True)
    )
    slices = {}
    for dim in map(str, set(dataset.coords) - set(dims)):
        coord = dataset.variables[dim]
        was_axis = EXTENT in coord.attrs or dim in SIZE_NAMES
        if was_axis and coord.dims in ((), ("image",)) and find_size_coord(dataset, dim) in dataset:
            slices[dim] = np.broadcast_to(coord.values, len(sizes))
            sizes[(slices[dim] >= _get_sizes(dataset, dim)) & (EXTENT in coord.attrs)] = 0
    return PixelCoords(values, sizes, are_indices, slices)


def _get_sizes(dataset: xr.Dataset, dim: str) -> np.ndarray:
    sizes = dataset.variables[find_size_coord(dataset, dim)].values
    return np.full(dataset.sizes["image"], np.fmax(sizes, 0)).astype(np.int64)


def _has_pixel_indices(dataset: xr.Dataset, dim: str, values: Positions, sizes: np.ndarray) -> bool:
    attrs = dataset.variables[dim].attrs if dim in dataset.variables else {}
    samples = np.array([*values[:1], *values[-1:]]) if isinstance(values, range) else values
    if EXTENT in attrs and samples.dtype.kind in "iuf":
        samples = samples[~np.isnan(samples)]
        extent = max(attrs[EXTENT], sizes.max(initial=0))
        if ((samples >= 0) & (samples < extent) & (samples % 1 == 0)).all():
            return True
    if (sizes >= len(values)).all():
        return False
    if dim not in dataset.variables and len(values) == sizes.max():
        return True  # a store omits a long coordinate
    raise InputError(
        f"The {dim!r} coordinate no longer holds pantk's pixel indices, so padding cannot be "
        "distinguished from pixels. Leave it unchanged, and store new indices or physical "
        "positions in a coordinate of another name."
    )


class PaddedSource(DerivedSource):
    holds_padding = True

    def __init__(self, source: PixelSource, coords: PixelCoords) -> None:
        self.inputs, self.coords, self.dtype = [source], coords, get_signed_dtype(source.dtype)
        self.shapes = np.tile(np.array(coords.extent, np.int64), (len(source.shapes), 1))

    def select(self, image_indices: np.ndarray) -> PaddedSource:
        return PaddedSource(self.inputs[0].select(image_indices), self.coords.select(image_indices))

    def plan_step(self, image_index: int, window: Window) -> DerivationStep:
        window = window or make_full_window(self.shapes[image_index])
        input_window, positions = [], []
        for indices, axis_slice in zip(
            self.coords.get_array_indices(image_index), window, strict=True
        ):
            input_window.append(
                slice(count_below(indices, axis_slice.start), count_below(indices, axis_slice.stop))
            )
            positions.append(shift_positions(indices[input_window[-1]], -axis_slice.start))
        return tuple(input_window), partial(_scatter_pixels, get_window_shape(window), positions)


def _scatter_pixels(shape: tuple[int, ...], positions: list[Positions], runs: Runs) -> Runs:
    padded = np.full(shape, PADDING, np.int64)
    padded[np.ix_(*map(as_array, positions))] = runs.to_array()
    return Runs.from_array(padded)
