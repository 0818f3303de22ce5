"""rescore, sweep, sel and by, against direct evaluations and worked examples."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pantk

RULES = [
    {},
    {"metric": "pq_dagger"},
    {"boundary": 0.02},
    {"protocol": "stardist", "threshold": 0.3},
    {"average": "image"},
]
parametrize_rules = pytest.mark.parametrize("rules", RULES, ids=str)


@pytest.fixture(scope="module")
def datasets():
    scenes = pantk.datasets.street_scenes(8, size=(96, 192))
    coords = {
        "city": ("image", list("bbabcaba")),
        "lux": ("image", [5, 10, np.nan, 20, 3, 10, 50, 7]),
    }
    return scenes.truth.assign_coords(coords), scenes.baseline


@pytest.fixture(scope="module")
def result(datasets):
    return pantk.evaluate(*datasets)


def evaluate_images(datasets, image_ids, **rules):
    return pantk.evaluate(*(dataset.sel(image=image_ids) for dataset in datasets), **rules)


@parametrize_rules
def test_sweep_and_rescore_equal_direct_evaluation(datasets, rules):
    result = pantk.evaluate(*datasets, **rules)
    sweep = result.sweep([0.2, 0.75])
    for threshold in (0.2, 0.75):
        expected = pantk.evaluate(*datasets, **rules | {"threshold": threshold})
        xr.testing.assert_identical(
            result.rescore(threshold=threshold).per_class, expected.per_class
        )
        step = sweep.sel(threshold=threshold, drop=True)
        for score in ("pq", "sq", "rq"):
            xr.testing.assert_equal(step[score], expected.summary[score])
            xr.testing.assert_equal(step[f"class_{score}"], expected.per_class[score])


def test_sweep_rounds_and_validates_thresholds():
    result = pantk.evaluate([[1] * 10], [[1] * 7 + [0] * 3], protocol="stardist")
    expected_thresholds = [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]
    for sweep in (result.sweep(), result.sweep(np.arange(0.5, 1, 0.05))):
        assert sweep.threshold.values.tolist() == expected_thresholds
        assert sweep.pq.sel(group="all").values.tolist() == [0.7] * 5 + [0] * 5
        assert "threshold" not in sweep.attrs and sweep.attrs["protocol"] == "stardist"
    for invalid_thresholds in ([], [0.5, 1.0], [50], "0.5"):
        with pytest.raises(pantk.InputError, match="threshold"):
            result.sweep(invalid_thresholds)


@parametrize_rules
def test_sel_equals_direct_evaluation(datasets, rules):
    subset = pantk.evaluate(*datasets, **rules).sel(image=[7, 2, 3])
    expected = evaluate_images(datasets, [7, 2, 3], **rules)
    for table in ("summary", "per_class", "per_image", "losses", "confusion"):
        xr.testing.assert_allclose(getattr(subset, table), getattr(expected, table))
    pd.testing.assert_frame_equal(subset.segments, expected.segments)


def test_sel_accepts_image_ids_and_boolean_masks(result):
    mask = result.per_image.city == "a"
    selectors = [
        [3, 6, 8], ("3", "6", "8"), {3, 6, 8}, np.array([3, 6, 8]), pd.Index([3, 6, 8]),
        result.per_image.image[mask], mask, mask[::-1], mask.to_series()[::-1], mask.values,
        mask.values.tolist(), list(mask.values),
    ]  # fmt: skip
    for selector in selectors:
        assert result.sel(image=selector).per_image.image.values.tolist() == [3, 6, 8]
    assert result.sel(image=6).per_image.image.values.tolist() == [6]
    # A mask over all images also applies to a subset.
    assert result.sel(image=[1, 8]).sel(image=mask).per_image.image.values.tolist() == [8]


def test_sel_and_worst_support_string_image_ids():
    truth = pantk.from_arrays([np.ones((2, 2), int)] * 2, image_ids=["left", "right"])
    pred = pantk.from_arrays([np.eye(2, dtype=int), np.ones((2, 2), int)], like=truth)
    result = pantk.evaluate(truth, pred)
    assert (result.sel(image="left").pq, result.sel(image="right").pq) == (0, 1)
    assert list(result.worst().index) == ["left", "right"]


def test_selecting_categories_keeps_their_scores(result):
    subset = result.sel(category=["car", 7])
    xr.testing.assert_identical(subset.per_class, result.per_class.sel(category=[26, 7]))
    assert subset.pq == pytest.approx(float(result.per_class.pq.sel(category=[26, 7]).mean()))
    assert set(subset.segments.name) == {"car", "road"}
    assert f"2 of {result.per_class.sizes['category']} classes" in repr(subset)
    things = result.sel(category=result.per_class.isthing == 1)
    assert things.pq == pytest.approx(float(result.summary.pq.sel(group="things")))


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"image": [1, 99]}, "no image 99"),
        ({"image": [1, 1]}, "more than once"),
        ({"image": []}, "selects nothing"),
        ({"image": [False] * 8}, "selects nothing"),
        ({"image": [True, False]}, r"one value per image, 8 .*\(2,\)"),
        ({"image": slice(3)}, "image=.*got a slice"),
        ({"image": xr.DataArray([True], {"image": [1]})}, "No value was given for image 2"),
        ({"image": xr.DataArray([True] * 8, dims="category")}, "one value per image"),
        ({"category": "unicorn"}, "no category 'unicorn'"),
        ({"category": ["car", 26]}, "more than once"),
    ],
)
def test_sel_rejects_invalid_selection(result, selection, message):
    with pytest.raises(pantk.InputError, match=message):
        result.sel(**selection)


@parametrize_rules
def test_by_coordinate_equals_direct_evaluation(datasets, rules):
    breakdown = pantk.evaluate(*datasets, **rules).by("city")
    assert breakdown.city.values.tolist() == ["a", "b", "c"] and breakdown.pq.dims == (
        "city",
        "group",
    )
    for city, ids in {"a": [3, 6, 8], "b": [1, 2, 4, 7], "c": [5]}.items():
        expected = evaluate_images(datasets, ids, **rules).summary
        xr.testing.assert_allclose(breakdown.sel(city=city, drop=True), expected)


def test_by_bins_numeric_coordinate_at_edges(datasets, result):
    breakdown = result.by("lux", edges=[10, 20, 100])
    assert breakdown.lux.values.tolist() == ["< 10", "10 to 20", "20 to 100", "≥ 100"]
    for bin_index, ids in enumerate([[1, 5, 8], [2, 6], [4, 7]]):  # the NaN is in no bin
        xr.testing.assert_allclose(
            breakdown.isel(lux=bin_index, drop=True), evaluate_images(datasets, ids).summary
        )
    assert breakdown.pq[-1].isnull().all() and not breakdown.n[-1].any()
    assert result.by("lux").lux.values.tolist() == [3, 5, 7, 10, 20, 50]


def test_by_aligns_data_array_key_by_image_id(result):
    xr.testing.assert_identical(result.by(result.per_image.city[::-1]), result.by("city"))
    assert result.by(result.per_image.pq, edges=[0.5]).pq.dims == ("image_pq", "group")
    pq_by_image = result.by(result.per_image.image).pq.sel(group="all")
    np.testing.assert_allclose(pq_by_image, result.per_image.pq)


def test_by_supercategory_aggregates_class_scores(result):
    classes = result.per_class.to_dataframe().groupby("supercategory")
    breakdown = result.by("supercategory").sel(group="all").to_dataframe()
    assert breakdown.pq.to_dict() == pytest.approx(classes.pq.mean().to_dict(), nan_ok=True)
    assert breakdown.fn.to_dict() == classes.fn.sum().to_dict()


def test_by_size_bins_segments_by_area():
    truth, pred = np.zeros((2, 5, 10_000), int)
    truth[0, :1023], pred[0, :1100] = 1, 1  # a small TP: the truth's size counts
    truth[1, :1024] = 2  # a medium FN
    truth[2, :9215], pred[2, :9215] = 3, 3  # a medium TP
    pred[3, :9216] = 4  # a large FP
    result = pantk.evaluate(truth, pred)
    sizes = result.by("size").sel(group="all")
    assert sizes["size"].values.tolist() == ["small", "medium", "large"]
    assert [sizes[n].values.tolist() for n in ("tp", "fp", "fn")] == [
        [1, 1, 0],
        [0, 0, 1],
        [0, 1, 0],
    ]
    assert sizes.pq.values.tolist() == pytest.approx([1023 / 1100, 2 / 3, 0])
    for edges in ([2000], [0, 2000, np.inf]):
        pq_by_bin = result.by("size", edges=edges).pq.sel(group="all").to_series().to_dict()
        assert pq_by_bin == pytest.approx({"< 2000": 1023 / 1100 / 1.5, "≥ 2000": 2 / 3})


def test_pq_dagger_stuff_size_is_total_area_of_its_segments():
    segments = [{"id": 1, "category_id": 1}, {"id": 2, "category_id": 1}]
    road = pantk.from_arrays(
        [[1, 1, 2, 2]], segments=segments, categories=[{"id": 1, "isthing": 0}]
    )
    sizes = pantk.evaluate(road, road, metric="pq_dagger").by("size", edges=[3])
    assert sizes.tp.sel(group="stuff").values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("key", "edges", "message"),
    [
        ("town", None, "'town'.*'city'"),
        ("city", [1], "edges=.*numeric.*'city'"),
        ("supercategory", [1], "edges=.*numeric.*supercategory"),
        ("size", [5, 2], r"edges.*increasing.*\[5, 2\]"),
        ("size", [], r"edges.*increasing.*\[\]"),
        ("size", "big", "edges.*increasing.*'big'"),
        ([1, 2], None, "one value per image"),
    ],
)
def test_by_rejects_invalid_key_or_edges(result, key, edges, message):
    with pytest.raises(pantk.InputError, match=message):
        result.by(key, edges=edges)


def test_by_on_empty_result_is_nan_for_size_and_raises_for_supercategory():
    result = pantk.evaluate(np.zeros((2, 2), int), np.zeros((2, 2), int))
    assert result.by("size").pq.isnull().all()
    with pytest.raises(pantk.InputError, match="No category has a supercategory"):
        result.by("supercategory")


def test_analysis_needs_no_pixels(result, tmp_path):
    subset = result.sel(image=[4, 2], category=["car", "road"])
    subset.save(tmp_path / "run.zarr")
    for copy in (pantk.open_result(tmp_path / "run.zarr"), pickle.loads(pickle.dumps(subset))):
        xr.testing.assert_identical(copy.losses, subset.losses)
        xr.testing.assert_identical(copy.by("city"), subset.by("city"))
        assert copy._repr_html_() == subset._repr_html_()


def test_result_module_imports_no_heavy_dependencies():
    heavy_modules = "{'xarray', 'pandas', 'matplotlib', 'scipy.sparse'}"
    code = f"import sys, pantk.api.result; print(sorted({heavy_modules} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_rescore_preserves_unspecified_rules():
    result = pantk.evaluate([[1, 1, 1]], [[1, 1, 0]], boundary=0.02, average="image")
    stricter = result.rescore(threshold=0.75)
    assert (stricter.rules.boundary, stricter.rules.average) == (0.02, "image")
    assert str(stricter.rescore(boundary=None).rules) == "PQ at IoU > 0.75, mean over images"
    with pytest.raises(TypeError, match=r"Result.rescore\(\).*'treshold'"):
        result.rescore(treshold=0.75)
