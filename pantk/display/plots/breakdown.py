"""Scores by object size, by groups of classes or by a per-image coordinate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pantk.analysis.breakdown import COCO_SIZES
from pantk.display.colors import GROUP_COLORS
from pantk.display.score_tables import (
    choose_decimals,
    compute_value_limits,
    format_axis_label,
    format_plot_title,
    format_value,
)
from pantk.display.text import (
    NO_TRUTH,
    format_run_count,
    get_shared_rules,
    list_distinct_groups,
    shorten_names,
    truncate_text,
)
from pantk.metrics.metric import Score
from pantk.metrics.rules import Rules
from pantk.metrics.score_table import ScoreTable

from . import canvas, fitting
from .styles import MARKERS, SeriesStyle, assign_model_styles

MAX_BARS = 80
MIN_BAR_WIDTH = 2.0
"""In points. Narrower bars are replaced by markers."""


def draw_breakdown(scores: ScoreTable, table: xr.Dataset, score: str, ax: Axes | None) -> Axes:
    """Draw a bar for each class group in each bin of the breakdown."""
    groups = list_distinct_groups(scores)
    if (
        table.attrs["over"] == "category"
        or table[score].shape[0] > MAX_BARS
        or not scores.definitions[score].has_groups
    ):
        groups = groups[:1]  # a group of classes is nearly always of one kind
    series = {
        SeriesStyle(group.capitalize(), GROUP_COLORS[group], marker): table.sel(group=group)
        for group, marker in zip(groups, MARKERS, strict=False)
    }
    return _draw_grouped_bars(scores.rules, series, scores.definitions[score], "", "", ax)


def draw_model_breakdown(
    models: Mapping[str, ScoreTable], table: xr.Dataset, score: str, group: str, ax: Axes | None
) -> Axes:
    """Draw a bar for each model in each bin of the breakdown."""
    series = {
        series_style: table.sel(model=model, group=group)
        for model, series_style in assign_model_styles(models).items()
    }
    rules, runs = get_shared_rules(models.values()), format_run_count(models.values())
    definition = next(iter(models.values())).definitions[score]
    return _draw_grouped_bars(
        rules, series, definition, "" if group == "all" else f", {group}", runs, ax
    )


def _format_bin_edges(bin_names: list[str], edges: list[float]) -> str:
    """Format `edges` for COCO's size bins, whose names do not include them."""
    if tuple(bin_names) != COCO_SIZES:
        return ""
    return f": {bin_names[0]} < {edges[0]:,.0f} ≤ {bin_names[1]} < {edges[1]:,.0f} ≤ {bin_names[2]}"


def _draw_grouped_bars(
    rules: Rules,
    series: Mapping[SeriesStyle, xr.Dataset],
    definition: Score,
    group_suffix: str,
    runs: str,
    ax: Axes | None,
) -> Axes:
    name, score, first_table = definition.title, definition.key, next(iter(series.values()))
    (dim,), bin_count = first_table[score].dims, first_table[score].size
    ax = canvas.prepare_axes(ax, float(np.clip(0.3 * bin_count, canvas.DEFAULT_WIDTH, 13)), 3.2)
    key = dim.replace("_", " ") if dim in ("class_group", "physical_size") else truncate_text(dim)
    title = format_plot_title(f"{name} by {key}{group_suffix}", definition, rules)
    if all(np.isnan(table[score]).all() for table in series.values()):
        return canvas.draw_no_data(ax, title)

    all_values = np.array([table[score].values for table in series.values()])
    stds = np.nan_to_num([table.get(f"{score}_std", 0 * table[score]) for table in series.values()])
    low, high = compute_value_limits(definition, definition.scale * (all_values + stds))
    decimals, label = choose_decimals(definition, all_values), format_axis_label(definition)
    ax.set(
        xlim=(-0.6, bin_count - 0.4),
        ylim=(low, high + 0.08 * (high - low)),
        ylabel=label,
        xticks=[],
    )
    ax.spines["left"].set_bounds(low, high)
    ax.yaxis.grid(color=canvas.GRID_COLOR, linewidth=0.6)
    canvas.apply_layout(ax)
    width, height = canvas.get_size_in_points(ax)
    pitch, step = width / (bin_count + 0.2), min(0.8 / len(series), 0.5 if bin_count < 8 else 1)
    font_size = min(7.5, 10 * (step * pitch - 1) / fitting.measure_width(ax, "100.0", 10))
    entries: list[Any] = []
    for index, (series_style, table) in enumerate(series.items()):
        values = definition.scale * table[score].values
        positions = np.arange(bin_count) + step * (index - (len(series) - 1) / 2)
        handle: Any = canvas.create_swatch(series_style.color)
        style: dict[str, Any] = {"color": series_style.color, "label": series_style.name.lower()}
        if len(series) == 1 and bin_count > MAX_BARS:
            ax.stairs(values, np.arange(bin_count + 1) - 0.5, fill=True, **style)
        elif len(series) > 1 and step * pitch < MIN_BAR_WIDTH:
            (handle,) = ax.plot(
                positions, values, series_style.marker, markersize=2.5, mew=0, **style
            )
        else:
            ax.bar(positions, values, step * 0.94, **style)
        entries.append((handle, series_style.name))
        std = definition.scale * table[f"{score}_std"].values if runs else np.zeros(bin_count)
        if runs:
            whiskers = ax.vlines(
                positions, values - std, values + std, canvas.get_text_color(), linewidth=0.7
            )
        tops = np.clip(np.nan_to_num(values) + np.nan_to_num(std), 0, high)
        lacks_truth = ((table["tp"] + table["fn"]).values == 0) & ~np.isnan(values)
        for position, value, top, has_no_truth in zip(
            positions, values, tops, lacks_truth, strict=True
        ):
            if font_size >= 5.5 or (has_no_truth and step * pitch >= fitting.MIN_FONT_SIZE):
                text = (
                    NO_TRUTH
                    if has_no_truth
                    else format_value(definition, value / definition.scale, decimals)
                )
                ax.annotate(
                    text, (position, top), (0, 2), fontsize=max(font_size, fitting.MIN_FONT_SIZE),
                    textcoords="offset points", ha="center", va="bottom",
                    rotation=90 if has_no_truth else 0,
                )  # fmt: skip
    entries = entries if len(entries) > 1 else []
    if runs:
        entries.append((whiskers, f"± SD of {runs}"))
    count_labels = [f"n = {n:,.0f}" for n in (first_table["tp"] + first_table["fn"]).values]
    bin_names = list(map(str, first_table[dim].values))
    label_height = 95 if canvas.is_resizable(ax) else 0.35 * height
    if "edges" in first_table.attrs:  # numeric bin names must not be truncated
        names, label_height = bin_names, np.inf
    else:
        names = list(map(shorten_names(bin_names).__getitem__, bin_names))
    if unit := first_table.attrs.get("size_unit"):
        ax.set_xlabel(f"Size ({unit}){_format_bin_edges(bin_names, first_table.attrs['edges'])}")
    fitting.set_column_labels(ax, names, pitch, canvas.SMALL_FONT_SIZE, label_height, count_labels)
    canvas.set_heading(ax, title, entries)
    return ax
