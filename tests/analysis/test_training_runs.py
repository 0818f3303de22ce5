"""Several training runs of one model, numeric keys, and the detection scores in intervals."""

import pickle
import statistics

import numpy as np
import pytest
from bars import CLASSES, evaluate_bars
from scipy import stats

import pantk

OLD, NEW = [0.6, 0.65, 0.7], [0.8, 0.8, 0.85, 0.95]


def build_runs(scores):
    return [evaluate_bars([round(20 * score)] * 3) for score in scores]


@pytest.fixture(scope="module")
def run_comparison():
    return pantk.compare(
        {"old": build_runs(OLD), "new": build_runs(NEW), "once": evaluate_bars([15] * 3)}
    )


def test_tables_hold_mean_and_standard_deviation_over_runs(run_comparison):
    stds = [statistics.stdev(OLD), statistics.stdev(NEW), np.nan]
    for table in (
        run_comparison.summary,
        run_comparison.per_class,
        run_comparison.per_image,
        run_comparison.sweep([0.5]).squeeze(),
    ):
        np.testing.assert_allclose(table.pq[:, 0], [0.65, 0.85, 0.75])
        np.testing.assert_allclose(table.pq_std[:, 0], stds)
        assert table.runs.values.tolist() == [3, 4, 1]
    np.testing.assert_allclose(run_comparison.by({"a": "car"}).pq_std[:, 0, 0], stds)
    np.testing.assert_allclose(run_comparison.per_run.pq[:2, :, 0], [[*OLD, np.nan], NEW])
    dataframe = pickle.loads(pickle.dumps(run_comparison)).to_dataframe(scores=["sq", "recall"])
    np.testing.assert_allclose(dataframe.sq_things_std, stds)
    np.testing.assert_allclose(dataframe.delta_sq, [np.nan, 0.2, 0.1])
    for text in (repr(run_comparison), run_comparison._repr_html_()):
        assert "65.0 ± 5.0" in text and "unknown for the one run of once" in text


def test_intervals_equal_student_and_welch_for_identical_images(run_comparison):
    welch = stats.ttest_ind(NEW, OLD, equal_var=False).confidence_interval()
    student = stats.ttest_1samp(OLD, 0).confidence_interval()
    np.testing.assert_allclose(run_comparison.differences.pq[0, 0], [welch.low, 0.2, welch.high])
    np.testing.assert_allclose(
        run_comparison.differences.pq[1, 0, ::2], 0.75 - np.array(student)[::-1]
    )
    np.testing.assert_allclose(
        run_comparison.bootstrap().class_pq[0, 0], [student.low, 0.65, student.high]
    )


def test_intervals_are_clipped_to_score_range():
    comparison = pantk.compare({"model": build_runs([0.6, 1])})
    np.testing.assert_allclose(comparison.bootstrap().pq[0, 0], [0, 0.8, 1])
    assert "80.0 ± 28.3" in repr(comparison) and "80.0 ± 28.3" in comparison._repr_html_()
    assert comparison.to_dataframe().pq.tolist() == pytest.approx([0.8])


def test_interval_coverage_accounts_for_runs_and_images():
    """Each trial samples images and runs from large pools, whose means are the true values."""
    rng = np.random.default_rng(0)
    lengths = 14.5 + rng.normal(0, 1, (2, 1, 600, 1)) + rng.normal(0, 0.5, (2, 60, 1, 1))
    lengths = np.clip(np.rint(lengths + rng.normal(0, 0.3, lengths.shape)), 11, 20)
    pools = [[evaluate_bars(run, CLASSES[:1]) for run in model] for model in lengths]
    true_gain = (lengths[1].mean() - lengths[0].mean()) / 20
    is_covered = []
    for _ in range(200):
        image_ids = rng.choice(600, 30, replace=False)
        old, new = ([pool[n].sel(image=image_ids) for n in rng.choice(60, 3)] for pool in pools)
        all_runs = pantk.compare({"old": old, "new": new}, resamples=200)
        bounds = [
            comparison.differences.pq.values[0, 0] for comparison in (all_runs, all_runs.sel(run=0))
        ]
        is_covered.append([low <= true_gain <= high for low, _, high in bounds])
    all_runs_coverage, single_run_coverage = np.mean(is_covered, axis=0)
    assert 0.93 <= all_runs_coverage <= 0.995 and single_run_coverage < 0.7


