"""The truth segments that a model matched and the baseline did not, or the reverse."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pantk.core.keys import find_pairs, take_with_default
from pantk.errors import emit_data_warning, format_count
from pantk.metrics.candidates import compute_best_ious
from pantk.metrics.evaluation import Evaluation

from . import datasets
from .causes import NO_CAUSE, OUTLINE
from .explain import get_class_names, to_cause_names
from .models import ComparedModels

CHANGES = ("gained", "lost")


class ChangedSegments(NamedTuple):
    """One row for each model and truth segment whose outcome differs from the baseline's."""

    model: np.ndarray
    """An index into all the models."""
    row: np.ndarray
    """A row of the baseline's truth."""
    change: np.ndarray
    """An index into CHANGES."""
    cause: np.ndarray
    """The error cause in the model that lacks the match."""
    model_row: np.ndarray
    """The same segment's row in the model's truth table."""


def _compute_truth_ious(evaluation: Evaluation) -> np.ndarray:
    """Each truth segment's IoU: that of its match, or else the best within its class."""
    iou = evaluation.matching.truth.iou
    return np.where(iou > 0, iou, compute_best_ious(evaluation.candidates, evaluation.tables)[0])


def _iter_model_changes(models: ComparedModels) -> Iterator[ChangedSegments]:
    (baseline_name, baseline), *others = models.losses.items()
    baseline_truth, baseline_causes = baseline.evaluation.tables.truth, baseline.causes[0]
    is_scored = (baseline_causes != NO_CAUSE) & (baseline.evaluation.category_indices[0] >= 0)
    for model_index, (name, losses) in enumerate(others, 1):
        model_truth = losses.evaluation.tables.truth
        model_rows = find_pairs(
            model_truth.image, model_truth.id, baseline_truth.image, baseline_truth.id
        )
        is_same = take_with_default(model_truth.area, model_rows, -1) == baseline_truth.area
        is_same &= take_with_default(model_truth.category, model_rows, 0) == baseline_truth.category
        model_causes = take_with_default(losses.causes[0], model_rows, NO_CAUSE)
        is_same &= model_causes != NO_CAUSE
        if mismatch_count := int((is_scored & ~is_same).sum()):
            emit_data_warning(
                f"Left out {format_count(mismatch_count, 'truth segment')} of {baseline_name!r} "
                "that "
                f"the truth of {name!r} has under another id, class or area. Score both against "
                "one truth."
            )
        changed_rows = np.flatnonzero(
            is_scored & is_same & ((baseline_causes == OUTLINE) != (model_causes == OUTLINE))
        )
        is_lost = baseline_causes[changed_rows] == OUTLINE
        cause = np.where(is_lost, model_causes[changed_rows], baseline_causes[changed_rows])
        yield ChangedSegments(
            np.full(len(changed_rows), model_index),
            changed_rows,
            is_lost.astype(np.int8),
            cause,
            model_rows[changed_rows],
        )


def find_changes(models: ComparedModels) -> ChangedSegments:
    return ChangedSegments(*map(np.concatenate, zip(*_iter_model_changes(models), strict=True)))


def build_changes_table(models: ComparedModels) -> pd.DataFrame:
    change_table, evaluation = find_changes(models), models.first_evaluation
    truth = evaluation.tables.truth.take(change_table.row)
    others = list(enumerate(models.evaluations.values()))[1:]
    ious = [
        _compute_truth_ious(other)[change_table.model_row[change_table.model == model_index]]
        for model_index, other in others
    ]
    table = pd.DataFrame(
        {
            "model": pd.Categorical.from_codes(
                change_table.model - 1, pd.Index([*models.keys.values()][1:])
            ),
            "image": evaluation.image_ids[truth.image],
            "id": truth.id,
            "category": truth.category,
            "name": get_class_names(evaluation, truth.category),
            "area": truth.area,
            "change": pd.Categorical.from_codes(change_table.change, pd.Index(CHANGES)),
            "cause": to_cause_names(change_table.cause),
            "baseline_iou": _compute_truth_ious(evaluation)[change_table.row],
            "iou": np.concatenate(ious),
        }
    )
    table.attrs = datasets.get_rule_attrs(evaluation)
    return table
