"""`pantk.torch.PanopticQuality` compared with the torchmetrics class."""

import io
import pickle

import pytest

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")

import matplotlib.pyplot as plt
import numpy as np
from batches import UNKNOWN, generate_scenes, make_batch, to_channel_tensor
from helpers import (
    CATEGORIES,
    STUFF,
    THINGS,
    assert_same_counts,
    expect_finding,
    generate_pairs,
    get_counts,
    has_note,
)
from oracles import compute_reference_counts
from torchmetrics import MetricCollection, detection

import pantk
from pantk.torch import PanopticQuality

CLASSES = ({*THINGS, 50}, {*STUFF, 0})  # classes 50 and 0 occur in no image


def assert_close(actual, expected):
    """Compare values, shapes and dtypes. torchmetrics divides in single precision."""
    torch.testing.assert_close(actual, expected.double(), atol=1e-6, rtol=0, equal_nan=True)


def create_metric_pair(*arguments, **options):
    metric_classes = PanopticQuality, detection.PanopticQuality
    return [metric_class(*(arguments or CLASSES), **options) for metric_class in metric_classes]


def make_row_tensor(*pixels):
    return torch.tensor([[pixels]])


@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize("sq_and_rq", [False, True])
def test_every_output_format_matches_torchmetrics(sq_and_rq, per_class):
    metric, reference = create_metric_pair(*CLASSES, False, sq_and_rq, per_class)
    assert metric.cat_id_to_continuous_id == reference.cat_id_to_continuous_id
    with pytest.warns(UserWarning, match="before the ``update``"):
        assert_close(metric.compute(), reference.compute())
    for seed in range(3):
        assert_close(metric(*make_batch(2, seed)), reference(*make_batch(2, seed)))
        for implementation in (metric, reference):
            implementation.update(*make_batch(3, seed + 10))
        assert_close(metric.compute(), reference.compute())
    for implementation in (metric, reference):
        implementation.reset()
        implementation.update(*make_batch(1, 7))
    assert_close(metric.compute(), reference.compute())


@pytest.mark.parametrize("shape", [(40,), (9, 2), (2, 12, 12), (6, 7, 3), (3, 4, 5, 4)])
@pytest.mark.parametrize("image_count", [1, 2])
def test_any_spatial_shape_matches_torchmetrics(image_count, shape):
    metric, reference = create_metric_pair(return_per_class=True)
    tensors = make_batch(image_count, 3, shape=shape)
    assert_close(metric(*tensors), reference(*tensors))
    assert_close(metric(*map(list, tensors)), reference(*tensors))


def test_single_class_output_is_squeezed_like_torchmetrics():
    metric, reference = create_metric_pair({1}, set(), return_per_class=True)
    tensors = make_row_tensor((1, 0), (1, 0), (1, 1)), make_row_tensor((1, 4), (1, 4), (1, 4))
    assert_close(metric(*tensors), reference(*tensors))
    assert_close(metric.compute(), reference.compute())


@pytest.mark.parametrize("unknown", [0, 255, -1, UNKNOWN])
def test_unknown_class_is_void_in_truth_and_requires_opt_in_for_pred(unknown):
    all_defined, with_unknown = (
        make_row_tensor((1, 0), (1, 0), (1, 0), (2, 0)),
        make_row_tensor((1, 0), (1, 0), (unknown, 0), (2, 0)),
    )
    metric, reference = create_metric_pair({1}, {2})
    assert_close(metric(all_defined, with_unknown), reference(all_defined, with_unknown))
    assert metric.compute() == 1
    if unknown >= 0:
        with expect_finding("unknown_category" if unknown else "class_zero", "pred") as error:
            metric(with_unknown, all_defined)
        assert isinstance(error.value, ValueError)
        error.match(rf"(:|class) {unknown}\b")
        assert metric.result().per_image.sizes["image"] == 1
    metric, reference = create_metric_pair({1}, {2}, allow_unknown_preds_category=True)
    assert reference(with_unknown, all_defined) == 1
    assert metric(with_unknown, all_defined) == pytest.approx((2 / 3 + 1) / 2)


@pytest.mark.parametrize(
    ("truth", "pred", "reference_pq", "expected_counts"),
    [
        ("111·", "1111", 1, (1, 0, 0, 1)),
        ("1111", "111·", 1, (1, 0, 0, 0.75)),
        ("1111", "1···", 1, (0, 1, 1, 0)),
        ("1111", "····", np.nan, (0, 0, 1, 0)),
    ],
)
def test_void_handling_matches_documented_table(truth, pred, reference_pq, expected_counts):
    tensors = [
        make_row_tensor(*((1 if symbol == "1" else UNKNOWN, 0) for symbol in text))
        for text in (pred, truth)
    ]
    metric, reference = create_metric_pair({1}, set(), allow_unknown_preds_category=True)
    metric.update(*tensors)
    assert float(reference(*tensors)) == pytest.approx(reference_pq, nan_ok=True)
    assert get_counts(metric.result()) == {1: expected_counts}


