"""Maps one pixel grid onto another, using the spacing and origin in their metadata."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pantk.core.findings import create_finding, raise_for_errors
from pantk.core.grid import Grid
from pantk.core.maps import LabelMaps
from pantk.core.pixel_coords import as_array, take_positions
from pantk.core.units import METRES
from pantk.errors import InputError, format_shape
from pantk.transforms.views import ArrayView, apply_views

MAX_SHIFT, MAX_DRIFT = 0.01, 0.1
"""Rounding tolerances in pixels: at the first pixel, and accumulated up to the last."""


class GridError(InputError):
    """The pixels of two grids do not coincide."""

    advice = "Resample the prediction onto the truth's grid."


class _BoxError(GridError):
    advice = (
        'To score the truth\'s box, pass align="coordinate". What the prediction does not cover '
        "there is then missed."
    )


def are_grids_comparable(a: Grid | None, b: Grid | None) -> bool:
    """Return whether both grids define a position in the same kind of coordinate space."""
    if a is None or b is None or (a.directions is None) != (b.directions is None):
        return False
    return a.directions is not None or None not in (a.origin, b.origin)


def _build_affine(grid: Grid, world_dims: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix with one step vector per axis as its columns, and the origin."""
    axis_count = len(grid.names)
    units = np.array([METRES[unit] if unit else 1.0 for unit in grid.units or [None] * axis_count])
    steps = np.array(grid.spacing or [1.0] * axis_count) * units
    if grid.directions is not None:
        return np.array(grid.directions).T * steps, np.array(grid.origin or [0.0] * 3) * units[0]
    basis = np.array([[name == dim for name in grid.names] for dim in world_dims], float)
    return basis * steps, basis @ (np.array(grid.origin) * units)


def _reconcile_units(truth: Grid, pred: Grid) -> tuple[Grid, Grid]:
    """Keep only the units that differ. An axis without a unit takes the other side's."""
    no_units = (None,) * max(len(truth.names), len(pred.names))
    truth_units, pred_units = (
        dict(zip(grid.names, grid.units or no_units, strict=False)) for grid in (truth, pred)
    )
    for name in truth_units.keys() | pred_units.keys():
        pair = truth_units.get(name), pred_units.get(name)
        if None in pair or pair[0] == pair[1]:
            truth_units[name] = pred_units[name] = None
        elif not METRES.keys() >= set(pair):
            raise GridError(f"The grids do not line up: {name} is in {pair[0]} and in {pair[1]}.")
    return (
        replace(truth, units=tuple(map(truth_units.get, truth.names))),
        replace(pred, units=tuple(map(pred_units.get, pred.names))),
    )


def compute_view(truth: Grid, shape: Sequence[int], pred: Grid) -> ArrayView:
    """Return the view of `pred` that coincides with `truth`. It may exceed the array's bounds."""
    if truth.origin is None or pred.origin is None:  # only the directions are known
        cosines = (np.array(truth.directions) * np.array(pred.directions)).sum(axis=1)
        if (cosines < 0.5).any():
            raise GridError("The grids do not line up: they are oriented differently.")
        return ArrayView(tuple(range(len(shape))), tuple(map(range, shape)))
    world_dims = list(dict.fromkeys((*pred.names, *truth.names)))
    (truth_matrix, truth_origin), (pred_matrix, pred_origin) = (
        _build_affine(grid, world_dims) for grid in _reconcile_units(truth, pred)
    )
    inverse = np.linalg.pinv(pred_matrix)
    steps, start = inverse @ truth_matrix, inverse @ (truth_origin - pred_origin)
    is_nonunit = np.array(shape) > 1
    integer_steps = np.rint(steps) * is_nonunit
    last_index = np.maximum(np.array(shape) - 1, 0)
    # The residual of pinv is the component outside the prediction's plane.
    residual = np.abs(pred_matrix @ steps - truth_matrix) @ last_index + np.abs(
        pred_matrix @ start + pred_origin - truth_origin
    )
    has_same_names = set(np.compress(is_nonunit, truth.names)) <= set(pred.names)
    if (
        (np.abs(steps - integer_steps) @ last_index > MAX_DRIFT).any()
        or (np.abs(integer_steps).sum(axis=0) != is_nonunit).any()
        or (np.abs(integer_steps).sum(axis=1) > 1).any()
        or not (has_same_names or truth.directions)
    ):
        raise GridError("The grids do not line up: they differ in their spacing or rotation.")
    is_off_plane = truth.directions and residual.max() > MAX_DRIFT * np.abs(pred_matrix).max()
    if is_off_plane or (np.abs(start - np.rint(start)) > MAX_SHIFT).any():
        pixels = ", ".join(f"{value:.4g}" for value in start)
        raise GridError(
            f"The grids do not line up: the truth starts ({pixels}) pixels in, which is not an "
            "integer offset."
        )
    axes: list[int | None] = [
        int(np.abs(column).argmax()) if column.any() else None for column in integer_steps.T
    ]
    unused_axes = [axis for axis in range(len(start)) if axis not in axes]
    positions = []
    for truth_axis, length in enumerate(shape):
        if axes[truth_axis] is None and unused_axes:
            axes[truth_axis] = unused_axes.pop(0)
        axis = axes[truth_axis]
        first, step = (
            (0, 1)
            if axis is None
            else (round(start[axis]), int(integer_steps[axis, truth_axis]) or 1)
        )
        positions.append(range(first, first + step * length, step))
    if any(round(start[axis]) for axis in unused_axes):
        raise GridError("The grids do not line up: the truth is one slice of the prediction.")
    return ArrayView(tuple(axes), tuple(positions))


