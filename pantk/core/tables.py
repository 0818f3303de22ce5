"""The output of the pixel pass. Every score and explanation is computed from these tables."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .categories import Categories
from .findings import Finding
from .keys import compute_offsets, take_with_default, to_image_ids
from .segments import Columns, SegmentTable

UNLISTED = -3
"""Truth pixels whose id the table does not list: neither a segment nor void."""
ORIGIN = "origin"
"""An image column for images with automatic ids: a random number identifying their evaluation."""


@dataclass(frozen=True)
class MeasuredSegments(SegmentTable):
    area: np.ndarray
    conflict: np.ndarray
    """Whether the id was listed with several categories."""


@dataclass(frozen=True)
class OverlapTable(Columns):
    """The pixel count of each overlapping pair of a truth and a predicted segment."""

    truth: np.ndarray
    """A row of the truth's segments, or VOID, BACKGROUND or UNLISTED."""
    pred: np.ndarray
    """A row of the predicted segments, or VOID or BACKGROUND."""
    pixels: np.ndarray


@dataclass(frozen=True)
class MeasurementColumns:
    """One measurement's output: columns with a value for each row of the overlap table."""

    settings: dict[str, Any]
    columns: dict[str, np.ndarray]

    def take(self, rows: np.ndarray) -> MeasurementColumns:
        return MeasurementColumns(self.settings, {k: v[rows] for k, v in self.columns.items()})


@dataclass(frozen=True)
class OverlapTables:
    image_ids: np.ndarray
    categories: Categories
    truth: MeasuredSegments
    pred: MeasuredSegments
    pairs: OverlapTable
    coords: dict[str, np.ndarray] = field(default_factory=dict)
    image_columns: dict[str, np.ndarray] = field(default_factory=dict)
    """Per-image counts, such as contested pixels, and the values that identify duplicate images
    in a join. A missing column means 0."""
    metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For "truth" and "pred": `encoding`, `zero` (what 0 meant), `merge_rule`."""
    measurements: dict[str, MeasurementColumns] = field(default_factory=dict)
    """Keyed by measurement name."""
    findings: tuple[Finding, ...] = ()
    """The findings that cannot be derived from the tables."""

    def __post_init__(self) -> None:
        if self.metadata.get("truth", {}).get("automatic_ids") and ORIGIN not in self.image_columns:
            origin = np.full(len(self), int.from_bytes(os.urandom(8)) >> 1, np.int64)
            object.__setattr__(self, "image_columns", self.image_columns | {ORIGIN: origin})

    def __len__(self) -> int:
        return len(self.image_ids)

    def get_image_column(self, name: str) -> np.ndarray:
        return self.image_columns.get(name, np.zeros(len(self), np.int64))

    def select_images(self, image_indices: np.ndarray) -> OverlapTables:
        """Return the tables of `image_indices`, which must be distinct."""
        pairs = self.pairs.select_images(image_indices)
        remapped_rows = {}
        for side in ("truth", "pred"):
            segments, rows = getattr(self, side), getattr(pairs, side)
            selected_rows = segments.find_image_rows(image_indices)[0]
            new_rows = np.empty(len(segments), np.int64)
            new_rows[selected_rows] = np.arange(len(selected_rows))
            remapped_rows[side] = np.where(rows < 0, rows, take_with_default(new_rows, rows, 0))
        return replace(
            self,
            image_ids=self.image_ids[image_indices],
            truth=self.truth.select_images(image_indices),
            pred=self.pred.select_images(image_indices),
            pairs=replace(pairs, **remapped_rows),
            measurements={
                name: measurement.take(self.pairs.find_image_rows(image_indices)[0])
                for name, measurement in self.measurements.items()
            },
            coords={name: values[image_indices] for name, values in self.coords.items()},
            image_columns={
                name: values[image_indices] for name, values in self.image_columns.items()
            },
        )


def join_tables(parts: Sequence[OverlapTables]) -> OverlapTables:
    """Concatenate the images of `parts`, with the categories and metadata of the first."""
    first_images = compute_offsets([len(part) for part in parts])[:-1]
    pairs = stack_columns([part.pairs for part in parts], first_images)
    shifted_rows = {}
    for side in ("truth", "pred"):
        first_rows = compute_offsets([len(getattr(part, side)) for part in parts])[:-1]
        shift = np.repeat(first_rows, [len(part.pairs) for part in parts])
        rows = getattr(pairs, side)
        shifted_rows[side] = np.where(rows < 0, rows, rows + shift)
    column_names = {name for part in parts for name in part.image_columns}
    return replace(
        parts[0],
        image_ids=to_image_ids(np.concatenate([part.image_ids for part in parts])),
        truth=stack_columns([part.truth for part in parts], first_images),
        pred=stack_columns([part.pred for part in parts], first_images),
        pairs=replace(pairs, **shifted_rows),
        coords=concat_coords([(part.coords, len(part)) for part in parts]),
        image_columns={
            name: np.concatenate([part.get_image_column(name) for part in parts])
            for name in column_names
        },
        measurements=_concat_measurements(parts),
        findings=tuple(dict.fromkeys(finding for part in parts for finding in part.findings)),
    )


def concat_coords(parts: Sequence[tuple[Mapping[str, np.ndarray], int]]) -> dict[str, np.ndarray]:
    """Concatenate (per-image coordinates, image count) pairs, filling with NaN, NaT or None."""
    kinds = {name: values.dtype.kind for coords, _ in parts for name, values in coords.items()}
    fill_values: dict[str, Any] = dict.fromkeys("iuf", np.nan)
    fill_values |= {"M": np.datetime64("NaT", "s"), "m": np.timedelta64("NaT", "s")}
    return {
        name: np.concatenate(
            [
                coords[name] if name in coords else np.full(count, fill_values.get(kind))
                for coords, count in parts
            ]
        )
        for name, kind in kinds.items()
    }


def _concat_measurements(parts: Sequence[OverlapTables]) -> dict[str, MeasurementColumns]:
    """Every part must have the same measurements, with the same settings."""
    return {
        name: MeasurementColumns(
            first.settings,
            {
                column: np.concatenate([part.measurements[name].columns[column] for part in parts])
                for column in first.columns
            },
        )
        for name, first in parts[0].measurements.items()
    }


def stack_columns[Table: Columns](tables: Sequence[Table], first_images: np.ndarray) -> Table:
    columns = {
        name: np.concatenate([getattr(table, name) for table in tables]) for name in vars(tables[0])
    }
    columns["image"] += np.repeat(first_images, [len(table) for table in tables])
    return type(tables[0])(**columns)
