"""The IoU of every pair of overlapping segments. Nothing here depends on the threshold."""

from dataclasses import dataclass

import numpy as np

from pantk.core.keys import factorize_pairs, sum_by
from pantk.core.runs import VOID
from pantk.core.tables import OverlapTables

from .protocols import EvaluationProtocol


@dataclass(frozen=True)
class Candidates:
    """Overlapping pairs of a non-crowd truth segment and a predicted one, of any categories."""

    rows: np.ndarray
    """Their rows in the overlap table."""
    truth: np.ndarray
    pred: np.ndarray
    pixels: np.ndarray
    mask_iou: np.ndarray
    iou: np.ndarray
    """The value that is thresholded and summed: `mask_iou`, unless the PQ variant replaces it."""
    same_category: np.ndarray
    is_ignored: np.ndarray
    """For each predicted segment, whether over half lies on void or crowds of its category."""
    non_void_area: np.ndarray
    """For each predicted segment, its pixels that do not lie on the truth's void."""


def find_candidates(
    tables: OverlapTables, protocol: EvaluationProtocol, truth_area: np.ndarray | None = None
) -> Candidates:
    truth, pred, pairs = tables.truth, tables.pred, tables.pairs
    segment_pairs = np.flatnonzero((pairs.truth >= 0) & (pairs.pred >= 0))
    is_crowd = truth.iscrowd[pairs.truth[segment_pairs]]
    crowd_pairs, rows = segment_pairs[is_crowd], segment_pairs[~is_crowd]
    truth_rows, pred_rows = pairs.truth[rows], pairs.pred[rows]
    void_pairs = np.flatnonzero((pairs.truth == VOID) & (pairs.pred >= 0))

    non_void_area = pred.area - sum_by(pairs.pred[void_pairs], pairs.pixels[void_pairs], len(pred))
    area = truth.area if truth_area is None else truth_area
    iou = compute_iou(pairs.pixels[rows], area[truth_rows], non_void_area[pred_rows])

    crowds = pairs.truth[crowd_pairs]
    is_applicable = truth.category[crowds] == pred.category[pairs.pred[crowd_pairs]]
    if protocol.last_crowd_only:
        is_applicable &= find_last_crowds(tables)[crowds]
    crowd_overlap = sum_by(
        pairs.pred[crowd_pairs], pairs.pixels[crowd_pairs] * is_applicable, len(pred)
    )
    is_ignored = find_ignored_predictions(protocol, pred.area, non_void_area, crowd_overlap)
    same_category = truth.category[truth_rows] == pred.category[pred_rows]
    return Candidates(
        rows,
        truth_rows,
        pred_rows,
        pairs.pixels[rows],
        iou,
        iou,
        same_category,
        is_ignored,
        non_void_area,
    )


def find_ignored_predictions(
    protocol: EvaluationProtocol,
    area: np.ndarray,
    non_void_area: np.ndarray,
    crowd_overlap: np.ndarray,
) -> np.ndarray:
    """Flag the predictions that are ignored, rather than counted as FPs, if unmatched."""
    if protocol.deletes_void:
        return (2 * crowd_overlap > non_void_area) | (non_void_area == 0)
    return 2 * (area - non_void_area + crowd_overlap) > area


def compute_iou(
    intersection: np.ndarray, truth_area: np.ndarray, pred_area: np.ndarray
) -> np.ndarray:
    return intersection / np.maximum(truth_area + pred_area - intersection, 1)


def find_last_crowds(tables: OverlapTables) -> np.ndarray:
    """Flag each image's last crowd of each category, the only one that panopticapi uses."""
    crowds = np.flatnonzero(tables.truth.iscrowd)[::-1]
    first_indices = factorize_pairs(tables.truth.image[crowds], tables.truth.category[crowds])[1]
    is_last = np.zeros(len(tables.truth), bool)
    is_last[crowds[first_indices]] = True
    return is_last


def compute_best_ious(
    candidates: Candidates, tables: OverlapTables
) -> tuple[np.ndarray, np.ndarray]:
    """Each truth and each predicted segment's highest IoU within its category, or 0."""
    same_category = candidates.same_category
    best = np.zeros(len(tables.truth)), np.zeros(len(tables.pred))
    for side_ious, rows in zip(best, (candidates.truth, candidates.pred), strict=True):
        np.maximum.at(side_ious, rows[same_category], candidates.iou[same_category])
    return best