def format_grid(grid: Grid, shape: Sequence[int]) -> str:
    def format_vector(values: Iterable[float]) -> str:
        # Headers hold float32, but map coordinates need more digits.
        texts = (f"{value + 0.0:.{6 if abs(value) < 1e4 else 10}g}" for value in values)
        return f"({', '.join(texts)})"

    parts = [f"{format_shape(shape)} pixels"]
    if grid.spacing:
        units = "/".join(dict.fromkeys(filter(None, grid.units or ())))
        parts.append(f"spacing {format_vector(grid.spacing)} {units}".strip())
    if grid.origin:
        parts.append(f"origin {format_vector(grid.origin)}")
    if grid.crs:
        parts.append(grid.crs[:80])
    if grid.directions:
        vectors = (format_vector(np.round(direction, 4)) for direction in grid.directions)
        parts.append(f"directions {' '.join(vectors)}")
    return ", ".join(parts)


def _get_full_shape(maps: LabelMaps, image_index: int) -> list[int]:
    shapes = maps.pixel_coords.sizes if maps.pixel_coords else maps.source.shapes
    return shapes[image_index].tolist()


def _make_identity_view(shape: Sequence[int], start: int = 0) -> ArrayView:
    return ArrayView(tuple(range(len(shape))), tuple(range(start, start + n) for n in shape))


def _describe_grids(truth: LabelMaps, pred: LabelMaps, image_index: int) -> str:
    truth_text, pred_text = (
        format_grid(side.grids[image_index], _get_full_shape(side, image_index))
        for side in (truth, pred)
        if side.grids is not None
    )
    return f"The truth has {truth_text}. The prediction has {pred_text}."


def _compute_grid_view(truth: LabelMaps, pred: LabelMaps, image_index: int) -> ArrayView | None:
    """Return the view of `pred` that coincides with the full truth image, if both have a grid."""
    truth_grid, pred_grid = (
        None if side.grids is None else side.grids[image_index] for side in (truth, pred)
    )
    if truth_grid is None or pred_grid is None or not are_grids_comparable(truth_grid, pred_grid):
        return None
    if (len(truth_grid.names), len(pred_grid.names)) != (len(truth.dims), len(pred.dims)):
        return None  # a side was sliced
    try:
        return compute_view(truth_grid, _get_full_shape(truth, image_index), pred_grid)
    except GridError as error:
        raise GridError(f"{error} {_describe_grids(truth, pred, image_index)}") from None


def _extend_over_pred(view: ArrayView, pred_shape: Sequence[int]) -> tuple[ArrayView, ArrayView]:
    """Return the views of the truth and the prediction on the box that contains them both."""
    truth_positions, pred_positions = [], []
    for axis, positions in zip(view.axes, view.positions, strict=True):
        assert isinstance(positions, range)
        first, step = positions.start, positions.step
        ends = [(end - first) * step for end in (0, 0 if axis is None else pred_shape[axis] - 1)]
        start, stop = min(0, *ends), max(len(positions) - 1, *ends) + 1
        truth_positions.append(range(start, stop))
        pred_positions.append(range(first + step * start, first + step * stop, step))
    truth_view = ArrayView(tuple(range(len(view.axes))), tuple(truth_positions))
    return truth_view, ArrayView(view.axes, tuple(pred_positions))


