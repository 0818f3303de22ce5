"""Builds `LabelMaps` from stored arrays. Shared by arrays, files and third-party zarr stores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pantk.core.encodings import BACKGROUND
from pantk.core.keys import to_image_ids
from pantk.core.maps import LabelDecoder, LabelMaps
from pantk.core.pixel_coords import PixelCoords, Positions
from pantk.core.source import PixelSource
from pantk.errors import InputError, format_shape
from pantk.pairing.images import find_alternative_order
from pantk.transforms.channels import LayeredSource, pack_channels
from pantk.validation.assumptions import (
    CLASS_ZERO,
    NAN_VOID,
    NEGATIVE_VOID,
    NO_DATA_ZERO,
    NO_OVERFLOW,
    VOLUME_INSTANCES,
)

from .color_arrays import from_colors, get_color_channel_count
from .label_decoders import apply_decoding_options
from .options import ReadOptions
from .stored import ArrayLayout, StoredArray, StoredSource, build_layouts


class OpenedArrays(NamedTuple):
    source: PixelSource
    dims: tuple[str, ...]
    stored_dims: tuple[str, ...]
    layouts: list[ArrayLayout]


def open_pixels(
    open_arrays: Callable[[ReadOptions], Sequence[StoredArray]],
    options: ReadOptions,
    build_source: Callable[[Sequence[ArrayLayout], int], PixelSource] = StoredSource.from_layouts,
) -> OpenedArrays:
    """Open `open_arrays(options)` as a source. encoding="channels" packs two channels into one."""
    if options.encoding == "channels" and options.channel is None:
        classes, instances = (
            open_pixels(open_arrays, replace(options, channel=channel), build_source)
            for channel in (0, 1)
        )
        return with_classes(instances, classes.source)
    if options.layers and options.channel is None:
        return _open_layers(open_arrays, options, build_source)
    arrays = open_arrays(options)
    if get_color_channel_count(options, arrays):
        arrays, build_source = from_colors(arrays, options), StoredSource.from_layouts
    layouts, dims, stored_dims = build_layouts(arrays, options)
    return OpenedArrays(build_source(layouts, len(dims)), dims, stored_dims, layouts)


def _open_layers(
    open_arrays: Callable[[ReadOptions], Sequence[StoredArray]],
    options: ReadOptions,
    build_source: Callable[[Sequence[ArrayLayout], int], PixelSource],
) -> OpenedArrays:
    layers, options = options.layers, replace(options, dims=options.dims or ("image", "y", "x"))
    assert layers is not None
    arrays = open_arrays(replace(options, channel=0))
    for array in arrays:
        dims = options.dims or ()
        axis = dims.index("channel") - len(dims) if "channel" in dims else -1
        if len(array.shape) < 3 or array.shape[axis] not in layers.counts:
            raise InputError(
                f'encoding="{options.encoding}" needs a last axis of {layers.counts[-1]} channels, '
                f"but {array.location} is {format_shape(array.shape)}.",
                options=["encoding"],
            )
    channels = [
        open_pixels(lambda _: arrays, replace(options, channel=channel), build_source)
        for channel in range(layers.counts[0])
    ]
    return channels[0]._replace(
        source=LayeredSource([channel.source for channel in channels], layers.rule)
    )


def with_classes(instances: OpenedArrays, classes: PixelSource) -> OpenedArrays:
    return instances._replace(source=pack_channels(classes, instances.source))


def _list_assumptions(
    opened: OpenedArrays, decoder: LabelDecoder, options: ReadOptions
) -> set[str]:
    """Return the keys of the assumptions that depend on the arrays' formats, tags and dtypes."""
    arrays, encoding = [layout.array for layout in opened.layouts], decoder.encoding
    keys = {key for array in arrays for key in array.assumptions}
    no_data = {value for array in arrays for value in array.no_data}
    if 0 in no_data:
        keys.add(NO_DATA_ZERO.key)
    # Class 0 is usually scored in images, but usually background with components= or in scans.
    if (
        encoding.kind == "semantic"
        and not encoding.list_known_classes(decoder.categories)
        and (options.components or VOLUME_INSTANCES.key in keys)
    ):
        keys.add(CLASS_ZERO.key)
    dtypes = {array.dtype for array in arrays if not array.is_unsigned}
    if encoding.kind != "table" and any(
        dtype.kind == "f" or (dtype.kind == "i" and dtype.itemsize < 8) for dtype in dtypes
    ):
        keys.add(NO_OVERFLOW.key)
    if encoding.kind != "instances" or encoding.preset:
        return keys - {VOLUME_INSTANCES.key}
    if any(dtype.kind == "f" for dtype in dtypes):
        keys.add(NAN_VOID.key)
    elif no_data - {0} or any(dtype.kind == "i" for dtype in dtypes):
        keys.add(NEGATIVE_VOID.key)
    return keys


