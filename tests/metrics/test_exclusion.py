"""`min_area` and `exclude_border`."""

import json

import numpy as np
import pytest
from helpers import CATEGORIES, assert_same_counts, get_counts

import pantk
from pantk.cli import main
from pantk.engine import tiles


@pytest.mark.parametrize(
    ("truth", "pred", "expected"),
    [
        ([1, 1, 0, 0, 2, 2, 2], [1, 1, 1, 0, 2, 2, 2], (1, 0, 0, 1)),  # matched to a small truth
        ([1, 1, 1, 0, 2], [1, 1, 0, 0, 0], (1, 0, 0, 2 / 3)),  # small matched pred, small miss
        (
            [1, 1, 1, 0, 0, 0, 0],
            [0, 0, 0, 1, 2, 2, 2],
            (0, 1, 1, 0),
        ),  # a small unmatched prediction
    ],
)
def test_matching_precedes_exclusion(truth, pred, expected):
    assert_same_counts(pantk.evaluate([truth], [pred], min_area=3), {1: expected})
    assert_same_counts(pantk.evaluate([truth], [pred]).rescore(min_area=3), {1: expected})


def compute_reference_counts(truth, pred, min_area):
    def is_excluded(mask):
        inner = mask[(slice(1, -1),) * mask.ndim]
        return mask.sum() < min_area or inner.sum() < mask.sum()

    pred_masks = [pred == id_ for id_ in np.unique(pred[pred > 0])]
    tp = fn = iou_sum = 0
    for mask in (truth == id_ for id_ in np.unique(truth[truth > 0])):
        ious = [(mask & pred_mask).sum() / (mask | pred_mask).sum() for pred_mask in pred_masks]
        iou = max(ious) if max(ious, default=0) > 0.5 else 0
        if iou:
            del pred_masks[ious.index(iou)]
        if not is_excluded(mask):
            tp, fn, iou_sum = tp + bool(iou), fn + (not iou), iou_sum + iou
    return {1: (tp, sum(not is_excluded(pred_mask) for pred_mask in pred_masks), fn, iou_sum)}


@pytest.mark.parametrize("seed", range(12))
def test_exclusion_matches_reference_at_any_tile_size(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(tiles, "TILE_PIXELS", int(rng.choice([50, 10**6])))
    dims = ("z", "y", "x")[seed % 2 :]
    truth = rng.permutation(5 ** len(dims)).reshape((5,) * len(dims))
    for axis in range(len(dims)):
        truth = truth.repeat(rng.integers(1, 5, 5), axis)
    truth, pred = (
        np.asarray(pixels, order="CF"[seed % 3 == 0]) for pixels in (truth, np.roll(truth, 1, -1))
    )
    datasets = [pantk.from_arrays(pixels, dims=dims) for pixels in (truth, pred)]
    expected, rules = (
        compute_reference_counts(truth, pred, 6),
        {"min_area": 6, "exclude_border": True},
    )
    assert_same_counts(pantk.evaluate(*datasets, **rules), expected)
    assert_same_counts(pantk.evaluate(*datasets).rescore(**rules), expected)


def test_stuff_is_never_excluded():
    truth = pantk.from_arrays([[70, 11, 11, 12]], divisor=10, categories=CATEGORIES)
    pred = pantk.from_arrays([[120, 11, 11, 12]], divisor=10, like=truth)
    result = pantk.evaluate(truth, pred, min_area=2, exclude_border=True)
    assert get_counts(result) == {1: (1, 0, 0, 1), 7: (0, 0, 1, 0), 12: (0, 1, 0, 0)}
    assert get_counts(result.rescore(min_area=None, exclude_border=False))[1] == (2, 0, 0, 2)
    shifted = pantk.from_arrays([[70, 11, 11, 11]], divisor=10, like=truth)
    result = pantk.evaluate(truth, shifted, exclude_border=True)
    assert result.class_agnostic_pq == pytest.approx((1 + 2 / 3) / 2)


def test_exclusion_rules_propagate_to_evaluator_store_compare_and_cli(tmp_path, capsys):
    truth, pred = np.array([[1, 0, 2, 2, 0, 3, 0]]), np.array([[0, 0, 2, 2, 0, 0, 4]])
    evaluator = pantk.Evaluator(min_area=2, exclude_border=True)
    evaluator.update(truth, pred)
    evaluator.result().save(tmp_path / "run.zarr")
    result = pantk.open_result(tmp_path / "run.zarr")
    assert (result.pq, result.provenance) == (1, "extension")
    assert "objects of 2 pixels or more, none on the border" in repr(result)
    assert result.segments.outcome.tolist() == ["ignored", "tp", "ignored", "tp", "ignored"]
    result.summary.to_netcdf(tmp_path / "summary.nc")
    with pytest.raises(pantk.InputError, match=r"rescore\(min_area=2\)"):
        pantk.compare({"a": result, "b": result.rescore(min_area=None)})
    np.save(tmp_path / "t.npy", truth)
    np.save(tmp_path / "p.npy", pred)
    arguments = [f"--gt={tmp_path}/t.npy", f"--pred={tmp_path}/p.npy", "--json"]
    assert main(["eval", *arguments, "--exclude-border"]) == 0
    assert json.loads(capsys.readouterr().out)["All"]["pq"] == pytest.approx(1 / 1.5)


def test_exclude_border_on_reopened_result_requires_boxes(tmp_path):
    truth, pred = [[1, 0, 2, 0]], [[0, 0, 2, 0]]
    pantk.evaluate(truth, pred).save(tmp_path / "run.zarr")
    reopened = pantk.open_result(tmp_path / "run.zarr")
    with pytest.raises(pantk.InputError, match=r'measure\("boxes", truth='):
        reopened.rescore(exclude_border=True)
    assert reopened.measure("boxes", truth=truth, pred=pred).rescore(exclude_border=True).pq == 1


@pytest.mark.parametrize("rules", [{"min_area": -1}, {"min_area": "9"}, {"exclude_border": 3}])
def test_invalid_exclusion_option_raises(rules):
    with pytest.raises(pantk.InputError, match=next(iter(rules))):
        pantk.evaluate([[1]], [[1]], **rules)
