"""Parity with other evaluators and with a reference implementation, on random maps."""

import numpy as np
import pytest
from helpers import (
    as_datasets,
    assert_same_counts,
    generate_pairs,
    make_segment,
    write_panoptic,
    write_random_set,
)
from oracles import (
    compute_hotcoco_counts,
    compute_panopticapi_counts,
    compute_reference_counts,
    run_hotcoco,
)

import pantk


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_random_set(tmp_path_factory.mktemp("peers"), 150, seed=1)


@pytest.mark.parametrize("protocol", ["default", "panopticapi"])
@pytest.mark.parametrize(
    "compute_peer_counts", [compute_hotcoco_counts, compute_panopticapi_counts]
)
def test_counts_match_hotcoco_and_panopticapi(paths, compute_peer_counts, protocol):
    result = pantk.evaluate(*paths, protocol=protocol)
    assert set(result.segments.outcome) == {"tp", "fp", "fn", "ignored", "crowd"}
    assert_same_counts(result, compute_peer_counts(*paths))


def test_group_means_match_hotcoco(paths):
    summary, expected = pantk.evaluate(*paths).summary, run_hotcoco(*paths).results()
    for group in ("All", "Things", "Stuff"):
        actual = {key: summary[key].sel(group=group.lower()).item() for key in expected[group]}
        assert actual == pytest.approx(expected[group], abs=1e-12)


def test_per_image_scores_match_single_image_evaluation(tmp_path):
    truth, truth_segments, pred, pred_segments = pairs = generate_pairs(5, seed=2)
    per_image = pantk.evaluate(*as_datasets(*pairs)).per_image
    for index in range(5):
        expected = run_hotcoco(
            write_panoptic(tmp_path / "truth.json", [truth[index]], [truth_segments[index]]),
            write_panoptic(tmp_path / "pred.json", [pred[index]], [pred_segments[index]]),
        ).results()["All"]
        for score in ("pq", "sq", "rq"):
            assert per_image[score][index] == pytest.approx(expected[score])


def test_semantic_scores_match_hotcoco(paths):
    actual, peer_report = pantk.evaluate(*paths).semantic, run_hotcoco(*paths).report()
    for name in ("mIoU", "fwIoU", "mAcc", "aAcc"):
        assert actual[name].item() == pytest.approx(peer_report["metrics"][name], abs=1e-12)
    for name in ("IoU", "Acc"):
        expected = [peer_report["per_class"][category][name] for category in actual["name"].values]
        assert actual[name].values == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("threshold", [0, 0.1, 0.25, 0.4, 0.5, 0.75, 0.9])
def test_counts_match_reference_at_any_threshold(threshold):
    pairs = generate_pairs(40, seed=3)
    expected = compute_reference_counts(*pairs, threshold)
    assert_same_counts(pantk.evaluate(*as_datasets(*pairs), threshold=threshold), expected)
    assert_same_counts(pantk.evaluate(*as_datasets(*pairs)).rescore(threshold=threshold), expected)


@pytest.mark.parametrize("threshold", [0, 0.15, 0.3])
def test_greedy_matching_matches_reference_with_many_ties(threshold):
    truth, pred = np.random.default_rng(4).integers(0, 5, (2, 300, 2, 5))
    truth_segments, pred_segments = (
        [[make_segment(id, 1) for id in np.unique(pixels[pixels > 0]).tolist()] for pixels in maps]
        for maps in (truth, pred)
    )
    pairs = (truth, truth_segments, pred, pred_segments)
    result = pantk.evaluate(*as_datasets(*pairs), threshold=threshold)
    assert_same_counts(result, compute_reference_counts(*pairs, threshold))
