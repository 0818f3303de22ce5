"""Encoding runs for COCO files: bounding boxes, PNG scanlines and compressed RLE."""

import numpy as np

from .jit import kernel


@kernel
def compute_bounding_boxes(
    starts: np.ndarray, labels: np.ndarray, count: int, width: int
) -> np.ndarray:
    """Return (x, y, width, height) of `count` segments, from row-major runs of their indices."""
    boxes = np.zeros((count, 4), np.int64)
    for run in range(len(labels)):
        top, left = divmod(starts[run], width)
        bottom, right = divmod(starts[run + 1] - 1, width)
        if bottom > top:
            left, right = 0, width - 1
        box = boxes[labels[run]]
        if box[3] == 0:
            box[0], box[1] = left, top
        box[0], box[2], box[3] = min(box[0], left), max(box[2], right + 1), bottom + 1
    for box in boxes:
        box[2] -= box[0]
        box[3] -= box[1]
    return boxes


@kernel
def encode_sub_scanlines(
    starts: np.ndarray, values: np.ndarray, height: int, width: int
) -> np.ndarray:
    """Return RGB scanlines with PNG's Sub filter: the color delta at run starts, otherwise 0."""
    scanlines = np.zeros((height, 1 + 3 * width), np.uint8)
    run = 0
    for y in range(height):
        scanlines[y, 0] = 1
        x = left = 0
        while x < width:
            for channel in range(3):
                delta = (values[run] >> 8 * channel) - (left >> 8 * channel)
                scanlines[y, 1 + 3 * x + channel] = delta & 0xFF
            left, x = values[run], starts[run + 1] - y * width
            run += x <= width
    return scanlines


@kernel
def encode_rles(starts: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return each segment's newline-terminated compressed RLE, from column-major index runs."""
    next_runs = np.empty(len(labels), np.int64)  # the same segment's next run, or -1
    first_runs = np.full(count, -1, np.int64)
    for run in range(len(labels) - 1, -1, -1):
        next_runs[run], first_runs[labels[run]] = first_runs[labels[run]], run
    text = np.empty(7 * (2 * len(labels) + count) + count, np.uint8)
    cursor = 0
    for run in first_runs:
        position = run_count = previous = second_previous = 0
        while position < starts[-1]:
            if run_count % 2 == 0:
                end = starts[-1] if run < 0 else starts[run]
            else:
                while next_runs[run] == run + 1:
                    run += 1
                end, run = starts[run + 1], next_runs[run]
            delta = end - position - (second_previous if run_count > 2 else 0)
            second_previous, previous, position = previous, end - position, end
            run_count += 1
            has_more = True
            while has_more:
                code, delta = delta & 31, delta >> 5
                has_more = delta != -(code >> 4)
                text[cursor] = 48 + code + 32 * has_more
                cursor += 1
        text[cursor] = 10
        cursor += 1
    return text[:cursor]
