"""Excessive sizes are rejected before allocation, and memory stays bounded with many classes."""

import itertools
import tracemalloc

import numpy as np
import pytest

import pantk

HUGE = 10**10


def evaluate_shifted_classes(class_count):
    """Evaluate one pixel per class, with each even class predicted as the next class."""
    truth = np.arange(class_count).reshape(100, -1)
    options = {"encoding": "semantic", "void": [], "categories": list(range(class_count))}
    return pantk.evaluate(*(pantk.from_arrays(side, **options) for side in (truth, truth | 1)))


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda result: result.bootstrap(HUGE), "resamples"),
        (lambda result: pantk.compare({"a": result, "b": result}, resamples=HUGE), "resamples"),
        (lambda result: result.sweep(range(HUGE)), "thresholds"),
        (lambda result: result.sweep(min_score=itertools.count()), "min_score"),
        (lambda result: result.sweep([0.5] * 5000, min_score=range(5000)), "thresholds × min"),
        (lambda result: result.by("size", edges=range(HUGE)), "edges"),
        (lambda result: result.vpq(range(1, HUGE)), "windows"),
        (lambda result: result.plot.iou_distribution(bins=HUGE), "bins"),
        (lambda result: result.plot.gallery(n=HUGE), "n must"),
        (lambda _: pantk.datasets.street_scenes(HUGE), "images"),
        (lambda _: pantk.datasets.street_video(1, 1, size=(HUGE, HUGE)), "height"),
    ],
)
def test_size_over_limit_is_rejected(call, parameter):
    truth = np.arange(1, 2001).reshape(1, 40, 50)
    result = pantk.evaluate(*(pantk.from_arrays(s, sequence="a") for s in (truth, 0 * truth)))
    with pytest.raises(pantk.InputError, match=f"{parameter}.* at most"):
        call(result)


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
def test_report_memory_is_not_quadratic_in_classes(tmp_path):
    result = evaluate_shifted_classes(10_000)
    evaluate_shifted_classes(100).to_html(tmp_path / "warm.html")
    tracemalloc.start()
    try:
        result.to_html(tmp_path / "report.html")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 200e6  # a dense matrix alone takes 800 MB
    with pytest.raises(pantk.InputError, match="smaller top"):
        result.plot.confusion(top=None)


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
@pytest.mark.parametrize("name", ["confusion", "semantic"])
def test_dense_matrix_over_class_limit_is_rejected(name):
    with pytest.raises(pantk.InputError, match="dense matrix of 30,000"):
        getattr(evaluate_shifted_classes(30_000), name)
