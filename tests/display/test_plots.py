"""Plotted values, on inputs small enough to compute by hand."""

import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import CATEGORIES
from matplotlib.colors import to_hex
from PIL import Image

import pantk
from pantk.display.colors import CAUSE_COLORS

TRUTH, PRED = [[1, 1, 1, 1, 0, 2, 0]], [[1, 1, 1, 0, 0, 0, 3]]  # IoU 0.75, an FN and an FP
PLOTS = ("losses", "per_class", "sq_rq", "confusion", "sweep", "by_size", "iou_distribution")
NAME = "_$\\bad{$ <b>"


@pytest.fixture
def result():
    return pantk.evaluate(pantk.from_arrays(TRUTH, categories=[NAME]), PRED)


@pytest.fixture(autouse=True)
def _close_figures():
    plt.close("all")
    yield
    plt.close("all")


def test_loss_bar_widths_equal_losses(result):
    ax = result.plot.losses()
    widths = {
        collection.get_label(): np.ptp(collection.get_paths()[0].vertices[:, 0])
        for collection in ax.collections
    }
    expected = {"pq": 37.5, "outline": 12.5, "missed": 25, "spurious": 25}
    assert widths == pytest.approx(dict.fromkeys(CAUSE_COLORS, 0) | expected)
    assert ax.get_yticklabels()[0].get_text() == NAME


def test_sq_rq_marker_is_at_class_scores(result):
    assert result.plot.sq_rq().collections[0].get_offsets().tolist() == [[50, 75]]


def test_error_pixels_have_cause_color(result):
    pixels = result.plot.image()[2].images[0].get_array()[0]
    colors = [to_hex(pixels[x] / 255).upper() for x in (3, 5, 6)]
    assert colors == [CAUSE_COLORS[cause] for cause in ("outline", "missed", "spurious")]


def test_result_without_pixels_requires_original_labels(result):
    unpickled = pickle.loads(pickle.dumps(result))
    with pytest.raises(pantk.InputError, match="holds no pixels"):
        unpickled.plot.image()
    with pytest.raises(pantk.InputError, match="not those that were scored"):
        unpickled.plot.image(truth=TRUTH, pred=TRUTH)


def test_image_plot_shows_requested_slice():
    volume = np.zeros((3, 2, 2), int)
    volume[2, 0, 1] = 1
    dataset = pantk.from_arrays(volume, dims=("z", "y", "x"))
    pixels = pantk.evaluate(dataset, dataset).plot.image(z=2)[0].images[0].get_array()
    assert (pixels != pixels[0, 0]).any(axis=2).tolist() == [[False, True], [False, False]]


def get_bar_lengths(bars):
    return [np.ptp(path.vertices[:, 0]) for path in bars.get_paths()]


def get_y_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture
def street_pair():
    """Road is exact, the car has IoU 3/4, and the dog is misclassified as a person."""
    options = {"categories": CATEGORIES, "divisor": 10}
    truth = pantk.from_arrays([[70, 70, 31, 31, 31, 31, 41, 41]], **options)
    return truth, pantk.from_arrays([[70, 70, 31, 31, 31, -1, 11, 11]], **options)


def test_per_class_bars_are_sorted_and_colored_by_thing_or_stuff(street_pair):
    result = pantk.evaluate(*street_pair)
    ax = result.plot.per_class()
    assert get_y_labels(ax)[:2] == ["road", "car"] and set(get_y_labels(ax)[2:]) == {
        "dog",
        "person",
    }
    assert get_bar_lengths(ax.collections[0]) == [100, 75, 0, 0]
    road, car, *others = map(to_hex, ax.collections[0].get_facecolors())
    assert others == [car, car] and road != car
    assert get_y_labels(result.plot.per_class(top=1)) == ["road"]
    assert get_bar_lengths(result.plot.per_class("rq", bottom=3).collections[0]) == [100, 0, 0]


def test_interval_whiskers_are_within_resample_range():
    """Of ten images, five score 1 and five 0.75, so every resample is in [0.75, 1]."""
    result = pantk.evaluate([[[1, 1, 1, 1]]] * 10, [[[1, 1, 1, 1]], [[1, 1, 1, 0]]] * 5)
    whiskers, bars = result.plot.per_class(intervals=True).collections
    low, high = whiskers.get_segments()[0][:, 0]
    assert get_bar_lengths(bars) == [87.5] and 75 < low < 85 and 90 < high < 100


def test_confusion_cells_are_annotated_with_counts(street_pair):
    ax = pantk.evaluate(*street_pair).plot.confusion()
    names = get_y_labels(ax)
    cells = {
        tuple(names[n] for n in text.get_position()[::-1]): text.get_text() for text in ax.texts
    }
    assert cells == {("road", "road"): "1", ("car", "car"): "1", ("dog", "person"): "1"}


