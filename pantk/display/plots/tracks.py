"""The predicted id that covers each truth track in each frame."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pantk.display.colors import TRACK_COLORS
from pantk.display.text import truncate_text
from pantk.errors import format_count
from pantk.metrics.rules import Rules

from . import canvas
from .fitting import LITERAL

ROW_PITCH, MAX_LABELED_TRACKS = 0.2, 60
UNMATCHED_COLOR = "#80808055"
ID_FONT_SIZE = 7.0


def _merge_spans(coverage: pd.DataFrame, positions: pd.Series) -> pd.DataFrame:
    """Merge consecutive frames in which a track has the same coverage into one row."""
    state = coverage[["track", "tube", "matched", "wrong_class"]]
    is_start = (state != state.shift()).any(axis=1) | (coverage["step"].diff() != 1)
    spans = coverage[is_start].assign(
        frames=np.diff(np.flatnonzero(is_start), append=len(coverage))
    )
    spans = spans.assign(position=positions[spans["track"]].to_numpy())
    return spans.sort_values(["position", "step"])


def _assign_colors(spans: pd.DataFrame) -> list[str]:
    """Assign a color to each id. Colors repeat, but adjacent spans differ where possible."""
    tubes, positions = spans["tube"].tolist(), spans["position"].tolist()
    neighbors: dict[int, set[int]] = {tube: set() for tube in tubes}
    for i in range(1, len(tubes)):
        if positions[i] == positions[i - 1]:
            neighbors[tubes[i]].add(tubes[i - 1])
            neighbors[tubes[i - 1]].add(tubes[i])
    colors: dict[int, str] = {}
    for index, (tube, others) in enumerate(neighbors.items()):
        offset = index % len(TRACK_COLORS)
        candidates = TRACK_COLORS[offset:] + TRACK_COLORS[:offset]
        neighbor_colors = {colors.get(other) for other in others}
        colors[tube] = next(
            (color for color in candidates if color not in neighbor_colors), candidates[0]
        )
    return [colors[tube] for tube in tubes]


def _draw_bars(
    ax: Axes, spans: pd.DataFrame, half_height: object, colors: object, label: str
) -> None:
    left, right = spans["step"] - 0.5, spans["step"] + spans["frames"] - 0.5
    low, high = spans["position"] - half_height, spans["position"] + half_height
    corners = np.stack([np.c_[left, right, right, left], np.c_[low, low, high, high]], axis=-1)
    ax.add_collection(PolyCollection(list(corners), facecolors=colors, linewidths=0, label=label))


def _draw_ids(ax: Axes, matched: pd.DataFrame, frame_count: int) -> None:
    """Draw each id on its bar, if it fits."""
    frame_width = canvas.get_size_in_points(ax)[0] / frame_count
    for bar in matched.to_dict("records"):
        pred_id = str(bar["pred_id"])
        for text in (f"{pred_id} {truncate_text(bar['wrong_class'], 16)}".strip(), pred_id):
            if 0.64 * ID_FONT_SIZE * len(text) + 2 <= bar["frames"] * frame_width:
                is_light = np.dot(to_rgb(bar["color"]), (0.3, 0.59, 0.11)) > 0.55
                ax.text(
                    bar["step"] + (bar["frames"] - 1) / 2, bar["position"], text, ha="center",
                    va="center_baseline", fontsize=ID_FONT_SIZE,
                    color="black" if is_light else "white", clip_on=True, **LITERAL,
                )  # fmt: skip
                break


def _label_frame_axis(ax: Axes, frames: Sequence[str]) -> None:
    """Label the axis, which is in frame indices, with `frames`, at any zoom level."""
    names = [truncate_text(frame).replace("$", r"\$") for frame in frames]
    max_ticks = (24 if canvas.is_narrow(ax) else 60) // (4 + max(map(len, names))) + 1
    ax.xaxis.set_major_locator(
        MaxNLocator(max_ticks, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    ax.xaxis.set_major_formatter(lambda x, _: names[int(x)] if 0 <= x < len(names) else "")


def draw_tracks(rules: Rules, table: pd.DataFrame, coverage: pd.DataFrame, ax: Axes | None) -> Axes:
    track_count, total_count, frames = len(table), table.attrs["tracks"], table.attrs["frames"]
    ax = canvas.prepare_axes(
        ax, canvas.DEFAULT_WIDTH, 1.25 + ROW_PITCH * min(max(track_count, 2), MAX_LABELED_TRACKS)
    )
    selection = (
        format_count(track_count, "track")
        if track_count == total_count
        else f"the worst {track_count:,} of {total_count:,} tracks"
    )
    title = f"Predicted ids in sequence {truncate_text(table.attrs['sequence'])}: {selection}"
    if not track_count:
        return canvas.draw_no_data(ax, title, "No tracks")

    positions = pd.Series(np.arange(track_count), table.index)
    spans = _merge_spans(coverage, positions)
    covered = spans[spans["tube"] >= 0]
    covered = covered.assign(color=_assign_colors(covered))
    matched, overlapping = covered[covered["matched"]], covered[~covered["matched"]]
    _draw_bars(ax, spans[~spans["matched"]], 0.38, UNMATCHED_COLOR, "unmatched")
    _draw_bars(ax, matched, 0.38, matched["color"].tolist(), "matched")
    _draw_bars(ax, overlapping, 0.12, overlapping["color"].tolist(), "overlapping")

    first, last = coverage["step"].min(), coverage["step"].max()
    ax.set(
        xlim=(first - 0.5, last + 0.5), ylim=(track_count - 0.4, -0.6), xlabel="Frame", yticks=[]
    )
    _label_frame_axis(ax, frames)
    ax.grid(axis="x", color=canvas.GRID_COLOR, linewidth=0.6)
    canvas.apply_layout(ax)
    pitch = canvas.get_size_in_points(ax)[1] / track_count
    marker_style = {
        "marker": "|",
        "color": canvas.get_text_color(),
        "linestyle": "",
        "markeredgewidth": 1.4,
    }
    switches = coverage[coverage["switch"]]
    switch_points = switches["step"].to_numpy() - 0.5, positions[switches["track"]].to_numpy()
    ax.plot(*switch_points, markersize=min(0.95 * pitch, 24), label="switch", **marker_style)

    if has_labels := pitch >= canvas.SMALL_FONT_SIZE:
        names = [
            f"{truncate_text(name, 22)} {track_id}"
            for name, track_id in zip(table["name"], table["id"], strict=True)
        ]
        ax.set_yticks(positions, names, **LITERAL)
        score_axis = ax.secondary_yaxis("right")
        score_axis.set_ticks(positions, [f"{100 * score:.0f}" for score in table["association"]])
        score_axis.set_ylabel("Association (%)", fontsize=canvas.FONT_SIZE - canvas.is_narrow(ax))
        score_axis.spines[:].set_visible(False)
        for axes in (ax, score_axis):
            axes.tick_params(axis="y", length=0, labelsize=canvas.SMALL_FONT_SIZE)
    else:
        ax.set_ylabel("Tracks")
    entries = [
        (canvas.create_swatch(TRACK_COLORS[0]), f"an id, at {rules.criterion}"),
        (Line2D([], [], color=TRACK_COLORS[0], linewidth=2.5), "less overlap"),
        (canvas.create_swatch(UNMATCHED_COLOR), "not matched"),
        (Line2D([], [], markersize=9, **marker_style), "id switch"),
    ]
    canvas.set_heading(ax, title, entries)
    if has_labels:
        canvas.apply_layout(ax)
        _draw_ids(ax, matched, last - first + 1)
    return ax
