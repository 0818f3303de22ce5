"""Label maps in a dask array, such as edited ones.

Its blocks become part of the evaluation's graph, so shared steps are computed once. Each block is
run-length encoded immediately, so little memory is held until the other input's blocks are ready.

The labels of a padded array may have been shifted without their coordinates. A PADDING value inside
an image indicates that, but `where` and outer joins overwrite the value. The shift is then
detectable only from the labels in the padding region.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pantk.core.pixel_coords import PixelCoords, Positions, as_index, count_below, shift_positions
from pantk.core.runs import PADDING, Runs, fill_masked, get_signed_dtype
from pantk.core.source import (
    PixelSource,
    TileReader,
    Window,
    get_array_chunk_shape,
    get_array_locations,
    get_common_label_dtype,
    get_window_shape,
    make_full_window,
)
from pantk.errors import InputError

from .graphs import is_masked_or_moved_only, use_reachable_scheduler
from .tiles import Batch


class BlockSource(PixelSource):
    """`array[array_indices]` without its padding. `array` is a dask or NumPy array."""

    def __init__(self, array: Any, array_indices: np.ndarray, coords: PixelCoords) -> None:
        self.array = array
        self.rows = array_indices
        self.coords = coords
        self.shapes = coords.shapes
        self.dtype = get_common_label_dtype({array.dtype})

    @classmethod
    def from_unpadded(cls, array: Any) -> BlockSource:
        count, *shape = array.shape
        sizes = np.tile(np.array(shape, np.int64), (count, 1))
        return cls(array, np.arange(count), PixelCoords.from_shapes(sizes))

    @property
    def is_lazy(self) -> bool:
        return not isinstance(self.array, np.ndarray)

    def select(self, image_indices: np.ndarray) -> BlockSource:
        return BlockSource(self.array, self.rows[image_indices], self.coords.select(image_indices))

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...]:
        return get_array_chunk_shape(self.array)[1:]

    def get_array_indices(self, image_index: int, window: Window) -> list[Positions]:
        """Return the array indices of the window's pixels along each axis."""
        per_axis = zip(
            self.coords.get_array_indices(image_index),
            window or make_full_window(self.shapes[image_index]),
            strict=True,
        )
        return [positions[axis_slice] for positions, axis_slice in per_axis]

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        positions = self.get_array_indices(image_index, window)
        return np.asarray(
            fill_masked(_take_positions(self.array[self.rows[image_index]], positions))
        )

    def create_tile_reader(
        self, image_indices: np.ndarray, windows: Sequence[Window]
    ) -> TileReader:
        return _ArrayTileReader(list(map(self.read, image_indices.tolist(), windows, strict=True)))

    def get_locations(self) -> Sequence[str]:
        return get_array_locations(self.array)

    def mark_shifted_images(self) -> BlockSource:
        """Return a source in which each image with labels shifted into its padding is PADDING."""
        is_shifted = find_shifted_images(self.array, self.rows, self.coords)
        if not is_shifted.any():
            return self
        flags = is_shifted.reshape(-1, *[1] * (self.array.ndim - 1))
        marked = np.where(flags, PADDING, self.array.astype(get_signed_dtype(self.array.dtype)))
        return BlockSource(marked, self.rows, self.coords)


def _take_positions(pixels: Any, positions: Sequence[Positions]) -> Any:
    for axis, axis_positions in enumerate(positions):
        pixels = pixels[(slice(None),) * axis + (as_index(axis_positions),)]
    return pixels


def _encode_unpadded(pixels: np.ndarray) -> Runs:
    runs = Runs.from_array(pixels)
    if (runs.values == PADDING).any():
        raise InputError(
            f"The image contains the padding value {PADDING}, or its padding contains labels, so "
            "the labels were moved without their coordinates. Pass roll_coords=True to roll, flip "
            "with isel, and do not renumber the coordinates. After a shift, use "
            "data.where((data.labels >= 0) & (data.y < data.height) & (data.x < data.width), -1). "
            "To mark void, use -1."
        )
    return runs


@dataclass(frozen=True)
class _ArrayTileReader:
    pixels: list[np.ndarray]

    def read_runs(self, tile: int) -> Runs:
        return _encode_unpadded(self.pixels[tile])


