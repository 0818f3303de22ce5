"""Legibility at journal column and page widths, and plots of runs and checkpoints."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from bars import evaluate_bars as evaluate_bars
from journal import NAMES, compare_models, evaluate_model, find_text_defects, get_rendered_texts
from matplotlib.colors import to_hex

import pantk

pytestmark = pytest.mark.filterwarnings("ignore:.*classes occur in fewer than")
parametrize_width = pytest.mark.parametrize("width", [3.3, 7])
BLUE, ORANGE = "#0072b2", "#d55e00"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def assert_legible(axes, width):
    figure = np.ravel(axes)[0].figure
    assert figure.get_figwidth() == width and figure.get_figheight() <= 9.5
    figure.set_dpi(300)
    assert find_text_defects(figure) == []


def test_find_text_defects_detects_small_clipped_and_overlapping_text():
    figure = plt.figure(figsize=(2, 2))
    for x, y, label, size in [
        (0, 0, "a", 9),
        (0, 0.01, "b", 9),
        (0.9, 0.5, "wide", 9),
        (0, 0.5, "c", 4),
    ]:
        figure.text(x + 0.05, y + 0.1, label, size=size)
    assert find_text_defects(figure) == ["small: c", "clipped: wide", "overlap: a / b"]


@parametrize_width
@pytest.mark.parametrize("class_count", [1, 19, 133])
@pytest.mark.parametrize("name", ["per_class", "losses", "sq_rq", "confusion", "by"])
def test_class_plots_are_legible(name, class_count, width):
    options = {"per_class": {"intervals": True}, "by": {"key": "family"}}.get(name, {})
    assert_legible(
        getattr(evaluate_model(NAMES[:class_count]).plot, name)(width=width, **options), width
    )


@parametrize_width
@pytest.mark.parametrize("name", ["sweep", "by_size", "iou_distribution", "image"])
def test_plots_with_long_rule_descriptions_are_legible(name, width):
    result = evaluate_model(NAMES[:19]).rescore(
        protocol="stardist", average="image", min_score=0.05
    )
    assert_legible(getattr(result.plot, name)(width=width), width)


@parametrize_width
@pytest.mark.parametrize(
    ("class_count", "model_count"),
    [(1, 10), (19, 2), (19, 3), (19, 4), (19, 10), (133, 2), (133, 10)],
)
def test_differences_plot_is_legible(class_count, model_count, width):
    assert_legible(
        compare_models(NAMES[:class_count], model_count).plot.differences(width=width), width
    )


@parametrize_width
def test_plots_of_ten_models_are_legible(width):
    plot = compare_models(NAMES[:19], 10, 2, numeric_keys=True).plot
    assert_legible(plot.curve(width=width), width)
    plot = compare_models(NAMES[:19], 10, 2).plot
    assert_legible(plot.sweep(min_score=[0, 0.2], width=width), width)
    assert_legible(plot.losses(width=width), width)
    assert_legible(plot.by("family", width=width), width)
    plot = compare_models(NAMES[:19], 10).plot
    assert_legible(plot.image(x=slice(0, 66), y=slice(0, 30), width=width), width)
    assert_legible(plot.gallery(n=1, width=width), width)


@parametrize_width
def test_gallery_and_tracks_plots_are_legible(width):
    assert_legible(evaluate_model(NAMES).plot.gallery(n=4, width=width), width)
    video = pantk.datasets.street_video()
    assert_legible(pantk.evaluate(video.truth, video.baseline).plot.tracks(width=width), width)


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("size", [(3.3, 3), (7, 3)])
def test_plots_on_existing_axes_are_legible_and_keep_figure_size(size, layout):
    result, comparison = evaluate_model(NAMES), compare_models(NAMES[:19], 4)
    for plot in (result.plot.per_class, result.plot.losses, comparison.plot.differences):
        ax = plt.subplots(figsize=size, layout=layout)[1]
        assert_legible(plot(ax=ax), size[0])
        assert ax.figure.get_figheight() == size[1]


@pytest.mark.parametrize("width", [3.3, 7, None])
def test_every_class_label_is_aligned_with_its_bar(width):
    classes = [{"id": n, "name": f"c{n}"} for n in range(133)]
    lengths = 11 + np.arange(133) % 10
    options = {"width": width} if width else {"ax": plt.subplots(figsize=(7, 3.5))[1]}
    ax = evaluate_bars(lengths, classes).plot.per_class(**options)
    length_by_label = {}
    for panel in ax.child_axes:
        length_by_y = {
            path.vertices[:4, 1].mean().round(): path.vertices[1, 0]
            for path in panel.collections[0].get_paths()
        }
        length_by_label |= {
            text.get_text(): length_by_y[text.get_position()[1]] for text in panel.get_yticklabels()
        }
    assert length_by_label == pytest.approx(
        {f"c{n}": 5 * length for n, length in enumerate(lengths)}
    )
    assert not any("top=" in label for label, *_ in get_rendered_texts(ax.figure))


def test_improvements_and_regressions_differ_in_color():
    old, new = evaluate_bars([12, 20, 16]), evaluate_bars([20, 12, 16])
    ax = pantk.compare({"old": old, "new": new}).plot.differences()
    names = [label.get_text() for label in ax.get_yticklabels()]
    marker_colors = dict(zip(names, map(to_hex, ax.collections[1].get_facecolors()), strict=True))
    assert (marker_colors["car"], marker_colors["bus"]) == (BLUE, ORANGE)

    ax = pantk.compare({"old": old, "a": new, "b": new, "c": old}).plot.differences()
    cell_colors = dict(zip(names, map(to_hex, ax.collections[0].get_facecolors()), strict=True))
    assert (cell_colors["car"], cell_colors["bus"]) == (BLUE, ORANGE)
    assert [text.get_text() for text in ax.texts][1:4] == ["+40.0*", "+0.0", "-40.0*"]


@pytest.mark.parametrize("model_count", [10, 14])
def test_model_colors_are_unique(model_count):
    result = evaluate_model(NAMES[:1])
    ax = pantk.compare(dict.fromkeys(range(model_count), result)).plot.sweep(
        [0.5], score="accuracy"
    )
    assert len({to_hex(line.get_color()) for line in ax.lines[:model_count]}) == model_count
    assert ax.get_ylabel() == "Accuracy (%)"


@pytest.fixture(scope="module")
def checkpoints():
    return pantk.compare(
        {200: [evaluate_bars([16] * 3), evaluate_bars([18] * 3)], 50: evaluate_bars([12, 8, 12])}
    )


def test_curve_plots_scores_in_ascending_key_order(checkpoints):
    ax = checkpoints.plot.curve(score="pq", label="_a")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[50, 40], [200, 85]])
    assert ax.collections[1].get_offsets()[2:, 1].tolist() == pytest.approx([80, 90])
    checkpoints.plot.curve("recall", category="bus", label="$b", ax=ax)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), [0, 100])
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["_a", "$b"]


def test_losses_by_and_sweep_plot_expected_values(checkpoints):
    stacks = {
        collection.get_label(): collection.get_paths()
        for collection in checkpoints.plot.losses(group="things").collections
    }
    expected = {"pq": [85, 30], "outline": [15, 20], "near_miss": [0, 50]}
    for cause, lengths in expected.items():
        assert [np.ptp(path.vertices[:, 0]) for path in stacks[cause]] == pytest.approx(lengths)
    ax = checkpoints.plot.by({"a": "bus", "b": ["car", "bus"]}, score="accuracy")
    assert [[bar.get_height() for bar in container] for container in ax.containers] == [
        [100, 100],
        [0, 50],
    ]
    lines = checkpoints.results[50].plot.sweep([0.3, 0.5], score=["recall", "pq"]).lines
    np.testing.assert_allclose(
        [line.get_ydata() for line in lines[:2]], [[100, 200 / 3], [160 / 3, 40]]
    )


def test_width_out_of_range_or_combined_with_ax_raises():
    plot = evaluate_model(NAMES[:1]).plot
    with pytest.raises(pantk.InputError, match="width is in inches"):
        plot.losses(width=240)
    with pytest.raises(pantk.InputError, match=r"width=.*ax="):
        plot.per_class(width=3.3, ax=plt.gca())
