import numpy as np
import pytest
from helpers import assert_same_counts, score_as
from PIL import Image

import pantk
from pantk.cli import main

# Two people and a dog. The prediction adds one object on background and one on void.
MAPS = {
    "SegmentationObject": [[0, 255, 1, 1, 1, 255, 2, 3]],
    "SegmentationClass": [[0, 255, 15, 15, 15, 255, 15, 12]],
    "objects": [[5, 4, 1, 1, 0, 0, 2, 3]],
    "classes": [[15, 15, 15, 15, 0, 0, 15, 8]],
}
EXPECTED_COUNTS = {8: (0, 1, 0, 0), 12: (0, 0, 1, 0), 15: (2, 1, 0, 5 / 3)}


@pytest.fixture(autouse=True)
def label_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory, pixels in MAPS.items():
        image = Image.fromarray(np.array(pixels, np.uint8))
        image.putpalette([channel for index in range(256) for channel in (255 - index, index, 0)])
        (tmp_path / directory).mkdir()
        image.save(tmp_path / directory / "2007_000032.png")


def test_instance_maps_without_classes_score_as_one_category():
    result = score_as("SegmentationObject", "objects", encoding="voc")
    assert_same_counts(result, {1: (3, 1, 0, 8 / 3)})


@pytest.mark.parametrize("options", [{"encoding": "voc"}, {"categories": "voc"}])
def test_instance_and_class_maps_give_per_class_counts(options):
    truth = pantk.open_labels("SegmentationObject", semantic="SegmentationClass", **options)
    assert truth.color.sel(category=[1, 15, 20]).values.tolist() == [
        "#800000",
        "#c08080",
        "#004080",
    ]
    pred = pantk.open_labels("objects", semantic="classes", like=truth, **options)
    assert_same_counts(pantk.evaluate(truth, pred), EXPECTED_COUNTS)
    arrays = pantk.from_arrays(MAPS["objects"], semantic=MAPS["classes"], like=truth, **options)
    assert_same_counts(pantk.evaluate(truth, arrays), EXPECTED_COUNTS)


def test_cli_reports_expected_pq(capsys):
    flags = "--encoding voc --gt-semantic SegmentationClass --pred-semantic classes"
    assert main(f"eval --gt SegmentationObject --pred objects {flags}".split()) == 0
    assert "22.2" in capsys.readouterr().out


def test_instance_map_void_and_background_override_class_map():
    truth = pantk.from_arrays([[1, 255, 0]], semantic=[[15, 15, 15]], encoding="voc")
    pred = pantk.from_arrays([[1, 2, 3]], semantic=[[15, 15, 15]], encoding="voc")
    assert_same_counts(pantk.evaluate(truth, pred), {15: (1, 1, 0, 1)})


def test_class_maps_without_instances_require_semantic_encoding():
    result = score_as("SegmentationClass", "classes", encoding="semantic", categories="voc")
    assert_same_counts(result, EXPECTED_COUNTS | {15: (1, 0, 0, 3 / 5)})
    with pytest.raises(pantk.InputError, match="SegmentationClass directory as semantic="):
        pantk.open_labels("SegmentationClass", encoding="voc")


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (256, {}, '"voc" cannot hold the value 256'),
        (2, {"semantic": [[1, 21]]}, '"voc" has no class 21'),
        (2, {"categories": "voc"}, "class maps as semantic="),
    ],
)
def test_invalid_value_class_or_categories_raises(value, options, message):
    with pytest.raises(pantk.InputError, match=message):
        pantk.evaluate(*[pantk.from_arrays([[1, value]], encoding="voc", **options)] * 2)
