"""The layout and values of tables for a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from pantk.errors import InputError, is_integer
from pantk.metrics.counts import COUNT_KEYS, PQ_KEYS, QUALITY_KEYS
from pantk.metrics.metric import Score
from pantk.metrics.registry import SCORES
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import GROUPS

from .breakdown import SIZE_KEYS
from .models import ComparedModels


@dataclass(frozen=True)
class PaperTable:
    corner: str
    """The header of the row labels. With "", the single row has no label."""
    rows: list[str]
    headings: list[str]
    """Each spans all of `columns`. Empty if the only heading would be "All" or blank."""
    columns: list[str]
    definitions: Mapping[str, Score]
    """Of the columns that are scores, and not counts."""
    is_shown: np.ndarray
    """Over (heading, column). A score without groups is shown under one heading only."""
    values: np.ndarray
    """Over (row, heading, column), as is `stds`. Fractions are not scaled."""
    stds: np.ndarray
    digits: int
    totals: int
    """The number of trailing rows that aggregate the class rows above them."""
    models: Mapping[str, ScoreTable]
    differences: xr.Dataset | None
    """The differences in the first column."""

    @property
    def has_class_rows(self) -> bool:
        return self.corner == "Class"


def build_paper_table(
    models: ComparedModels,
    columns: Sequence[str] | None,
    per_class: bool,
    by: Any,
    edges: Any,
    differences: bool,
    digits: int,
) -> PaperTable:
    """Models are the rows; or with `per_class`, classes are, and models are the headings."""
    if not (is_integer(digits) and 0 <= digits <= 6):
        raise InputError(f"digits must be an integer from 0 to 6, got {digits!r}.")
    if edges is not None and by is None:
        raise InputError("edges= requires by=, the key to bin. Pass both.")
    if per_class and (by is not None or differences):
        conflicting_option = "by=" if by is not None else "differences="
        raise InputError(
            f"per_class= and {conflicting_option} are mutually exclusive. Pass only one."
        )
    columns, names = list(columns or _choose_columns(models, per_class, by)), list(models.runs)
    scores = models.compute_scores(columns)
    definitions = {k: v for k, v in scores[names[0]].definitions.items() if k in columns}
    group_scores = {name: table.by_group for name, table in scores.items()}
    class_counts = np.max([table["n"] for table in group_scores.values()], axis=0)
    groups = [0, *np.flatnonzero((class_counts > 0) & (class_counts < class_counts[0]))]
    has_groups = [key not in definitions or definitions[key].has_groups for key in columns]
    groups = groups if any(has_groups) else groups[:1]
    labels, total_row_count = [GROUPS[group].capitalize() for group in groups], 0
    numbers = _stack_columns(group_scores, columns)[:, :, groups]
    if by is not None:
        parts, part_values = _stack_breakdown(models.compute_breakdown(by, edges, columns), columns)
        labels, numbers = ["All", *parts], np.concatenate([numbers[:, :, :1], part_values], axis=2)
    if per_class:
        class_scores = {name: table.by_class for name, table in scores.items()}
        scored_classes = np.flatnonzero(
            ~np.isnan(_stack_columns(class_scores, ["pq"])[0]).all(axis=(0, 2))
        )
        total_row_count = len(labels) if len(scored_classes) != 1 else 0
        class_names = models.first_evaluation.categories.get_unique_names()
        labels = [class_names[row] for row in scored_classes] + labels[:total_row_count]
        class_values = _stack_columns(class_scores, columns)[:, :, scored_classes]
        numbers = np.concatenate([class_values, numbers[:, :, :total_row_count]], axis=2)
    (values, stds), is_shown = numbers, np.ones((len(labels), len(columns)), bool)
    corner, rows, headings = "Model" if any(names) else "", names, labels
    if per_class:
        values, stds = values.swapaxes(0, 1), stds.swapaxes(0, 1)
        corner, rows, headings, is_shown = "Class", labels, names, np.ones(values.shape[1:], bool)
    elif by is None:
        is_shown[1:] = has_groups
    return PaperTable(
        corner, rows, [] if headings in (["All"], [""]) else headings, columns, definitions,
        is_shown, values, stds, digits, total_row_count, scores,
        _get_differences(models, columns[0]) if differences else None,
    )  # fmt: skip


def _choose_columns(models: ComparedModels, per_class: bool, by: Any) -> Sequence[str]:
    """The leading scores that such a table can show, and otherwise PQ's."""
    keys = models.column_keys
    if not models.requested_keys:
        if isinstance(by, str) and by in SIZE_KEYS:
            keys = []
        keys = [key for key in keys if SCORES[key].has_classes or not per_class]
    if per_class and len(models.runs) > 1 and not models.requested_keys:
        return keys[:1] or ["pq"]
    if keys:
        return keys
    pq_keys = PQ_KEYS if len(models.first_evaluation.categories) == 1 else QUALITY_KEYS
    return [*pq_keys, *COUNT_KEYS] if per_class else pq_keys


def _stack_columns(tables: Mapping[Any, Mapping[Any, Any]], columns: Sequence[str]) -> np.ndarray:
    """Over (mean and standard deviation, model, line, column)."""
    missing = np.full(max(len(column) for t in tables.values() for column in t.values()), np.nan)
    means, stds = (
        [[table.get(name + suffix, missing) for name in columns] for table in tables.values()]
        for suffix in ("", "_std")
    )
    return np.array([means, stds], float).swapaxes(2, 3)


def _stack_breakdown(table: xr.Dataset, columns: Sequence[str]) -> tuple[list[str], np.ndarray]:
    table = table.sel(group="all")
    parts = table.indexes[table[columns[0]].dims[-1]]
    # A label such as True or 3 is unclear without the name of the key.
    are_strings = all(isinstance(part, str) for part in parts)
    labels = [part if are_strings else f"{parts.name} = {part}" for part in parts]
    by_model = {index: table.isel(model=index).data_vars for index in range(table.sizes["model"])}
    return labels, _stack_columns(by_model, columns)


def _get_differences(models: ComparedModels, key: str) -> xr.Dataset:
    if key not in SCORES:
        raise InputError(f"differences=True needs a score as the first of columns, got {key!r}.")
    if len(models.runs) < 2:
        raise InputError("differences=True needs two or more models.")
    return models.get_differences(key)
