"""Sums over a window that slides along frames, at a cost that does not grow with its length.

A tube's sums change only when one of its frames enters or leaves the window. So the windows are
never enumerated: each tube has a few *intervals*, ranges of windows in which its sums are constant.
A window is identified by its first step, and (tube, step) is packed into one sortable key.
"""

from dataclasses import dataclass

import numpy as np

from pantk.core.keys import compute_offsets, concat_ranges
from pantk.core.sequences import Sequences


class Timeline:
    """Rows that each belong to an owner, such as a tube, at a step."""

    def __init__(self, owner: np.ndarray, step: np.ndarray, step_count: int) -> None:
        self.stride = step_count + 1
        self.rows = np.argsort(owner * self.stride + step, kind="stable")
        self.owner, self.step = owner[self.rows], step[self.rows]
        self.keys = self.owner * self.stride + self.step

    def search_rows(self, owner: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The sorted index of each owner's first row at or after `step`."""
        return self.keys.searchsorted(owner * self.stride + np.minimum(step, self.stride - 1))

    def compute_prefix_sums(self, values: np.ndarray) -> PrefixSums:
        return PrefixSums(self, compute_offsets(values[self.rows]))


@dataclass(frozen=True)
class PrefixSums:
    """The cumulative sums of one value for each row of `timeline`."""

    timeline: Timeline
    sums: np.ndarray

    def sum_between(self, owner: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        find_start = self.timeline.search_rows
        return self.sums[find_start(owner, stop)] - self.sums[find_start(owner, start)]


def merge_sorted_keys(*keys: np.ndarray) -> np.ndarray:
    """The sorted union of `keys`. The stable sort is fast, as each array is nearly sorted."""
    merged = np.sort(np.concatenate(keys), kind="stable")
    return merged[np.diff(merged, prepend=-1) > 0]


@dataclass(frozen=True)
class FrameIntervals:
    """Ranges of consecutive windows, sorted by `owner` and then by `start`."""

    owner: np.ndarray
    start: np.ndarray
    length: np.ndarray
    stride: int

    @property
    def keys(self) -> np.ndarray:
        return self.owner * self.stride + self.start

    def take(self, indices: np.ndarray) -> FrameIntervals:
        return FrameIntervals(
            self.owner[indices], self.start[indices], self.length[indices], self.stride
        )

    def split_windows(self) -> tuple[np.ndarray, FrameIntervals]:
        """Split into intervals of one window. Return each one's source index, and the intervals."""
        indices = np.repeat(np.arange(len(self.length)), self.length)
        starts = concat_ranges(self.start, self.length)
        return indices, FrameIntervals(
            self.owner[indices], starts, np.ones_like(indices), self.stride
        )

    def find_containing(self, owner: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The index of the interval of `owner` that contains the window at `start`, or -1."""
        keys, query_keys = self.keys, owner * self.stride + start
        indices = keys.searchsorted(query_keys, side="right") - 1
        return np.where(query_keys < np.append(keys + self.length, 0)[indices], indices, -1)


def find_keys_in_ranges(
    keys: np.ndarray, stride: int, owner: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find each owner's keys in [start, stop). Return their query indices and key indices."""
    first, last = (keys.searchsorted(owner * stride + np.clip(s, 0, stride)) for s in (start, stop))
    return np.repeat(np.arange(len(owner)), last - first), concat_ranges(first, last - first)


class SlidingWindow:
    """A window of `length` frames, at every offset where it fits into a sequence."""

    def __init__(self, sequences: Sequences, length: int) -> None:
        sizes = np.diff(sequences.bounds)
        self.length = min(length, int(sizes.max(initial=0)) + 1)
        window_counts = np.maximum(sizes - self.length + 1, 0)
        # For each step: the first window of its sequence, and the one after the last.
        self._first = np.repeat(sequences.bounds[:-1], sizes)
        self._end = self._first + np.repeat(window_counts, sizes)

    def find_containing(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first window that contains each step, and the one after the last."""
        first, end = self._first[step], self._end[step]
        return np.clip(step - self.length + 1, first, end), np.minimum(step + 1, end)

    def find_intervals(
        self, timeline: Timeline, *breakpoints: np.ndarray
    ) -> tuple[FrameIntervals, np.ndarray]:
        """The intervals in which an owner has rows, split at `breakpoints`; and each first row."""
        base = timeline.owner * timeline.stride
        keys = merge_sorted_keys(
            *(base + bound for bound in self.find_containing(timeline.step)), *breakpoints
        )
        owner, start = np.divmod(keys, timeline.stride)
        first, end = (
            timeline.search_rows(owner, start),
            timeline.search_rows(owner, start + self.length),
        )
        nonempty = np.flatnonzero((first < end)[:-1] & (owner[1:] == owner[:-1]))
        intervals = FrameIntervals(
            owner[nonempty], start[nonempty], np.diff(keys)[nonempty], timeline.stride
        )
        return intervals, timeline.rows[first[nonempty]]

    def sum_windows(
        self, prefix_sums: PrefixSums, owner: np.ndarray, start: np.ndarray
    ) -> np.ndarray:
        return prefix_sums.sum_between(owner, start, start + self.length)

    def find_candidate_blocks(
        self, part: PrefixSums, total: PrefixSums, total_owners: np.ndarray, fraction: float
    ) -> np.ndarray:
        """Keys of (owner, block) for the blocks in which `part` may be `fraction` of `total`.

        Time is divided into blocks of `length`, so a window is a suffix of one block and a prefix
        of the next. `part` must reach `fraction` in one of the two, and then it also does so from
        one of its rows to the block boundary. Few parts of one total meet that condition.
        """
        owner, step, stride = part.timeline.owner, part.timeline.step, part.timeline.stride
        block = step // self.length
        boundary, block_keys = block * self.length, []
        for start, stop, first_block in (
            (step, boundary + self.length, block),
            (boundary, step + 1, block - 1),
        ):
            minimum = total.sum_between(total_owners[owner], start, stop) * (fraction - 1e-9)
            is_reached = (part.sum_between(owner, start, stop) >= minimum) & (first_block >= 0)
            block_keys.append((owner * stride + first_block)[is_reached])
        return merge_sorted_keys(*block_keys)
