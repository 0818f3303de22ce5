"""The outcome of every segment, as NumPy columns for tables, images and the explorer."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from pantk.core.keys import take_with_default
from pantk.core.sequences import has_sequences
from pantk.errors import InputError
from pantk.measure.identities import compute_instance_numbers
from pantk.metrics.candidates import compute_iou
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.events import find_merged_pairs, find_split_pairs
from pantk.metrics.matching import FN, FP
from pantk.metrics.tubes import get_thing_masks, get_tracked_sequences

from .causes import NEAR_IOU, Losses


@dataclass(frozen=True)
class OutcomeColumns:
    """One row for each truth segment, and then for each predicted one, of every category."""

    image: np.ndarray
    is_pred: np.ndarray
    id: np.ndarray
    category: np.ndarray
    area: np.ndarray
    score: np.ndarray
    selected: np.ndarray
    """Whether its category is among those that are scored."""
    outcome: np.ndarray
    cause: np.ndarray
    iou: np.ndarray
    partner: np.ndarray
    """The row of its match, or -1."""
    nearest: np.ndarray
    """For an FN or FP, the row of the segment of any category that it overlaps best, or -1."""
    nearest_iou: np.ndarray

    def __len__(self) -> int:
        return len(self.id)

    @classmethod
    def from_losses(cls, losses: Losses) -> Self:
        evaluation = losses.evaluation
        segments = evaluation.tables.truth, evaluation.tables.pred
        outcomes = evaluation.matching.truth, evaluation.matching.pred

        def concat_column(column: str, sides: tuple) -> np.ndarray:
            return np.concatenate([getattr(side, column) for side in sides])

        is_pred = np.arange(len(segments[0]) + len(segments[1])) >= len(segments[0])

        def to_joined_rows(rows: np.ndarray) -> np.ndarray:
            """Rows of the other side's table as rows of this one."""
            return np.where(rows < 0, -1, rows + len(segments[0]) * ~is_pred)

        nearest, nearest_iou = map(
            np.append,
            find_nearest_segments(evaluation, 0),
            find_nearest_segments(evaluation, 1),
            strict=True,
        )
        return cls(
            **{
                name: concat_column(name, segments)
                for name in ("image", "id", "category", "area", "score")
            },
            is_pred=is_pred,
            selected=np.concatenate(evaluation.category_indices) >= 0,
            outcome=concat_column("outcome", outcomes),
            cause=np.concatenate(losses.causes),
            iou=concat_column("iou", outcomes),
            partner=to_joined_rows(concat_column("partner", outcomes)),
            nearest=to_joined_rows(nearest),
            nearest_iou=nearest_iou,
        )


