"""`min_score`: filtering the tables must equal erasing the segments from the label maps."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import (
    CATEGORIES,
    STUFF,
    as_datasets,
    as_masks,
    encode_rle,
    generate_pairs,
    write_panoptic,
)

import pantk


def generate_scored_pairs(image_count=12, seed=3):
    """Things have scores in tenths, so that some equal `min_score`. Stuff has none."""
    pairs, rng = generate_pairs(image_count, seed), np.random.default_rng(seed)
    for thing in (
        entry for segments in pairs[3] for entry in segments if entry["category_id"] not in STUFF
    ):
        thing["score"] = int(rng.integers(1, 10)) / 10
    return pairs


def erase_low_scores(pairs, min_score):
    segment_lists = [
        [entry for entry in segments if entry.get("score", min_score) >= min_score]
        for segments in pairs[3]
    ]
    preds = [
        pred * np.isin(pred, [entry["id"] for entry in segments])
        for pred, segments in zip(pairs[2], segment_lists, strict=True)
    ]
    return as_datasets(pairs[0], pairs[1], preds, segment_lists)


@pytest.mark.parametrize("min_score", [0, 0.3, 0.7, 2])
@pytest.mark.parametrize(
    "rules", [{"measure": "boxes"}, {"boundary": 0.05}, {"metric": "pq_dagger"}, {"threshold": 0.2}]
)
def test_min_score_tables_equal_evaluation_of_erased_maps(min_score, rules):
    pairs = generate_scored_pairs()
    actual = pantk.evaluate(*as_datasets(*pairs), **rules).rescore(min_score=min_score)
    expected = pantk.evaluate(*erase_low_scores(pairs, min_score), **rules)
    for table in ("per_class", "per_image", "semantic", "confusion"):
        xr.testing.assert_equal(getattr(actual, table), getattr(expected, table))
    pd.testing.assert_frame_equal(actual.segments, expected.segments)
    for table in (actual.overlaps, expected.overlaps) if "boundary" in rules else ():
        table.loc[table["pred_kind"] == "void", ["pred_band", "both_bands"]] = 0  # void has no band
    pd.testing.assert_frame_equal(actual.overlaps, expected.overlaps)


def test_min_score_reads_no_pixels_and_is_reversible(tmp_path):
    pairs = generate_scored_pairs()
    truth, pred = (write_panoptic(tmp_path / f"{n}.json", *pairs[n : n + 2]) for n in (0, 2))
    unfiltered = pantk.evaluate(truth, pred)
    for path in tmp_path.glob("*/*.png"):
        path.unlink()
    expected_scores = {
        (image_id, entry["id"]): entry.get("score", -1)
        for image_id, segments in enumerate(pairs[3], 1)
        for entry in segments
    }
    scores = unfiltered.segments.query("side == 'pred'").set_index(["image", "id"])["score"]
    assert scores.fillna(-1).to_dict() == expected_scores

    unfiltered.rescore(min_score=0.8).save(tmp_path / "run.zarr")
    reopened = pantk.open_result(tmp_path / "run.zarr")
    halves = [reopened.sel(image=range(start, start + 6)) for start in (1, 7)]
    for result in (reopened, pickle.loads(pickle.dumps(reopened)), pantk.concat(halves)):
        assert "confidence ≥ 0.8" in repr(result) and result.provenance == "extension"
        assert result.pq == pytest.approx(pantk.evaluate(*erase_low_scores(pairs, 0.8)).pq)
        assert result.rescore(min_score=0.4).pq == pytest.approx(
            pantk.evaluate(*erase_low_scores(pairs, 0.4)).pq
        )
        assert result.rescore(min_score=None).pq == pytest.approx(unfiltered.pq)


def test_min_score_sweep_equals_evaluation_of_erased_maps():
    pairs = generate_scored_pairs()
    result, min_scores = pantk.evaluate(*as_datasets(*pairs)), np.arange(0.1, 0.8, 0.2)
    grid_sweep = result.sweep([0.5, 0.75], min_score=min_scores)
    assert grid_sweep.class_pq.dims == ("min_score", "threshold", "category")
    for min_score in (0.1, 0.3, 0.5, 0.7):
        expected = pantk.evaluate(*erase_low_scores(pairs, min_score), threshold=0.75).summary.pq
        np.testing.assert_allclose(grid_sweep.pq.sel(min_score=min_score, threshold=0.75), expected)
    score_sweep = result.rescore(threshold=0.75).sweep(min_score=min_scores)
    xr.testing.assert_equal(score_sweep, grid_sweep.sel(threshold=0.75, drop=True))
    assert result.sweep(min_score="auto").min_score.values.tolist() == [n / 20 for n in range(20)]


def test_sweep_plot_marks_best_min_score():
    """Matches score 0.9 and 0.5, and an FP 0.3: PQ is 4/5, then 1, then 2/3."""
    segments = [
        {"id": n, "category_id": 1, "score": score} for n, score in enumerate([0.9, 0.5, 0.3], 1)
    ]
    truth = pantk.from_arrays([[1, 2, 0]])
    result = pantk.evaluate(truth, pantk.from_arrays([[1, 2, 3]], segments=segments, like=truth))
    ax = result.plot.sweep(min_score=[0.7, 0.2, 0.4])
    assert ax.lines[0].get_ydata() == pytest.approx([80, 100, 200 / 3])
    assert [line.get_xydata().tolist() for line in ax.lines if line.get_label() == "best"] == [
        [[0.4, 100]]
    ]
    plt.close("all")


def test_compare_accepts_different_min_scores():
    result = pantk.evaluate(*as_datasets(*generate_scored_pairs()))
    filtered = result.rescore(min_score=0.5)
    comparison = pantk.compare({"filtered": filtered, "unfiltered": result})
    assert comparison.summary.pq.sel(group="all").values.tolist() == [filtered.pq, result.pq]
    assert "filtered: only predictions of confidence ≥ 0.5" in repr(comparison)
    assert "\nPQ at IoU > 0.5; " in repr(comparison) and "min_score" not in comparison.summary.attrs


def test_min_score_is_rejected_for_overlapping_or_merged_masks():
    pairs = generate_scored_pairs()
    truth, masks = as_datasets(*pairs)[0], as_masks(*pairs[2:])
    expected = pantk.evaluate(*erase_low_scores(pairs, 0.5)).pq
    assert pantk.evaluate(truth, masks).rescore(min_score=0.5).pq == pytest.approx(expected)

    full_mask = {
        "category_id": 1,
        "score": 0.05,
        "segmentation": encode_rle(np.ones(pairs[0][0].shape)),
    }
    masks["annotations"] = [{"score": 1} | annotation for annotation in masks["annotations"]]
    masks["annotations"].append({"image_id": 1, **full_mask})
    overlapping = pantk.evaluate(truth, pantk.open_coco(masks, overlap="score"))
    scenes = pantk.datasets.street_scenes(2, size=(48, 96))
    merged = pantk.merge(scenes.instances, scenes.semantic, like=scenes.truth)
    for result in (overlapping, pantk.evaluate(scenes.truth, merged)):
        for method in (result.rescore, result.sweep):
            with pytest.raises(
                pantk.InputError, match=r"min_score would reassign.*merge\(\.\.\., min_score=\)"
            ):
                method(min_score=0.5)


def test_min_score_uses_model_output_scores_and_rejects_invalid_input():
    segments_info = [{"id": 1, "label_id": 3, "score": 0.25}]
    truth = pantk.from_arrays([[31, 31]], divisor=10, categories=CATEGORIES)
    result = pantk.evaluate(
        truth, {"segmentation": np.array([[1, 1]]), "segments_info": segments_info}
    )
    assert (result.pq, result.rescore(min_score=0.3).pq) == (1, 0)
    with pytest.raises(pantk.InputError, match="min_score requires confidences"):
        pantk.evaluate(truth, truth).rescore(min_score=0.5)
    for invalid_score in (np.nan, "high", True):
        with pytest.raises(pantk.InputError, match=f"min_score must be .*got {invalid_score!r}"):
            result.rescore(min_score=invalid_score)
