"""From segment outcomes to TP, FP and FN counts, and from their sums to PQ, SQ and RQ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pantk.core.categories import Categories
from pantk.core.keys import factorize_pairs, sum_by
from pantk.core.segments import Columns

from .matching import FN, FP, TP
from .terms import (
    GROUPS,
    ScoreArrays,
    Sums,
    Term,
    average_classes,
    average_existing,
    divide,
    get_group_masks,
    mean_by,
    sum_classes,
)

QUALITY_KEYS = ("pq", "sq", "rq")
DETECTION_KEYS = ("precision", "recall", "f1", "accuracy")
PQ_KEYS = (*QUALITY_KEYS, *DETECTION_KEYS)
COUNT_KEYS = ("tp", "fp", "fn")
SUM_KEYS = (*COUNT_KEYS, "iou_sum")


def compute_ratios(
    tp: np.ndarray,
    fp: np.ndarray,
    fn: np.ndarray,
    iou_sum: np.ndarray,
    absent: np.ndarray | float = np.nan,
) -> dict[str, np.ndarray]:
    """Each of PQ_KEYS, in [0, 1], and `absent` where all counts are 0.

    PQ = ΣIoU / (TP + FP/2 + FN/2), SQ = ΣIoU / TP and RQ = TP / (TP + FP/2 + FN/2), from
    Kirillov et al. (2019). F1 equals RQ. Accuracy is TP / (TP + FP + FN). Any other ratio with
    a denominator of 0 is 0.
    """
    factor = np.where(tp + fp + fn > 0, 1.0, absent)

    def compute_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
        return numerator / np.where(denominator > 0, denominator, 1) * factor

    weight = tp + 0.5 * fp + 0.5 * fn
    rq = compute_ratio(tp, weight)
    return {
        "pq": compute_ratio(iou_sum, weight),
        "sq": compute_ratio(iou_sum, tp),
        "rq": rq,
        "precision": compute_ratio(tp, tp + fp),
        "recall": compute_ratio(tp, tp + fn),
        "f1": rq,
        "accuracy": compute_ratio(tp, tp + fp + fn),
    }


@dataclass(frozen=True)
class ScoredSegments(Columns):
    """One row for each TP, FN and FP. The truth's rows come first, then the prediction's."""

    category: np.ndarray
    """An index into the scored categories."""
    outcome: np.ndarray
    iou: np.ndarray
    segment: np.ndarray
    """An index into the predicted segments for an FP, and otherwise into the truth's."""
    weight: np.ndarray | None = None

    def select_values(self, truth: np.ndarray, pred: np.ndarray) -> np.ndarray:
        """Each row's value, from arrays over all truth segments and all predicted segments."""
        return np.concatenate([truth, pred])[self.segment + len(truth) * (self.outcome == FP)]

    def get_contributions(self, *, weighted: bool = False) -> dict[str, np.ndarray]:
        """What each row adds to each of SUM_KEYS."""
        values = {"tp": self.outcome == TP, "fp": self.outcome == FP, "fn": self.outcome == FN}
        values["iou_sum"] = self.iou
        if weighted and self.weight is not None:
            return {key: column * self.weight for key, column in values.items()}
        return values