def test_segment_methods_require_single_run(run_comparison):
    for method in (
        run_comparison.changes,
        run_comparison.plot.image,
        run_comparison.plot.gallery,
        lambda: run_comparison.to_html("x"),
    ):
        with pytest.raises(pantk.InputError, match=r"runs of 'old', 'new'.*sel\(run=0\)"):
            method()
    np.testing.assert_allclose(run_comparison.sel(run=2).summary.pq[:, 0], [0.7, 0.85, 0.75])
    with pytest.raises(pantk.InputError, match="3 runs of 'old', got 3"):
        run_comparison.sel(run=3)


def test_compare_rejects_invalid_run_lists():
    result = evaluate_bars([20] * 3)
    for runs, message in [
        ([], "empty list of runs"),
        ([result, 0.5], "A run of 'b' is a float"),
        ([result, result.sel(image=range(11))], "'b, run 1'|only 'a' has 1 image"),
        ([result, result.rescore(threshold=0.6)], r"rescore\(threshold=0.5\) on 'b, run 1'"),
    ]:
        with pytest.raises(pantk.InputError, match=message):
            pantk.compare({"a": result, "b": runs})


def test_numeric_keys_stay_numbers():
    steps = pantk.compare(
        {np.int64(900): evaluate_bars([8, 12, 12]), 1000: evaluate_bars([16] * 3)}
    )
    assert steps.baseline == 900 and list(steps.results) == [900, 1000]
    assert steps.summary.model.dtype.kind == steps.to_dataframe().index.dtype.kind == "i"
    assert float(steps.differences.pq.sel(model=1000)[0, 1]) == pytest.approx(0.4)
    assert set(steps.changes().model) == {1000} and steps.sel(model=[1000, 900]).baseline == 1000
    mixed = pantk.compare({0.5: steps.results[900], "best": steps.results[1000]})
    assert mixed.summary.model.values.tolist() == [0.5, "best"] and "0.5 " in repr(mixed)
    with pytest.raises(pantk.InputError, match=r"numeric keys.*'best'"):
        mixed.plot.curve()


@pytest.mark.parametrize("average", ["dataset", "image"])
def test_detection_scores_appear_in_sweep_bootstrap_comparison_and_repr(average):
    """Each image has 2 TPs, 1 FP and 3 FNs. One TP has an IoU of 2/3."""
    truth, pred = [[1, 1, 1, 2, 3, 4, 5, 0]], [[1, 1, 0, 2, 0, 0, 0, 3]]
    result = pantk.evaluate([truth] * 10, [pred] * 10, average=average)
    perfect = pantk.evaluate([truth] * 10, [truth] * 10, average=average)
    comparison = pantk.compare({"perfect": perfect, "model": result})
    expected = {"precision": 2 / 3, "recall": 2 / 5, "f1": 1 / 2, "accuracy": 1 / 3}
    expected_at_high_threshold = {
        "precision": 1 / 3,
        "recall": 1 / 5,
        "f1": 1 / 4,
        "accuracy": 1 / 7,
    }
    for score, value in expected.items():
        np.testing.assert_allclose(
            result.sweep([0.5, 0.7])[score][:, 0], [value, expected_at_high_threshold[score]]
        )
        np.testing.assert_allclose(result.bootstrap(20)[f"class_{score}"], [[value] * 3])
        np.testing.assert_allclose(comparison.differences[score][0, 0], [value - 1] * 3)
        np.testing.assert_allclose(comparison.by("size")[score][:, 0, 0], [1, value])
    assert "Recall    |  40.0" in repr(result) and "Stuff" not in repr(result)
    header, _, _, model_row = (line.split() for line in repr(comparison).splitlines()[1:5])
    assert header[4:8] == ["Precision", "Recall", "F1", "Accuracy"]
    assert model_row[5:9] == ["66.7", "40.0", "50.0", "33.3"]
