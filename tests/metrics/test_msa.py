"""Mean segmentation accuracy, against a worked case, a brute-force implementation and stardist."""

import itertools

import numpy as np
import pytest

import pantk

THRESHOLDS = [percent / 100 for percent in range(50, 100, 5)]


def compute_msa(truth, pred, **rules):
    options = {"components": False, "dims": ("image", "y", "x")}
    return pantk.evaluate(truth, pred, **options, **rules).to_dict(scores="msa")["msa"]


def compute_reference_accuracy(truth, pred, threshold):
    """Try every one-to-one assignment."""
    truth_masks, pred_masks = (
        [side == id_ for id_ in np.unique(side) if id_] for side in (truth, pred)
    )
    fewer, more = sorted((truth_masks, pred_masks), key=len)
    tp = max(
        sum((a & b).sum() / (a | b).sum() >= threshold for a, b in zip(fewer, chosen, strict=True))
        for chosen in itertools.permutations(more, len(fewer))
    )
    return tp / (len(fewer) + len(more) - tp)


def generate_images(seed):
    """Short runs, so that IoUs often equal a threshold."""
    rng = np.random.default_rng(seed)
    truth = np.sort(rng.integers(0, 4, (5, 1, 10)), axis=-1)
    return truth, np.where(rng.random(truth.shape) < 0.2, rng.integers(0, 5, truth.shape), truth)


def test_two_objects_with_iou_three_quarters_and_one():
    expected = (6 * 1 + 4 * (1 / 3)) / 10
    assert compute_msa([[[1, 1, 1, 1, 2]]], [[[1, 1, 1, 0, 2]]]) == pytest.approx(expected)
    assert round(expected, 4) == 0.7333


def test_empty_images_are_omitted_and_false_positives_score_zero():
    assert compute_msa([[[1]], [[0]], [[0]]], [[[1]], [[0]], [[1]]]) == 0.5


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("rules", [{}, {"threshold": 0.8, "boundary": 0.1}])
def test_msa_equals_brute_force_under_any_pq_rules(seed, rules):
    truth, pred = generate_images(seed)
    expected = np.mean(
        [
            compute_reference_accuracy(*pair, threshold)
            for pair in zip(truth, pred, strict=True)
            for threshold in THRESHOLDS
        ]
    )
    assert compute_msa(truth, pred, **rules) == pytest.approx(expected)


def test_msa_equals_stardists_mean_accuracy():
    matching = pytest.importorskip("stardist.matching").matching
    truth = np.repeat(np.arange(1, 7), 47).reshape(1, 1, -1).repeat(4, axis=0)
    pred = np.stack(
        [np.roll(image, shift) for image, shift in zip(truth, (1, 4, 9, 14), strict=True)]
    )
    expected = [
        stats.accuracy
        for pair in zip(truth, pred, strict=True)
        for stats in matching(*pair, thresh=THRESHOLDS)
    ]
    assert compute_msa(truth, pred) == pytest.approx(np.mean(expected))
