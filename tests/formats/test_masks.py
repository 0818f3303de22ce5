"""Detection-style files and result lists, whose masks are the segments."""

import json

import numpy as np
import pytest
from helpers import (
    CATEGORIES,
    as_datasets,
    as_masks,
    assert_same_counts,
    encode_rle,
    generate_pairs,
    get_finding_codes,
    write_random_set,
)
from oracles import compute_hotcoco_counts, compute_reference_counts
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import pantk


def make_document(segmentations, shape, scores=None):
    annotations = [
        {"image_id": 1, "category_id": 1, "segmentation": item} for item in segmentations
    ]
    for annotation, score in zip(annotations, scores or (), strict=False):
        annotation["score"] = score
    images = [{"id": 1, "height": shape[0], "width": shape[1]}]
    return {"images": images, "annotations": annotations, "categories": CATEGORIES}


def read_pixels(document, **options):
    return pantk.open_coco(document, **options).labels.values[0]


def test_counts_are_independent_of_storage_format(tmp_path):
    truth, truth_segments, pred, pred_segments = pairs = generate_pairs(25, seed=13)
    pngs, arrays = write_random_set(tmp_path, 25, seed=13), as_datasets(*pairs)
    masks = tmp_path / "masks.json"
    masks.write_text(json.dumps(as_masks(truth, truth_segments)))
    results = as_masks(pred, pred_segments)["annotations"]
    shuffled = [results[index] for index in np.random.default_rng(0).permutation(len(results))]
    expected = compute_hotcoco_counts(*pngs)
    for truth_input in (pngs[0], arrays[0], masks):
        for pred_input in (pngs[1], arrays[1], as_masks(pred, pred_segments), shuffled):
            assert_same_counts(pantk.evaluate(truth_input, pred_input), expected)


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_polygon_rasterization_matches_pycocotools():
    rng = np.random.default_rng(14)
    for _ in range(25):
        shape = rng.integers(5, 60, 2).tolist()
        polygons = [
            rng.uniform(-10, 70, n).tolist() for n in rng.integers(6, 16, rng.integers(1, 4))
        ]
        expected = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, *shape)))
        np.testing.assert_equal(read_pixels(make_document([polygons], shape)), expected)


@pytest.mark.parametrize("counts", ["121", b"121", [1, 2, 1], [1.0, 2, 1, 0], np.array([1, 2, 1])])
def test_rle_counts_decode_from_every_type(counts):
    assert read_pixels(make_document([{"size": [2, 2], "counts": counts}], (2, 2))).tolist() == [
        [0, 1],
        [1, 0],
    ]


@pytest.mark.parametrize(
    "counts", ["12", "1211", "1é", "1街", "12~", [], [5, -1], [1.5, 2.5], 4, None]
)
def test_invalid_rle_raises(counts):
    document = make_document([{"size": [2, 2], "counts": counts}], (2, 2))
    with pytest.raises(ValueError, match=r"RLE of annotations\[0\]"):
        pantk.evaluate(document, document)


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
@pytest.mark.parametrize("order", ["score", "larger", "smaller", "first", "last"])
def test_overlap_option_sets_mask_priority(order):
    rng = np.random.default_rng(15)
    for _ in range(8):
        masks = rng.random((6, 3, 4)) < rng.uniform(0.2, 0.6, (6, 1, 1))
        scores, areas = rng.integers(0, 3, 6) / 2, masks.sum(axis=(1, 2))
        sort_keys = {"score": -scores, "larger": -areas, "smaller": areas, "first": np.arange(6)}
        expected = np.zeros((3, 4), int)
        for mask_index in np.argsort(sort_keys.get(order, -np.arange(6)), kind="stable"):
            expected[masks[mask_index] & (expected == 0)] = mask_index + 1
        dataset = pantk.open_coco(
            make_document(map(encode_rle, masks), (3, 4), list(scores)), overlap=order
        )
        np.testing.assert_equal(dataset.labels.values[0], expected)
        contested_count = (masks.sum(axis=0) > 1).sum()
        assert dataset.contested_pixels.values.tolist() == [contested_count]
        for pred in (dataset, dataset.compute()):
            metadata = pantk.evaluate(dataset, pred).inputs["pred"]
            assert (metadata["merge_rule"], metadata["contested_pixels"]) == (
                {"order": order},
                contested_count,
            )


