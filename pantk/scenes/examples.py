"""Ranking of errors and changes, for galleries and reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pantk.analysis.causes import Losses
from pantk.analysis.changes import find_changes
from pantk.analysis.models import ComparedModels
from pantk.analysis.outcomes import compute_track_ids, find_nearest_segments
from pantk.core.keys import compute_offsets, factorize_pairs
from pantk.core.sequences import factorize_sequences
from pantk.metrics.evaluation import Evaluation

from .inspector import SegmentReference

type Query = Mapping[str, int | Sequence[int] | np.ndarray]
"""Maps field names to the value or values that an example must have."""


@dataclass(frozen=True)
class Examples:
    """Segments sorted by descending cost, then by descending area."""

    image: np.ndarray
    is_pred: np.ndarray
    id: np.ndarray
    area: np.ndarray
    cost: np.ndarray
    case: np.ndarray
    """An id shared by the segments of one error, such as the FN and FP of a near miss.

    All frames of a track also share it.
    """
    fields: dict[str, np.ndarray]
    """Columns that a query can filter on. `category` indexes the scored categories."""

    @classmethod
    def from_errors(cls, losses: Losses, **extra_fields: np.ndarray) -> Self:
        """Rank the errors. `extra_fields` have a value per truth and then predicted segment."""
        evaluation, cost = losses.evaluation, losses.compute_segment_losses()
        truth, pred = evaluation.tables.truth, evaluation.tables.pred
        indices, area = np.flatnonzero(cost > 0), np.append(truth.area, pred.area)
        indices = indices[np.lexsort((-area[indices], -cost[indices]))]
        nearest, (truth_causes, pred_causes) = (
            find_nearest_segments(evaluation, 1)[0],
            losses.causes,
        )
        case = np.arange(len(cost))
        paired_preds = np.flatnonzero(nearest >= 0)
        paired_preds = paired_preds[
            truth_causes[nearest[paired_preds]] == pred_causes[paired_preds]
        ]
        case[len(truth) + paired_preds] = nearest[paired_preds]
        track, case = _merge_cases_by_track(evaluation, case)
        columns = {
            "category": np.append(*evaluation.category_indices),
            "cause": np.append(*losses.causes),
        }
        columns["track"] = track
        fields = {name: column[indices] for name, column in (columns | extra_fields).items()}
        image = np.append(truth.image, pred.image)[indices]
        id = np.append(truth.id, pred.id)[indices]
        return cls(
            image, indices >= len(truth), id, area[indices], cost[indices], case[indices], fields
        )

    @classmethod
    def from_changes(cls, models: ComparedModels) -> Self:
        """Rank the changes. As in PQ, a class with fewer truth segments has a higher weight."""
        changes, evaluation = find_changes(models), models.first_evaluation
        truth = evaluation.tables.truth.take(changes.row)
        category = evaluation.category_indices[0][changes.row]
        cost = 1 / (evaluation.by_class["tp"] + evaluation.by_class["fn"])[category]
        order = np.lexsort((-truth.area, -cost))
        fields = {name: getattr(changes, name)[order] for name in ("model", "change", "cause")}
        track, case = _merge_cases_by_track(evaluation, changes.row[order])
        fields |= {"category": category[order], "track": track[changes.row[order]]}
        truth, is_pred = truth.take(order), np.zeros(len(order), bool)
        return cls(truth.image, is_pred, truth.id, truth.area, cost[order], case, fields)

    def get_segment(self, index: int) -> SegmentReference:
        return SegmentReference(bool(self.is_pred[index]), int(self.id[index]))

    def find_matches(self, query: Query, image_mask: np.ndarray) -> np.ndarray:
        """Return the first example index of each case that matches `query` and `image_mask`."""
        is_match = image_mask[self.image]
        for field, values in query.items():
            is_match &= np.isin(self.fields[field], values)
        indices = np.flatnonzero(is_match)
        return indices[factorize_pairs(self.case[indices], self.case[indices])[1]]

    def compute_groups(self, *fields: str) -> np.ndarray:
        """Return a group id for each example from its `fields`, numbered by descending cost."""
        group_ids = np.zeros(len(self.id), np.int64)
        for field in fields:
            group_ids = factorize_pairs(group_ids, self.fields[field])[0]
        return group_ids


def _merge_cases_by_track(
    evaluation: Evaluation, case: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's track number, and `case` merged by sequence, side and segment id."""
    track, truth, pred = (
        compute_track_ids(evaluation),
        evaluation.tables.truth,
        evaluation.tables.pred,
    )
    if (track >= 0).any():
        sequence = factorize_sequences(evaluation.tables.coords)[1]
        side_keys = np.append(2 * sequence[truth.image], 2 * sequence[pred.image] + 1)
        case = factorize_pairs(side_keys, np.append(truth.id, pred.id))[0][case]
    return track, case


def compute_group_ranks(groups: np.ndarray) -> np.ndarray:
    """Return, for each element, the number of earlier elements in its group."""
    order, group_ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    group_ranks[order] = (
        np.arange(len(groups)) - compute_offsets(np.bincount(groups))[groups[order]]
    )
    return group_ranks


def choose_representatives(
    groups: np.ndarray, image_indices: np.ndarray, is_image_used: np.ndarray
) -> np.ndarray:
    """Return the index of one element of each group, minimizing the image count greedily.

    The first element in an image marked in `is_image_used` is preferred. Small groups are processed
    first, since they have fewer candidates. `is_image_used` is updated in place.
    """
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts, selected = compute_offsets(sizes), []
    for group in np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]:
        indices = order[starts[group] : starts[group + 1]]
        selected.append(indices[is_image_used[image_indices[indices]].argmax()])
        is_image_used[image_indices[selected[-1]]] = True
    return np.sort(np.array(selected, np.int64))
