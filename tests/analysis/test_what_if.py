"""`what_if`, against the evaluation of corrected predictions."""

import numpy as np
import pytest
from helpers import CATEGORIES, as_datasets, generate_pairs

import pantk
from pantk.analysis.causes import CAUSES

CAR, DOG = 30, 40
# For each cause: the truth, the prediction, and the corrected prediction. A corrected miss
# has IoU 3/4, as the matches have. Values are class × 10 + instance, and 70 is road.
CASES = {
    "outline": ("1111", "111.", "1111"),
    "merged": ("11112222", "11111111", "111.222."),
    "split": ("1111", "1122", "111."),
    "near_miss": ("1111", "1...", "111."),
    "missed": ("1111", "....", "111."),
    "spurious": ("rrrr", "1...", "...."),
}


def build_dataset(rows, class_offsets):
    def encode_label(letter, class_offset):
        return {".": -1, "r": 70}.get(letter) or class_offset + int(letter)

    arrays = [
        [[encode_label(letter, class_offset) for letter in row]]
        for row, class_offset in zip(rows, class_offsets, strict=True)
    ]
    return pantk.from_arrays(list(map(np.array, arrays)), divisor=10, categories=CATEGORIES)


@pytest.mark.parametrize("cause", CASES)
def test_what_if_equals_pq_of_corrected_prediction(cause):
    truth = build_dataset([case[0] for case in CASES.values()], [CAR] * 6)
    pred, corrected = (
        build_dataset(
            [case[2 if name == corrected_cause else 1] for name, case in CASES.items()], [CAR] * 6
        )
        for corrected_cause in (None, cause)
    )
    result = pantk.evaluate(truth, pred).sel(category="car")
    assert (result.losses.sel(group="all", cause=cause) > 0).item()
    expected = pantk.evaluate(truth, corrected).sel(category="car").pq
    assert expected > result.pq
    assert result.what_if().sel(group="all", cause=cause) == pytest.approx(expected)


def test_class_without_matches_uses_overall_sq():
    """The car has SQ 1 and the dog 0, so the missed dog is matched at IoU 1/2."""
    truth, pred = (
        build_dataset(["1111"] * 2, [CAR, DOG]),
        build_dataset(["1111", "...."], [CAR, DOG]),
    )
    table = pantk.evaluate(truth, pred).what_if()
    assert table.dims == ("group", "cause") and table.cause.values.tolist() == list(CAUSES)
    assert table.sel(group="things", cause="missed") == 0.75
    assert table.sel(group="all", cause="split") == 0.5 and table.sel(group="stuff").isnull().all()


@pytest.mark.parametrize(
    "rules", [{}, {"average": "image"}, {"threshold": 0.7}, {"protocol": "panopticapi"}]
)
@pytest.mark.parametrize("seed", range(3))
def test_wrong_class_what_if_equals_pq_of_relabeled_prediction(seed, rules):
    truths, truth_segment_lists, preds, pred_segment_lists = generate_pairs(40, seed)
    result, relabeled_count = (
        pantk.evaluate(
            *as_datasets(truths, truth_segment_lists, preds, pred_segment_lists), **rules
        ),
        0,
    )
    for truth, truth_segments, pred, pred_segments in zip(
        truths, truth_segment_lists, preds, pred_segment_lists, strict=True
    ):
        for pred_segment in pred_segments:
            for truth_segment in (
                truth_segment for truth_segment in truth_segments if not truth_segment["iscrowd"]
            ):
                truth_mask, pred_mask = (
                    truth == truth_segment["id"],
                    (pred == pred_segment["id"]) & (truth != 0),
                )
                if (truth_mask & pred_mask).sum() / (
                    truth_mask | pred_mask
                ).sum() > result.rules.threshold:
                    relabeled_count += pred_segment["category_id"] != truth_segment["category_id"]
                    pred_segment["category_id"] = truth_segment["category_id"]
    edited = pantk.evaluate(
        *as_datasets(truths, truth_segment_lists, preds, pred_segment_lists), **rules
    )
    assert relabeled_count
    for category in (None, ["car", "road"]):
        np.testing.assert_allclose(
            result.sel(category=category).what_if().sel(cause="wrong_class"),
            edited.sel(category=category).summary.pq,
        )


@pytest.mark.parametrize("rules", [{}, {"average": "image"}, {"boundary": 0.05}])
def test_outline_what_if_equals_rq_and_spurious_equals_pq_after_erasing(rules):
    truths, truth_segment_lists, preds, pred_segment_lists = generate_pairs(25, seed=7)
    result = pantk.evaluate(
        *as_datasets(truths, truth_segment_lists, preds, pred_segment_lists), **rules
    )
    np.testing.assert_allclose(result.what_if().sel(cause="outline"), result.summary.rq)
    for row in result.segments.query("cause == 'spurious'").itertuples():
        preds[row.image - 1][preds[row.image - 1] == row.id] = 0
        pred_segment_lists[row.image - 1] = [
            entry for entry in pred_segment_lists[row.image - 1] if entry["id"] != row.id
        ]
    edited = pantk.evaluate(
        *as_datasets(truths, truth_segment_lists, preds, pred_segment_lists), **rules
    )
    assert edited.pq > result.pq
    np.testing.assert_allclose(result.what_if().sel(cause="spurious"), edited.summary.pq)


def test_segment_costs_sum_to_losses():
    result = pantk.evaluate(*as_datasets(*generate_pairs(10, seed=1)))
    by_cause = result.segments.groupby("cause", observed=False)["cost"].sum()
    np.testing.assert_allclose(by_cause, result.losses.sel(group="all"))