def _encode_block(
    regions: list[tuple[int, list[Positions]]], block: np.ndarray
) -> list[Runs | InputError]:
    encoded_regions: list[Runs | InputError] = []
    for image, positions in regions:
        try:
            encoded_regions.append(
                _encode_unpadded(_take_positions(np.asarray(fill_masked(block[image])), positions))
            )
        except InputError as error:
            encoded_regions.append(error)
    return encoded_regions


@dataclass(frozen=True)
class BlockTileReader:
    """Assembles a task's tiles from `regions`: (block index, region index, tile slices)."""

    dtype: np.dtype
    shapes: list[tuple[int, ...]]
    regions: list[list[tuple[int, int, tuple[slice, ...]]]]
    encoded_blocks: Sequence[list[Runs | InputError]] = ()

    def read_runs(self, tile: int) -> Runs:
        decoded = []
        for block, region, target in self.regions[tile]:
            runs = self.encoded_blocks[block][region]
            if isinstance(runs, InputError):
                raise runs
            decoded.append((runs, target))
        if len(decoded) == 1:
            return decoded[0][0]
        canvas = np.empty(self.shapes[tile], self.dtype)
        for runs, target in decoded:
            canvas[target] = runs.to_array(self.dtype)
        return Runs.from_array(canvas)

    def bind_inputs(self, *encoded_blocks: list[Runs | InputError]) -> BlockTileReader:
        return BlockTileReader(self.dtype, self.shapes, self.regions, encoded_blocks)


def build_block_tasks(
    source: BlockSource, batches: Sequence[Batch], name: str
) -> tuple[dict, list]:
    """Return the graph that encodes the non-padding blocks, and each batch's tile reader task."""
    from dask.task_spec import Task, TaskRef

    array = source.array
    edges = [np.cumsum((0, *chunks)) for chunks in array.chunks]
    image_blocks = np.searchsorted(edges[0], source.rows, side="right") - 1
    regions: dict[tuple[int, ...], list[tuple[int, list[Positions]]]] = defaultdict(list)
    tasks = []
    for batch in batches:
        dependencies: dict[tuple[int, ...], int] = {}
        reader = BlockTileReader(get_signed_dtype(source.dtype), [], [])
        for image_index, window in zip(batch.images.tolist(), batch.windows, strict=True):
            image_block = int(image_blocks[image_index])
            local_image = int(source.rows[image_index] - edges[0][image_block])
            per_axis = map(
                _split_axis, source.get_array_indices(image_index, window), edges[1:], strict=True
            )
            tile_regions = []
            for combination in itertools.product(*per_axis):
                blocks, local_positions, target = zip(*combination, strict=True)
                block = (image_block, *blocks)
                tile_regions.append(
                    (dependencies.setdefault(block, len(dependencies)), len(regions[block]), target)
                )
                regions[block].append((local_image, list(local_positions)))
            reader.shapes.append(
                get_window_shape(window or make_full_window(source.shapes[image_index]))
            )
            reader.regions.append(tile_regions)
        tasks.append(
            Task(None, reader.bind_inputs, *(TaskRef((name, *block)) for block in dependencies))
        )

    keys = [(array.name, *block) for block in regions]
    graph = dict(array.__dask_optimize__(array.__dask_graph__(), keys)) if keys else {}
    for (block, block_regions), key in zip(regions.items(), keys, strict=True):
        graph[name, *block] = Task(
            (name, *block), partial(_encode_block, block_regions), TaskRef(key)
        )
    return graph, tasks


def _split_axis(positions: Positions, edges: np.ndarray) -> list[tuple[int, Positions, slice]]:
    """Split `positions` by block: (block index, positions in the block, slice of `positions`)."""
    if not len(positions):
        return []
    first, last = (np.searchsorted(edges, [positions[0], positions[-1]], side="right") - 1).tolist()
    stops = [count_below(positions, edge) for edge in edges[first : last + 2].tolist()]
    return [
        (block, shift_positions(positions[start:stop], -int(edges[block])), slice(start, stop))
        for block, (start, stop) in enumerate(itertools.pairwise(stops), first)
        if stop > start
    ]


