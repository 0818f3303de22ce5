"""Reading of one label map's viewport, at no more than the displayed resolution."""

import itertools
import math
from dataclasses import replace

import numpy as np

from pantk.core.encodings import BACKGROUND
from pantk.core.keys import find_indices
from pantk.core.maps import LabelMaps
from pantk.core.runs import VOID, Runs
from pantk.core.source import ArraySource, RunSource, Window, make_full_window
from pantk.engine.tiles import choose_tile_shape
from pantk.errors import InputError, format_shape
from pantk.measure.spacing import Spacing

from .viewport import Viewport

LOADED_PIXELS = 1 << 25


class MapReader:
    """Reads one label map as indices into `segment_ids`, offset by `index_offset`.

    Background stays BACKGROUND, and any other id not in `segment_ids` becomes VOID. `zero` is the
    meaning of 0 during scoring, where a protocol may have read void as background or vice versa.
    """

    def __init__(
        self,
        maps: LabelMaps,
        image_index: int,
        segment_ids: np.ndarray,
        index_offset: int = 0,
        zero: str = "",
    ) -> None:
        maps = maps.select(np.array([image_index]))
        self.maps = replace(maps, source=maps.source.with_exact_shapes())
        self.listed, self.first = segment_ids, index_offset
        self._unlabeled_values = np.array([BACKGROUND, VOID])
        if {zero, maps.encoding.describe_zero()} == {"void", "background"}:
            self._unlabeled_values[:] = VOID if zero == "void" else BACKGROUND
        self.shape = tuple(self.maps.source.shapes[0].tolist())
        self._runs = None
        # These formats can only be decoded in full. Their runs take little memory.
        if isinstance(self.maps.source, RunSource) or 0 in self.shape:
            self._runs = self.maps.source.read_runs(0)
            self.shape = tuple(self._runs.shape)

    @property
    def spacing(self) -> tuple[float, ...] | None:
        spacing = Spacing.from_maps(self.maps)
        return tuple(spacing.steps[0].tolist()) if spacing.priority[0] else None

    def load(self) -> None:
        """Cache a map of at most MAX_CACHED_PIXELS, to avoid rereading its file for each slice."""
        source = self.maps.source
        in_memory = isinstance(source, ArraySource) and isinstance(source.arrays[0], np.ndarray)
        if math.prod(self.shape) <= LOADED_PIXELS and not in_memory:
            pixels = np.asarray(source.read(0))
            self.maps = replace(self.maps, source=ArraySource([pixels], len(self.shape)))

    def read_window(self, window: Window) -> Runs:
        return self._to_segment_indices(self._read_runs(window))

    def read_plane(self, viewport: Viewport) -> Runs:
        """Read the pixels of `viewport` as row-major runs."""
        if self.shape != viewport.full_shape:
            raise InputError(
                f"The truth has shape {format_shape(viewport.full_shape)} but the prediction has "
                f"shape {format_shape(self.shape)}, so these are not the labels that were scored."
            )
        if viewport.is_whole:
            return self.read_window(None).to_row_major()._replace(shape=viewport.shape)
        grid = [np.array(coords) for coords in viewport.ranges]
        values = self._read_grid(grid) if self._runs is None else _sample_runs(self._runs, grid)
        return self._to_segment_indices(
            Runs.from_array(np.ascontiguousarray(values.reshape(viewport.shape)))
        )

    def _read_runs(self, window: Window) -> Runs:
        if window is not None and window != make_full_window(self.shape):
            return self.maps.source.read_runs(0, window)
        return self._runs or self.maps.source.read_runs(0)

    def _to_segment_indices(self, runs: Runs) -> Runs:
        ids = self.maps.get_decoder().decode_ids(0, runs.values)
        indices = find_indices(self.listed, ids)
        fill_values = np.where(ids == BACKGROUND, *self._unlabeled_values)
        return runs._replace(values=np.where(indices < 0, fill_values, indices + self.first))

    def _read_grid(self, grid: list[np.ndarray]) -> np.ndarray:
        chunk = self.maps.source.get_chunk_shape(0)
        spans = [int(coords[-1] - coords[0]) + 1 for coords in grid]
        tile = self.shape
        if chunk is not None:  # tiles are aligned to the stored chunks, so each is read once
            aligned_shape = choose_tile_shape(spans, chunk)
            tile = tuple(
                n if t >= s else t for n, t, s in zip(self.shape, aligned_shape, spans, strict=True)
            )
        index_groups = [
            np.split(np.arange(len(coords)), np.flatnonzero(np.diff(coords // side)) + 1)
            for coords, side in zip(grid, tile, strict=True)
        ]
        values = np.empty([len(coords) for coords in grid], np.int64)
        for tile_indices in itertools.product(*index_groups):
            tile_grid = [
                coords[indices] for coords, indices in zip(grid, tile_indices, strict=True)
            ]
            runs = self._read_runs(tuple(slice(int(c[0]), int(c[-1]) + 1) for c in tile_grid))
            target = tuple(slice(indices[0], indices[-1] + 1) for indices in tile_indices)
            values[target] = _sample_runs(runs, [c - c[0] for c in tile_grid])
        return values


def _sample_runs(runs: Runs, grid: list[np.ndarray]) -> np.ndarray:
    """Return the values at the `grid` coordinates. Runs are expanded only for a full grid."""
    if tuple(map(len, grid)) == tuple(runs.shape):
        return runs.to_array()
    offsets = np.ravel_multi_index(
        np.ix_(*grid), runs.shape, order="F" if runs.column_major else "C"
    )
    return runs.values[runs.starts.astype(np.int64).searchsorted(offsets, side="right") - 1]
