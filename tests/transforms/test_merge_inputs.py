"""The kinds of input that `merge` takes."""

import numpy as np
import pytest
from helpers import assert_same_counts, make_segment

import pantk

CATEGORIES = [{"id": 1, "name": "car", "isthing": 1}, {"id": 2, "name": "road", "isthing": 0}]
PIXELS = np.array([[1, 1, 2, 2, 2, 2]])
MASKS = np.array([[[1, 1, 0, 0, 0, 0]], [[0, 0, 1, 1, 0, 0]], [[0, 0, 0, 0, 1, 1]]], bool)
OUTPUT = {"masks": MASKS, "labels": [1, 2, 2], "scores": [0.9, 0.8, 0.7]}
PERFECT = {1: (1, 0, 0, 1), 2: (1, 0, 0, 1)}


def build_truth(*image_ids):
    segments = [[make_segment(1, 1), make_segment(2, 2)]] * len(image_ids)
    return pantk.from_arrays(
        [PIXELS] * len(image_ids), segments=segments, categories=CATEGORIES, image_ids=image_ids
    )


def test_stuff_masks_are_fused_and_filtered_by_area():
    truth = build_truth("a")
    assert_same_counts(
        pantk.evaluate(truth, pantk.merge([OUTPUT], like=truth, min_stuff_area=4)), PERFECT
    )
    filtered = pantk.merge([OUTPUT], like=truth, min_stuff_area=5)
    assert_same_counts(pantk.evaluate(truth, filtered), PERFECT | {2: (0, 0, 1, 0)})


def test_labels_may_be_class_names():
    truth = build_truth("a")
    merged = pantk.merge(
        [OUTPUT | {"labels": ["car", "road", "road"]}], like=truth, min_stuff_area=0
    )
    assert_same_counts(pantk.evaluate(truth, merged), PERFECT)


def test_scores_may_be_bfloat16():
    torch = pytest.importorskip("torch")
    truth, scores = build_truth("a"), torch.tensor(OUTPUT["scores"], dtype=torch.bfloat16)
    merged = pantk.merge([OUTPUT | {"scores": scores}], like=truth, min_stuff_area=0)
    assert_same_counts(pantk.evaluate(truth, merged), PERFECT)


def test_dict_by_image_id_may_have_empty_lists():
    truth = build_truth("a", "b")
    outputs = {"b": {"masks": [], "labels": [], "scores": []}, "a": OUTPUT}
    result = pantk.evaluate(truth, pantk.merge(outputs, like=truth, min_stuff_area=0))
    assert_same_counts(result, {1: (1, 0, 1, 1), 2: (1, 0, 1, 1)})
    assert result.sel(image=["a"]).pq == 1


@pytest.mark.parametrize(
    "arguments", [{"instances": {"b": OUTPUT}}, {"instances": [OUTPUT], "image_ids": ["b"]}]
)
@pytest.mark.parametrize("has_semantic", [False, True])
def test_subset_of_truth_is_merged(arguments, has_semantic):
    truth, options = build_truth("a", "b"), dict(arguments)
    semantic = {"b": PIXELS} if has_semantic else None
    merged = pantk.merge(
        options.pop("instances"), semantic, like=truth, min_stuff_area=0, **options
    )
    assert merged.image.values.tolist() == ["b"]
    assert_same_counts(pantk.evaluate(truth, merged, images="shared"), PERFECT)


def test_masks_without_labels_are_objects_of_one_class():
    truth = pantk.from_arrays([[1, 1, 2, 2, 3, 3]])
    assert_same_counts(
        pantk.evaluate(
            truth, pantk.merge([{"masks": MASKS, "scores": OUTPUT["scores"]}], like=truth)
        ),
        {1: (3, 0, 0, 3)},
    )
