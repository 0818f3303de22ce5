"""The grids of georeferenced rasters: GeoTIFF files and rioxarray's DataArrays. Needs rasterio."""

import warnings
from dataclasses import replace
from typing import Any

from pantk.core.grid import ANGLE, Grid
from pantk.errors import import_optional


def _with_crs(grid: Grid, crs: Any) -> Grid:
    unit = ANGLE if crs.is_geographic else crs.units_factor[0]
    return replace(grid, crs=crs.to_string(), units=(unit,) * len(grid.names))


def read_raster_grid(path: str, grid: Grid) -> Grid:
    """Add the transform and the coordinate system of the raster at `path` to `grid`."""
    rasterio = import_optional("rasterio", "geo")
    with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as raster:
        transform, crs = raster.transform, raster.crs
    if transform.is_identity:  # GDAL's value for a raster that has none
        return grid
    row_step, column_step, corner = (transform.column_vectors[index] for index in (1, 0, 2))
    center = [
        start + (a + b) / 2 for start, a, b in zip(corner, row_step, column_step, strict=True)
    ]
    grid = grid.with_affine([row_step, column_step], center, None)
    return _with_crs(grid, crs) if crs else grid


def read_coordinate_grid(array: Any, grid: Grid) -> Grid:
    """Add the geometry of a DataArray that has a CF grid mapping and regular y and x."""
    mappings = (coord.attrs for coord in array.coords.values())
    wkt = next((attrs["crs_wkt"] for attrs in mappings if "crs_wkt" in attrs), None)
    if not (wkt and grid.spatial_names == ("y", "x") and {"y", "x"} <= array.indexes.keys()):
        return grid
    crs = import_optional("rasterio", "geo").crs.CRS.from_wkt(wkt)
    return _with_crs(grid.with_coordinates(array["y"].values, array["x"].values), crs)
