"""Flat tables with one row per segment, sorted by image."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .keys import compute_offsets, concat_ranges, factorize_pairs


@dataclass(frozen=True)
class Columns:
    """Arrays of equal length. `image` has each row's image index, in ascending order."""

    image: np.ndarray

    def __len__(self) -> int:
        return len(self.image)

    def take(self, rows: np.ndarray | slice) -> Self:
        columns = {name: column[rows] for name, column in vars(self).items() if column is not None}
        return type(self)(**columns)

    def find_image_rows(self, image_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of `image_indices`, in that order, and the row count of each image."""
        starts = np.searchsorted(self.image, image_indices)
        counts = np.searchsorted(self.image, image_indices, side="right") - starts
        return concat_ranges(starts, counts), counts

    def select_images(self, image_indices: np.ndarray) -> Self:
        """Return the rows of `image_indices`, with the images renumbered from 0."""
        rows, counts = self.find_image_rows(image_indices)
        return replace(self.take(rows), image=np.repeat(np.arange(len(image_indices)), counts))

    def compute_offsets(self, image_count: int) -> np.ndarray:
        return compute_offsets(np.bincount(self.image, minlength=image_count))


@dataclass(frozen=True)
class SegmentTable(Columns):
    """The segments declared in the annotations, whether or not they have pixels."""

    id: np.ndarray
    category: np.ndarray
    iscrowd: np.ndarray
    stated_area: np.ndarray
    """The `area` field, or -1. It is checked against the pixel count, and never scored."""
    score: np.ndarray
    """A prediction's confidence, or NaN."""

    @staticmethod
    def from_columns(
        image: np.ndarray, id: np.ndarray, category: np.ndarray, **columns: np.ndarray
    ) -> SegmentTable:
        """Build a table, filling the omitted `columns` with False, -1 or NaN."""
        defaults = {"iscrowd": False, "stated_area": -1, "score": np.nan}
        missing = {k: np.full(len(image), v) for k, v in defaults.items() if k not in columns}
        return SegmentTable(image, id, category, **columns, **missing)

    def drop_duplicates(self) -> tuple[SegmentTable, np.ndarray]:
        """Keep the last row per (image, id). Also flag those whose rows differ in category."""
        codes, first_rows = factorize_pairs(self.image, self.id)
        has_conflict = np.zeros(len(first_rows), bool)
        if len(first_rows) == len(self):
            return self, has_conflict
        last_rows = first_rows.copy()
        np.maximum.at(last_rows, codes, np.arange(len(self)))
        has_conflict[codes[self.category != self.category[first_rows[codes]]]] = True
        return self.take(last_rows), has_conflict


@dataclass(frozen=True)
class ComponentTable(SegmentTable):
    """The segments that result from splitting segments into connected components."""

    label: np.ndarray
    """The id of each component's original segment."""


def is_below(scores: np.ndarray, min_score: float) -> np.ndarray:
    """Flag the scores below `min_score`. A float32 0.7 is 0.69999999, but is not below 0.7."""
    with np.errstate(over="ignore"):
        return (scores < min_score) & (scores != np.float64(np.float32(min_score)))
