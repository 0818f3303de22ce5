"""Common mistakes in options raise errors, and the options that those errors name resolve them."""

import numpy as np
import pytest
import zarr
from ambiguous_cases import CAR, ROAD
from helpers import expect_finding, expect_input_error, get_finding_codes
from input_cases import Diagnostic, save

import pantk
from pantk.cli import main

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


@pytest.mark.parametrize("zero_options", [{}, {"void": 0}, {"background": 0}])
def test_cityscapes_values_with_divisor_require_cityscapes_encoding(zero_options):
    truth, pred = [[7, 7, 7, 23, 26001]], [[7, 7, 7, 7, 26001]]

    def compute_pq(**options):
        evaluator = pantk.Evaluator("cityscapes", **options)
        evaluator.update(truth, pred)
        return evaluator.result().pq

    with expect_finding("bare_classes") as raised:
        compute_pq(divisor=1000, **zero_options)
    raised.match('encoding="packed_things"')
    for options in ({"encoding": "cityscapes"}, {"encoding": "packed_things", "divisor": 1000}):
        assert compute_pq(**options) == pytest.approx((3 / 4 + 0 + 1) / 3)
    with expect_finding("bare_classes") as raised:
        pantk.to_coco(
            pantk.from_arrays(truth, divisor=1000, categories="cityscapes", **zero_options),
            "a.json",
        )
    raised.match('encoding="packed_things"')


@pytest.mark.parametrize(
    "categories",
    [
        None,
        {7: "road", 23: "sky", 26: "car"},
        [{"id": n, "isthing": n in (0, 26)} for n in (0, 7, 23, 26)],
    ],
)
def test_unpacked_class_ids_raise_for_any_category_list(categories):
    labels = pantk.from_arrays([[7, 23, 26001]], divisor=1000, categories=categories)
    with expect_finding("bare_classes"):
        pantk.evaluate(labels, labels)


def test_cityscapes_encoding_with_custom_ids_requires_category_map():
    categories = [{"id": n, "isthing": n == 13} for n in (0, 1, 10, 13)]
    sides = [[0, 1, 10, 13001]], [[1, 10, 0, 13001]]

    def compute_pq(**options):
        datasets = (pantk.from_arrays(side, categories=categories, **options) for side in sides)
        return pantk.evaluate(*datasets).pq

    with expect_input_error('lists 0, 1, 10, which .* void.*category_map="id"'):
        compute_pq(encoding="cityscapes")
    assert compute_pq(encoding="cityscapes", category_map="id") == 1 / 4
    evaluator = pantk.Evaluator(
        categories, encoding="cityscapes", category_map="id", truth_category_map="id"
    )
    evaluator.update(*sides)
    assert evaluator.result().pq == 1 / 4


def test_packed_encoding_reads_small_values_as_instances_of_class_zero():
    labels = pantk.from_arrays([[1, 2, 5003, 4]], encoding="packed", divisor=1000)
    assert pantk.evaluate(labels, labels).per_class.tp.values.tolist() == [3, 1]


def test_numbered_stuff_of_class_zero_is_unambiguous():
    categories = [{"id": n, "name": str(n), "isthing": 0} for n in range(3)]
    sides = [[[1, 2, 1003, 2004]]] * 2
    assert (
        pantk.evaluate(
            *(pantk.from_arrays(s, divisor=1000, categories=categories) for s in sides)
        ).pq
        == 1
    )


def test_category_map_from_stuff_to_things_is_rejected():
    truth = pantk.from_arrays([[1001, 2000]], divisor=1000, categories=[CAR, ROAD])
    segments = [
        {"id": 1, "category_id": 0, "isthing": True},
        {"id": 2, "category_id": 0, "isthing": False},
    ]
    output = np.array([[1, 2]]), segments
    with expect_input_error("category_map maps stuff to things.*: 1"):
        pantk.from_arrays(
            output, like=truth, category_map={"things": "position", "stuff": "position"}
        )
    pred = pantk.from_arrays(output, like=truth, category_map={"things": [1], "stuff": [2]})
    assert pantk.evaluate(truth, pred).pq == 1


