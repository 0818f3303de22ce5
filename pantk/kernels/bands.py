"""Segment interiors for Boundary PQ: each segment without its boundary band.

Spans are rows of (start, exclusive stop, value) in flat pixel indices, in ascending order.
"""

import numpy as np

from .jit import kernel


@kernel
def intersect_spans(a: np.ndarray, b: np.ndarray, shift: int, same_value: bool) -> np.ndarray:
    """Intersect `a` with `b` offset by `shift`. With `same_value`, the values must be equal too."""
    spans = np.empty((len(a) + len(b), 3), np.int64)
    i = j = count = 0
    while i < len(a) and j < len(b):
        a_end, b_end = a[i, 1], b[j, 1] + shift
        start, end = max(a[i, 0], b[j, 0] + shift), min(a_end, b_end)
        spans[count, 0], spans[count, 1], spans[count, 2] = start, end, a[i, 2]
        count += (start < end) & ((a[i, 2] == b[j, 2]) | (not same_value))
        i += a_end <= b_end
        j += b_end <= a_end
    return spans[:count]


@kernel
def find_interior_spans(
    starts: np.ndarray, values: np.ndarray, width: int, radius: int
) -> np.ndarray:
    """Return the spans of the pixels whose neighborhood is inside the image and has one value.

    The neighborhood is a square of side 2 × `radius` + 1.
    """
    spans = np.empty((len(values) + starts[-1] // width, 3), np.int64)
    count = start = 0
    row_end = width
    for run in range(len(values)):
        if run + 1 < len(values) and values[run + 1] == values[run]:
            continue
        while start < starts[run + 1]:
            end = min(starts[run + 1], row_end)
            spans[count, 0], spans[count, 1] = start + radius, end - radius
            spans[count, 2] = values[run]
            count += end - start > 2 * radius
            row_end += width * (end == row_end)
            start = end
    spans = spans[:count]
    # Each pass doubles the height of the vertical erosion. A larger radius leaves fewer spans.
    eroded_rows = 1
    while eroded_rows < 2 * radius + 1:
        step = min(eroded_rows, 2 * radius + 1 - eroded_rows)
        spans = intersect_spans(spans, spans, step * width, np.bool_(True))
        eroded_rows += step
    for span in range(len(spans)):
        spans[span, 0] -= radius * width
        spans[span, 1] -= radius * width
    return spans


@kernel
def _count_covered_pixels(spans: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(starts), np.int64)
    span = run = 0
    while span < len(spans) and run < len(starts):
        span_end, run_end = spans[span, 1], stops[run]
        counts[run] += max(0, min(span_end, run_end) - max(spans[span, 0], starts[run]))
        span += span_end <= run_end
        run += run_end <= span_end
    return counts


@kernel
def count_band_pixels(
    a: np.ndarray, b: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count each run's pixels outside the spans `a`, outside `b`, and outside both.

    `starts` and `stops` must be in ascending order.
    """
    intersection = intersect_spans(a, b, np.int64(0), np.bool_(False))
    in_a, in_b = _count_covered_pixels(a, starts, stops), _count_covered_pixels(b, starts, stops)
    in_both = _count_covered_pixels(intersection, starts, stops)
    for run in range(len(starts)):
        run_length = stops[run] - starts[run]
        in_both[run] += run_length - in_a[run] - in_b[run]
        in_a[run], in_b[run] = run_length - in_a[run], run_length - in_b[run]
    return in_a, in_b, in_both
