"""`agreement` and `events`, against scikit-image and a per-mask reference implementation."""

import numpy as np
import pytest
from helpers import CATEGORIES, make_segment

import pantk

SCORE_NAMES = ["aji", "dice", "voi_split", "voi_merge", "adapted_rand_error"]


def compute_agreement_scores(truth, pred):
    return [pantk.evaluate(truth, pred).agreement()[name].item() for name in SCORE_NAMES]


def generate_label_map(rng):
    coarse = rng.integers(0, 9, (5, 6)) * rng.integers(0, 2, (5, 6))
    coarse[0, :2] = 1, 2
    return np.roll(coarse.repeat(3, 0).repeat(2, 1), rng.integers(0, 2, 2), (0, 1))


def get_object_masks(pixels):
    return {int(id_): pixels == id_ for id_ in np.unique(pixels) if id_}


def compute_reference_aji(truth, pred):
    pred_masks, matched_ids, intersection, union = get_object_masks(pred), set(), 0, 0
    for mask in get_object_masks(truth).values():
        ious = {
            id_: (mask & pred_mask).sum() / (mask | pred_mask).sum()
            for id_, pred_mask in pred_masks.items()
        }
        best_id = max(ious, key=ious.get)
        if ious[best_id]:
            matched_ids.add(best_id)
            intersection += (mask & pred_masks[best_id]).sum()
        union += (mask | pred_masks[best_id]).sum() if ious[best_id] else mask.sum()
    return intersection / (
        union + sum(pred_masks[id_].sum() for id_ in pred_masks.keys() - matched_ids)
    )


@pytest.mark.parametrize(
    ("truth", "pred", "expected"),
    [
        ([1, 1, 1, 2, 2, 0, 0, 0], [1, 1, 1, 1, 1, 0, 2, 0], [5 / 11, 10 / 11, 0, 0.970951, 3 / 7]),
        ([1, 1, 1, 1, 0, 0], [1, 1, 2, 0, 0, 0], [0.4, 6 / 7, 1.5, 0, 5 / 7]),
        ([1, 1, 0], [0, 0, 0], [0, 0, 0, 0, 0]),
        ([0, 0, 0], [1, 1, 0], [0, 0, np.nan, np.nan, np.nan]),
        ([0, 0, 0], [0, 0, 0], [np.nan] * 5),
        ([1, 1, -1, -1, 0], [1, 1, 1, 2, 0], [1, 1, 0, 0, 0]),
    ],
)
def test_agreement_matches_worked_examples(truth, pred, expected):
    assert compute_agreement_scores([truth], [pred]) == pytest.approx(
        expected, abs=1e-6, nan_ok=True
    )


def test_aji_breaks_ties_by_lower_id():
    truth = [[1, 1, 1, 0, 0, 0]]  # 1 / 3 with the single pixel, and 2 / 6 with the rest
    assert compute_agreement_scores(truth, [[1, 2, 2, 2, 2, 2]])[0] == 1 / (3 + 5)
    assert compute_agreement_scores(truth, [[2, 1, 1, 1, 1, 1]])[0] == 2 / (6 + 1)


def test_agreement_matches_references_on_random_maps():
    metrics = pytest.importorskip("skimage.metrics")
    rng = np.random.default_rng(0)
    truths, preds = ([generate_label_map(rng) for _ in range(30)] for _ in range(2))
    actual = pantk.evaluate(truths, preds, threshold=0.9).agreement()
    for image, (truth, pred) in enumerate(zip(truths, preds, strict=True)):
        dice = 2 * ((truth > 0) & (pred > 0)).sum() / ((truth > 0).sum() + (pred > 0).sum())
        split, merge = metrics.variation_of_information(truth, pred, ignore_labels=[0])
        expected = [
            compute_reference_aji(truth, pred),
            dice,
            split,
            merge,
            metrics.adapted_rand_error(truth, pred)[0],
        ]
        assert [actual[name].values[image] for name in SCORE_NAMES] == pytest.approx(
            expected, abs=1e-12
        )


def test_crowds_are_excluded_and_other_classes_are_background():
    segments = [make_segment(1, 1), make_segment(2, 3), make_segment(3, 1, iscrowd=1)]
    truth = pantk.from_arrays([[1, 1, 2, 2, 3]], segments=segments, categories=CATEGORIES)
    result = pantk.evaluate(truth, pantk.from_arrays([[1] * 5], segments=segments[:1], like=truth))
    assert result.agreement().dice.item() == 1
    assert result.sel(category=1).agreement().dice.item() == 2 * 2 / (2 + 4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2P_Functional_Planes", [0.480935, 0.672527, 0.392624, 1.356169, 0.512423]),
        ("EM_Data", [0.837567, 0.915320, 0.504385, 0.536372, 0.224953]),
    ],
)
def test_agreement_matches_expected_values_on_real_nuclei(real_data, name, expected):
    directory = real_data / "nuclei" / name
    means = pantk.evaluate(directory / "gt", directory / "prediction/Cellpose").agreement().mean()
    assert [means[name].item() for name in SCORE_NAMES] == pytest.approx(expected, abs=1e-6)


def test_event_is_reported_even_if_a_part_is_matched():
    events = pantk.evaluate([[1, 1, 1, 2, 2, 0, 3, 3]], [[1, 1, 1, 1, 1, 0, 9, 8]]).events
    assert events[["kind", "id", "parts", "n_parts", "outcome"]].values.tolist() == [
        ["merge", 1, (1, 2), 2, "tp"],
        ["split", 3, (8, 9), 2, "fn"],
    ]
    assert pantk.evaluate([[1]], [[1]]).events.columns.equals(events.columns)


def test_events_stay_within_a_class():
    options = {"divisor": 10, "categories": CATEGORIES}
    truth = pantk.from_arrays([[11, 31, 41, 42]], **options)
    result = pantk.evaluate(truth, pantk.from_arrays([[11, 11, 41, 41]], **options))
    assert result.events.name.tolist() == ["dog"]
    assert result.sel(category="person").events.empty


def test_events_match_reference_on_random_maps():
    rng = np.random.default_rng(1)
    truths = [rng.integers(0, 30, (4, 4)).repeat(2, 0).repeat(2, 1) for _ in range(20)]
    preds = [np.roll(truth // 4, 1, 0) + 40 * (rng.random((8, 8)) < 0.1) for truth in truths]
    expected = set()
    for image, pair in enumerate(zip(truths, preds, strict=True)):
        for kind, (part_map, parent_map) in (("merge", pair), ("split", pair[::-1])):
            for id_, parent_mask in get_object_masks(parent_map).items():
                part_ids = [
                    part_id
                    for part_id, part_mask in get_object_masks(part_map).items()
                    if parent_mask[part_mask].mean() > 0.5
                ]
                expected |= {(image, kind, id_, tuple(part_ids))} if len(part_ids) > 1 else set()
    events = pantk.evaluate(truths, preds).events[["image", "kind", "id", "parts"]]
    assert len(events) == len(expected) > 5
    assert set(events.itertuples(index=False, name=None)) == expected


@pytest.mark.parametrize(
    ("name", "model", "merge_count"),
    [
        ("2P_Functional_Planes", "Cellpose", 16),
        ("2P_Functional_Planes", "Stardist", 8),
        ("EM_Data", "U3D-BCD", 8),
    ],
)
def test_merge_counts_match_expected_values_on_real_nuclei(real_data, name, model, merge_count):
    directory = real_data / "nuclei" / name
    events = pantk.evaluate(directory / "gt", directory / "prediction" / model).events
    assert (events.kind == "merge").sum() == merge_count
