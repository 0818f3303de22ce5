"""Spans: runs that stay within one line of an array, whose `shape` has its fastest axis last."""

import numpy as np
from numpy import uint64 as u

from .jit import inlined, kernel


@kernel
def split_at_lines(
    starts: np.ndarray, values: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Split the runs with non-negative values at line ends, so that each is a span."""
    capacity = len(values) + starts[-1] // width
    new_starts, new_values = np.empty(capacity + 1, np.int64), np.empty(capacity, np.int64)
    count = line_end = 0
    for run in range(len(values)):
        start, stop = starts[run], starts[run + 1]
        while start < stop:
            new_starts[u(count)], new_values[u(count)] = start, values[run]
            count += 1
            if values[run] < 0:
                break
            if start >= line_end:
                line_end = (start // width + 1) * width
            start = line_end
    new_starts[count] = starts[-1]
    return new_starts[: count + 1], new_values[:count]


@kernel
def compute_face_flags(starts: np.ndarray, stops: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Return each span's flags: bit 2a if it touches the low end of axis a, 2a + 1 the high end."""
    faces = np.empty(len(starts), np.int64)
    last_axis, width = len(shape) - 1, shape[-1]
    line_start, line_flags = -width, 0
    for span in range(len(starts)):
        if not 0 <= starts[span] - line_start < width:
            line = starts[span] // width
            line_start, line_flags = line * width, 0
            for axis in range(last_axis - 1, -1, -1):
                line, coordinate = divmod(line, shape[axis])
                line_flags |= ((coordinate == 0) + 2 * (coordinate == shape[axis] - 1)) << 2 * axis
        end_flags = (starts[span] == line_start) + 2 * (stops[span] == line_start + width)
        faces[span] = line_flags | end_flags << 2 * last_axis
    return faces


@kernel
def with_strides(positions: np.ndarray, shape: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """Convert flat `positions` in an array of `shape` to offsets in an array with `strides`."""
    offsets = np.empty(len(positions), np.int64)
    for index in range(len(positions)):
        quotient, offset = u(positions[index]), u(0)
        for axis in range(len(shape) - 1, 0, -1):
            quotient, coordinate = divmod(quotient, u(shape[axis]))
            offset += coordinate * u(strides[axis])
        offsets[index] = offset + quotient * u(strides[0])
    return offsets


@inlined
def _sum_coordinates(position: int, stride: int, length: int) -> int:
    """Sum the axis coordinate over the flat indices below `position`."""
    steps, remainder = divmod(position, stride)
    cycles, coordinate = divmod(steps, length)
    return (
        stride * (cycles * (length * (length - 1) // 2) + coordinate * (coordinate - 1) // 2)
        + remainder * coordinate
    )


@kernel
def compute_run_extents(
    starts: np.ndarray, stops: np.ndarray, stride: int, length: int, origin: int
) -> np.ndarray:
    """Return three rows: each run's minimum coordinate, maximum coordinate and coordinate sum.

    The axis has `length` pixels, `stride` flat indices apart, and its first coordinate is `origin`.
    """
    extents = np.empty((3, len(starts)), np.int64)
    for run in range(len(starts)):
        start, size = starts[run], stops[run] - starts[run]
        steps, remainder = divmod(start, stride)
        low = high = steps % length
        if remainder + size <= stride:
            total = low * size
        elif stride == 1 and low + size <= length:
            high = low + size - 1
            total = (low + high) * size // 2
        else:
            high = low + (remainder + size - 1) // stride
            if high >= length:  # the run wraps around, so it includes both ends of the axis
                low, high = 0, length - 1
            total = _sum_coordinates(start + size, stride, length) - _sum_coordinates(
                start, stride, length
            )
        extents[0, run] = low + origin
        extents[1, run] = high + origin
        extents[2, run] = total + origin * size
    return extents
