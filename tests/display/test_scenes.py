"""`plot.image` and `plot.gallery`: pixel reads, viewport selection and rendering."""

import dask.array as da
import matplotlib.pyplot as plt
import nibabel
import numpy as np
import pytest
from helpers import CATEGORIES, as_datasets, encode_id_colors, generate_pairs, write_random_set
from matplotlib.colors import to_hex
from PIL import Image

import pantk
from pantk.display.colors import CAUSE_COLORS
from pantk.engine import tiles
from pantk.scenes import inspector

PACKED_OPTIONS = {"categories": CATEGORIES, "divisor": 10}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def get_pixel_color(ax, y, x):
    return to_hex(ax.images[0].get_array()[y, x] / 255).upper()


def get_viewport(ax):
    """Return the first and last row and column that `ax` displays."""
    left, right, bottom, top = ax.images[0].get_extent()
    return top + 0.5, bottom - 0.5, left + 0.5, right - 0.5


def get_titles(axes):
    return [" ".join(ax.get_title("left").split()) for ax in np.ravel(axes)]


def get_line_points(ax, label):
    return [line.get_xydata() for line in ax.lines if line.get_label() == label]


def assert_same_panels(actual_axes, expected_axes):
    for actual, expected in zip(actual_axes, expected_axes, strict=True):
        np.testing.assert_array_equal(actual.images[0].get_array(), expected.images[0].get_array())


def test_false_positive_on_unselected_class_has_cause_color():
    truth, pred = (
        pantk.from_arrays([row], **PACKED_OPTIONS) for row in ([41, 41, 70], [31, 31, 70])
    )
    result = pantk.evaluate(truth, pred)
    for axes in (result.sel(category="car").plot.image(), result.plot.image(category="car")):
        assert get_pixel_color(axes[2], 0, 0) == CAUSE_COLORS["wrong_class"]
        assert get_pixel_color(axes[2], 0, 2) not in CAUSE_COLORS.values()
        assert get_titles(axes)[2] == "Errors: 0 FN, 1 FP, 0 TP"


def test_only_selected_classes_are_labeled():
    labels = pantk.from_arrays(np.kron([[31, 70]], np.ones((50, 50), int)), **PACKED_OPTIONS)
    truth_panel, *_ = pantk.evaluate(labels, labels).plot.image(category="car")
    assert [text.get_text() for text in truth_panel.texts] == ["car"]


@pytest.mark.filterwarnings("ignore:.*class indices")
def test_confusion_diagonal_counts_only_matches():
    """Classes 0 and 1 swap twice. Classes 2 and 3 swap once, and class 4 is correct."""
    truth, pred = [0, 1, 2, 3, 4], [1, 0, 3, 2, 4]
    datasets = (
        pantk.from_arrays([np.array([row]), np.array([row[:2]])], encoding="semantic")
        for row in (truth, pred)
    )
    ax = pantk.evaluate(*datasets).plot.confusion(top=2)
    rows, columns = (
        [text.get_text() for text in labels]
        for labels in (ax.get_yticklabels(), ax.get_xticklabels())
    )
    cells = {
        (rows[text.get_position()[1]], columns[text.get_position()[0]]): text.get_text()
        for text in ax.texts
    }
    assert cells == {
        ("0", "1"): "2",
        ("1", "0"): "2",
        ("other", "other"): "1",
        ("other", "other, wrong class"): "2",
    }


def test_cityscapes_image_uses_its_palette_full_resolution_and_photo(tmp_path):
    """Also checks that no text label covers a person, and that an ambiguous photo raises."""
    labels = np.full((1024, 2048), 7, np.int32)
    labels[:400] = 23
    person_origins = [(y, x) for y in (180, 420, 700) for x in range(301, 1800, 90)]
    for index, (y, x) in enumerate(person_origins):
        labels[y : y + 30, x : x + 9] = 24000 + index
    image_id, directory = "frankfurt_000000_000576", tmp_path / "leftImg8bit" / "val"
    for city, value in (("frankfurt", 200), ("lindau", 0)):
        (directory / city).mkdir(parents=True)
        photo = Image.new("RGB", (2048, 1024), (value, 0, 0))
        photo.save(directory / city / f"{city}_000000_000576_leftImg8bit.png")
    dataset = pantk.from_arrays([labels], encoding="cityscapes", image_ids=[image_id])
    result = pantk.evaluate(dataset, dataset)
    ax = result.plot.image()[0]
    assert (get_pixel_color(ax, 0, 0), get_pixel_color(ax, -1, 0)) == ("#4682B4", "#804080")
    assert ax.images[0].get_array().shape[:2] == labels.shape
    assert get_titles(ax) == [f"Truth: image {image_id}"] and not ax.get_xlabel()
    ax.figure.canvas.draw()
    assert {"sky", "road", "person"} == {text.get_text() for text in ax.texts}
    for text in ax.texts:
        corners = ax.transData.inverted().transform(text.get_bbox_patch().get_window_extent())
        (left, top), (right, bottom) = np.sort(corners, axis=0).clip(0).astype(int)
        assert labels[top:bottom, left:right].max() < 24000
    for photo in (directory, f"{directory}/*/{{id}}_leftImg8bit.png"):
        assert (
            result.plot.image(image_id, photo, labels=False)[0].images[0].get_array()[0, 0, 0]
            == 122
        )
    (directory / f"{image_id}_rightImg8bit.png").touch()
    with pytest.raises(pantk.InputError, match="Several photos match"):
        result.plot.image(image_id, directory)