type Box = tuple[slice, ...]
"""A slice of the image axis, then a slice of each spatial axis."""


def find_shifted_images(array: Any, array_indices: np.ndarray, coords: PixelCoords) -> np.ndarray:
    """Flag each image whose padding has several labels, or a nonzero one if a line is all void.

    Only the images at `array_indices` are read. `coords` has one entry for each of them.
    """
    is_shifted = np.zeros(len(array), bool)
    padded = np.flatnonzero((coords.shapes != array.shape[1:]).any(axis=1))
    if not len(padded) or is_masked_or_moved_only(array):
        return is_shifted
    # Per axis and image: which lines across the axis have non-padding pixels, and which a label.
    valid_lines = [np.zeros((len(array), length), bool) for length in array.shape[1:]]
    labeled_lines = [np.zeros_like(lines) for lines in valid_lines]
    padding_labels: list[set] = [set() for _ in is_shifted]
    for image_index in padded.tolist():
        for lines, positions in zip(
            valid_lines, coords.get_array_indices(image_index), strict=True
        ):
            lines[array_indices[image_index], as_index(positions)] = True
    for (images, *slices), (block_lines, labels) in _summarize_blocks(
        array, array_indices[padded], valid_lines
    ):
        for lines, axis_slice, has_label in zip(labeled_lines, slices, block_lines, strict=True):
            lines[images, axis_slice] |= has_label
        for array_index, extremes in enumerate(labels, images.start):
            padding_labels[array_index] |= extremes
    has_void_line = np.any(
        [(a & ~b).any(axis=1) for a, b in zip(valid_lines, labeled_lines, strict=True)], axis=0
    )
    for array_index in array_indices[padded].tolist():
        is_shifted[array_index] = len(padding_labels[array_index]) > 1 or (
            has_void_line[array_index] and max(padding_labels[array_index], default=0) > 0
        )
    return is_shifted


def _summarize_blocks(
    array: Any, array_indices: np.ndarray, valid_lines: list[np.ndarray]
) -> Iterator[tuple[Box, Any]]:
    if isinstance(array, np.ndarray):
        for array_index in array_indices.tolist():
            box = (slice(array_index, array_index + 1), *[slice(None)] * len(valid_lines))
            yield box, _summarize_block(array[box], [lines[box[0]] for lines in valid_lines])
        return
    from dask.base import compute
    from dask.delayed import delayed

    edges = (itertools.pairwise(np.cumsum((0, *chunks)).tolist()) for chunks in array.chunks)
    boxes = itertools.product(*([slice(*ends) for ends in axis] for axis in edges))
    selected_boxes, tasks = [], []
    for block, box in zip(array.to_delayed().flat, boxes, strict=True):
        block_lines = [
            lines[box[0], axis_slice]
            for lines, axis_slice in zip(valid_lines, box[1:], strict=True)
        ]
        # Skip blocks that are padding along several axes: next to a huge image, they are numerous.
        if valid_lines[0][box[0]].any() and sum(not lines.any() for lines in block_lines) <= 1:
            selected_boxes.append(box)
            tasks.append(delayed(_summarize_block)(block, block_lines))
    with use_reachable_scheduler():
        summaries = compute(*tasks)
    yield from zip(selected_boxes, summaries, strict=True)


def _summarize_block(block: np.ndarray, valid_lines: list[np.ndarray]) -> tuple[list, list[set]]:
    """Return which lines of `block` have a label, and each image's min and max padding label."""
    spatial_axes, has_label = range(1, block.ndim), block >= 0
    labeled_lines = [
        has_label.any(tuple(other for other in spatial_axes if other != axis))
        for axis in spatial_axes
    ]
    extremes: list[set] = [set() for _ in block]
    for axis, labeled_padding in enumerate(
        a & ~b for a, b in zip(labeled_lines, valid_lines, strict=True)
    ):
        for image in np.flatnonzero(labeled_padding.any(axis=1)):
            values = block[image].compress(labeled_padding[image], axis)
            values = values[values >= 0]
            extremes[image] |= {values.min(), values.max()}
    return labeled_lines, extremes