def test_255_is_a_valid_instance_and_class_id():
    metric, reference = create_metric_pair({255}, {0}, return_per_class=True)
    tensors = (
        make_row_tensor((0, 255), (0, 1), (255, 0), (255, 255)),
        make_row_tensor((0, 0), (0, 0), (0, 255), (255, 3)),
    )
    assert_close(metric(*tensors), reference(*tensors))


def test_predicted_void_follows_coco_and_losses_sum_to_one_minus_pq():
    metric = PanopticQuality(THINGS, STUFF, allow_unknown_preds_category=True)
    metric.update(*make_batch(6, 1, void=True))
    assert_same_counts(metric.result(), compute_reference_counts(*generate_scenes(6, 1, void=True)))
    assert metric.compute() == metric.result().pq
    assert float(metric.result().losses.sel(group="all").sum()) == pytest.approx(
        1 - metric.compute()
    )


def test_all_void_and_empty_batches_match_torchmetrics():
    metric, reference = create_metric_pair()
    tensors = make_row_tensor((1, 0)), make_row_tensor((UNKNOWN, 0))
    assert_close(metric(*tensors), reference(*tensors))
    assert_close(metric.compute(), reference.compute())
    for inputs in ([tensor[:0] for tensor in tensors], make_batch(2, 0)):
        assert_close(metric(*inputs), reference(*inputs))
    assert_close(metric.compute(), reference.compute())


def test_pq_dagger_matches_modified_panoptic_quality():
    metric = PanopticQuality(*CLASSES, metric="pq_dagger")
    assert_close(
        metric(*make_batch(5, 2)), detection.ModifiedPanopticQuality(*CLASSES)(*make_batch(5, 2))
    )


def test_metric_accepts_evaluator_options_and_inputs():
    truths, truth_segments, preds, pred_segments = data = generate_pairs(4, seed=5)
    metric = PanopticQuality(categories=iter(CATEGORIES), threshold=0.25, boundary=0.05)
    metric.update(
        list(map(torch.from_numpy, preds)),
        list(map(torch.from_numpy, truths)),
        truth_segments=truth_segments,
        pred_segments=pred_segments,
        image_ids=list("abcd"),
    )
    assert_same_counts(
        metric.result(), compute_reference_counts(*data, threshold=0.25, boundary=0.05)
    )
    assert metric.result().per_image.image.values.tolist() == list("abcd")

    instance_metric = PanopticQuality(dims=("image", "y", "x"))
    assert (
        instance_metric(torch.tensor([[[1, 1], [0, 2]]]), torch.tensor([[[5, 5], [0, 0]]])) == 2 / 3
    )
    packed_metric = PanopticQuality({1}, {2}, divisor=1000, dims=("image", "y", "x"))
    assert (
        packed_metric(torch.tensor([[[1001, 1001, 2000]]]), torch.tensor([[[1005, 9000, 2000]]]))
        == 1
    )


@pytest.mark.parametrize("stored", [False, True])
def test_pickle_round_trip_preserves_truth_dataset(stored, tmp_path):
    truths, truth_segments, preds, pred_segments = data = generate_scenes(3, 4)
    truth = pantk.from_arrays(
        truths, segments=truth_segments, categories=CATEGORIES, image_ids=[7, 8, 9]
    )
    if stored:
        pantk.to_zarr(truth, tmp_path / "truth.zarr")
        truth = tmp_path / "truth.zarr"
    metric, tensor = PanopticQuality(categories=truth), to_channel_tensor(preds, pred_segments)
    metric.update(tensor[:1], image_ids=torch.tensor([7]))
    metric = pickle.loads(pickle.dumps(metric)).clone()
    assert has_note(metric.result(), "only 1 of the truth's 3")
    metric.update(tensor[1:], image_ids=torch.tensor([8, 9]))
    assert_same_counts(metric.result(), compute_reference_counts(*data))


def test_categories_supplies_names_for_things_and_stuffs():
    metric = PanopticQuality({2}, {0}, categories={0: "sky", 1: "unused", 2: "car"})
    metric.update(make_row_tensor((0, 1), (0, 2), (2, 0)), make_row_tensor((0, 0), (0, 0), (2, 0)))
    assert metric.result().per_class.name.values.tolist() == ["car", "sky"]
    assert get_counts(metric.result()) == {0: (1, 0, 0, 1), 2: (1, 0, 0, 1)}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (({1}, {1}), {}, "Class 1 is in both"),
        ((set(), set()), {}, "at least one class"),
        (({-1}, {1}), {}, "negative"),
        ((CATEGORIES,), {}, "categories="),
        (({1}, {2}), {"categories": ["sky", "car"]}, "must name every class"),
        (CLASSES, {"threshold": 50}, "threshold"),
        (CLASSES, {"treshold": 0.5}, "Unexpected keyword arguments: `treshold`"),
    ],
)
def test_invalid_constructor_arguments_raise_value_error(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        PanopticQuality(*arguments, **options)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(4, 2)] * 2, "2 axes"),
        ([(1, 4, 4, 3)] * 2, "last axis"),
        ([(1, 4, 4, 2), (2, 4, 4, 2)], "1 label maps but 2"),
    ],
)
def test_invalid_tensor_shapes_raise_value_error(shapes, message):
    with pytest.raises(ValueError, match=message):
        PanopticQuality(*CLASSES).update(*(torch.ones(shape, dtype=int) for shape in shapes))


