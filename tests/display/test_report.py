"""The report of a result, and the preview of a Dataset."""

import json
import re
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import make_segment, write_panoptic, write_random_set

import pantk
from pantk.explorer import report_examples
from pantk.metrics.evaluation import Evaluation

NAME = "_$\\bad{$ <script>"


@pytest.fixture
def result():
    truth = pantk.from_arrays([[[1, 1, 2]], [[1, 1, 2]]], categories=[NAME], image_ids=["a", NAME])
    return pantk.evaluate(truth, [[[1, 1, 2]], [[1, 1, 0]]])


def read_report(path):
    """Return the report's <main> element, parsed as strict XML, and its embedded JSON."""
    page = path.read_text("utf-8")
    tables = ElementTree.fromstring(re.search("<main>.*</main>", page, re.S)[0])
    return tables, json.loads(re.search('id="data">(.*?)</script>', page, re.S)[1])


def get_headings(tables):
    return [heading.text for heading in tables.iter("h2")]


def test_report_is_self_contained_and_escaped(result, tmp_path):
    plt.close("all")
    result.to_html(tmp_path / "report.html", worst=1)
    page = (tmp_path / "report.html").read_text("utf-8")
    tables, data = read_report(tmp_path / "report.html")
    assert page.count("<script") == page.count("</script>") == 2
    assert not re.search(r'src="|href=|https?:|^import ', page, re.M)
    assert [NAME, "14.3"] in [["".join(td.itertext()) for td in tr[:2]] for tr in tables.iter("tr")]
    assert data["classes"] == [NAME] and [scene["name"] for scene in data["scenes"]] == [NAME]
    assert not plt.get_fignums()


def test_a_result_without_pixels_still_lists_its_errors(result, tmp_path):
    pantk.concat([result]).to_html(tmp_path / "report.html")
    tables, data = read_report(tmp_path / "report.html")
    assert "14.3" in [cell.text for cell in tables.iter("td")] and not data["scenes"]
    assert [(example["name"], example["segment"]) for example in data["examples"]] == [(NAME, "t2")]
    truth, pred = ({"a": [[1, 1, 2]], NAME: [[1, 1, last]]} for last in (2, 0))
    pantk.concat([result]).to_html(tmp_path / "with_labels.html", truth=truth, pred=pred)
    assert len(read_report(tmp_path / "with_labels.html")[1]["scenes"]) == 1


def test_report_omits_empty_sections(result, tmp_path):
    result.to_html(tmp_path / "one_class.html")
    tables, _ = read_report(tmp_path / "one_class.html")
    assert get_headings(tables) == [
        "Where the score went",
        "The costliest images",
        "Size and threshold",
        "All scores",
    ]
    assert [row[0].text for row in tables.find(".//tbody")] == ["All"]
    assert len(tables.findall(".//details")[0].findall(".//tbody/tr")) == 1

    truth = write_random_set(tmp_path, 8, seed=1)[0]
    pantk.evaluate(truth, truth).to_html(tmp_path / "perfect.html")
    tables, data = read_report(tmp_path / "perfect.html")
    assert get_headings(tables) == ["Classes", "All scores"] and not data["scenes"]
    page = (tmp_path / "perfect.html").read_text("utf-8")
    assert "truth.json" in page and tmp_path.name not in page


def test_video_report_plots_worst_sequence(tmp_path):
    plt.close("all")
    options = {"sequence": ["good", "good", NAME, NAME]}
    truth = pantk.from_arrays([[[1, 1]]] * 4, **options)
    pred = pantk.from_arrays([[[7, 7]], [[7, 7]], [[7, 7]], [[8, 8]]], **options)
    pantk.evaluate(truth, pred).to_html(tmp_path / "report.html")
    tables, _ = read_report(tmp_path / "report.html")
    (plot,) = tables.iter("img")
    assert get_headings(tables) == ["Tracks", "All scores"] and not plt.get_fignums()
    assert plot.get("alt") == f"Predicted ids in sequence {NAME}: 1 track"


@pytest.mark.filterwarnings("ignore:Intervals from only")
def test_absent_classes_account_for_the_rest_of_the_score(tmp_path):
    """One class of four occurs, and has no error."""
    scan = pantk.from_arrays([[[0] * 60]] * 2, encoding="semantic", categories=list("abcd"))
    result = pantk.evaluate(scan, scan, protocol="semantickitti")
    for source in (result, pantk.compare({"old": result, "new": result})):
        source.to_html(tmp_path / "report.html", overwrite=True)
        section = read_report(tmp_path / "report.html")[0].find(".//section")
        cells = ["".join(cell.itertext()) for cell in section.iter("td")]
        assert "absent" in cells and "75.0" in cells