def _plan_views(
    truth: LabelMaps, pred: LabelMaps, image_index: int, may_differ: bool
) -> tuple[ArrayView, ArrayView] | None:
    """Return the views that put both sides on one grid, or None if the grids do not say how."""
    assert truth.grids is not None and pred.grids is not None
    truth_grid, pred_grid = truth.grids[image_index], pred.grids[image_index]
    if truth_grid is None or pred_grid is None:
        return None
    if truth_grid.crs and pred_grid.crs and truth_grid.crs != pred_grid.crs:
        raise GridError(
            f"The truth has the coordinate system {truth_grid.crs}, and the prediction "
            f"{pred_grid.crs}."
        )
    if truth_grid.crs and truth.pixel_coords and pred.pixel_coords and _has_world_coords(pred):
        return None  # their coordinates align them
    shape, pred_shape = (_get_full_shape(side, image_index) for side in (truth, pred))
    if len(shape) == len(pred_shape) and _is_empty(pred_grid):
        return _make_identity_view(shape), _make_identity_view(shape, 1)
    if len(shape) == len(pred_shape) and _is_empty(truth_grid):
        return _make_identity_view(pred_shape, 1), _make_identity_view(pred_shape)
    if (view := _compute_grid_view(truth, pred, image_index)) is None:
        return None
    truth_view = _make_identity_view(shape)
    if truth_grid.is_bounding_box:
        truth_view, view = _extend_over_pred(view, pred_shape)
    shared_count = view.count_inner_pixels(pred_shape)
    is_cropped = shared_count < math.prod(pred_shape)
    is_padded = shared_count < math.prod(view.shape) and not pred_grid.is_bounding_box
    if not shared_count and not pred_grid.is_bounding_box:
        raise GridError(f"The grids share no pixel. {_describe_grids(truth, pred, image_index)}")
    if (is_cropped or is_padded) and not may_differ:
        raise _BoxError(
            f"The two sides cover different boxes. {_describe_grids(truth, pred, image_index)}"
        )
    if (truth.pixel_coords or pred.pixel_coords) and (
        view.is_effective(pred_shape) or truth_view.is_effective(shape)
    ):
        raise GridError("The two grids differ, and a side was cropped or flipped.")
    return truth_view, view


def _is_empty(grid: Grid) -> bool:
    return grid.is_bounding_box and grid.origin is None


def _has_world_coords(maps: LabelMaps) -> bool:
    coords = maps.pixel_coords
    return coords is not None and not any(coords.are_indices) and maps.dims == ("y", "x")


def _absorb_world_coords(maps: LabelMaps, other: LabelMaps) -> LabelMaps:
    """Move a raster's coordinates, which may be edited, into its grid if `other` has only one."""
    coords, grid = maps.pixel_coords, None if maps.grids is None else maps.grids[0]
    if coords is None or not (grid and grid.crs and _has_world_coords(maps)) or other.pixel_coords:
        return maps
    grid = grid.with_coordinates(*map(as_array, coords.values))
    if grid.origin is None:
        return maps
    is_crop = maps.is_crop or bool(coords.cropped.any())
    return replace(maps, grids=np.full(len(maps), grid), pixel_coords=None, is_crop=is_crop)


