"""Splitting images into tiles, and grouping the tiles into tasks."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pantk.core.source import PixelSource, Window, get_window_shape

TILE_PIXELS = 1 << 21
"""An image with more pixels is read in tiles, if its sources support that."""
MAX_TILE_PIXELS = 1 << 25
BATCH_PIXELS = 1 << 25
MIN_BATCH_PIXELS = 1 << 21
IMAGE_OVERHEAD = 1 << 14
"""The fixed cost of processing an image, in pixel equivalents."""
UNKNOWN_PIXELS = 1 << 19


class Batch(NamedTuple):
    """One task's tiles: an image index and a window for each."""

    images: np.ndarray
    windows: Sequence[Window]


def plan_batches(sources: Sequence[PixelSource], *, split: bool = True) -> list[Batch]:
    """Return batches that cover all images of `sources`, whose shapes must agree."""
    shapes = np.maximum(sources[0].shapes, sources[-1].shapes)
    pixel_counts = shapes.prod(axis=1)
    image_indices = np.arange(len(shapes))
    windows: list[Window] = [None] * len(shapes)
    costs = np.where(pixel_counts == 0, UNKNOWN_PIXELS, pixel_counts)
    if split and pixel_counts.max(initial=0) > TILE_PIXELS:
        tiles = [
            _plan_windows(
                shapes[image].tolist(), [source.get_chunk_shape(image) for source in sources]
            )
            if size > TILE_PIXELS
            else [None]
            for image, size in enumerate(pixel_counts.tolist())
        ]
        image_indices = np.repeat(image_indices, [len(image_windows) for image_windows in tiles])
        windows = list(itertools.chain.from_iterable(tiles))
        costs = costs[image_indices]
        for tile, window in enumerate(windows):
            if window is not None:
                costs[tile] = math.prod(get_window_shape(window))
    cumulative_costs = np.cumsum(costs + IMAGE_OVERHEAD)
    # Enough batches to keep every worker busy, but each far longer than a task's overhead.
    batch_cost = min(max(int(cumulative_costs[-1]) // 32, MIN_BATCH_PIXELS), BATCH_PIXELS)
    if (
        batch_count := -(-int(cumulative_costs[-1]) // batch_cost)
    ) > 1:  # so that threads finish together
        batch_cost = -(-int(cumulative_costs[-1]) // (batch_count + -batch_count % 4))
    bounds = [
        0,
        *(np.flatnonzero(np.diff((cumulative_costs - 1) // batch_cost)) + 1).tolist(),
        len(image_indices),
    ]
    return [
        Batch(image_indices[start:stop], windows[start:stop])
        for start, stop in itertools.pairwise(bounds)
    ]


def with_halos(
    batch: Batch, shapes: np.ndarray, halos: Sequence[Callable[[Sequence[int]], int]]
) -> Batch:
    """Expand each window by the largest of `halos` for its image's shape, clipped to the image."""
    windows = list(batch.windows)
    for tile, window in enumerate(windows):
        if window is not None:
            shape = shapes[tile].tolist()
            width = max(halo(shape) for halo in halos)
            windows[tile] = tuple(
                slice(max(0, axis_slice.start - width), min(length, axis_slice.stop + width))
                for axis_slice, length in zip(window, shape, strict=True)
            )
    return Batch(batch.images, windows)


def _plan_windows(shape: list[int], chunks: list[tuple[int, ...] | None]) -> list[Window]:
    if None in chunks:
        return [None]
    tile = choose_tile_shape(shape, np.max([chunk for chunk in chunks if chunk], axis=0).tolist())
    return [None] if tile == shape else list(split_into_windows(shape, tile))


def choose_tile_shape(
    shape: Sequence[int], chunk: Sequence[int], target_pixels: int | None = None
) -> list[int]:
    """Grow `chunk` in multiples, last axis first, to about `target_pixels` or TILE_PIXELS."""
    target_pixels = target_pixels or TILE_PIXELS
    tile = [
        max(1, min(chunk_length, length)) for chunk_length, length in zip(chunk, shape, strict=True)
    ]
    while math.prod(tile) > max(MAX_TILE_PIXELS, target_pixels):
        longest_axis = tile.index(max(tile))
        tile[longest_axis] = -(-tile[longest_axis] // 2)
    for axis in reversed(range(len(tile))):
        tile[axis] = max(1, min(shape[axis], tile[axis] * max(1, target_pixels // math.prod(tile))))
    return tile


def split_into_windows(shape: Sequence[int], tile: Sequence[int]) -> list[tuple[slice, ...]]:
    axis_slices = [
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(shape, tile, strict=True)
    ]
    return list(itertools.product(*axis_slices))


def iter_intersecting_chunks(
    window: Sequence[slice], chunk: Sequence[int]
) -> list[tuple[tuple, ...]]:
    """Return (grid index, slices of the chunk, slices of the window) per intersecting chunk."""
    axes = []
    for axis_slice, step in zip(window, chunk, strict=True):
        intersections = []
        for index in range(axis_slice.start // step, -(-axis_slice.stop // step)):
            start = max(axis_slice.start, index * step)
            stop = min(axis_slice.stop, (index + 1) * step)
            chunk_slice = slice(start - index * step, stop - index * step)
            intersections.append(
                (index, chunk_slice, slice(start - axis_slice.start, stop - axis_slice.start))
            )
        axes.append(intersections)
    return [tuple(zip(*combination, strict=True)) for combination in itertools.product(*axes)]
