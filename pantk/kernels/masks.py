"""Masks as spans of pixels: decoding COCO's compressed RLE, and painting masks in order.

Mask k is `edges[bounds[k]:bounds[k + 1]]`: pairs of (start, exclusive stop) flat pixel indices.
"""

import numpy as np
from numpy import uint64 as u

from .jit import kernel
from .simd import count_bits

LINE_BREAK = 10


@kernel
def decode_rle(
    text: bytes, mask_count: int, pixel_count: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Decode `mask_count` newline-terminated RLE strings. An empty string is an empty mask.

    Returns edges, bounds, and the index of the first mask that is malformed or whose runs do not
    sum to `pixel_count`, or -1.
    """
    edges = np.empty(len(text), np.int64)
    bounds = np.zeros(mask_count + 1, np.int64)
    cursor, end = 0, len(text)
    for mask in range(mask_count):
        first = count = bounds[mask]
        position = previous = second_previous = invalid = 0
        while cursor < end:
            # Each character holds five bits of a signed integer and a continuation bit.
            code = np.int64(text[u(cursor)]) - 48
            cursor += 1
            length = (code << 59) >> 59
            if u(code) >= 32:
                if code == LINE_BREAK - 48:
                    break
                length, shift = code & 31, 5
                while 32 <= code < 64 and cursor < end and shift < 35:
                    code = np.int64(text[u(cursor)]) - 48
                    cursor += 1
                    length |= (code & 31) << shift
                    shift += 5
                invalid |= code >> 5
                length = (length << (64 - shift)) >> (64 - shift)
            if count > first + 2:  # from the fourth run on, a delta from the run two before
                length += second_previous
            second_previous, previous = previous, length
            position += length
            invalid |= (length | (pixel_count - position)) >> 63
            edges[u(count)] = position
            count += 1
        if invalid or (count > first and position != pixel_count):
            return edges, bounds, mask
        bounds[mask + 1] = count - ((count - first) & 1)
    return edges, bounds, -1 if cursor == end else mask_count - 1


@kernel
def paint_masks(
    edges: np.ndarray,
    bounds: np.ndarray,
    order: np.ndarray,
    pixel_count: int,
    instance_count: int,
    max_overlap: float,
    min_area: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Paint the masks in `order` onto unlabeled pixels. Mask k has label k + 1; the rest is 0.

    The first `instance_count` masks are dropped if their occluded fraction exceeds `max_overlap`,
    and the others if their visible area is below `min_area`. Returns the starts and labels of the
    runs, and the number of pixels that several instance masks cover.
    """
    # Split the image into cells at every edge. A bitset ranks the edges without sorting.
    bitset = np.zeros((pixel_count >> 6) + 1, np.int64)
    bitset[0] = 1
    bitset[pixel_count >> 6] |= 1 << (pixel_count & 63)
    for index in range(bounds[-1]):
        edge = edges[u(index)]
        bitset[u(edge >> 6)] |= 1 << (edge & 63)
    word_ranks = np.empty(len(bitset), np.int32)
    cut_count = 0
    for word in range(len(bitset)):
        word_ranks[word] = cut_count
        cut_count += count_bits(bitset[word])
    starts = np.empty(cut_count, np.int64)
    starts[0], starts[-1] = 0, pixel_count
    cells = np.empty(bounds[-1], np.int32)
    for index in range(bounds[-1]):
        edge = edges[u(index)]
        cell = word_ranks[u(edge >> 6)] + count_bits(
            bitset[u(edge >> 6)] & ((1 << (edge & 63)) - 1)
        )
        cells[u(index)] = cell
        starts[u(cell)] = edge

    labels = np.zeros(cut_count - 1, np.int64)  # -1 in the cells of a dropped mask
    is_counted = np.zeros(cut_count - 1, np.bool_)
    contested = dropped_count = 0
    for mask in order:
        is_instance = mask < instance_count
        area = occluded = 0
        for index in range(bounds[mask], bounds[mask + 1], 2):
            area += edges[u(index + 1)] - edges[u(index)]
            cell, end = np.int64(cells[u(index)]), cells[u(index + 1)]
            while cell < end:
                label = labels[u(cell)]
                if label == 0:
                    labels[u(cell)] = mask + 1
                else:
                    length = starts[u(cell + 1)] - starts[u(cell)]
                    if label < 0:
                        labels[u(cell)] = mask + 1
                    else:
                        occluded += length
                    if is_instance and not is_counted[u(cell)]:
                        is_counted[u(cell)] = True
                        contested += length
                cell += 1
        if (
            (occluded > 0 and occluded / area > max_overlap)
            if is_instance
            else area - occluded < min_area
        ):
            dropped_count += 1
            for index in range(bounds[mask], bounds[mask + 1], 2):
                for cell in range(cells[u(index)], cells[u(index + 1)]):
                    if labels[u(cell)] == mask + 1:
                        labels[u(cell)] = -1
    if dropped_count:
        for cell in range(len(labels)):
            labels[cell] = max(labels[cell], 0)
    return starts, labels, contested


@kernel
def paint_rle_images(
    text: bytes, orders: np.ndarray, images: np.ndarray, max_overlap: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Decode and paint consecutive images, stopping before the first malformed one.

    A row of `images` is (bytes in `text`, entries in `orders`, mask count, pixel count).
    Returns the starts, values and bounds of a `RunGroup`, and each image's contested pixel count.
    """
    capacity = len(text) + 2 * len(images)  # an edge takes at least one character
    starts, values = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    ends, contested = np.zeros(len(images) + 1, np.int64), np.zeros(len(images), np.int64)
    cursor = order_start = image = np.int64(0)
    while image < len(images):
        byte_count, order_count, mask_count, pixel_count = images[image]
        edges, bounds, invalid_mask = decode_rle(
            text[cursor : cursor + byte_count], mask_count, pixel_count
        )
        if invalid_mask >= 0:
            break
        order = orders[order_start : order_start + order_count]
        run_starts, labels, contested[image] = paint_masks(
            edges, bounds, order, pixel_count, mask_count, max_overlap, np.int64(0)
        )
        first = ends[image]
        for run in range(len(labels)):
            starts[u(first + run)], values[u(first + run)] = run_starts[run], labels[run]
        starts[first + len(labels)] = pixel_count
        ends[image + 1] = first + len(run_starts)
        cursor, order_start, image = cursor + byte_count, order_start + order_count, image + 1
    return starts, values, ends[: image + 1], contested[:image]
