import json

import numpy as np
import pytest
from helpers import assert_same_counts, expect_finding, score_as
from PIL import Image

import pantk
from pantk.cli import main

LABELS = [
    {"name": name, "readable": name.split("--")[1].title(), "color": [id_, 0, 9]}
    | {"instances": instances, "evaluate": evaluate}
    for id_, (name, instances, evaluate) in enumerate(
        [
            ("animal--bird", True, True),
            ("construction--road", False, True),
            ("object--occluded", True, False),
            ("object--car", True, True),
            ("void--unlabeled", False, False),
        ]
    )
]
# A bird, road, the cars 0 and 1, and two labels that are not evaluated.
TRUTH = [[0, 256, 256, 256, 768, 769, 513, 1024]]
PRED = [[0, 256, 256, 1024, 770, 768, 771, 772]]
EXPECTED_COUNTS = {0: (1, 0, 0, 1), 1: (1, 0, 0, 2 / 3), 3: (2, 0, 0, 2)}
OPTIONS = {"encoding": "mapillary", "categories": "config.json"}


@pytest.fixture(autouse=True)
def label_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"labels": LABELS, "version": 1.1}))
    for directory, pixels in {
        "instances": np.array(TRUTH, np.uint16),
        "pred": np.array(PRED, np.uint16),
        "labels": (np.array(TRUTH) // 256).astype(np.uint8),
    }.items():
        (tmp_path / directory).mkdir()
        Image.fromarray(pixels).save(tmp_path / directory / "key.png")


def test_categories_are_read_from_config():
    truth = pantk.open_labels("instances", **OPTIONS)
    assert truth.category.values.tolist() == [0, 1, 3]
    assert (truth.isthing.values.tolist(), truth.color.values[2]) == ([1, 0, 1], "#030009")
    pred = pantk.open_labels("pred", encoding="mapillary", like=truth)
    assert_same_counts(pantk.evaluate(truth, pred), EXPECTED_COUNTS)
    assert_same_counts(score_as("instances", "pred", **OPTIONS), EXPECTED_COUNTS)
    pantk.to_zarr(truth, "truth.zarr")
    stored = pantk.open_zarr("truth.zarr")
    pred = pantk.open_labels("pred", encoding="mapillary", like=stored)
    assert_same_counts(pantk.evaluate(stored, pred), EXPECTED_COUNTS)


def test_category_map_by_name_remaps_predicted_classes():
    truth = pantk.open_labels("instances", **OPTIONS)
    pred = pantk.from_arrays(
        [[1, 0, 0, 0, 1, 2, 0, 0]],
        semantic=[[2, 0, 0, 255, 1, 1, 255, 255]],
        category_map=["Road", "Car", "Bird"],
        like=truth,
    )
    assert_same_counts(pantk.evaluate(truth, pred), EXPECTED_COUNTS)


def test_evaluator_accepts_config_or_truth_dataset():
    evaluator = pantk.Evaluator("config.json", encoding="mapillary")
    evaluator.update(TRUTH, PRED)
    assert_same_counts(evaluator.result(), EXPECTED_COUNTS)
    evaluator_with_truth = pantk.Evaluator(
        pantk.open_labels("instances", **OPTIONS), encoding="mapillary"
    )
    evaluator_with_truth.update(PRED, image_ids=["key"])
    assert_same_counts(evaluator_with_truth.result(), EXPECTED_COUNTS)


@pytest.mark.parametrize(
    "flags", ["--encoding mapillary", "--gt-encoding mapillary --pred-divisor 256"]
)
def test_cli_reports_expected_pq(flags, capsys):
    assert main(f"eval --gt instances --pred pred {flags} --categories config.json".split()) == 0
    assert "88.9" in capsys.readouterr().out


def test_class_maps_require_suggested_encoding_or_divisor():
    with expect_finding("only_classes") as raised:
        score_as("labels", "labels", **OPTIONS)
    assert 'encoding="semantic"' in str(raised.value)
    assert "divisor=256" in str(raised.value)
    result = score_as("labels", "labels", encoding="semantic", categories="config.json")
    assert_same_counts(result, dict.fromkeys([0, 1, 3], (1, 0, 0, 1)))
    birds = score_as([[0, 1]], [[0, 1]], encoding="packed", divisor=256, categories="config.json")
    assert_same_counts(birds, {0: (2, 0, 0, 2)})


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (5 * 256, {}, "cannot hold the value 1280"),
        (256 + 200, {}, "cannot hold the value 456"),
        (0, {"categories": None}, "Pass its config file"),
        (0, {"categories": "mapillary"}, "Pass its config file"),
        (0, {"categories": {"labels": [{"name": "bird"}]}}, "Label 0 .* instances, evaluate"),
    ],
)
def test_invalid_value_or_config_raises(value, options, message):
    with pytest.raises(pantk.InputError, match=message):
        score_as([[768, value]], [[768, value]], **OPTIONS | options)


def test_value_255_requires_void_option():
    with expect_finding("outlying_value") as raised:
        score_as([[768, 255]], [[768, 255]], **OPTIONS)
    assert raised.value.findings[0].details["value"] == 255
    assert "void=255" in str(raised.value)
