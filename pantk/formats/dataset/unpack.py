"""Validating a Dataset and unpacking it into label maps. No other module does either."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pantk.core.categories import UNSTATED, Categories, parse_color
from pantk.core.encodings import Encoding
from pantk.core.grid import Grid, sort_spatial_dims
from pantk.core.keys import to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.pixel_coords import PixelCoords
from pantk.core.runs import check_label_type
from pantk.core.segments import SegmentTable
from pantk.core.sequences import FRAME, SEQUENCE
from pantk.core.source import PixelSource
from pantk.engine.blocks import BlockSource
from pantk.engine.graphs import is_masked
from pantk.errors import InputError
from pantk.validation.assumptions import NAN_VOID, NEGATIVE_VOID

from .lazy import find_unedited_source
from .padding import find_size_coord, read_pixel_coords
from .schema import (
    AUTOMATIC,
    AXES,
    CATEGORY_COLUMNS,
    ENCODING_CHECKSUM,
    EXTENT,
    RESERVED_ATTRS,
    SEGMENT_COLUMNS,
    SIZE_NAMES,
    compute_checksum,
    get_size_name,
    parse_json_attribute,
)
from .slots import fill_missing_values, from_slots


def unpack_dataset(dataset: xr.Dataset) -> LabelMaps:
    _validate_dataset(dataset)
    if len(dataset.data_vars) > 1:  # sizes may be data variables, as after reset_coords()
        dataset = dataset.set_coords([name for name in dataset.data_vars if name != "labels"])
    if "image" not in dataset.dims:
        dataset = _restore_image_dimension(dataset)
    labels = dataset.variables["labels"]
    stored_dims = tuple(str(dim) for dim in labels.dims if dim != "image")
    dims = sort_spatial_dims(stored_dims)
    if labels.dims != ("image", *dims):
        labels = labels.transpose("image", *dims)
    coords = read_pixel_coords(dataset, dims, labels.shape[1:])
    source = find_unedited_source(labels.data)
    if source is None or not (_has_matching_shapes(source, coords) and coords.padding_is_last):
        source = BlockSource(labels.data, np.arange(len(labels)), coords)
    segments = None
    if _has_segment_table(dataset):
        names = [name for name in SEGMENT_COLUMNS.values() if name in dataset.variables]
        segments = from_slots({name: _broadcast_to_slots(dataset, name) for name in names})
    maps = build_label_maps(dataset, source, stored_dims, coords, segments)
    # Pixels that the user has masked are not ambiguous. `where` makes integers floats.
    resolved = [NEGATIVE_VOID] if labels.dtype.kind == "f" else []
    for assumption in (NAN_VOID, NEGATIVE_VOID) if is_masked(labels.data) else resolved:
        maps = replace(maps, encoding=assumption.remove_from(maps.encoding))
    return maps


def _has_matching_shapes(source: PixelSource, coords: PixelCoords) -> bool:
    return np.array_equal(source.shapes, coords.shapes)


def build_label_maps(
    dataset: xr.Dataset,
    source: PixelSource,
    stored_dims: tuple[str, ...],
    pixel_coords: PixelCoords,
    segments: SegmentTable | None,
) -> LabelMaps:
    """Build label maps from `source`, `segments` and the remaining metadata in `dataset`."""
    attrs, dims = dataset.attrs, sort_spatial_dims(stored_dims)
    source_info = parse_json_attribute(attrs.get("source")) or {}
    excluded_names = {AXES, ENCODING_CHECKSUM, *pixel_coords.slices}
    excluded_names |= {find_size_coord(dataset, dim) for dim in (*dims, *pixel_coords.slices)}
    excluded_names |= {"contested_pixels"} if source.is_painted else set()
    if stored_dims == dims:
        stored_dims = tuple(attrs.get("stored_dims", "").split())
    return LabelMaps(
        source=source,
        image_ids=to_image_ids(dataset.variables["image"].values),
        encoding=_read_encoding(dataset),
        dims=dims,
        segments=segments,
        categories=_read_categories(dataset),
        coords=read_image_coords(dataset, excluded_names),
        grids=_read_grid(dataset, dims),
        pixel_coords=None if pixel_coords.is_whole else pixel_coords,
        stored_dims=stored_dims if set(stored_dims) == set(dims) else (),
        merge_rule=parse_json_attribute(attrs.get("merge_rule")),
        lists_candidates=bool(attrs.get("lists_candidates")),
        has_automatic_ids=AUTOMATIC in dataset.variables["image"].attrs,
        has_ambiguous_order=dataset.variables["image"].attrs.get(AUTOMATIC) == 2,
        is_crop=bool(attrs.get("is_part")),
        is_single=bool(attrs.get("single")),
        paths=tuple(source_info.get("paths", ())),
        png_directory=source_info.get("png_folder"),
        attrs={
            k: v for k, v in attrs.items() if k not in (*RESERVED_ATTRS, source_info and "source")
        },
    )


def _validate_dataset(dataset: xr.Dataset) -> None:
    if "labels" not in dataset or parse_json_attribute(dataset.attrs.get("encoding")) is None:
        raise InputError(
            'A Dataset needs a "labels" variable and the "encoding" attribute that pantk\'s '
            "readers set. Edit with keep_attrs=True, or create one with pantk.from_arrays."
        )
    labels = dataset.variables["labels"]
    check_label_type(labels.dtype)
    dims = [str(dim) for dim in labels.dims if dim != "image"]
    if not dims:
        raise InputError("The labels have no spatial dimension left.")
    for dim in {"slot", "category"} & set(dims):
        raise InputError(
            f"The labels were broadcast over {dim!r}, as `where` does with a condition on it. "
            "Use a condition on images or pixels."
        )
    required_names = ["image", *(find_size_coord(dataset, dim) for dim in dims)]
    if _has_segment_table(dataset):
        required_names += [SEGMENT_COLUMNS["id"], SEGMENT_COLUMNS["category"]]
    if missing := [repr(name) for name in required_names if name not in dataset.variables]:
        raise InputError(f"The Dataset is missing its {', '.join(missing)} coordinate.")


def _has_segment_table(dataset: xr.Dataset) -> bool:
    return (parse_json_attribute(dataset.attrs["encoding"]) or {}).get("kind", "table") == "table"


def _read_encoding(dataset: xr.Dataset) -> Encoding:
    fields = parse_json_attribute(dataset.attrs["encoding"]) or {}
    checksums = dataset.variables.get(ENCODING_CHECKSUM)
    # xarray joins fill the checksum of an inserted image with NaN, and that image has no pixels.
    if checksums is not None and (np.abs(checksums.values - compute_checksum(fields)) > 0).any():
        raise InputError(
            "Not all of this Dataset's images have the encoding in its attributes. Datasets that "
            "differ in their encoding, void or category_map were joined, or the attribute was "
            "edited. Open them with the same options, or score each and join the results with "
            "pantk.concat."
        )
    return Encoding.from_json(fields)


def _restore_image_dimension(dataset: xr.Dataset) -> xr.Dataset:
    """Undo the selection of a single image, which made its coordinates scalars."""
    shared_names = {"image", "slot", *SIZE_NAMES, *CATEGORY_COLUMNS.values()}
    per_image_names = [
        name
        for name, coord in dataset.coords.items()
        if coord.dims in ((), ("slot",)) and name not in shared_names and EXTENT not in coord.attrs
    ]
    labels = dataset["labels"]
    expanded = (
        dataset.reset_coords(per_image_names).expand_dims("image").set_coords(per_image_names)
    )
    expanded["image"].attrs = dataset["image"].attrs
    return expanded.assign(labels=(("image", *labels.dims), labels.data[None]))


def _broadcast_to_slots(dataset: xr.Dataset, name: str) -> Any:
    variable, dims = dataset.variables[name], ("image", "slot")
    if variable.dims != dims:
        variable = variable.set_dims({dim: dataset.sizes.get(dim, 1) for dim in dims})
    return variable.data


def read_image_coords(
    data: xr.Dataset | xr.DataArray, excluded_names: set[str]
) -> dict[str, np.ndarray]:
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords
    broadcast_coords = {
        name: np.repeat(variables[name].values, data.sizes["image"])
        for name in (SEQUENCE, FRAME)
        if name in variables and variables[name].ndim == 0 and "image" in data.sizes
    }
    return broadcast_coords | {
        str(name): np.asarray(variable.values)
        for name, variable in variables.items()
        if variable.dims == ("image",)
        and name not in {"image", *SIZE_NAMES.values(), *excluded_names}
    }


def _read_grid(dataset: xr.Dataset, dims: tuple[str, ...]) -> np.ndarray | None:
    if AXES not in dataset.variables:
        return None
    texts = np.broadcast_to(dataset.variables[AXES].values, dataset.sizes["image"]).tolist()
    grid_by_text = {
        text: Grid.from_json(fields)
        for text in set(texts)
        if (fields := parse_json_attribute(text))
    }
    dim_by_size_name = {
        find_size_coord(dataset, dim): dim for dim in dims
    }  # sizes keep their original names
    for text, grid in grid_by_text.items():
        names = tuple(dim_by_size_name.get(get_size_name(name), name) for name in grid.names)
        grid_by_text[text] = replace(grid, names=names)
    return np.fromiter(map(grid_by_text.get, texts), object, len(texts))


def _read_categories(dataset: xr.Dataset) -> Categories | None:
    if "category" not in dataset.variables:
        return None
    variables = dataset.variables
    ids = np.atleast_1d(variables["category"].values).astype(np.int64)
    defaults: dict[str, Any] = {"name": ids.astype(str), "isthing": UNSTATED, "supercategory": ""}
    if any("image" in variables[name].dims for name in defaults if name in variables):
        raise InputError(
            "Datasets with different category lists were joined. Open each with the same "
            "categories=."
        )
    names, isthing, supercategories = (
        np.broadcast_to(variables[name].values if name in variables else default, ids.shape)
        for name, default in defaults.items()
    )
    isthing_codes = fill_missing_values(isthing, UNSTATED).astype(np.int8)
    color_variable = dataset.variables.get("color")
    has_colors = color_variable is not None and color_variable.dims in ((), ("category",))
    color_values = np.broadcast_to(color_variable.values if has_colors else "", ids.shape)  # type: ignore[union-attr]
    colors = np.array(list(map(parse_color, color_values)), object)
    coords = {
        str(name): np.array(variable.values)
        for name, variable in dataset.variables.items()
        if variable.dims == ("category",) and name not in CATEGORY_COLUMNS.values()
    }
    return Categories(
        ids, names.astype(object), isthing_codes, supercategories.astype(object), colors, coords
    )
