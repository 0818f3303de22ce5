"""The panopticapi-compatible API and `install()`, against the original package."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    CATEGORIES,
    assert_same_counts,
    expect_finding,
    flatten_mapping,
    generate_pairs,
    make_segment,
    write_panoptic,
)
from input_cases import Diagnostic
from oracles import compute_reference_counts

import pantk
from pantk import panoptic

CATEGORIES_WITH_ABSENT = [{"id": 90, "name": "yeti", "isthing": 1}, *CATEGORIES]
CATEGORIES_BY_ID = {category["id"]: category for category in CATEGORIES_WITH_ABSENT}


def run_python(*arguments):
    completed = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True
    )
    assert completed.returncode == 0, completed.stderr
    return completed.stdout.splitlines()[-1]


def run_frameworks(data_directory, mode):
    return json.loads(run_python(Path(__file__).with_name("frameworks.py"), data_directory, mode))


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("frameworks")
    truth, truth_segments, pred, pred_segments = generate_pairs(7, seed=2)
    write_panoptic(
        directory / "truth.json", truth, truth_segments, categories=CATEGORIES_WITH_ABSENT
    )
    write_panoptic(directory / "pred.json", pred, pred_segments)
    return directory


@pytest.fixture(scope="module")
def reference_output(data_directory):
    pytest.importorskip("panopticapi")
    return run_frameworks(data_directory, "reference")


@pytest.mark.parametrize("mode", ["shadow", "standalone"])
def test_framework_call_patterns_match_panopticapi(data_directory, reference_output, mode):
    output = run_frameworks(data_directory, mode)
    assert (output["workers"], reference_output["workers"]) == (["pantk"], ["panopticapi"])
    assert reference_output["results"]["DETR"]["per_class"]["90"] == {"pq": 0, "sq": 0, "rq": 0}
    actual, expected = (
        flatten_mapping(output["results"]),
        flatten_mapping(reference_output["results"]),
    )
    assert list(actual) == list(expected)
    assert actual == pytest.approx(expected, abs=1e-12)


def test_install_after_import_warns_once_and_keeps_other_submodules():
    pytest.importorskip("panopticapi")
    script = """
import warnings, panopticapi.utils, pantk.panoptic
with warnings.catch_warnings(record=True) as caught:
    pantk.panoptic.install()
    pantk.panoptic.install()
