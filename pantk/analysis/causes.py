"""Why each segment lost score, the exact split of 1 − PQ by cause, and PQ with a cause fixed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pantk.core.keys import factorize_pairs
from pantk.metrics.counts import ClassCounts, ScoredSegments
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.events import find_merged_pairs, find_split_pairs
from pantk.metrics.matching import FN, FP, TP, choose_greedy_matches

CAUSES = ("outline", "wrong_class", "merged", "split", "near_miss", "missed", "spurious")
OUTLINE, WRONG_CLASS, MERGED, SPLIT, NEAR_MISS, MISSED, SPURIOUS = range(len(CAUSES))
NO_CAUSE = -1
ABSENT = "absent"
"""An additional cause, for protocols that give 0 to a class that has nothing to score."""
NEAR_IOU = 0.1


def find_wrong_class_pairs(evaluation: Evaluation) -> np.ndarray:
    """The candidates whose masks overlap enough to match, but whose classes differ."""
    pairs, rules = evaluation.candidates, evaluation.rules
    return np.flatnonzero(
        ~pairs.same_category & rules.protocol_definition.is_match(pairs.mask_iou, rules.threshold)
    )


def find_causes(evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """An index into CAUSES, or NO_CAUSE, for each truth segment and each predicted one.

    Causes use `mask_iou` under every PQ variant, so that a mask with high overlap and a poor
    boundary is not classified as missed.
    """
    tables, pairs = evaluation.tables, evaluation.candidates
    pairs_by_cause = {  # in increasing precedence: each overwrites those before it
        NEAR_MISS: np.flatnonzero(pairs.same_category & (pairs.mask_iou > NEAR_IOU)),
        SPLIT: find_split_pairs(tables, pairs),
        MERGED: find_merged_pairs(tables, pairs),
        WRONG_CLASS: find_wrong_class_pairs(evaluation),
    }

    def assign_causes(
        outcome: np.ndarray, segment_of_pair: np.ndarray, default_cause: int
    ) -> np.ndarray:
        cause = np.full(len(outcome), default_cause, np.int8)
        for code, rows in pairs_by_cause.items():
            cause[segment_of_pair[rows]] = code
        cause[(outcome != FP) & (outcome != FN)] = NO_CAUSE
        cause[outcome == TP] = OUTLINE
        return cause

    outcomes = evaluation.matching.truth
    truth = assign_causes(outcomes.outcome, pairs.truth, MISSED)
    truth[(outcomes.outcome == TP) & (outcomes.iou == 0)] = MISSED  # stuff under PQ† has no FN
    return truth, assign_causes(evaluation.matching.pred.outcome, pairs.pred, SPURIOUS)


def _compute_row_weights(counts: ClassCounts) -> np.ndarray:
    """Each row's weight in the All score, a mean over an image's rows and then over images."""
    rows_per_image = np.bincount(counts.image)
    strata = np.zeros(len(rows_per_image), int) if counts.strata is None else counts.strata
    images_per_stratum = np.bincount(strata[np.flatnonzero(rows_per_image)])
    denominator = images_per_stratum[strata[counts.image]] * np.count_nonzero(images_per_stratum)
    return 1 / (rows_per_image[counts.image] * denominator)


@dataclass(frozen=True)
class LossTable:
    by_group: np.ndarray
    """Over (group, cause)."""
    by_class: np.ndarray
    """Over (category, cause)."""
    main_cause: np.ndarray
    """For each category, an index into `causes`, or NO_CAUSE."""
    errors: np.ndarray
    """The number of segments with a nonzero loss, over (category, cause), for CAUSES only."""
    causes: tuple[str, ...]


@dataclass(frozen=True)
class Losses:
    """1 − PQ = (Σ over matches of (1 − IoU) + FP/2 + FN/2) / (TP + FP/2 + FN/2), term by term."""

    evaluation: Evaluation

    @cached_property
    def causes(self) -> tuple[np.ndarray, np.ndarray]:
        return find_causes(self.evaluation)

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """For each scored segment: its cause, and how much of its class's PQ it loses."""
        scored, row = self.evaluation.scored, self.evaluation.counts.row_of_segment
        weight = np.where(scored.outcome == TP, 1.0, 0.5)
        loss = weight - scored.iou
        if scored.weight is not None:
            weight, loss = weight * scored.weight, loss * scored.weight
        return scored.select_values(*self.causes), loss / np.bincount(row, weight)[row]

    def _sum_losses(
        self, bins: np.ndarray, bin_count: int, scale: np.ndarray | float = 1
    ) -> np.ndarray:
        cause, loss = self._terms
        totals = np.bincount(bins * len(CAUSES) + cause, loss * scale, bin_count * len(CAUSES))
        return totals.reshape(bin_count, len(CAUSES)).astype(float, copy=False)

    @cached_property
    def table(self) -> LossTable:
        counts = self.evaluation.counts
        by_cause = self._sum_losses(counts.row_of_segment, len(counts.category)).T
        causes: tuple[str, ...] = CAUSES
        if counts.all_classes:
            by_cause, causes = np.vstack([by_cause, counts.is_empty]), (*CAUSES, ABSENT)
        by_group, by_class = (
            counts.average_by_group(by_cause).T,
            counts.average_by_class(by_cause).T,
        )
        cause, loss = self._terms
        bins = (self.evaluation.scored.category * len(CAUSES) + cause)[loss > 0]
        errors = np.bincount(bins, minlength=len(by_class) * len(CAUSES)).reshape(-1, len(CAUSES))
        return LossTable(by_group, by_class, find_main_causes(by_class), errors, causes)

    def _compute_segment_weights(self) -> np.ndarray:
        return _compute_row_weights(self.evaluation.counts)[self.evaluation.counts.row_of_segment]

    def compute_image_losses(self) -> np.ndarray:
        """The loss over (image, cause). It sums to 1 − PQ, minus the ABSENT loss."""
        evaluation = self.evaluation
        return self._sum_losses(
            evaluation.scored.image.astype(np.int64),
            len(evaluation.tables),
            self._compute_segment_weights(),
        )

    def compute_segment_losses(self) -> np.ndarray:
        """The loss of each truth and then each predicted segment. A match's is on its truth."""
        scored, tables = self.evaluation.scored, self.evaluation.tables
        costs = np.zeros(len(tables.truth) + len(tables.pred))
        rows = scored.segment + len(tables.truth) * (scored.outcome == FP)
        costs[rows] = self._terms[1] * self._compute_segment_weights()
        return costs


