"""MetaImage (.mha and .mhd), through SimpleITK."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantk.core.grid import CHANNEL, LPS_TO_RAS, SPACE, TIME, Grid
from pantk.errors import import_optional
from pantk.validation.assumptions import VOLUME_INSTANCES

from .options import ReadOptions, validate_pixel_count
from .stored import StoredArray

OPTIONS = ()


@dataclass(frozen=True, kw_only=True)
class _MetaImageArray(StoredArray):
    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        itk = import_optional("SimpleITK", "itk")
        return itk.GetArrayFromImage(itk.ReadImage(self.location)).T[window]


def _read_grid(reader: Any, channel_shape: tuple[int, ...], path: str) -> Grid:
    ndim = reader.GetDimension()
    roles = [CHANNEL] * len(channel_shape) + [SPACE, SPACE, SPACE, TIME, CHANNEL][:ndim]
    steps = (np.reshape(reader.GetDirection(), (ndim, ndim)) * reader.GetSpacing()).T[:3, :3]
    signs = np.array(LPS_TO_RAS)[:ndim]
    origin = reader.GetOrigin()[:3] * signs
    return Grid.from_roles(roles, path).with_affine(steps * signs, origin, "mm")


def _list_data_files(path: str) -> tuple[str, ...]:
    """Return the file that holds the pixels of a header. SimpleITK does not report it."""
    with open(path, "rb") as file:
        line = next(line for line in file if line.startswith(b"ElementDataFile"))
    name = os.fsdecode(line.partition(b"=")[2].strip())
    return () if name.upper() == "LOCAL" else (os.path.join(os.path.dirname(path), name),)


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    itk = import_optional("SimpleITK", "itk")
    reader = itk.ImageFileReader()
    reader.SetFileName(path)
    reader.ReadImageInformation()
    channel_count = reader.GetNumberOfComponents()
    channel_shape = (channel_count,) if channel_count > 1 else ()
    shape = (*channel_shape, *reader.GetSize())
    validate_pixel_count(shape, path)
    return [
        _MetaImageArray(
            location=path,
            shape=shape,
            dtype=itk.GetArrayFromImage(itk.Image([1, 1], reader.GetPixelID())).dtype,
            grid=_read_grid(reader, channel_shape, path),
            companion_files=_list_data_files(path),
            assumptions=(VOLUME_INSTANCES.key,),
        )
    ]
