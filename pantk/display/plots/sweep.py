"""Scores against the IoU threshold or `min_score`, for one model or several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pantk.display.colors import MODEL_COLORS, SCORE_COLORS
from pantk.display.score_tables import (
    compute_value_limits,
    format_axis_label,
    format_title,
    format_value,
)
from pantk.display.text import format_run_count, get_shared_rules, truncate_text
from pantk.errors import InputError
from pantk.metrics.metric import Score
from pantk.metrics.rules import Rules
from pantk.metrics.score_table import ScoreTable

from . import canvas
from .styles import MARKERS, SeriesStyle, assign_model_styles

MAX_BEST_ENTRIES = 3
"""With more curves than this, the markers of their best values share one legend entry."""


class SweepCurve(NamedTuple):
    style: SeriesStyle
    table: xr.Dataset
    score: Score
    marks_best: bool = True


def draw_score_sweeps(
    rules: Rules, table: xr.Dataset, scores: Sequence[Score], ax: Axes | None
) -> Axes:
    """Draw a curve for each score. `table` is from `analysis.sweep.select_curves`."""
    if len({score.unit for score in scores}) > 1:
        units = ", ".join(f"{score.key} ({score.unit})" for score in scores)
        raise InputError(
            f"score must have one unit for one axis, got {units}. Plot them separately."
        )
    used_colors = {SCORE_COLORS.get(score.key) for score in scores}
    unused_colors = cycle([color for color in MODEL_COLORS[1:] if color not in used_colors])
    curves = []
    for index, (score, marker) in enumerate(zip(scores, cycle(MARKERS))):
        color = SCORE_COLORS.get(score.key) or next(unused_colors)
        curves.append(
            SweepCurve(SeriesStyle(format_title(score), color, marker), table, score, index == 0)
        )
    quantity = (
        scores[0] if len(scores) == 1 else replace(scores[0], title="Score", direction="higher")
    )
    return _draw_curves(rules, curves, format_axis_label(quantity), "", ax)


def draw_model_sweeps(
    models: Mapping[str, ScoreTable], table: xr.Dataset, score: str, ax: Axes | None
) -> Axes:
    """Draw a curve for each model. `table` is as for `draw_score_sweeps`, plus a `model` dim."""
    rules = get_shared_rules(models.values())
    definition = next(iter(models.values())).definitions[score]
    curves = [
        SweepCurve(style, table.sel(model=model), definition)
        for model, style in assign_model_styles(models).items()
    ]
    return _draw_curves(
        rules, curves, format_axis_label(definition), format_run_count(models.values()), ax
    )


def _draw_curves(
    rules: Rules, curves: Sequence[SweepCurve], ylabel: str, runs: str, ax: Axes | None
) -> Axes:
    ax = canvas.prepare_axes(ax, canvas.DEFAULT_WIDTH, 3.4)
    axis, scope = (curves[0].table.attrs[name] for name in ("axis", "subject"))
    if axis == "threshold":
        settings = str(rules).replace(f" at {rules.criterion}", "")
        title, scored_label = f"Against the threshold: {settings}", rules.criterion
        xlabel = f"Threshold t: a match needs {rules.criterion.rsplit(' ', 1)[0]} t"
    else:
        title = f"Against confidence: {replace(rules, min_score=None)}"
        scored_label = f"min_score = {rules.min_score}"
        xlabel = "min_score: weaker predictions are dropped"
    title = f"{title}, {truncate_text(scope)}"
    if all(np.isnan(curve.table[curve.score.key]).all() for curve in curves):
        return canvas.draw_no_data(ax, title)
    entries: list[Any] = []
    line_scale = 0.75 if canvas.is_narrow(ax) or len(curves) > 5 else 1
    for style, table, score, _ in curves:
        steps, values = table[axis].values, score.scale * table[score.key].values
        (line,) = ax.plot(
            steps, values, color=style.color, marker=style.marker, markersize=3.5 * line_scale,
            linewidth=1.5 * line_scale, label=style.name, clip_on=False,
        )  # fmt: skip
        entries.append((line, style.name))
        if runs:
            std = score.scale * table[f"{score.key}_std"].values
            ax.fill_between(steps, values - std, values + std, color=style.color, alpha=0.2, lw=0)
    if runs:
        entries.append((canvas.create_swatch("grey", alpha=0.3), f"± SD of {runs}"))
    if (scored_value := getattr(rules, axis)) is not None:
        line = ax.axvline(
            scored_value, color=canvas.get_text_color(), linestyle="--", linewidth=0.8
        )
        entries.append((line, f"As scored: {scored_label}"))
    marked_curves = [
        curve for curve in curves if curve.marks_best and f"best_{curve.score.key}" in curve.table
    ]
    best_entries: list[Any] = []
    for style, table, score, _ in marked_curves:
        best_x = float(table[f"best_{score.key}"])
        best_value = float(table[score.key][table[axis] == best_x][0])
        (marker,) = ax.plot(
            best_x, score.scale * best_value, "*", markersize=12 * line_scale, color=style.color,
            mec=canvas.get_text_color(), mew=0.6, label="best", clip_on=False,
        )  # fmt: skip
        best_entries.append(
            (marker, f"Best {style.name}: {format_value(score, best_value)} at {best_x:g}")
        )
    entries += (
        best_entries
        if len(best_entries) <= MAX_BEST_ENTRIES
        else [(best_entries[0][0], "Best cut")]
    )
    limits = [
        compute_value_limits(c.score, c.score.scale * c.table[c.score.key].values) for c in curves
    ]
    ax.set(ylim=(np.min(limits), np.max(limits)), ylabel=ylabel, xlabel=xlabel)
    ax.grid(color=canvas.GRID_COLOR, linewidth=0.6)
    canvas.set_heading(ax, title, entries, handlelength=1.8)
    return ax
