"""Captions and labels of figures and reports, and the hints in their error messages."""

import matplotlib.pyplot as plt
import nibabel
import numpy as np
import pytest
from helpers import CATEGORIES

import pantk

PACKED_OPTIONS = {"categories": CATEGORIES, "divisor": 10}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def evaluate_packed(truth, pred):
    return pantk.evaluate(
        *(pantk.from_arrays(labels, **PACKED_OPTIONS) for labels in (truth, pred))
    )


def get_texts(artists):
    return [text.get_text() for text in artists]


def test_labels_truncate_class_names_but_not_numbers():
    truth = np.ones((500, 500), int)
    dataset = pantk.from_arrays(truth, categories=["WWWWW-other-MMMMM-merged"])
    ((panel, _),) = pantk.evaluate(dataset, 0 * truth).plot.gallery(width=2.5)
    assert "…" in panel.get_xlabel() and panel.get_xlabel().endswith(", 250,000 px")
    ax = pantk.evaluate(truth, truth).plot.by_size(10 ** np.arange(3, 11), width=3.3)
    assert get_texts(ax.get_xticklabels())[-2].startswith("1000000000 to 10000000000")


@pytest.mark.parametrize(
    ("pred", "caption"),
    [
        ([41] + [-1] * 19, "void, covers 95%"),
        ([41] * 9 + [-1] * 11, "dog, IoU 0.45"),
        ([41] + [70] * 19, "road, covers 95%"),
    ],
)
def test_gallery_caption_names_the_overlapping_prediction(pred, caption):
    result = evaluate_packed([[31] * 20 + [70] * 400], [pred + [70] * 400])
    assert result.plot.gallery(category="car")[0, 1].get_xlabel() == f"Prediction\n{caption}"


def test_gallery_caption_distinguishes_background_from_void():
    ((_, panel),) = pantk.evaluate([[1, 0, 2]], [[0, 0, 2]]).plot.gallery()
    assert panel.get_xlabel().endswith("background, covers 100%")


def test_classes_and_size_bins_without_truth_are_annotated():
    """A small car is a true positive, and a large dog on the road is a false positive."""
    truth = np.full((100, 300), 70)
    truth[:3, :3] = 31
    pred = truth.copy()
    pred[:, 200:] = 41
    plot = evaluate_packed(truth, pred).plot
    for ax in (plot.losses(), plot.per_class()):
        (annotation,) = (text for text in ax.texts if text.get_text() == "no truth")
        assert (
            dict(zip(ax.get_yticks(), get_texts(ax.get_yticklabels()), strict=True))[
                annotation.xy[1]
            ]
            == "dog"
        )
    ax = plot.by_size()
    assert get_texts(ax.texts)[3:6] == ["100.0", "–", "no truth"]
    assert ax.get_xlabel() == "Size (pixels): small < 1,024 ≤ medium < 9,216 ≤ large"


def test_physical_size_axis_label_includes_unit(tmp_path):
    image = nibabel.Nifti1Image(np.full((3, 3, 3), 2, np.int16), np.diag([3, 2, 1, 1]))
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path := tmp_path / "t.nii")
    assert pantk.evaluate(path, path).plot.by("physical_size", [9]).get_xlabel() == "Size (mm³)"


def test_confusion_plot_margins_are_labeled_unmatched():
    result = pantk.evaluate([[1, 1, 1, 1]], [[1, 0, 0, 0]])  # a near miss
    ax = result.plot.confusion()
    assert (
        get_texts(ax.get_xticklabels())
        == get_texts(ax.get_yticklabels())
        == ["object", "unmatched"]
    )
    assert result.confusion.sel(truth="object", pred="missed") == 1


@pytest.mark.parametrize(("order", "event_label"), [(1, "merged from 2"), (-1, "split in 2")])
def test_gallery_slice_intersects_all_parts_of_merge_or_split(order, event_label):
    """Two parts are stacked along z, and only y = 5 intersects both. Id 7 is on both sides."""
    parts = np.zeros((12, 12, 12), int)
    parts[1:5, 2:9, 2:9], parts[5:8, 5, 2:9] = 1, 2
    merged = 7 * (parts > 0)
    parts[10, 10, 10], merged[10, 10, 10] = 7, 9
    datasets = (
        pantk.from_arrays(labels, dims=("z", "y", "x")) for labels in (parts, merged)[::order]
    )
    result = pantk.evaluate(*datasets)
    (panels,) = result.plot.gallery(result.events)
    assert panels[0].get_title("left") == f"object: {event_label}, matched\nimage 0, y = 5"
    assert (
        result.plot.gallery(cause=event_label.split()[0])[0, 0].get_title("left").endswith("y = 5")
    )
    assert "x = " in result.plot.gallery(result.events, axis="x")[0, 0].get_title("left")
    assert "z = " in result.plot.gallery(result.events, axis="z")[0, 0].get_title("left")


