"""PQ†, Boundary PQ, semantic scores and the microscopy conventions."""

import numpy as np
import pytest
from helpers import (
    CATEGORIES,
    STUFF,
    THINGS,
    as_datasets,
    assert_same_counts,
    generate_pairs,
    get_counts,
    make_segment,
    write_panoptic,
)
from oracles import compute_reference_counts, find_best_matching

import pantk
from pantk.engine import tiles
from pantk.metrics import assignment


def build_semantic_dataset(maps):
    return pantk.from_arrays(maps, encoding="semantic", categories=CATEGORIES)


def test_pq_dagger_matches_worked_example():
    truth = [[[7] * 10 + [12] * 5], [[7] * 90], [[12] * 25]]
    pred = [[[7] * 2 + [255] * 13], [[7] * 90], [[7] * 25]]
    result = pantk.evaluate(
        build_semantic_dataset(truth), build_semantic_dataset(pred), metric="pq_dagger"
    )
    assert result.per_class.pq.sel(category=[7, 12]).values == pytest.approx([0.6, 0])


def test_pq_dagger_matches_reference_on_random_maps():
    pairs = generate_pairs(30, seed=5)
    expected = {key: row for key, row in compute_reference_counts(*pairs).items() if key in THINGS}
    for category in STUFF:
        ious = []
        for truth, truth_segments, pred, pred_segments in zip(*pairs, strict=True):
            truth_mask, pred_mask = (
                np.isin(
                    pixels, [entry["id"] for entry in segments if entry["category_id"] == category]
                )
                for pixels, segments in ((truth, truth_segments), (pred, pred_segments))
            )
            if truth_mask.any():
                ious.append(
                    (truth_mask & pred_mask).sum() / (truth_mask | (pred_mask & (truth != 0))).sum()
                )
        expected[category] = (len(ious), 0, 0, sum(ious))
    assert_same_counts(pantk.evaluate(*as_datasets(*pairs), metric="pq_dagger"), expected)


@pytest.mark.parametrize(
    ("shift", "background", "expected"),
    [
        (1, 7, {1: (1, 0, 0, 0.714286), 7: (1, 0, 0, 0.902605)}),
        (2, 7, {1: (0, 1, 1, 0), 7: (1, 0, 0, 0.814255)}),
        (1, 255, {1: (1, 0, 0, 0.774059)}),
    ],
)
def test_boundary_pq_matches_original_implementation(shift, background, expected):
    truth = np.full((100, 100), background)
    truth[30:70, 30:70] = 1
    result = pantk.evaluate(
        build_semantic_dataset(truth),
        build_semantic_dataset(np.roll(truth, shift, 1)),
        boundary=0.02,
    )
    assert get_counts(result) == {
        key: pytest.approx(row, abs=1e-6) for key, row in expected.items()
    }


LAYOUTS = {
    "unchanged": lambda dataset: dataset,
    "loaded": lambda dataset: dataset.load(),
    "chunked": lambda dataset: dataset.chunk(image=4, y=13, x=17),
}


@pytest.mark.parametrize("ratio", [0.02, 0.05, 0.4])
@pytest.mark.parametrize("tile_pixels", [200, tiles.TILE_PIXELS])
def test_boundary_pq_is_independent_of_layout_and_tile_size(
    monkeypatch, tmp_path, ratio, tile_pixels
):
    monkeypatch.setattr(tiles, "TILE_PIXELS", tile_pixels)
    truth, truth_segments, pred, pred_segments = pairs = generate_pairs(8, seed=6)
    expected = compute_reference_counts(*pairs, threshold=0.2, boundary=ratio)
    fortran_maps = [[np.asfortranarray(pixels) for pixels in maps] for maps in (truth, pred)]
    truth_path = write_panoptic(tmp_path / "t.json", truth, truth_segments)
    for inputs in [
        *(map(layout, as_datasets(*pairs)) for layout in LAYOUTS.values()),
        as_datasets(fortran_maps[0], truth_segments, fortran_maps[1], pred_segments),
        as_datasets(fortran_maps[0], truth_segments, pred, pred_segments),
        (truth_path, as_datasets(*pairs)[1]),
    ]:
        result = pantk.evaluate(*inputs, threshold=0.2, boundary=ratio)
        assert_same_counts(result, expected)
    assert_same_counts(
        result.rescore(boundary=None), compute_reference_counts(*pairs, threshold=0.2)
    )


def test_boundary_band_follows_segments_not_pixel_values():
    pred = np.ones((20, 30), int)
    pred[:, 15:] = 2
    fused = pantk.from_arrays(
        pred, segments=[make_segment(1, 7), make_segment(2, 7)], fuse_stuff=True
    )
    assert (
        pantk.evaluate(build_semantic_dataset(np.full((20, 30), 7)), fused, boundary=0.05).pq == 1
    )