OVERLAPPING = [encode_rle([[1, 1, 0]]), encode_rle([[0, 1, 1]])]


def test_last_mask_has_priority_unless_scores_differ():
    assert read_pixels(make_document(OVERLAPPING, (1, 3))).tolist() == [[1, 2, 2]]
    assert read_pixels(make_document(OVERLAPPING, (1, 3), [1, 1])).tolist() == [[1, 2, 2]]
    disjoint = [encode_rle([[1, 0, 0]]), encode_rle([[0, 1, 1]])]
    assert read_pixels(make_document(disjoint, (1, 3), [0.9, 0.1])).tolist() == [[1, 2, 2]]
    with pytest.raises(ValueError, match=r"image 1.*overlap=.*pantk\.merge"):
        pantk.open_coco(make_document(OVERLAPPING, (1, 3), [0.9, 0.1]))


@pytest.mark.parametrize(
    ("options", "pattern"),
    [({"overlap": "score"}, "no score"), ({"overlap": "best"}, "one of"), ({"void": 9}, "void=")],
)
def test_invalid_options_for_masks_raise(options, pattern):
    with pytest.raises(ValueError, match=pattern):
        pantk.open_coco(make_document(OVERLAPPING, (1, 3)), **options)


def test_annotation_ids_and_areas_are_ignored():
    document = make_document([encode_rle([[1, 0]]), encode_rle([[0, 1]])], (1, 2))
    for annotation in document["annotations"]:
        annotation.update(id=0, area=500)
    assert_same_counts(pantk.evaluate(document, document), {1: (2, 0, 0, 2)})


def test_fully_covered_predicted_mask_is_dropped():
    truth = make_document([encode_rle([[1, 1]])], (1, 2))
    with pytest.warns(pantk.DataWarning):
        result = pantk.evaluate(
            truth, make_document([encode_rle([[1, 0]]), encode_rle([[1, 1]])], (1, 2))
        )
    finding = result.findings[get_finding_codes(result).index("dropped_segment")]
    assert (finding.side, finding.details["count"]) == ("pred", 1)
    assert_same_counts(result, {1: (1, 0, 0, 1)})


def test_empty_result_list_gives_false_negatives():
    assert_same_counts(
        pantk.evaluate(make_document([encode_rle([[1]])], (1, 1)), []), {1: (0, 0, 1, 0)}
    )


def test_polygon_results_inherit_truth_image_sizes():
    results = make_document([[[0, 0, 2, 0, 2, 2, 0, 2]]], (2, 3))["annotations"]
    truth = pantk.open_coco(make_document([encode_rle([[1, 1, 0], [1, 1, 0]])], (2, 3)))
    assert pantk.evaluate(truth, pantk.open_coco(results, like=truth)).pq == 1
    with pytest.raises(ValueError, match="like=truth"):
        pantk.open_coco(results)


@pytest.mark.parametrize("coco_class", [COCO, pantk.COCO])
def test_coco_objects_give_reference_counts(tmp_path, coco_class):
    truth, truth_segments, pred, pred_segments = pairs = generate_pairs(4, seed=16)
    (tmp_path / "truth.json").write_text(
        json.dumps({"info": {}, **as_masks(truth, truth_segments)})
    )
    results = [
        {
            "image_id": np.int64(annotation["image_id"]),
            "category_id": np.int32(annotation["category_id"]),
            "score": np.float32(0.5),
            "segmentation": {
                **annotation["segmentation"],
                "counts": annotation["segmentation"]["counts"].encode(),
            },
        }
        for annotation in as_masks(pred, pred_segments)["annotations"]
    ]
    coco = coco_class(str(tmp_path / "truth.json"))
    result = pantk.evaluate(coco, pantk.open_coco(coco.loadRes(results)))
    assert_same_counts(result, compute_reference_counts(*pairs))
