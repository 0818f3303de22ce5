"""Surface distances between two segments, each stored as one bit per voxel of their bounding box.

A span is a row of (z, y, start x, exclusive stop x). Each pair has two consecutive lists of spans.
All loops iterate over spans, so the empty parts of a box cost no time.
"""

from typing import Any

import numpy as np
from numpy import uint64 as u

from .jit import inlined, kernel
from .nearest import compute_nearest_distances
from .simd import count_bits, count_leading_zeros, count_trailing_zeros

MARGIN = 64
"""Zero bits before each line, so that no window starts outside the box."""
SEARCH_RADIUS = 32
"""The distance along a line, in voxels, that one 64-bit window covers on either side."""


@kernel
def group_spans_by_box(
    starts: np.ndarray, stops: np.ndarray, groups: np.ndarray, bounds: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the spans sorted by `groups`, relative to their pair's box, and the box shapes.

    A box has a margin of one line on every side, and its last axis is measured in 64-bit words.
    """
    spans = np.empty((len(starts), 4), np.int64)
    cursors = bounds.copy()
    for span in range(len(starts)):
        row = cursors[groups[span]]
        cursors[groups[span]] += 1
        line, x = divmod(u(starts[span]), u(shape[2]))
        spans[row, 0], spans[row, 1] = divmod(line, u(shape[1]))
        spans[row, 2], spans[row, 3] = x, np.int64(x) + stops[span] - starts[span]
    boxes = np.empty((len(bounds) // 2, 3), np.int64)
    for pair in range(len(boxes)):
        first, stop = bounds[2 * pair], bounds[2 * pair + 2]
        for axis in range(3):
            low = high = spans[first, axis]
            for row in range(first, stop):
                low, high = min(low, spans[row, axis]), max(high, spans[row, axis + (axis == 2)])
            boxes[pair, axis] = (high - low) // 64 + 3 if axis == 2 else high - low + 3
            for row in range(first, stop):
                spans[row, axis] += (MARGIN if axis == 2 else 1) - low
                if axis == 2:
                    spans[row, 3] += MARGIN - low
    return spans, boxes


@inlined
def _get_span_bits(spans: np.ndarray, span: int, word: int) -> Any:
    """Return the bit mask of the part of `span` that lies in `word` of its line."""
    low, high = max(spans[span, 2] - 64 * word, 0), min(spans[span, 3] - 64 * word, 64)
    return np.int64(~u(0) >> u(64 - high + low) << u(low))


@inlined
def _load_window(bits: np.ndarray, line: int, x: int) -> Any:
    """Return the 64 bits of `line` that start at `x`."""
    word, shift = u(line + (x >> 6)), u(x & 63)
    return np.int64(u(bits[word]) >> shift | u(bits[word + u(1)]) << u(1) << (u(63) - shift))


@kernel
def _mark_surface(
    spans: np.ndarray, box: np.ndarray, ndim: int, solid: np.ndarray, surface: np.ndarray
) -> int:
    """Set the bits of the voxels that have a face neighbour outside the spans, and count them."""
    for span in range(len(spans)):
        line = (spans[span, 0] * box[1] + spans[span, 1]) * box[2]
        for word in range(spans[span, 2] >> 6, (spans[span, 3] + 63) >> 6):
            solid[u(line + word)] |= _get_span_bits(spans, span, word)
    y_step, z_step = box[2] * (ndim > 1), box[1] * box[2] * (ndim > 2)
    count = 0
    for span in range(len(spans)):
        line = (spans[span, 0] * box[1] + spans[span, 1]) * box[2]
        for word in range(spans[span, 2] >> 6, (spans[span, 3] + 63) >> 6):
            index = line + word
            interior = _load_window(solid, line, 64 * word - 1) & _load_window(
                solid, line, 64 * word + 1
            )
            interior &= solid[u(index - y_step)] & solid[u(index + y_step)]
            interior &= solid[u(index - z_step)] & solid[u(index + z_step)]
            surface_bits = _get_span_bits(spans, span, word) & ~interior
            surface[u(index)] |= surface_bits
            count += count_bits(surface_bits)
    _clear_spans(spans, box, solid)
    return count


@kernel
def _clear_spans(spans: np.ndarray, box: np.ndarray, bits: np.ndarray) -> None:
    for span in range(len(spans)):
        line = (spans[span, 0] * box[1] + spans[span, 1]) * box[2]
        for word in range(spans[span, 2] >> 6, (spans[span, 3] + 63) >> 6):
            bits[u(line + word)] = 0


@kernel
def _list_voxels(
    spans: np.ndarray, box: np.ndarray, include: np.ndarray, exclude: np.ndarray, capacity: int
) -> np.ndarray:
    """Return the (z, y, x) of the spans' voxels that are set in `include` and not in `exclude`."""
    voxels = np.empty((capacity, 3), np.int32)
    count = 0
    for span in range(len(spans)):
        z, y = spans[span, 0], spans[span, 1]
        line = (z * box[1] + y) * box[2]
        for word in range(spans[span, 2] >> 6, (spans[span, 3] + 63) >> 6):
            bits = (
                _get_span_bits(spans, span, word)
                & include[u(line + word)]
                & ~exclude[u(line + word)]
            )
            while bits:
                row = u(count)
                voxels[row, 0], voxels[row, 1], voxels[row, 2] = (
                    z,
                    y,
                    64 * word + count_trailing_zeros(bits),
                )
                count += 1
                bits &= bits - 1
    return voxels[:count]


@kernel
def _search_nearby(
    voxels: np.ndarray,
    box: np.ndarray,
    surface: np.ndarray,
    width: float,
    line_offsets: np.ndarray,
    squared_distances: np.ndarray,
    distances: np.ndarray,
) -> int:
    """Compute the short distances. Move the other voxels to the front and return their count.

    `line_offsets` are the (z, y) offsets of the nearest lines. `squared_distances` has theirs in
    ascending order, plus that of the first omitted line. `distances` is filled from its end.
    """
    limit = min(squared_distances[-1], ((SEARCH_RADIUS - 1) * width) ** 2)
    depth, height, word_count = box[0], box[1], box[2]
    far_count, slot = 0, len(voxels)
    for voxel in range(len(voxels)):
        z, y, x = voxels[voxel, 0], voxels[voxel, 1], voxels[voxel, 2]
        min_squared, neighbor = limit, 0
        while squared_distances[u(neighbor)] < min_squared:
            target_z, target_y = z + line_offsets[u(neighbor), 0], y + line_offsets[u(neighbor), 1]
            if (u(target_z) < u(depth)) & (u(target_y) < u(height)):
                bits = _load_window(
                    surface, (target_z * height + target_y) * word_count, x - SEARCH_RADIUS
                )
                x_distance = (
                    min(
                        count_trailing_zeros(bits >> SEARCH_RADIUS),
                        count_leading_zeros(bits << SEARCH_RADIUS) + 1,
                    )
                    * width
                )
                min_squared = min(
                    min_squared, squared_distances[u(neighbor)] + x_distance * x_distance
                )
            neighbor += 1
        if min_squared < limit:
            slot -= 1
            distances[u(slot)] = np.sqrt(min_squared)
        else:
            voxels[far_count, 0], voxels[far_count, 1], voxels[far_count, 2] = z, y, x
            far_count += 1
    return far_count


@kernel
def _scale_voxels(voxels: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    points = np.empty((len(voxels), 3))
    for voxel in range(len(voxels)):
        for axis in range(3):
            points[voxel, axis] = voxels[voxel, axis] * spacing[axis]
    return points


@kernel
def _select_kth(values: np.ndarray, rank: int) -> float:
    """Return `sorted(values)[rank]` by quickselect, or 0 if `rank` < 0. Reorders `values`."""
    if rank < 0:
        return 0.0
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[(low + high) // 2], low, high
        while left <= right:
            while values[u(left)] < pivot:
                left += 1
            while values[u(right)] > pivot:
                right -= 1
            if left <= right:
                values[u(left)], values[u(right)] = values[u(right)], values[u(left)]
                left, right = left + 1, right - 1
        if right < rank:
            low = left
        if rank < left:
            high = right
    return values[rank]


@kernel
def compute_surface_scores(
    spans: np.ndarray,
    bounds: np.ndarray,
    boxes: np.ndarray,
    ndim: int,
    spacing: np.ndarray,
    line_offsets: np.ndarray,
    squared_distances: np.ndarray,
    tolerance: float,
    bits: np.ndarray,
) -> np.ndarray:
    """Return each pair's ASSD, HD95 and NSD. `bits` is three zeroed rows that fit every box."""
    scores = np.zeros((len(boxes), 3))
    sizes = np.empty(2, np.int64)
    for pair in range(len(boxes)):
        box, first = boxes[pair], 2 * pair
        sides = (
            spans[bounds[first] : bounds[first + 1]],
            spans[bounds[first + 1] : bounds[first + 2]],
        )
        for side in range(2):
            sizes[side] = _mark_surface(sides[side], box, ndim, bits[2], bits[side])
        total = sizes[0] + sizes[1]
        pooled, count = np.empty(total), 0  # omits the zero distances, which are the majority
        for side in range(2):
            other = 1 - side
            voxels = _list_voxels(sides[side], box, bits[side], bits[other], sizes[side])
            distances = pooled[count : count + len(voxels)]
            count += len(voxels)
            far_count = _search_nearby(
                voxels, box, bits[other], spacing[2], line_offsets, squared_distances, distances
            )
            if far_count:
                targets = _list_voxels(sides[other], box, bits[other], bits[2], sizes[other])
                queries = _scale_voxels(voxels[:far_count], spacing)
                compute_nearest_distances(_scale_voxels(targets, spacing), queries, distances)
            distance_sum, outlier_count = 0.0, 0
            for distance in distances:
                distance_sum += distance
                outlier_count += distance > tolerance
            scores[pair, 0] += distance_sum / sizes[side] / 2
            scores[pair, 2] += (sizes[side] - outlier_count) / sizes[side] / 2
        for side in range(2):
            _clear_spans(sides[side], box, bits[side])
        position = 0.95 * (total - 1)
        rank = int(position) - (total - count)
        lower, upper = _select_kth(pooled[:count], rank), np.inf if rank >= -1 else 0.0
        for index in range(max(rank + 1, 0), count if rank >= -1 else 0):
            upper = min(upper, pooled[index])
        scores[pair, 1] = lower + (upper - lower) * (position - int(position))
    return scores
