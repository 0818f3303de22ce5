"""The grid of a TIFF series, from its OME, ImageJ or GeoTIFF metadata."""

import os
import re
from dataclasses import replace
from typing import Any

import tifffile

from pantk.core.grid import CHANNEL, SPACE, TIME, Grid

from .georeferencing import read_raster_grid

_ROLES = {"T": TIME, "R": TIME, "C": CHANNEL, "S": CHANNEL}
_GEO_TAGS = (33550, 33922, 34264)
"""ModelPixelScale, ModelTiepoint and ModelTransformation."""


def has_geo_tags(page: Any) -> bool:
    return any(code in page.tags for code in _GEO_TAGS)


def has_world_file(path: str) -> bool:
    return os.path.exists(f"{path.rpartition('.')[0]}.tfw")


def read_tiff_grid(tiff: Any, series: Any, path: str) -> Grid | None:
    """Return the grid, or None for an image or stack without axis or spacing metadata."""
    letters = series.axes
    roles = tuple(_ROLES.get(letter, SPACE) for letter in letters)
    spacing = _read_spacing(tiff, series)
    is_georeferenced = roles.count(SPACE) == 2 and (
        has_geo_tags(series.keyframe) or has_world_file(path)
    )
    if not (spacing or is_georeferenced or {*letters} & {*_ROLES, "Z"}) or roles.count(SPACE) > 3:
        return None
    name_by_role = {TIME: "image", CHANNEL: "channel"}
    names = [
        letter.lower() if letter in "TYX" else name_by_role.get(role, "z")
        for letter, role in zip(letters, roles, strict=True)
    ]
    grid = Grid(tuple(names), roles)
    if is_georeferenced:
        return read_raster_grid(path, grid)
    if not spacing:
        return grid
    sizes, units = zip(*(spacing.get(name, (1.0, None)) for name in names), strict=True)
    return replace(grid, spacing=sizes, units=units)


def _read_spacing(tiff: Any, series: Any) -> dict[str, tuple[float, str | None]]:
    """Return each axis's pixel size and unit, if the OME or ImageJ metadata has them."""
    if series.kind == "ome":
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        image = images[tiff.series.index(series)] if isinstance(images, list) else images
        sizes = {dim: image["Pixels"].get(f"PhysicalSize{dim.upper()}") for dim in "zyx"}
        return {
            dim: (float(size), image["Pixels"].get(f"PhysicalSize{dim.upper()}Unit", "µm"))
            for dim, size in sizes.items()
            if size
        }
    metadata = tiff.imagej_metadata if series.kind == "imagej" else {}
    unit = metadata.get("unit")
    if not unit or unit.startswith("pixel") or not all(series.keyframe.resolution):
        return {}
    x, y = series.keyframe.resolution
    sizes = {"z": metadata.get("spacing", 1), "y": 1 / y, "x": 1 / x}
    return {
        dim: (float(size), _unescape_unit(metadata.get(f"{dim}unit", unit)))
        for dim, size in sizes.items()
    }


def _unescape_unit(unit: str) -> str:
    """ImageJ writes characters such as µ and Å as Java escapes."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), unit)
