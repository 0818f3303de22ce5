"""Counts, tile by tile, the pixels of each (truth value, predicted value) pair."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pantk.core.findings import SIDES, Side
from pantk.core.keys import combine_by, factorize_pairs
from pantk.core.maps import LabelDecoder, LabelMaps
from pantk.core.runs import RunGroup, Runs, match_memory_order
from pantk.core.source import TileReader, read_run_group
from pantk.engine.reduce import Execution, reduce_batches
from pantk.engine.tiles import Batch, plan_batches, with_halos
from pantk.errors import InputError
from pantk.kernels.pairs import count_overlaps
from pantk.validation.labels import describe_size_mismatch

from .measurement import Measurement, Tile

KEYS = ("image", "truth", "pred")
type Reducers = Mapping[str, np.ufunc]
"""The reducer of each non-key column."""
PIXELS: Reducers = {"pixels": np.add}
_MAX_UNREDUCED_RUNS = 256
"""A tile with at most this many overlap runs is reduced with its batch, to save Python overhead."""


@dataclass(frozen=True)
class PixelCounts:
    columns: dict[str, np.ndarray]
    """The `KEY_COLUMNS`, the `pixels` count and any measured columns."""
    contested: list[tuple[int, int, int]]
    """(side, image, pixels), for the images that have contested pixels."""
    errors: dict[int, tuple[Side | None, InputError]]
    """Read errors by image index."""


@dataclass(frozen=True)
class _BatchMeasurer:
    """Applies the measurements to the tiles of one batch, whose windows include the halos."""

    measurements: Sequence[Measurement]
    reducers: Reducers
    decoders: Sequence[LabelDecoder]
    shapes: np.ndarray
    core_batch: Batch

    def __call__(self, batch: Batch, tile_index: int, truth: Runs, pred: Runs) -> list[np.ndarray]:
        """Return a tile's columns, except `image`. A pair of values may have several rows."""
        window, core = batch.windows[tile_index], self.core_batch.windows[tile_index]
        shape = truth.shape if window is None else tuple(self.shapes[tile_index].tolist())
        image = int(batch.images[tile_index])
        tile = Tile(truth, pred, image, shape, window, core, self.decoders, tile_index)
        overlap_runs = tile.overlap_runs
        columns = [overlap_runs.stops - overlap_runs.starts]
        columns += [
            column for measurement in self.measurements for column in measurement.measure(tile)
        ]
        if len(overlap_runs.truth) <= _MAX_UNREDUCED_RUNS:
            return [overlap_runs.truth, overlap_runs.pred, *columns]
        codes, first_indices = factorize_pairs(overlap_runs.truth, overlap_runs.pred)
        combined = map(
            partial(combine_by, codes, first_indices), columns, self.reducers.values(), strict=True
        )
        return [overlap_runs.truth[first_indices], overlap_runs.pred[first_indices], *combined]


def get_reducers(measurements: Sequence[Measurement], dims: tuple[str, ...]) -> Reducers:
    return {
        **PIXELS,
        **{
            name: reducer
            for measurement in measurements
            for name, reducer in measurement.get_column_reducers(dims).items()
        },
    }


def count_pixels(
    sides: Sequence[LabelMaps], execution: Execution, measurements: Sequence[Measurement] = ()
) -> PixelCounts:
    """Count the overlaps of two sides with corresponding images, or of one side with itself."""
    sources = [side.source for side in sides]
    reducers = get_reducers(measurements, sides[0].dims)
    batches = plan_batches(sources)
    is_tiled = sum(len(batch.images) for batch in batches) > len(sides[0])
    combine = partial(combine_counts, reducers if is_tiled else None)
    measurers: list[_BatchMeasurer | None] = [None] * len(batches)
    for batch_index, batch in enumerate(batches if measurements else ()):
        shapes = np.maximum(sources[0].shapes[batch.images], sources[-1].shapes[batch.images])
        decoders = [side.get_decoder(batch.images) for side in sides]
        measurers[batch_index] = _BatchMeasurer(measurements, reducers, decoders, shapes, batch)
        batches[batch_index] = with_halos(
            batch, shapes, [measurement.get_halo_width for measurement in measurements]
        )
    jobs = [
        partial(count_batch, batch, measurer, reducers if is_tiled else None)
        for batch, measurer in zip(batches, measurers, strict=True)
    ]
    return reduce_batches(sources, batches, jobs, combine, execution, "Scoring")


