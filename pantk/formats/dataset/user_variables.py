"""Preserving a Dataset's user-defined variables through a store round trip."""

import numpy as np
import xarray as xr

from pantk.core.maps import LabelMaps

from .padding import find_size_coord
from .schema import AXES, CATEGORY_COLUMNS, ENCODING_CHECKSUM, SEGMENT_COLUMNS


def extract_user_variables(dataset: xr.Dataset, maps: LabelMaps) -> xr.Dataset:
    """Return the variables that `maps` does not hold, cropped to the extent that will be stored."""
    reserved_names = {"labels", "image", "slot", "contested_pixels", AXES, ENCODING_CHECKSUM}
    reserved_names |= {*SEGMENT_COLUMNS.values(), *CATEGORY_COLUMNS.values()}
    if maps.categories is None or not any(maps.categories.colors):
        reserved_names.remove("color")
    for dim in maps.dims:
        reserved_names |= {dim, find_size_coord(dataset, dim)}
    if "image" not in dataset.dims:
        reserved_names |= set(maps.coords)
    user_variables = dataset.drop_vars(reserved_names, errors="ignore")
    lengths = {}
    if maps.pixel_coords is None:
        lengths = dict(zip(maps.dims, maps.source.shapes.max(axis=0, initial=0), strict=True))
    if maps.segments is not None:
        lengths["slot"] = np.bincount(maps.segments.image).max(initial=0)
    return user_variables.isel(
        {dim: slice(length) for dim, length in lengths.items()}, missing_dims="ignore"
    )


def with_user_variables(dataset: xr.Dataset, user_variables: xr.Dataset | None) -> xr.Dataset:
    if user_variables is None:
        return dataset
    base = dataset.drop_vars(list(user_variables.variables), errors="ignore")
    return base.assign_coords(user_variables.coords).assign(user_variables.data_vars)
