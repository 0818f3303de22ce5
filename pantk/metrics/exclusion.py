"""Segments that the rules exclude.

`min_score` removes predictions before matching, as if their pixels were void. The other exclusions
follow matching, so they create no FP or FN.
"""

from dataclasses import replace

import numpy as np

from pantk.core.categories import STUFF
from pantk.core.keys import find_pairs, take_with_default
from pantk.core.runs import VOID
from pantk.core.segments import is_below
from pantk.core.tables import MeasurementColumns, OverlapTable, OverlapTables
from pantk.errors import InputError, format_count
from pantk.measure.boxes import ON_BORDER, Boxes
from pantk.measure.registry import get_reducer

from .matching import FN, FP, IGNORED, TP, Matching, SideOutcomes


def find_excluded_segments(
    tables: OverlapTables, min_area: int | None, exclude_border: bool, exclude_isolated: bool
) -> np.ndarray:
    """A mask over the truth segments and then the predicted ones. Stuff is never excluded."""
    area = np.concatenate([tables.truth.area, tables.pred.area])
    category = np.concatenate([tables.truth.category, tables.pred.category])
    is_excluded = area < (min_area or 0)
    if exclude_border:
        is_excluded |= _find_border_segments(tables)
    if exclude_isolated:
        is_excluded[len(tables.truth) :] |= find_isolated_predictions(tables)
    return is_excluded & (tables.categories.get_kinds(category) != STUFF)


def find_isolated_predictions(tables: OverlapTables) -> np.ndarray:
    """Flag the predicted segments that overlap no object of the truth. Stuff is no object."""
    truth, pairs = tables.truth, tables.pairs
    is_object = tables.categories.get_kinds(truth.category) != STUFF
    rows = pairs.pred[take_with_default(is_object, pairs.truth, False) & (pairs.pred >= 0)]
    return np.bincount(rows, minlength=len(tables.pred)) == 0


def exclude_segments(matching: Matching, is_excluded: np.ndarray) -> Matching:
    """Mark the excluded segments as IGNORED. A match is excluded only if its truth segment is."""
    truth, pred = matching.truth, matching.pred
    truth_mask, pred_mask = np.split(is_excluded, [len(truth.outcome)])
    return Matching(
        _mark_ignored(truth, truth_mask & ((truth.outcome == TP) | (truth.outcome == FN))),
        _mark_ignored(
            pred,
            take_with_default(truth_mask, pred.partner, False) | (pred_mask & (pred.outcome == FP)),
        ),
    )


def exclude_absent_classes(tables: OverlapTables, matching: Matching) -> Matching:
    """Ignore the predictions of a class that their image's truth does not have."""
    outcome, pred = matching.truth.outcome, tables.pred
    truth = tables.truth.take((outcome == TP) | (outcome == FN))
    is_absent = find_pairs(truth.image, truth.category, pred.image, pred.category) < 0
    return replace(matching, pred=_mark_ignored(matching.pred, is_absent))


def _mark_ignored(outcomes: SideOutcomes, mask: np.ndarray) -> SideOutcomes:
    return replace(
        outcomes,
        outcome=np.where(mask, np.int8(IGNORED), outcomes.outcome),
        partner=np.where(mask, -1, outcomes.partner),
        iou=np.where(mask, 0.0, outcomes.iou),
    )


def _find_border_segments(tables: OverlapTables) -> np.ndarray:
    measured = tables.measurements.get(Boxes.name)
    if measured is None or ON_BORDER not in measured.columns:
        raise InputError(
            "exclude_border requires bounding boxes, but this result has no pixels to measure. "
            'Score with measure=["boxes"], or first call measure("boxes", truth=..., pred=...).'
        )
    return Boxes().compute_segment_columns(tables)[ON_BORDER]


def require_scores(tables: OverlapTables) -> None:
    """Raise InputError if `score` is missing, or removing a segment would change another."""
    rule = tables.metadata["pred"]["merge_rule"] or {}
    contested_pixels = int(tables.get_image_column("pred_contested_pixels").sum())
    if "min_score" in rule or contested_pixels:
        cause = (
            "The prediction is a merge"
            if "min_score" in rule
            else f"The predicted masks overlap in {format_count(contested_pixels, 'pixel')}"
        )
        raise InputError(
            f"{cause}, so min_score would reassign a dropped segment's pixels to others. Use "
            "pantk.merge(..., min_score=), and evaluate its output."
        )
    if len(tables.pred) and np.isnan(tables.pred.score).all():
        raise InputError(
            'min_score requires confidences, but no predicted segment has one. Give each a "score" '
            "in its segments_info, its annotation or segments=."
        )


def filter_by_min_score(tables: OverlapTables, min_score: float) -> OverlapTables:
    """Remove the predictions below `min_score`. A NaN score, common for stuff, is retained."""
    is_retained = ~is_below(tables.pred.score, min_score)
    if is_retained.all():
        return tables
    pairs = tables.pairs
    new_rows = np.where(is_retained, np.cumsum(is_retained) - 1, VOID)
    pred = np.where(pairs.pred < 0, pairs.pred, take_with_default(new_rows, pairs.pred, VOID))
    # The pairs of one truth segment are adjacent. Those that are now void are combined into one.
    group = np.cumsum(np.diff(pairs.image, prepend=0) | np.diff(pairs.truth, prepend=0) != 0)
    key = group * (int(pred.max() - pred.min()) + 1) + pred
    order = np.argsort(key, kind="stable")
    starts = np.flatnonzero(np.diff(key[order], prepend=key[order[0]] - 1))
    first_indices, pixels = order[starts], np.add.reduceat(pairs.pixels[order], starts)
    measured = {
        name: MeasurementColumns(
            measurement.settings,
            {
                k: get_reducer(name, k).reduceat(v[order], starts)
                for k, v in measurement.columns.items()
            },
        )
        for name, measurement in tables.measurements.items()
    }
    pairs = OverlapTable(
        pairs.image[first_indices], pairs.truth[first_indices], pred[first_indices], pixels
    )
    return replace(tables, pred=tables.pred.take(is_retained), pairs=pairs, measurements=measured)
