"""The class confusion matrix, counted in segments."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from pantk.core.keys import sum_by, take_with_default
from pantk.errors import InputError
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.matching import FN, FP, TP, choose_greedy_matches
from pantk.metrics.semantic import validate_matrix_size

from .causes import find_wrong_class_pairs
from .datasets import get_rule_attrs

MAX_FREQUENT_PAIRS = 40
MAX_SHOWN_CLASSES = 2000
UNMATCHED = "unmatched"
"""The margins in figures, where "missed" and "spurious" are causes and count fewer segments."""


def _match_misclassified(evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """Match FNs with FPs of other classes greedily, by descending IoU."""
    pairs, (truth_categories, pred_categories) = evaluation.candidates, evaluation.category_indices
    is_fn = (evaluation.matching.truth.outcome == FN) & (truth_categories >= 0)
    is_fp = (evaluation.matching.pred.outcome == FP) & (pred_categories >= 0)
    rows = find_wrong_class_pairs(evaluation)
    rows = rows[is_fn[pairs.truth[rows]] & is_fp[pairs.pred[rows]]]
    rows = choose_greedy_matches(evaluation.tables, pairs, rows, pairs.mask_iou[rows])
    return pairs.truth[rows], pairs.pred[rows]


def _assign_cells(evaluation: Evaluation) -> np.ndarray:
    """The flat index in the whole matrix of each truth segment, and then of each predicted one.

    The index is -1 for what is not counted, such as the prediction of a pair.
    """
    # Other PQ variants may not match segments one to one.
    evaluation = evaluation.with_rules(metric="pq")
    (truth_categories, pred_categories), margin = (
        evaluation.category_indices,
        len(evaluation.categories),
    )
    truth_outcomes, (truth_rows, pred_rows), matrix_size = (
        evaluation.matching.truth.outcome,
        _match_misclassified(evaluation),
        margin + 1,
    )
    predicted = np.where(truth_outcomes == TP, truth_categories, margin)
    predicted[truth_rows] = pred_categories[pred_rows]
    is_fp = (evaluation.matching.pred.outcome == FP) & (pred_categories >= 0)
    is_fp[pred_rows] = False
    is_counted = np.append(
        ((truth_outcomes == TP) | (truth_outcomes == FN)) & (truth_categories >= 0), is_fp
    )
    cells = np.append(
        truth_categories * matrix_size + predicted, margin * matrix_size + pred_categories
    )
    cells[~is_counted] = -1
    return cells


def _make_unique_labels(evaluation: Evaluation, *margins: str) -> list[str]:
    """Class names that differ from one another and from the margins' names."""
    used_names, labels = set(margins), []
    for name, id_ in zip(
        evaluation.categories.get_unique_names(), evaluation.categories.ids, strict=True
    ):
        while name in used_names:
            name = f"{name} ({id_})"
        used_names.add(name)
        labels.append(name)
    return labels


def build_confusion_matrix(evaluation: Evaluation) -> xr.DataArray:
    """A class's row adds up to its TP + FN, and its column to its TP + FP."""
    evaluation = evaluation.with_rules(metric="pq")
    names = _make_unique_labels(evaluation, "missed", "spurious")
    coords = {
        "truth": np.array([*names, "spurious"], object),
        "pred": np.array([*names, "missed"], object),
    }
    validate_matrix_size("result.confusion", len(names))
    size = len(names) + 1
    counts = np.bincount(_assign_cells(evaluation) + 1, minlength=size**2 + 1)[1:].reshape(
        size, size
    )
    return xr.DataArray(counts, coords, ("truth", "pred"), "segments", get_rule_attrs(evaluation))


@dataclass(frozen=True)
class Confusion:
    """The matrix of the most confused classes, with the rest added up as "other"."""

    counts: np.ndarray
    truth: list[str]
    pred: list[str]
    """A column before the last may hold the pairs of two different "other" classes."""
    classes: int
    """The number of classes that have any segment."""
    pair_indices: np.ndarray
    """For each segment, its flat index in the whole matrix, or -1."""
    cell_indices: np.ndarray
    """For each segment, its flat index in `counts`, or -1."""
    most_frequent_pairs: list[tuple[str, str, int, int]]
    """The most frequent pairs of different classes: names, count and index in the whole matrix."""

    @property
    def row_fractions(self) -> np.ndarray:
        """Each cell as a fraction of its row; in the last row, of its column."""
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        shares[-1] = self.counts[-1] / np.maximum(self.counts.sum(axis=0), 1)
        return shares


def select_most_confused(evaluation: Evaluation, top: int | None) -> Confusion:
    if top is not None and top < 1:
        raise InputError(f"top must be at least 1, got {top}.")
    pair_indices, names = _assign_cells(evaluation), _make_unique_labels(evaluation, UNMATCHED)
    margin = len(names)
    # The whole matrix is quadratic in the classes, so only its nonzero cells are held.
    cells, counts = np.unique(pair_indices[pair_indices >= 0], return_counts=True)
    rows, columns = np.divmod(cells, margin + 1)
    is_unmatched = (rows == margin) | (columns == margin)
    is_confused = (rows != columns) & ~is_unmatched
    segments, confused, unmatched = (
        sum_by(np.append(rows, columns), np.tile(weights, 2), margin + 1)[:-1]
        for weights in (counts, counts * is_confused, counts * is_unmatched)
    )
    shown = present = np.flatnonzero(segments)
    if top is not None and top < len(present):
        shown = np.sort(np.lexsort((-segments, -unmatched, -confused))[:top])
    if len(shown) > MAX_SHOWN_CLASSES:
        raise InputError(
            f"top={top} would draw {len(shown):,} classes, over the limit of "
            f"{MAX_SHOWN_CLASSES:,}. Pass a smaller top."
        )
    labels = [names[row] for row in shown] + (["other"] if len(shown) < len(present) else [])
    indices = np.full(margin + 1, len(shown))
    indices[shown], indices[-1] = np.arange(len(shown)), len(labels)
    # The diagonal counts matches, so a confusion of two "other" classes has its own column.
    is_other_pair = is_confused & (indices[rows] == len(shown)) & (indices[columns] == len(shown))
    truth = [*labels, UNMATCHED]
    pred = [*labels, *(["other, wrong class"] if is_other_pair.any() else []), UNMATCHED]
    shown_columns = np.where(columns == margin, len(pred) - 1, indices[columns] + is_other_pair)
    shown_cells = indices[rows] * len(pred) + shown_columns
    matrix = sum_by(shown_cells, counts, len(truth) * len(pred)).reshape(len(truth), -1)
    order = np.flatnonzero(is_confused)[np.argsort(-counts[is_confused], kind="stable")]
    frequent_pairs = [
        (names[rows[index]], names[columns[index]], int(counts[index]), int(cells[index]))
        for index in order[:MAX_FREQUENT_PAIRS]
    ]
    cell_indices = take_with_default(
        shown_cells, np.where(pair_indices >= 0, cells.searchsorted(pair_indices), -1), -1
    )
    return Confusion(matrix, truth, pred, len(present), pair_indices, cell_indices, frequent_pairs)
