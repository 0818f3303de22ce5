"""The LiDAR protocols and LSTQ."""

import numpy as np
import pytest
import xarray as xr
from video_cases import build_scan_dataset

import pantk

pytestmark = pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
CAR, ROAD = 1, 9
GENERAL_TO_CHALLENGE = {0: 0, 1: 0, 2: 7, 4: 7, 17: 4, 23: 10, 24: 11, 30: 16}


@pytest.mark.parametrize(
    ("truth", "pred", "min_points", "car_pq", "road_pq", "road_iou"),
    [
        ("r r r l l", "r r r r r", 1, 0, 0.4, 1),
        ("r r r l l", "r r r r r", 3, 0, 0.6, 1),
        ("a1 a2 a2 a3 . .", "a1 r r r a1 a1", 2, 2 / 3, 0, 0),
        ("a0 a0", "a5 a5", 1, 1, 0, 0),
        ("a40000 a40000", "a5 a5", 1, 1, 0, 0),
        ("a1 r r . . .", "a1 r a2 a2 a2 a2", 1, 2 / 3, 0, 1 / 2),  # an FP on void still counts
    ],
)
def test_pq_matches_worked_examples(truth, pred, min_points, car_pq, road_pq, road_iou):
    result = pantk.evaluate(
        build_scan_dataset(truth), build_scan_dataset(pred), min_points=min_points
    )
    assert result.rules.protocol == "semantickitti"
    assert result.per_class.pq.sel(category=[CAR, ROAD]).values == pytest.approx([car_pq, road_pq])
    assert result.pq == pytest.approx((car_pq + road_pq) / 19)
    assert result.semantic.IoU.sel(category=ROAD) == road_iou
    assert result.rescore(metric="pq_dagger").pq == pytest.approx((car_pq + road_iou) / 19)


@pytest.mark.parametrize(("protocol", "min_points"), [("semantickitti", 50), ("nuscenes", 15)])
def test_unmatched_segments_below_min_points_are_ignored(protocol, min_points):
    for size, error_count in ((min_points - 1, 0), (min_points, 1)):
        result = pantk.evaluate(
            build_scan_dataset("a1 " * size), build_scan_dataset("b1 " * size), protocol=protocol
        )
        assert (
            result.summary[["fp", "fn"]].sel(group="all").to_dataarray().values.tolist()
            == [error_count] * 2
        )


@pytest.mark.parametrize(
    ("truth", "pred", "association", "miou"),
    [
        ("a1 a1 r|a1 a1 r", "a1 a1 r|a2 a2 r", 1 / 2, 1),
        ("a1 a1|a1 a1", "a1 a1|b1 b1", 1, 1 / 4),
        ("a1 a1|a1 r", "a1 a1|a1 r", 2 / 3, 1),
        ("a1 a1 a0 . r r", "a1 a1 a1 a1 r .", 2 / 3, 1 / 2),
        ("a1 a1", "a0 a0", 0, 1),
        ("a1 a1 r1 r1", "a1 a1 r2 r2", 2, 1),
        ("a1 a1 a1", "a1 .1 .1", 3, 1 / 6),
        ("a1 a1 a1", "a1 .1 .2", 2 / 3, 1 / 6),  # a tube with only void points is ignored
        ("r r", "r r", np.nan, 1),
    ],
)
def test_lstq_matches_worked_examples(truth, pred, association, miou, tmp_path):
    pantk.evaluate(build_scan_dataset(truth), build_scan_dataset(pred), min_points=1).save(
        tmp_path / "result.zarr"
    )
    scores = pantk.open_result(tmp_path / "result.zarr").lstq()
    expected = [association, miou, (association * miou) ** 0.5]
    assert [scores.association, scores.miou, scores.lstq] == pytest.approx(expected, nan_ok=True)


def test_lstq_requires_over_50_points_under_default_protocol_too():
    labels = build_scan_dataset("a1 " * 51 + "|" + "a1 " * 50)
    for protocol in (None, "default"):
        assert pantk.evaluate(labels, labels, protocol=protocol).lstq().association == 51 / 101


