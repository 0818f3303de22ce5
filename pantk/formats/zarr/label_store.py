"""The layout of native label stores, and reading them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.storage import MemoryStore

from pantk.core.interrupts import defer_interrupts
from pantk.core.keys import compute_offsets
from pantk.core.maps import LabelMaps
from pantk.core.segments import SegmentTable
from pantk.core.source import PixelSource, get_typical_shape
from pantk.engine.blocks import BlockSource
from pantk.engine.tiles import choose_tile_shape
from pantk.errors import wrap_read_errors
from pantk.formats.dataset.lazy import build_lazy_labels
from pantk.formats.dataset.padding import read_pixel_coords
from pantk.formats.dataset.schema import SEGMENT_COLUMNS
from pantk.formats.dataset.slots import (
    build_segment_table,
    get_fill_value,
    get_stored_columns,
    pad_column,
)
from pantk.formats.dataset.unpack import build_label_maps, unpack_dataset
from pantk.formats.dataset.user_variables import extract_user_variables

from .native_store import CODEC, NativeStore
from .shards import ShardSource
from .stores import Store
from .upgrade import SEGMENT_COUNT, upgrade_dataset

CHUNK_PIXELS = 1 << 21
SHARD_PIXELS = 1 << 24
TABLE_CHUNK = (2048, 128)
_LARGE_VARIABLES = ("labels", *SEGMENT_COLUMNS.values())


def choose_chunks(shapes: np.ndarray) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the chunk and shard shapes. A chunk is one typical image, or a cube of a large one."""
    extent = [max(length, 1) for length in get_typical_shape(shapes)]
    if math.prod(extent) <= CHUNK_PIXELS:
        image_count = min(len(shapes), 256, SHARD_PIXELS // math.prod(extent))
        return (1, *extent), (image_count, *extent)
    chunk = [1] * len(extent)
    while math.prod(chunk) < CHUNK_PIXELS // 2:
        axis = min(reversed(range(len(chunk))), key=lambda i: (chunk[i] == extent[i], chunk[i]))
        chunk[axis] = min(2 * chunk[axis], extent[axis])
    padded_extent = [
        -(-length // chunk_length) * chunk_length
        for length, chunk_length in zip(extent, chunk, strict=True)
    ]
    return (1, *chunk), (1, *choose_tile_shape(padded_extent, chunk, SHARD_PIXELS))


@defer_interrupts()  # see finalize_store
def create_labels(target: Any, dims: Sequence[str], **layout: Any) -> zarr.Array:
    """`layout` has the shape, dtype, chunks, shards and fill_value, and any attributes."""
    return zarr.create_array(
        target,
        name="labels",
        compressors=CODEC,
        dimension_names=("image", *dims),
        config={"write_empty_chunks": True},  # detecting empty chunks costs more than it saves
        **layout,
    )


def _has_native_layout(labels: Any) -> bool:
    """Whether the metadata is that of `create_labels`. Any other layout must be read by zarr."""
    names = getattr(labels.metadata, "dimension_names", None) or ()
    if labels.shards is None or labels.chunks[0] != 1 or names[:1] != ("image",):
        return False
    layout_keys = ("shape", "dtype", "chunks", "shards", "fill_value")
    expected = create_labels(
        MemoryStore(), names[1:], **{key: getattr(labels, key) for key in layout_keys}
    )
    has_same_metadata = replace(expected.metadata, attributes={}) == replace(
        labels.metadata, attributes={}
    )
    return has_same_metadata and labels.dtype.kind in "iu"


def _plan_table_blocks(counts: np.ndarray) -> list[tuple[slice, int]]:
    """Return (image slice, slot count) pairs, so that a large count pads only its own block."""
    blocks = [
        slice(start, start + TABLE_CHUNK[0]) for start in range(0, len(counts), TABLE_CHUNK[0])
    ]
    return [(block, int(counts[block].max())) for block in blocks if counts[block].any()]


@defer_interrupts()  # see finalize_store
def write_table(target: Any, table: SegmentTable, counts: np.ndarray) -> None:
    offsets = compute_offsets(counts)
    max_slot_count = int(counts.max())
    for name, column in get_stored_columns(table).items():
        chunk_rows = min(len(counts), TABLE_CHUNK[0])
        array = zarr.create_array(
            target,
            name=name,
            shape=(len(counts), max_slot_count),
            dtype=column.dtype,
            chunks=(chunk_rows, max(1, min(max_slot_count, math.prod(TABLE_CHUNK) // chunk_rows))),
            compressors=CODEC,
            fill_value=column.dtype.type(get_fill_value(column)),
            dimension_names=("image", "slot"),
            config={"write_empty_chunks": True},
        )
        for block, slot_count in _plan_table_blocks(counts):
            values = column[offsets[:-1][block][0] : offsets[1:][block][-1]]
            array[block, :slot_count] = pad_column(values, counts[block])


def _read_table(group: Any, counts: np.ndarray) -> SegmentTable:
    columns = {}
    for name in SEGMENT_COLUMNS.values():
        if (array := group.get(name)) is not None:
            blocks = [
                array[block, :slot_count][np.arange(slot_count) < counts[block, None]]
                for block, slot_count in _plan_table_blocks(counts)
            ]
            columns[name] = np.concatenate([np.empty(0, array.dtype), *blocks])
    if (columns[SEGMENT_COLUMNS["id"]] < 0).any():
        raise ValueError("part of its segment table is missing")
    return build_segment_table(np.repeat(np.arange(len(counts)), counts), columns)


def _restore_range_coords(dataset: xr.Dataset, native_store: NativeStore) -> xr.Dataset:
    """Restore the coordinates that were stored as ranges because of their length."""
    for dim, (range_args, attrs) in native_store.metadata.get("ranges", {}).items():
        if dataset.sizes.get(dim, len(range(*range_args))) == len(range(*range_args)):
            dataset = dataset.assign_coords({dim: (dim, pd.RangeIndex(*range_args), attrs)})
    return dataset


def from_xarray(stored: xr.Dataset) -> LabelMaps:
    dataset = upgrade_dataset(stored)
    maps = unpack_dataset(dataset)
    return replace(
        maps, user_variables=extract_user_variables(dataset, maps), paths=(), png_directory=None
    )


def read_label_store(store: Store) -> LabelMaps:
    native_store = NativeStore.open(store, "labels")
    with wrap_read_errors(store):
        group = zarr.open_group(
            native_store.to_zarr_store(), mode="r", zarr_format=3, use_consolidated=False
        )
        labels: Any = group["labels"]
        written_shape = native_store.metadata.get("shape", list(labels.shape))
        if (
            native_store.files is None
            or not _has_native_layout(labels)
            or written_shape != list(labels.shape)
        ):
            # The manifest is missing or the array metadata differs, so read with xarray.
            stored = _restore_range_coords(
                native_store.open_dataset(_LARGE_VARIABLES, chunks={}), native_store
            )
            return replace(from_xarray(stored), paths=(store.url,))

        stored = _restore_range_coords(
            native_store.load_small_variables(_LARGE_VARIABLES), native_store
        )
        dataset, dims = upgrade_dataset(stored), tuple(labels.metadata.dimension_names[1:])
        coords = read_pixel_coords(dataset, dims, labels.shape[1:])
        if coords.extent != labels.shape[1:] or dataset.sizes["image"] != labels.shape[0]:
            raise ValueError(f"its labels, of shape {labels.shape}, do not fit its coordinates")
        image_indices = np.arange(labels.shape[0])
        shapes = (
            coords.shapes
            if coords.padding_is_last
            else np.tile(coords.extent, (len(image_indices), 1))
        )
        layout = labels.dtype, labels.chunks, labels.shards, int(labels.fill_value)
        source: PixelSource = ShardSource(
            store,
            native_store.is_required,
            image_indices,
            shapes,
            *layout,
            not coords.padding_is_last,
        )
        if not coords.padding_is_last:
            source = BlockSource(build_lazy_labels(source, coords.extent), image_indices, coords)
        has_segment_table = SEGMENT_COUNT in stored.variables
        segments = _read_table(group, stored[SEGMENT_COUNT].values) if has_segment_table else None
        maps = build_label_maps(dataset, source, dims, coords, segments)
    return replace(maps, user_variables=extract_user_variables(dataset, maps))