def test_semantic_scores_skip_void_truth_and_miss_on_void_predictions():
    result = pantk.evaluate(
        build_semantic_dataset([[1, 1, 1, 1, 7, 255]]),
        build_semantic_dataset([[1, 1, 255, 3, 7, 7]]),
    )
    scores = result.semantic
    means = [scores[name].item() for name in ("mIoU", "fwIoU", "mAcc", "aAcc")]
    assert means == pytest.approx([(0.5 + 0 + 1) / 3, 3 / 5, (0.5 + 1) / 2, 3 / 5])
    assert scores.confusion.sel(category=1).values.tolist() == [2, 1, 0, 0, 0]
    assert scores.unpredicted.values.tolist() == [1, 0, 0, 0, 0]


def test_stardist_matches_at_the_threshold():
    assert pantk.evaluate([[1, 1]], [[1, 0]], protocol="stardist").pq == 0.5
    assert pantk.evaluate([[1, 1]], [[1, 0]]).pq == 0


@pytest.mark.parametrize("dense_cells", [assignment.DENSE_CELLS, 0], ids=["dense", "sparse"])
@pytest.mark.parametrize("threshold", [0.05, 0.15, 0.25])
def test_stardist_finds_optimal_assignment(monkeypatch, threshold, dense_cells):
    monkeypatch.setattr(assignment, "DENSE_CELLS", dense_cells)
    truths, preds = np.random.default_rng(7).integers(0, 6, (2, 60, 3, 5))
    expected = []
    for truth, pred in zip(truths, preds, strict=True):
        pairs = [
            (t, p, ((truth == t) & (pred == p)).sum() / max(((truth == t) | (pred == p)).sum(), 1))
            for t in range(1, 6)
            for p in range(1, 6)
        ]
        expected.append(find_best_matching([pair for pair in pairs if pair[2] >= threshold]))
    result = pantk.evaluate(list(truths), list(preds), threshold=threshold, protocol="stardist")
    actual = np.stack([result.per_image.tp, result.per_image.iou_sum], axis=1)
    np.testing.assert_allclose(actual, expected)


def test_image_average_excludes_empty_images():
    truth, pred = [[[1, 1, 0]], [[1, 2, 3]], [[0, 0, 0]]], [[[1, 1, 0]], [[0, 0, 0]], [[0, 0, 0]]]
    assert pantk.evaluate(truth, pred).pq == pytest.approx(0.4)
    result = pantk.evaluate(truth, pred, average="image")
    assert result.pq == 0.5
    np.testing.assert_equal(result.per_image.pq.values, [1, 0, np.nan])


def test_image_average_first_averages_classes_within_each_image():
    truth, pred = (
        build_semantic_dataset([[[1, 3, 7]], [[1, 1, 1]]]),
        build_semantic_dataset([[[1, 255, 7]], [[255] * 3]]),
    )
    summary = pantk.evaluate(truth, pred, average="image").summary
    assert summary.pq.values == pytest.approx([(2 / 3 + 0) / 2, (1 / 2 + 0) / 2, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"threshold": value}, f"threshold must .*got {value!r}")
            for value in (50, 1, -0.1, np.nan, "0.5")
        ),
        *(
            ({"boundary": value}, f"boundary must .*got {value!r}")
            for value in (0, 3, True, "wide")
        ),
        ({"protocol": "coco"}, "protocol .*'stardist', .*'coco'"),
        ({"metric": "iou"}, "metric .*'pq_dagger', .*'iou'"),
        ({"average": "macro"}, "average .*'image', .*'macro'"),
        ({"images": "some"}, "images .*'shared', .*'some'"),
        ({"workers": 0}, "workers .*>= 1, got 0"),
        ({"protocol": "stardist", "threshold": 0}, "above 0"),
        ({"metric": "pq_dagger"}, "no category has isthing=0"),
        ({"metric": "pq_dagger", "boundary": 0.02}, "no boundary form"),
    ],
)
def test_invalid_evaluate_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        pantk.evaluate([[1]], [[1]], **options)


def test_threshold_none_selects_default():
    result = pantk.evaluate([[1]], [[1]], threshold=None)
    assert result.rules.threshold == 0.5


def test_boundary_requires_2d_images_and_measured_bands():
    volume = pantk.from_arrays(np.ones((2, 2, 2), int), dims=("z", "y", "x"))
    with pytest.raises(ValueError, match="requires 2D images"):
        pantk.evaluate(volume, volume, boundary=0.02)
    with pytest.raises(ValueError, match="were not measured"):
        pantk.evaluate([[1]], [[1]]).rescore(boundary=0.02)
