"""Options win over tags, the advice in messages is right, and a result says how it was read."""

import json
import shlex
from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy.io
import xarray as xr
from helpers import (
    assert_same_counts,
    expect_finding,
    expect_input_error,
    get_finding_codes,
    make_segment,
    write_panoptic,
)
from input_cases import save

import pantk
from pantk.cli import main

CAR, ROAD = {"id": 1, "name": "car", "isthing": 1}, {"id": 2, "name": "road", "isthing": 0}
ROW = np.uint8([[1, 1, 0, 2, 2, 0]])


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_background_option_wins_over_fill_value():
    array = xr.DataArray(np.uint8([[1, 1, 9, 9]]), dims=("y", "x"), name="a")
    array.to_zarr("t.zarr", consolidated=False, encoding={"a": {"_FillValue": 9}})
    truth = pantk.open_zarr("t.zarr/a", background=9)
    assert pantk.evaluate(truth, pantk.from_arrays([[1, 1, 0, 2]])).pq == pytest.approx(2 / 3)


def test_nan_can_be_the_background():
    truth = pantk.from_arrays([[1, 1, np.nan, np.nan]], background=np.nan)
    assert pantk.evaluate(truth, pantk.from_arrays([[1, 1, 0, 2]])).pq == pytest.approx(2 / 3)


def test_truth_masked_later_is_not_ambiguous():
    truth = pantk.from_arrays([[1, 1, 3, 3]])
    assert pantk.evaluate(truth.where(truth.labels == 1), [[1, 1, 0, 2]]).pq == 1


def test_type_maximum_is_checked_beside_void_zero():
    pixels, pred = np.uint16([[1, 1, 0, 65535]]), pantk.from_arrays([[1, 1, 0, 0]])
    with expect_finding("outlying_value"):
        pantk.evaluate(pantk.from_arrays(pixels, void=0), pred)
    assert pantk.evaluate(pantk.from_arrays(pixels, void=[0, 65535]), pred).pq == 1


def test_void_value_applies_under_divisor():
    options = {"divisor": 1000, "categories": [CAR, ROAD]}
    truth = pantk.from_arrays([[1000, 1000, 2000]], void=1000, **options)
    assert_same_counts(
        pantk.evaluate(truth, pantk.from_arrays([[2000] * 3], **options)), {2: (1, 0, 0, 1)}
    )


def test_one_full_crop_does_not_make_label_one_ambiguous():
    maps = [ROW, ROW, np.uint8([[1, 1, 1, 2, 1, 1]])]
    assert pantk.evaluate(maps, maps).per_class.tp.item() == 6


@pytest.mark.parametrize(
    "option",
    [
        {"fuse_stuff": True},
        {"crowds": True},
        {"crowd_instance": 0},
        {"divisor": 10, "encoding": "instances"},
    ],
)
def test_option_without_effect_raises(option):
    with pytest.raises(ValueError, match=r"fuse_stuff|crowd|divisor"):
        pantk.from_arrays(ROW, **option)


def test_padded_sequence_number_is_the_same_sequence():
    evaluator = pantk.Evaluator()
    evaluator.update(ROW, ROW, sequence="08")
    evaluator.update(ROW, 3 * ROW, sequence=8)
    scores = evaluator.result().stq()
    assert scores.sizes["sequence"] == 1 and scores.aq == pytest.approx(0.5)


def test_compare_refuses_truth_read_in_two_ways():
    pred = pantk.from_arrays([[1, 1, 3, 2, 2, 4]])
    results = {
        name: pantk.evaluate(pantk.from_arrays(ROW, **{name: 0}), pred)
        for name in ("void", "background")
    }
    with expect_input_error("allow_different_truths=True"):
        pantk.compare(results)
    with pytest.warns(pantk.DataWarning, match="no interval"):
        summary = pantk.compare(results, allow_different_truths=True).summary
    assert summary.pq.sel(group="all").values == pytest.approx([1, 2 / 3])


def test_float32_score_meets_its_own_threshold():
    segments = [make_segment(1, 1) | {"score": np.float32(0.7)}]
    truth = pantk.from_arrays([[1, 1]], segments=[make_segment(1, 1)], categories=[CAR])
    result = pantk.evaluate(truth, pantk.from_arrays([[1, 1]], segments=segments, like=truth))
    assert [result.rescore(min_score=score).pq for score in (0.7, 0.7001)] == [1, 0]


def test_float32_labels_one_step_from_whole_are_read():
    pixels = np.float32([[3, 3, 0, 7, 7, 0]])
    pixels[0, 0], pixels[0, 3] = np.nextafter(pixels[0, 0], 0), np.nextafter(pixels[0, 3], 9)
    assert pantk.evaluate(ROW, pixels).pq == 1


def test_repeated_pred_flag_is_a_usage_error(capsys):
    with pytest.raises(SystemExit) as raised:
        main(["eval", "--gt", "t", "--pred", "a", "--pred", "b"])
    assert raised.value.code == 2 and "--pred" in capsys.readouterr().err


