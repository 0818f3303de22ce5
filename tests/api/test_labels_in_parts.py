"""Labels in lists, batches or multiple files are interpreted in the same way as a single array."""

import nibabel
import numpy as np
import pytest
import xarray as xr
from ambiguous_cases import CAR, make_row_map, write_two_image_coco
from helpers import encode_rle, expect_finding
from input_cases import Diagnostic, save

import pantk

ROW_ARRAY = xr.DataArray([[1, 1, 1, 2]], dims=("y", "x"), coords={"x": range(4)})


@pytest.mark.parametrize("wrap", [lambda array: [array, array], lambda array: {"a": array}])
def test_dataarrays_in_containers_preserve_coordinates(wrap):
    sides = wrap(ROW_ARRAY), wrap(ROW_ARRAY[:, ::-1])
    with expect_finding("other_coordinates") as raised:
        pantk.evaluate(*sides)
    assert raised.value.findings[0].details["dim"] == "x"
    assert pantk.evaluate(*sides, align="coordinate").pq == 1


def test_dataarray_list_validates_per_image_windows():
    tiles = [ROW_ARRAY[:, :3], ROW_ARRAY[:, 2:]]
    assert (
        pantk.evaluate(tiles, tiles).pq
        == pantk.evaluate(tiles, [tile.values for tile in tiles]).pq
        == 1
    )
    for truth, pred in (
        (tiles, [ROW_ARRAY[:, 1:], tiles[1]]),
        ([[[1, 1, 1]], [[1, 2]]], [ROW_ARRAY[:, 2::-1], tiles[1]]),
    ):
        with pytest.raises(pantk.InputError) as raised:
            pantk.evaluate(pantk.from_arrays(truth), pantk.from_arrays(pred))
        Diagnostic("other_windows", details={"ours": "0 to 2"}).assert_matches(raised.value)
        assert pantk.evaluate(truth, pred, align="position").rq > 0.8


def test_dataarray_list_preserves_image_ids():
    stack = xr.DataArray(
        [make_row_map(0), make_row_map(1)], dims=("image", "y", "x"), coords={"image": [5, 6]}
    )
    assert pantk.evaluate(stack, [stack[1], stack[0]]).pq == 1


def test_file_name_conflict_is_detected_across_batches(tmp_path):
    truth = pantk.open_coco(write_two_image_coco(tmp_path, "t.json", [0, 1]))
    pred = pantk.open_coco(write_two_image_coco(tmp_path, "p.json", [1, 0]))

    def compute_pq(is_truth_in_constructor, **options):
        evaluator = pantk.Evaluator(truth if is_truth_in_constructor else None, **options)
        for image in [1], [2]:
            evaluator.update(
                None if is_truth_in_constructor else truth.sel(image=image), pred.sel(image=image)
            )
        return evaluator.result().pq

    for is_truth_in_constructor, code in (False, "names_clash_across"), (True, "names_clash"):
        with expect_finding(code):
            compute_pq(is_truth_in_constructor)
        assert compute_pq(is_truth_in_constructor, pair_by="id") == 0
    assert compute_pq(True, pair_by="file_name") == 1


def test_occluded_mask_raises_on_write_and_after_crop(tmp_path):
    masks = [[1, 0, 0, 0, 0, 0]], [[1, 1, 1, 1, 0, 0]]
    annotations = [
        {"image_id": 0, "category_id": 1, "segmentation": encode_rle(mask)} for mask in masks
    ]
    truth = pantk.open_coco({"annotations": annotations, "categories": [CAR]})
    diagnostic = Diagnostic("covered_object", pattern='overlap="smaller"')
    with pytest.raises(pantk.InputError) as raised:
        pantk.to_coco(truth, tmp_path / "t.json", is_truth=True)
    diagnostic.assert_matches(raised.value)
    with pytest.raises(pantk.InputError) as raised:
        pantk.evaluate(truth.isel(x=slice(5)), truth.isel(x=slice(5)))
    diagnostic.assert_matches(raised.value)


def test_semantic_map_is_aligned_to_instance_grid(tmp_path):
    def write_nifti(name, values, step=1, origin=0):
        affine = np.diag([step, 1.0, 1, 1])
        affine[0, 3] = origin
        nibabel.save(nibabel.Nifti1Image(np.int16(values)[:, None, None], affine), tmp_path / name)
        return tmp_path / name

    instances = write_nifti("i.nii", [1, 1, 1, 2])
    truth = pantk.open_labels(instances, semantic=write_nifti("c.nii", [3, 3, 3, 4]))
    flipped = pantk.open_labels(instances, semantic=write_nifti("f.nii", [4, 3, 3, 3], -1, 3))
    assert pantk.evaluate(truth, flipped).pq == 1
    with pytest.raises(pantk.InputError, match="spacing, origin"):
        pantk.open_labels(instances, semantic=write_nifti("w.nii", [3, 3, 3, 4], 2))


def test_file_pairing_ignores_leading_zeros(tmp_path):
    for index in range(12):
        save(tmp_path / f"truth/{index:03}.png", make_row_map(index))
        save(tmp_path / f"pred/{index}.png", make_row_map(index))
    assert pantk.evaluate(tmp_path / "truth", tmp_path / "pred").pq == 1


def test_selection_with_positional_ids_requires_pair_by_order():
    maps = [make_row_map(index) for index in range(4)]
    sides = pantk.from_arrays(maps).isel(image=[1, 2]), pantk.from_arrays(maps[1:3])
    with expect_finding("no_prediction") as raised:
        pantk.evaluate(*sides)
    raised.match('pair_by="order".*image_ids=')
    assert pantk.evaluate(*sides, pair_by="order").pq == 1


def test_trailing_singleton_axis_is_squeezed():
    assert pantk.evaluate(np.eye(4, dtype=int), np.eye(4, dtype=int)[..., None]).pq == 1


def test_fill_value_and_nodatavals_are_void(tmp_path):
    encoding = {"labels": {"_FillValue": 2}}
    ROW_ARRAY.to_dataset(name="labels").to_zarr(
        tmp_path / "a.zarr", zarr_format=2, encoding=encoding
    )
    for truth in tmp_path / "a.zarr" / "labels", ROW_ARRAY.assign_attrs(nodatavals=(2,)):
        assert pantk.evaluate(truth, [[1, 1, 1, 0]]).pq == 1


def test_to_zarr_raises_if_directory_cannot_be_created(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(pantk.InputError, match=r"Cannot create the directory .*file"):
        pantk.to_zarr([[1]], tmp_path / "file" / "a.zarr")


def test_to_coco_rejects_ambiguous_binary_mask(tmp_path):
    with expect_finding("binary_masks") as raised:
        pantk.to_coco([[1, 0, 1]], tmp_path / "t.json")
    raised.match("components=True")
    pantk.to_coco(pantk.from_arrays([[1, 0, 1]], components=True), tmp_path / "t.json")
    assert pantk.open_coco(tmp_path / "t.json").sizes["slot"] == 2