def test_main_causes_of_every_class_have_examples_at_minimum_target_bytes(monkeypatch, tmp_path):
    monkeypatch.setattr(report_examples, "TARGET_BYTES", 1)
    result = pantk.evaluate(*write_random_set(tmp_path, 80, seed=2))
    result.to_html(tmp_path / "report.html", worst=0)
    _, data = read_report(tmp_path / "report.html")
    assert len(data["scenes"]) < 25 and not data["complete"]
    for category_index, losses in enumerate(result.class_losses.values):
        main_causes = {cause for cause in np.argsort(-losses)[:3] if losses[cause]}
        assert main_causes <= {
            example["cause"]
            for example in data["examples"]
            if example["category"] == category_index
        }
    for example in data["examples"]:
        scene = data["scenes"][example["scene"]]
        assert (
            scene["name"] == example["name"]
            and example["segment"] in scene["models"][0]["segments"]["key"]
        )


def test_a_large_image_is_cropped_around_each_example(tmp_path):
    truth = np.zeros((3000, 2600), np.uint8)
    truth[2001:2003, 101:103] = 1
    pantk.evaluate(truth, 0 * truth).to_html(tmp_path / "report.html")
    _, data = read_report(tmp_path / "report.html")
    crop = data["scenes"][data["examples"][0]["scene"]]
    assert crop["step"] == [1, 1] and crop["models"][0]["segments"]["key"] == ["t1"]


def test_invalid_options_raise_without_writing_a_file(result, tmp_path):
    for options, message in [
        ({"worst": -1}, "worst must be .* got -1"),
        ({"photos": "none"}, "neither"),
    ]:
        with pytest.raises(pantk.InputError, match=message):
            result.to_html(tmp_path / "report.html", **options)
    assert not list(tmp_path.iterdir())


def test_widget_reads_no_pixels_on_open_and_has_constant_state_size(tmp_path):
    sizes = []
    for image_count in (3, 300):
        result = pantk.evaluate(*write_random_set(tmp_path / str(image_count), image_count, seed=1))
        for path in tmp_path.glob("*/*/*.png"):
            path.unlink()
        sizes.append(len(json.dumps(result.explore().get_state())))
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.filterwarnings("ignore:Intervals from only")
def test_widget_opens_without_matching_segments(result, monkeypatch):
    comparison = pantk.compare({"old": result, "new": pantk.concat([result])})
    for attribute in ("scored", "candidates", "matching"):
        monkeypatch.setattr(
            Evaluation, attribute, property(lambda _: pytest.fail("Segments were matched."))
        )
    for source in (result, comparison):
        assert "2 images" in source.explore().html and "85.7" not in source.explore().html


def test_widget_initial_html_shows_cached_scores(result):
    assert result.pq == pytest.approx(3 / 3.5)
    assert "PQ <b>85.7</b>" in result.explore().html


def test_missing_anywidget_error_names_explore_extra(result, monkeypatch):
    monkeypatch.delitem(sys.modules, "pantk.explorer.widget", raising=False)
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(ImportError, match=r"\[explore\]"):
        result.explore()


def test_overwrite_replaces_only_existing_reports(result, tmp_path):
    path = tmp_path / "report.html"
    result.to_html(path, worst=0)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        result.to_html(path, worst=0)
    path.write_text("user content")
    with pytest.raises(FileExistsError, match="never replaced"):
        result.to_html(path, worst=0, overwrite=True)
    assert path.read_text() == "user content"


def test_preview_counts_all_segments_and_reads_only_displayed_images(tmp_path):
    segments = [make_segment(1, 3), make_segment(2, 3, iscrowd=1), make_segment(3, 7)]
    path = write_panoptic(tmp_path / "a.json", [[[1, 2, 3]]] * 4, [segments] * 4)
    (tmp_path / "a" / "4.png").unlink()
    preview = pantk.preview(pantk.open_coco(path), images=2)
    assert preview.counts.loc[3].tolist() == ["car", 8, 4, 4]
    assert sum(len(ax.images) for ax in preview.figure.axes) == 2
    assert "4 images, 12 segments" in preview._repr_html_()