@pytest.mark.parametrize("options", [{}, {"divisor": 1000, "categories": CATEGORIES}])
def test_adjacent_segments_have_distinct_colors_and_borders(options):
    """Ids that differ by 95 map to the same palette color, with one class or with several."""
    labels = np.repeat([[3001, 3096, 3191]], 4, axis=1).repeat(4, axis=0)
    truth, empty_pred = (
        pantk.from_arrays(pixels, **options) for pixels in (labels, labels * 0 - 1)
    )
    for ax in pantk.evaluate(truth, truth).plot.image()[:2]:
        assert get_pixel_color(ax, 0, 0) != get_pixel_color(ax, 0, 4) != get_pixel_color(ax, 0, 8)
    for pred in (truth, empty_pred):
        for ax in pantk.evaluate(truth, pred).plot.image()[::2]:
            assert set(np.vstack(get_line_points(ax, "borders"))[::3, 0]) == {3.5, 7.5}


def test_tiny_error_is_marked_with_circle():
    truth = np.zeros((900, 900), int)
    truth[700, 200] = 1
    (markers,) = pantk.evaluate(truth, 0 * truth).plot.image()[2].collections
    assert markers.get_offsets().tolist() == [[200, 700]]


@pytest.fixture
def volumes():
    """Object 1 is matched, and widest at z = 1. Object 2 is missed, and widest at (7, 12, 3)."""
    truth = np.zeros((10, 16, 20), int)
    truth[0:3, 1:3, 8:12], truth[1, 0:8, 6:18] = 1, 1
    truth[5:9, 12, 3], truth[7, 11:15, 3], truth[7, 12, 1:7] = 2, 2, 2
    return truth, truth * (truth == 1)


@pytest.mark.parametrize("measure", [(), "boxes"])
@pytest.mark.parametrize("order", "CF")
def test_default_slice_intersects_the_error_or_selected_segment(
    monkeypatch, volumes, order, measure
):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 150)
    datasets = [
        pantk.from_arrays(np.asarray(volume, order=order), dims=("z", "y", "x"))
        for volume in volumes
    ]
    plot = pantk.evaluate(*datasets, measure=measure).plot
    options_by_slice = {
        "z = 7": {},
        "y = 12": {"axis": "y"},
        "x = 3": {"axis": "x"},
        "z = 1": {"segment": 1},
    }
    for slice_label, options in options_by_slice.items():
        assert get_titles(plot.image(**options))[0] == f"Truth: image 0, {slice_label}"
    assert get_titles(plot.image(z=slice(0, 6)))[0].endswith("z = 5")
    assert get_titles(plot.gallery())[0].endswith("image 0, z = 7")
    assert get_titles(pantk.evaluate(datasets[1], datasets[1]).plot.image())[0].endswith("z = 1")
    with pytest.raises(pantk.InputError, match="axis must be one of 'z', 'y', 'x'"):
        plot.image(axis="t")


def test_large_volume_with_boxes_reads_only_displayed_slice(monkeypatch, volumes):
    monkeypatch.setattr(inspector, "SCANNED_PIXELS", 100)
    monkeypatch.setattr("pantk.scenes.map_reader.LOADED_PIXELS", 100)
    read_indices = set()

    def record_read(block, block_id=None):
        read_indices.add(block_id[0])
        return block

    lazy_volumes = (
        da.from_array(volume, (1, 16, 20)).map_blocks(record_read, meta=volume[:0, :0, :0])
        for volume in volumes
    )
    datasets = [pantk.from_arrays(labels, dims=("z", "y", "x")) for labels in lazy_volumes]
    result = pantk.evaluate(*datasets, measure="boxes")
    read_indices.clear()
    result.plot.image()
    assert len(read_indices) == 1 and read_indices <= {5, 6, 7, 8}


