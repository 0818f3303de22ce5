"""Pixel counts in the boundary bands of segments, for Boundary PQ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pantk.errors import InputError
from pantk.kernels.bands import count_band_pixels, find_interior_spans

from .measurement import Tile


@dataclass(frozen=True)
class Bands:
    ratio: float
    """The band width as a fraction of the image diagonal."""
    name = "bands"

    @property
    def settings(self) -> dict[str, float]:
        return {"ratio": self.ratio}

    def get_column_reducers(self, dims: tuple[str, ...]) -> dict[str, np.ufunc]:
        if len(dims) != 2:
            raise InputError(f"Boundary PQ requires 2D images, got dimensions {dims}.")
        return dict.fromkeys(("truth_band", "pred_band", "both_bands"), np.add)

    def get_halo_width(self, image_shape: Sequence[int]) -> int:
        height, width = map(int, image_shape)
        return max(1, round(self.ratio * math.sqrt(height**2 + width**2)))

    def measure(self, tile: Tile) -> Sequence[np.ndarray]:
        line_length = tile.truth.shape[0 if tile.truth.column_major else 1]
        band_width = self.get_halo_width(tile.image_shape)
        truth = find_interior_spans(
            tile.truth.starts, tile.decode_ids(0, tile.truth.values), line_length, band_width
        )
        pred = find_interior_spans(
            tile.pred.starts, tile.decode_ids(1, tile.pred.values), line_length, band_width
        )
        return count_band_pixels(truth, pred, *tile.overlap_runs[:2])