def count_batch(
    batch: Batch, measurer: _BatchMeasurer | None, reducers: Reducers | None, *readers: TileReader
) -> PixelCounts:
    names = (*KEYS, *(PIXELS if measurer is None else measurer.reducers))
    images = np.asarray(batch.images, np.int64)
    tables: list = []
    contested: list[tuple[int, int, int]] = []
    errors: dict[int, tuple[Side | None, InputError]] = {}
    for first_tile, groups in _iter_aligned_groups(readers, images, errors):
        group_images = images[first_tile : first_tile + len(groups[0].shapes)]
        for side, group in enumerate(groups):
            if any(group.contested):
                contested_counts = zip(group_images.tolist(), group.contested, strict=True)
                contested += [(side, image, pixels) for image, pixels in contested_counts if pixels]
        truth, pred = groups[0], groups[-1]
        has_same_layout = truth.shapes == pred.shapes and truth.column_major == pred.column_major
        if measurer is None and has_same_layout:
            tables.append(count_overlaps(*truth[:3], *pred[:3], group_images).T)
            continue
        for tile, shapes in enumerate(zip(truth.shapes, pred.shapes, strict=True)):
            image = group_images[tile : tile + 1]
            try:
                if shapes[0] != shapes[1]:
                    raise InputError(describe_size_mismatch(*shapes))
                runs = match_memory_order(truth.get_runs(tile), pred.get_runs(tile))
                if measurer is None:
                    truth_group, pred_group = map(RunGroup.from_runs, runs)
                    tables.append(count_overlaps(*truth_group[:3], *pred_group[:3], image).T)
                elif math.prod(shapes[0]):
                    columns = measurer(batch, first_tile + tile, *runs)
                    tables.append([image.repeat(len(columns[0])), *columns])
            except InputError as error:
                errors[int(image[0])] = (None, error)
    values = map(np.concatenate, zip(*tables or [np.empty((len(names), 0), np.int64)], strict=True))
    counts = PixelCounts(dict(zip(names, values, strict=True)), contested, errors)
    if measurer is not None:
        return combine_counts(measurer.reducers, counts)
    return combine_counts(reducers, counts) if reducers and len(images) > 1 else counts


def _iter_aligned_groups(
    readers: Sequence[TileReader],
    images: np.ndarray,
    errors: dict[int, tuple[Side | None, InputError]],
) -> Iterator[tuple[int, list[RunGroup]]]:
    """Yield (first tile, each side's group of the same tiles). Record read errors in `errors`."""
    # For each reader: (first tile, stop tile, group).
    current_groups: list[tuple[int, int, Any]] = [(0, 0, None)] * len(readers)
    tile = 0
    while tile < len(images):
        try:
            for side, reader in enumerate(readers):
                if current_groups[side][1] <= tile:
                    group = read_run_group(reader, tile)
                    current_groups[side] = tile, tile + len(group.shapes), group
        except InputError as error:
            errors[int(images[tile])] = (SIDES[side] if len(readers) == 2 else None, error)
            tile += 1
            continue
        stop = min(current_groups[0][1], current_groups[-1][1])
        yield (
            tile,
            [
                group.slice_tiles(tile - first_tile, stop - first_tile)
                for first_tile, _, group in current_groups
            ],
        )
        tile = stop


def combine_counts(reducers: Reducers | None, *parts: PixelCounts) -> PixelCounts:
    """Concatenate `parts`. With `reducers`, also reduce rows that have equal keys."""
    if reducers is None and len(parts) == 1:
        return parts[0]
    columns = {
        name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns
    }
    if reducers is not None:
        codes = factorize_pairs(columns["image"], columns["truth"])[0]
        codes, first_indices = factorize_pairs(codes, columns["pred"])
        columns = {name: columns[name][first_indices] for name in KEYS} | {
            name: combine_by(codes, first_indices, columns[name], reducer)
            for name, reducer in reducers.items()
        }
    return PixelCounts(
        columns,
        [entry for part in parts for entry in part.contested],
        {image: error for part in parts for image, error in part.errors.items()},
    )
