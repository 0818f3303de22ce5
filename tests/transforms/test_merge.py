import json

import numpy as np
import pytest
from helpers import CATEGORIES, STUFF, THINGS, expect_finding
from PIL import Image
from pycocotools import mask as coco_mask

import pantk
from pantk.cli import main

SHAPE = (120, 150)


def encode_rle(mask):
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": list(mask.shape), "counts": encoded["counts"].decode()}


def generate_detector_output(seed, image_count=6):
    """Generate overlapping disks with tied scores, and a class map, for each image."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(SHAPE)
    instances, classes = [], []
    for _ in range(image_count):
        instance_count = rng.integers(0, 9)
        disks = [
            np.hypot(y - rng.integers(120), x - rng.integers(150)) < rng.integers(35)
            for _ in range(instance_count)
        ]
        scores = rng.integers(2, 10, instance_count) / 10
        masks = np.reshape(disks, (instance_count, *SHAPE)).astype(bool)
        instances.append(
            {"masks": masks, "labels": rng.choice(THINGS, instance_count), "scores": scores}
        )
        classes.append(rng.choice([*STUFF, *STUFF, THINGS[0]], (3, 3)).repeat(40, 0).repeat(50, 1))
    return instances, classes


def as_coco_results(instances, classes):
    things = [
        {
            "image_id": image,
            "category_id": int(label),
            "score": score,
            "segmentation": encode_rle(mask),
        }
        for image, detections in enumerate(instances)
        for mask, label, score in zip(*detections.values(), strict=True)
    ]
    stuff = [
        {"image_id": image, "category_id": int(label), "segmentation": encode_rle(pixels == label)}
        for image, pixels in enumerate(classes)
        for label in np.unique(pixels)
    ]
    return things, stuff


def make_empty_truth(image_count=6):
    return pantk.from_arrays(
        [np.zeros(SHAPE, int)] * image_count, segments=[[]] * image_count, categories=CATEGORIES
    )


def compute_reference_merge(detections, classes, order, min_score, max_overlap, min_stuff_area):
    """Return the segments as (category, mask) pairs, and the contested pixel count."""
    selected_indices = [
        index for index, score in enumerate(detections["scores"]) if score >= min_score
    ]
    areas, indices = detections["masks"].sum(axis=(1, 2)), np.arange(len(detections["scores"]))
    keys = {
        "score": -detections["scores"],
        "larger": -areas,
        "smaller": areas,
        "first": indices,
        "last": -indices,
    }
    is_unassigned, segments = np.ones(SHAPE, bool), []
    for index in sorted(selected_indices, key=lambda index: keys[order][index]):
        visible_mask = detections["masks"][index] & is_unassigned
        if visible_mask.any() and (areas[index] - visible_mask.sum()) / areas[index] <= max_overlap:
            segments.append((detections["labels"][index], visible_mask))
            is_unassigned = is_unassigned & ~visible_mask
    for label in STUFF:
        if (visible_mask := is_unassigned & (classes == label)).sum() >= max(min_stuff_area, 1):
            segments.append((label, visible_mask))
    return segments, (detections["masks"][selected_indices].sum(axis=0) > 1).sum()


def as_segment_set(segments):
    return {(int(label), mask.tobytes()) for label, mask in segments}


def get_segment_set(merged, image):
    image_dataset = merged.isel(image=image)
    pixels = image_dataset.labels.values
    labels = dict(
        zip(image_dataset.segment_id.values, image_dataset.segment_category.values, strict=True)
    )
    return as_segment_set((labels[id_], pixels == id_) for id_ in np.unique(pixels[pixels > 0]))


@pytest.mark.parametrize("order", ["score", "larger", "smaller", "first", "last"])
@pytest.mark.parametrize("limits", [(0, 1, 0), (0.5, 0.3, 3000)])
def test_merge_matches_reference_for_all_input_types(order, limits):
    instances, classes = generate_detector_output(seed=len(order))
    things, stuff = as_coco_results(instances, classes)
    rule = dict(
        zip(("min_score", "max_overlap", "min_stuff_area"), limits, strict=True), order=order
    )
    opened = pantk.from_arrays(classes, encoding="semantic").chunk(x=40)
    for inputs in ((instances, classes), (things, stuff), (things, opened), (instances, stuff)):
        merged = pantk.merge(*inputs, like=make_empty_truth(), **rule)
        assert json.loads(merged.attrs["merge_rule"]) == rule
        expected = [
            compute_reference_merge(*pair, **rule) for pair in zip(instances, classes, strict=True)
        ]
        assert merged.contested_pixels.values.tolist() == [contested for _, contested in expected]
        assert [get_segment_set(merged, index) for index in range(6)] == [
            as_segment_set(segments) for segments, _ in expected
        ]


def test_merge_matches_panopticapi(tmp_path):
    reference = pytest.importorskip("panopticapi.combine_semantic_and_instance_predictions")
    things, stuff = as_coco_results(*generate_detector_output(seed=9))
    images = [
        {"id": image_id, "height": 120, "width": 150, "file_name": f"{image_id}.jpg"}
        for image_id in range(6)
    ]
    colored_categories = [
        category | {"color": [20 * category["id"], 99, 99]} for category in CATEGORIES
    ]
    inputs = {
        "stuff": stuff,
        "things": things,
        "images": {"images": images},
        "classes": colored_categories,
    }
    for name, content in inputs.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    paths = [str(tmp_path / f"{name}.json") for name in inputs]
    reference.combine_predictions(
        *paths, str(tmp_path / "out"), str(tmp_path / "out.json"), 0.5, 0.5, 4096
    )

    merged = pantk.merge(
        paths[1],
        paths[0],
        like=make_empty_truth(),
        min_score=0.5,
        max_overlap=0.5,
        min_stuff_area=4096,
    )
    entries = json.loads((tmp_path / "out.json").read_text())["annotations"]
    assert len(entries) == 6
    for entry in entries:
        ids = np.asarray(Image.open(tmp_path / "out" / entry["file_name"])).astype(int) @ [
            1,
            256,
            65536,
        ]
        expected = as_segment_set(
            (segment["category_id"], ids == segment["id"]) for segment in entry["segments_info"]
        )
        assert get_segment_set(merged, entry["image_id"]) == expected


@pytest.mark.parametrize(("limit", "stuff_id"), [(11, 4), (12, 0)])
def test_values_equal_to_max_overlap_and_min_stuff_area_are_kept(limit, stuff_id):
    columns = np.arange(20)
    masks = [[(columns >= first) & (columns <= last)] for first, last in ((0, 5), (3, 8), (6, 10))]
    detections = {"masks": masks, "labels": [1, 1, 1], "scores": [0.9, 0.8, 0.7]}
    merged = pantk.merge(
        detections,
        np.full((1, 20), 7),
        categories=CATEGORIES,
        max_overlap=0.5,
        min_stuff_area=limit,
    )
    assert merged.labels.values.ravel().tolist() == [1] * 6 + [2] * 3 + [stuff_id] * 11


def test_stuff_results_of_one_class_are_fused():
    halves = [np.array([[1, 1, 0, 0]]), np.array([[0, 0, 1, 1]])]
    stuff = [{"image_id": 0, "category_id": 7, "segmentation": encode_rle(half)} for half in halves]
    no_detections = {"masks": np.zeros((0, 1, 4)), "labels": [], "scores": []}
    merged = pantk.merge(no_detections, stuff, categories=CATEGORIES, min_stuff_area=3)
    assert merged.labels.values.tolist() == [[[1, 1, 1, 1]]]


def test_merge_rule_is_preserved_in_results_coco_and_zarr(tmp_path):
    instances, classes = generate_detector_output(seed=1)
    truth = pantk.merge(instances, classes, categories=CATEGORIES, order="smaller")
    merged = pantk.merge(instances, classes, like=truth, min_score=0.4)
    contested = sum(
        compute_reference_merge(*pair, "score", 0.4, 1, 0)[1]
        for pair in zip(instances, classes, strict=True)
    )
    pantk.to_coco(merged, tmp_path / "a.json")
    pantk.to_zarr(merged, tmp_path / "a.zarr")
    for pred in (merged, merged.compute(), tmp_path / "a.json", tmp_path / "a.zarr"):
        result = pantk.evaluate(truth, pred)
        assert result.inputs["pred"]["contested_pixels"] == contested > 0
        for text in (repr(result), result._repr_html_()):
            assert "min_score=0.4" in text and f"{contested:,} contested" in text


def test_cli_merge_matches_reference(tmp_path):
    instances, classes = generate_detector_output(seed=4)
    (tmp_path / "things.json").write_text(json.dumps(as_coco_results(instances, classes)[0]))
    (tmp_path / "classes").mkdir()
    for image, pixels in enumerate(classes):
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "classes" / f"{image}.png")
    pantk.to_coco(make_empty_truth(), tmp_path / "truth.json")
    paths = {
        "instances": "things.json",
        "semantic": "classes",
        "like": "truth.json",
        "output": "out.json",
    }
    assert (
        main(["merge", "--order", "larger", *(f"--{k}={tmp_path / v}" for k, v in paths.items())])
        == 0
    )
    expected = compute_reference_merge(instances[2], classes[2], "larger", 0, 1, 0)[0]
    assert get_segment_set(pantk.open_coco(tmp_path / "out.json"), 2) == as_segment_set(expected)


def test_invalid_merge_inputs_raise():
    instances, classes = generate_detector_output(seed=1)
    things, _ = as_coco_results(instances, classes)
    truth = make_empty_truth()
    unscored = [
        {"masks": detections["masks"], "labels": detections["labels"]} for detections in instances
    ]
    soft_masks = [detections | {"masks": detections["masks"] * 0.7} for detections in instances]
    invalid_inputs = {
        "already painted": (pantk.open_coco(things, like=truth, overlap="last"), classes),
        "no score": (unscored, classes),
        "probabilities": (soft_masks, classes),
        "class 99": (instances, [pixels * 0 + 99 for pixels in classes]),
    }
    for message, inputs in invalid_inputs.items():
        with pytest.raises(ValueError, match=message):
            pantk.merge(*inputs, like=truth).compute()

    with expect_finding("unequal_sizes") as raised:
        pantk.merge(instances, [pixels.T for pixels in classes], like=truth).compute()
    assert [finding.images for finding in raised.value.findings] == [(index,) for index in range(6)]
    assert "class map is 150 × 120" in raised.value.findings[0].details["cause"]

    unknown_class = [
        detections | {"labels": detections["labels"] * 0 + 2} for detections in instances
    ]
    with expect_finding("unknown_category", "pred") as raised:
        pantk.merge(unknown_class, classes, like=truth).compute()
    assert raised.value.findings[0].details["ids"] == [2]
