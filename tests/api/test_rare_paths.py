"""Combinations of options and inputs that each exercise a separate code path."""

import json

import dask.array as da
import nibabel
import numpy as np
import pytest
from helpers import expect_input_error, make_segment

import pantk
from pantk.engine import tiles

CAR, BUS = ({"id": id_, "name": name, "isthing": 1} for id_, name in ((1, "car"), (2, "bus")))
SWAPPED_CATEGORIES = [CAR | {"id": 2}, BUS | {"id": 1}]
pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def test_category_map_by_name_applies_to_every_encoding():
    truth = pantk.from_arrays([[1001, 1001, 2001]], divisor=1000, categories=[CAR, BUS])
    name_options = {"category_map": "name", "categories": SWAPPED_CATEGORIES}
    packed = pantk.from_arrays([[2001, 2001, 1001]], divisor=1000, **name_options)
    assert pantk.evaluate(truth, packed).pq == 1
    cars = pantk.from_arrays([[5, 5, 0]], **name_options | {"categories": SWAPPED_CATEGORIES[:1]})
    assert pantk.evaluate(truth, cars).per_class.pq.values.tolist() == [1, 0]
    tram_options = name_options | {"categories": [BUS | {"name": "tram"}]}
    with expect_input_error("no category named tram"):
        pantk.evaluate(
            truth, pantk.from_arrays([[1, 1, 1]], segments=[make_segment(1, 2)], **tram_options)
        )


def test_64_bit_instance_ids_with_semantic_map_match_across_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 4)
    instances = np.repeat([[2**60, 2**60], [2**60, 2**61], [2**61, 2**61]], 2, axis=1)
    sides = [da.from_array(array, chunks=(1, 4)) for array in (instances, np.ones_like(instances))]
    truth = pantk.from_arrays(sides[0], semantic=sides[1])
    pred = pantk.from_arrays(instances >> 60, semantic=np.ones_like(instances))
    result = pantk.evaluate(truth, pred)
    assert (result.pq, result.per_class.tp.item()) == (1, 2)


def test_distances_are_independent_of_chunks_and_memory_order(monkeypatch):
    truth = np.zeros((8, 8), np.uint8)
    truth[1:7, 1:7] = 1
    pred = np.roll(truth, 1, axis=1)
    expected = pantk.evaluate(truth, pred, measure="distances").summary.assd[0].item()
    # Half of each surface, 10 of 20 pixels, is one pixel from the other.
    assert expected == pytest.approx(0.5)
    monkeypatch.setattr(tiles, "TILE_PIXELS", 4)
    dask_arrays = [
        da.from_array(np.asfortranarray(array), chunks=((1, 3, 4), 4)) for array in (truth, pred)
    ]
    assert pantk.evaluate(*dask_arrays, measure="distances").summary.assd[0] == pytest.approx(0.5)
    assert (
        pantk.evaluate(pantk.from_arrays(dask_arrays[0], components=True), dask_arrays[1]).pq
        == 30 / 42
    )


def test_multiple_cropped_stores_preserve_coordinates_and_segments():
    for name in "ab":
        dataset = pantk.from_arrays(
            [[9, 1, 1, 2]], segments=[make_segment(1, 1), make_segment(2, 2)], image_ids=name
        )
        pantk.to_zarr(dataset.isel(x=slice(1, None)), f"stores/{name}.zarr")
    combined = pantk.open_zarr("stores")
    assert combined.x.values.tolist() == [1, 2, 3]
    assert pantk.evaluate(combined, combined).per_class.tp.values.tolist() == [2, 2]


def test_cropped_sides_with_transposed_axes_are_aligned():
    volume = np.arange(1, 25).reshape(2, 3, 4)
    truth = pantk.from_arrays(volume, dims=("a", "b", "d")).isel(d=slice(1, 3))
    pred = pantk.from_arrays(volume.T, dims=("d", "b", "a")).isel(d=slice(1, 3))
    assert pantk.evaluate(truth, pred).per_class.tp.item() == 12


def test_evaluator_options_apply_to_dataset_input():
    crowd = pantk.from_arrays([[1, 1]], segments=[make_segment(1, 1) | {"iscrowd": 1}])
    evaluator = pantk.Evaluator([CAR], crowds=False)
    evaluator.update(crowd, [[1, 1]], pred_segments=[make_segment(1, 1)])
    assert evaluator.result().per_class.tp.item() == 1


def test_spacing_is_preserved_with_physical_coordinates():
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.diag([2, 2, 2, 1])), "a.nii")
    volume = pantk.open_labels("a.nii").assign_coords(i=np.arange(4) * 2.0 + 100)

    def get_physical_size(side):
        return pantk.evaluate(side, side).segments.physical_size[0]

    assert (get_physical_size(volume), get_physical_size(volume.isel(i=slice(2)))) == (
        64 * 8,
        32 * 8,
    )
    assert np.isnan(
        pantk.evaluate(*[volume.isel(i=[0, 3])] * 2).segments.get("physical_size", np.nan)
    ).all()


def test_open_coco_reads_mixed_masks_with_bom_and_rejects_empty_file(tmp_path):
    masks = [[[0, 0, 2, 0, 2, 2, 0, 2]], {"size": [2, 4], "counts": [4, 4]}]
    document = {
        "images": [{"id": 1, "height": 2, "width": 4}],
        "categories": [CAR],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": mask} for mask in masks],
    }
    (tmp_path / "a.json").write_text(json.dumps(document), "utf-8-sig")
    assert pantk.open_coco("a.json").labels.values.tolist() == [[[1, 1, 2, 2]] * 2]
    (tmp_path / "empty.json").touch()
    with expect_input_error("not valid JSON"):
        pantk.open_coco("empty.json")


def test_data_warning_is_attributed_to_caller():
    truth = pantk.from_arrays([[1, 1]], segments=[make_segment(1, 1), make_segment(2, 1)])
    evaluator = pantk.Evaluator()
    evaluator.update(truth, truth)
    for evaluate in (
        lambda: pantk.evaluate(truth, truth),
        evaluator.result,
        lambda: pantk.concat([evaluator]),
    ):
        with pytest.warns(pantk.DataWarning) as caught:
            evaluate()
        assert caught[0].filename == __file__
