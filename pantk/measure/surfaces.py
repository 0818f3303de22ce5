"""Surface distances between selected segment pairs, in an additional pass over the tiles.

Each tile yields the spans of its segments. A pair is measured within its bounding box once all its
pixels are read: in its tile, or later in the reduction if it spans several. No pixel is read twice,
and only pairs that cross the boundary of the region read so far stay in memory.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pantk.core.findings import raise_for_errors, report_images
from pantk.core.keys import (
    compute_offsets,
    factorize_pairs,
    find_indices,
    sum_by,
    take_with_default,
)
from pantk.core.maps import LabelDecoder, LabelMaps
from pantk.core.runs import VOID, Runs, match_memory_order
from pantk.core.segments import Columns
from pantk.core.source import TileReader, make_full_window
from pantk.core.spans import Spans
from pantk.core.tables import MeasurementColumns, OverlapTables
from pantk.engine.reduce import Execution, reduce_batches
from pantk.engine.tiles import Batch, plan_batches
from pantk.errors import InputError, LabelsChangedError
from pantk.kernels.pairs import join_runs
from pantk.kernels.surfaces import compute_surface_scores, group_spans_by_box

from .distances import DISTANCES, Distances, check_mixed_units
from .spacing import PIXEL_SIZE, UNIT, Spacing

SPACING_RTOL = 1e-6
"""Headers store spacings in single precision, so nominally equal steps may differ."""
CHUNK_PIXELS = 1 << 22
"""The approximate number of pixels that are measured in one chunk."""
MAX_SEARCH_LINES, MAX_SEARCH_STEPS = 121, 24
"""Limits on the lines searched around a voxel, and their distance, before a k-d tree is used."""


@dataclass(frozen=True)
class _SegmentPairs(Columns):
    """The pairs to measure. A span's value is 2 * pair index, plus 1 for the prediction."""

    truth: np.ndarray
    pred: np.ndarray
    """The two segments' ids."""
    pixels: np.ndarray
    """The sum of both segments' areas."""


@dataclass(frozen=True)
class _ImageGeometry:
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    tolerance: float


@dataclass(frozen=True)
class _PendingPairs:
    """The spans of one image's pairs that are not yet completely read."""

    geometry: _ImageGeometry
    tiles: Sequence[tuple[Sequence[int], Spans]]
    """Each tile's origin and spans. Tile-relative indices take half the memory."""
    pairs: np.ndarray
    pixels: np.ndarray
    """The total pixel count of each of `pairs`."""
    read_counts: np.ndarray
    """The pixel count read so far."""


@dataclass(frozen=True)
class _PartialDistances:
    completed: list[tuple[np.ndarray, np.ndarray]]
    """(pair indices, scores) entries."""
    pending: dict[int, _PendingPairs]


def measure_distances(
    tables: OverlapTables,
    sides: Sequence[LabelMaps],
    pair_indices: np.ndarray,
    distances: Distances,
    execution: Execution,
) -> OverlapTables:
    """Add distances for ascending overlap table rows, of which no two share a segment."""
    geometries = _build_geometries(tables, sides, distances.tolerance)
    scores = distances.get_stored_scores(tables)
    pair_indices = pair_indices[np.isnan(scores[0, pair_indices])]
    if len(pair_indices):
        scores[:, pair_indices] = _measure_pairs(
            _select_segment_pairs(tables, pair_indices), geometries, sides, execution
        ).T
    measured = MeasurementColumns(distances.settings, dict(zip(DISTANCES, scores, strict=True)))
    return replace(tables, measurements=tables.measurements | {distances.name: measured})


def _select_segment_pairs(tables: OverlapTables, pair_indices: np.ndarray) -> _SegmentPairs:
    truth, pred, pairs = tables.truth, tables.pred, tables.pairs
    void_overlaps = pairs.take((pairs.truth == VOID) & (pairs.pred >= 0))
    nonvoid_area = pred.area - sum_by(void_overlaps.pred, void_overlaps.pixels, len(pred))
    truth_indices, pred_indices = pairs.truth[pair_indices], pairs.pred[pair_indices]
    return _SegmentPairs(
        pairs.image[pair_indices],
        truth.id[truth_indices],
        pred.id[pred_indices],
        truth.area[truth_indices] + nonvoid_area[pred_indices],
    )