def test_fusing_stuff_requires_isthing():
    segments = [{"id": 1, "label_id": 0}, {"id": 2, "label_id": 0}]
    output = [{"segmentation": np.array([[1, 1, 1, 2]]), "segments_info": segments}]

    def compute_pq(categories, **options):
        evaluator = pantk.Evaluator(categories, **options)
        evaluator.update([[1, 1, 1, 1]], output, truth_segments=[{"id": 1, "category_id": 0}])
        return evaluator.result().pq

    with pytest.raises(pantk.InputError) as raised:
        compute_pq({0: "sky"})
    diagnostic = Diagnostic("unknown_stuff", details={"names": ["sky"]}, pattern="fuse_stuff=False")
    diagnostic.assert_matches(raised.value)
    raised.match("isthing")
    assert compute_pq({0: "sky"}, fuse_stuff=False) == 0.75 / 1.5
    assert compute_pq([{"id": 0, "name": "sky", "isthing": 0}]) == 1


def test_semantic_map_inherits_components_from_other_side():
    options = {"encoding": "semantic", "background": 0}
    split = pantk.from_arrays([[1, 0, 1, 2]], components=True, **options)
    unsplit = pantk.from_arrays([[1, 0, 1, 2]], **options)
    assert pantk.evaluate(split, unsplit).pq == pantk.evaluate(unsplit, split).pq == 1


def test_disconnected_binary_prediction_gives_note_or_error():
    truth, pred = [[1, 1, 1, 0, 0]], [[1, 1, 1, 0, 1]]
    result = pantk.evaluate(truth, pred)
    assert (result.pq, "binary_prediction" in get_finding_codes(result)) == (0.75, True)
    with expect_finding("binary_masks", "pred") as raised:
        pantk.evaluate(pantk.from_arrays(truth, components=True), pantk.from_arrays(pred))
    raised.match("components=True")


@pytest.mark.parametrize("is_video", [False, True])
def test_second_epoch_without_ids_or_reset_raises(is_video):
    def update(sizes):
        for size in sizes:
            truth = np.array([[1] * size + [2] * (8 - size) + [0]] * 2)
            evaluator.update(truth, truth, **({"sequence": "a"} if is_video else {}))

    evaluator = pantk.Evaluator()
    update([1, 2, 3])
    assert evaluator.result().per_class.tp.item() == 6
    update([4, 5, 6])  # other images may follow a result
    assert evaluator.result().per_class.tp.item() == 12
    update([1, 2, 3])
    with expect_finding("repeated_epoch") as raised:
        evaluator.result()
    raised.match(r"reset\(\)")
    evaluator.reset()
    update([1, 2, 3])
    assert evaluator.result().per_class.tp.item() == 6


def test_rgb_frames_require_encoding(tmp_path):
    save(tmp_path / "v/0/0.png", [[[13, 0, 1], [0, 0, 0]]])
    with expect_input_error('"kitti_step".*encoding="instances"'):
        pantk.open_labels("v/{sequence}/{frame}.png")
    assert pantk.open_labels("v/{sequence}/{frame}.png", encoding="instances").sizes["image"] == 1
    with expect_input_error("only fields are"):
        pantk.open_labels("v/{seq}/{frame}.png")


def test_labels_stored_as_ome_image_require_level():
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 3]}]}
    pyramid = {"multiscales": [{"axes": axes, "datasets": [level], "version": "0.4"}]}
    zarr.create_group("a.zarr", attributes=pyramid, zarr_format=2).create_array(
        "0", data=np.ones((1, 2), int)
    )
    with expect_input_error("level=0"):
        pantk.open_zarr("a.zarr")
    labels = pantk.open_zarr("a.zarr", level=0)
    assert pantk.evaluate(labels, labels).segments.physical_size.tolist() == [12, 12]


def test_cellpose_pickle_error_names_mask_files():
    np.save("a_seg.npy", {"masks": np.eye(2)})
    with expect_input_error("pickled.*_cp_masks"):
        pantk.open_labels("a_seg.npy")


def test_cli_check_applies_encoding_flags_to_truth(tmp_path, capsys):
    for side in ("truth", "pred"):
        (tmp_path / side).mkdir()
        np.uint32([40, 10 + 2**16]).tofile(tmp_path / side / "0.label")
    command = ["check", "pred", "--like", "truth"]
    assert main([*command, "--encoding", "semantickitti"]) == 0
    assert "0 errors" in capsys.readouterr().out
    assert main([*command, "--encoding", "semantickitti", "--gt-encoding", "nonsense"]) == 1
