"""Label maps that are already arrays: NumPy, dask, xarray, tensors or nested lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantk.core.grid import CHANNEL, NIFTI_DIMS, TIME, Grid
from pantk.core.keys import to_image_ids
from pantk.core.maps import LabelMaps
from pantk.core.pixel_coords import are_positions_equal
from pantk.core.runs import check_label_type, fill_masked
from pantk.core.sequences import FRAME, SEQUENCE
from pantk.core.source import ArraySource, PixelSource, get_array_chunk_shape, get_array_locations
from pantk.engine.blocks import BlockSource
from pantk.errors import InputError, format_truncated_list
from pantk.measure.evidence import MASK_EXTENT
from pantk.measure.identities import PAINTED, RENUMBERED
from pantk.pairing.pixels import WINDOW, format_window
from pantk.validation.assumptions import UNPADDED_MASKS

from .assembly import OpenedArrays, build_label_maps, open_pixels, resolve_image_ids, with_classes
from .color_arrays import decode_color_maps, get_color_channel_count
from .frames import apply_frame_options, derive_time_coords, read_labeled_coords
from .georeferencing import read_coordinate_grid
from .label_decoders import build_value_decoder
from .mask_labels import build_mask_labels_decoder, has_mask_labels, paint_mask_labels
from .model_outputs import (
    build_listed_decoder,
    build_listed_table,
    is_model_output,
    split_model_output,
)
from .options import ARRAY_OPTIONS, ReadOptions
from .registry import is_xarray
from .stored import ArrayLayout, StoredArray, StoredSource, read_no_data_values

OPTIONS = ARRAY_OPTIONS | {"segments", "semantic", "image_ids", "sequence", "frame"}


@dataclass(frozen=True, kw_only=True)
class _InMemoryArray(StoredArray):
    data: Any
    is_file_backed = False

    def read(self, window: tuple[slice, ...]) -> np.ndarray:
        return np.asarray(fill_masked(self.data[window]))


def as_array(labels: Any) -> Any:
    """Return `labels` as a NumPy view, or as a lazy array if it is lazy."""
    if is_xarray(labels, "DataArray"):
        if {"height", "width"} & (set(labels.coords) - set(labels.dims)):
            raise InputError(
                "This DataArray belongs to a pantk Dataset, which stores its padding and segments. "
                "Pass the whole Dataset; to edit it, use dataset.assign(labels=...)."
            )
        labels = labels.data
    if hasattr(labels, "detach"):
        labels = labels.detach().cpu()
    if not (isinstance(labels, np.ndarray) or hasattr(labels, "chunks")):
        try:
            labels = np.asarray(labels)
        except ValueError as error:
            raise InputError(f"A label map must be rectangular: {error}") from error
        except TypeError as error:  # NumPy has no equivalent of torch.bfloat16
            check_label_type(getattr(labels, "dtype", np.dtype(object)))
            raise error
    check_label_type(labels.dtype)
    if not len(labels.shape) or not all(length == length for length in labels.shape):
        raise InputError(f"A label map needs dimensions of known size, got shape {labels.shape}.")
    return fill_masked(labels)


def _get_ndim(labels: Any) -> int:
    if isinstance(labels, list | tuple):
        return 1 + _get_ndim(labels[0]) if labels else 1
    return len(labels.shape) if hasattr(labels, "shape") else np.ndim(labels)


def _wrap_array(labels: Any, is_stack: bool | None, options: ReadOptions) -> _InMemoryArray:
    data, grid = as_array(labels), None
    no_data = read_no_data_values(labels.attrs) if hasattr(labels, "attrs") else ()
    if is_xarray(labels, "DataArray"):
        grid = _infer_grid(labels, options)
        if len(decoded_values := read_no_data_values(labels.encoding)) == 1:
            # xarray has replaced the value by NaN, but an option may give it another meaning.
            (value,) = decoded_values
            if value == 0 or options.void == () or value in (options.background or ()):
                data, no_data = labels.fillna(value).data, decoded_values
    is_lazy = not isinstance(data, np.ndarray)
    files = get_array_locations(data) if is_lazy and not hasattr(data, "dask") else []
    return _InMemoryArray(
        location=files[0] if files else "the array",
        shape=tuple(data.shape),
        dtype=data.dtype,
        chunks=get_array_chunk_shape(data) if is_lazy or no_data else None,
        grid=grid,
        is_stack=is_stack,
        no_data=no_data,
        data=data,
    )


def _infer_grid(labels: Any, options: ReadOptions) -> Grid | None:
    """Return a DataArray's grid, or None if its dim names are ambiguous ("batch", "dim_0")."""
    names = list(map(str, labels.dims))
    if get_color_channel_count(options, labels):
        names[-1] = "channel"
    if options.has_channels and "channel" not in names:
        channel_axes = Grid.from_names(names).find_axes(CHANNEL)
        names[channel_axes[0] if channel_axes else -1] = "channel"
    truth_dims = options.like.dims if options.like else ()
    grid = Grid.from_names(names, truth_dims)
    spatial_names = set(grid.spatial_names)
    is_unambiguous = (
        grid.find_axes(TIME)
        or any(spatial_names <= set(dims) for dims in ("zyx", NIFTI_DIMS, truth_dims))
        or (len(spatial_names) < 3 and "dim_0" not in spatial_names)
    )
    return read_coordinate_grid(labels, grid) if is_unambiguous else None


