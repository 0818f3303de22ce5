"""Truth formats of training code: RGB id images, mask stacks and train ids."""

import json

import numpy as np
import pytest
from helpers import (
    CATEGORIES,
    assert_same_counts,
    encode_id_colors,
    expect_finding,
    generate_pairs,
    get_counts,
    make_segment,
)
from oracles import compute_reference_counts
from PIL import Image

import pantk

TRUTH, TRUTH_SEGMENTS, PRED, PRED_SEGMENTS = PAIRS = generate_pairs(3, seed=8, shape=(12, 15))
COLOR_ENCODERS = {
    "uint8": encode_id_colors,
    "uint32": lambda ids: encode_id_colors(ids).astype(np.uint32),
    "channels first": lambda ids: np.moveaxis(encode_id_colors(ids), -1, 0),
    "RGBA": lambda ids: np.asarray(Image.fromarray(encode_id_colors(ids)).convert("RGBA")),
    "PIL": lambda ids: Image.fromarray(encode_id_colors(ids)),
}


@pytest.mark.parametrize("dims", [None, ("image", "y", "x")])
@pytest.mark.parametrize("name", COLOR_ENCODERS)
def test_rgb_ids_with_segments_give_reference_counts(name, dims):
    images = list(map(COLOR_ENCODERS[name], TRUTH))
    evaluator = pantk.Evaluator(CATEGORIES, dims=dims)
    for image, truth_segments, pred, pred_segments in zip(
        images, TRUTH_SEGMENTS, PRED, PRED_SEGMENTS, strict=True
    ):
        evaluator.update(image, pred, truth_segments=truth_segments, pred_segments=pred_segments)
    assert_same_counts(evaluator.result(), compute_reference_counts(*PAIRS))
    for batch in (images, np.stack(images), dict(enumerate(images))):
        truth = pantk.from_arrays(batch, segments=TRUTH_SEGMENTS, categories=CATEGORIES, dims=dims)
        pred = pantk.from_arrays(
            list(map(COLOR_ENCODERS[name], PRED)), segments=PRED_SEGMENTS, like=truth
        )
        assert truth.labels.shape == (3, 12, 15)
        assert_same_counts(pantk.evaluate(truth, pred), compute_reference_counts(*PAIRS))


@pytest.mark.parametrize("ids", [[[1, 1, 2, 0]], [[1, 1, 2, 0]] * 3, [[0, 0]] * 2])
def test_rgb_decodes_small_ids_and_all_void_images(ids):
    segments = [make_segment(int(segment_id), 1) for segment_id in np.unique(ids) if segment_id]
    assert pantk.from_arrays(encode_id_colors(ids), segments=segments).labels.values.tolist() == [
        ids
    ]


def test_id_maps_of_width_3_are_not_decoded_as_rgb():
    values, segments = (
        np.array([[[1, 1, 2], [2, 0, 0]]] * 2),
        [make_segment(1, 1), make_segment(2, 1)],
    )
    assert pantk.from_arrays(values, segments=[segments] * 2).labels.shape == (2, 2, 3)
    assert pantk.from_arrays(values[:1, 1:], segments=segments[1:]).labels.shape == (1, 1, 3)
    for volume in (values, encode_id_colors([[1, 2]] * 2)):
        labels = pantk.from_arrays(volume, segments=segments, dims=("z", "y", "x")).labels
        assert labels.values.tolist() == [volume.tolist()]


def test_three_maps_with_one_segment_list_are_not_decoded_as_rgb():
    maps = np.array([[[1, 2]], [[2, 1]], [[1, 1]]])
    with pytest.raises(pantk.InputError, match="3 label maps but 1 lists"):
        pantk.from_arrays(
            maps, segments=[make_segment(1, 1), make_segment(2, 1)], dims=("image", "y", "x")
        )


