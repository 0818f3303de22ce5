"""Conversion between segment tables and padded (image, slot) arrays."""

from typing import Any

import numpy as np

from pantk.core.keys import compute_offsets, concat_ranges
from pantk.core.segments import SegmentTable
from pantk.core.source import PixelSource, Window

from .lazy import build_lazy_array, find_unedited_source
from .schema import NO_SEGMENT, SEGMENT_COLUMNS

EAGER_SLOTS = 1 << 21
"""A padded table with more cells than this, most of them empty, stays lazy."""


class ColumnSource(PixelSource):
    """One column of a flat table, as a one-dimensional map per image."""

    def __init__(self, values: np.ndarray, counts: np.ndarray) -> None:
        self.values, self.offsets = values, compute_offsets(counts)
        self.shapes, self.dtype = counts[:, None], values.dtype

    def select(self, image_indices: np.ndarray) -> ColumnSource:
        counts = self.shapes[image_indices, 0]
        return ColumnSource(self.values[concat_ranges(self.offsets[image_indices], counts)], counts)

    def read(self, image_index: int, window: Window = None) -> np.ndarray:
        return self.values[self.offsets[image_index] : self.offsets[image_index + 1]][window or ...]


def _downcast_integers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "bf":
        return values
    max_magnitude = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return values.astype(np.int32) if max_magnitude < 2**31 else values


def get_fill_value(column: np.ndarray) -> Any:
    return {"b": 0, "f": np.nan}.get(column.dtype.kind, NO_SEGMENT)


def pad_column(column: np.ndarray, counts: np.ndarray) -> np.ndarray:
    is_used = np.arange(counts.max(initial=0)) < counts[:, None]
    array = np.full(is_used.shape, get_fill_value(column), column.dtype)
    array[is_used] = column
    return array


def get_stored_columns(table: SegmentTable) -> dict[str, np.ndarray]:
    """Return the columns by Dataset variable name, omitting area and score if they are unset."""
    columns = {
        name: _downcast_integers(getattr(table, column)) for column, name in SEGMENT_COLUMNS.items()
    }
    if (table.stated_area < 0).all():
        del columns[SEGMENT_COLUMNS["stated_area"]]
    if np.isnan(table.score).all():
        del columns[SEGMENT_COLUMNS["score"]]
    return columns


def to_slots(table: SegmentTable, image_count: int) -> dict[str, Any]:
    counts = np.bincount(table.image, minlength=image_count)
    is_lazy = image_count * counts.max(initial=0) > max(EAGER_SLOTS, 4 * len(table))
    return {
        name: build_lazy_array(
            ColumnSource(column, counts), [int(counts.max())], column.dtype, get_fill_value(column)
        )
        if is_lazy
        else pad_column(column, counts)
        for name, column in get_stored_columns(table).items()
    }


def from_slots(arrays: dict[str, Any]) -> SegmentTable:
    """Read padded `arrays`, keyed by Dataset variable name. xarray joins may have inserted NaN."""
    sources: dict[str, Any] = {name: find_unedited_source(array) for name, array in arrays.items()}
    id_name = SEGMENT_COLUMNS["id"]
    if all(
        source is not None and np.array_equal(source.shapes, sources[id_name].shapes)
        for source in (sources[id_name], *sources.values())
    ):
        flat_columns = {name: source.values for name, source in sources.items()}
        return build_segment_table(
            np.repeat(np.arange(len(arrays[id_name])), sources[id_name].shapes[:, 0]), flat_columns
        )
    is_used = np.asarray(arrays[id_name]) >= 0
    image_indices = np.repeat(np.arange(len(is_used)), is_used.sum(axis=1))
    return build_segment_table(
        image_indices, {name: np.asarray(array)[is_used] for name, array in arrays.items()}
    )


def build_segment_table(
    image_indices: np.ndarray, flat_columns: dict[str, np.ndarray]
) -> SegmentTable:
    columns = {
        column: flat_columns[name].astype(float)
        if column == "score"
        else fill_missing_values(flat_columns[name], NO_SEGMENT)
        for column, name in SEGMENT_COLUMNS.items()
        if name in flat_columns
    }
    if "iscrowd" in columns:
        columns["iscrowd"] = columns["iscrowd"] > 0
    return SegmentTable.from_columns(image_indices, **columns)


def fill_missing_values(values: np.ndarray, fill_value: int) -> np.ndarray:
    """Cast `values` to int64, replacing the NaN that xarray joins insert with `fill_value`."""
    return np.where(values != values, fill_value, values).astype(np.int64)
