"""Bounding boxes and centroids of segments, in any number of dimensions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantk.core.findings import SIDES, raise_for_errors
from pantk.core.keys import combine_by, factorize_pairs
from pantk.core.maps import LabelMaps
from pantk.core.tables import OverlapTables
from pantk.engine.reduce import Execution
from pantk.kernels.spans import compute_run_extents
from pantk.validation.labels import report_unreadable_images

from .counting import count_pixels
from .measurement import Tile

_REDUCERS: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum, "sum": np.add}
ON_BORDER = "on_border"


@dataclass(frozen=True)
class Boxes:
    name = "boxes"

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    def get_column_reducers(self, dims: tuple[str, ...]) -> dict[str, np.ufunc]:
        by_axis = {
            f"{dim}_{statistic}": reducer
            for dim in dims
            for statistic, reducer in _REDUCERS.items()
        }
        return by_axis | {ON_BORDER: np.maximum}

    def get_halo_width(self, image_shape: Sequence[int]) -> int:
        return 0

    def measure(self, tile: Tile) -> list[np.ndarray]:
        shape, columns = tile.truth.shape, []
        for axis, (length, offset) in enumerate(zip(shape, tile.origin, strict=True)):
            stride = math.prod(shape[:axis] if tile.truth.column_major else shape[axis + 1 :])
            columns += list(
                compute_run_extents(*tile.overlap_runs[:2], stride, int(length), int(offset))
            )
        on_border = np.zeros(len(columns[0]), bool)
        for low, high, length in zip(columns[::3], columns[1::3], tile.image_shape, strict=True):
            if length > 1:  # a single slice does not put every object on the border
                on_border |= (low == 0) | (high == length - 1)
        return [*columns, on_border.astype(np.int64)]

    def get_reducer(self, column: str) -> np.ufunc:
        return np.maximum if column == ON_BORDER else _REDUCERS[column.rpartition("_")[2]]

    def compute_segment_columns(self, tables: OverlapTables) -> dict[str, np.ndarray]:
        """Return the minimum, maximum and centroid on each axis; NaN for empty segments."""
        truth, pred = (getattr(tables.pairs, side) for side in SIDES)
        pair_indices = np.concatenate([np.flatnonzero(truth >= 0), np.flatnonzero(pred >= 0)])
        segment_indices = np.concatenate([truth[truth >= 0], pred[pred >= 0] + len(tables.truth)])
        area = np.concatenate([tables.truth.area, tables.pred.area])
        codes, first_indices = factorize_pairs(segment_indices, segment_indices)
        columns = {}
        for name, values in tables.measurements[self.name].columns.items():
            column = np.full(len(area), np.nan)
            column[segment_indices[first_indices]] = combine_by(
                codes, first_indices, values[pair_indices], self.get_reducer(name)
            )
            if name.endswith("_sum"):
                name, column = name.removesuffix("sum") + "centre", column / np.maximum(area, 1)
            columns[name] = column > 0 if name == ON_BORDER else column
        return columns


def find_boxes(maps: LabelMaps) -> Mapping[str, np.ndarray]:
    """Read one image and return each segment's `id`, `<dim>_min` and `<dim>_max`."""
    counts = count_pixels([maps], Execution(), [Boxes()])
    raise_for_errors(report_unreadable_images(maps.image_ids, counts.errors))
    ids = maps.get_decoder().decode_ids(0, counts.columns["truth"])
    codes, first_indices = factorize_pairs(ids, ids)
    return {"id": ids[first_indices]} | {
        name: combine_by(codes, first_indices, counts.columns[name], reducer)
        for name, reducer in Boxes().get_column_reducers(maps.dims).items()
    }