def test_points_are_drawn_as_strips():
    """A missed car has a point at each end of a scan, and 30 in the middle."""
    truth = np.full(100_000, 70)
    truth[[0, -1]], truth[50_000:50_030] = 31, 31
    plot = evaluate_packed(truth, 0 * truth + 70).plot
    crop = plot.gallery(category="car")[0, 0]
    for ax in (*plot.image(), crop):
        ax.figure.canvas.draw()
        assert ax.bbox.height > 0.5 * ax.figure.dpi
    left, right = crop.get_xlim()
    assert 49_950 < left < 50_000 and 50_030 < right < 50_080
    assert crop.get_xlabel().endswith("car, 32 points")


def test_correct_and_unscored_pixels_have_legend_entries_and_distinct_colors():
    error_panel = evaluate_packed([[31, -1]], [[31, 31]]).plot.image(
        photo=np.zeros((1, 2, 3), np.uint8)
    )[2]
    assert get_texts(error_panel.figure.legends[0].get_texts())[-3:] == [
        "correct",
        "not scored",
        "void",
    ]
    correct, unscored = error_panel.images[0].get_array()[0, :, 0].astype(int)
    assert correct - unscored > 50


def test_generated_image_id_is_displayed_as_index():
    evaluator = pantk.Evaluator()
    for labels in ([[1, 2]], [[1, 3]]):
        evaluator.update(labels, labels)
    result = evaluator.result()
    axes = result.plot.image(result.per_image.image.values[1], truth=[[1, 3]], pred=[[1, 3]])
    assert axes[0].get_title("left") == "Truth: image #1"


def test_report_includes_distance_metrics(tmp_path):
    result = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]], measure="distances")
    result.to_html(tmp_path / "report.html")
    assert "Dice 0.857, ASSD" in (tmp_path / "report.html").read_text("utf-8")  # 6 / 7


def test_from_arrays_hint_for_model_output_resolves_the_error(tmp_path):
    truth = pantk.from_arrays([[31, 31, 70]], **PACKED_OPTIONS)
    segments = [{"id": 1, "label_id": 0}, {"id": 2, "label_id": 99}]
    output, category_map = (
        {"segmentation": np.array([[1, 1, 2]]), "segments_info": segments},
        {0: 3, 99: 7},
    )
    evaluator = pantk.Evaluator(truth, category_map=category_map)
    evaluator.update(pred=[output], image_ids=[0])
    evaluator.result().save(tmp_path / "run.zarr")
    reopened = pantk.open_result(tmp_path / "run.zarr")
    with pytest.raises(pantk.InputError, match=r"pred=pantk.from_arrays\(output, categories="):
        reopened.plot.image(truth=truth, pred=output)
    pred = pantk.from_arrays(output, categories=CATEGORIES, category_map=category_map)
    for result in (reopened, evaluator.result()):
        assert "PQ 100.0" in result.plot.image(truth=truth, pred=pred)[1].get_title("left")


def test_compare_error_suggests_open_result_and_evaluator_result():
    with pytest.raises(pantk.InputError, match=r"open_result.*Evaluator's \.result\(\)"):
        pantk.compare({"a": "a.zarr", "b": pantk.Evaluator()})


def test_photo_and_photos_keywords_are_not_interchangeable():
    result = pantk.evaluate([[[1]]] * 10, [[[1]]] * 10)
    for source in (result, pantk.compare({"a": result, "b": result})):
        with pytest.raises(pantk.InputError, match=r"photos .* dimension"):
            source.plot.image(photos="val")
        with pytest.raises(TypeError, match="unexpected keyword argument 'photos'"):
            source.plot.gallery(photos="val")
        for method in (source.explore, source.to_html):
            with pytest.raises(TypeError, match="unexpected keyword argument 'photo'"):
                method(photo="val")


def test_plot_title_names_the_matching_rule_only_for_scores_that_use_it():
    result = pantk.evaluate([[1, 1, 2]], [[1, 2, 2]], encoding="semantic")
    titles = [result.plot.per_class(score=key).get_title("left") for key in ("pq", "miou")]
    assert titles == ["PQ by class: PQ at IoU > 0.5", "mIoU by class"]
