"""A histogram of the IoU of matched and unmatched truth segments."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pantk.display.colors import RETAINED_SCORE_COLOR
from pantk.display.text import truncate_text
from pantk.errors import InputError
from pantk.metrics.rules import Rules

from . import canvas
from .styles import list_kind_styles

MAX_BINS = 1000


def draw_iou_distribution(rules: Rules, table: pd.DataFrame, bins: int, ax: Axes | None) -> Axes:
    """`table` has the columns `iou`, `matched` and `isthing`, and a row per truth segment."""
    if not 1 <= bins <= MAX_BINS:
        raise InputError(f"bins must be at least 1 and at most {MAX_BINS:,}, got {bins}.")
    ax = canvas.prepare_axes(ax, canvas.DEFAULT_WIDTH, 3.2)
    title = f"IoU of {truncate_text(table.attrs['subject'])}: {rules}"
    if table.empty:
        return canvas.draw_no_data(ax, title, "No truth segments")

    iou, is_matched, isthing = (table[name].to_numpy() for name in ("iou", "matched", "isthing"))
    layers = [
        (f"Matched {name.lower()}", iou[is_matched & (isthing == kind)], color)
        for kind, name, color in list_kind_styles(isthing[is_matched])
    ]
    if len(unmatched_iou := iou[~is_matched & (iou > 0)]):
        layers.append(("Unmatched", unmatched_iou, RETAINED_SCORE_COLOR))

    # An IoU equal to the threshold must be binned on the side that agrees with its outcome.
    edges = np.arange(bins + 1) / bins
    side: Literal["left", "right"] = (
        "right" if rules.protocol_definition.inclusive_threshold else "left"
    )
    entries: list[Any] = []
    bottoms = np.zeros(bins)
    for label, values, color in layers:
        counts = np.bincount(edges[1:-1].searchsorted(values, side), minlength=bins)
        ax.bar(edges[:-1] + 0.5 / bins, counts, 0.92 / bins, bottoms, color=color, label=label)
        entries.append((canvas.create_swatch(color), f"{label} ({len(values):,})"))
        bottoms = bottoms + counts
    line = ax.axvline(rules.threshold, color=canvas.get_text_color(), linestyle="--", linewidth=0.8)
    entries.append((line, rules.criterion))
    if zero_iou_count := np.count_nonzero(~is_matched & (iou == 0)):
        entries.append((canvas.create_swatch("none"), f"Not drawn: {zero_iou_count:,} with IoU 0"))
    ax.set(xlim=(0, 1), ylim=(0, 1.05 * max(bottoms.max(), 1)), ylabel="Truth segments")
    ax.set_xlabel(rules.variant.iou_name)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.grid(color=canvas.GRID_COLOR, linewidth=0.6)
    canvas.set_heading(ax, title, entries)
    return ax
