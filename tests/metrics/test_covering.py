"""Parsing covering: worked examples, a reference implementation, and DeepLab's values."""

from collections import defaultdict

import numpy as np
import pytest
from helpers import CATEGORIES, STUFF, THINGS, as_datasets, generate_pairs, make_segment

import pantk


def evaluate_cars(truths, preds):
    """Score one-row images in which 0 is void and every other value is a car."""
    columns = []
    for rows in (truths, preds):
        maps = [np.array([row]) for row in rows]
        columns += [maps, [[make_segment(id, 3) for id in set(row) - {0}] for row in rows]]
    return pantk.evaluate(*as_datasets(*columns))


def test_one_prediction_covers_several_segments_and_void_is_excluded():
    covering = evaluate_cars([[1, 1, 1, 2, 0]], [[1, 1, 1, 1, 1]]).covering()
    assert covering.pc.dims == ("group",) and covering.class_pc.dims == ("category",)
    assert covering.pc.values == pytest.approx([0.625, 0.625, 0])
    assert covering.n.values.tolist() == [1, 1, 0]
    assert covering.class_pc.to_series().dropna().to_dict() == {3: pytest.approx(0.625)}


@pytest.mark.parametrize(("normalize", "expected"), [(True, 0.625), (False, 0.5)])
def test_normalize_weights_segments_by_fraction_of_image(normalize, expected):
    result = evaluate_cars([[1, 1], [1, 1, 1, 1]], [[1, 1], [1, 2, 3, 4]])
    assert result.covering(normalize=normalize).pc[0] == pytest.approx(expected)


def test_background_stays_in_the_union():
    assert pantk.evaluate([[1, 1, 0, 0]], [[1, 1, 1, 1]]).covering().pc[0] == 0.5


def compute_reference_covering(pairs, normalize):
    ious, weights = defaultdict(list), defaultdict(list)
    for truth, truth_segments, pred, pred_segments in zip(*pairs, strict=True):
        objects = [entry for entry in truth_segments if not entry["iscrowd"]]
        is_evaluated = np.isin(truth, [entry["id"] for entry in objects])
        for entry in objects:
            mask, category = truth == entry["id"], entry["category_id"]
            pred_masks = [
                (pred == pred_segment["id"]) & is_evaluated
                for pred_segment in pred_segments
                if pred_segment["category_id"] == category
            ]
            ious[category].append(
                max(
                    [
                        0,
                        *(
                            (mask & pred_mask).sum() / (mask | pred_mask).sum()
                            for pred_mask in pred_masks
                        ),
                    ]
                )
            )
            weights[category].append(mask.mean() if normalize else mask.sum())
    return {category: np.average(ious[category], weights=weights[category]) for category in ious}


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_covering_matches_reference_on_random_maps(seed, normalize):
    pairs = generate_pairs(8, seed)
    expected = compute_reference_covering(pairs, normalize)
    rules = {"threshold": 0.1 * seed, "boundary": 0.05 if seed % 2 else None}  # ignored by covering
    result = pantk.evaluate(*as_datasets(*pairs), **rules)
    covering = result.covering(normalize=normalize)
    assert covering.class_pc.to_series().dropna().to_dict() == pytest.approx(expected)
    groups = [[category["id"] for category in CATEGORIES], THINGS, STUFF]
    means = [np.mean([expected[id] for id in ids if id in expected]) for ids in groups]
    assert covering.pc.values == pytest.approx(means)
    assert result.sel(category=THINGS).covering(normalize=normalize).pc[0] == pytest.approx(
        means[1]
    )


def test_covering_of_sample_matches_deeplab(sample_directory):
    pc = pantk.evaluate("data/truth.json", "data/baseline.json").covering().pc.values
    assert pc[0] == pytest.approx(0.5976228701, abs=1e-10)
    assert pc[1:] == pytest.approx([0.5070726, 0.6519530], abs=1e-7)