def test_sweep_by_size_and_iou_distribution_plot_expected_values(result):
    lines = result.plot.sweep([0.5, 0.8]).lines[:3]
    assert [line.get_ydata().tolist() for line in lines] == [[37.5, 0], [75, 0], [50, 0]]
    assert [bar.get_height() for bar in result.plot.by_size([2]).containers[0]] == [0, 75]
    assert [bar.get_height() for bar in result.plot.iou_distribution(bins=5).containers[0]] == [
        0,
        0,
        0,
        1,
        0,
    ]


def test_comparison_differences_and_sweep_plot_expected_values(street_pair):
    truth, pred = street_pair
    with pytest.warns(pantk.DataWarning, match="image"):
        comparison = pantk.compare(
            {"_old": pantk.evaluate(truth, pred), NAME: pantk.evaluate(truth, truth)}
        )
    ax = comparison.plot.differences()
    differences = dict(
        zip(get_y_labels(ax), ax.collections[1].get_offsets()[:, 0].tolist(), strict=True)
    )
    assert {name: differences[name] for name in ("All", "dog", "car", "road")} == {
        "All": 56.25,
        "dog": 100,
        "car": 25,
        "road": 0,
    }
    ax = comparison.plot.sweep([0.5, 0.8])
    assert [line.get_ydata().tolist() for line in ax.lines[:2]] == [[43.75, 25], [100, 100]]
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["_old", NAME]
    ax.figure.canvas.draw()


@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_uses_ax_and_has_rules_in_title(street_pair, result, name):
    cases = {
        "PQ": result,
        "PQ†": pantk.evaluate(*street_pair, metric="pq_dagger"),
        "Boundary PQ": pantk.evaluate(*street_pair, boundary=0.02),
        "stardist": pantk.evaluate([[0, 0]], [[0, 0]], protocol="stardist"),
    }
    figure, axes = plt.subplots(len(cases), figsize=(6, 16))
    for ax, (rules, case_result) in zip(axes, cases.items(), strict=True):
        assert getattr(case_result.plot, name)(ax=ax) is ax
        assert rules in " ".join(ax.get_title("left").split())
    figure.canvas.draw()
    assert plt.get_fignums() == [figure.number]


def test_reopened_result_renders_identical_panels(result, tmp_path):
    result.save(tmp_path / "run.zarr")
    reopened_axes = pantk.open_result(tmp_path / "run.zarr").plot.image(truth=TRUTH, pred=PRED)
    for expected, actual in zip(result.plot.image(), reopened_axes, strict=True):
        np.testing.assert_array_equal(expected.images[0].get_array(), actual.images[0].get_array())


def test_image_plot_reads_only_chunks_of_requested_slice():
    read_indices = set()

    def record_read(block, block_id=None):
        read_indices.add(block_id[0])
        return block

    lazy = da.ones((6, 8, 8), chunks=(1, 4, 4), dtype=int)
    dataset = pantk.from_arrays(lazy.map_blocks(record_read, meta=lazy._meta), dims=("z", "y", "x"))
    result = pantk.evaluate(dataset, dataset)
    read_indices.clear()
    result.plot.image(z=4)
    assert read_indices == {4}


def test_wide_image_is_downsampled():
    wide = np.ones((2, 6000), np.uint8)
    assert pantk.evaluate(wide, wide).plot.image()[0].images[0].get_array().shape[1] == 1200


def test_photo_accepts_array_directory_template_mapping_and_callable(result, tmp_path):
    photo = np.full((1, 7, 3), (200, 30, 90), np.uint8)
    Image.fromarray(photo).save(tmp_path / "000000000000.png")
    Image.fromarray(photo).save(tmp_path / "photo_0.png")
    photo_sources = [photo, tmp_path, f"{tmp_path}/photo_{{id}}.png", {0: photo}, lambda _: photo]
    for photo_source in photo_sources:
        background = result.plot.image(0, photo_source)[0].images[0].get_array()[0, 4]
        assert background[0] > background[2] > background[1]
    with pytest.raises(pantk.InputError, match="photo is 1 × 3 × 3 but the labels are 1 × 7"):
        result.plot.image(0, photo[:, :3])


def test_false_positive_pixels_on_void_have_no_error_color():
    result = pantk.evaluate([[1, 0, 0, -1]], [[1, 2, 2, 2]])
    pixels = result.plot.image()[2].images[0].get_array()[0]
    assert [to_hex(pixels[x] / 255).upper() == CAUSE_COLORS["spurious"] for x in (2, 3)] == [
        True,
        False,
    ]


def test_largest_plane_is_drawn_without_depth_axis():
    dataset = pantk.from_arrays(np.ones((8, 9, 2), int), dims=("i", "j", "k"))
    assert pantk.evaluate(dataset, dataset).plot.image()[0].images[0].get_array().shape[:2] == (
        8,
        9,
    )