def test_aspect_ratio_follows_voxel_spacing(volumes, tmp_path):
    for name, volume in zip("tp", volumes, strict=True):
        image = nibabel.Nifti1Image(volume.astype(np.int16), np.diag([3, 0.5, 1, 1]))
        nibabel.save(image, tmp_path / f"{name}.nii")
    plot = pantk.evaluate(tmp_path / "t.nii", tmp_path / "p.nii", encoding="instances").plot
    assert [plot.image(axis=axis)[0].get_aspect() for axis in "ijk"] == [0.5, 3, 6]


def test_segment_argument_outlines_the_segment():
    truth, pred = np.zeros((2, 2, 9, 9), int)
    truth[1, 2:4, 5:8], pred[1, 6:8, 1:3] = 4, 4
    result = pantk.evaluate(list(truth), list(pred))
    false_positives = result.segments.query("side == 'pred'")
    cases = [((1,), 4, [4.5, 1.5]), ((1,), ("pred", 4), [0.5, 5.5])]
    cases += [
        ((), row, [0.5, 5.5])
        for row in (false_positives, false_positives.iloc[0], next(false_positives.itertuples()))
    ]
    for image, segment, corner in cases:
        (points,) = get_line_points(result.plot.image(*image, segment=segment)[0], "outline")
        assert np.nanmin(points, axis=0).tolist() == corner
    for image, segment, message in [
        (1, 5, "no segment 5"),
        (None, 4, "image's id"),
        (0, false_positives, "in image 1"),
    ]:
        with pytest.raises(pantk.InputError, match=message):
            result.plot.image(image, segment=segment)


@pytest.fixture
def missed_result():
    """Three missed cars of 4, 16 and 9 pixels. The only dog, in image 2, is also missed."""
    truth = np.full((4, 100, 120), 70)
    truth[0, 10:12, 100:102], truth[1, 80:84, 5:9], truth[3, 50:53, 60:63] = 31, 31, 31
    truth[2, 0, 0] = 41
    return pantk.evaluate(
        *(pantk.from_arrays(list(maps), **PACKED_OPTIONS) for maps in (truth, 0 * truth + 70))
    )


def test_gallery_crops_errors_in_descending_order_of_loss(missed_result):
    axes = missed_result.plot.gallery(cause="missed")
    assert get_titles(axes[:, 0]) == [
        "dog: missed image 2",
        *(f"car: missed image {n}" for n in (1, 3, 0)),
    ]
    for (truth, pred), (y, x) in zip(axes, [(0, 0), (82, 7), (51, 61), (11, 101)], strict=True):
        top, bottom, left, right = get_viewport(truth)
        assert (
            get_viewport(pred) == get_viewport(truth) and top <= y <= bottom and left <= x <= right
        )
        assert bottom - top == right - left < 30 and "road" in pred.get_xlabel()
    assert get_titles(missed_result.plot.gallery(category="car", n=1)[:, 0]) == [
        "car: missed image 1"
    ]
    cars = missed_result.segments.query("name == 'car'")
    assert [title[-1] for title in get_titles(missed_result.plot.gallery(cars)[:, 0])] == [
        "0",
        "1",
        "3",
    ]
    assert (
        missed_result.plot.gallery(cause="split").shape
        == missed_result.plot.gallery(cars[:0]).shape
        == (0, 2)
    )
    grid = plt.subplots(3, 2)[1]
    assert missed_result.plot.gallery(n=2, ax=grid).tolist() == grid[:2].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cause": "lost"}, "cause must be one of"),
        ({"category": "cat"}, "no category 'cat'"),
        ({"n": 0}, "n must be .* >= 1, got 0"),
        ({"segments": "car"}, "pass category="),
        ({"photo": np.zeros((100, 120))}, "single photo, but 4 images"),
    ],
)
def test_invalid_gallery_options_raise_input_error(missed_result, options, message):
    with pytest.raises(pantk.InputError, match=message):
        missed_result.plot.gallery(**options)


def test_gallery_accepts_photos_for_a_subset_of_images(missed_result):
    red = np.full((100, 120, 3), (255, 0, 0), np.uint8)
    dog, car = missed_result.plot.gallery(cause="missed", n=2, photo={1: red})[:, 0]
    assert car.images[0].get_array()[0, -1, 2] < 80 < dog.images[0].get_array()[0, -1, 2]


def test_gallery_shows_near_miss_once():
    assert len(pantk.evaluate([[1, 1, 1, 1]], [[1, 0, 0, 0]]).plot.gallery()) == 1


