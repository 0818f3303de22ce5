"""pantk.compare. test_bootstrap.py checks the intervals themselves."""

import pickle
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from helpers import get_finding_codes

import pantk
from pantk.analysis import bootstrap

CATEGORIES = [
    {"id": 1, "name": "car", "isthing": 1},
    {"id": 2, "name": "road", "isthing": 0},
    {"id": 3, "name": "bus", "isthing": 1},
]
MISSED_PIXELS = np.arange(12) % 3  # the car pixels that every model misses in each image


def build_dataset(car_lengths, road=10, categories=CATEGORIES, ids=range(12)):
    maps = [
        np.array([np.arange(10) < car_length, 2 * (np.arange(10) < road)], int)
        for car_length in car_lengths
    ]
    segments = [[{"id": 1, "category_id": 1}, {"id": 2, "category_id": 2}]] * len(maps)
    return pantk.from_arrays(maps, segments=segments, categories=categories, image_ids=list(ids))


TRUTH = build_dataset([10] * 12)


@pytest.fixture(scope="module")
def old():
    return pantk.evaluate(TRUTH, build_dataset(8 - MISSED_PIXELS, road=9))  # car 0.7, road 0.9


@pytest.fixture(scope="module")
def new():
    return pantk.evaluate(TRUTH, build_dataset(10 - MISSED_PIXELS, road=8))  # car 0.9, road 0.8


def test_tables_hold_scores_and_paired_differences(old, new):
    comparison = pantk.compare({"old": old, "new": new, "same": old})
    assert comparison.baseline == "old" and comparison.results["new"] is new
    np.testing.assert_allclose(comparison.summary.pq[:2], [[0.8, 0.7, 0.9], [0.85, 0.9, 0.8]])
    assert comparison.summary.pq.dims == ("model", "group")
    assert comparison.per_class.name.dims == ("category",)
    np.testing.assert_allclose(comparison.per_class.loss_outline.sel(category=1), [0.3, 0.1, 0.3])
    differences = comparison.differences
    assert differences.model.values.tolist() == ["new", "same"]
    assert differences.class_pq.dims == ("model", "category", "bound")
    # Both models vary from image to image, but the gain does not: paired intervals have width 0.
    np.testing.assert_allclose(differences.pq[0], [[0.05] * 3, [0.2] * 3, [-0.1] * 3])
    assert not differences.pq[1].any()
    assert comparison.notes == []
    xr.testing.assert_identical(pickle.loads(pickle.dumps(comparison)).differences, differences)


def test_compare_aligns_images_and_categories_by_id(old):
    truth = build_dataset([10] * 12, categories=CATEGORIES[::-1], ids=range(11, -1, -1))
    new = pantk.evaluate(
        truth, build_dataset(10 - MISSED_PIXELS, road=8, categories=CATEGORIES[::-1])
    )
    comparison = pantk.compare({"old": old, "new": new})
    np.testing.assert_allclose(
        comparison.differences.class_pq[0], [[0.2] * 3, [-0.1] * 3, [np.nan] * 3]
    )
    np.testing.assert_allclose(comparison.per_class.pq[1], [0.9, 0.8, np.nan])


def test_to_dataframe_has_scores_and_deltas(old, new):
    comparison = pantk.compare({"old": old, "new": new})
    models = comparison.to_dataframe()
    assert list(models.index) == ["old", "new"] and np.isnan(models.delta_pq["old"])
    columns = ["pq", "rq", "pq_things", "sq_stuff", "delta_pq", "delta_low", "delta_high"]
    assert models.loc["new", columns].tolist() == pytest.approx([0.85, 1, 0.9, 0.8, *[0.05] * 3])
    classes = comparison.to_dataframe(per_class=True)
    assert list(classes.index) == [(c, m) for c in ("car", "road") for m in ("old", "new")]
    np.testing.assert_allclose(classes.pq, [0.7, 0.9, 0.9, 0.8])
    np.testing.assert_allclose(classes.delta_low, [np.nan, 0.2, np.nan, -0.1])
    assert classes.tp.tolist() == [12] * 4 and not classes.few.any()