def test_unmatched_ignore_forgives_only_predictions_that_touch_no_object(capsys):
    # Object 1 is grown to IoU 2/3, 2 is grown until it is missed, and 3 and 4 touch nothing.
    truth, pred = [[1, 1, 0, 2, 0, 0, 0, 0]], [[1, 1, 1, 2, 2, 2, 3, 4]]
    expected = {1: (1, 1, 1, 2 / 3)}
    evaluator = pantk.Evaluator(unmatched="ignore")
    evaluator.update(truth, pred)
    default = pantk.evaluate(truth, pred)
    assert_same_counts(default, {1: (1, 3, 1, 2 / 3)})
    for result in (
        pantk.evaluate(truth, pred, unmatched="ignore"),
        default.rescore(unmatched="ignore"),
        evaluator.result(),
    ):
        assert_same_counts(result, expected)
    evaluator.result().save("r.zarr")
    assert_same_counts(pantk.open_result("r.zarr"), expected)
    save(Path("t.png"), truth)
    save(Path("p.png"), pred)
    assert main(shlex.split("eval --gt t.png --pred p.png --unmatched ignore --json")) == 0
    assert json.loads(capsys.readouterr().out)["All"]["pq"] == pytest.approx(1 / 3)


def test_cellpose_directory_gives_each_file_to_the_more_specific_pattern():
    save(Path("a_masks.png"), ROW)
    save(Path("a_cp_masks.png"), [[1, 1, 0, 0, 0, 0]])
    assert_same_counts(pantk.evaluate("{id}_masks.png", "{id}_cp_masks.png"), {1: (1, 0, 1, 1)})


def test_categories_may_map_names_to_ids():
    result = pantk.evaluate(
        ROW, ROW, encoding="semantic", background=0, categories={"liver": 1, "tumor": 2}
    )
    assert result.per_class.name.values.tolist() == ["liver", "tumor"]


def test_nnunet_probabilities_beside_masks_are_skipped(tmp_path):
    for name in ("t", "p"):
        (tmp_path / name).mkdir()
        nibabel.save(nibabel.Nifti1Image(ROW[..., None], np.eye(4)), f"{name}/case.nii.gz")
    np.savez("p/case.npz", probabilities=np.zeros((3, 1, 6, 1), np.float32))
    (tmp_path / "p/case.pkl").write_bytes(b"")
    assert pantk.evaluate("t", "p", encoding="semantic", background=0).pq == 1


def test_hover_net_types_are_categories():
    pixels = ROW.repeat(2, axis=0)
    scipy.io.savemat("t.mat", {"inst_map": pixels, "inst_type": [[1], [2]]})
    scipy.io.savemat("p.mat", {"inst_map": pixels, "inst_type": [[1], [1]], "inst_uid": [[1], [2]]})
    assert_same_counts(
        pantk.evaluate("t.mat", "p.mat", key="inst_map", semantic_key="inst_type", background=0),
        {1: (1, 1, 0, 1), 2: (0, 0, 1, 0)},
    )


def test_mat_cell_array_is_refused_with_its_cause():
    scipy.io.savemat("t.mat", {"masks": np.array([[{"a": 1}, "b"]], object)})
    with pytest.raises(ValueError, match="cell"):
        pantk.open_labels("t.mat")


def test_result_states_reading_and_claims_parity_only_for_coco_panoptic(tmp_path):
    result = pantk.evaluate(ROW, ROW)
    assert result.reading == "Both sides: instance ids, one class, 0 is background."
    assert result.reading in repr(result) and "0 is background" in result._repr_html_()
    assert "parity_verified" not in repr(result) and result.provenance != "parity_verified"
    assert get_finding_codes(result) == []
    assert "follows stardist" in repr(pantk.evaluate(ROW, ROW, protocol="stardist"))
    path = write_panoptic(
        tmp_path / "t.json",
        [ROW],
        [[make_segment(1, 1), make_segment(2, 2)]],
        categories=[CAR, ROAD],
    )
    assert pantk.evaluate(path, path).provenance == "parity_verified"


def test_overlap_score_flag_reaches_only_the_side_with_scores(tmp_path, capsys):
    def make_mask(size, **fields):
        return {
            "image_id": 1,
            "category_id": 1,
            "segmentation": [[0, 0, size, 0, size, size, 0, size]],
            **fields,
        }

    truth = {
        "images": [{"id": 1, "height": 9, "width": 9}],
        "annotations": [make_mask(4)],
        "categories": [CAR],
    }
    (tmp_path / "t.json").write_text(json.dumps(truth))
    (tmp_path / "p.json").write_text(json.dumps([make_mask(4, score=0.9), make_mask(2, score=0.1)]))
    assert main(shlex.split("eval --gt t.json --pred p.json --overlap score --json")) == 0
    assert json.loads(capsys.readouterr().out)["All"]["pq"] == 1


def test_advice_for_negative_values_gives_each_reading():
    wrapped, pred = np.array([[1, 40000, 40001, 0, 0, 0]]).astype(np.int16), [[1, 0, 0, 0, 0, 0]]
    assert pantk.evaluate(wrapped.astype("uint16"), pred).pq == 0.5
    assert pantk.evaluate(wrapped, pred, truth_void=[-25536, -25535]).pq == 1


def test_advice_for_split_class_without_isthing_gives_each_reading():
    sides = [[1001, 2000, 2000, 2000]], [[1001, 2001, 2001, 2002]]
    assert pantk.evaluate(*sides, divisor=1000, categories=[CAR, ROAD]).pq == 1
    separate = pantk.evaluate(*sides, divisor=1000, fuse_stuff=False)
    assert_same_counts(separate, {1: (1, 0, 0, 1), 2: (1, 1, 0, 2 / 3)})
