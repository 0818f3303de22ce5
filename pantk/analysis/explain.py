"""The causes of lost score as labeled xarray and pandas objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pantk.core.findings import SIDES
from pantk.core.keys import take_with_default
from pantk.errors import InputError, is_integer
from pantk.measure.registry import compute_segment_columns
from pantk.metrics.candidates import compute_best_ious
from pantk.metrics.evaluation import Evaluation
from pantk.metrics.match_scores import compute_match_scores, get_distance_settings
from pantk.metrics.matching import FN, FP, OUTCOMES, TP
from pantk.metrics.terms import GROUPS

from . import datasets
from .causes import CAUSES, Losses, compute_what_if_pq, find_main_causes
from .outcomes import OutcomeColumns
from .selection import find_category, select_subset


def to_cause_names(codes: np.ndarray) -> Any:
    return pd.Categorical.from_codes(codes, pd.Index(CAUSES))


def _build_loss_array(losses: Losses, values: np.ndarray, dim: str, coords: dict) -> xr.DataArray:
    causes = list(losses.table.causes[: values.shape[1]])  # what_if has no ABSENT
    coords = {**coords, "cause": causes}
    return xr.DataArray(
        values.copy(), coords, (dim, "cause"), "loss", datasets.get_rule_attrs(losses.evaluation)
    )


def build_group_losses(losses: Losses) -> xr.DataArray:
    return _build_loss_array(losses, losses.table.by_group, "group", {"group": list(GROUPS)})


def build_class_losses(losses: Losses) -> xr.DataArray:
    table = _build_loss_array(
        losses, losses.table.by_class, "category", datasets.build_category_coords(losses.evaluation)
    )
    return datasets.with_class_coords(table, losses.evaluation)


def build_class_summary(losses: Losses, keys: Sequence[str] = ()) -> xr.Dataset:
    # One variable per cause: a second dimension would repeat every row of to_dataframe().
    columns = zip(losses.table.causes, losses.table.by_class.T.copy(), strict=True)
    table = datasets.build_class_dataset(losses.evaluation, keys).assign(
        {f"loss_{cause}": ("category", values) for cause, values in columns}
    )
    return datasets.with_class_coords(table, losses.evaluation)


def build_what_if_array(losses: Losses) -> xr.DataArray:
    return _build_loss_array(
        losses, compute_what_if_pq(losses), "group", {"group": list(GROUPS)}
    ).rename("pq")


def get_class_names(evaluation: Evaluation, category: np.ndarray) -> Any:
    names, codes = np.unique(evaluation.categories.names.astype(str), return_inverse=True)
    return pd.Categorical.from_codes(
        take_with_default(codes, evaluation.categories.find_indices(category), -1), pd.Index(names)
    )


def build_segments_table(losses: Losses) -> pd.DataFrame:
    evaluation, outcomes = losses.evaluation, OutcomeColumns.from_losses(losses)
    is_unmatched = (outcomes.outcome == FN) | (outcomes.outcome == FP)
    columns = {
        "image": evaluation.image_ids[outcomes.image],
        "side": pd.Categorical.from_codes(outcomes.is_pred.astype(np.int8), pd.Index(SIDES)),
        "id": outcomes.id,
        "category": outcomes.category,
        "name": get_class_names(evaluation, outcomes.category),
        "area": outcomes.area,
        "outcome": pd.Categorical.from_codes(outcomes.outcome, pd.Index(OUTCOMES)),
        "partner": datasets.take_nullable_ids(outcomes.id, outcomes.partner),
        "iou": np.where(outcomes.iou > 0, outcomes.iou, np.nan),
        "best_iou": np.concatenate(compute_best_ious(evaluation.candidates, evaluation.tables)),
        "cause": to_cause_names(outcomes.cause),
        "cost": losses.compute_segment_losses(),
        "nearest": datasets.take_nullable_ids(outcomes.id, outcomes.nearest),
        "nearest_category": datasets.take_nullable_ids(outcomes.category, outcomes.nearest),
        "nearest_iou": np.where(is_unmatched, outcomes.nearest_iou, np.nan),
        "score": outcomes.score,
    }
    matched_rows, scores = compute_match_scores(evaluation)
    for name, values in scores.items():
        columns[name] = column = np.full(len(outcomes), np.nan)
        column[matched_rows] = column[outcomes.partner[matched_rows]] = values
    for name, values in compute_segment_columns(evaluation.tables).items():
        is_index = name.endswith(("_min", "_max"))  # integers, to be usable as slice bounds
        columns[name] = _to_nullable_integers(values) if is_index else values
    table = pd.DataFrame(columns)
    if len(evaluation.categories) < len(evaluation.tables.categories):
        table = table[outcomes.selected].reset_index(drop=True)
    table.attrs = datasets.get_rule_attrs(evaluation) | get_distance_settings(evaluation)
    return table


def _to_nullable_integers(values: np.ndarray) -> Any:
    return pd.arrays.IntegerArray(np.nan_to_num(values).astype(np.int64), np.isnan(values))


def find_worst_images(losses: Losses, n: int | None, category: Any = None) -> pd.DataFrame:
    if n is not None and not (is_integer(n) and n >= 0):
        raise InputError(
            f"n must be an integer >= 0, or None for all images, got {n!r}. For one class, pass "
            "category=."
        )
    if category is not None:
        losses = Losses(select_subset(losses.evaluation, category=category))
    evaluation, by_cause = losses.evaluation, losses.compute_image_losses()
    scores, cost = (
        evaluation.image_counts.compute_image_scores(len(evaluation.tables)),
        by_cause.sum(axis=1),
    )
    scored_images = np.flatnonzero(~np.isnan(scores["pq"]))
    image_indices = scored_images[np.argsort(-cost[scored_images], kind="stable")][:n]
    table = pd.DataFrame(
        {
            "cost": cost[image_indices],
            **{name: scores[name][image_indices] for name in ("pq", "sq", "rq", "tp", "fp", "fn")},
            "main_cause": to_cause_names(find_main_causes(by_cause[image_indices])),
        },
        pd.Index(evaluation.tables.image_ids[image_indices], name="image"),
    )
    table.attrs = datasets.get_rule_attrs(evaluation)
    return table


def build_truth_iou_table(evaluation: Evaluation, category: int | str | None) -> pd.DataFrame:
    """Each TP's IoU and each FN's highest IoU. `attrs["subject"]` describes the selection."""
    truth, outcomes = evaluation.tables.truth, evaluation.matching.truth
    is_selected, label = evaluation.category_indices[0] >= 0, "truth segments"
    if category is not None:
        category_id, label = find_category(evaluation, category)
        is_selected = truth.category == category_id
    is_matched = outcomes.outcome == TP
    iou = np.where(
        is_matched, outcomes.iou, compute_best_ious(evaluation.candidates, evaluation.tables)[0]
    )
    columns = {
        "iou": iou,
        "matched": is_matched,
        "isthing": evaluation.categories.get_kinds(truth.category),
    }
    table = pd.DataFrame(columns)[is_selected & (is_matched | (outcomes.outcome == FN))]
    table.attrs["subject"] = label
    return table