import panopticapi.utils
from panopticapi.combine_semantic_and_instance_predictions import IdGenerator
assert IdGenerator is panopticapi.utils.IdGenerator is pantk.panoptic.IdGenerator
print(len(caught), caught[0].message)
"""
    assert run_python("-c", script).startswith("1 panopticapi was imported before")


def test_installed_utils_provide_save_json_and_get_traceback(tmp_path, capsys):
    from pantk.panoptic.installed.panopticapi import utils

    utils.save_json({"a": [1]}, str(tmp_path / "a.json"))
    assert json.loads((tmp_path / "a.json").read_text()) == {"a": [1]}
    assert utils.get_traceback(divmod)(7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        utils.get_traceback(divmod)(7, 0)
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_last_duplicate_prediction_is_used(tmp_path):
    truth = write_panoptic(tmp_path / "truth.json", [[[1, 1, 1, 1]]], [[make_segment(1, 1)]])
    pred = write_panoptic(
        tmp_path / "pred.json",
        [[[1, 1, 1, 1]], [[2, 2, 2, 0]]],
        [[make_segment(1, 1)], [make_segment(2, 1)]],
    )
    document = json.loads(pred.read_text())
    document["annotations"][1]["image_id"] = 1
    evaluation = panoptic.PanopticEval(truth, document, pred_folder=tmp_path / "pred")
    evaluation.evaluate()
    assert evaluation.stats[0] == 0.75
    Diagnostic("last_kept", images=[1]).assert_matches(evaluation.result)


def read_annotations(path):
    return json.loads(path.read_text())["annotations"]


def get_stat_counts(stat):
    return {
        id_: (class_stat.tp, class_stat.fp, class_stat.fn, class_stat.iou)
        for id_, class_stat in stat.pq_per_cat.items()
    }


def test_annotations_pair_by_position_regardless_of_image_id(data_directory):
    pairs = [
        (truth | {"image_id": np.int64(5)}, {k: v for k, v in pred.items() if k != "image_id"})
        for truth, pred in zip(
            *(read_annotations(data_directory / f"{side}.json") for side in ("truth", "pred")),
            strict=True,
        )
    ]
    stat = panoptic.pq_compute_single_core(
        0, pairs, data_directory / "truth", data_directory / "pred", CATEGORIES_BY_ID
    )
    assert_same_counts(get_stat_counts(stat), compute_reference_counts(*generate_pairs(7, seed=2)))


def test_chunk_without_segments_is_accepted_but_still_validated(tmp_path):
    (entry,) = read_annotations(write_panoptic(tmp_path / "a.json", [[[0, 0]]], [[]]))
    stat = panoptic.pq_compute_single_core(
        0, [(entry, entry)], *[tmp_path / "a"] * 2, CATEGORIES_BY_ID
    )
    assert get_stat_counts(stat) == {}
    assert stat.pq_average(CATEGORIES_BY_ID, isthing=False)[0] == {
        "pq": 0,
        "sq": 0,
        "rq": 0,
        "n": 0,
    }
    invalid_entry = entry | {"segments_info": [make_segment(4, 1)]}
    with expect_finding("absent_id", "pred") as error:
        panoptic.pq_compute_multi_core(
            [(entry, invalid_entry)], *[tmp_path / "a"] * 2, CATEGORIES_BY_ID
        )
    Diagnostic("absent_id", images=[1], details={"ids": [4]}).assert_matches(error.value)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "uint32", "int64", "float64"])
def test_rgb2id_and_id2rgb_match_panopticapi(dtype):
    reference_utils = pytest.importorskip("panopticapi.utils")
    colors = np.random.default_rng(0).integers(0, 256, (5, 7, 3)).astype(dtype)
    ids = reference_utils.rgb2id(colors)
    np.testing.assert_array_equal(panoptic.rgb2id(colors), ids, strict=True)
    for id_array in (ids, ids[0], np.array([[-1, 2**24 + 5]])):
        np.testing.assert_array_equal(
            panoptic.id2rgb(id_array), reference_utils.id2rgb(id_array), strict=True
        )
    assert panoptic.rgb2id(colors[1, 2]) == reference_utils.rgb2id(colors[1, 2].tolist())
    assert panoptic.id2rgb(int(ids[1, 2])) == reference_utils.id2rgb(int(ids[1, 2]))
    with pytest.raises(pantk.InputError, match=r"color .*shape 5 × 7"):
        panoptic.rgb2id(ids)


def test_id_generator_matches_panopticapi_for_same_seed():
    reference_utils = pytest.importorskip("panopticapi.utils")
    categories = {
        1: {"isthing": 1, "color": [220, 20, 60]},
        2: {"isthing": 1, "color": [70, 130, 250]},
        3: {"isthing": 0, "color": [70, 130, 250]},
    }
    outputs = []
    for module in (panoptic, reference_utils):
        np.random.seed(0)  # noqa: NPY002
        generator = module.IdGenerator(categories)
        methods = generator.get_id, generator.get_color, generator.get_id_and_color
        outputs.append([method(id_) for id_ in [1, 2, 3] * 50 for method in methods])
    assert outputs[0] == outputs[1]


def test_id_generator_avoids_void_when_nearby_colors_are_exhausted():
    generator = panoptic.IdGenerator({1: {"isthing": 1, "color": [0, 0, 0]}})
    generator.taken_colors |= set(np.ndindex(31, 31, 31)) - {(0, 0, 0)}
    ids = {generator.get_id(1) for _ in range(5)}
    assert len(ids) == 5
    assert all(max(panoptic.id2rgb(segment_id)) > 30 for segment_id in ids)
