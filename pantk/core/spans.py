"""Segment pixels as spans: runs that each stay within one line of their array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pantk.kernels.spans import compute_face_flags, split_at_lines, with_strides

from .keys import concat_ranges
from .runs import Runs


@dataclass(frozen=True)
class Spans:
    starts: np.ndarray
    stops: np.ndarray
    values: np.ndarray
    """One entry, or one row, for each span."""
    shape: tuple[int, ...]
    column_major: bool

    @classmethod
    def from_runs(cls, runs: Runs) -> tuple[Spans, Runs]:
        """Return the spans with non-negative values, and `runs` split at the span boundaries."""
        width = max(runs.shape[0 if runs.column_major else -1], 1)
        starts, values = split_at_lines(runs.starts, runs.values, width)
        rows = np.flatnonzero(values >= 0)
        spans = cls(starts[rows], starts[rows + 1], values[rows], runs.shape, runs.column_major)
        return spans, runs._replace(starts=starts, values=values)

    @classmethod
    def concat(cls, parts: Sequence[Spans]) -> Spans:
        """Concatenate `parts` of one array. The result is unsorted."""
        if len({part.column_major for part in parts}) > 1:
            parts = [part._to_row_major() for part in parts]
        columns = zip(*((part.starts, part.stops, part.values) for part in parts), strict=True)
        starts, stops, values = map(np.concatenate, columns)
        return replace(parts[0], starts=starts, stops=stops, values=values)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: np.ndarray) -> Spans:
        return replace(
            self, starts=self.starts[rows], stops=self.stops[rows], values=self.values[rows]
        )

    def as_stored(self, per_axis: Sequence | np.ndarray) -> np.ndarray:
        """Reorder `per_axis` into storage order, in which the spans run along the last axis."""
        return np.array(per_axis[::-1] if self.column_major else per_axis)

    def get_face_flags(self) -> np.ndarray:
        """Return each span's flags for the array faces it touches: two bits per storage axis."""
        return compute_face_flags(self.starts, self.stops, self.as_stored(self.shape))

    def get_global_starts(self, origin: Sequence[int], shape: Sequence[int]) -> np.ndarray:
        """Return row-major span starts in an image of `shape` that has this array at `origin`."""
        return self._translate_starts(origin, _compute_strides(shape))

    def translate(self, origin: Sequence[int], shape: Sequence[int]) -> Spans:
        """Translate the spans into an image of `shape` that has this array at `origin`."""
        strides = (
            _compute_strides(shape[::-1])[::-1] if self.column_major else _compute_strides(shape)
        )
        starts = self._translate_starts(origin, strides)
        stops = starts + (self.stops - self.starts)
        return replace(self, starts=starts, stops=stops, shape=tuple(shape))

    def _translate_starts(self, origin: Sequence[int], strides: np.ndarray) -> np.ndarray:
        offsets = with_strides(self.starts, self.as_stored(self.shape), self.as_stored(strides))
        return offsets + np.dot(origin, strides)

    def _to_row_major(self) -> Spans:
        if not self.column_major:
            return self
        lengths = self.stops - self.starts
        pixels = replace(self, starts=concat_ranges(self.starts, lengths))
        starts = pixels.get_global_starts([0] * len(self.shape), self.shape)
        return Spans(starts, starts + 1, self.values.repeat(lengths, axis=0), self.shape, False)


def _compute_strides(shape: Sequence[int]) -> np.ndarray:
    return np.cumprod([1, *shape[:0:-1]])[::-1]