def _build_geometries(
    tables: OverlapTables, sides: Sequence[LabelMaps], tolerance: float | None
) -> list[_ImageGeometry]:
    dims = sides[0].dims
    if len(dims) > 3:
        raise InputError(f"Surface distances are defined for up to three axes, not for {dims}.")
    spacing = Spacing.from_pair(*sides)
    sizes, units = np.nan_to_num(spacing.steps.prod(axis=1)), tables.get_image_column(UNIT)
    if (
        not np.allclose(sizes, tables.get_image_column(PIXEL_SIZE), atol=0)
        or (units != spacing.units).any()
    ):
        raise InputError(
            "The spacing differs from the evaluation's. Open the labels with the same spacing as "
            "when they were scored, or evaluate again."
        )
    incomplete_indices = np.flatnonzero(
        np.isnan(spacing.steps).any(axis=1) & (spacing.priority > 0)
    )
    raise_for_errors(
        report_images(
            "partial_spacing", None, tables.image_ids, incomplete_indices, dims=list(dims)
        )
    )
    raise_for_errors(check_mixed_units(tables, tolerance))
    steps = np.nan_to_num(spacing.steps, nan=1)
    tolerances = steps.min(axis=1) if tolerance is None else np.full(len(steps), tolerance)
    columns = (
        sides[0].source.shapes.tolist(),
        steps.tolist(),
        (tolerances * (1 + SPACING_RTOL)).tolist(),
    )
    return [
        _ImageGeometry(tuple(shape), tuple(step), image_tolerance)
        for shape, step, image_tolerance in zip(*columns, strict=True)
    ]


def _measure_pairs(
    segment_pairs: _SegmentPairs,
    geometries: Sequence[_ImageGeometry],
    sides: Sequence[LabelMaps],
    execution: Execution,
) -> np.ndarray:
    # Only the images that contain a pair are read.
    matched_images, image = np.unique(segment_pairs.image, return_inverse=True)
    sides = [side.select(matched_images) for side in sides]
    segment_pairs = replace(segment_pairs, image=image)
    sources = [side.source for side in sides]
    offsets = segment_pairs.compute_offsets(len(matched_images)).tolist()

    @lru_cache(1)  # the tasks of one large image share its lookup
    def build_lookup(first_image: int, last_image: int) -> _SpanValueLookup:
        return _SpanValueLookup.from_pairs(
            segment_pairs.take(slice(offsets[first_image], offsets[last_image + 1])),
            offsets[first_image],
        )

    batches = plan_batches(sources)
    jobs = [
        partial(
            _measure_batch,
            batch,
            [side.get_decoder(batch.images) for side in sides],
            build_lookup(int(batch.images[0]), int(batch.images[-1])),
            [geometries[image_index] for image_index in matched_images[batch.images].tolist()],
        )
        for batch in batches
    ]
    result = reduce_batches(
        sources, batches, jobs, _combine_partials, execution, "Measuring", bulky=True
    )
    scores = np.full((len(segment_pairs), len(DISTANCES)), np.nan)
    for pairs, pair_scores in result.completed:
        scores[pairs] = pair_scores
    if result.pending or np.isnan(scores).any():
        raise LabelsChangedError
    return scores


@dataclass(frozen=True)
class _SpanValueLookup:
    """Maps the segment ids of consecutive images to span values."""

    image: np.ndarray
    ids: tuple[np.ndarray, ...]
    values: tuple[np.ndarray, ...]
    """For each side, sorted by image and then by id."""
    first_pair: int
    pixels: np.ndarray
    """The pixel count of each pair, starting at index `first_pair`."""

    @classmethod
    def from_pairs(cls, segment_pairs: _SegmentPairs, first_pair: int) -> _SpanValueLookup:
        sides = segment_pairs.truth, segment_pairs.pred
        orders = [np.lexsort((ids, segment_pairs.image)) for ids in sides]
        ids = tuple(ids[order] for ids, order in zip(sides, orders, strict=True))
        values = tuple(2 * (first_pair + order) + side for side, order in enumerate(orders))
        return cls(segment_pairs.image, ids, values, first_pair, segment_pairs.pixels)

    def find_values(self, image: int, side: int, ids: np.ndarray) -> np.ndarray:
        image_slice = slice(*self.image.searchsorted([image, image + 1]))
        return take_with_default(
            self.values[side][image_slice], find_indices(self.ids[side][image_slice], ids), -1
        )