def _build_source(layouts: Sequence[ArrayLayout], ndim: int) -> PixelSource:
    """Wrap NumPy views or a single dask array directly. Other arrays are read in windows."""
    data: list[Any] = [layout.array.data for layout in layouts]  # type: ignore[attr-defined]
    is_lazy = len(data) == 1 and hasattr(data[0], "dask")
    if not is_lazy and not all(isinstance(array, np.ndarray) for array in data):
        return StoredSource.from_layouts(layouts, ndim)
    stacks = [
        layout.to_stack(array[layout.get_slices(0, None, max(array.shape))])
        if is_lazy or layout.order != list(range(array.ndim)) or layout.replaces_values
        else [array]
        for layout, array in zip(layouts, data, strict=True)
    ]
    if is_lazy:
        return BlockSource.from_unpadded(stacks[0])
    return ArraySource([image for stack in stacks for image in stack], ndim)


def _open_arrays(labels: Any, options: ReadOptions, is_batch: bool) -> OpenedArrays:
    depth = _get_ndim(labels) - bool(
        options.has_channels or get_color_channel_count(options, labels)
    )
    is_list = isinstance(labels, list | tuple)
    if not is_list:
        is_image_list = False
    elif options.dims is not None:
        is_image_list = depth > len(set(options.dims) - {"image", "channel", "c", "band"})
    elif options.preset and options.preset.points:
        is_image_list = depth > 1
    elif options.like is not None and depth == len(options.like.dims):
        is_image_list = False
    else:
        is_image_list = is_batch or depth > (
            2 if options.like is None else min(2, len(options.like.dims))
        )
    if is_image_list or (is_list and not labels):
        arrays = [_wrap_array(image, False, options) for image in labels]
    else:
        arrays = [_wrap_array(labels, is_batch or None, options)]
    return open_pixels(lambda _: arrays, options, _build_source)


def _align_semantic(semantic: Any, instances: Any) -> Any:
    """Reorder a `semantic` DataArray's dims and indexes to match those of `instances`."""
    if not is_xarray(semantic, "DataArray") or set(semantic.dims) != set(instances.dims):
        return semantic
    for dim in set(semantic.indexes) & set(instances.indexes):
        if not semantic.indexes[dim].equals(instances.indexes[dim]):
            index_by_label = {label: index for index, label in enumerate(semantic.indexes[dim])}
            semantic = semantic.isel(
                {dim: _select_by_keys(index_by_label, instances.indexes[dim], dim)}
            )
    return semantic.transpose(*instances.dims)


