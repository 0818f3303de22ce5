"""Coordinates on `category`, and scores by groups of classes."""

import pickle

import numpy as np
import pytest
from bars import CLASSES, build_bar_dataset, evaluate_bars

import pantk

SPLIT = ["seen", "unseen", "seen"]
LENGTHS = [20, 12, 16]  # car 1, bus 0.6, road 0.8


@pytest.fixture(scope="module")
def result():
    return evaluate_bars(LENGTHS, split=SPLIT, count=[500, 7, np.nan])


def compute_pq_by(result, key, **options):
    return result.by(key, **options).pq.sel(group="all").to_series().to_dict()


def test_category_coordinate_propagates_to_tables_and_by(result):
    for table in (result.per_class, result.class_losses, result.sweep(), result.bootstrap(2)):
        assert table.split.values.tolist() == SPLIT
    np.testing.assert_allclose(result.by("split").pq, [[0.9, 1, 0.8], [0.6, 0.6, np.nan]])
    assert result.by("split").tp.sel(group="all").values.tolist() == [24, 12]
    assert compute_pq_by(result, "count", edges=[10, 100]) == pytest.approx(
        {"< 10": 0.6, "10 to 100": np.nan, "≥ 100": 1}, nan_ok=True
    )
    reversed_split = result.per_class.split[::-1]
    assert compute_pq_by(result, reversed_split) == pytest.approx({"seen": 0.9, "unseen": 0.6})


def test_groups_keep_their_order_and_may_overlap(result):
    table = compute_pq_by(result, {"wheels": ["car", 2], "long": ["bus", "road"], "one": "road"})
    assert list(table) == ["wheels", "long", "one"]
    assert list(table.values()) == pytest.approx([0.8, 0.7, 0.8])


@pytest.mark.parametrize(
    ("key", "options", "message"),
    [
        ({"a": ["tram"]}, {}, "group 'a'.*no category 'tram'"),
        ({"a": []}, {}, "group 'a'.*selects nothing"),
        ({}, {}, "groups with distinct names"),
        ({"a": [1]}, {"edges": [1]}, "edges="),
        ("split", {"edges": [1]}, "edges="),
        ("spilt", {}, "'split', 'count'.*a dict"),
    ],
)
def test_by_rejects_invalid_class_groups(result, key, options, message):
    with pytest.raises(pantk.InputError, match=message):
        result.by(key, **options)


def test_coordinate_with_conflicting_name_gets_category_prefix():
    result = evaluate_bars(LENGTHS, pq=SPLIT, group=SPLIT, model=SPLIT)
    assert result.per_class.pq.values.tolist() == pytest.approx([1, 0.6, 0.8])
    assert result.per_class.category_pq.values.tolist() == SPLIT
    assert result.per_class.group.values.tolist() == SPLIT
    assert result.sweep().category_group.values.tolist() == SPLIT
    assert result.by("group").pq.dims == ("category_group", "group")
    assert pantk.compare({"a": result, "b": result}).by("model").category_model.size == 2


def test_category_coordinates_survive_round_trips_and_derived_results(result, tmp_path):
    truth = build_bar_dataset([20] * 3).assign_coords(split=("category", SPLIT))
    pantk.to_zarr(truth, tmp_path / "truth.zarr")
    result.save(tmp_path / "run.zarr")
    evaluator = pantk.Evaluator(truth)
    evaluator.update(pred=build_bar_dataset(LENGTHS))
    halves = [evaluate_bars(LENGTHS).sel(image=range(6)), result.sel(image=range(6, 12))]
    for derived in (
        pantk.open_result(tmp_path / "run.zarr"),
        pantk.evaluate(tmp_path / "truth.zarr", build_bar_dataset(LENGTHS)),
        pantk.evaluate(pantk.open_zarr(tmp_path / "truth.zarr"), build_bar_dataset(LENGTHS)),
        pickle.loads(pickle.dumps(result)),
        pantk.concat(halves),
        evaluator.result(),
        result.rescore(threshold=0.55).sel(category=["road", "car", "bus"]),
    ):
        assert compute_pq_by(derived, "split") == pytest.approx({"seen": 0.9, "unseen": 0.6})
    counts = pantk.open_result(tmp_path / "run.zarr").per_class["count"]
    np.testing.assert_array_equal(counts, [500, 7, np.nan])


def test_conflicting_coordinate_is_rejected_by_concat_and_omitted_by_compare(result):
    other = evaluate_bars(LENGTHS, split=["seen", "unseen", "unseen"], count=[500, 7, np.nan])
    with pytest.raises(pantk.InputError, match="coordinate 'split'"):
        pantk.concat([result.sel(image=range(6)), other.sel(image=range(6, 12))])
    coords = pantk.compare({"a": result, "b": other}).per_class.coords
    assert "count" in coords and "split" not in coords


def test_comparison_supports_by_sel_rescore_and_sweep():
    old = evaluate_bars([12, 12, 12])
    new = evaluate_bars([16, 12, 20], CLASSES[::-1], split=["seen", "unseen", "seen"])
    comparison = pantk.compare({"old": old, "new": new})
    np.testing.assert_allclose(comparison.by("split").pq[..., 0], [[0.6, 0.6], [0.9, 0.6]])
    cars = comparison.sel(image=range(10), category=[True, False, False])
    np.testing.assert_allclose(cars.summary.pq[:, 0], [0.6, 1])
    assert cars.summary.tp[:, 0].values.tolist() == [10, 10]
    np.testing.assert_allclose(comparison.rescore(threshold=0.7).summary.pq[:, 0], [0, 0.6])
    sweep = comparison.sweep(iter([0.5, 0.9]))
    np.testing.assert_allclose(sweep.recall[..., 0], [[1, 0], [1, 1 / 3]])
    np.testing.assert_allclose(comparison.losses.sel(cause="outline")[:, 0], [0.4, 0.2])
    np.testing.assert_allclose(comparison.sel(model=["new", "old"]).differences.pq[0, 0], -0.2)
    with pytest.warns(pantk.DataWarning, match="only 3 images"):
        comparison.sel(image=[0, 1, 2])
    with pytest.raises(pantk.InputError, match="model must be one of 'old', 'new'"):
        comparison.sel(model="newer")
