"""Every score key, through every analysis and every output."""

import html
import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

import pantk
from pantk.cli import main

CATALOG = pantk.list_scores()
MODELS = ("baseline", "shifted")
SEQUENCE_COUNT = 24
pytestmark = [
    pytest.mark.parametrize("key", CATALOG.index),
    pytest.mark.filterwarnings("ignore:.*(rare|too few|intervals):pantk.DataWarning"),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Stores of video, on which every score is defined."""
    directory = tmp_path_factory.mktemp("video")
    video = pantk.datasets.street_video(SEQUENCE_COUNT, 3, size=(64, 128))
    labels = video.baseline.labels
    rolled = labels.copy(data=np.roll(labels.values, 1, axis=-1))
    # Void columns, so that the foregrounds and the areas differ too.
    void_widths = labels.image.copy(data=np.arange(labels.sizes["image"]) % 5)
    datasets = {
        "truth": video.truth,
        "baseline": video.baseline.assign(labels=labels.where(labels.x >= void_widths, -1)),
        "shifted": video.baseline.assign(labels=rolled.where(labels.x % 8 > 0, -1)),
    }
    for name, dataset in datasets.items():
        pantk.to_zarr(dataset, directory / f"{name}.zarr")
    return directory


@pytest.fixture(scope="module")
def results(directory):
    return {
        name: pantk.evaluate(directory / "truth.zarr", directory / f"{name}.zarr")
        for name in MODELS
    }


@pytest.fixture
def result(results):
    return results["baseline"]


def compute_score(result, key):
    value = float(result.compute_scores(key)[key].sel(group="all"))
    assert np.isfinite(value)
    return value


def scale_score(value, key):
    return value * (100 if CATALOG.unit[key] == "fraction" else 1)


def has_number(text, value):
    """Whether `text` has `value`, rounded to one or more decimals."""
    numbers = re.findall(r"-?\d+\.\d+", text.replace("−", "-").replace("$-$", "-"))
    return any(f"{value:.{len(number.partition('.')[2])}f}" == number for number in numbers)


def test_dataset_has_groups_and_classes(result, key):
    scores = result.compute_scores([key])
    assert scores[key].dims == ("group",)
    assert (f"class_{key}" in scores) == CATALOG.per_class[key]
    assert set(scores.data_vars) <= {key, f"class_{key}"}


def test_breakdown_equals_scores_of_selections(result, key):
    parts = result.by("sequence", scores=key)[key].sel(group="all")
    for sequence in parts.sequence.values[:3]:
        selection = result.sel(image=result.per_image.sequence == sequence)
        expected = selection.compute_scores(key)[key].sel(group="all")
        np.testing.assert_allclose(parts.sel(sequence=sequence), expected)


def test_sweep_equals_rescoring(result, key):
    swept = result.sweep([0.5, 0.7], scores=key)[key].sel(group="all")
    expected = [compute_score(result.rescore(threshold=value), key) for value in (0.5, 0.7)]
    np.testing.assert_allclose(swept, expected)


def test_interval_contains_estimate(result, key):
    low, estimate, high = result.bootstrap(100, scores=key)[key].sel(group="all").values
    assert low < estimate < high
    assert estimate == pytest.approx(compute_score(result, key))


def test_comparison_gives_difference_and_bolds_better_model(results, key):
    comparison = pantk.compare(results, scores=key, resamples=100)
    values = [compute_score(model, key) for model in results.values()]
    low, estimate, high = comparison.differences[key].sel(model="shifted", group="all").values
    assert estimate == pytest.approx(values[1] - values[0])
    assert low <= estimate <= high
    for text in (repr(comparison), comparison._repr_html_(), comparison.to_markdown([key])):
        assert all(has_number(text, scale_score(value, key)) for value in values)

    merit = {"higher": np.array, "lower": np.negative, "zero": lambda v: -np.abs(v)}
    best = MODELS[merit[CATALOG.direction[key]](values).argmax()]
    rows = {name: re.search(rf"{name} &.*", comparison.to_latex([key]))[0] for name in MODELS}
    assert all(
        map(has_number, rows.values(), (scale_score(value, key) for value in values), strict=True)
    )
    assert [name for name, row in rows.items() if r"\textbf" in row] == [best]


def test_plots_draw_score(results, result, key):
    value = scale_score(compute_score(result, key), key)
    ax = result.plot.sweep([0.5, 0.7], score=key, ax=Figure().add_subplot())
    assert ax.lines[0].get_ydata()[0] == pytest.approx(value)

    comparison = pantk.compare(dict(enumerate(results.values())), resamples=20)
    ax = comparison.plot.curve(key, ax=Figure().add_subplot())
    assert ax.lines[0].get_ydata()[0] == pytest.approx(value)
    assert CATALOG.title[key] in ax.get_ylabel()

    is_first_half = np.arange(3 * SEQUENCE_COUNT) < 3 * SEQUENCE_COUNT // 2
    ax = result.plot.by(result.per_image.image.copy(data=is_first_half), score=key)
    half = scale_score(compute_score(result.sel(image=is_first_half), key), key)
    assert half in [pytest.approx(bar.get_height()) for bar in ax.patches]

    assert comparison.plot.differences(key, ax=Figure().add_subplot()).has_data()
    if CATALOG.per_class[key]:
        ax = result.plot.per_class(key, ax=Figure().add_subplot())
        assert CATALOG.title[key] in ax.get_xlabel()
    else:
        with pytest.raises(pantk.InputError, match="no value for each class"):
            result.plot.per_class(key)


def test_logger_dict_has_score(result, key):
    assert result.to_dict("val/", scores=key)[f"val/{key}"] == compute_score(result, key)


def test_cli_prints_score(directory, result, key, capsys):
    arguments = ["eval", "--gt", f"{directory}/truth.zarr", "--pred", f"{directory}/baseline.zarr"]
    value = compute_score(result, key)
    assert main([*arguments, "--scores", key]) == 0
    header, _, first_row, *_ = capsys.readouterr().out.splitlines()
    assert CATALOG.title[key] in header
    assert has_number(first_row, scale_score(value, key))
    assert main([*arguments, "--scores", key, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"][key]["all"] == pytest.approx(value)


def test_report_lists_score(result, key, tmp_path):
    result.to_html(tmp_path / "report.html", scores=key, worst=0)
    page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    (row,) = (row for row in re.findall("<tr.*?</tr>", page) if CATALOG.description[key] in row)
    assert has_number(row, scale_score(compute_score(result, key), key))