def test_gallery_reads_only_displayed_images(tmp_path):
    result = pantk.evaluate(*write_random_set(tmp_path, 30, seed=1))
    cars = result.segments.query("name == 'car' and cause == 'missed'")
    displayed_ids = cars.sort_values("area", ascending=False, kind="stable")["image"][:2].tolist()
    for path in tmp_path.glob("*/*.png"):
        if int(path.stem) not in displayed_ids:
            path.unlink()
    axes = result.plot.gallery(category="car", cause="missed", n=2)
    assert [int(title.split()[-1]) for title in get_titles(axes[:, 0])] == displayed_ids


@pytest.mark.parametrize("with_ids", [False, True])
@pytest.mark.parametrize(
    "input_format", ["packed", "lists", "colors", "model output", "stored truth"]
)
def test_plots_accept_the_same_inputs_as_evaluator_update(input_format, with_ids):
    truths, truth_segments, preds, pred_segments = generate_pairs(4, seed=9, shape=(20, 24))
    datasets, options = as_datasets(truths, truth_segments, preds, pred_segments), {}
    outputs = [
        {
            "segmentation": pred,
            "segments_info": [
                {"id": segment["id"], "label_id": segment["category_id"]} for segment in segments
            ],
        }
        for pred, segments in zip(preds, pred_segments, strict=True)
    ]
    if input_format == "packed":
        truths, preds = (
            [np.array([10, 31, 32, 70])[labels % 4] for labels in maps] for maps in (truths, preds)
        )
        options = {"divisor": 10}
        datasets = [
            pantk.from_arrays(labels, image_ids=[1, 2, 3, 4], **PACKED_OPTIONS)
            for labels in (truths, preds)
        ]
    evaluator = pantk.Evaluator(
        datasets[0] if input_format == "stored truth" else CATEGORIES, **options
    )
    for batch in (slice(0, 2), slice(2, 4)):
        inputs = {"truth": np.stack(truths[batch]), "pred": np.stack(preds[batch])}
        update_options = (
            {"image_ids": [1, 2, 3, 4][batch]} if with_ids or input_format == "stored truth" else {}
        )
        if input_format in ("lists", "colors", "model output"):
            update_options["truth_segments"] = truth_segments[batch]
        if input_format == "lists":
            update_options["pred_segments"] = pred_segments[batch]
        elif input_format != "packed":
            inputs["pred"] = outputs[batch]
        if input_format == "colors":
            inputs["truth"] = list(map(encode_id_colors, truths[batch]))
        if input_format == "packed" and not with_ids:
            inputs = {side: list(stack) for side, stack in inputs.items()}
        if input_format == "stored truth":
            del inputs["truth"]
        evaluator.update(**inputs, **update_options)
    result, expected = evaluator.result(), pantk.evaluate(*datasets)
    ids = result.per_image.image.values
    assert_same_panels(result.plot.image(ids[3], **inputs), expected.plot.image(4))
    single_image = {side: batch[0] for side, batch in inputs.items()}
    assert_same_panels(result.plot.image(ids[2], **single_image), expected.plot.image(3))
    assert len(result.plot.gallery(n=2, **inputs)) == 2
    with pytest.raises(pantk.InputError, match=f"Image {ids[0]} is missing"):
        result.plot.image(ids[0], **inputs)


def test_comparison_plots_have_one_truth_panel():
    truth = [[[1, 1, 0, 2, 2]]] * 10
    models = {
        "a_very_long_name_for_a_model_r50_with_the_same_ending": [[[1, 1, 0, 0, 0]]] * 10,
        "a_very_long_name_for_a_model_swin_with_the_same_ending": [[[1, 1, 0, 0, 0]]] * 9
        + [[[0, 0, 0, 2, 0]]],
        "perfect": truth,
    }
    comparison = pantk.compare({name: pantk.evaluate(truth, pred) for name, pred in models.items()})
    axes = comparison.plot.image()
    names = [title.partition(":")[0] for title in get_titles(axes)]
    assert get_titles(axes)[0] == "Truth: image 9" and len(axes) == 7 and len(set(names)) == 4
    figure = axes[0].figure
    assert len(figure.legends) + sum(ax.get_legend() is not None for ax in figure.axes) == 1
    assert [get_pixel_color(ax, 0, 0) == CAUSE_COLORS["missed"] for ax in axes[2::2]] == [
        False,
        True,
        False,
    ]
    ((_, *panels),) = comparison.plot.gallery(change="lost")
    outcomes = [ax.get_xlabel().split("\n")[1] for ax in panels]
    assert outcomes == ["matched, IoU 1.00", "missed", "matched, IoU 1.00"]
    assert comparison.plot.gallery(model="perfect", n=20).shape == (10, 4)
    assert comparison.plot.gallery(comparison.changes().head(3)).shape == (3, 4)