def find_main_causes(losses: np.ndarray) -> np.ndarray:
    """The cause with the largest loss in each row, or NO_CAUSE if the row sums to 0."""
    return np.where(losses.sum(axis=1) > 0, losses.argmax(axis=1), NO_CAUSE)


def compute_what_if_pq(losses: Losses) -> np.ndarray:
    """The PQ with each cause fixed, over (group, cause)."""
    evaluation = losses.evaluation
    groups, causes = _group_segments(losses)
    columns = []
    for cause in range(len(CAUSES)):
        if cause == WRONG_CLASS:
            scored = _fix_wrong_classes(evaluation)
        else:
            scored = _fix_cause(evaluation, groups, cause, causes == cause)
        counts = evaluation.count_classes(scored, by_image=evaluation.rules.by_image)
        columns.append(counts.average_by_group(counts.ratios["pq"]))
    return np.stack(columns, axis=1)


def _group_segments(losses: Losses) -> tuple[ScoredSegments, np.ndarray]:
    """One weighted row for all the segments that are edited alike, and each row's cause.

    Recounting those few rows for each cause is much faster than recounting every segment.
    """
    scored, rows = losses.evaluation.scored, losses.evaluation.counts.row_of_segment
    causes = scored.select_values(*losses.causes)
    groups, first_indices = factorize_pairs(rows * len(CAUSES) + causes, scored.outcome)
    segment_weights = np.ones(len(scored)) if scored.weight is None else scored.weight
    weight = np.bincount(groups, segment_weights)
    iou = np.bincount(groups, segment_weights * scored.iou) / np.where(weight > 0, weight, 1)
    return replace(scored.take(first_indices), iou=iou, weight=weight), causes[first_indices]


def _fix_cause(
    evaluation: Evaluation, scored: ScoredSegments, cause: int, has_cause: np.ndarray
) -> ScoredSegments:
    """Fix the rows with `cause`. An FN has no IoU, so it gets the SQ of its class."""
    class_sq = np.where(
        evaluation.by_class["tp"] > 0, evaluation.by_class["sq"], evaluation.by_group["sq"][0]
    )
    is_fp = scored.outcome == FP
    iou = 1.0 if cause == OUTLINE else class_sq[scored.category]
    return _edit_outcomes(scored, has_cause & ~is_fp, iou, has_cause & is_fp)


def _fix_wrong_classes(evaluation: Evaluation) -> ScoredSegments:
    """Give each unmatched prediction the class of the unmatched truth that it would then match."""
    pairs, scored = evaluation.candidates, evaluation.scored
    truth, pred = evaluation.matching.truth, evaluation.matching.pred
    rows = find_wrong_class_pairs(evaluation)
    rows = rows[(truth.partner[pairs.truth[rows]] < 0) & (pred.partner[pairs.pred[rows]] < 0)]
    rows = choose_greedy_matches(evaluation.tables, pairs, rows, pairs.iou[rows])
    side_ious = np.full(len(truth.iou), np.nan), np.full(len(pred.iou), np.nan)
    side_ious[0][pairs.truth[rows]] = side_ious[1][pairs.pred[rows]] = pairs.iou[rows]
    iou = scored.select_values(*side_ious)
    is_paired = ~np.isnan(iou)
    return _edit_outcomes(
        scored, is_paired & (scored.outcome == FN), iou, is_paired & (scored.outcome == FP)
    )


def _edit_outcomes(
    scored: ScoredSegments, is_matched: np.ndarray, iou: np.ndarray | float, is_removed: np.ndarray
) -> ScoredSegments:
    outcome = np.where(is_matched, np.int8(TP), scored.outcome)
    edited = replace(scored, outcome=outcome, iou=np.where(is_matched, iou, scored.iou))
    return edited.take(~is_removed) if is_removed.any() else edited
