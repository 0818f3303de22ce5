"""Infers the name and role of each axis of a stored array, for all formats."""

from collections.abc import Sequence

import numpy as np

from pantk import presets
from pantk.core.grid import (
    CHANNEL,
    ITK_ORDER_HINT,
    NIFTI_DIMS,
    POINT,
    SPACE,
    Grid,
    format_dims_option,
    get_default_dims,
)
from pantk.core.sequences import FRAME
from pantk.errors import InputError, format_shape

from .options import ReadOptions


def infer_grid(
    shape: tuple[int, ...],
    file_grid: Grid | None,
    options: ReadOptions,
    is_stack: bool | None,
    location: str,
) -> Grid:
    """Return the grid, with roles from `options.dims`, else `file_grid`, else the truth's axes.

    `is_stack` is whether an array without axis names holds several images, or None if unknown.
    """
    has_channels = options.has_channels
    if options.dims is not None:
        grid = Grid.from_names(_fit_dims(options.dims, shape, file_grid, has_channels, location))
        if file_grid is not None:
            grid = file_grid.with_names_of(_match_fixed_roles(grid, file_grid))
    elif file_grid is not None:
        grid = file_grid
    else:
        names = _infer_names(shape[: len(shape) - has_channels], options, is_stack, location)
        grid = Grid.from_names(
            [*names, "channel"] if has_channels else names,
            options.like.dims if options.like else (),
        )

    channel_counts = [shape[axis] for axis in grid.find_axes(CHANNEL) if shape[axis] > 1] or [1]
    if options.encoding == "channels" and channel_counts != [2]:
        raise InputError(
            f'encoding="channels" needs a last axis of (class, instance), but {location} is '
            f"{format_shape(shape)}.",
            options=["encoding"],
        )
    if len(channel_counts) > 1 or (channel_counts[0] > 1 and not has_channels):
        raise _create_channel_error(shape, channel_counts[0], location)
    if not 0 <= (options.channel or 0) < channel_counts[0]:
        raise InputError(
            f"There is no channel {options.channel} in {location}, which has {channel_counts[0]}."
        )
    if not grid.find_axes(SPACE):
        raise InputError(f"A label map needs a spatial axis, and {location} has only {grid.names}.")
    return grid


def _match_fixed_roles(grid: Grid, file_grid: Grid) -> Grid:
    """A medical format fixes which axes are spatial, so names go to the axes of their role."""
    if not set(NIFTI_DIMS) <= set(file_grid.names) or sorted(grid.roles) != sorted(file_grid.roles):
        return grid
    axes = {
        role: iter(np.flatnonzero(np.array(grid.roles) == role).tolist()) for role in grid.roles
    }
    return grid.take([next(axes[role]) for role in file_grid.roles])


def _fit_dims(
    dims: Sequence[str],
    shape: tuple[int, ...],
    file_grid: Grid | None,
    has_channels: bool,
    location: str,
) -> list[str]:
    dims = tuple(dims)
    names = ["channel" if name in ("c", "band") else name for name in dims]
    if "image" in names and len(names) + (has_channels and "channel" not in names) > len(shape):
        names.remove("image")  # the array is one image of the stack that `dims` describes
    if has_channels and "channel" not in names:
        channel_axes = file_grid.find_axes(CHANNEL) if file_grid else []
        names.insert(channel_axes[0] if channel_axes else len(names), "channel")
    fitted = _insert_image_axes(names, shape)
    if len(fitted) != len(shape) or len(set(dims)) < len(dims):
        raise InputError(
            f"dims={dims} does not name the {len(shape)} axes of {location}.", options=["dims"]
        )
    return fitted


def _insert_image_axes(names: Sequence[str], shape: tuple[int, ...]) -> list[str]:
    """Insert "image" for leading axes of length 1 until every axis has a name."""
    fitted = list(names)
    for axis, length in enumerate(shape[:-1]):
        if length == 1 and len(fitted) < len(shape):
            fitted.insert(axis, "image")
    return fitted


