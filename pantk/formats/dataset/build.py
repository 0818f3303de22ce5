"""Builds a Dataset from `LabelMaps`."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pantk.core.maps import LabelMaps
from pantk.core.pixel_coords import PixelCoords
from pantk.core.runs import get_signed_dtype
from pantk.core.source import PixelSource, Window
from pantk.engine.blocks import BlockSource

from .lazy import build_lazy_array, build_lazy_labels
from .padding import PaddedSource
from .schema import (
    AUTOMATIC,
    AXES,
    CATEGORY_COLUMNS,
    ENCODING_CHECKSUM,
    EXTENT,
    SIZE,
    compute_checksum,
    get_size_name,
)
from .slots import to_slots
from .user_variables import with_user_variables


class _ContestedPixelSource(PixelSource):
    """The number of contested pixels in each image, counted on demand."""

    def __init__(self, painted: PixelSource) -> None:
        self.painted, self.dtype = painted, np.dtype(np.int64)
        self.shapes = np.ones((len(painted.shapes), 1), np.int64)

    def select(self, image_indices: np.ndarray) -> _ContestedPixelSource:
        return _ContestedPixelSource(self.painted.select(image_indices))

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        return np.array([self.painted.read_runs(image_index).contested])


def build_dataset(maps: LabelMaps) -> xr.Dataset:
    source = maps.source.with_exact_shapes()
    pixel_coords = maps.pixel_coords or PixelCoords.from_shapes(source.shapes)
    if _is_whole_array(source, pixel_coords):
        labels = source.array.astype(get_signed_dtype(source.array.dtype))  # type: ignore[attr-defined]
    else:
        padded = source if pixel_coords.padding_is_last else PaddedSource(source, pixel_coords)
        labels = build_lazy_labels(padded, pixel_coords.extent)
    coords = build_coords(maps, pixel_coords)
    if maps.segments is not None:
        for name, column in to_slots(maps.segments, len(maps)).items():
            coords[name] = (("image", "slot"), column)
            coords["slot"] = ("slot", np.arange(column.shape[1]))
    if source.is_painted and len(maps) and "contested_pixels" not in coords:
        contested_counts = build_lazy_array(
            _ContestedPixelSource(source), [1], np.dtype(np.int64), 0
        )
        coords["contested_pixels"] = ("image", contested_counts[:, 0])
    attrs = build_attrs(maps)
    if maps.paths or maps.png_directory:
        attrs["source"] = json.dumps({"paths": maps.paths, "png_folder": maps.png_directory})
    # Adding the labels as a coordinate skips xarray's slow alignment.
    coords["labels"] = (("image", *maps.dims), labels)
    dataset = xr.Dataset(coords=coords).reset_coords("labels")
    dataset.attrs = attrs
    return with_user_variables(dataset, maps.user_variables)


def _is_whole_array(source: PixelSource, coords: PixelCoords) -> bool:
    return (
        isinstance(source, BlockSource)
        and source.is_lazy
        and source.array.shape[1:] == coords.extent
        and np.array_equal(source.rows, np.arange(len(source.array)))
    )


def build_coords(maps: LabelMaps, pixel_coords: PixelCoords) -> dict[str, Any]:
    """Build every coordinate except the segment tables."""
    coords: dict[str, Any] = {
        "image": (
            "image",
            maps.image_ids,
            {AUTOMATIC: 1 + maps.has_ambiguous_order} if maps.has_automatic_ids else {},
        )
    }
    for axis, dim in enumerate(maps.dims):
        values, sizes = pixel_coords.values[axis], pixel_coords.sizes[:, axis]
        attrs = {}
        if pixel_coords.are_indices[axis]:
            last = max(values[0], values[-1]) if isinstance(values, range) and values else -1
            last = last if isinstance(values, range) else np.nanmax(values, initial=-1)
            attrs = {EXTENT: int(max(sizes.max(initial=0), last + 1)), SIZE: get_size_name(dim)}
        coords[dim] = (dim, pd.RangeIndex(values) if isinstance(values, range) else values, attrs)
        coords[get_size_name(dim)] = ("image", sizes.copy())
    coords |= {name: ("image", values) for name, values in maps.coords.items()}
    checksum = compute_checksum(maps.encoding.to_json())
    coords[ENCODING_CHECKSUM] = ("image", np.full(len(maps), checksum, np.int32))
    if maps.grids is not None:
        json_by_grid = {
            grid: json.dumps(grid.to_json()) if grid else "" for grid in set(maps.grids)
        }
        coords[AXES] = ("image", np.array([json_by_grid[grid] for grid in maps.grids], object))
    if maps.categories is not None:
        for column, name in CATEGORY_COLUMNS.items():
            coords[name] = ("category", getattr(maps.categories, column).copy())
        if not any(maps.categories.colors):
            del coords["color"]
        for name, values in maps.categories.coords.items():
            coords.setdefault(name, ("category", values.copy()))
    return coords


def build_attrs(maps: LabelMaps) -> dict[str, Any]:
    """Build the attributes from strings and integers, which every xarray backend can store."""
    reserved_attrs = {
        "encoding": json.dumps(maps.encoding.to_json()),
        "merge_rule": maps.merge_rule and json.dumps(maps.merge_rule),
        "lists_candidates": int(maps.lists_candidates),
        "is_part": int(maps.is_crop),
        "single": int(maps.is_single),
        "stored_dims": " ".join(maps.stored_dims),
    }
    return maps.attrs | {name: value for name, value in reserved_attrs.items() if value}
