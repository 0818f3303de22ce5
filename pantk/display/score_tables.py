"""Tables of any scores: by group, by class and by model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pantk.metrics.counts import COUNT_KEYS, PQ_KEYS, QUALITY_KEYS
from pantk.metrics.metric import Score
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import GROUPS

from .colors import CHANGE_COLORS
from .table import MISSING, Cell, Column, TableView
from .text import has_one_class, list_distinct_groups, shorten_names

if TYPE_CHECKING:
    import xarray as xr

NAME_COLUMN = Column("", "name", separator="", width=9)


def format_title(score: Score) -> str:
    """Return "PQ" or "HD95 (mm) ↓". The defaults, percent and higher is better, are unmarked."""
    unit = f" ({score.unit})" if score.scale == 1 and score.unit else ""
    return score.title + unit + (" ↓" if score.direction == "lower" else "")


def format_plot_title(subject: str, score: Score, rules: object) -> str:
    """Append `rules`, such as "PQ at IoU > 0.5", only for a score that they define."""
    return f"{subject}: {rules}" if score.follows_variant else subject


def format_axis_label(score: Score) -> str:
    unit = "%" if score.scale == 100 else score.unit
    label = f"{score.title} ({unit})" if unit else score.title
    return f"{label}, lower is better" if score.direction == "lower" else label


def compute_value_limits(score: Score, values: np.ndarray) -> tuple[float, float]:
    """Return axis limits for scaled `values`: 0 to 100 for a fraction, else 0 and the extremes."""
    if list(score.value_range) == [0, 1]:
        return 0, 100
    low, high = float(np.nanmin(values, initial=0)), float(np.nanmax(values, initial=0))
    return 1.05 * low, 1.05 * high if high > low else 1


def choose_decimals(score: Score, values: np.ndarray | float, digits: int = 1) -> int:
    """Return `digits` for percentages, else `digits + 1`, or more if all `values` are below 0.1."""
    if score.scale == 100:
        return digits
    largest = float(np.nanmax(np.abs(values), initial=0))
    return digits + (max(1, -math.floor(math.log10(largest))) if largest > 0 else 1)


def format_value(
    score: Score, value: float, decimals: int | None = None, *, signed: bool = False
) -> str:
    if np.isnan(value):
        return MISSING
    decimals = choose_decimals(score, value) if decimals is None else decimals
    sign = "+" if signed or score.direction == "zero" else ""
    return f"{score.scale * value:{sign}z.{decimals}f}"


def create_score_cell(
    score: Score, value: float, std: float = np.nan, decimals: int | None = None
) -> Cell:
    decimals = choose_decimals(score, value) if decimals is None else decimals
    spread = "" if np.isnan(std) or np.isnan(value) else f"{score.scale * std:.{decimals}f}"
    return Cell(format_value(score, value, decimals), is_number=True, spread=spread)


def create_cells(
    scores: ScoreTable, columns: Mapping[str, np.ndarray], keys: Sequence[str], row: int
) -> list[Cell]:
    """One row of `scores.by_group` or `scores.by_class`. `keys` may include counts."""
    cells = []
    for key in keys:
        if key not in scores.definitions:
            cells.append(Cell(f"{columns[key][row]:,}", is_number=True))
            continue
        score, values = scores.definitions[key], columns[key]
        std = columns[f"{key}_std"][row] if f"{key}_std" in columns else np.nan
        cells.append(create_score_cell(score, values[row], std, choose_decimals(score, values)))
    return cells


def create_score_columns(scores: ScoreTable, keys: Sequence[str]) -> list[Column]:
    """Create a column for each key. In plain text, "|" precedes the first."""
    titles = (
        key.upper() if key in COUNT_KEYS else format_title(scores.definitions[key]) for key in keys
    )
    first, *others = map(Column, titles)
    return [replace(first, separator=" | "), *others]


def build_group_table(scores: ScoreTable, keys: Sequence[str]) -> TableView:
    table = TableView([NAME_COLUMN, *create_score_columns(scores, keys)])
    has_groups = any(scores.definitions[key].has_groups for key in keys)
    for group in list_distinct_groups(scores) if has_groups else GROUPS[:1]:
        table.add_row(
            group.capitalize(), *create_cells(scores, scores.by_group, keys, GROUPS.index(group))
        )
    return table


def build_class_table(scores: ScoreTable, keys: Sequence[str]) -> TableView:
    """Tabulate the classes that have a value for any of `keys`, which must all be per-class."""
    table = TableView([NAME_COLUMN, *create_score_columns(scores, keys)])
    is_scored = ~np.isnan([scores.by_class[key] for key in keys]).all(axis=0)
    names = scores.categories.get_unique_names()
    for row in np.flatnonzero(is_scored).tolist():
        table.add_row(names[row], *create_cells(scores, scores.by_class, keys, row))
    return table


def build_row_table(
    index_title: str, names: Sequence[str], columns: Mapping[str, tuple[Score, np.ndarray]]
) -> TableView:
    """A row for each of `names`. `columns` maps each title to its score and its values."""
    first, *others = (Column(title, separator=" ", width=6) for title in columns)
    table = TableView(
        [replace(NAME_COLUMN, title=index_title), replace(first, separator=" | "), *others]
    )
    for row, name in enumerate(names):
        table.add_row(name, *(create_score_cell(score, v[row]) for score, v in columns.values()))
    return table


def classify_changes(score: Score, bounds: np.ndarray, is_small: np.ndarray | bool) -> np.ndarray:
    """Return 1 for better, -1 for worse, and 0 if the interval contains 0 or `is_small` is set.

    A change in a signed score is 0 too, since its direction depends on the baseline value.
    """
    signs = (bounds[..., 0] > 0) * 1 - (bounds[..., 2] < 0)
    return np.where(is_small, 0, signs * {"higher": 1, "lower": -1, "zero": 0}[score.direction])


def compute_axis_limits(bounds: np.ndarray) -> tuple[float, float]:
    """Return axis limits that contain 0 and `bounds`, with a margin for a marker at each end."""
    low, high = np.nanmin(bounds, initial=0), np.nanmax(bounds, initial=0)
    margin = max(0.06 * (high - low), 0.001)
    return low - margin, high + margin


def format_interval(score: Score, bounds: np.ndarray, decimals: int) -> str:
    low, high = (format_value(score, bound, decimals, signed=True) for bound in bounds[::2])
    return "" if np.isnan(bounds[0]) else f"[{low}, {high}]"


def create_change_cells(
    score: Score, bounds: np.ndarray, limits: tuple[float, float], is_small: bool = False
) -> list[Cell]:
    """Return three cells: the difference, its interval, and a plot of both with a line at 0."""
    estimate, decimals = bounds[1], choose_decimals(score, np.array(limits))
    if np.isnan(estimate):
        return [Cell(MISSING, is_number=True), Cell(), Cell()]
    change = int(classify_changes(score, bounds, is_small))
    color, positions = CHANGE_COLORS[change], [0, *np.where(np.isnan(bounds), estimate, bounds)]
    zero, start, middle, end = np.interp(positions, limits, (0, 100))
    layers = [
        f"radial-gradient(circle at {middle:.1f}%,{color} 4px,#0000 5px)",
        f"linear-gradient(90deg,#0000 {start:.1f}%,{color} 0 {end:.1f}%,#0000 0) 0/100% 3px",
        f"linear-gradient(#888,#888) {zero:.1f}%/1px",
    ]
    return [
        Cell(format_value(score, estimate, decimals, signed=True), True, "bold" if change else ""),
        Cell(format_interval(score, bounds, decimals), is_number=True),
        Cell(bar=f"background:{','.join(layers)};background-repeat:no-repeat"),
    ]


def create_change_columns(title: str, differences: xr.Dataset) -> list[Column]:
    interval = f"{100 * differences.attrs['level']:g}% interval"
    return [
        Column(title, separator=" | ", width=6),
        Column(interval, separator=" "),
        Column("", "bar", width=0),
    ]


def build_model_table(
    models: Mapping[str, ScoreTable],
    keys: Sequence[str],
    differences: xr.Dataset,
    *,
    is_text: bool = False,
) -> TableView:
    """A row for each model, with its difference from the first in the first score.

    Empty `keys` selects the default PQ columns. `is_text` selects the short plain-text titles.
    """
    first = next(iter(models.values()))
    layout = [(key, 0) for key in keys or (PQ_KEYS if has_one_class(first) else QUALITY_KEYS)]
    if not keys and not has_one_class(first):
        layout += [("pq", 1), ("pq", 2)]
    columns: list[Column] = []
    cells = []
    for key, group in layout:
        score = first.definitions[key]
        title = format_title(score) + ("", " things", " stuff")[group]
        if is_text and key in QUALITY_KEYS:
            title = key.upper() + ("", "_th", "_st")[group]
        columns.append(Column(title, "heading", separator="  " if columns else " | "))
        values = np.array([scores.by_group[key][group] for scores in models.values()])
        stds = (s.by_group.get(f"{key}_std", [np.nan] * 3)[group] for s in models.values())
        decimals = choose_decimals(score, values)
        cells.append(
            [create_score_cell(score, *pair, decimals) for pair in zip(values, stds, strict=True)]
        )
    score = first.definitions[layout[0][0]]
    bounds = differences[score.key].values[:, 0]
    changes = [create_change_cells(score, row, compute_axis_limits(bounds)) for row in bounds]
    changes.insert(0, [Cell(), Cell("" if is_text else "baseline", emphasis="dim"), Cell()])
    change_title = f"Δ{score.key.upper() if score.key in QUALITY_KEYS else score.title}"
    change_columns = create_change_columns(change_title, differences)
    if not len(bounds):
        change_columns, changes = [], [[]]
    name_column = NAME_COLUMN if is_text else Column("Model")
    table = TableView([name_column, *columns, *change_columns])
    names = {name: Cell(name) for name in models} if is_text else abbreviate_names(models)
    for name, change, (primary, *others) in zip(
        models, changes, zip(*cells, strict=True), strict=True
    ):
        table.add_row(names[name], replace(primary, emphasis="bold"), *others, *change)
    return table


def abbreviate_names(names: Iterable[str], length: int = 28) -> dict[str, Cell]:
    """Truncate long names, keeping them unique, and put the full name in the tooltip."""
    return {
        name: Cell(name) if label == name else Cell(label, tooltip=name)
        for name, label in shorten_names(names, length).items()
    }
