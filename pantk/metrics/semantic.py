"""Semantic segmentation scores, from the overlap table."""

from collections.abc import Sequence

import numpy as np

from pantk.core.encodings import BACKGROUND
from pantk.core.findings import SIDES
from pantk.core.keys import sum_by, take_with_default
from pantk.errors import InputError

from .evaluation import Evaluation
from .metric import Metric, Score
from .pq_scores import describe_class_count, has_lidar_scores
from .terms import ScoreArrays, Sums, Term, average_classes, divide, sum_classes

MAX_MATRIX_CATEGORIES = 25_000


def find_labeled_pairs(evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of the overlap table, and their true and predicted category indices (-1 for none).

    Void and unlisted truth is skipped. Background is included, since a prediction on it is wrong.
    """
    pairs, tables = evaluation.tables.pairs, evaluation.tables
    is_labeled = take_with_default(
        tables.categories.find_indices(tables.truth.category) >= 0, pairs.truth, False
    )
    rows = np.flatnonzero(is_labeled | (pairs.truth == BACKGROUND))
    truth, pred = evaluation.category_indices
    return (
        rows,
        take_with_default(truth, pairs.truth[rows], -1),
        take_with_default(pred, pairs.pred[rows], -1),
    )


def compute_pixel_terms(
    image_indices: np.ndarray,
    truth: np.ndarray,
    pred: np.ndarray,
    pixels: np.ndarray,
    class_count: int,
) -> dict[str, Term]:
    """For each class: its truth plus predicted pixels, its truth pixels, and their intersection."""

    def create_term(*sides: np.ndarray) -> Term:
        classes = np.concatenate(sides)
        rows = np.flatnonzero(classes >= 0)
        return Term(
            image_indices[rows % len(image_indices)],
            pixels[rows % len(image_indices)],
            classes[rows],
            class_count,
        )

    intersection = np.where(truth == pred, truth, -1)
    return {
        "total": create_term(truth, pred),
        "true": create_term(truth),
        "shared": create_term(intersection),
    }


def compute_class_iou(sums: Sums) -> np.ndarray:
    return divide(sums["shared"], sums["total"] - sums["shared"])


def _compute_terms(evaluation: Evaluation) -> dict[str, Term]:
    pairs, size = evaluation.tables.pairs, len(evaluation.categories)
    rows, truth, pred = find_labeled_pairs(evaluation)
    terms = compute_pixel_terms(pairs.image[rows], truth, pred, pairs.pixels[rows], size)
    # Background counts in aAcc, unless only some of the categories are selected.
    on_background = pairs.take((pairs.truth == BACKGROUND) & evaluation.has_all_categories)
    is_correct = (on_background.pred < 0).astype(np.int64)
    return terms | {"background": Term(on_background.image, on_background.pixels, is_correct, 2)}


def _compute_scores(evaluation: Evaluation, sums: Sums) -> ScoreArrays:
    categories, iou = evaluation.categories, compute_class_iou(sums)
    if evaluation.rules.protocol_definition.averages_all_classes:
        iou = np.nan_to_num(iou)
    accuracy = divide(sums["shared"], sums["true"])
    correct_pixels, truth_pixels = (
        sum_classes(sums[name], categories) for name in ("shared", "true")
    )
    fwiou = divide(sum_classes(np.nan_to_num(iou) * sums["true"], categories), truth_pixels)
    correct_pixels[0] += sums["background"][1]
    truth_pixels[0] += sums["background"].sum(axis=0)
    return {
        "miou": average_classes(iou, categories),
        "fwiou": fwiou,
        "macc": average_classes(accuracy, categories),
        "aacc": divide(correct_pixels, truth_pixels),
        "class_miou": iou,
        "class_macc": accuracy,
    }


def _has_class_maps(evaluation: Evaluation) -> bool:
    """Whether both inputs are class maps that were not split into connected components."""
    inputs = [evaluation.tables.metadata[side] for side in SIDES]
    return all(side["encoding"] == "semantic" and not side.get("connectivity") for side in inputs)


def _get_default_keys(evaluation: Evaluation) -> Sequence[str]:
    if _has_class_maps(evaluation):
        return ["miou", "macc", "aacc"]
    return ["miou"] if has_lidar_scores(evaluation) else []


SEMANTIC = Metric(
    [
        Score(
            "miou",
            "mIoU",
            "Each class's IoU over all its pixels, averaged over the classes.",
            has_classes=True,
            is_class_mean=True,
        ),
        Score(
            "fwiou",
            "fwIoU",
            "The classes' IoUs, weighted by their true pixels.",
            is_class_mean=True,
        ),
        Score(
            "macc",
            "mAcc",
            "The share of a class's pixels that is right, averaged over the classes.",
            has_classes=True,
            is_class_mean=True,
        ),
        Score("aacc", "aAcc", "The share of all labeled pixels that is right."),
    ],
    _compute_terms,
    _compute_scores,
    get_default_keys=_get_default_keys,
    is_primary=_has_class_maps,
    describe_scope=describe_class_count,
)


def validate_matrix_size(name: str, category_count: int) -> None:
    if category_count > MAX_MATRIX_CATEGORIES:
        raise InputError(
            f"{name} holds a dense matrix of {category_count:,} categories, over the limit of "
            f"{MAX_MATRIX_CATEGORIES:,}. Select fewer with result.sel(category=...)."
        )


def compute_pixel_confusion(evaluation: Evaluation) -> np.ndarray:
    """Pixels by true and predicted category. The last row and column are for no category."""
    validate_matrix_size("result.semantic", len(evaluation.categories))
    rows, truth, pred = find_labeled_pairs(evaluation)
    size = len(evaluation.categories) + 1
    cells = truth % size * size + pred % size
    return sum_by(cells, evaluation.tables.pairs.pixels[rows], size * size).reshape(size, size)
