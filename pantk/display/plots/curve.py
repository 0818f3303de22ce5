"""A score against the models' numeric keys, such as the training step."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from pantk.display.score_tables import format_axis_label, format_plot_title
from pantk.display.text import truncate_text
from pantk.metrics.metric import Score
from pantk.metrics.rules import Rules

from . import canvas
from .fitting import LITERAL
from .per_class import format_interval_label
from .styles import assign_model_styles

CURVE_GID = "pantk-curve"


def draw_curve(
    rules: Rules, table: xr.Dataset, score: Score, xlabel: str, label: str | None, ax: Axes | None
) -> Axes:
    """`table` has `bounds` over (key, bound) and `runs` over (key, run), with ascending keys.

    Existing curves on `ax` are preserved, as are their legend entries.
    """
    name = score.title
    ax = canvas.prepare_axes(ax, canvas.DEFAULT_WIDTH, 3.2)
    title = format_plot_title(f"{name} of {truncate_text(table.attrs['subject'])}", score, rules)
    keys, (low, mean, high) = table["key"].values, score.scale * table["bounds"].values.T
    lines = [line for line in ax.lines if line.get_gid() == CURVE_GID]
    if np.isnan(mean).all() and not lines:
        return canvas.draw_no_data(ax, title)
    *_, style = assign_model_styles(map(str, range(len(lines) + 2))).values()
    lines += ax.plot(
        keys, mean, color=style.color, marker=style.marker if len(keys) <= 40 else "",
        markersize=3.5, linewidth=1.3, gid=CURVE_GID, label=truncate_text(label or name),
    )  # fmt: skip
    entries: list[Any] = [(line, line.get_label()) for line in lines]
    if not np.isnan(low).all():
        ax.fill_between(keys, low, high, color=style.color, alpha=0.18, lw=0, label="interval")
        entries.append((canvas.create_swatch("grey", alpha=0.3), format_interval_label(table)))
    if (count := table.sizes["run"]) > 1:
        runs = score.scale * table["runs"].values.ravel()
        ax.scatter(keys.repeat(count), runs, 5, style.color, alpha=0.7, linewidths=0, label="runs")
        entries.append((Line2D([], [], color="grey", marker=".", markersize=4, ls=""), "One run"))
    if keys.dtype.kind == "i" and ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        if abs(keys).max() >= 10_000:
            ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_xlabel(xlabel, **LITERAL)
    ax.set_ylabel(format_axis_label(score))
    ax.grid(color=canvas.GRID_COLOR, linewidth=0.6)
    canvas.set_heading(ax, title, entries, handlelength=1.8)
    return ax
