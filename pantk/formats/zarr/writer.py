"""Writing label maps to a native zarr store, one shard per task."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pantk.core.maps import LabelMaps
from pantk.core.pixel_coords import PixelCoords
from pantk.core.runs import PADDING, VOID, Runs
from pantk.core.source import PixelSource, TileReader, Window, get_window_shape, make_full_window
from pantk.engine.reduce import Execution, reduce_batches
from pantk.engine.tiles import Batch, split_into_windows
from pantk.errors import InputError, format_shape
from pantk.formats.dataset.build import build_attrs, build_coords
from pantk.formats.dataset.padding import PaddedSource
from pantk.formats.dataset.schema import get_size_name
from pantk.formats.dataset.slots import get_stored_columns
from pantk.formats.dataset.user_variables import with_user_variables
from pantk.measure.counting import PixelCounts, combine_counts
from pantk.measure.inventory import count_and_observe, validate_writable, validate_written_segments
from pantk.measure.tabulate import count_contested_pixels

from .label_store import choose_chunks, create_labels, write_table
from .native_store import create_store, finalize_store
from .shards import ShardWriter
from .stores import Store
from .upgrade import SEGMENT_COUNT

LONG_COORDINATE = 1 << 20
"""A range of pixel indices longer than this is stored as (start, stop, step)."""


def write_zarr(
    maps: LabelMaps, store: Store, execution: Execution, *, overwrite: bool, is_truth: bool
) -> None:
    validate_writable(maps)
    names = [*maps.coords, *(() if maps.user_variables is None else maps.user_variables.variables)]
    if invalid_names := [name for name in names if "/" in str(name)]:
        raise InputError(
            f"A variable name in a store cannot contain '/': rename {invalid_names[0]!r}."
        )
    # The dtype is signed, so that `where(condition, -1)` cannot wrap if xarray opens the store.
    # Labels rarely need their top bit, and a wider dtype would take twice as long to read.
    source_dtype = maps.source.dtype
    dtype = np.dtype(f"i{max(source_dtype.itemsize, 4 if source_dtype.kind == 'f' else 2)}")
    try:
        _write_store(maps, store, dtype, execution, overwrite, is_truth)
    except _LabelOverflowError:
        _write_store(
            maps, store, np.dtype(f"i{2 * dtype.itemsize}"), execution, overwrite, is_truth
        )


class _LabelOverflowError(Exception):
    pass


def _write_store(
    maps: LabelMaps,
    store: Store,
    dtype: np.dtype,
    execution: Execution,
    overwrite: bool,
    is_truth: bool,
) -> None:
    with create_store(store, "labels", overwrite, maps.get_locations()) as temporary_store:
        target = temporary_store.to_zarr_store(read_only=False)
        source = maps.source.with_exact_shapes()
        pixel_coords = maps.pixel_coords or PixelCoords.from_shapes(source.shapes)
        has_padding = bool((source.shapes != pixel_coords.extent).any())
        if not pixel_coords.padding_is_last:
            source = PaddedSource(source, pixel_coords)
        segment_columns = {} if maps.segments is None else get_stored_columns(maps.segments)
        chunk_shape, shard_shape = choose_chunks(source.shapes)
        labels = create_labels(
            target,
            maps.dims,
            shape=(len(maps), *pixel_coords.extent),
            dtype=dtype,
            chunks=chunk_shape,
            shards=shard_shape,
            fill_value=PADDING if has_padding else 0,
            attributes={
                "coordinates": " ".join([*map(get_size_name, maps.dims), *segment_columns])
            },
        )
        batches = _plan_shard_batches(source, shard_shape)
        create_writer = partial(
            ShardWriter,
            temporary_store,
            labels.dtype,
            chunk_shape,
            shard_shape,
            int(labels.fill_value),
        )
        jobs = [
            partial(
                _write_batch,
                create_writer,
                batch,
                source.shapes[batch.images],
                source.holds_padding,
            )
            for batch in batches
        ]
        # Without a segment table there is nothing to validate, so the counts are discarded.
        combine: Any = _combine_errors if maps.segments is None else partial(combine_counts, None)
        counts = reduce_batches([source], batches, jobs, combine, execution, "Writing")
        validate_written_segments(maps, counts, is_truth)

        coords = build_coords(maps, pixel_coords)
        if source.is_painted:
            coords["contested_pixels"] = ("image", count_contested_pixels(counts, 0, maps))
        if maps.segments is not None:
            segment_counts = np.bincount(maps.segments.image, minlength=len(maps))
            write_table(target, maps.segments, segment_counts)
            coords |= {
                SEGMENT_COUNT: ("image", segment_counts),
                "slot": np.arange(segment_counts.max()),
            }
        ranges = {}
        for dim in maps.dims:
            _, index, attrs = coords[dim]
            if isinstance(index, pd.RangeIndex) and len(index) > LONG_COORDINATE:
                ranges[dim] = [[index.start, index.stop, index.step], attrs]
                del coords[dim]
        metadata_dataset = with_user_variables(
            xr.Dataset(coords=coords, attrs=build_attrs(maps)), maps.user_variables
        )
        finalize_store(
            temporary_store,
            metadata_dataset,
            {"kind": "labels"},
            shape=list(labels.shape),
            ranges=ranges,
        )


def _combine_errors(*parts: PixelCounts) -> PixelCounts:
    counts = combine_counts(None, *parts)
    return replace(counts, columns={name: np.empty(0, np.int64) for name in counts.columns})


def _plan_shard_batches(source: PixelSource, shard_shape: tuple[int, ...]) -> list[Batch]:
    """Return batches that share no shard, so that their writes cannot conflict."""
    groups: dict[tuple, list[tuple[int, Window]]] = defaultdict(list)
    spans_shards: Any = np.any(source.shapes > shard_shape[1:], axis=1).tolist()
    unsplittable_groups = {
        image_index // shard_shape[0]
        for image_index, is_spanning in enumerate(spans_shards)
        if is_spanning and not source.get_chunk_shape(image_index)
    }
    for image_index, is_spanning in enumerate(spans_shards):
        group = image_index // shard_shape[0]
        if not is_spanning or group in unsplittable_groups:
            groups[group, *[0] * (len(shard_shape) - 1)].append((image_index, None))
            continue
        for window in split_into_windows(source.shapes[image_index].tolist(), shard_shape[1:]):
            groups[group, *(axis_slice.start for axis_slice in window)].append(
                (image_index, window)
            )
    return [
        Batch(np.array([image_index for image_index, _ in tiles]), [window for _, window in tiles])
        for tiles in groups.values()
    ]


def _write_batch(
    create_writer: Callable[[], ShardWriter],
    batch: Batch,
    shapes: np.ndarray,
    holds_padding: bool,
    reader: TileReader,
) -> PixelCounts:
    writer, image_indices = create_writer(), batch.images.tolist()
    max_label = np.iinfo(writer.dtype).max

    def write_tile(tile: int, runs: Runs) -> None:
        window = batch.windows[tile] or make_full_window(shapes[tile].tolist())
        if runs.shape != get_window_shape(window):
            raise InputError(
                f"It is declared as {format_shape(shapes[tile])} but is {format_shape(runs.shape)}."
            )
        if runs.values.max(initial=0) > max_label:
            raise _LabelOverflowError
        if not holds_padding and PADDING in runs.values:
            runs = runs._replace(values=np.where(runs.values == PADDING, VOID, runs.values))
        writer.add(image_indices[tile], window, runs)

    counts = count_and_observe(batch, reader, write_tile)
    writer.finalize()
    return counts
