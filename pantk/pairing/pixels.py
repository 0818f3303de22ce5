"""Pixel alignment: makes truth and prediction correspond index by index."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pantk.core.findings import Finding, create_finding, raise_for_errors, report_images
from pantk.core.grid import ITK_ORDER_HINT, NIFTI_DIMS, Grid, format_dims_option, get_default_dims
from pantk.core.maps import LabelMaps
from pantk.core.pixel_coords import (
    PixelCoords,
    Positions,
    are_positions_equal,
    as_array,
    compress_positions,
)
from pantk.errors import InputError, format_shape
from pantk.transforms.views import ArrayView, FilledSource, apply_views

from .grids import align_grids

ALIGNMENTS = ("coordinate", "position")


def align_pixels(
    truth: LabelMaps, pred: LabelMaps, align: str | None
) -> tuple[LabelMaps, LabelMaps, list[Finding]]:
    """Align the pixels of paired images. `align` is required only if it changes the pixel pairs."""
    truth, pred = _fill_missing_shapes(truth, pred), _fill_missing_shapes(pred, truth)
    partial_indices = np.zeros(0, int)
    if align != "position" and truth.grids is not None and pred.grids is not None:
        truth, pred, partial_indices = align_grids(truth, pred, may_differ=align == "coordinate")
    truth, pred = _align_axes(truth, pred, align)
    if align != "position" and WINDOW in truth.coords.keys() | pred.coords.keys():
        validate_equal_windows(truth, pred)
    if align != "position" and (truth.pixel_coords or pred.pixel_coords):
        truth, pred, partial_indices = align_by_coordinates(truth, pred, align)
    return truth, pred, report_images("partly_covered", "pred", truth.image_ids, partial_indices)


def _fill_missing_shapes(maps: LabelMaps, other: LabelMaps) -> LabelMaps:
    """Give images that have no masks, and so may have no shape, the shapes in `other`."""
    is_empty = maps.source.shapes.max(axis=1) == 0
    if not (maps.merge_rule and is_empty.any() and len(other.dims) == 2) or maps.pixel_coords:
        return maps
    shapes = np.where(
        is_empty[:, None], other.source.with_exact_shapes().shapes, maps.source.shapes
    )
    return replace(maps, source=FilledSource(maps.source, shapes))


def _select_axes(maps: LabelMaps, order: Sequence[int]) -> LabelMaps:
    """Return `maps` with only the axes in `order`, in that order."""
    shapes = maps.source.with_exact_shapes().shapes[:, order].tolist()
    coords = maps.pixel_coords
    if coords is not None:
        values = tuple(coords.values[axis] for axis in order)
        are_indices = tuple(coords.are_indices[axis] for axis in order)
        coords = replace(
            coords, values=values, sizes=coords.sizes[:, order], are_indices=are_indices
        )
    views = [ArrayView(tuple(order), tuple(map(range, shape))) for shape in shapes]
    dims = tuple(maps.dims[axis] for axis in order)
    grids = maps.grids
    if grids is not None:
        grids = np.fromiter((_select_grid_axes(grid, dims) for grid in grids), object, len(grids))
    return apply_views(maps, views, dims=dims, pixel_coords=coords, grids=grids)


def _select_grid_axes(grid: Grid | None, dims: Sequence[str]) -> Grid | None:
    if grid is None or not set(dims) <= set(grid.names):
        return None
    return grid.take([grid.names.index(dim) for dim in dims])


def _squeeze_axes(maps: LabelMaps, min_ndim: int) -> LabelMaps:
    """Drop axes of length 1, first to last, leaving at least `min_ndim` axes."""
    if len(maps.dims) <= min_ndim:
        return maps
    unit_axes = np.flatnonzero((maps.source.shapes == 1).all(axis=0))[: len(maps.dims) - min_ndim]
    remaining_axes = [axis for axis in range(len(maps.dims)) if axis not in unit_axes]
    return _select_axes(maps, remaining_axes) if len(unit_axes) else maps


def _align_axes(
    truth: LabelMaps, pred: LabelMaps, align: str | None
) -> tuple[LabelMaps, LabelMaps]:
    min_ndim = min(len(truth.dims), len(pred.dims))
    if all(maps.dims[0] == "z" and (maps.source.shapes[:, 0] == 1).all() for maps in (truth, pred)):
        min_ndim = min(min_ndim, 2)  # OME-Zarr gives 2D images a z axis too
    truth, pred = _squeeze_axes(truth, min_ndim), _squeeze_axes(pred, min_ndim)
    if len(truth.dims) != len(pred.dims):
        raise InputError(
            f"The truth has the dimensions {truth.dims} but the prediction has {pred.dims}."
        )
    if truth.dims == pred.dims or align == "position":
        return truth, pred
    if set(truth.dims) == set(pred.dims):
        return truth, _select_axes(pred, [pred.dims.index(dim) for dim in truth.dims])
    is_medical, is_canonical = (
        [set(side.dims) <= set(names) for side in (truth, pred)]
        for names in (NIFTI_DIMS, get_default_dims(3))
    )
    if not (any(is_medical) and any(is_canonical)):
        return truth, pred
    # Programs disagree on whether i, j, k are z, y, x or x, y, z, so only the shapes can tell.
    truth_shapes, shapes = (side.source.with_exact_shapes().shapes for side in (truth, pred))
    if not np.array_equal(truth_shapes, shapes[:, ::-1]):
        return truth, pred
    if not np.array_equal(truth_shapes, shapes) or (shapes[:, 0] == 1).all():
        return truth, _select_axes(pred, list(reversed(range(len(pred.dims)))))
    side, dims = ("truth", pred.dims) if is_canonical[0] else ("prediction", truth.dims)
    raise InputError(
        f"The truth has the axes {truth.dims} and the prediction {pred.dims}, and at "
        f"{format_shape(shapes[0])} they fit in either order. Open the {side} with "
        f"{format_dims_option(dims)} or {format_dims_option(dims[::-1])}, or pass "
        f'align="position".{ITK_ORDER_HINT}',
        options=["align", "dims"],
    )


WINDOW = "window"
"""A per-image coordinate for arrays that each have their own pixel coordinates: the first and last
value along each dimension, as JSON."""


def format_window(axis_coords: Mapping[str, Positions]) -> str:
    ends = {dim: np.array([*values[:1], *values[-1:]]) for dim, values in axis_coords.items()}
    return json.dumps(
        {
            dim: endpoints.tolist()
            for dim, endpoints in ends.items()
            if endpoints.dtype.kind in "iuf"
        }
    )


def _get_window(maps: LabelMaps, image_index: int) -> dict[str, list[float]]:
    if WINDOW in maps.coords:
        return json.loads(maps.coords[WINDOW][image_index])
    axis_coords = maps.pixel_coords.get_image_coords(image_index) if maps.pixel_coords else ()
    return json.loads(format_window(dict(zip(maps.dims, axis_coords, strict=False))))


def validate_equal_windows(truth: LabelMaps, pred: LabelMaps) -> None:
    """Raise if windows differ. A side without coordinates matches any window but a flipped one."""
    for image_index, shape in enumerate(truth.source.shapes.tolist()):
        windows = _get_window(truth, image_index), _get_window(pred, image_index)
        for dim, length in zip(truth.dims, shape, strict=True):
            truth_ends, pred_ends = (window.get(dim) or [0, length - 1] for window in windows)
            if all(dim in window for window in windows):
                tolerance = abs(truth_ends[1] - truth_ends[0]) / length / 100
                differs = not np.allclose(truth_ends, pred_ends, rtol=0, atol=tolerance)
            else:
                differs = truth_ends != pred_ends and truth_ends == pred_ends[::-1]
            if differs:
                details = {
                    "ours": "{} to {}".format(*truth_ends),
                    "theirs": "{} to {}".format(*pred_ends),
                }
                raise_for_errors(
                    [
                        create_finding(
                            "other_windows",
                            None,
                            truth.image_ids[[image_index]],
                            dim=dim,
                            **details,
                        )
                    ]
                )


def align_by_coordinates(
    truth: LabelMaps, pred: LabelMaps, align: str | None
) -> tuple[LabelMaps, LabelMaps, np.ndarray]:
    """Put `pred` on the truth's coordinates. Also return the images that it covers only partly."""
    sides = (truth, pred)
    coords = [
        side.pixel_coords or PixelCoords.from_shapes(side.source.with_exact_shapes().shapes)
        for side in sides
    ]
    for dim in coords[0].slices.keys() & coords[1].slices.keys():
        if (differs := coords[0].slices[dim] != coords[1].slices[dim]).any():
            image_index = int(differs.argmax())
            truth_slice, pred_slice = (
                f"{dim} = {side_coords.slices[dim][image_index]}" for side_coords in coords
            )
            raise_for_errors(
                [
                    create_finding(
                        "other_slice",
                        None,
                        truth.image_ids[[image_index]],
                        ours=truth_slice,
                        theirs=pred_slice,
                    )
                ]
            )

    # Images of equal size have equal coordinates, so check one image per distinct size.
    sizes = np.hstack([side_coords.sizes for side_coords in coords])
    _, first_indices, size_codes = np.unique(sizes, axis=0, return_index=True, return_inverse=True)
    views: list[list[ArrayView]] = [[], []]
    for image_index in first_indices.tolist():
        selections: list[tuple[Positions, Positions]] = []
        for axis, (truth_values, pred_values) in enumerate(
            zip(*(side_coords.get_image_coords(image_index) for side_coords in coords), strict=True)
        ):
            is_aligned = _are_close(truth_values, pred_values) or any(
                side.pixel_coords is None
                and _is_window(other_coords, axis, image_index, len(values))
                for side, other_coords, values in (
                    (truth, coords[1], truth_values),
                    (pred, coords[0], pred_values),
                )
            )
            if is_aligned:
                selections.append((range(len(truth_values)), range(len(pred_values))))
                continue
            pred_indices = _find_coords(truth_values, pred_values)
            is_disjoint = len(truth_values) and len(pred_values) and (pred_indices < 0).all()
            if not align or is_disjoint:
                code = "no_shared_pixels" if align else "other_coordinates"
                details = {
                    "dim": truth.dims[axis],
                    "ours": _format_coords(truth_values),
                    "theirs": _format_coords(pred_values),
                }
                raise_for_errors(
                    [create_finding(code, None, truth.image_ids[[image_index]], **details)]
                )
            selections.append((range(len(truth_values)), compress_positions(pred_indices)))
        for side, positions in enumerate(zip(*selections, strict=True)):
            views[side].append(ArrayView(tuple(range(len(selections))), positions))
    shapes = coords[1].shapes[first_indices].tolist()
    is_partial = np.array(
        [
            view.count_inner_pixels(shape) < np.prod(view.shape)
            for view, shape in zip(views[1], shapes, strict=True)
        ]
    )
    truth, pred = (
        apply_views(side, [side_views[size_code] for size_code in size_codes.ravel()])
        for side, side_views in zip(sides, views, strict=True)
    )
    return truth, pred, np.flatnonzero(is_partial[size_codes.ravel()])