class ClassCounts:
    """TP, FP, FN and the IoU sum, with a row for each category in each image that has any.

    Ratios are formed in a row. A group's score is the mean over an image's rows, and then over
    images. Without `by_image`, all the images count as image 0. With `all_classes`, an image that
    has any row has one for every category, and an empty row scores 0. With `strata`, an index for
    each image, the mean over images is taken in each stratum, and then over the strata.
    """

    def __init__(
        self,
        scored: ScoredSegments,
        categories: Categories,
        *,
        by_image: bool,
        all_classes: bool = False,
        strata: np.ndarray | None = None,
    ) -> None:
        self.scored, self.categories = scored, categories
        self.by_image, self.all_classes, self.strata = by_image, all_classes, strata
        if all_classes:
            image_indices = np.unique(scored.image) if by_image else np.zeros(1, np.int64)
            first_row = image_indices.searchsorted(scored.image * by_image) * len(categories)
            self.row_of_segment = first_row + scored.category
            self.image = np.repeat(image_indices, len(categories))
            self.category = np.tile(np.arange(len(categories)), len(image_indices))
        elif by_image:
            self.row_of_segment, first_indices = factorize_pairs(scored.image, scored.category)
            self.image, self.category = scored.image[first_indices], scored.category[first_indices]
        else:
            is_present = np.bincount(scored.category, minlength=len(categories)) > 0
            self.row_of_segment = (np.cumsum(is_present) - 1)[scored.category]
            self.category = np.flatnonzero(is_present)
            self.image = np.zeros(len(self.category), np.int64)

    @cached_property
    def is_empty(self) -> np.ndarray:
        return np.bincount(self.row_of_segment, minlength=len(self.category)) == 0

    @cached_property
    def ratios(self) -> dict[str, np.ndarray]:
        sums = {
            key: np.bincount(self.row_of_segment, values, len(self.category))
            for key, values in self.scored.get_contributions(weighted=True).items()
        }
        return compute_ratios(**sums, absent=0.0)

    def average_by_class(self, values: np.ndarray) -> np.ndarray:
        """From one value for each row, along the last axis, to one for each category."""
        return mean_by(self.category, values, len(self.categories))

    def average_by_group(self, values: np.ndarray) -> np.ndarray:
        """From one value for each row, along the last axis, to one for each group."""
        terms = map(self._to_group_term, np.atleast_2d(values))
        means = [
            _average_strata(term.sum_all(), term.to_counts().sum_all())[:, 0] for term in terms
        ]
        return np.array(means) if values.ndim > 1 else means[0]

    @cached_property
    def _group_cells(self) -> tuple[np.ndarray, np.ndarray, Term]:
        """For each (row, group) membership, its row and its cell; and the cells as a term.

        A cell is one group in one image, and its index is stratum × 3 + group.
        """
        group, row = np.nonzero(get_group_masks(self.categories)[:, self.category])
        cell, first_indices = factorize_pairs(self.image[row], group)
        image, index, stratum_count = self.image[row[first_indices]], group[first_indices], 1
        if self.strata is not None:
            index, stratum_count = index + len(GROUPS) * self.strata[image], self.strata.max() + 1
        return row, cell, Term(image, np.ones(len(image)), index, len(GROUPS) * stratum_count)

    def _to_group_term(self, values: np.ndarray) -> Term:
        row, cell, cells = self._group_cells
        return cells.with_values(mean_by(cell, values[row], len(cells.image)))

    def compute_image_scores(self, image_count: int) -> dict[str, np.ndarray]:
        """Each of PQ_KEYS and SUM_KEYS for each image. This needs `by_image`."""
        means = {key: mean_by(self.image, v, image_count) for key, v in self.ratios.items()}
        return means | {
            key: sum_by(self.scored.image, 1 * values, image_count)
            for key, values in self.scored.get_contributions().items()
        }

    def compute_terms(self) -> dict[str, Term]:
        """The counts by category; with `by_image`, also each image's ratios, to be averaged."""
        scored, size = self.scored, len(self.categories)
        segments = Term(scored.image, np.ones(len(scored)), scored.category, size)
        values = scored.get_contributions()
        if scored.weight is not None:
            weighted = scored.get_contributions(weighted=True)
            values |= {f"weighted_{key}": column for key, column in weighted.items()}
        terms = {"segments": segments} | {k: segments.with_values(v) for k, v in values.items()}
        if self.by_image:
            terms["rows"] = Term(self.image, np.ones(len(self.image)), self.category, size)
            terms["cells"] = self._group_cells[-1]
            for key, ratios in self.ratios.items():
                terms[f"class_{key}"] = terms["rows"].with_values(ratios)
                terms[key] = self._to_group_term(ratios)
        return terms

    def compute_scores(self, sums: Sums) -> ScoreArrays:
        """PQ_KEYS and SUM_KEYS by group and by class, and `n`, each group's number of classes."""
        if self.by_image:
            is_scored = sums["rows"] > 0
            by_class = {key: divide(sums[f"class_{key}"], sums["rows"]) for key in PQ_KEYS}
            by_group = {key: _average_strata(sums[key], sums["cells"]) for key in PQ_KEYS}
        else:
            is_scored = (sums["segments"] > 0) | self.all_classes
            counts = (sums.get(f"weighted_{key}", sums[key]) for key in SUM_KEYS)
            by_class = compute_ratios(*counts, absent=np.where(is_scored, 0.0, np.nan))  # type: ignore[misc]
            by_group = {key: average_classes(v, self.categories) for key, v in by_class.items()}
        for key in SUM_KEYS:
            by_class[key] = sums[key].astype(np.int64) if key in COUNT_KEYS else sums[key]
            by_group[key] = sum_classes(by_class[key], self.categories)
        by_group["n"] = sum_classes(is_scored, self.categories)
        return by_group | {f"class_{key}": values for key, values in by_class.items()}


def _average_strata(sums: np.ndarray, image_counts: np.ndarray) -> np.ndarray:
    """From (stratum × group, replicate) to (group, replicate). Every stratum weighs the same."""
    return average_existing(divide(sums, image_counts).reshape(-1, len(GROUPS), sums.shape[-1]))
