"""Reading labels from external stores: bare zarr arrays, xarray stores and OME-Zarr."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
import zarr

from pantk.core.grid import SPACE, TIME, Grid
from pantk.core.maps import LabelMaps
from pantk.core.names import get_image_stem
from pantk.core.pixel_coords import compress_positions
from pantk.core.sequences import FRAME, SEQUENCE
from pantk.core.units import to_seconds
from pantk.errors import InputError, UnreadableError, get_safe_cause, wrap_read_errors
from pantk.formats.assembly import build_label_maps, open_pixels, resolve_image_ids
from pantk.formats.frames import derive_time_coords
from pantk.formats.label_decoders import build_value_decoder
from pantk.formats.options import ReadOptions, validate_pixel_count
from pantk.formats.stored import StoredArray, read_no_data_values

from .ome import open_ome
from .stores import Store


@dataclass(frozen=True, kw_only=True)
class _ZarrArray(StoredArray):
    array: Any
    has_credentials: bool

    @property
    def is_file_backed(self) -> bool:  # type: ignore[override]
        return not self.has_credentials

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        return self.array[window]


def open_node(store: Store) -> Any:
    with wrap_read_errors(store):
        try:
            return zarr.open(store.to_zarr_store(), mode="r")
        except FileNotFoundError as error:
            if store.read("attributes.json") is not None:
                raise InputError(
                    f"{store} is an N5 container, which pantk does not read. Open it with another "
                    "library, and pass the array to pantk.from_arrays."
                ) from get_safe_cause(error)
            raise UnreadableError(
                f"There is no zarr store at {store}, or its writing was interrupted."
            ) from get_safe_cause(error)


def validate_no_level(store: Store, level: int | str | None) -> None:
    if level:
        raise InputError(f"{store} is not an OME-Zarr pyramid, so it has no level {level!r}.")


def read_external_store(store: Store, node: Any, options: ReadOptions) -> LabelMaps:
    grid: Grid | None
    stored_coords: dict[str, np.ndarray] = {}
    with wrap_read_errors(store):
        if isinstance(node, zarr.Group) and ".draft-" in store.name:
            raise InputError(f"{store} is the temporary store of an interrupted write. Delete it.")
        if isinstance(node, zarr.Group):
            node, grid = open_ome(node, store.url, options.level)
        else:
            validate_no_level(store, options.level)
            grid, stored_coords = _read_named_axes(store, node)
    validate_pixel_count(node.chunks, f"A chunk of {store}")
    attrs = dict(node.attrs)
    if isinstance(attrs.get("_FillValue"), str) and node.dtype.kind == "f":  # as xarray writes it
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(attrs["_FillValue"]), "<f8")
    if "_ARRAY_DIMENSIONS" in attrs and node.metadata.zarr_format == 2 and node.fill_value:
        attrs["_FillValue"] = node.fill_value  # xarray stores it there in zarr format 2
    array = _ZarrArray(
        location=store.url,
        grid=grid,
        no_data=read_no_data_values(attrs),
        array=node,
        has_credentials=store.has_credentials,
        shape=node.shape,
        dtype=node.dtype,
        chunks=node.chunks,
    )
    opened = open_pixels(lambda _: [array], options)

    resolved_grid, image_count = opened.layouts[0].grid, len(opened.source.shapes)
    stored_names = (grid or resolved_grid).names
    stored_ids, coords = None, derive_time_coords(opened.layouts, [_get_video_name(store)])
    for axis in resolved_grid.find_axes(TIME):
        values = stored_coords.get(stored_names[axis])
        is_time = grid is not None and grid.roles[axis] == TIME
        if is_time and resolved_grid.spacing and resolved_grid.origin and resolved_grid.units:
            times = resolved_grid.origin[axis] + resolved_grid.spacing[axis] * np.arange(
                node.shape[axis]
            )
            values = to_seconds(times, resolved_grid.units[axis])
        if values is not None and len(values) == image_count:
            if stored_names[axis] == "image":
                stored_ids = values
            elif stored_names[axis] in (SEQUENCE, FRAME):
                coords[stored_names[axis]] = values
            else:
                coords["time"] = values
    spatial_coords = {
        resolved_grid.names[axis]: compress_positions(stored_coords[stored_names[axis]])
        for axis in resolved_grid.find_axes(SPACE)
        if stored_names[axis] in stored_coords
    }
    image_ids, id_fields = resolve_image_ids(
        image_count, stored_ids, options.like, stored=True, timed="time" in coords
    )
    return build_label_maps(
        opened,
        build_value_decoder(options),
        options,
        image_ids,
        spatial_coords,
        coords=coords,
        **id_fields,
    )


def _get_video_name(store: Store) -> str:
    """Use the enclosing .zarr name, since label images in different stores often share a name."""
    parts = store.url.replace("\\", "/").rstrip("/").split("/")
    return get_image_stem(
        next((part for part in reversed(parts) if part.endswith(".zarr")), parts[-1])
    )


def _read_named_axes(store: Store, array: Any) -> tuple[Grid | None, dict[str, np.ndarray]]:
    """Return the grid of `array` if it has dimension names, and its sibling coordinate arrays."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    if not (names and all(names)):
        return None, {}
    coords = {}
    for name, length in zip(names, array.shape, strict=True):
        try:
            coordinate = zarr.open_array(store.get_sibling(name).to_zarr_store(), mode="r")
        except FileNotFoundError, ValueError:
            continue
        if coordinate.shape == (length,):
            attrs = {
                k: v for k, v in coordinate.attrs.items() if k in ("units", "calendar", "dtype")
            }
            variable = xr.Variable("index", coordinate[:], attrs)
            coords[name] = xr.decode_cf(xr.Dataset({"values": variable}))["values"].values
    return Grid.from_names(names), coords
