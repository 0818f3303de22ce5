"""SemanticKITTI's .label files: one little-endian uint32 for each point, and no header."""

import os
from dataclasses import dataclass

import numpy as np

from pantk.core.grid import POINT, Grid
from pantk.errors import InputError, UnreadableError

from .options import ReadOptions
from .stored import StoredArray

OPTIONS = ()

_DTYPE = np.dtype("<u4")
_GRID = Grid.from_names([POINT])


@dataclass(frozen=True, kw_only=True)
class _LabelFileArray(StoredArray):
    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        (span,) = window
        points = np.empty(span.stop - span.start, _DTYPE)
        with open(self.location, "rb") as file:
            file.seek(span.start * _DTYPE.itemsize)
            return points[: file.readinto(points.data) // _DTYPE.itemsize]


def open_arrays(path: str, options: ReadOptions) -> list[StoredArray]:
    if options.encoding is None and options.divisor is None:
        raise InputError(
            f'{path} holds classes, so it needs an encoding: pass encoding="semantickitti". For '
            'another dataset, pass encoding="mmdet" with divisor=65536 and its categories=.',
            options=["encoding", "divisor"],
        )
    point_count, remainder = divmod(os.path.getsize(path), _DTYPE.itemsize)
    if remainder:
        raise UnreadableError(f"{path} is truncated, or does not hold one uint32 for each point.")
    return [
        _LabelFileArray(
            location=path, shape=(point_count,), dtype=_DTYPE, chunks=(1 << 16,), grid=_GRID
        )
    ]