@dataclass(frozen=True)
class SegmentOutcomes(OutcomeColumns):
    """Outcomes with the related segments that an image of each segment displays."""

    counterpart: np.ndarray
    """The row of its match, of an overlap above NEAR_IOU, or else of its largest overlap.

    That may be VOID or BACKGROUND.
    """
    covered: np.ndarray
    """In the last case, the fraction of the segment that this overlap covers; otherwise 0."""
    event: np.ndarray
    """For the parent and the parts of a merge or split, the parent's row; otherwise -1."""
    parts: np.ndarray
    """The number of parts of a parent, and otherwise 0."""
    track: np.ndarray

    @classmethod
    def from_losses(cls, losses: Losses) -> Self:
        base, tables = OutcomeColumns.from_losses(losses), losses.evaluation.tables
        pairs, candidates, truth_count = (
            tables.pairs,
            losses.evaluation.candidates,
            len(tables.truth),
        )
        pair_rows = pairs.truth, np.where(pairs.pred < 0, pairs.pred, pairs.pred + truth_count)
        segment_rows, other_rows = np.append(*pair_rows), np.append(*pair_rows[::-1])
        pixels = np.tile(pairs.pixels, 2)
        is_isolated = np.isin(base.outcome, (FN, FP)) & (base.nearest_iou <= NEAR_IOU)
        rows = np.flatnonzero(take_with_default(is_isolated, segment_rows, False))
        rows = rows[np.lexsort((-pixels[rows], segment_rows[rows]))]
        rows = rows[np.diff(segment_rows[rows], prepend=-1) != 0]
        counterpart, covered = np.maximum(base.partner, base.nearest), np.zeros(len(base))
        counterpart[segment_rows[rows]] = other_rows[rows]
        covered[segment_rows[rows]] = pixels[rows] / base.area[segment_rows[rows]]

        truth_rows, pred_rows = candidates.truth, candidates.pred + truth_count
        merged, split = find_merged_pairs(tables, candidates), find_split_pairs(tables, candidates)
        parent_rows, event = np.append(pred_rows[merged], truth_rows[split]), np.full(len(base), -1)
        event[np.append(truth_rows[merged], pred_rows[split])] = parent_rows
        event[parent_rows] = parent_rows
        parts = np.bincount(parent_rows, minlength=len(base))
        return cls(
            **vars(base), counterpart=counterpart, covered=covered, event=event, parts=parts,
            track=compute_track_ids(losses.evaluation),
        )  # fmt: skip

    def select_image(self, image_index: int) -> Self:
        """One image's rows, with the row references renumbered to index the result."""
        rows = np.flatnonzero(self.image == image_index)
        columns = {name: column[rows] for name, column in vars(self).items()}
        for name in ("partner", "nearest", "counterpart", "event"):
            references = columns[name]
            columns[name] = np.where(references < 0, references, rows.searchsorted(references))
        return type(self)(**columns)

    def find_related_rows(self, row: int) -> np.ndarray:
        """A segment's row, and those of any merge or split that it belongs to."""
        return np.flatnonzero(self.event == self.event[row]) if self.event[row] >= 0 else np.r_[row]


def compute_track_ids(evaluation: Evaluation) -> np.ndarray:
    """For each truth segment and then each predicted one, its id in `tracks`; negative if none."""
    tables = evaluation.tables
    if has_sequences(tables.coords):
        with suppress(InputError):  # the ids do not persist across frames
            get_tracked_sequences(evaluation)
            numbers = np.append(
                compute_instance_numbers(tables, "truth"), compute_instance_numbers(tables, "pred")
            )
            return np.where(np.append(*get_thing_masks(tables)), numbers, -1)
    return np.full(len(tables.truth) + len(tables.pred), -1)


def find_nearest_segments(evaluation: Evaluation, side: int) -> tuple[np.ndarray, np.ndarray]:
    """For each FN (side 0) or FP (side 1), the row and IoU of its best overlap on the other side.

    Any category counts, and so do crowds. Ties are broken as in matching. Other segments get the
    row -1 and the IoU 0.
    """
    truth, pred, pairs = evaluation.tables.truth, evaluation.tables.pred, evaluation.tables.pairs
    segment_rows, other_rows = (pairs.pred, pairs.truth) if side else (pairs.truth, pairs.pred)
    is_error = (
        evaluation.matching.pred.outcome == FP if side else evaluation.matching.truth.outcome == FN
    )
    rows = np.flatnonzero(take_with_default(is_error, segment_rows, False) & (other_rows >= 0))
    segment_rows, other_rows, pixels = segment_rows[rows], other_rows[rows], pairs.pixels[rows]
    iou = compute_iou(
        pixels, truth.area[pairs.truth[rows]], evaluation.candidates.non_void_area[pairs.pred[rows]]
    )
    nearest, best_iou = np.full(len(is_error), -1), np.zeros(len(is_error))
    np.maximum.at(best_iou, segment_rows, iou)
    tied = np.flatnonzero(iou == best_iou[segment_rows])
    ids = (truth if side else pred).id[other_rows[tied]]
    tied = tied[np.lexsort((ids, -pixels[tied], segment_rows[tied]))]
    first_indices = tied[np.diff(segment_rows[tied], prepend=-1) != 0]
    nearest[segment_rows[first_indices]] = other_rows[first_indices]
    return nearest, best_iou