def build_label_maps(
    opened: OpenedArrays,
    decoder: LabelDecoder,
    options: ReadOptions,
    image_ids: np.ndarray,
    spatial_coords: Mapping[str, Positions] | None = None,
    **fields: Any,
) -> LabelMaps:
    """Build `LabelMaps`. `spatial_coords` has the arrays' spatial coordinates by dim, if any."""
    shapes = opened.source.shapes
    if len(image_ids) != len(shapes):
        raise InputError(f"There are {len(shapes):,} label maps but {len(image_ids):,} image ids.")
    encoding = decoder.encoding.with_assumptions(*_list_assumptions(opened, decoder, options))
    encoding = apply_decoding_options(encoding, options)
    if any(value < 0 for value in encoding.background):  # `ArrayLayout` has replaced those
        markers = (BACKGROUND if value < 0 else value for value in encoding.background)
        encoding = replace(encoding, background=tuple(dict.fromkeys(markers)))
    decoder = replace(decoder, encoding=encoding)
    if any(layout.grid.spacing for layout in opened.layouts):
        fields["grids"] = StoredSource.from_layouts(
            opened.layouts, len(opened.dims)
        ).get_spatial_grids()
    if spatial_coords and len(shapes):
        values = tuple(
            spatial_coords.get(dim, range(n)) for dim, n in zip(opened.dims, shapes[0], strict=True)
        )
        coords = PixelCoords(
            values, shapes, tuple(dim not in spatial_coords for dim in opened.dims)
        )
        fields["pixel_coords"] = None if coords.is_whole else coords
    return LabelMaps.from_decoder(
        opened.source,
        image_ids,
        decoder,
        dims=opened.dims,
        stored_dims=opened.stored_dims,
        **fields,
    )


def resolve_image_ids(
    image_count: int, image_ids: Any, like: LabelMaps | None, *, stored: bool, timed: bool = False
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return `image_ids` if not None, else the truth's ids in order, else 0, 1, 2 and so on.

    The returned dict has the `LabelMaps` fields that record which case applied.
    With `is_stored`, stack indices are persistent ids, so they pair with the truth's indices.
    With `has_times`, images are paired later by their time coordinate, if the truth has one.
    """
    if image_ids is not None:
        return to_image_ids(image_ids), {}
    fields = {"is_single": image_count == 1, "has_automatic_ids": True}
    if (
        like is None
        or (timed and "time" in like.coords)
        or (stored and (like.has_automatic_ids or len(like) != image_count))
    ):
        return np.arange(image_count), fields
    if len(like) != image_count:
        raise InputError(
            f"There are {image_count:,} label maps but {len(like):,} truth images. Pass image_ids= "
            "to identify the predicted images. If these are per-class scores, take their argmax."
        )
    if find_alternative_order(like) is not None:
        return np.arange(image_count), fields | {"has_ambiguous_order": True}
    return like.image_ids, fields | {"has_automatic_ids": like.has_automatic_ids}