def align_grids(
    truth: LabelMaps, pred: LabelMaps, *, may_differ: bool
) -> tuple[LabelMaps, LabelMaps, np.ndarray]:
    """Undo flips and transpositions of `pred`. Also return the images that it covers only partly.

    With `may_differ`, `pred` is cropped and padded to the truth's box. Other differences raise.
    """
    truth, pred = _absorb_world_coords(truth, pred), _absorb_world_coords(pred, truth)
    assert truth.grids is not None and pred.grids is not None
    plans, errors = {}, []
    is_different = truth.grids != pred.grids
    if len(truth.dims) == len(pred.dims) and not (truth.pixel_coords or pred.pixel_coords):
        is_different |= (truth.source.shapes != pred.source.shapes).any(axis=1)
    for image_index in np.flatnonzero(is_different).tolist():
        try:
            if plan := _plan_views(truth, pred, image_index, may_differ):
                plans[image_index] = plan
        except GridError as error:
            details: dict[str, Any] = {"cause": str(error), "advice": error.advice}
            errors.append(
                create_finding("other_grid", None, truth.image_ids[[image_index]], **details)
            )
    raise_for_errors(errors)
    if not plans or truth.pixel_coords or pred.pixel_coords:
        return truth, pred, np.zeros(0, int)
    shapes = [side.source.shapes.tolist() for side in (truth, pred)]
    truth_views, pred_views = (
        [
            plans[n][side] if n in plans else _make_identity_view(shape)
            for n, shape in enumerate(shapes[side])
        ]
        for side in (0, 1)
    )
    is_unchanged = not any(
        view.is_effective(shape)
        for views, side_shapes in zip((truth_views, pred_views), shapes, strict=True)
        for view, shape in zip(views, side_shapes, strict=True)
    )
    if is_unchanged and truth.dims == pred.dims:
        return truth, pred, np.zeros(0, int)
    partial_indices = [
        index
        for index, (_, view) in plans.items()
        if view.count_inner_pixels(shapes[1][index]) < math.prod(view.shape)
        and not pred.grids[index].is_bounding_box
    ]
    grids = np.where(
        [bool(grid and _is_empty(grid)) for grid in truth.grids], pred.grids, truth.grids
    )
    return (
        apply_views(truth, truth_views, grids=grids),
        apply_views(pred, pred_views, dims=truth.dims, grids=grids),
        np.array(partial_indices, int),
    )


def crop_to_box(maps: LabelMaps, like: LabelMaps, offset: Sequence[int] | None) -> LabelMaps:
    """Crop `maps` to the box of `like`: at `offset`, or at the position that the grids define."""
    if offset is None:
        sets = [set(() if side.grids is None else side.grids) for side in (like, maps)]
        if list(map(len, sets)) != [1, 1] or sets[0] == sets[1]:
            return maps
        if any(grid is None or grid.directions for grid in sets[0] | sets[1]):
            return maps  # only OME-Zarr metadata locates a box in a volume
        try:
            view = _compute_grid_view(like, maps, 0)
        except GridError as error:
            raise InputError(
                f"{error} Pick a matching level=, resample, or specify the position with "
                "offset=. If only the metadata is wrong, pass the path to evaluate with "
                'align="position".',
                options=[*error.options, "level", "align"],
            ) from None
        shape = _get_full_shape(maps, 0)
        if view is None or not view.is_effective(shape):
            return maps
        if view.count_inner_pixels(shape) < math.prod(view.shape):
            return maps  # `align_grids` refuses it or pads it
        if like.pixel_coords is not None and not all(like.pixel_coords.are_indices):
            raise InputError(
                "The truth was edited, so its OME translation may be invalid. Open both sides "
                "first and then apply the same edits to both, or pass offset=."
            )
        coords = like.pixel_coords and like.pixel_coords.select(np.zeros(len(maps), int))
        if coords is not None:
            view = ArrayView(
                view.axes,
                tuple(map(take_positions, view.positions, coords.get_image_coords(0), strict=True)),
            )
    else:
        shapes, coords = np.unique(like.source.with_exact_shapes().shapes, axis=0), None
        if shapes.shape != (1, len(maps.dims)) or len(offset) != len(maps.dims):
            raise InputError(
                f"offset requires truth images of one size and a value for each of {maps.dims}, "
                f"got offset={tuple(offset)} and {len(shapes)} truth size(s)."
            )
        if min(offset) < 0 or (shapes[0] + offset > maps.source.shapes).any():
            raise InputError(
                f"The truth's box, {format_shape(shapes[0])} at {tuple(offset)}, does not lie "
                f"inside this array of {format_shape(maps.source.shapes.min(axis=0))}."
            )
        ranges = (
            range(start, start + length)
            for start, length in zip(offset, shapes[0].tolist(), strict=True)
        )
        view = ArrayView(tuple(range(len(offset))), tuple(ranges))
    grids = None if like.grids is None else np.repeat(like.grids[:1], len(maps))
    user_variables = (
        None
        if maps.user_variables is None
        else maps.user_variables.drop_dims(maps.dims, errors="ignore")
    )
    dims = maps.dims if offset is not None else like.dims
    return apply_views(
        maps,
        [view] * len(maps),
        dims=dims,
        grids=grids,
        user_variables=user_variables,
        pixel_coords=coords,
    )