def _are_close(a: Positions, b: Positions) -> bool:
    if (
        are_positions_equal(a, b)
        or len(a) != len(b)
        or (isinstance(a, range) and isinstance(b, range))
    ):
        return are_positions_equal(a, b)
    a, b = as_array(a), as_array(b)
    if not (a.dtype.kind in "iuf" and b.dtype.kind in "iuf"):
        return False
    step = np.abs(np.diff(a.astype(float))).min() if len(a) > 1 else 0
    return bool(np.allclose(a, b, rtol=0, atol=step / 100))


def _is_window(coords: PixelCoords, axis: int, image_index: int, length: int) -> bool:
    """Return whether an unedited array of `length` can only map to `coords` index by index."""
    values = coords.get_image_coords(image_index)[axis]
    if len(values) != length:
        return False
    if isinstance(values, range) and values.step > 0:
        return True
    if coords.are_indices[axis]:
        return bool((np.diff(as_array(values)) > 0).all())
    return not are_positions_equal(compress_positions(np.sort(as_array(values))), range(length))


def _find_coords(truth_values: Positions, pred_values: Positions) -> np.ndarray:
    """Return the prediction's index of each of the truth's coordinates, or -1."""
    a, b = as_array(truth_values), as_array(pred_values)
    if not len(b):
        return np.full(len(a), -1)
    if a.dtype.kind == "f" or b.dtype.kind == "f":
        step = np.abs(np.diff(np.unique(b))).min(initial=np.abs(b).max() or 1)
        a, b = (np.rint((values - b[0]) / step * 20) for values in (a, b))
    order = np.argsort(b, kind="stable")
    pred_indices = order[np.minimum(np.searchsorted(b, a, sorter=order), len(b) - 1)]
    return np.where(b[pred_indices] == a, pred_indices, -1)


def _format_coords(values: Positions) -> str:
    labels = [
        f"{value:g}" if isinstance(value, float) else str(value)
        for value in (*values[:2], *values[2:][-1:])
    ]
    return ", ".join([*labels[:2], "…", *labels[2:]] if len(values) > 3 else labels) or "nothing"
