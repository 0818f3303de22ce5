"""Decoding a PNG's inflated scanlines directly to runs, without a pixel array.

A run can start only at a nonzero filtered pixel, one pixel later, or where a run of the row above
starts. Between those positions, every filter except Average repeats the value on the left.
"""

import numpy as np
from numpy import uint64 as u

from .jit import inlined, kernel
from .simd import (
    count_bits,
    count_trailing_zeros,
    flag_changed_pixels,
    flag_nonzero_pixels,
    load_uint32,
    predict_paeth,
    select_branchless,
)

NONE, SUB, UP, AVERAGE, PAETH = range(5)
MARGIN = 320  # readable bytes needed on both sides of the scanlines, for whole-vector loads
BAD_FILTER, BUFFER_FULL = -1, -2


@inlined
def _add_bytes(a: int, b: int) -> int:
    return ((a & 0x7F7F7F7F) + (b & 0x7F7F7F7F)) ^ ((a ^ b) & 0x80808080)


@inlined
def _find_active_pixels(data: np.ndarray, start: int, size: int, filter_type: int) -> int:
    if filter_type == NONE:
        if size == 3:
            return flag_changed_pixels(data, start, 3)
        if size == 1:
            return flag_changed_pixels(data, start, 1)
        return (
            flag_changed_pixels(data, start, 2)
            if size == 2
            else flag_changed_pixels(data, start, 4)
        )
    if size == 3:
        return flag_nonzero_pixels(data, start, 3)
    if size == 1:
        return flag_nonzero_pixels(data, start, 1)
    return flag_nonzero_pixels(data, start, 2) if size == 2 else flag_nonzero_pixels(data, start, 4)


@inlined
def _unfilter_sparse_row(
    filter_type: int, state: tuple, candidate_count: int, offset: int, count: int
) -> int:
    """Unfilter one row only at the candidate run starts, and append its runs."""
    data, row_start, size, candidate_bits, word_origins, above, edges, starts, values = state
    pixel_mask = (1 << (8 * size)) - 1
    word = left = up = 0
    bits = candidate_bits[0]
    for _ in range(candidate_count):
        next_bits = candidate_bits[u(word + 1)]
        x = word_origins[u(word)] + count_trailing_zeros(bits)
        bits &= bits - 1
        word += bits == 0
        bits = select_branchless(bits == 0, next_bits, bits)
        up_left, previous = up, left
        up ^= above[u(x)]
        if filter_type == UP:
            predicted = up
        elif filter_type == PAETH:
            predicted = predict_paeth(left, up, up_left)
        elif filter_type == SUB:
            predicted = left
        elif filter_type == AVERAGE:
            predicted = (left & up) + (((left ^ up) & 0xFEFEFEFE) >> 1)
        else:
            predicted = 0
        left = _add_bytes(predicted, load_uint32(data, row_start + x * size)) & pixel_mask
        starts[u(count)] = offset + x
        values[u(count)] = left
        above[u(x)] = left ^ previous
        changed = np.int64(left != previous)
        edges[u(x >> 6)] |= changed << (x & 63)
        count += changed | (x == 0)
    return count


@kernel
def _unfilter_dense_row(
    filter_type: int, data: np.ndarray, row_start: int, size: int, above: np.ndarray,
    edges: np.ndarray, starts: np.ndarray, values: np.ndarray, offset: int, count: int,
) -> int:  # fmt: skip
    """Unfilter every pixel of a None, Sub or Up row in which most pixels start a run."""
    pixel_mask = (1 << (8 * size)) - 1
    left = up = 0
    for x in range(len(above)):
        previous, filtered = left, load_uint32(data, row_start + x * size)
        up ^= above[x]
        predicted = left if filter_type == SUB else up if filter_type == UP else 0
        left = _add_bytes(predicted, filtered) & pixel_mask
        starts[u(count)], values[u(count)], above[x] = offset + x, left, left ^ previous
        count += (left != previous) | (x == 0)
    for word in range(len(edges)):
        edges[word] = -1  # a superset of the run starts; the next row is probably dense too
    return count


@kernel
def decode_scanlines(
    data: np.ndarray,
    height: int,
    width: int,
    size: int,
    starts: np.ndarray,
    values: np.ndarray,
    count: int,
) -> int:
    """Append the runs of the scanlines at `data[MARGIN:]` after the first `count` starts.

    Returns the new count, BAD_FILTER or BUFFER_FULL. A pixel has `size` bytes, 1 to 4, and its
    value is their little-endian integer.
    """
    word_count = (width + 63) >> 6
    valid_bits = np.empty(word_count, np.int64)
    for word in range(word_count):
        valid_bits[word] = -1 if width - word * 64 >= 64 else (1 << (width & 63)) - 1
    # The run starts of the row above: as a bitset, and as the XOR of the values on both sides.
    edges = np.zeros(word_count, np.int64)
    above = np.zeros(width, np.int64)
    candidate_bits = np.zeros(word_count + 1, np.int64)
    word_origins = np.zeros(word_count + 1, np.int64)
    previous_count = count
    for y in range(height):
        if count + width + 1 >= len(starts):
            return BUFFER_FULL
        row_start = MARGIN + y * (width * size + 1) + 1
        filter_type = np.int64(data[u(row_start - 1)])
        if filter_type > PAETH:
            return BAD_FILTER

        carry = 1
        up_mask = -np.int64(filter_type == UP)
        average_mask = -np.int64(filter_type == AVERAGE)
        active_count = candidate_count = 0
        for word in range(word_count):
            active = _find_active_pixels(data, row_start + word * 64 * size, size, filter_type)
            bits = active | ((active << 1) & up_mask) | carry | edges[u(word)] | average_mask
            bits &= valid_bits[u(word)]
            edges[u(word)] = 0
            carry = (active >> 63) & up_mask & 1
            candidate_bits[u(active_count)] = bits
            word_origins[u(active_count)] = word * 64
            active_count += bits != 0
            candidate_count += count_bits(bits)

        row_state = (
            data,
            row_start,
            size,
            candidate_bits,
            word_origins,
            above,
            edges,
            starts,
            values,
        )
        was_dense, previous_count = 2 * (count - previous_count) > width, count
        # The two common filters each get a specialized loop, without the other filters' branches.
        if filter_type <= UP and was_dense:
            count = _unfilter_dense_row(
                filter_type, data, row_start, size, above, edges, starts, values, y * width, count
            )
        elif filter_type == UP:
            count = _unfilter_sparse_row(UP, row_state, candidate_count, y * width, count)
        elif filter_type == PAETH:
            count = _unfilter_sparse_row(PAETH, row_state, candidate_count, y * width, count)
        else:
            count = _unfilter_sparse_row(filter_type, row_state, candidate_count, y * width, count)
    starts[count], values[count] = height * width, values[count - 1]
    return count + 1