def test_transposed_tensors_raise_unequal_sizes():
    tensors = [torch.ones(shape, dtype=int) for shape in [(1, 4, 5, 2), (1, 5, 4, 2)]]
    with expect_finding("unequal_sizes") as error:
        PanopticQuality(*CLASSES).update(*tensors)
    error.match("transposed")


def test_metric_collection_results_match_torchmetrics():
    metric, reference = create_metric_pair()
    strict = PanopticQuality(*CLASSES, threshold=0.75)
    metrics = MetricCollection({"pantk": metric, "reference": reference, "strict": strict}).clone(
        "val/"
    )
    metrics.update(*make_batch(2, 0), image_ids=[0, 1])
    metrics(*make_batch(2, 1), image_ids=[2, 3])
    metrics.update(*make_batch(2, 2), image_ids=[4, 5])
    values = metrics.compute()
    assert_close(values["val/pantk"], values["val/reference"])
    data = [
        first + second + third
        for first, second, third in zip(*(generate_scenes(2, n) for n in range(3)), strict=True)
    ]
    assert_same_counts(metrics["strict"].result(), compute_reference_counts(*data, threshold=0.75))
    metrics.reset()
    metrics.update(*make_batch(1, 3), image_ids=[0])
    assert_close(*(metrics.compute()[key] for key in ("val/pantk", "val/reference")))


def test_metrics_with_equal_initial_state_are_not_grouped():
    swapped = PanopticQuality({1, 2, 3}, category_map={1: 1, 2: 3, 3: 2})
    metrics = MetricCollection({"plain": PanopticQuality({1, 2, 3}), "swapped": swapped})
    for image_id, pixel in enumerate([(1, 0), (2, 0)]):
        metrics.update(make_row_tensor(pixel), make_row_tensor(pixel), image_ids=[image_id])
    assert metrics.compute() == {"plain": 1, "swapped": 1 / 3}


def test_explicit_compute_group_counts_each_image_once():
    members = {
        "pq": PanopticQuality(*CLASSES),
        "all": PanopticQuality(*CLASSES, return_sq_and_rq=True),
    }
    metrics = MetricCollection(members, compute_groups=[["pq", "all"]])
    reference = detection.PanopticQuality(*CLASSES, return_sq_and_rq=True)
    for seed, step in enumerate([metrics.update, metrics.update, metrics, metrics.update]):
        step(*make_batch(2, seed))
        reference.update(*make_batch(2, seed))
    assert_close(metrics.compute()["all"], reference.compute())
    assert metrics["all"].result().per_image.sizes["image"] == 8


def test_merged_state_round_trips_through_state_dict():
    (first, reference), second = create_metric_pair(), PanopticQuality(*CLASSES).half()
    for seed, partial_metric in enumerate((first, second)):
        partial_metric.update(*make_batch(2, seed), image_ids=[f"{seed}a", f"{seed}b"])
        reference.update(*make_batch(2, seed))
    first.merge_state(second)
    assert first.state_dict() == {}
    first.persistent(True)
    torch.save(first.state_dict(), file := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_close(second.compute(), reference.compute())
    second.load_state_dict({"records": [torch.arange(50, dtype=torch.uint8)]})
    with pytest.raises(pantk.InputError, match="state is corrupt"):
        second.result()


def test_image_coordinates_are_preserved_in_result():
    days = np.array(["2020-01-01", "2020-01-02"], "M8[s]")
    maps = pantk.from_arrays({"a": [[1]], "b": [[1]]})
    maps = maps.assign_coords(day=("image", days), city=("image", ["Ulm", "Köln"]))
    metric = PanopticQuality()
    metric.update(maps, maps)
    table = metric.result().per_image
    assert (table.city.values.tolist(), list(table.day.values)) == (["Ulm", "Köln"], list(days))


def test_plot_shows_computed_value():
    metric = PanopticQuality(*CLASSES)
    value = metric(*make_batch(2, 0))
    figure, axes = metric.plot()
    assert axes.lines[0].get_ydata() == pytest.approx([float(value)])
    plt.close(figure)
