"""Each class's score, sorted."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from pantk.display.score_tables import (
    choose_decimals,
    compute_value_limits,
    format_axis_label,
    format_plot_title,
    format_value,
)
from pantk.metrics.score_table import ScoreTable

from . import canvas
from .rows import RowChart, format_selection, rank_indices
from .styles import KIND_STYLES, list_kind_styles


def draw_per_class(
    scores: ScoreTable,
    score: str,
    top: int | None,
    bottom: int | None,
    bounds: xr.Dataset | None,
    ax: Axes | None,
) -> Axes:
    definition = scores.definitions[score]
    values, decimals = scores.by_class[score], choose_decimals(definition, scores.by_class[score])
    order = rank_indices(definition.to_merit(values), top, bottom)
    end_names = ("highest", "lowest") if definition.direction == "higher" else ("best", "worst")
    selection = format_selection(values, top, bottom, end_names)
    title = format_plot_title(f"{definition.title} by class{selection}", definition, scores.rules)
    names = canvas.get_class_labels(scores.categories)
    chart = RowChart(ax, [names[index] for index in order])
    if not len(order):
        return canvas.draw_no_data(chart.ax, title)

    isthing = scores.categories.isthing[order]
    colors = to_rgba_array([KIND_STYLES[kind][1] for kind in isthing])
    entries: list[Any] = [
        (canvas.create_swatch(color), label) for _, label, color in list_kind_styles(isthing)
    ]
    overall, extent = scores.by_group[score][0], definition.scale * values[order]
    overall_line = chart.add_vertical_line(definition.scale * overall, linestyle="--")
    entries.append((overall_line, f"All: {format_value(definition, overall, decimals)}"))
    if bounds is not None:
        bounds = bounds.sel(category=scores.categories.ids[order])
        low, _, high = definition.scale * bounds[f"class_{score}"].transpose("bound", ...).values
        extent = np.concatenate([extent, low, high])
        if not np.isnan(low).all():
            chart.add_whiskers(low, high, canvas.get_text_color())
            entries.append(
                (Line2D([], [], color=canvas.get_text_color(), lw=1), format_interval_label(bounds))
            )
        if (is_small := bounds["few"].values).any():
            colors[is_small, 3] = 0.4
            entries.append((canvas.create_swatch(tuple(colors[is_small][0])), "Pale: few segments"))
    chart.add_bars(0, definition.scale * values[order], colors, score)
    chart.mark_without_truth((scores.by_class["tp"] + scores.by_class["fn"])[order])
    value_labels = [format_value(definition, value, decimals) for value in values[order]]
    limits = compute_value_limits(definition, extent)
    return chart.draw(format_axis_label(definition), limits, title, entries, value_labels)


def format_interval_label(bounds: xr.Dataset) -> str:
    return f"{100 * bounds.attrs['level']:g}% interval"
