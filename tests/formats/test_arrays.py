"""In-memory label maps: containers, dtypes, encodings and model outputs."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import CATEGORIES, assert_same_counts, expect_finding, make_segment

import pantk

TRUTH, PRED = np.zeros((2, 8, 8), int)
TRUTH[1:3, 1:5], TRUTH[4:7, 6] = 1, 2
PRED[1:3, 1:5], PRED[4:6, 6], PRED[1:3, 6] = 1, 2, 3
EXPECTED_COUNTS = {1: (2, 1, 0, 5 / 3)}


def test_instance_maps_give_expected_scores():
    result = pantk.evaluate(TRUTH, PRED)
    assert_same_counts(result, EXPECTED_COUNTS)
    assert (result.pq, result.sq, result.rq) == pytest.approx((2 / 3, 5 / 6, 0.8))
    assert "0 is background" in repr(result)
    for threshold in (0.75, 0.9):
        assert_same_counts(result.rescore(threshold=threshold), {1: (1, 2, 1, 1)})
    void_result = pantk.evaluate(pantk.from_arrays(TRUTH, void=0), PRED)
    assert void_result.pq == pytest.approx(5 / 6)
    assert "0 is void" in repr(void_result)


CONVERTERS = {
    **{
        code: lambda array, code=code: array.astype(code)
        for code in ["i1", "u2", ">i4", ">u8", "f2", ">f8"]
    },
    "sparse ids": lambda array: np.where(array, 2**63 - 1 - (array - 1) * 2**40, 0),
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "strided": lambda array: np.repeat(array[::-1], 2, axis=1)[::-1, ::2],
    "fortran": np.asfortranarray,
    "nested lists": lambda array: array.tolist(),
    "list of rows": list,
    "list of maps": lambda array: [array],
    "generator": lambda array: (item for item in [array]),
    "dict": lambda array: {0: array},
    "masked": np.ma.masked_array,
    "dask": lambda array: da.from_array(array, chunks=3),
    "list of dask": lambda array: [da.from_array(array, chunks=3)],
    "xarray": xr.DataArray,
    "xarray, custom dims": lambda array: xr.DataArray(
        array, {"height": range(8), "width": range(8)}
    ),
    "xarray by columns": lambda array: xr.DataArray(array.T, dims=("x", "y")),
    "xarray, images last": lambda array: xr.DataArray(
        array[..., None], dims=("y", "x", "image")
    ).chunk(),
}


@pytest.mark.parametrize("name", CONVERTERS)
def test_counts_are_independent_of_container_and_dtype(name):
    convert = CONVERTERS[name]
    assert_same_counts(pantk.evaluate(convert(TRUTH), pantk.from_arrays(PRED)), EXPECTED_COUNTS)
    assert_same_counts(
        pantk.evaluate(TRUTH, pantk.from_arrays(convert(PRED)).compute()), EXPECTED_COUNTS
    )


def test_boolean_mask_is_one_segment():
    assert_same_counts(pantk.evaluate(TRUTH == 2, PRED == 2), {1: (1, 0, 0, 2 / 3)})


@pytest.mark.parametrize(
    "truth",
    [
        [[1, -100, -1, 0, 0, 0]],
        [[1, np.nan, np.nan, 0, 0, 0]],
        np.ma.masked_equal(np.uint8([[1, 9, 9, 0, 0, 0]]), 9),
    ],
)
def test_negative_nan_and_masked_pixels_are_void(truth):
    assert_same_counts(pantk.evaluate(truth, [[1, 1, 2, 0, 0, 0]]), {1: (1, 0, 0, 1)})


def test_dims_distinguish_stack_from_volume():
    truth, pred = np.stack([TRUTH, TRUTH]), np.stack([PRED, PRED])
    stack = pantk.from_arrays(truth, dims=("image", "y", "x"))
    assert_same_counts(pantk.evaluate(stack, pred), {1: (4, 2, 0, 10 / 3)})
    assert_same_counts(
        pantk.evaluate(pantk.from_arrays(truth, dims=("z", "y", "x")), pred), EXPECTED_COUNTS
    )


def test_images_pair_by_id_across_id_types():
    truth = pantk.from_arrays([TRUTH, 0 * TRUTH], image_ids=np.array([7, 8]))
    assert_same_counts(pantk.evaluate(truth, {b"8": 0 * PRED, np.int16(7): PRED}), EXPECTED_COUNTS)


# Two people, a car, road and void. Each input below encodes these segments exactly.
SCENE = [[1, 1, 2, 3, 4, 4, 0]]
SEGMENTS = [make_segment(1, 1), make_segment(2, 1), make_segment(3, 3), make_segment(4, 7)]
EXACT_COUNTS = {1: (2, 0, 0, 2), 3: (1, 0, 0, 1), 7: (1, 0, 0, 1)}
CLASSES, INSTANCES = np.array([[1, 1, 1, 3, 7, 7, 255]]), np.array([[0, 0, 1, 1, 4, 5, 0]])
CLASS_INDICES = np.array([[0, 0, 0, 1, 3, 3, 255]])
CATEGORY_NAMES = ["person", "car", "dog", "road", "sky"]
BY_POSITION = {"category_map": "position"}


def make_hugging_face_output(pixels, *id_label_pairs, fused_label=None):
    segments_info = [
        {"id": id, "label_id": label, "score": 0.9, "was_fused": label == fused_label}
        for id, label in id_label_pairs
    ]
    return [{"segmentation": np.array(pixels), "segments_info": segments_info}]


def make_detectron2_output(*categories):
    segments_info = [
        {"id": n, "category_id": c, "isthing": n < 4} for n, c in enumerate(categories, 1)
    ]
    return np.array(SCENE), segments_info


ENCODED_INPUTS = {
    "table": (SCENE, {"segments": SEGMENTS}),
    "table by image": ({0: SCENE}, {"segments": {5: [], 0: SEGMENTS}}),
    "table of scalars": (
        SCENE,
        {"segments": [{k: np.array(v) for k, v in s.items()} for s in SEGMENTS]},
    ),
    "table, other void": ([[1, 1, 2, 3, 4, 4, 99]], {"segments": SEGMENTS, "void": 99}),
    "table, a class to void": (
        [[1, 1, 2, 3, 4, 4, 5]],
        {"segments": [*SEGMENTS, make_segment(5, 9)], "category_map": {1: 1, 3: 3, 7: 7, 9: None}},
    ),
    "two maps": (INSTANCES, {"semantic": CLASSES}),
    "two maps by image": ({0: INSTANCES}, {"semantic": {0: CLASSES}}),
    "two maps, huge ids": (2**63 - 1 - INSTANCES, {"semantic": CLASSES}),
    "two maps, -1 for no instance": (INSTANCES - 1, {"semantic": CLASSES}),
    "two maps, other void": (INSTANCES, {"semantic": CLASSES % 255, "void": 0}),
    "two maps, other axes": (
        xr.DataArray(INSTANCES, dims=("y", "x")),
        {"semantic": xr.DataArray(CLASSES.T, dims=("x", "y"))},
    ),
    "torchmetrics": (np.stack([CLASSES, INSTANCES], -1)[None], {"encoding": "channels"}),
    "packed": (CLASSES * 256 + INSTANCES, {"divisor": 256}),
    "packed, void value": (
        [[1000, 1000, 1001, 3000, 7000, 7001, 65535]],
        {"divisor": 1000, "void": 65535},
    ),
    "packed, void class": (CLASSES * 100 + INSTANCES, {"divisor": 100, "void": 255}),
    "by position": (INSTANCES, {"semantic": CLASS_INDICES, **BY_POSITION}),
    "by list": (INSTANCES, {"semantic": CLASS_INDICES, "category_map": np.array([1, 3, 4, 7])}),
    "by name": (
        INSTANCES,
        {
            "semantic": CLASS_INDICES,
            "category_map": {str(n): v for n, v in enumerate(CATEGORY_NAMES)},
        },
    ),
    "two classes to one stuff": (
        INSTANCES,
        {"semantic": [[0, 0, 0, 1, 2, 3, 4]], "category_map": [1, 3, "road", 7, None]},
    ),
    "mmdet": ([[1000, 1000, 2000, 3001, 3, 3, 5]], {"encoding": "mmdet", **BY_POSITION}),
    "cityscapes to custom ids": (
        [[24000, 24000, 24001, 26000, 7, 7, 3]],
        {"encoding": "cityscapes", "category_map": {24: "person", 26: "car", 7: "road"}},
    ),
    "hugging face": (
        make_hugging_face_output([[1, 1, 2, 3, 4, 5, 0]], (1, 0), (2, 0), (3, 1), (4, 3), (5, 3)),
        BY_POSITION,
    ),
    "hugging face, fused": (
        make_hugging_face_output(SCENE, (1, 0), (4, 3), (2, 0), (3, 1), (4, 3), fused_label=3),
        BY_POSITION,
    ),
    "eomt": (
        make_hugging_face_output(np.array(SCENE) - 1, (0, 0), (1, 0), (2, 1), (3, 3)),
        BY_POSITION,
    ),
    "outputs by image": (
        {0: make_hugging_face_output(SCENE, (1, 1), (2, 1), (3, 3), (4, 7))[0]},
        {},
    ),
    "detectron2": (
        make_detectron2_output(0, 0, 1, 0),
        {"category_map": {"things": [1, 3], "stuff": [7]}},
    ),
    "detectron2 batch": ([{"panoptic_seg": make_detectron2_output(1, 1, 3, 7)}], {}),
    "detectron2, no table": ((np.array([[0, 0, 1, 1001, 3000, 3000, -1]]), None), BY_POSITION),
}


@pytest.fixture
def truth():
    return pantk.from_arrays(SCENE, segments=SEGMENTS, categories=CATEGORIES)


@pytest.mark.parametrize("name", ENCODED_INPUTS)
def test_every_encoding_decodes_to_the_same_segments(truth, name):
    maps, options = ENCODED_INPUTS[name]
    encoded = pantk.from_arrays(maps, like=truth, **options)
    assert_same_counts(pantk.evaluate(truth, encoded), EXACT_COUNTS)
    assert_same_counts(pantk.evaluate(truth, encoded.where(encoded.x >= 0)), EXACT_COUNTS)
    if name != "eomt":  # segment id 0 is invalid in truth; as truth, the last pixel must be void
        overlapping_void = pantk.from_arrays([[1, 1, 2, 3, 4, 4, 4]], segments=SEGMENTS)
        assert_same_counts(pantk.evaluate(encoded, overlapping_void), EXACT_COUNTS)


def test_empty_hugging_face_output_gives_only_false_negatives(truth):
    result = pantk.evaluate(truth, make_hugging_face_output(np.full((1, 7), -1.0)))
    assert_same_counts(result, {1: (0, 0, 2, 0), 3: (0, 0, 1, 0), 7: (0, 0, 1, 0)})


def test_fuse_stuff_false_keeps_segments_separate(truth):
    pred = pantk.from_arrays(
        ENCODED_INPUTS["hugging face"][0], like=truth, fuse_stuff=False, **BY_POSITION
    )
    assert_same_counts(pantk.evaluate(truth, pred), EXACT_COUNTS | {7: (0, 2, 1, 0)})


def test_fused_truth_has_no_stale_areas(truth):
    segments = [*SEGMENTS[:3], make_segment(4, 7, area=1), make_segment(5, 7, area=1)]
    fused = pantk.from_arrays(
        [[1, 1, 2, 3, 4, 5, 0]], segments=segments, like=truth, fuse_stuff=True
    )
    assert pantk.evaluate(fused, truth).notes == []


def test_semantic_encoding_scores_class_zero():
    truth = pantk.from_arrays([[0, 1, 0, 255, 0]], encoding="semantic")
    result = pantk.evaluate(truth, pantk.from_arrays([[0, 1, 0, 1, 255]], encoding="semantic"))
    assert_same_counts(result, {0: (1, 0, 0, 2 / 3), 1: (1, 0, 0, 1)})
    assert result.reading == "Both sides: class maps, 0 is a class."


def test_255_is_a_class_if_in_categories():
    truth = pantk.from_arrays([[255]], encoding="semantic", categories=range(300))
    assert_same_counts(pantk.evaluate(truth, truth), {255: (1, 0, 0, 1)})


def test_cityscapes_encoding_matches_train_id_prediction():
    truth = pantk.from_arrays([[26000, 26001, 26, 26, 7, 29000, 30001, 4]], encoding="cityscapes")
    pred = pantk.from_arrays(
        [[0, 1, 2, 2, 0, 0, 3, 3]],
        semantic=[[13, 13, 13, 13, 0, 0, 11, 11]],
        category_map="cityscapes_train",
    )
    result = pantk.evaluate(truth, pred)
    assert_same_counts(result, {26: (2, 0, 0, 2), 7: (1, 0, 0, 1)})
    assert result.per_class["name"].sel(category=[7, 26]).values.tolist() == ["road", "car"]
    assert np.bincount(result.per_class.isthing).tolist() == [11, 8]


def test_instance_map_uses_its_single_category(truth):
    cars = pantk.from_arrays([[0, 0, 0, 9, 0, 0, 0]], categories=[CATEGORIES[1]])
    assert_same_counts(
        pantk.evaluate(truth, cars), {1: (0, 0, 2, 0), 3: EXACT_COUNTS[3], 7: (0, 0, 1, 0)}
    )


def test_instance_map_inherits_single_truth_category():
    cars = pantk.from_arrays([[1, 0]], segments=[make_segment(1, 3)], categories=[CATEGORIES[1]])
    assert_same_counts(pantk.evaluate(cars, pantk.from_arrays([[9, 0]])), {3: EXACT_COUNTS[3]})


def test_class_map_data_array_pairs_by_image_id():
    def make_data_array(values, ids):
        return xr.DataArray(values, {"image": ids}, ("image", "y", "x"))

    pred = pantk.from_arrays(
        make_data_array([[[1]], [[1]]], ["a", "b"]),
        semantic=make_data_array([[[3]], [[1]]], ["b", "a"]),
    )
    assert (
        pantk.evaluate(pantk.from_arrays({"a": [[1]], "b": [[3]]}, encoding="semantic"), pred).pq
        == 1
    )


LABEL_MAP = [[1, 2]]


@pytest.mark.parametrize(
    ("maps", "options", "pattern"),
    [
        (np.ones((2, 3, 4)), {}, "stack of images or one volume"),
        (xr.DataArray(np.ones((2, 3, 4)), dims=("batch", "h", "w")), {}, "stack of images"),
        (xr.Dataset({"labels": ("x", [1])}), {}, "got a Dataset"),
        ([[1, 2], [3]], {}, "rectangular"),
        ([np.ones((2, 2)), np.ones(2)], {}, "number of dimensions"),
        (None, {}, "must be integers"),
        (5, {}, "needs dimensions"),
        ([["a"]], {}, "must be integers"),
        (np.ones((2, 2), complex), {}, "must be integers"),
        ([[np.inf]], {}, "too large"),
        (np.array([[2**63]], np.uint64), {}, "above the limit"),
        ({"masks": LABEL_MAP, "scores": [1]}, {}, "dict with the keys"),
        (LABEL_MAP, {"dims": ("z", "y", "x")}, "does not name the 2 axes"),
        (LABEL_MAP, {"dims": 2}, "dims .*names.* 2"),
        ([LABEL_MAP, LABEL_MAP], {"image_ids": [1, 2, 3]}, "2 label maps but 3 image ids"),
        ([LABEL_MAP, LABEL_MAP], {"segments": SEGMENTS}, "2 label maps but 1 lists"),
        (LABEL_MAP, {"segments": {1: 3}}, "list of dicts"),
        (LABEL_MAP, {"segments": np.array([1, 2])}, "list of dicts"),
        (LABEL_MAP, {"segments": [1]}, "list of dicts"),
        (LABEL_MAP, {"segments": [{"id": 1}]}, "category_id"),
        (LABEL_MAP, {"segments": [make_segment(-1, 1)]}, "negative"),
        (LABEL_MAP, {"segments": [make_segment(2**70, 1)]}, "limit"),
        (LABEL_MAP, {"segments": SEGMENTS, "encoding": "semantic"}, "encoding=.*segment list"),
        (LABEL_MAP, {"segments": SEGMENTS, "semantic": LABEL_MAP}, "one of segments="),
        (LABEL_MAP, {"semantic": [[1]]}, "1 × 2 but its class map is 1 × 1"),
        ({1: LABEL_MAP}, {"semantic": {2: LABEL_MAP}}, "Image 1 has a label map but no classes"),
        (LABEL_MAP, {"encoding": "panoptic"}, "one of"),
        (LABEL_MAP, {"encoding": "packed"}, "pass divisor="),
        (LABEL_MAP, {"encoding": "mmdet"}, "numbers its classes from 0"),
        (np.ones((2, 2, 3)), {"encoding": "channels"}, "last axis"),
        (LABEL_MAP, {"divisor": 0}, "divisor .*1.* 0"),
        (LABEL_MAP, {"divisor": 2.5}, r"divisor .*integer.* 2\.5"),
        (LABEL_MAP, {"void": [0, 2.5]}, r"void .*integer.* 2\.5"),
        (LABEL_MAP, {"categories": CATEGORIES}, "one class"),
        (LABEL_MAP, {"categories": 3}, "categories .*list.* 3"),
        (LABEL_MAP, {"categories": [{"id": "one"}]}, "id .*integer.* 'one'"),
        (LABEL_MAP, {"encoding": "semantic", "category_map": 3}, "category_map .*list.* 3"),
        (LABEL_MAP, {"encoding": "semantic", "category_map": {1: 1}}, "no entry for class 2"),
        (
            LABEL_MAP,
            {"encoding": "semantic", "category_map": {1: 2**70}},
            f"category_map .* {2**70}",
        ),
        (LABEL_MAP, {"encoding": "semantic", **BY_POSITION}, "like=truth"),
        (
            LABEL_MAP,
            {"encoding": "semantic", "categories": CATEGORY_NAMES, "category_map": ["cat"]},
            "no category",
        ),
        (make_detectron2_output(0, 0, 1, 0), {}, "Class 0 .*both thing and stuff"),
        (
            make_detectron2_output(1, 1, 3, 4),
            {"categories": CATEGORIES},
            "Class 4 .*both thing and stuff",
        ),
    ],
)
def test_invalid_arrays_or_options_raise(maps, options, pattern):
    with pytest.raises(pantk.InputError, match=pattern):
        pantk.evaluate(*[pantk.from_arrays(maps, **options)] * 2)


def test_void_only_in_truth_raises():
    truth = pantk.from_arrays([[0, 1, 1]], encoding="semantic", void=0)
    with expect_finding("void_as_class", "pred") as raised:
        pantk.evaluate(truth, pantk.from_arrays([[1, 1, 0]], encoding="semantic"))
    assert raised.value.findings[0].details == {"value": 0, "meaning": "void"}
    assert "void=0" in str(raised.value)


def test_unmatched_segments_report_best_iou():
    assert (
        pantk.evaluate([[1, 1, 1, 1]], [[1, 0, 0, 0]]).segments["best_iou"].tolist() == [0.25] * 2
    )
