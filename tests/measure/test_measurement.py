"""A custom measurement class supports tiles, halos, joins and selections without extra code."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import as_datasets, generate_pairs

from pantk.core.tables import join_tables
from pantk.engine import tiles
from pantk.engine.reduce import Execution
from pantk.errors import LabelsChangedError
from pantk.formats.dataset.unpack import unpack_dataset
from pantk.measure.tabulate import remeasure_tables, tabulate_overlaps


@dataclass(frozen=True)
class RowExtent:
    """The first and last row of the intersection of each pair of segments."""

    name = "rows"
    halo_width: int

    @property
    def settings(self):
        return {}

    def get_column_reducers(self, dims):
        return {"first": np.minimum, "last": np.maximum}

    def get_halo_width(self, image_shape):
        return self.halo_width

    def measure(self, tile):
        width, top = tile.truth.shape[1], tile.origin[0]
        return [
            top + tile.overlap_runs.starts // width,
            top + (tile.overlap_runs.stops - 1) // width,
        ]


@pytest.mark.parametrize("halo_width", [0, 3])
@pytest.mark.parametrize("tile_pixels", [60, 10**6])
def test_custom_measurement_is_correct_in_first_and_second_pass(
    monkeypatch, tile_pixels, halo_width
):
    monkeypatch.setattr(tiles, "TILE_PIXELS", tile_pixels)
    pairs = generate_pairs(3, seed=4)
    sides = [unpack_dataset(side) for side in as_datasets(*pairs)]
    base_tables = tabulate_overlaps(*sides, Execution())
    for tables in (
        tabulate_overlaps(*sides, Execution(), [RowExtent(halo_width)]),
        remeasure_tables(base_tables, *sides, Execution(), [RowExtent(halo_width)]),
    ):
        tables = join_tables(
            [tables.select_images(np.array(image_indices)) for image_indices in ([0], [1, 2])]
        )
        columns, overlaps = tables.measurements["rows"].columns, tables.pairs
        for row in np.flatnonzero((overlaps.truth >= 0) & (overlaps.pred >= 0)):
            in_truth = pairs[0][overlaps.image[row]] == tables.truth.id[overlaps.truth[row]]
            y, _ = np.nonzero(
                in_truth & (pairs[2][overlaps.image[row]] == tables.pred.id[overlaps.pred[row]])
            )
            assert (columns["first"][row], columns["last"][row]) == (y.min(), y.max())


def test_second_pass_raises_if_labels_changed():
    pairs = generate_pairs(1, seed=4)
    sides = [unpack_dataset(side) for side in as_datasets(*pairs)]
    tables = tabulate_overlaps(*sides, Execution())
    pairs[2][0][:3] = 0
    with pytest.raises(LabelsChangedError):
        remeasure_tables(tables, *sides, Execution(), [RowExtent(0)])
