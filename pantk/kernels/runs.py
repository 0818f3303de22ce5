"""Run-length encoding, decoding and transposition."""

import numpy as np
from numpy import uint64 as u

from .jit import kernel
from .simd import count_bits, count_trailing_zeros, flag_changed_pixels, prefetch

_BLOCK_WORDS = 256
"""A word covers 64 pixels. A block's values are gathered while it is still in the CPU cache."""
_PREFETCH_BYTES = 4096


@kernel
def find_runs(pixels: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the run starts and values of unsigned `pixels`. `data` is their uint8 view."""
    size, word_count = pixels.itemsize, (len(pixels) - 1) >> 6
    starts = np.empty((len(pixels) >> 4) + 160, np.int64)
    values = np.empty(len(starts), pixels.dtype)
    changes, origins = np.empty(_BLOCK_WORDS, np.int64), np.empty(_BLOCK_WORDS, np.int64)
    count = 0
    if len(pixels):
        starts[0], values[0], count = 0, pixels[0], 1
    for block in range(0, word_count, _BLOCK_WORDS):
        changed_words = new_runs = 0
        for word in range(block, min(block + _BLOCK_WORDS, word_count)):
            offset = (word * 64 + 1) * size
            for line in range(size):
                prefetch(data, offset + _PREFETCH_BYTES + 64 * line)
            if size == 4:
                bits = flag_changed_pixels(data, offset, 4)
            elif size == 8:
                bits = flag_changed_pixels(data, offset, 8)
            elif size == 2:
                bits = flag_changed_pixels(data, offset, 2)
            else:
                bits = flag_changed_pixels(data, offset, 1)
            changes[u(changed_words)] = bits
            origins[u(changed_words)] = word * 64 + 1
            changed_words += bits != 0
            new_runs += count_bits(bits)

        if count + new_runs + 72 > len(starts):  # grow to the worst case for the remaining pixels
            old_arrays, capacity = (starts, values), count + len(pixels) - block * 64 + 72
            starts, values = np.empty(capacity, np.int64), np.empty(capacity, pixels.dtype)
            for run in range(count):
                starts[run], values[run] = old_arrays[0][run], old_arrays[1][run]
        first = count
        for word in range(changed_words):
            bits = changes[word]
            slot = count
            count += count_bits(bits)
            while bits:
                for lane in range(4):
                    starts[u(slot + lane)] = origins[word] + count_trailing_zeros(bits)
                    bits &= bits - 1
                slot += 4
        for run in range(first, count):
            values[u(run)] = pixels[u(starts[u(run)])]
    for pixel in range(max(word_count, 0) * 64 + 1, len(pixels)):
        starts[count], values[count] = pixel, pixels[pixel]
        count += pixels[pixel] != pixels[pixel - 1]
    starts[count] = len(pixels)
    return starts[: count + 1], values[:count]


@kernel
def fill_runs(starts: np.ndarray, values: np.ndarray, pixels: np.ndarray) -> None:
    for run in range(len(values)):
        value = values[run]
        for pixel in range(u(starts[run]), u(starts[run + 1])):
            pixels[pixel] = value


@kernel
def transpose_runs(
    starts: np.ndarray, values: np.ndarray, line_count: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Convert the runs of a `line_count` × `length` image to those of its transpose.

    A new run starts wherever a line differs from the line before it.
    """
    end = line_count * length
    cursors = np.zeros(length + 1, np.int64)
    new_starts = new_values = cursors
    for is_writing in (False, True):
        position = run = previous_run = line = 0
        while position < end:
            offset = line * length
            stop = min(starts[u(run + 1)], offset + length)
            if line:
                stop = min(stop, starts[u(previous_run + 1)] + length)
            if line == 0 or values[u(run)] != values[u(previous_run)]:
                for column in range(position - offset, stop - offset):
                    slot = cursors[u(column)]
                    cursors[u(column)] = slot + 1
                    if is_writing:
                        new_starts[u(slot)] = column * line_count + line
                        new_values[u(slot)] = values[u(run)]
            position = stop
            run += starts[u(run + 1)] == stop
            previous_run += starts[u(previous_run + 1)] + length == stop
            line += stop == offset + length
        if not is_writing:
            total = 0
            for column in range(length):
                cursors[column], total = total, total + cursors[column]
            new_starts = np.empty(total + 1, np.int64)
            new_values = np.empty(total, np.int64)
            new_starts[total] = end
    return new_starts, new_values
