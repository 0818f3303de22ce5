"""Boxes, centroids and nearest segments, compared with np.nonzero on each segment's mask."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import (
    CATEGORIES,
    as_datasets,
    as_masks,
    generate_pairs,
    get_finding_codes,
    make_segment,
    write_random_set,
)

import pantk
from pantk.cli import main
from pantk.engine import tiles
from pantk.measure import boxes


def assert_boxes_match_masks(result, pairs, dims):
    assert len(result.segments) > 5
    for row in result.segments.to_dict("records"):
        pixels = pairs[0 if row["side"] == "truth" else 2][row["image"] - 1]
        for dim, indices in zip(dims, np.nonzero(pixels == row["id"]), strict=True):
            assert (row[f"{dim}_min"], row[f"{dim}_max"]) == (indices.min(), indices.max())
            assert row[f"{dim}_centre"] == pytest.approx(indices.mean())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("tile_pixels", [37, 10**6])
@pytest.mark.parametrize(
    ("dims", "shape"), [("x", [90]), ("yx", [17, 23]), ("zyx", [5, 2, 9]), ("abde", [4, 3, 5, 6])]
)
def test_boxes_match_masks_for_any_ndim_memory_order_and_tiling(
    monkeypatch, dims, shape, tile_pixels, order
):
    monkeypatch.setattr(tiles, "TILE_PIXELS", tile_pixels)
    pairs = generate_pairs(4, seed=len(dims), shape=shape)
    ordered_pairs = [
        [np.asarray(label_map, order=order) for label_map in column] if index in (0, 2) else column
        for index, column in enumerate(pairs)
    ]
    sides = as_datasets(*ordered_pairs, dims=tuple(dims))
    assert_boxes_match_masks(pantk.evaluate(*sides, measure=["boxes"]), pairs, dims)
    assert_boxes_match_masks(pantk.evaluate(*sides).measure("boxes"), pairs, dims)


def test_boxes_match_masks_when_runs_span_rows_and_planes():
    flat = np.repeat([1, 2, 3, 4, 5, 6], [3, 4, 9, 30, 1, 13])
    pairs = [flat.reshape(3, 4, 5)], None, [flat[::-1].reshape(3, 4, 5)]
    sides = (
        pantk.from_arrays(pairs[index], dims=("z", "y", "x"), image_ids=[1]) for index in (0, 2)
    )
    assert_boxes_match_masks(pantk.evaluate(*sides, measure="boxes"), pairs, "zyx")


def test_boxes_are_unchanged_by_boundary_bands_and_rle_input(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 100)
    pairs = generate_pairs(3, seed=8, shape=(30, 34))
    assert_boxes_match_masks(
        pantk.evaluate(*as_datasets(*pairs), boundary=0.05, measure="boxes"), pairs, "yx"
    )
    masks = pantk.evaluate(as_masks(*pairs[:2]), as_masks(*pairs[2:]), measure="boxes").segments
    arrays = pantk.evaluate(*as_datasets(*pairs), measure="boxes").segments
    columns = ["image", "side", "area", "y_min", "y_max", "x_min", "x_max", "x_centre"]
    assert sorted(masks[columns].values.tolist()) == sorted(arrays[columns].values.tolist())


def test_boxes_match_masks_via_sel_pickle_cli_and_evaluator(tmp_path):
    pairs, (truth, pred) = generate_pairs(4, seed=2), write_random_set(tmp_path, 4, seed=2)
    assert_boxes_match_masks(
        pantk.evaluate(truth, pred).sel(image=[3, 1]).measure(["boxes"]), pairs, "yx"
    )
    unpickled = pickle.loads(pickle.dumps(pantk.evaluate(truth, pred)))
    with pytest.raises(pantk.InputError, match=r"truth=.*pred="):
        unpickled.measure("boxes")
    assert_boxes_match_masks(unpickled.measure("boxes", truth=truth, pred=pred), pairs, "yx")
    assert "y_min" not in unpickled.segments

    arguments = ["--gt", truth, "--pred", pred, "--measure", "boxes", "--save", tmp_path / "r.zarr"]
    assert main(["eval", *map(str, arguments)]) == 0
    assert_boxes_match_masks(pantk.open_result(tmp_path / "r.zarr"), pairs, "yx")
    evaluator = pantk.Evaluator(CATEGORIES, measure="boxes")
    for image_id, (truth_map, truth_segments, pred_map, pred_segments) in enumerate(
        zip(*pairs, strict=True), 1
    ):
        evaluator.update(
            [truth_map],
            [pred_map],
            image_ids=[image_id],
            truth_segments=[truth_segments],
            pred_segments=[pred_segments],
        )
    assert_boxes_match_masks(evaluator.result(), pairs, "yx")


def test_boxes_are_computed_only_for_valid_measure_option(monkeypatch):
    monkeypatch.setattr(boxes, "compute_run_extents", None)
    lazy = da.ones((4, 4), chunks=2, dtype=int)
    assert not any(name.startswith("y_") for name in pantk.evaluate(lazy, lazy).segments)
    with pytest.raises(pantk.InputError, match=r"measure.*'boxes', 'distances'.*'box'"):
        pantk.evaluate(lazy, lazy, measure=["box"])


def test_empty_segment_has_nan_box():
    segments = [make_segment(1, 3), make_segment(2, 3)]
    truth = pantk.from_arrays([[0, 1]], segments=segments, categories=CATEGORIES)
    pred = pantk.from_arrays([[0, 1]], segments=segments[:1], categories=CATEGORIES)
    with pytest.warns(pantk.DataWarning):
        result = pantk.evaluate(truth, pred, measure="boxes")
    assert "empty_segment" in get_finding_codes(result)
    table = result.segments
    assert table["x_min"].isna().tolist() == table["x_centre"].isna().tolist() == [0, 1, 0]


def test_nearest_is_highest_iou_segment_of_any_class():
    truths, truth_segments, preds, pred_segments = pairs = generate_pairs(40, seed=5)
    table, cross_class_count = pantk.evaluate(*as_datasets(*pairs)).segments, 0
    for row in table.itertuples():
        if row.outcome not in ("fn", "fp"):
            assert pd.isna([row.nearest, row.nearest_category, row.nearest_iou]).all()
            continue
        truth, pred, candidates = truths[row.image - 1], preds[row.image - 1], []
        for candidate in (pred_segments if row.side == "truth" else truth_segments)[row.image - 1]:
            truth_id, pred_id = (
                (row.id, candidate["id"]) if row.side == "truth" else (candidate["id"], row.id)
            )
            if intersection := ((truth == truth_id) & (pred == pred_id)).sum():
                union = ((truth == truth_id) | ((pred == pred_id) & (truth != 0))).sum()
                candidates.append(
                    (intersection / union, intersection, -candidate["id"], candidate["category_id"])
                )
        if not candidates:
            assert pd.isna(row.nearest) and row.nearest_iou == 0
            continue
        iou, _, id, category = max(candidates)
        assert (row.nearest, row.nearest_category, row.nearest_iou) == (-id, category, iou)
        cross_class_count += category != row.category
    assert cross_class_count > 10
