"""Third-party evaluators and brute-force reference implementations, used as test oracles."""

import json
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from hotcoco import panoptic as hotcoco_panoptic
from scipy import ndimage


def run_hotcoco(truth_json, pred_json):
    evaluator = hotcoco_panoptic.PanopticEval(str(truth_json), str(pred_json))
    evaluator.evaluate()
    return evaluator


def compute_hotcoco_counts(truth_json, pred_json):
    per_class = run_hotcoco(truth_json, pred_json).results()["per_class"]
    return {key: (row["tp"], row["fp"], row["fn"], row["iou"]) for key, row in per_class.items()}


def compute_panopticapi_counts(truth_json, pred_json):
    reference = pytest.importorskip("panopticapi.evaluation")
    truth, pred = (json.loads(path.read_text()) for path in (truth_json, pred_json))
    by_id = {entry["image_id"]: entry for entry in pred["annotations"]}
    stats = reference.pq_compute_single_core(
        0,
        [(entry, by_id[entry["image_id"]]) for entry in truth["annotations"]],
        truth_json.with_suffix(""),
        pred_json.with_suffix(""),
        {category["id"]: category for category in truth["categories"]},
    )
    return {key: (row.tp, row.fp, row.fn, row.iou) for key, row in stats.pq_per_cat.items()}


def _compute_iou(truth, pred, void):
    union = (truth | (pred & ~void)).sum()
    return Fraction(int((truth & pred).sum()), int(max(union, 1)))


def _compute_boundary_band(mask, ratio):
    width = max(1, round(ratio * np.hypot(*mask.shape)))
    return mask & ~ndimage.binary_erosion(mask, np.ones((3, 3)), iterations=width)


def compute_reference_counts(
    truths, truth_segment_lists, preds, pred_segment_lists, threshold=0.5, boundary=None
):
    """Compute PQ counts mask by mask, in exact fractions. Segments with no pixels are skipped."""
    totals = defaultdict(lambda: [0, 0, 0, 0.0])
    for truth, truth_segments, pred, pred_segments in zip(
        truths, truth_segment_lists, preds, pred_segment_lists, strict=True
    ):
        void = truth == 0
        unmatched_truth = {
            entry["id"]: entry
            for entry in truth_segments
            if not entry["iscrowd"] and (truth == entry["id"]).any()
        }
        unmatched_pred = {
            entry["id"]: entry for entry in pred_segments if (pred == entry["id"]).any()
        }
        candidates = []
        for truth_id in unmatched_truth:
            for pred_id in unmatched_pred:
                if (
                    unmatched_truth[truth_id]["category_id"]
                    == unmatched_pred[pred_id]["category_id"]
                ):
                    truth_mask, pred_mask = truth == truth_id, pred == pred_id
                    iou = _compute_iou(truth_mask, pred_mask, void)
                    if boundary:
                        iou = min(
                            iou,
                            _compute_iou(
                                _compute_boundary_band(truth_mask, boundary),
                                _compute_boundary_band(pred_mask, boundary),
                                void,
                            ),
                        )
                    if iou > Fraction(str(threshold)):
                        candidates.append(
                            (-iou, -(truth_mask & pred_mask).sum(), truth_id, pred_id)
                        )
        for iou, _, truth_id, pred_id in sorted(candidates):
            if truth_id in unmatched_truth and pred_id in unmatched_pred:
                del unmatched_pred[pred_id]
                row = totals[unmatched_truth.pop(truth_id)["category_id"]]
                row[0] += 1
                row[3] -= float(iou)
        for false_negative in unmatched_truth.values():
            totals[false_negative["category_id"]][2] += 1
        for pred_id, pred_segment in unmatched_pred.items():
            category = pred_segment["category_id"]
            crowd_ids = [
                entry["id"]
                for entry in truth_segments
                if entry["iscrowd"] and entry["category_id"] == category
            ]
            if np.isin(truth[pred == pred_id], [0, *crowd_ids]).mean() <= 0.5:
                totals[category][1] += 1
    return dict(totals)


def find_best_matching(pairs):
    """Maximize (match count, IoU sum) over (truth, pred, IoU) pairs by exhaustive search."""
    if not pairs:
        return 0, 0.0
    (truth_id, pred_id, iou), *remaining_pairs = pairs
    match_count, iou_sum = find_best_matching(
        [pair for pair in remaining_pairs if pair[0] != truth_id and pair[1] != pred_id]
    )
    return max((match_count + 1, iou_sum + iou), find_best_matching(remaining_pairs))