def test_real_rgb_arrays_match_coco_files(real_data):
    path = real_data / "coco" / "panoptic_examples.json"
    document = json.loads(path.read_text())
    evaluator, dataset = pantk.Evaluator(document["categories"]), pantk.open_coco(path)
    for annotation in document["annotations"]:
        with Image.open(path.with_suffix("") / annotation["file_name"]) as png:
            pred = dataset.sel(image=[annotation["image_id"]])
            ids = [annotation["image_id"]]
            evaluator.update(
                np.array(png), pred, truth_segments=annotation["segments_info"], image_ids=ids
            )
    segments = [
        info for annotation in document["annotations"] for info in annotation["segments_info"]
    ]
    assert evaluator.result().pq == 1
    assert evaluator.result().per_class.tp.sum() == sum(not info["iscrowd"] for info in segments)


def test_bgr_channel_order_raises():
    bgr_image = encode_id_colors(TRUTH[0])[..., ::-1]
    with pytest.raises(pantk.InputError, match=r"BGR.*\[\.\.\., ::-1\]"):
        pantk.from_arrays(bgr_image, segments=TRUTH_SEGMENTS[0])
    assert (
        pantk.from_arrays(bgr_image[..., ::-1], segments=TRUTH_SEGMENTS[0]).labels == TRUTH[0]
    ).all()


def make_mask_labels(*rows, classes):
    return {"mask_labels": np.array(rows)[:, None], "class_labels": classes}


CAR_OUTPUT = {"segmentation": np.array([[1, 1, 1]]), "segments_info": [{"id": 1, "label_id": 3}]}


@pytest.mark.parametrize(
    ("categories", "options", "expected_iou"),
    [
        (CATEGORIES, {}, 1),
        (CATEGORIES[:3], {}, 2 / 3),
        (CATEGORIES[:3], {"void": 0}, 1),
        ({3: "car"}, {}, None),
        ({3: "car"}, {"void": 0}, 1),
        ({3: "car"}, {"background": 0}, 2 / 3),
    ],
)
def test_uncovered_pixels_depend_on_categories_and_options(categories, options, expected_iou):
    evaluator = pantk.Evaluator(categories, **options)
    evaluator.update(make_mask_labels([1, 1, 0], [0, 0, 0], classes=[3, 3]), CAR_OUTPUT)
    if expected_iou is None:
        with expect_finding("uncovered", "truth") as raised:
            evaluator.result()
        assert all(option in str(raised.value) for option in ("background=0", "void=0"))
    else:
        assert get_counts(evaluator.result()) == {3: (1, 0, 0, expected_iou)}


@pytest.mark.parametrize(
    ("labels", "pattern"),
    [
        ({"mask_labels": np.ones((1, 2, 2))}, "requires class_labels"),
        ({"mask_labels": [np.ones((1, 2, 2))] * 2, "class_labels": [[1]]}, "have 2, 1 and 2"),
        (make_mask_labels([1, 0], classes=[1, 3]), "2 classes and masks of 1 × 1 × 2"),
        (make_mask_labels([0.2, 0.9], classes=[1]), "got 0.2. Threshold"),
        (make_mask_labels([255, 0], [0, 255], classes=[1, 3]), "got 255. Threshold"),
        (make_mask_labels([1, 1], [0, 1], classes=[1, 3]), "overlap.*pantk.merge"),
    ],
)
def test_invalid_mask_labels_raise(labels, pattern):
    with pytest.raises(pantk.InputError, match=pattern):
        pantk.from_arrays(labels)


def test_suggested_merge_resolves_overlapping_masks():
    stack = np.array([[[1, 1, 1]], [[0, 0, 1]]])
    merged = pantk.merge([{"masks": stack, "labels": [1, 3]}], order="smaller")
    assert merged.labels.values.tolist() == [[[1, 1, 2]]]


def test_image_without_masks_gives_false_positive():
    batch = {"mask_labels": [np.zeros((0, 1, 3)), np.ones((1, 1, 3))], "class_labels": [[], [3]]}
    evaluator = pantk.Evaluator(CATEGORIES[:3])
    evaluator.update(batch, [CAR_OUTPUT, CAR_OUTPUT])
    assert get_counts(evaluator.result()) == {3: (1, 1, 0, 1)}


