"""Each class's score difference from the baseline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pantk.display.colors import CHANGE_COLORS
from pantk.display.score_tables import choose_decimals, classify_changes, format_plot_title
from pantk.display.text import get_shared_rules, shorten_names
from pantk.metrics.metric import Score
from pantk.metrics.score_table import ScoreTable
from pantk.metrics.terms import average_existing

from . import canvas
from .per_class import format_interval_label
from .rows import MAX_ROWS, RowChart, format_selection, rank_indices
from .styles import MARKERS

CHANGE_LABELS = {1: "Better", -1: "Worse"}
UNCLEAR_ALPHA = 0.4
CHANGE_COLORMAP = LinearSegmentedColormap.from_list(
    "", [CHANGE_COLORS[-1], "#F4F4F4", CHANGE_COLORS[1]]
)


def draw_differences(
    scores: Mapping[str, ScoreTable],
    table: xr.Dataset,
    score: str,
    top: int | None,
    bottom: int | None,
    ax: Axes | None,
) -> Axes:
    """Draw points with intervals while they are distinguishable, and otherwise a heatmap."""
    baseline_name, baseline = next(iter(scores.items()))
    headings, definition = shorten_names(scores), baseline.definitions[score]
    models, name = [headings[model] for model in table["model"].values], definition.title
    names = canvas.get_class_labels(baseline.categories)
    by_class = np.full((len(models), len(names), 3), np.nan)
    if definition.has_classes and len(names) > 1:  # one class would only repeat All
        by_class = table[f"class_{score}"].transpose("model", "category", "bound").values
    is_lower_better = definition.direction == "lower"
    means = average_existing(by_class[..., 1]) * (-1 if is_lower_better else 1)
    order = rank_indices(means, top, bottom)
    labels = ["All", *(names[index] for index in order)]
    overall = table[score].sel(group=["all"]).values
    bounds = definition.scale * np.concatenate([overall, by_class[:, order]], axis=1)
    is_small = np.append(False, table["few"].values[order])
    end_names = ("best", "worst") if is_lower_better else ("highest", "lowest")
    selection = format_selection(means, top, bottom, end_names)
    title = format_plot_title(
        f"Change in {name}{selection}", definition, get_shared_rules(scores.values())
    )
    if np.isnan(bounds).all():
        return canvas.draw_no_data(canvas.prepare_axes(ax, canvas.DEFAULT_WIDTH, 2), title)

    unit = "points" if definition.scale == 100 else definition.unit
    label = f"{name} minus that of {headings[baseline_name]}" + (f" ({unit})" if unit else "")
    interval_label = f"Paired {format_interval_label(table)}"
    if len(labels) == 1 and len(models) > 1:  # with no classes to list, the models are the rows
        chart, is_small = RowChart(ax, models), np.zeros(len(models), bool)
        bounds, models = bounds.swapaxes(0, 1), [""]
    elif len(models) == 1 or (len(models) == 2 and len(labels) <= MAX_ROWS):
        chart = RowChart(ax, labels, total_count=1, pitch=8 + 6 * len(models))
    else:
        chart = RowChart(ax, labels, total_count=1)
        return chart.draw(
            label,
            models,
            title,
            _add_heatmap(chart, definition, bounds, is_small, models, interval_label),
        )
    entries = _add_points(chart, definition, bounds, is_small, models, interval_label)
    low, high = np.nanmin(bounds, initial=0), np.nanmax(bounds, initial=0)
    padding = max(0.05 * (high - low), 0.001 * definition.scale)
    value_labels = _format_signed(definition, bounds[0, :, 1]) if len(models) == 1 else []
    return chart.draw(label, (low - padding, high + padding), title, entries, value_labels)


def _add_points(
    chart: RowChart,
    score: Score,
    bounds: np.ndarray,
    is_small: np.ndarray,
    models: list[str],
    interval_label: str,
) -> canvas.LegendEntries:
    """`bounds` is over (model, row, bound). Color encodes the sign, and the marker the model."""
    entries: list[Any] = []
    signs = classify_changes(score, bounds[..., [1, 1, 1]], False)
    is_unclear = classify_changes(score, bounds, is_small) == 0
    for index, (model, (low, estimate, high)) in enumerate(
        zip(models, bounds.swapaxes(1, 2), strict=True)
    ):
        shift = 0.8 * (index - (len(models) - 1) / 2) / len(models)
        edge_colors = to_rgba_array([CHANGE_COLORS[sign] for sign in signs[index]])
        edge_colors[is_unclear[index], 3] = UNCLEAR_ALPHA
        face_colors = edge_colors.copy()
        face_colors[is_small] = chart.ax.get_facecolor()
        chart.add_whiskers(low, high, edge_colors, shift)
        chart.add_points(
            estimate, shift, face_colors, edge_colors, marker=MARKERS[index], label=model
        )
        if model:
            entries.append((_create_marker_handle(canvas.get_text_color(), MARKERS[index]), model))
    entries += [
        (canvas.create_swatch(CHANGE_COLORS[sign]), label)
        for sign, label in CHANGE_LABELS.items()
        if sign in signs
    ]
    if (is_unclear & (signs != 0)).any():
        entries.append((canvas.create_swatch("grey", alpha=UNCLEAR_ALPHA), "Pale: unclear"))
    if not np.isnan(bounds[..., 0]).all():
        entries.append((Line2D([], [], color="grey", lw=1), interval_label))
    if is_small.any():
        entries.append((_create_marker_handle("grey", "o", mfc="none"), "Few segments"))
    chart.add_vertical_line(0)
    return entries


def _add_heatmap(
    chart: RowChart,
    score: Score,
    bounds: np.ndarray,
    is_small: np.ndarray,
    models: list[str],
    interval_label: str,
) -> canvas.LegendEntries:
    estimates, is_significant = bounds[..., 1], classify_changes(score, bounds, is_small) != 0
    improvements = np.abs(estimates) * classify_changes(score, bounds[..., [1, 1, 1]], False)
    # Rare classes change by tens of points, so scaling to the maximum would desaturate the others.
    percentile_90 = max(np.nanpercentile(np.abs(estimates), 90), 0.001 * score.scale)
    color_limit = MaxNLocator(1, steps=[1, 2, 4, 5, 10]).tick_values(0, percentile_90)[-1]
    for index, model in enumerate(models):
        colors = CHANGE_COLORMAP(0.5 + 0.5 * improvements[index] / color_limit)
        chart.add_cells(
            index, colors, _format_signed(score, estimates[index]), is_significant[index], model
        )
    entries: list[Any] = [
        (canvas.create_swatch(CHANGE_COLORMAP(0.0)), f"Worse by ≥ {color_limit:g}"),
        (canvas.create_swatch(CHANGE_COLORMAP(0.5), edgecolor=canvas.GRID_COLOR), "Same"),
        (canvas.create_swatch(CHANGE_COLORMAP(1.0)), f"Better by ≥ {color_limit:g}"),
    ]
    if is_significant.any():
        entries.append(
            (
                _create_marker_handle(canvas.get_text_color(), (5, 2, 0), mew=0.6),
                f"{interval_label} omits 0",
            )
        )
    return entries


def _create_marker_handle(color: Any, marker: Any, **style: Any) -> Line2D:
    return Line2D([], [], color=color, marker=marker, markersize=4.5, ls="", **style)


def _format_signed(score: Score, values: np.ndarray) -> list[str]:
    decimals = choose_decimals(score, values)
    return ["" if np.isnan(value) else f"{value:+z.{decimals}f}" for value in values]
