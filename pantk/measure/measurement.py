"""The protocol for additional measurements in the pixel pass.

A tile is split into overlap runs: runs in which both sides' values are constant. A measurement
returns values for each run. They are reduced per pair of segments, over runs and tiles, and stored
as columns parallel to the overlap table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pantk.core.maps import LabelDecoder
from pantk.core.runs import Runs
from pantk.core.source import Window, get_window_shape, make_full_window
from pantk.kernels.pairs import join_runs


class OverlapRuns(NamedTuple):
    """Flat start and stop indices in the tile's run order, and both sides' pixel values."""

    starts: np.ndarray
    stops: np.ndarray
    truth: np.ndarray
    pred: np.ndarray


@dataclass
class Tile:
    """Truth and prediction in one window of an image, with any halo, in the same memory order."""

    truth: Runs
    pred: Runs
    image: int
    """The image's index in the evaluation."""
    image_shape: tuple[int, ...]
    window: Window
    """The region that was read, including the halo."""
    core: Window
    """The region that this tile measures, excluding the halo."""
    decoders: Sequence[LabelDecoder]
    index_in_batch: int
    """The index by which `decoders` identify the tile."""
    overlap_runs: OverlapRuns = field(init=False)
    """The overlap runs that cover `core`."""

    def __post_init__(self) -> None:
        self.overlap_runs = self._build_overlap_runs()

    @property
    def origin(self) -> tuple[int, ...]:
        """The image coordinates of the window's first pixel."""
        return tuple(
            axis_slice.start for axis_slice in self.window or make_full_window(self.image_shape)
        )

    def decode_ids(self, side: int, values: np.ndarray) -> np.ndarray:
        """Return the segment ids of pixel `values` of the truth (`side` 0) or prediction (1)."""
        return self.decoders[side].decode_ids(self.index_in_batch, values)

    def _build_overlap_runs(self) -> OverlapRuns:
        truth, pred = self.truth, self.pred
        starts, truth_values, pred_values = join_runs(
            truth.starts, truth.values, pred.starts, pred.values
        )
        if self.core is None or self.core == self.window:
            return OverlapRuns(starts[:-1], starts[1:], truth_values, pred_values)
        in_core = np.zeros(truth.shape, bool, "F" if truth.column_major else "C")
        offsets = [
            axis_slice.start - start
            for axis_slice, start in zip(self.core, self.origin, strict=True)
        ]
        in_core[*map(slice, offsets, np.add(offsets, get_window_shape(self.core)), strict=True)] = (
            True
        )
        mask = Runs.from_array(in_core.ravel("K"))
        starts, run_indices, is_core_run = join_runs(
            starts, np.arange(len(truth_values)), mask.starts, mask.values
        )
        core_indices = np.flatnonzero(is_core_run)
        return OverlapRuns(
            starts[core_indices],
            starts[core_indices + 1],
            truth_values[run_indices[core_indices]],
            pred_values[run_indices[core_indices]],
        )


class Measurement(Protocol):
    """Must be picklable, because it is sent to the workers. A frozen dataclass is suitable."""

    @property
    def name(self) -> str:
        """The key in `OverlapTables.measurements`."""

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters that affect the results, as JSON values. They are stored with them."""

    def get_column_reducers(self, dims: tuple[str, ...]) -> Mapping[str, np.ufunc]:
        """Return the reducer of each column by name: np.add, np.minimum and so on.

        Raises an InputError if maps with these dimensions cannot be measured.
        """

    def get_halo_width(self, image_shape: Sequence[int]) -> int:
        """Return the width in pixels of the margin that must be read around a tile."""

    def measure(self, tile: Tile) -> Sequence[np.ndarray]:
        """Return one array per column, with one value for each of `tile.overlap_runs`."""
