"""NIfTI volumes, with their position in scanner coordinates."""

from dataclasses import dataclass
from typing import Any

import nibabel
import numpy as np

from pantk.core.grid import NIFTI_DIMS, Grid
from pantk.validation.assumptions import FOURTH_AXIS_TIME, VOLUME_INSTANCES

from .options import ReadOptions, validate_pixel_count
from .stored import StoredArray

OPTIONS = ()
_UNITS = {"meter": "meter", "micron": "micrometer"}


@dataclass(frozen=True, kw_only=True)
class _NiftiArray(StoredArray):
    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        image: Any = nibabel.load(self.location)
        pixels = np.asarray(image.dataobj[window])
        if (image.dataobj.slope, image.dataobj.inter) == (1, 0):
            return pixels
        # Scaling stores the nearest multiple of the slope, so 3 may be read as 2.9999999993.
        tolerance = np.clip(abs(image.dataobj.slope) / 2, 1e-3, 0.1)
        return np.where(np.abs(pixels - np.rint(pixels)) <= tolerance, np.rint(pixels), pixels)


def _read_grid(image: Any, options: ReadOptions) -> Grid:
    """The fourth axis is time, unless `options` ask for a channel and there is no fifth."""
    fourth_name = "channel" if options.has_channels and image.ndim == 4 else "time"
    names = [*NIFTI_DIMS, fourth_name, *["channel"] * 3][: image.ndim]
    has_position = image.header["sform_code"] or image.header["qform_code"]
    return Grid.from_names(names).with_affine(
        image.affine[:3, : min(image.ndim, 3)].T,
        image.affine[:3, 3] if has_position else None,
        _UNITS.get(image.header.get_xyzt_units()[0], "millimeter"),
    )


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    image: Any = nibabel.load(path)
    is_scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
    plane = image.shape[: min(2, image.ndim - 1)]  # the file is column-major
    chunks = None if path.lower().endswith(".gz") else (*plane, *[1] * (image.ndim - len(plane)))
    if chunks is None:
        validate_pixel_count(image.shape, path)
    dtype = np.dtype(float) if is_scaled else image.get_data_dtype()
    grid, assumptions = _read_grid(image, options), [VOLUME_INSTANCES.key]
    has_time_unit = image.header.get_xyzt_units()[1] != "unknown"
    if "time" in grid.names and image.shape[3] > 1 and not has_time_unit:
        assumptions.append(FOURTH_AXIS_TIME.key)
    return [
        _NiftiArray(
            location=path,
            shape=image.shape,
            dtype=dtype,
            chunks=chunks,
            grid=grid,
            assumptions=tuple(assumptions),
        )
    ]
