"""Stacked bars of the score and its losses by cause."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pantk.analysis.causes import LossTable
from pantk.display.colors import LOSS_COLORS, RETAINED_SCORE_COLOR
from pantk.display.text import (
    format_percent,
    format_run_count,
    get_shared_rules,
    list_distinct_groups,
    shorten_names,
    truncate_text,
)
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import GROUPS

from . import canvas
from .rows import RowChart, format_selection, rank_indices

DEFAULT_CLASSES = 20


def draw_losses(
    scores: ScoreTable, table: LossTable, top: int | None, bottom: int | None, ax: Axes | None
) -> Axes:
    if top is None and bottom is None:
        bottom = DEFAULT_CLASSES
    by_class, metric = scores.by_class["pq"], scores.rules.name
    order = rank_indices(by_class, top, bottom)
    groups = list_distinct_groups(scores)
    if len(order) == scores.by_group["n"][0] == 1:
        groups = []  # All would duplicate the only class
    names = canvas.get_class_labels(scores.categories)
    labels = [group.capitalize() for group in groups] + [names[index] for index in order]
    chart = RowChart(ax, labels, total_count=len(groups), pitch=15)
    title = f"Where the score went{format_selection(by_class, top, bottom)}: {scores.rules}"
    if np.isnan(scores.by_group["pq"][0]):
        return canvas.draw_no_data(chart.ax, title)

    group_indices = [GROUPS.index(group) for group in groups]
    pq = np.append(scores.by_group["pq"][group_indices], by_class[order])
    loss_values = np.vstack([table.by_group[group_indices], table.by_class[order]])
    truth_counts = [columns["tp"] + columns["fn"] for columns in (scores.by_group, scores.by_class)]
    chart.mark_without_truth(np.append(truth_counts[0][group_indices], truth_counts[1][order]))
    return _draw_stacked_bars(chart, metric, pq, table.causes, loss_values, title)


def draw_model_losses(models: Mapping[str, ScoreTable], table: xr.Dataset, ax: Axes | None) -> Axes:
    """`table` has `pq` over model, and `loss` over (model, cause)."""
    rules = get_shared_rules(models.values())
    chart = RowChart(ax, [*shorten_names(models).values()], pitch=15)
    runs = f", mean of {count}" if (count := format_run_count(models.values())) else ""
    title = f"Where the score went ({truncate_text(table.attrs['subject'])}{runs}): {rules}"
    if np.isnan(table["pq"]).all():
        return canvas.draw_no_data(chart.ax, title)
    causes = table["cause"].values.tolist()
    return _draw_stacked_bars(
        chart, rules.name, table["pq"].values, causes, table["loss"].values, title
    )


def _draw_stacked_bars(
    chart: RowChart,
    metric: str,
    pq: np.ndarray,
    causes: Sequence[str],
    loss_values: np.ndarray,
    title: str,
) -> Axes:
    chart.add_bars(0, 100 * pq, RETAINED_SCORE_COLOR, "pq")
    entries, start = [(canvas.create_swatch(RETAINED_SCORE_COLOR), metric)], 100 * pq
    for cause, points in zip(causes, 100 * loss_values.T, strict=True):
        chart.add_bars(start, start + points, LOSS_COLORS[cause], cause)
        entries.append((canvas.create_swatch(LOSS_COLORS[cause]), cause.replace("_", " ")))
        start = start + points
    value_labels = list(map(format_percent, pq))
    label = f"{metric} and its losses (%)"
    return chart.draw(label, (0, 100), title, entries, value_labels, handlelength=0.9)
