"""A scatter plot of SQ against RQ, with a point per class."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pantk.errors import format_truncated_list
from pantk.metrics.score_table import ScoreTable

from . import canvas
from .fitting import LITERAL
from .labels import draw_labels
from .styles import list_kind_styles


def draw_sq_rq(scores: ScoreTable, label_count: int, ax: Axes | None) -> Axes:
    ax = canvas.prepare_axes(ax, canvas.DEFAULT_WIDTH, 4.2)
    rules, table = scores.rules, scores.by_class
    title = f"SQ against RQ: {rules}"
    matched_indices = np.flatnonzero(table["tp"] > 0)
    if not len(matched_indices):
        return canvas.draw_no_data(ax, title, "No segment was matched")
    names = np.array(canvas.get_class_labels(scores.categories), object)
    points = 100 * np.column_stack([table["rq"], table["sq"]])[matched_indices]
    counts = (table["tp"] + table["fn"])[matched_indices]
    max_diameter = np.clip(60 / np.sqrt(len(matched_indices)), 3, 11) * (
        0.7 if canvas.is_narrow(ax) else 1
    )
    diameters = max_diameter * (0.4 + 0.6 * np.sqrt(counts / counts.max()))
    isthing = scores.categories.isthing[matched_indices]
    entries: list[Any] = []
    for (kind, label, color), marker in zip(list_kind_styles(isthing), "osD", strict=False):
        is_kind = isthing == kind
        ax.scatter(
            points[is_kind, 0], points[is_kind, 1], diameters[is_kind] ** 2, color=color,
            marker=marker, label=label, alpha=0.85, linewidths=0, zorder=3,
        )  # fmt: skip
        entries.append((Line2D([], [], color=color, marker=marker, linestyle=""), label))

    low = np.maximum(np.minimum(5 * np.floor((points.min(axis=0) - 3) / 5), 80), 0)
    high = np.minimum(np.maximum(5 * np.ceil((points.max(axis=0) + 3) / 5), low + 20), 100)
    upper_limits = high + (high - low) / 25
    ax.set(xlim=(low[0], upper_limits[0]), ylim=(low[1], upper_limits[1]))
    levels = []
    for level in range(10, 100, 10):
        sq = np.linspace(level, max(high[1], level), 100)
        (curve,) = ax.plot(100 * level / sq, sq, color=canvas.GRID_COLOR, linewidth=0.8)
        if low[0] < (rq := 100 * level / high[1]) < high[0]:
            levels.append((rq, level))
    entries.append((curve, f"Equal {rules.name}"))

    caption = f"{scores.definitions['rq'].title} (%): how reliably segments are found"
    if len(unmatched_names := names[table["rq"] == 0]):
        caption += "\n" + f"No match at all: {format_truncated_list(unmatched_names, limit=3)}"
    ax.set_xlabel(caption, **LITERAL)
    ax.set_ylabel(f"{scores.definitions['sq'].title} (%): how well matches are drawn")
    canvas.set_heading(ax, title, entries)

    markers = np.column_stack([points, diameters / 2])
    for rq, level in levels:
        ax.text(rq, high[1], str(level), color="grey", fontsize=6, ha="center", va="bottom")
        markers = np.vstack([markers, (rq, high[1], 10)])
    offsets = (points - np.median(points, axis=0)) / (high - low)
    labeled_indices = np.argsort(-np.hypot(*offsets.T), kind="stable")[: max(label_count, 0)]
    draw_labels(
        ax, points[labeled_indices], names[matched_indices][labeled_indices].tolist(),
        diameters[labeled_indices] / 2, markers=markers,
        fontsize=6 if canvas.is_narrow(ax) else 7.5,
    )  # fmt: skip
    return ax
