"""How well each image's two segmentations agree, with no matching: AJI, Dice, VOI and Rand."""

import math
from functools import partial

import numpy as np

from pantk.core.keys import factorize_pairs, sum_by, take_with_default
from pantk.core.runs import VOID
from pantk.core.tables import OverlapTable, OverlapTables

from .candidates import compute_iou
from .evaluation import Evaluation
from .metric import Metric, Score, compute_means, to_mean_terms
from .terms import divide


def _select_annotated_pairs(evaluation: Evaluation) -> OverlapTable:
    """The overlaps outside void and crowds. All pixels in no scored segment get the index -1."""
    tables, pairs = evaluation.tables, evaluation.tables.pairs
    pairs = pairs.take(
        (pairs.truth != VOID) & ~take_with_default(tables.truth.iscrowd, pairs.truth, False)
    )
    truth, pred = (
        np.where(take_with_default(category_indices, rows, -1) >= 0, rows, -1)
        for category_indices, rows in zip(
            evaluation.category_indices, (pairs.truth, pairs.pred), strict=True
        )
    )
    pair_indices, first_indices = factorize_pairs(
        np.where(truth < 0, -1 - pairs.image, truth), pred
    )
    pixels = sum_by(pair_indices, pairs.pixels, len(first_indices))
    return OverlapTable(
        pairs.image[first_indices], truth[first_indices], pred[first_indices], pixels
    )


def _compute_aji(tables: OverlapTables, pairs: OverlapTable) -> np.ndarray:
    truth, pred, image_count = tables.truth, tables.pred, len(tables)
    truth_area = sum_by(pairs.truth, pairs.pixels, len(truth) + 1)[:-1]
    pred_area = sum_by(pairs.pred, pairs.pixels, len(pred) + 1)[:-1]
    foreground = pairs.take((pairs.truth >= 0) & (pairs.pred >= 0))
    iou = compute_iou(foreground.pixels, truth_area[foreground.truth], pred_area[foreground.pred])
    order = np.lexsort((pred.id[foreground.pred], -iou, foreground.truth))
    best = foreground.take(order[np.diff(foreground.truth[order], prepend=-1) > 0])
    intersection = sum_by(best.image, best.pixels, image_count)
    match_counts = np.maximum(np.bincount(best.pred, minlength=len(pred)), 1)
    areas = sum_by(truth.image, truth_area, image_count) + sum_by(
        pred.image, pred_area * match_counts, image_count
    )
    return divide(intersection, areas - intersection)


def _compute_foreground_dice(pairs: OverlapTable, image_count: int) -> np.ndarray:
    foreground_counts = (pairs.truth >= 0).astype(int) + (pairs.pred >= 0)
    intersection = sum_by(pairs.image, pairs.pixels * (foreground_counts == 2), image_count)
    return divide(
        2 * intersection, sum_by(pairs.image, pairs.pixels * foreground_counts, image_count)
    )


def _compute_clustering_scores(pairs: OverlapTable, image_count: int) -> dict[str, np.ndarray]:
    """VOI and Rand error on the truth's foreground. Predicted background counts as a segment."""
    pairs = pairs.take(pairs.truth >= 0)
    pixels = pairs.pixels.astype(float)  # their squares would overflow integers

    def average_by_image(values: np.ndarray) -> np.ndarray:
        return divide(*(sum_by(pairs.image, v, image_count) for v in (pixels * values, pixels)))

    truth_area, pred_area = (
        np.bincount(groups, pixels)[groups]
        for groups in (pairs.truth, factorize_pairs(pairs.image, pairs.pred)[0])
    )
    return {
        "voi_split": average_by_image(np.log2(truth_area / pixels)),
        "voi_merge": average_by_image(np.log2(pred_area / pixels)),
        "adapted_rand_error": 1
        - divide(2 * average_by_image(pixels - 1), average_by_image(truth_area + pred_area - 2)),
    }


def compute_agreement_scores(evaluation: Evaluation) -> dict[str, np.ndarray]:
    """Each image's scores, by key."""
    tables, pairs = evaluation.tables, _select_annotated_pairs(evaluation)
    columns = {
        "aji": _compute_aji(tables, pairs),
        "foreground_dice": _compute_foreground_dice(pairs, len(tables)),
    }
    return columns | _compute_clustering_scores(pairs, len(tables))


_create_score = partial(Score, has_groups=False)
AGREEMENT = Metric(
    [
        _create_score(
            "aji", "AJI", "The aggregated Jaccard index of an image, averaged over the images."
        ),
        _create_score(
            "foreground_dice",
            "Foreground Dice",
            "The Dice of an image's two foregrounds, averaged over the images.",
            variable="dice",
        ),
        _create_score(
            "voi_split",
            "VOI split",
            "H(prediction | truth), which grows as objects are split.",
            "bits",
            "lower",
            (0, math.inf),
        ),
        _create_score(
            "voi_merge",
            "VOI merge",
            "H(truth | prediction), which grows as objects are merged.",
            "bits",
            "lower",
            (0, math.inf),
        ),
        _create_score(
            "adapted_rand_error",
            "Rand error",
            "One minus the F-score of the pairs of pixels that share a segment.",
            direction="lower",
        ),
    ],
    lambda evaluation: to_mean_terms(compute_agreement_scores(evaluation)),
    compute_means,
    describe_scope=lambda _: "as means over images",
)
