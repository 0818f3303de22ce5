"""Connected components of a tile, and label maps with a distinct value for each component."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from pantk.core.keys import combine_by
from pantk.core.maps import LabelDecoder
from pantk.core.runs import Runs
from pantk.core.source import (
    DerivationStep,
    DerivedSource,
    PixelSource,
    Window,
    get_window_shape,
    make_full_window,
)
from pantk.core.spans import Spans
from pantk.engine.tiles import iter_intersecting_chunks
from pantk.errors import LabelsChangedError
from pantk.kernels.components import group_touching


@lru_cache(256)
def _build_neighbor_lines(shape: tuple[int, ...], connectivity: int) -> np.ndarray:
    """Build the table for `label_adjacent_spans`. A line neighbors itself, for abutting spans."""
    rows, strides = [], np.cumprod(shape[:0:-1], dtype=np.int64)[::-1]
    for steps in itertools.product((-1, 0, 1), repeat=len(shape) - 1):
        moved_axes = np.count_nonzero(steps)
        if steps <= (0,) * len(steps) and moved_axes <= connectivity:
            boundary_faces = sum(
                1 << (2 * axis + (step > 0)) for axis, step in enumerate(steps) if step
            )
            rows.append((np.dot(steps, strides), boundary_faces, moved_axes < connectivity))
    return np.array(rows, np.int64)


def label_spans(
    spans: Spans, faces: np.ndarray, connectivity: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each span's component and each component's first span. `spans` must be sorted."""
    lines = _build_neighbor_lines(tuple(spans.as_stored(spans.shape).tolist()), connectivity)
    last_axis = len(spans.shape) - 1
    return group_touching(spans.starts, spans.stops, spans.values, faces, last_axis, lines)


class TileComponents(NamedTuple):
    """One tile's components, numbered by first pixel in row-major order, whatever the run order."""

    runs: Runs
    """The tile, with segment ids as values. The runs with non-negative values are the spans."""
    spans: Spans
    faces: np.ndarray
    component_of_span: np.ndarray
    """The component index of each span."""
    first_spans: np.ndarray
    """For each component, the span that starts at its first pixel."""

    @classmethod
    def from_runs(cls, runs: Runs, ids: np.ndarray, connectivity: int) -> TileComponents:
        spans, runs = Spans.from_runs(runs._replace(values=ids))
        faces = spans.get_face_flags()
        span_components, first_spans = label_spans(spans, faces, connectivity)
        if runs.column_major:
            start_indices = spans.get_global_starts([0] * len(runs.shape), runs.shape)
            first_spans = np.flatnonzero(
                start_indices
                == combine_by(span_components, first_spans, start_indices, np.minimum)[
                    span_components
                ]
            )
            first_spans = first_spans[np.argsort(start_indices[first_spans])]
            span_components = np.argsort(span_components[first_spans])[span_components]
        return cls(runs, spans, faces, span_components, first_spans)


@dataclass(frozen=True)
class ComponentNumbering:
    """The new value of every component in every tile of one image."""

    decoder: LabelDecoder
    """The image's decoder before the split into components."""
    tile: tuple[int, ...] | None
    """The tile shape, or None if the image was not tiled."""
    offsets: np.ndarray
    """The start index of each tile's components in `values`."""
    values: np.ndarray