def _infer_names(
    shape: tuple[int, ...], options: ReadOptions, is_stack: bool | None, location: str
) -> list[str]:
    if options.like is not None and len(shape) >= (ndim := len(options.like.dims)):
        truth_shapes = options.like.source.shapes
        if (
            shape[ndim:] == (1,)
            and shape[:-1] in map(tuple, truth_shapes.tolist())
            and shape[0] > 1
        ):
            return [*options.like.dims, "channel"]
        for leading in (
            ["image"] * stack_ndim for stack_ndim in range(1 + (is_stack is not False))
        ):
            names = _insert_image_axes([*leading, *options.like.dims], shape)
            if len(names) == len(shape) and names[-ndim:] == list(options.like.dims):
                return [*names[:-ndim], *_infer_axis_order(shape[-ndim:], options, location)]
        if len(shape) == ndim + 1 and FRAME in options.like.coords:  # a time-lapse, like the truth
            return ["time", *_infer_axis_order(shape[1:], options, location)]
    if options.preset and options.preset.points and (len(shape) == 1 or is_stack is not False):
        return _infer_point_names(shape, is_stack, location)
    if options.like is not None and len(shape) > 2 and (name := options.like.encoding.preset):
        layers = presets.load_preset(name).layers
        if layers and shape[-1] in layers.counts:
            raise InputError(
                f"With shape {format_shape(shape)}, {location} has channels like the truth. If "
                f'they have the same meaning, open it with encoding="{name}" too.',
                options=["encoding"],
            )
    leading_ndim = int(bool(is_stack))
    while (
        len(shape) - leading_ndim > 2
        and shape[leading_ndim] == 1
        and not _guess_channel_count(shape[leading_ndim:])
    ):
        leading_ndim += 1
    spatial_shape = shape[leading_ndim:]
    if len(spatial_shape) > 2 and is_stack is None:
        choices = 'dims=("image", "y", "x") or dims=("z", "y", "x")'
        if len(spatial_shape) > 3:
            choices = 'a name for each axis: dims=("image", "z", "y", "x")'
        raise InputError(
            f"With shape {format_shape(shape)}, {location} could be a stack of images or one "
            f"volume. Pass {choices}, as in pantk.from_arrays."
        )
    if channel_count := _guess_channel_count(spatial_shape):
        raise _create_channel_error(shape, channel_count, location)
    return [*["image"] * leading_ndim, *get_default_dims(len(spatial_shape))]


def _infer_point_names(shape: tuple[int, ...], is_stack: bool | None, location: str) -> list[str]:
    if len(shape) > 2 or (len(shape) == 2 and shape[0] > 1 and not is_stack):
        raise InputError(
            f"With shape {format_shape(shape)}, {location} could hold scans or range images. Pass "
            'dims=("image", "point"), dims=("y", "x") or similar.',
            options=["dims"],
        )
    return ["image", POINT][-len(shape) :]


def _guess_channel_count(shape: tuple[int, ...]) -> int:
    """Return the likely channel count of a 3-D array without axis names, or 0."""
    if len(shape) != 3:
        return 0
    if shape[-1] == 2 or (shape[-1] in (3, 4) and min(shape[:2]) > 8):
        return shape[-1]
    return 2 if shape[0] == 2 and min(shape[1:]) > 8 else 0


def _create_channel_error(shape: tuple[int, ...], channel_count: int, location: str) -> InputError:
    volume = format_dims_option(("image", "z", "y", "x")[-len(shape) :])
    return InputError(
        f"With shape {format_shape(shape)}, {location} has {channel_count} channels, or else is a "
        'volume. Select one with channel=, read (class, instance) with encoding="channels", or '
        f'read a volume with {volume}. If the channels are not last, name their axis "channel" '
        "in dims=.",
        options=["encoding", "dims", "channel"],
    )


def _infer_axis_order(
    shape: tuple[int, ...], options: ReadOptions, location: str
) -> tuple[str, ...]:
    """Return the truth's dims, or their stored or reversed order if only that matches `shape`."""
    like = options.like
    assert like is not None
    is_medical = set(like.dims) <= set(NIFTI_DIMS)
    other_order = like.stored_dims or (like.dims[::-1] if is_medical else like.dims)
    if other_order == like.dims or "align" in options.explicit_pairing:
        return like.dims
    matching_orders = [
        order
        for order in (like.dims, other_order)
        if (like.source.shapes == [shape[order.index(dim)] for dim in like.dims]).all(axis=1).any()
    ]
    if len(matching_orders) > 1 and max(shape) > 1:
        raise InputError(
            f"With shape {format_shape(shape)}, {location} matches the truth's axes in two orders. "
            f"Pass {format_dims_option(matching_orders[0])} or "
            f"{format_dims_option(matching_orders[1])}." + (ITK_ORDER_HINT if is_medical else ""),
            options=["dims"],
        )
    return (*matching_orders, like.dims)[0]
