"""Counting pairs of labels in a growing hash table, and greedy one-to-one matching."""

import numpy as np
from numpy import uint64 as u

from .jit import inlined, kernel

MIX_A, MIX_B = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F


@inlined
def _hash_pair(a: int, b: int, shift: int) -> int:
    mixed = u(a) * u(MIX_A) + u(b) * u(MIX_B)
    return np.int64(((mixed ^ (mixed >> u(32))) * u(0xD6E8FEB86659FD93)) >> u(shift))  # type: ignore[return-value]


@kernel
def factorize_pairs(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each (a, b) row's code, numbered by first appearance, and each code's first row."""
    codes = np.empty(len(a), np.int64)
    first_rows = np.empty(len(a), np.int64)
    index = count = 0
    bits = 9 if len(a) < 1 << 10 else 13 if len(a) < 1 << 16 else 19
    while index < len(a):
        mask = (1 << bits) - 1
        slots = np.zeros(mask + 1, np.uint32)  # a pair's first row, plus one
        for code in range(count):
            row = first_rows[code]
            slot = _hash_pair(a[row], b[row], 64 - bits)
            while slots[u(slot)]:
                slot = (slot + 1) & mask
            slots[u(slot)] = row + 1
        while index < len(a) and 2 * count <= mask:
            a_value, b_value = a[u(index)], b[u(index)]
            slot = _hash_pair(a_value, b_value, 64 - bits)
            while True:
                row = np.int64(slots[u(slot)]) - 1
                if row < 0:
                    slots[u(slot)] = index + 1
                    first_rows[u(count)] = index
                    codes[u(index)] = count
                    count += 1
                    break
                if a[u(row)] == a_value and b[u(row)] == b_value:
                    codes[u(index)] = codes[u(row)]
                    break
                slot = (slot + 1) & mask
            index += 1
        bits += 2
    return codes, first_rows[:count]


@kernel
def join_runs(
    a_starts: np.ndarray, a_values: np.ndarray, b_starts: np.ndarray, b_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split two run lists of equal size at each other's starts: (starts, a values, b values)."""
    capacity = len(a_values) + len(b_values)
    starts = np.empty(capacity + 1, np.int64)
    a = np.empty(capacity, np.int64)
    b = np.empty(capacity, np.int64)
    i = j = count = position = 0
    end = min(a_starts[-1], b_starts[-1])
    while position < end:
        starts[u(count)] = position
        a[u(count)] = a_values[u(i)]
        b[u(count)] = b_values[u(j)]
        a_end, b_end = a_starts[u(i + 1)], b_starts[u(j + 1)]
        position = min(a_end, b_end)
        i += a_end <= b_end
        j += b_end <= a_end
        count += 1
    starts[count] = end
    return starts[: count + 1], a[:count], b[:count]


@kernel
def count_overlaps(
    a_starts: np.ndarray,
    a_values: np.ndarray,
    a_bounds: np.ndarray,
    b_starts: np.ndarray,
    b_values: np.ndarray,
    b_bounds: np.ndarray,
    images: np.ndarray,
) -> np.ndarray:
    """Return a row of (image, a value, b value, pixel count) per overlap of two run groups."""
    capacity = 1
    for tile in range(len(images)):
        run_count = a_bounds[tile + 1] - a_bounds[tile] + b_bounds[tile + 1] - b_bounds[tile]
        capacity = run_count if run_count > capacity else capacity
    a = np.empty(capacity, np.int64)
    b = np.empty(capacity, np.int64)
    areas = np.empty(capacity, np.int64)
    table = np.empty((0, 4), np.int64)
    row_count = 0
    # A small cache sums the pairs that recur on consecutive lines. Only evictions are factorized.
    bits = 4 if capacity < 1 << 8 else 9 if capacity < 1 << 16 else 13
    cache = np.zeros((1 << bits, 4), np.int64)
    for tile in range(len(images)):
        i, j = a_bounds[tile], b_bounds[tile]
        is_skewed = b_bounds[tile + 1] - j > 16 * (a_bounds[tile + 1] - i)
        end = min(a_starts[a_bounds[tile + 1] - 1], b_starts[b_bounds[tile + 1] - 1])
        count = position = 0
        while position < end:
            a_value, b_value = a_values[u(i)], b_values[u(j)]
            slot = (u(a_value) * u(MIX_A) + u(b_value) * u(MIX_B)) >> u(64 - bits)
            if (cache[slot, 0] ^ a_value) | (cache[slot, 1] ^ b_value):
                a[u(count)], b[u(count)] = cache[slot, 0], cache[slot, 1]
                areas[u(count)] = cache[slot, 2]
                count += cache[slot, 2] > 0
                cache[slot, 0], cache[slot, 1], cache[slot, 2] = a_value, b_value, 0
            a_end, b_end = a_starts[u(i + 1)], b_starts[u(j + 1)]
            if is_skewed and b_end < a_end:  # a predictable branch is faster than arithmetic
                cache[slot, 2] += b_end - position
                position = b_end
                j += 1
                continue
            cache[slot, 2] += min(a_end, b_end) - position
            position = min(a_end, b_end)
            i += a_end <= b_end
            j += b_end <= a_end
        for entry in range(len(cache)):
            a[u(count)], b[u(count)] = cache[entry, 0], cache[entry, 1]
            areas[u(count)] = cache[entry, 2]
            count += cache[entry, 2] > 0
            cache[entry, 2] = 0

        codes, first_rows = factorize_pairs(a[:count], b[:count])
        if row_count + len(first_rows) > len(table):
            old_table, table = table, np.zeros((2 * row_count + len(first_rows), 4), np.int64)
            for row in range(row_count):
                for column in range(4):
                    table[row, column] = old_table[row, column]
        for index in range(count):
            target = u(row_count + codes[index])
            table[target, 0], table[target, 1], table[target, 2] = images[tile], a[index], b[index]
            table[target, 3] += areas[index]
        row_count += len(first_rows)
    return table[:row_count]


@kernel
def match_greedily(a: np.ndarray, b: np.ndarray, a_count: int, b_count: int) -> np.ndarray:
    """Flag each pair (a[i], b[i]) that shares no member with an earlier flagged pair."""
    a_used = np.zeros(a_count, np.bool_)
    b_used = np.zeros(b_count, np.bool_)
    is_matched = np.zeros(len(a), np.bool_)
    for pair in range(len(a)):
        if not (a_used[a[pair]] or b_used[b[pair]]):
            a_used[a[pair]] = b_used[b[pair]] = is_matched[pair] = True
    return is_matched