def _select_by_keys(values: Any, keys: Any, key_name: str = "image") -> Any:
    """Return a mapping's values in the order of `keys`. Other types are returned unchanged."""
    if not isinstance(values, Mapping):
        return values
    if missing := [key for key in keys if key not in values]:
        raise InputError(
            f"{key_name.capitalize()} {format_truncated_list(missing)} has a label map but no "
            "classes or segments."
        )
    return [values[key] for key in keys]


def _get_spatial_coords(labels: Any, layout: ArrayLayout, dims: Sequence[str]) -> dict[str, Any]:
    if not is_xarray(labels, "DataArray"):
        return {}
    from pantk.formats.dataset.padding import get_axis_values

    names = dict(zip(layout.grid.names, labels.dims, strict=False))  # omits a color axis
    return {
        dim: get_axis_values(labels, names[dim], 0)
        for dim in dims
        if names.get(dim) in labels.indexes
    }


def _get_list_coords(
    labels: Sequence[Any], opened: OpenedArrays
) -> tuple[Any, dict[str, np.ndarray], dict[str, Any]]:
    """Like `_get_coords`, for a list in which each DataArray is one image."""
    is_data_array = [is_xarray(image, "DataArray") for image in labels]
    if not any(is_data_array):
        return None, {}, {}
    has_ids = all(is_data_array) and all("image" in image.coords for image in labels)
    ids = [image["image"].values.reshape(-1)[0] for image in labels] if has_ids else None
    first, *others = image_coords = list(
        map(_get_spatial_coords, labels, opened.layouts, [opened.dims] * len(labels), strict=True)
    )
    if (opened.source.shapes == opened.source.shapes[0]).all() and all(
        coords.keys() == first.keys()
        and all(are_positions_equal(coords[dim], first[dim]) for dim in first)
        for coords in others
    ):
        return ids, {}, first
    if all(layout.grid.directions for layout in opened.layouts):  # each grid has its own origin
        return ids, {}, {}
    return (
        ids,
        {WINDOW: np.array(list(map(format_window, image_coords)), object)}
        if any(image_coords)
        else {},
        {},
    )


def _get_coords(
    labels: Any, opened: OpenedArrays
) -> tuple[Any, dict[str, np.ndarray], dict[str, Any]]:
    """Return a DataArray's image ids, per-image coordinates and spatial coordinates."""
    if not is_xarray(labels, "DataArray"):
        coords = derive_time_coords(opened.layouts, list(map(str, range(len(opened.layouts)))))
        if len(set(coords.get(SEQUENCE, ()))) == 1:  # as for a DataArray, `sequence=` names it
            del coords[SEQUENCE]
        is_list = isinstance(labels, list | tuple) and len(labels) == len(opened.source.shapes)
        return _get_list_coords(labels, opened) if is_list and not coords else (None, coords, {})
    from pantk.formats.dataset.unpack import read_image_coords

    names = dict(zip(opened.layouts[0].grid.names, labels.dims, strict=False))
    spatial_coords = _get_spatial_coords(labels, opened.layouts[0], opened.dims)
    coords = read_labeled_coords(labels, opened.layouts[0]) | read_image_coords(labels, set())
    for name in {"t", "time"} & set(labels.coords) - {names[dim] for dim in opened.dims}:
        if labels[name].size == len(opened.source.shapes):
            coords["time"] = labels[name].values.reshape(-1)
    return labels["image"].values if "image" in labels.coords else None, coords, spatial_coords


def is_self_describing(labels: Any, options: ReadOptions) -> bool:
    if has_mask_labels(labels):
        return True
    output = split_model_output(labels, options)
    return options.segments is not None or (output is not None and output[1] is not None)