def test_repr_shows_scores_and_escapes_model_names(old, new):
    lines = repr(pantk.compare({"old": old, "new\x1b": new}, level=0.9)).splitlines()
    assert lines[3] == "old       |  80.0   80.0  100.0   70.0   90.0 |"
    assert lines[4] == r"new\x1b   |  85.0   85.0  100.0   90.0   80.0 |   +5.0 [+5.0, +5.0]"
    assert lines[5] == "PQ at IoU > 0.5; 12 images" and "90% intervals" in lines[6]


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (
            lambda result: result.rescore(threshold=0.75),
            r"IoU > 0.75.*rescore\(threshold=0.5\) on 'new'",
        ),
        (lambda result: result.rescore(metric="pq_dagger"), "PQ†"),
        (lambda result: result.rescore(average="image"), "mean over images"),
        (lambda result: result.sel(image=range(10)), r"only 'old' has 2 images \(10, 11\)"),
        (lambda result: result.sel(category=[1, 2]), r"only 'old' has 1 category \(3\)"),
        (
            lambda result: result.sel(image=0).rescore(threshold=0.1),
            r"(?s)rules differ.*images differ",
        ),
        (lambda result: result.summary, "'new' is a Dataset, not a Result"),
    ],
)
def test_compare_rejects_incompatible_results(old, new, transform, message):
    with pytest.raises(pantk.InputError, match=message):
        pantk.compare({"old": old, "new": transform(new)})


def test_compare_rejects_invalid_mapping_and_conflicting_isthing(old):
    for results in ({"old": old}, [old, old]):
        with pytest.raises(pantk.InputError, match="dict of two or more"):
            pantk.compare(results)
    with pytest.raises(pantk.InputError, match=r"keys of results.*\[1, '1'\]"):
        pantk.compare({1: old, "1": old})
    truth = build_dataset(
        [10] * 12, categories=[category | {"isthing": 1} for category in CATEGORIES]
    )
    with pytest.raises(pantk.InputError, match="isthing for road"):
        pantk.compare({"old": old, "new": pantk.evaluate(truth, truth)})


def test_different_truth_needs_option_and_is_reported_in_reprs(old):
    other = pantk.evaluate(build_dataset([10] * 11 + [9]), TRUTH)
    with pytest.raises(pantk.InputError, match=r"1 image \(11\).*allow_different_truths=True"):
        pantk.compare({"old": old, "new": other})
    comparison = pantk.compare({"old": old, "new": other}, allow_different_truths=True)
    for text in (repr(comparison), comparison._repr_html_()):
        assert "different truth in 1 image (11)" in text


def test_merge_rules_may_differ_and_are_shown():
    results = {
        order: pantk.evaluate(
            TRUTH, build_dataset([9] * 12).assign_attrs(merge_rule={"order": order})
        )
        for order in ("score", "larger")
    }
    comparison = pantk.compare(results)
    for text in (repr(comparison), comparison._repr_html_()):
        assert "larger: Predicted masks were merged with order=larger" in text
        assert "score: Predicted masks were merged with order=score" in text


def test_compare_warns_for_few_images_and_gives_nan_bounds_for_one(old, new):
    with pytest.warns(pantk.DataWarning, match="only 3 images"):
        pantk.compare({"old": old.sel(image=[0, 1, 2]), "new": new.sel(image=[0, 1, 2])})
    with pytest.warns(pantk.DataWarning, match="no interval"):
        comparison = pantk.compare({"old": old.sel(image=0), "new": new.sel(image=0)})
    np.testing.assert_allclose(comparison.differences.pq[0, 0], [np.nan, 0.05, np.nan])
    assert get_finding_codes(comparison) == ["one_image"]
    assert f"Note: {comparison.findings[0]}" in repr(comparison)


def test_models_resampled_in_separate_batches_share_resamples(monkeypatch, old, new):
    monkeypatch.setattr(bootstrap, "MAX_BUFFERED_SCORES", 1)
    differences = pantk.compare({"old": old, "new": new, "same": old}).differences
    np.testing.assert_allclose(differences.pq[0], [[0.05] * 3, [0.2] * 3, [-0.1] * 3])
    assert not differences.pq[1].any()


@pytest.mark.filterwarnings("ignore:.*classes occur in fewer than")
def test_many_models_with_many_classes_fit_in_memory():
    """All the resampled scores of 30 models and 3,000 classes would take 2.2 GB."""
    rng = np.random.default_rng(0)
    options = {"encoding": "semantic", "categories": list(range(3000)), "void": -1}
    truth = rng.integers(3000, size=(12, 1, 1000))
    preds = np.where(rng.random((30, *truth.shape)) < 0.2, -1, truth)
    datasets = [pantk.from_arrays(list(maps), **options) for maps in (truth, *preds)]
    results = {
        f"model {n}": pantk.evaluate(datasets[0], pred) for n, pred in enumerate(datasets[1:])
    }
    tracemalloc.start()
    try:
        comparison = pantk.compare(results)
        assert "model 29" in repr(comparison) and "model 29" in comparison._repr_html_()
        assert comparison.differences.class_pq.shape == (29, 3000, 3)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 600e6
