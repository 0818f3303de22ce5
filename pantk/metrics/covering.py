"""Parsing covering (Yang et al., 2019): how well each truth segment is covered, by its area."""

import numpy as np

from pantk.core.keys import sum_by, take_with_default
from pantk.core.runs import VOID
from pantk.core.tables import OverlapTables

from .candidates import compute_iou
from .evaluation import Evaluation
from .metric import Metric, Score
from .terms import ScoreArrays, Sums, Term, average_classes, divide


def _compute_covering_ious(tables: OverlapTables) -> np.ndarray:
    """Each truth segment's highest IoU within its category, excluding void and crowd pixels."""
    truth, pred, pairs = tables.truth, tables.pred, tables.pairs
    is_valid = (
        (pairs.truth != VOID)
        & ~take_with_default(truth.iscrowd, pairs.truth, False)
        & (pairs.pred >= 0)
    )
    truth_rows, pred_rows, pixels = (
        pairs.truth[is_valid],
        pairs.pred[is_valid],
        pairs.pixels[is_valid],
    )
    pred_area = sum_by(pred_rows, pixels, len(pred))
    same_category = (truth_rows >= 0) & (
        take_with_default(truth.category, truth_rows, 0) == pred.category[pred_rows]
    )
    truth_rows, pred_rows, best_iou = (
        truth_rows[same_category],
        pred_rows[same_category],
        np.zeros(len(truth)),
    )
    np.maximum.at(
        best_iou,
        truth_rows,
        compute_iou(pixels[same_category], truth.area[truth_rows], pred_area[pred_rows]),
    )
    return best_iou


def compute_covering_terms(evaluation: Evaluation, *, normalize: bool = True) -> dict[str, Term]:
    """With `normalize`, each area is divided by the size of its image."""
    tables, truth, category = (
        evaluation.tables,
        evaluation.tables.truth,
        evaluation.category_indices[0],
    )
    rows = np.flatnonzero((category >= 0) & ~truth.iscrowd & (truth.area > 0))
    weight = truth.area[rows].astype(float)
    if normalize:
        weight /= sum_by(tables.pairs.image, tables.pairs.pixels, len(tables))[truth.image[rows]]
    area = Term(truth.image[rows], weight, category[rows], len(evaluation.categories))
    return {
        "area": area,
        "covered": area.with_values(weight * _compute_covering_ious(tables)[rows]),
    }


def _compute_scores(evaluation: Evaluation, sums: Sums) -> ScoreArrays:
    by_class = divide(sums["covered"], sums["area"])
    return {"pc": average_classes(by_class, evaluation.categories), "class_pc": by_class}


COVERING = Metric(
    [
        Score(
            "pc",
            "Covering",
            "Parsing covering: each true segment's best IoU, weighted by its area.",
            has_classes=True,
            is_class_mean=True,
        )
    ],
    compute_covering_terms,
    _compute_scores,
)
