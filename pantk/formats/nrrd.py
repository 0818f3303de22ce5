"""NRRD, as 3D Slicer and ITK write it, through pynrrd."""

import itertools
import math
import os
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pantk.core.grid import CHANNEL, LPS_TO_RAS, SPACE, TIME, Grid
from pantk.core.source import make_full_window
from pantk.errors import InputError, format_truncated_list, import_optional, validate_limit
from pantk.validation.assumptions import VOLUME_INSTANCES

from .options import ReadOptions, validate_pixel_count
from .stored import StoredArray

OPTIONS = ()
MAX_LABEL_VALUE = 1 << 24
_ROLES = dict.fromkeys(("domain", "space", "none", "???"), SPACE) | {"time": TIME}
_TO_RAS = {"RAS": (1, 1, 1), "LAS": (-1, 1, 1), "LPS": LPS_TO_RAS}
_FLOAT_DTYPES = {"float": "f4", "double": "f8"}
_INTEGER_SIZES = {"char": 1, "8": 1, "short": 2, "16": 2, "long": 8, "64": 8, "int": 4}


@dataclass(frozen=True, kw_only=True)
class _NrrdArray(StoredArray):
    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        return import_optional("nrrd", "nrrd").read(self.location)[0][window]


def _parse_dtype(name: str) -> np.dtype:
    """NRRD has several names for each type, such as "ushort", "unsigned short" and "uint16_t"."""
    size = next((size for token, size in _INTEGER_SIZES.items() if token in name), None)
    return np.dtype(
        _FLOAT_DTYPES.get(name) or (f"{'u' if name[0] == 'u' else 'i'}{size}" if size else "V")
    )


def _infer_role(kind: str | None, step: np.ndarray | None, has_directions: bool) -> str:
    role = _ROLES.get(str(kind).lower(), CHANNEL)
    if not has_directions or role == TIME:
        return role
    if step is None:
        return CHANNEL
    return TIME if step[3:].any() and not step[:3].any() else SPACE  # a fourth world axis is time


def _read_grid(header: dict[str, Any], path: str) -> Grid:
    ndim, has_directions = header["dimension"], "space directions" in header
    steps = [
        None if vector is None or np.isnan(vector).any() else np.array(vector)
        for vector in header.get("space directions", [None] * ndim)
    ]
    kinds = header.get("kinds", [None] * ndim)
    roles = [_infer_role(*axis, has_directions) for axis in zip(kinds, steps, strict=True)]
    grid = Grid.from_roles(roles, path)
    if not has_directions:
        sizes = np.abs(np.nan_to_num(header.get("spacings", np.zeros(ndim))))
        units = tuple(unit or None for unit in header.get("units", [None] * ndim))
        return replace(grid, spacing=tuple(sizes.tolist()), units=units) if sizes.any() else grid
    space = header.get("space", "")
    initials = "".join(token[:1] for token in space.split("-")) if "-" in space else space
    signs = _TO_RAS.get(initials.upper()[:3])
    # ITK writes no unit, and implies millimeters in a patient coordinate system.
    unit = next(iter(header.get("space units", ())), None) or ("mm" if signs else None)
    vectors = np.array([step for step, role in zip(steps, roles, strict=True) if role == SPACE])[
        :, :3
    ]
    factors = np.array(signs or LPS_TO_RAS)[: vectors.shape[1]]
    origin = np.nan_to_num(header.get("space origin", np.zeros(3)))[: len(factors)]
    return grid.with_affine(vectors * factors, origin * factors, unit)


def _read_slicer_layers(header: dict[str, Any]) -> dict[int, dict[int, str]]:
    """Return the segment names of a 3D Slicer segmentation, by layer and label value."""
    layers: dict[int, dict[int, str]] = {}
    for index in itertools.takewhile(lambda n: f"Segment{n}_Name" in header, itertools.count()):
        # Before version 4.11, each segment was a binary layer of its own.
        is_binary = f"Segment{index}_LabelValue" not in header
        layer = int(header.get(f"Segment{index}_Layer", index if is_binary else 0))
        value = int(header.get(f"Segment{index}_LabelValue", 1))
        validate_limit(f"Segment{index}_LabelValue", value, MAX_LABEL_VALUE)
        layers.setdefault(layer, {})[value] = header[f"Segment{index}_Name"]
    return layers


def _apply_slicer_fields(
    array: _NrrdArray, header: dict[str, Any], options: ReadOptions
) -> _NrrdArray:
    layers = _read_slicer_layers(header)
    if len(layers) > 1 and options.channel is None:
        choices = (
            f"channel={layer} for {format_truncated_list(names.values())}"
            for layer, names in layers.items()
        )
        raise InputError(
            f"{array.location} has segments in {len(layers)} layers, since they may overlap. Score "
            f"one layer at a time: {format_truncated_list(choices)}.",
            options=["channel"],
        )
    assert array.grid is not None
    grid = replace(array.grid, is_bounding_box=True)
    if math.prod(array.shape) == 1 and not array.read(make_full_window(array.shape)).any():
        grid = replace(grid, origin=None, directions=None)  # its geometry is arbitrary
    names = layers.get(options.channel or 0, {})
    are_default = names and all(re.fullmatch(r"Segment_\d+", name) for name in names.values())
    return replace(array, grid=grid, class_names=None if are_default else tuple(names.items()))


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    with open(path, "rb") as file:  # given bytes, pynrrd drops the characters outside ASCII
        lines = (line.decode(errors="backslashreplace") for line in file)
        header = import_optional("nrrd", "nrrd").read_header(lines)
    shape = tuple(header["sizes"].tolist())
    validate_pixel_count(shape, path)
    data_file = header.get("data file") or header.get("datafile")
    array = _NrrdArray(
        location=path,
        shape=shape,
        dtype=_parse_dtype(header["type"]),
        grid=_read_grid(header, path),
        companion_files=(os.path.join(os.path.dirname(path), data_file),) if data_file else (),
        assumptions=(VOLUME_INSTANCES.key,),
    )
    is_slicer = any(re.match(r"Segment(ation|\d+)_", key) for key in header)
    return [_apply_slicer_fields(array, header, options) if is_slicer else array]