def generate_drives(seed, drive_count=2, scan_count=5):
    """Return nuScenes label values for both sides, and each scan's sequence index."""
    rng, truths, preds = np.random.default_rng(seed), [], []
    for _ in range(drive_count * scan_count):
        sizes = rng.integers(1, 25, 30)
        general, instance = rng.choice(list(GENERAL_TO_CHALLENGE), 30), rng.integers(3, size=30)
        challenge = np.array([GENERAL_TO_CHALLENGE[class_id] for class_id in general])
        challenge = np.where(rng.random(30) < 0.2, rng.choice([0, 4, 7, 11, 13], 30), challenge)
        truths.append(np.repeat(general * 1000 + instance, sizes).astype(np.uint16))
        instance = np.where(rng.random(30) < 0.2, 3, instance)
        preds.append(np.roll(np.repeat(challenge * 1000 + instance, sizes), 3).astype(np.uint16))
    return truths, preds, np.repeat(np.arange(drive_count), scan_count)


def score_drives(truths, preds, drives, **rules):
    sides = (
        pantk.from_arrays(side, encoding="nuscenes", sequence=drives) for side in (truths, preds)
    )
    return pantk.evaluate(*sides, **rules)


@pytest.mark.parametrize("seed", range(6))
def test_scores_match_nuscenes_devkit(seed, nuscenes_evaluators):
    truths, preds, drives = generate_drives(seed)
    segmentation, tracking = nuscenes_evaluators
    segmentation, tracking = (
        segmentation(17, [0], min_points=15),
        tracking(17, 11, [0], min_points=15),
    )
    for truth, pred, drive in zip(truths, preds, drives, strict=True):
        classes = np.array([GENERAL_TO_CHALLENGE[values] for values in truth // 1000])
        scan = [values.astype(np.int64) for values in (pred // 1000, pred, classes, truth)]
        segmentation.addBatch(*scan)
        tracking.add_batch(str(drive), *([None, values] for values in scan))
    result = score_drives(truths, preds, drives)
    pq, sq, rq, class_pq, *_ = segmentation.getPQ()
    miou, iou = segmentation.getSemIoU()
    assert [result.pq, result.sq, result.rq, result.semantic.mIoU] == pytest.approx(
        [pq, sq, rq, miou]
    )
    assert result.per_class.pq.values == pytest.approx(class_pq[1:])
    assert result.rescore(metric="pq_dagger").pq == pytest.approx(
        np.mean([*class_pq[1:11], *iou[11:]])
    )
    scores = result.lstq()
    assert [scores.lstq, scores.association] == pytest.approx(tracking.get_lstq())
    assert result.tracks["association"].mean() == pytest.approx(float(scores.association))


@pytest.mark.parametrize("metric", ["pq", "pq_dagger"])
def test_derived_analyses_are_consistent_with_pq(metric):
    result = score_drives(*generate_drives(0), metric=metric)
    assert result.summary.n.values.tolist() == [16, 10, 6]
    xr.testing.assert_allclose(
        result.losses.sum("cause") + result.summary.pq, xr.ones_like(result.summary.pq)
    )
    assert result.class_losses.sel(category=1, cause="absent") == 1
    assert (result.what_if().sel(group="all") <= 6 / 16).all()  # only six classes occur
    assert result.sweep([0.5]).pq[0, 0] == result.pq
    assert result.per_image.pq[3] == pytest.approx(result.sel(image=3).pq)
    second_sequence = result.sel(image=result.per_image.sequence == 1)
    assert result.by("sequence").pq.sel(sequence=1, group="all") == pytest.approx(
        second_sequence.pq
    )
    assert "absent" in result._repr_html_()
    assert "absent" in [text.get_text() for text in result.plot.losses().get_legend().get_texts()]


def test_scores_are_independent_of_point_order():
    truths, preds, drives = generate_drives(2)
    orders = [np.random.default_rng(0).permutation(len(scan)) for scan in truths]
    permuted_sides = (
        [scan[order] for scan, order in zip(side, orders, strict=True)] for side in (truths, preds)
    )
    expected, shuffled = score_drives(truths, preds, drives), score_drives(*permuted_sides, drives)
    xr.testing.assert_identical(expected.per_class, shuffled.per_class)
    xr.testing.assert_identical(expected.lstq(), shuffled.lstq())


def test_html_report_shows_absent_classes(tmp_path):
    score_drives(*generate_drives(0)).to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "nothing to score, which the protocol counts as 0" in page
    assert "LSTQ" in page


@pytest.mark.parametrize("metric", ["pq", "pq_dagger"])
def test_bootstrap_matches_evaluation_of_resampled_sequences(metric):
    truths, preds, drives = generate_drives(1, drive_count=10, scan_count=2)
    bounds = score_drives(truths, preds, drives, metric=metric).bootstrap(
        2, seed=3, level=1 - 1e-12
    )
    rng, scores = np.random.default_rng(3), []
    for _ in range(2):
        scan_indices = [
            2 * drive + scan for drive in rng.integers(10, size=10) for scan in range(2)
        ]
        resampled = ([side[index] for index in scan_indices] for side in (truths, preds))
        scores.append(score_drives(*resampled, 0, metric=metric).pq)
    low, estimate, high = bounds.pq.sel(group="all").values
    assert [low, high] == pytest.approx([min(*scores, estimate), max(*scores, estimate)])


def test_preset_sets_protocol_unless_overridden():
    truth, pred = build_scan_dataset("a1 a1 r"), build_scan_dataset("a1 a1 r")
    assert "semantickitti protocol" in repr(pantk.evaluate(truth, pred))
    assert pantk.evaluate(truth, pred).pq == pytest.approx(2 / 19)
    assert pantk.evaluate(truth, pred, protocol="default").pq == 1
    assert pantk.Evaluator(encoding="nuscenes").rules.protocol == "nuscenes"
    assert pantk.Evaluator(truth).rules.protocol == "semantickitti"
    for protocol, pq in ((None, 2 / 19), ("default", 1)):
        evaluator, empty_evaluator = (
            pantk.Evaluator(protocol=protocol),
            pantk.Evaluator(protocol=protocol),
        )
        evaluator.update(truth, pred)
        assert pantk.concat([empty_evaluator, evaluator]).pq == pytest.approx(pq)


def test_mapped_class_ids_require_explicit_category_map():
    raw, mapped = np.array([10, 40, 49, 51, 72]), np.array([1, 9, 12, 14, 17])
    truth = pantk.from_arrays(raw, encoding="semantickitti")
    with pytest.raises(pantk.InputError, match=r'category_map="mapped".*category_map="raw"'):
        pantk.evaluate(truth, pantk.from_arrays(mapped, encoding="semantickitti"))
    for numbering, match_count in (("mapped", 5), ("raw", 0)):
        pred = pantk.from_arrays(mapped, encoding="semantickitti", category_map=numbering)
        assert pantk.evaluate(truth, pred).summary.tp[0] == match_count


def test_nuscenes_predictions_default_to_challenge_class_ids():
    general, challenge = np.array([17001, 24000, 2001]), np.array([4001, 11000, 7001])
    truth = pantk.from_arrays(general, encoding="nuscenes")
    for like in (None, truth):
        pred = pantk.from_arrays(challenge, encoding="nuscenes", like=like)
        assert pantk.evaluate(truth, pred).pq == 3 / 16
    with pytest.raises(pantk.InputError, match=r'17, 24.*category_map="raw"'):
        pantk.evaluate(truth, truth)
    pred = pantk.from_arrays(general, encoding="nuscenes", category_map="raw")
    assert pantk.evaluate(truth, pred).pq == 3 / 16


def test_separate_class_and_instance_arrays_are_accepted():
    classes, instances = (
        [np.array([1, 1, 0]), np.array([1, 1])],
        [np.array([4, 4, 0]), np.array([5, 5])],
    )
    pred = pantk.from_arrays(
        instances, semantic=classes, encoding="semantickitti", category_map="mapped", sequence="s"
    )
    assert (
        pantk.evaluate(build_scan_dataset("a1 a1 .|a1 a1"), pred, min_points=1).lstq().association
        == 0.5
    )


def test_2d_point_array_requires_dims():
    points = np.full((2, 3), 40)
    with pytest.raises(pantk.InputError, match="scans or range images"):
        pantk.from_arrays(points, encoding="semantickitti")
    for dims, image_count in ((("image", "point"), 2), (("y", "x"), 1)):
        assert (
            pantk.from_arrays(points, encoding="semantickitti", dims=dims).sizes["image"]
            == image_count
        )
