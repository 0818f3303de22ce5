"""Reads a directory of slices as one volume."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pantk.core.grid import SPACE, Grid, get_default_dims
from pantk.core.names import get_image_stem
from pantk.core.sequences import get_natural_key
from pantk.core.source import get_common_label_dtype
from pantk.errors import InputError, format_shape, wrap_read_errors
from pantk.formats.options import ReadOptions
from pantk.formats.stored import StoredArray


@dataclass(frozen=True, kw_only=True)
class Slices(StoredArray):
    slices: Sequence[StoredArray]

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        planes = []
        for array in self.slices[window[0]]:
            with wrap_read_errors(array.location):
                planes.append(array.read(window[1:]))
        return np.stack(planes, dtype=self.dtype, casting="unsafe")


@dataclass(frozen=True, kw_only=True)
class _SingleChannelVolume(Slices):
    takes_channel = True


def as_volumes(arrays: list[StoredArray], options: ReadOptions) -> list[StoredArray]:
    """Stack 2-D `arrays` into one volume per directory, if `dims` or the truth is 3-D."""
    directories = defaultdict(list)
    for array in arrays:
        directories[os.path.dirname(array.location)].append(array)
    if not _should_stack(list(directories.values()), options):
        return arrays
    return [
        _stack_slices(sorted(group, key=lambda array: get_natural_key(array.location)))
        for group in directories.values()
    ]


def _should_stack(directories: list[list[StoredArray]], options: ReadOptions) -> bool:
    like = options.like
    if options.dims is not None:
        expects_volumes = len(set(options.dims) - {"image", "channel"}) == 3
    elif like is not None and like.dims == get_default_dims(3):
        depths = like.source.shapes[:, 0].tolist()
        expects_volumes = sorted(map(len, directories)) == sorted(depths) and max(depths) > 1
    else:
        return False
    return expects_volumes and all(
        len(array.shape) - (options.has_channels and not array.takes_channel) == 2
        for group in directories
        for array in group
    )


def _stack_slices(slices: Sequence[StoredArray]) -> Slices:
    first = slices[0]
    for other in slices:
        if other.shape != first.shape:
            raise InputError(
                f"The slices of a volume must have the same shape, but {first.location} is "
                f"{format_shape(first.shape)} and {other.location} is {format_shape(other.shape)}."
            )
    _validate_numbering([array.location for array in slices])
    return (_SingleChannelVolume if first.takes_channel else Slices)(
        location=first.location,
        shape=(len(slices), *first.shape),
        dtype=get_common_label_dtype({array.dtype for array in slices}),
        chunks=(1, *(first.chunks or first.shape)),
        grid=first.grid and _prepend_z_axis(first.grid),
        is_stack=False,
        no_data=tuple(dict.fromkeys(value for array in slices for value in array.no_data)),
        assumptions=tuple({name for array in slices for name in array.assumptions}),
        companion_files=tuple(
            path for array in slices for path in (array.location, *array.companion_files)
        ),
        slices=slices,
    )


def _prepend_z_axis(plane: Grid) -> Grid:
    """Prepend a z axis. Slices do not record their spacing along z, so it is 0 (unknown)."""
    grid = Grid(("z", *plane.names), (SPACE, *plane.roles))
    units = plane.units and (None, *plane.units)
    return replace(grid, spacing=plane.spacing and (0.0, *plane.spacing), units=units)


def _validate_numbering(paths: list[str]) -> None:
    """Raise if names that differ only in one number are not evenly spaced."""
    tokens = [re.split(r"(\d+)", get_image_stem(path)) for path in paths]
    varying_columns = [column for column in zip(*tokens, strict=False) if len(set(column)) > 1]
    if len(varying_columns) != 1 or not all(token.isdigit() for token in varying_columns[0]):
        return
    steps = np.diff([int(token) for token in varying_columns[0]])
    for gap in np.flatnonzero(steps != steps.min())[:1]:
        raise InputError(
            f"A slice seems to be missing between {paths[gap]} and {paths[gap + 1]}. If none is, "
            "number the files evenly."
        )