def _measure_batch(
    batch: Batch,
    decoders: Sequence[LabelDecoder],
    lookup: _SpanValueLookup,
    geometries: Sequence[_ImageGeometry],
    *readers: TileReader,
) -> _PartialDistances:
    partials = []
    for tile, (image_index, window) in enumerate(
        zip(batch.images.tolist(), batch.windows, strict=True)
    ):
        side_runs = match_memory_order(readers[0].read_runs(tile), readers[1].read_runs(tile))
        ids = [
            decoder.decode_ids(tile, runs.values)
            for decoder, runs in zip(decoders, side_runs, strict=True)
        ]
        truth, pred = (
            runs._replace(values=lookup.find_values(image_index, side, ids[side]))
            for side, runs in enumerate(side_runs)
        )
        if (ids[0] == VOID).any():
            pred = _mask_truth_void(pred, truth.starts, ids[0])
        spans = Spans.concat([Spans.from_runs(truth)[0], Spans.from_runs(pred)[0]])
        codes, first_indices = factorize_pairs(spans.values >> 1, spans.values >> 1)
        pairs = spans.values[first_indices] >> 1
        read_counts = sum_by(codes, spans.stops - spans.starts, len(first_indices))
        pixel_counts = lookup.pixels[pairs - lookup.first_pair]
        tile_spans = [
            ([axis_slice.start for axis_slice in window or make_full_window(spans.shape)], spans)
        ]
        completed, pending = _measure_complete_pairs(
            _PendingPairs(geometries[tile], tile_spans, pairs, pixel_counts, read_counts)
        )
        if pending is not None:
            pending = replace(
                pending,
                tiles=[(origin, _cast_spans(np.int32, spans)) for origin, spans in pending.tiles],
            )
        partials.append(
            _PartialDistances(completed, {} if pending is None else {image_index: pending})
        )
    return _combine_partials(*partials)


def _cast_spans(dtype: Any, spans: Spans) -> Spans:
    columns = spans.starts, spans.stops, spans.values
    starts, stops, values = (column.astype(dtype, copy=False) for column in columns)
    return replace(spans, starts=starts, stops=stops, values=values)


def _mask_truth_void(pred: Runs, truth_starts: np.ndarray, truth_ids: np.ndarray) -> Runs:
    """Exclude predicted pixels on the truth's void, as IoU does."""
    starts, ids, values = join_runs(truth_starts, truth_ids, pred.starts, pred.values)
    return pred._replace(starts=starts, values=np.where(ids == VOID, -1, values))


def _combine_partials(*parts: _PartialDistances) -> _PartialDistances:
    completed, pending = [entry for part in parts for entry in part.completed], {}
    by_image: dict[int, list[_PendingPairs]] = defaultdict(list)
    for part in parts:
        for image_index, image_pending in part.pending.items():
            by_image[image_index].append(image_pending)
    for image_index, pending_parts in by_image.items():
        newly_completed, remaining = _measure_complete_pairs(_merge_pending(pending_parts))
        completed += newly_completed
        if remaining is not None:
            pending[image_index] = remaining
    return _PartialDistances(completed, pending)


def _merge_pending(parts: Sequence[_PendingPairs]) -> _PendingPairs:
    columns = zip(*((part.pairs, part.pixels, part.read_counts) for part in parts), strict=True)
    pairs, pixel_counts, read_counts = map(np.concatenate, columns)
    codes, first_indices = factorize_pairs(pairs, pairs)
    tiles = [tile for part in parts for tile in part.tiles]
    read_counts = sum_by(codes, read_counts, len(first_indices))
    return _PendingPairs(
        parts[0].geometry, tiles, pairs[first_indices], pixel_counts[first_indices], read_counts
    )