def read(labels: Any, options: ReadOptions) -> LabelMaps:
    segments, semantic = (
        list(value) if isinstance(value, Iterator) else value
        for value in (options.segments, options.semantic)
    )
    image_ids = options.image_ids
    if is_xarray(labels, "Dataset"):
        raise InputError("Expected an array, got a Dataset. Use it directly, or pass an array.")
    if is_xarray(labels, "DataArray"):
        semantic = _align_semantic(semantic, labels)
    if (
        isinstance(labels, list)
        and labels
        and isinstance(labels[0], Mapping)
        and "segmentation" in labels[0]
        and not is_model_output(labels[0])
    ):
        raise InputError(
            "These are Segment Anything's masks, which overlap. Paint them with "
            "pantk.merge(masks, like=truth)."
        )
    if isinstance(labels, Mapping) and not is_model_output(labels):
        if image_ids is not None or {"segmentation", "masks"} & set(labels):
            raise InputError(
                f"Cannot read label maps from a dict with the keys {list(labels)[:5]}."
            )
        image_ids, labels = list(labels), list(labels.values())
        segments, semantic = (
            _select_by_keys(segments, image_ids),
            _select_by_keys(semantic, image_ids),
        )
    if is_mask_labels := has_mask_labels(labels):
        if segments is not None:
            raise InputError("segments= does not apply to mask_labels, which use class_labels.")
        painted = paint_mask_labels(labels)
        labels, segments = [item.pixels for item in painted], [item.segments for item in painted]
    elif segments is None and (output := split_model_output(labels, options)):
        labels, segments, options = output
    if (segments is not None) + (semantic is not None) + (options.encoding == "channels") > 1:
        raise InputError(
            'Pass only one of segments=, semantic= and encoding="channels".',
            options=["encoding", "semantic"],
        )
    if not isinstance(segments, list | tuple | None):
        raise InputError(
            "segments= must have, for each map, a list of dicts with id and category_id, got "
            f"{type(segments).__name__}."
        )
    segment_lists = [segments] if not segments or isinstance(segments[0], Mapping) else segments
    is_batch = len(segment_lists) > 1 or any(
        value is not None and len(to_image_ids(value)) > 1
        for value in (image_ids, options.sequence, options.frame)
    )

    if segments is not None:
        labels = decode_color_maps(labels, segment_lists, options)
    opened = _open_arrays(labels, options, is_batch)
    image_count = len(opened.source.shapes)
    coord_ids, coords, spatial_coords = _get_coords(labels, opened)
    if semantic is not None:
        opened = with_classes(opened, _open_arrays(semantic, options, is_batch).source)
    if segments is not None and len(segment_lists) != image_count:
        raise InputError(
            f"There are {image_count:,} label maps but {len(segment_lists):,} lists of segments."
        )
    if is_mask_labels:
        decoder = build_mask_labels_decoder(build_listed_table(segment_lists), options)
    else:
        decoder = (
            build_value_decoder(options)
            if segments is None
            else build_listed_decoder(segment_lists, options)
        )
    coords = apply_frame_options(coords, image_count, options.sequence, options.frame)
    explicit_ids = coord_ids if image_ids is None else image_ids
    like = options.like
    if like is not None and {SEQUENCE, FRAME} <= coords.keys() & like.coords.keys():
        like = None  # sequence and frame identify the images
    ids, fields = resolve_image_ids(
        image_count, explicit_ids, like, stored=False, timed="time" in coords
    )
    if is_mask_labels:
        fields["attrs"] = {RENUMBERED: PAINTED}
        extents = np.array([item.extent for item in painted])
        if UNPADDED_MASKS.is_assumed_by(decoder.encoding) and extents.any():
            coords |= dict(zip(MASK_EXTENT, extents.T, strict=True))
    return build_label_maps(opened, decoder, options, ids, spatial_coords, coords=coords, **fields)
