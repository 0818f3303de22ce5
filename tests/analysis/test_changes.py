"""`Comparison.changes`: the truth segments that a model gained or lost against the baseline."""

import numpy as np
import pytest
from helpers import as_datasets, generate_pairs

import pantk


def find_matched_segments(truths, truth_segments, preds, pred_segments):
    return {
        (image, truth_segment["id"])
        for image, (truth, pred) in enumerate(zip(truths, preds, strict=True), 1)
        for truth_segment in truth_segments[image - 1]
        for pred_segment in pred_segments[image - 1]
        for truth_mask, pred_mask in [
            (truth == truth_segment["id"], (pred == pred_segment["id"]) & (truth != 0))
        ]
        if truth_segment["category_id"] == pred_segment["category_id"]
        and not truth_segment["iscrowd"]
        if 2 * (truth_mask & pred_mask).sum() > (truth_mask | pred_mask).sum()
    }


def test_changes_and_per_image_are_independent_of_image_order():
    truths, truth_segments, preds, pred_segments = generate_pairs(15, seed=6)
    models = {f"m{shift}": [np.roll(pred, shift, axis=1) for pred in preds] for shift in range(3)}
    results = {
        name: pantk.evaluate(*as_datasets(truths, truth_segments, maps, pred_segments))
        for name, maps in models.items()
    }
    comparison = pantk.compare(results | {"m2": results["m2"].sel(image=range(15, 0, -1))})
    matches = {
        name: find_matched_segments(truths, truth_segments, maps, pred_segments)
        for name, maps in models.items()
    }
    changes = comparison.changes()
    for name in ("m1", "m2"):
        expected = {"gained": matches[name] - matches["m0"], "lost": matches["m0"] - matches[name]}
        for change, segments in expected.items():
            rows = changes[(changes["model"] == name) & (changes["change"] == change)]
            assert segments and sorted(zip(rows["image"], rows["id"], strict=True)) == sorted(
                segments
            )
        np.testing.assert_array_equal(
            comparison.per_image.pq.sel(model=name), results[name].per_image.pq
        )
    assert comparison.per_image.image.values.tolist() == list(range(1, 16))


def test_changes_report_cause_and_both_ious():
    truth = [[[1, 1, 1, 1, 0, 2, 2]]] * 10
    old = pantk.evaluate(truth, [[[1, 0, 0, 0, 0, 2, 2]]] * 10)
    new = pantk.evaluate(truth, [[[1, 1, 1, 0, 0, 0, 0]]] * 10)
    rows = pantk.compare({"old": old, "new": new}).changes().query("image == 0")
    assert rows[["id", "area", "change", "cause", "baseline_iou", "iou"]].values.tolist() == [
        [1, 4, "gained", "near_miss", 0.25, 0.75],
        [2, 2, "lost", "missed", 1, 0],
    ]
    assert pantk.compare({"a": old, "b": old}).changes().empty


def test_renumbered_truth_is_not_joined_by_id():
    old = pantk.evaluate([[[1, 1, 0, 2]]] * 10, [[[1, 1, 0, 0]]] * 10)
    new = pantk.evaluate([[[2, 2, 0, 1]]] * 10, [[[1, 1, 0, 0]]] * 10)
    with pytest.warns(pantk.DataWarning, match="20 truth segments of 'old'"):
        assert pantk.compare({"old": old, "new": new}).changes().empty