class ComponentSource(DerivedSource):
    """Recomputes a tile's components on every read, so it stores only one value per component."""

    dtype = np.dtype(np.int64)

    def __init__(
        self, inner: PixelSource, numberings: Sequence[ComponentNumbering], connectivity: int
    ) -> None:
        self.inputs, self.numberings, self.connectivity = [inner], numberings, connectivity
        self.shapes, self.has_exact_shapes, self.is_painted = (
            inner.shapes,
            inner.has_exact_shapes,
            inner.is_painted,
        )

    def select(self, image_indices: np.ndarray) -> ComponentSource:
        numberings = [self.numberings[image_index] for image_index in image_indices.tolist()]
        return ComponentSource(self.inputs[0].select(image_indices), numberings, self.connectivity)

    def with_exact_shapes(self) -> ComponentSource:
        return ComponentSource(
            self.inputs[0].with_exact_shapes(), self.numberings, self.connectivity
        )

    def get_chunk_shape(self, image_index: int) -> tuple[int, ...] | None:
        return (
            None
            if self.numberings[image_index].tile is None
            else super().get_chunk_shape(image_index)
        )

    def plan_step(self, image_index: int, window: Window) -> DerivationStep:
        numbering, shape = self.numberings[image_index], self.shapes[image_index].tolist()
        if numbering.tile is None:
            renumber = partial(
                _renumber_runs, numbering.decoder, self.connectivity, numbering.values
            )
            return None, renumber if window is None else partial(
                _renumber_and_crop, renumber, window
            )
        window = window or make_full_window(shape)
        input_window, tiles = _align_to_tiles(window, numbering.tile, shape), []
        grid_shape = [
            -(-length // side) for length, side in zip(shape, numbering.tile, strict=True)
        ]
        for grid_index, _, target in iter_intersecting_chunks(input_window, numbering.tile):
            tile = np.ravel_multi_index(grid_index, grid_shape)
            values = numbering.values[numbering.offsets[tile] : numbering.offsets[tile + 1]]
            tiles.append(
                (target, partial(_renumber_runs, numbering.decoder, self.connectivity, values))
            )
        renumber = tiles[0][1] if len(tiles) == 1 else partial(_renumber_tiles, tiles)
        if input_window == window:
            return input_window, renumber
        crop = tuple(
            slice(side.start - outer.start, side.stop - outer.start)
            for side, outer in zip(window, input_window, strict=True)
        )
        return input_window, partial(_renumber_and_crop, renumber, crop)

    def read_runs(self, image_index: int, window: Window = None) -> Runs:
        """Read one tile at a time, because a slice through a volume intersects many tiles."""
        tile = self.numberings[image_index].tile
        if tile is None:
            return super().read_runs(image_index, window)
        window = window or make_full_window(self.shapes[image_index])
        pixels = np.empty(get_window_shape(window), np.int64)
        for _, _, target in iter_intersecting_chunks(window, tile):
            tile_window = tuple(
                slice(outer.start + side.start, outer.start + side.stop)
                for side, outer in zip(target, window, strict=True)
            )
            pixels[target] = super().read_runs(image_index, tile_window).to_array()
        return Runs.from_array(pixels)


def _align_to_tiles(
    window: Sequence[slice], tile: Sequence[int], shape: Sequence[int]
) -> tuple[slice, ...]:
    """Return the bounding box of the tiles that intersect `window`."""
    return tuple(
        slice(side.start // step * step, min(-(-side.stop // step) * step, length))
        for side, step, length in zip(window, tile, shape, strict=True)
    )


def _renumber_runs(
    decoder: LabelDecoder, connectivity: int, values: np.ndarray, runs: Runs
) -> Runs:
    ids = decoder.decode_ids(0, runs.values)
    components = TileComponents.from_runs(runs, ids, connectivity)
    if len(components.first_spans) != len(values):
        raise LabelsChangedError
    new_values = components.runs.values
    in_spans = new_values >= 0
    if (
        decoder.segments is not None
    ):  # with a segment table, keep the raw void and background values
        new_values[~in_spans] = runs.values[(ids < 0) & (np.diff(runs.starts) > 0)]
    new_values[in_spans] = values[components.component_of_span]
    return components.runs


def _renumber_tiles(tiles: Sequence[tuple[tuple[slice, ...], partial]], runs: Runs) -> Runs:
    pixels = runs.to_array()
    for target, renumber in tiles:
        pixels[target] = renumber(Runs.from_array(pixels[target])).to_array()
    return Runs.from_array(pixels)


def _renumber_and_crop(renumber: partial, window: tuple[slice, ...], runs: Runs) -> Runs:
    return Runs.from_array(renumber(runs).to_array()[window])._replace(contested=runs.contested)