LABEL_IDS, TRAIN_IDS = [[26001, 26001, 26002, 7000, 7000]], [[13001, 13001, 13001, 0, 255000]]
CITYSCAPES_COUNTS = {26: (1, 0, 1, 2 / 3), 7: (0, 1, 1, 0)}


def test_truth_category_map_converts_train_ids():
    category_map = "cityscapes_train"
    truth = [[13001, 13001, 13002, 0, 0]]
    evaluator = pantk.Evaluator(
        "cityscapes", divisor=1000, category_map=category_map, truth_category_map=category_map
    )
    evaluator.update(truth, TRAIN_IDS)
    assert get_counts(evaluator.result()) == CITYSCAPES_COUNTS
    evaluator = pantk.Evaluator("cityscapes", divisor=1000, truth_category_map=category_map)
    evaluator.update(TRAIN_IDS, LABEL_IDS)
    assert get_counts(evaluator.result()) == {26: (1, 1, 0, 2 / 3), 7: (1, 0, 0, 1)}


@pytest.mark.parametrize("void", [None, 255])
def test_instance_255_of_train_id_0_is_not_void(void):
    categories = [{"id": 0, "name": "road", "isthing": 0}, {"id": 1, "name": "car", "isthing": 1}]
    evaluator = pantk.Evaluator(categories, encoding="channels", void=void)
    evaluator.update([[[0, 255], [0, 255], [0, 0], [255, 0]]], [[[0, 0], [1, 0], [0, 0], [1, 0]]])
    assert get_counts(evaluator.result()) == {0: (1, 0, 0, 2 / 3), 1: (0, 1, 0, 0)}


def test_truth_category_map_applies_to_evaluator_truth_files(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[13000, 13000, 13, 0, 255]]))
    evaluator = pantk.Evaluator(
        tmp_path, encoding="cityscapes", truth_category_map="cityscapes_train"
    )
    evaluator.update({"a": [[26000, 26000, 26001, 7, 7]]})
    assert get_counts(evaluator.result()) == {26: (1, 0, 0, 1), 7: (1, 0, 0, 1)}


def test_class_labels_use_category_map_unless_truth_category_map_is_set():
    output = CAR_OUTPUT | {"segments_info": [{"id": 1, "label_id": 1}]}
    for index, options in ((1, {}), (9, {"truth_category_map": {9: "car"}})):
        evaluator = pantk.Evaluator(CATEGORIES, category_map="position", **options)
        evaluator.update(make_mask_labels([1, 1, 1], classes=[index]), output)
        assert get_counts(evaluator.result()) == {3: (1, 0, 0, 1)}


@pytest.mark.parametrize("has_segment_table", [False, True])
@pytest.mark.parametrize(
    ("sides", "expected_iou"), [("both", 2 / 3), ("truth", None), ("pred", 0.5)], ids=str
)
@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
def test_unknown_as_void_applies_to_selected_sides(sides, expected_iou, has_segment_table):
    truth, pred = [[3, 3, 3, 50]], [[50, 3, 3, 3]]
    segments = [make_segment(3, 3), make_segment(50, 50)] if has_segment_table else None
    options = {} if has_segment_table else {"encoding": "semantic"}
    evaluator = pantk.Evaluator(CATEGORIES, threshold=0.25, unknown_as_void=sides, **options)
    if expected_iou is None:
        with expect_finding("unknown_category", "pred") as raised:
            evaluator.update(truth, pred, truth_segments=segments, pred_segments=segments)
        assert raised.value.findings[0].details["ids"] == [50]
    else:
        evaluator.update(truth, pred, truth_segments=segments, pred_segments=segments)
        assert get_counts(evaluator.result()) == {3: (1, 0, 0, expected_iou)}
