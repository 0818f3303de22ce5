import json

import hotcoco
import pytest
from helpers import flatten_mapping, make_segment, write_panoptic, write_random_set
from pycocotools.coco import COCO

import pantk


def assert_matches_hotcoco(pantk_eval, hotcoco_eval):
    for evaluation in (pantk_eval, hotcoco_eval):
        evaluation.evaluate()
    assert pantk_eval.summary_lines() == hotcoco_eval.summary_lines()
    assert pantk_eval.stats == pytest.approx(hotcoco_eval.stats, abs=1e-9)
    assert pantk_eval.provenance() == hotcoco_eval.provenance()
    for method, skipped_key in (("results", "hotcoco_version"), ("report", "params")):
        actual, expected = (
            flatten_mapping(getattr(evaluation, method)())
            for evaluation in (pantk_eval, hotcoco_eval)
        )
        expected = {
            k: v for k, v in expected.items() if k[0] not in (skipped_key, "reference_deviations")
        }
        assert {key: actual.get(key) for key in expected} == pytest.approx(expected, abs=1e-9)
    assert (
        flatten_mapping(pantk_eval.report()["per_class"]).keys()
        == flatten_mapping(hotcoco_eval.report()["per_class"]).keys()
    )


@pytest.mark.parametrize("image_count", [1, 30])
def test_results_and_report_match_every_hotcoco_key(tmp_path, image_count):
    paths = write_random_set(tmp_path, image_count, seed=image_count)
    assert pantk.panoptic.METRIC_NAMES == hotcoco.panoptic.METRIC_NAMES
    assert_matches_hotcoco(
        pantk.panoptic.PanopticEval(*paths), hotcoco.panoptic.PanopticEval(*paths)
    )


@pytest.mark.parametrize("isthing_field", [{"isthing": 1}, {}])
def test_empty_groups_match_hotcoco(tmp_path, isthing_field):
    classes = [{"id": 1, "name": "a", **isthing_field}, {"id": 2, "name": "b", **isthing_field}]
    path = write_panoptic(
        tmp_path / "a.json", [[[1, 1]]], [[make_segment(1, 1)]], categories=classes
    )
    pantk_eval = pantk.panoptic.PanopticEval(path, path)
    assert_matches_hotcoco(pantk_eval, hotcoco.panoptic.PanopticEval(path, path))
    assert pantk_eval.results()["Stuff"] == {"pq": -1.0, "sq": -1.0, "rq": -1.0, "n": 0}


def test_coco_objects_with_masks_match_hotcoco(tmp_path):
    truth, pred = tmp_path / "gt_masks.json", tmp_path / "pred_masks.json"
    for source, target in zip(write_random_set(tmp_path, 10, seed=1), (truth, pred), strict=True):
        pantk.to_coco(source, target, format="rle")
    results = [entry | {"score": 1.0} for entry in json.loads(pred.read_text())["annotations"]]
    pred.write_text(json.dumps(results))
    hotcoco_truth = hotcoco.COCO(str(truth))
    hotcoco_eval = hotcoco.panoptic.PanopticEval(hotcoco_truth, hotcoco_truth.load_res(str(pred)))
    pantk_truth, pycocotools_truth = pantk.COCO(truth), COCO(truth)
    pycocotools_truth.dataset["info"] = {}
    input_pairs = [
        (pantk_truth, pantk_truth.load_res(pred)),
        (pantk_truth, pantk_truth.load_res(results)),
        (truth, pred),
    ]
    input_pairs += [
        (pycocotools_truth, pycocotools_truth.loadRes(results)),
        (hotcoco_truth, hotcoco_truth.load_res(str(pred))),
    ]
    for pair in input_pairs:
        assert_matches_hotcoco(pantk.panoptic.PanopticEval(*pair), hotcoco_eval)


def test_dicts_datasets_and_explicit_png_directories_are_accepted(tmp_path, capsys):
    truth, pred = write_random_set(tmp_path, 4, seed=1)
    expected = hotcoco.panoptic.pq_compute(truth, pred)["All"]
    pred_directory = (tmp_path / "pred").rename(tmp_path / "elsewhere")
    assert pantk.panoptic.pq_compute(truth, pred, None, pred_directory)["All"] == pytest.approx(
        expected
    )
    assert "IoU > 0.5" in capsys.readouterr().out.splitlines()[-1]
    evaluation = pantk.panoptic.PanopticEval(
        pantk.open_coco(truth), json.loads(pred.read_text()), pred_folder=pred_directory
    )
    assert (evaluation.stats, evaluation.summary_lines()) == ([], [])
    with pytest.raises(RuntimeError, match="evaluate"):
        evaluation.results()
    evaluation.run()
    assert evaluation.results()["All"] == pytest.approx(expected)
    assert evaluation.report()["params"]["threshold"] == 0.5


def test_report_disambiguates_duplicate_class_names(tmp_path):
    classes = [{"id": n, "name": "mouse", "isthing": 1} for n in (1, 2)]
    path = write_panoptic(
        tmp_path / "a.json",
        [[[1, 2]]],
        [[make_segment(1, 1), make_segment(2, 2)]],
        categories=classes,
    )
    evaluation = pantk.panoptic.PanopticEval(path, path)
    evaluation.evaluate()
    assert list(evaluation.report()["per_class"]) == ["mouse (1)", "mouse (2)"]


def test_detector_output_keeps_the_last_mask_and_warns():
    def make_annotation(counts, **fields):
        return {
            "image_id": 1,
            "category_id": 1,
            "segmentation": {"size": [1, 4], "counts": counts},
            **fields,
        }

    truth = {"annotations": [make_annotation([0, 4])], "categories": [{"id": 1, "isthing": 1}]}
    evaluation = pantk.panoptic.PanopticEval(
        truth, [make_annotation([0, 4], score=0.9), make_annotation([3, 1], score=0.1)]
    )
    with pytest.warns(pantk.DataWarning, match="listed last"):
        evaluation.evaluate()
    assert evaluation.results()["per_class"][1]["iou"] == 0.75