def _measure_complete_pairs(
    pending: _PendingPairs,
) -> tuple[list[tuple[np.ndarray, np.ndarray]], _PendingPairs | None]:
    """Measure the completely read pairs. Return their scores and the pairs still pending."""
    is_complete = pending.read_counts == pending.pixels
    if not is_complete.any():
        return [], pending if len(is_complete) else None
    complete_pairs = np.sort(pending.pairs[is_complete])
    remaining_tiles = list(pending.tiles)
    completed = []
    # Thin tiles complete very many pairs at once, so limit the pixel count of each chunk.
    chunk_indices = (
        np.cumsum(pending.pixels[find_indices(pending.pairs, complete_pairs)]) // CHUNK_PIXELS
    )
    for pairs in np.split(complete_pairs, np.flatnonzero(np.diff(chunk_indices)) + 1):
        chunk_spans = []
        for tile_index, (origin, spans) in enumerate(remaining_tiles):
            pair = find_indices(pairs, (spans.values >> 1).astype(np.int64, copy=False))
            span_indices = np.flatnonzero(pair >= 0)
            if len(span_indices):
                remaining_tiles[tile_index] = origin, spans.take(np.flatnonzero(pair < 0))
                selected_spans = _cast_spans(np.int64, spans.take(span_indices))
                selected_spans = replace(
                    selected_spans, values=2 * pair[span_indices] + (selected_spans.values & 1)
                )
                chunk_spans.append(
                    selected_spans.translate(origin, pending.geometry.shape)
                    if len(remaining_tiles) > 1
                    else selected_spans
                )
        completed.append((pairs, _compute_scores(Spans.concat(chunk_spans), pending.geometry)))
    if is_complete.all():
        return completed, None
    columns = (
        column[~is_complete] for column in (pending.pairs, pending.pixels, pending.read_counts)
    )
    return completed, _PendingPairs(
        pending.geometry, [tile for tile in remaining_tiles if len(tile[1])], *columns
    )


def _compute_scores(spans: Spans, geometry: _ImageGeometry) -> np.ndarray:
    """Score each pair. Span values count from 0: 2 * i for truth i, 2 * i + 1 for its match."""
    segment_indices = spans.values
    counts = np.bincount(segment_indices, minlength=segment_indices.max() // 2 * 2 + 2)
    if not counts.all():
        raise LabelsChangedError
    ndim, bounds = len(spans.shape), compute_offsets(counts)
    shape = np.append([1] * (3 - ndim), spans.as_stored(spans.shape)).astype(np.int64)
    spacing = np.append([1.0] * (3 - ndim), spans.as_stored(geometry.spacing))
    rows, boxes = group_spans_by_box(spans.starts, spans.stops, segment_indices, bounds, shape)
    bits = np.zeros((3, boxes.prod(axis=1).max()), np.int64)  # untouched pages take no memory
    lines, squared_distances = _compute_search_lines(ndim, *spacing[:2].tolist())
    return compute_surface_scores(
        rows, bounds, boxes, ndim, spacing, lines, squared_distances, geometry.tolerance, bits
    )


@lru_cache(64)
def _compute_search_lines(ndim: int, depth: float, height: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (z, y) offsets of the nearest lines, and squared distances with one extra line."""
    z, y = (
        np.arange(-radius, radius + 1)
        for radius in (MAX_SEARCH_STEPS * (ndim > 2), MAX_SEARCH_STEPS * (ndim > 1))
    )
    lines = np.stack(np.meshgrid(z, y), axis=-1).reshape(-1, 2)
    squared_distances = ((lines * (depth, height)) ** 2).sum(axis=1)
    squared_limit = ((MAX_SEARCH_STEPS + 1) * min((math.inf, height, depth)[:ndim])) ** 2
    order = np.argsort(squared_distances, kind="stable")
    order = order[squared_distances[order] < squared_limit]
    return lines[order[:MAX_SEARCH_LINES]], np.append(squared_distances[order], squared_limit)[
        : MAX_SEARCH_LINES + 1
    ]
