"""Charts with one bar or dot for each class, from one class to thousands."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pantk.display.text import NO_TRUTH
from pantk.errors import InputError

from . import canvas, fitting
from .fitting import LITERAL

MAX_ROWS, MAX_LABELED_ROWS = 45, 400
"""More than MAX_ROWS rows are split into columns. More than MAX_LABELED_ROWS use one column."""
MAX_HEIGHT, MIN_COLUMN_WIDTH, GUTTER = 520.0, 96.0, 9.0
"""In points: the maximum height of the rows, the minimum column width, and the column gap."""
PREFERRED_MIN_FONT_SIZE = 6.5
"""A column is added if the font would otherwise be smaller than this."""
type Layer = Callable[[Axes, slice], object]
"""Draws a slice of the rows on a panel."""


def rank_indices(values: np.ndarray, top: int | None, bottom: int | None) -> np.ndarray:
    """Return the indices of non-NaN `values` in descending order: all, or `top` and `bottom`."""
    for name, count in (("top", top), ("bottom", bottom)):
        if count is not None and (not isinstance(count, int | np.integer) or count < 0):
            raise InputError(f"{name} is a number of classes: an integer >= 0, got {count!r}.")
    order = np.argsort(-values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    if top is None and bottom is None:
        return order
    ranks = np.arange(len(order))
    return order[(ranks < (top or 0)) | (ranks >= len(order) - (bottom or 0))]


def format_selection(
    values: np.ndarray,
    top: int | None,
    bottom: int | None,
    end_names: tuple[str, str] = ("highest", "lowest"),
) -> str:
    """Return a suffix such as " (lowest 20 of 133 classes)", or "" if all classes are shown."""
    total = np.count_nonzero(~np.isnan(values))
    parts = [f"{end} {count}" for end, count in zip(end_names, (top, bottom), strict=True) if count]
    if not parts or (top or 0) + (bottom or 0) >= total:
        return ""
    return f" ({' and '.join(parts)} of {total:,} classes)"


class RowChart:
    """Axes with a labeled y position per row. The first `total_count` rows are offset and bold.

    Layers are deferred until `draw`, which measures the available space. Rows that exceed its
    height continue in further columns, each an inset of `ax`.
    """

    def __init__(
        self, ax: Axes | None, names: Sequence[str], *, total_count: int = 0, pitch: float = 13.5
    ) -> None:
        self.names, self.total_count, self.pitch = list(names), total_count, pitch
        self.positions = np.arange(len(names), dtype=float)
        self.positions[total_count:] += 0.6 * bool(total_count)
        self.ax = canvas.prepare_axes(ax, canvas.DEFAULT_WIDTH, 2)
        self.font_size, self._label_step = canvas.SMALL_FONT_SIZE, 1
        self._layers: list[Layer] = []

    def add_bars(self, starts: Any, ends: np.ndarray, colors: Any, label: str) -> None:
        is_dense = len(self.names) > MAX_LABELED_ROWS
        self._add_rectangles(
            starts, ends, 0.5 if is_dense else 0.39, colors, label, antialiased=not is_dense
        )

    def _add_rectangles(
        self,
        starts: Any,
        ends: np.ndarray,
        half_height: float,
        colors: Any,
        label: str,
        **style: Any,
    ) -> None:
        # One PolyCollection draws 1,000 bars as fast as Axes.bar draws 10.
        starts = np.broadcast_to(starts, ends.shape)
        x = np.stack([starts, ends, ends, starts], axis=1)
        y = self.positions[:, None] + [-half_height, -half_height, half_height, half_height]
        corners = np.stack([x, y], axis=-1)
        style |= {"linewidths": 0, "label": label}
        self._layers.append(
            lambda panel, rows: panel.add_collection(
                PolyCollection(list(corners[rows]), facecolors=_slice_colors(colors, rows), **style)
            )
        )

    def add_cells(
        self,
        column: int,
        colors: np.ndarray,
        texts: Sequence[str],
        is_marked: np.ndarray,
        label: str,
    ) -> None:
        """Add a grid column. `is_marked` cells get an asterisk, after their text if that fits."""
        self._add_rectangles(column - 0.48, np.full(len(texts), column + 0.48), 0.47, colors, label)

        def draw_texts(panel: Axes, rows: slice) -> None:
            cell_width = canvas.get_size_in_points(panel)[0] / np.ptp(panel.get_xlim())
            font_size = min(
                self.font_size, (cell_width - 2) / fitting.measure_width(panel, "+00.0*", 10) * 10
            )
            text_colors = np.where(colors[:, :3] @ (0.3, 0.59, 0.11) < 0.5, "white", "black")
            if font_size < fitting.MIN_FONT_SIZE or self._label_step > 1:
                indices = np.arange(len(texts))[rows][is_marked[rows]]
                marker_style: dict[str, Any] = {"marker": (5, 2, 0), "linewidths": 0.4}
                panel.scatter(
                    [column] * len(indices),
                    self.positions[indices],
                    8 / self._label_step,
                    text_colors[indices],
                    **marker_style,
                )
                return
            for row in range(len(texts))[rows]:
                text = f"{texts[row]}*" if is_marked[row] else texts[row]
                panel.text(
                    column, self.positions[row], text, fontsize=font_size,
                    color=text_colors[row], ha="center", va="center_baseline", in_layout=False,
                )  # fmt: skip

        self._layers.append(draw_texts)

    def mark_without_truth(self, truth_counts: np.ndarray) -> None:
        """Label rows with no truth, where a score of 0 means false positives and not misses."""

        def draw_labels(panel: Axes, rows: slice) -> None:
            background = {"facecolor": panel.get_facecolor(), "linewidth": 0, "pad": 0.4}
            positions = self.positions[rows][truth_counts[rows] == 0]
            for position in positions if self._label_step == 1 else ():
                panel.annotate(
                    NO_TRUTH, (0, position), (3, 0), textcoords="offset points",
                    va="center_baseline", bbox=background, in_layout=False,
                    fontsize=max(self.font_size - 1.5, fitting.MIN_FONT_SIZE),
                )  # fmt: skip

        self._layers.append(draw_labels)

    def add_whiskers(
        self, low: np.ndarray, high: np.ndarray, colors: Any, shift: float = 0
    ) -> None:
        positions = np.stack([self.positions + shift] * 2, axis=1)
        ends = np.stack([np.stack([low, high], axis=1), positions], axis=-1)
        style: dict[str, Any] = {"label": "interval", "zorder": 2.5}
        style["linewidths"] = 0.2 if len(self.names) > MAX_LABELED_ROWS else 0.9
        self._layers.append(
            lambda panel, rows: panel.add_collection(
                LineCollection(list(ends[rows]), colors=_slice_colors(colors, rows), **style)
            )
        )

    def add_points(
        self, values: np.ndarray, shift: float, face_colors: Any, edge_colors: Any, **style: Any
    ) -> None:
        self._layers.append(
            lambda panel, rows: panel.scatter(
                values[rows], self.positions[rows] + shift,
                (0.55 * self.font_size) ** 2 / self._label_step, facecolors=face_colors[rows],
                edgecolors=edge_colors[rows], linewidths=0.8, zorder=3, **style,
            )
        )  # fmt: skip

    def add_vertical_line(self, value: float, **style: Any) -> Line2D:
        """Add a line across all rows, and return its legend handle."""
        style |= {"color": canvas.get_text_color(), "linewidth": 0.8}
        self._layers.append(lambda panel, _: panel.axvline(value, **style))
        return Line2D([], [], **style)

    def draw(
        self,
        label: str,
        x_axis: tuple[float, float] | list[str],
        title: str,
        entries: canvas.LegendEntries = (),
        value_labels: Sequence[str] = (),
        **legend_style: Any,
    ) -> Axes:
        """Draw all layers. `x_axis` is the value limits, or the column names of a grid.

        `value_labels` is a text for each row, shown on the right if the column is wide enough.
        """
        ax = self.ax
        ax.set(xticks=[], yticks=[])
        ax.set_xlabel(label, **LITERAL)
        canvas.set_heading(ax, title, entries, **legend_style)
        width, height = canvas.get_size_in_points(ax)
        is_grid = isinstance(x_axis, list)
        # The height that the x tick labels will take from user-supplied axes.
        label_height = 70 if canvas.is_resizable(ax) else min(0.25 * height, 70) if is_grid else 12
        column_count, height = self._choose_columns(width, height - label_height)
        rows_per_column = -(-len(self.names) // column_count)
        span = rows_per_column + 0.2 + 0.6 * bool(self.total_count)
        column_width = width / column_count
        max_font_size = (
            canvas.SMALL_FONT_SIZE if column_width > 260 else 7 if column_width > 150 else 6
        )
        self.font_size, self._label_step = fitting.choose_font_size(height / span, max_font_size)
        name_fraction = 0.42 if is_grid else 0.52
        names = fitting.truncate_to_width(
            ax, self.names, self.font_size, name_fraction * column_width - GUTTER / 2
        )
        left_margin = fitting.measure_max_width(ax, names, self.font_size) + 4
        value_labels = value_labels if column_width > 150 and self._label_step == 1 else ()
        right_margin = (
            fitting.measure_max_width(ax, value_labels, self.font_size) + 5 if value_labels else 0
        )
        plot_width = column_width - left_margin - right_margin - GUTTER

        row_slices = [
            slice(start, start + rows_per_column) for start in range(0, len(names), rows_per_column)
        ]
        panels, annotations = [ax], []
        if column_count > 1:
            ax.set_frame_on(False)
            boxes = [
                ((n * column_width + left_margin) / width, 0, plot_width / width, 1)
                for n in range(len(row_slices))
            ]
            panels = [canvas.apply_style(ax.inset_axes(box)) for box in boxes]
        for panel, rows in zip(panels, row_slices, strict=True):
            start = self.positions[rows][0] - 0.6
            panel.set_ylim(start + span, start)
            self._set_row_labels(panel, rows, names)
            _configure_x_axis(panel, x_axis, plot_width, max_font_size, label_height)
            for position, text in zip(self.positions[rows], value_labels[rows], strict=False):
                annotation = panel.annotate(
                    text, (1, position), (right_margin, 0), ha="right", va="center_baseline",
                    xycoords=panel.get_yaxis_transform(), textcoords="offset points",
                    fontsize=self.font_size,
                )  # fmt: skip
                annotations.append(annotation)
        if column_count > 1:
            ax.xaxis.labelpad = 3 + 1.1 * canvas.measure_margins(panels[0])[1]
        ax.set_xlabel(label, **LITERAL)
        canvas.set_heading(ax, title, entries, **legend_style)
        if (final_height := canvas.get_size_in_points(ax)[1]) < height - 1:  # text was wrapped
            self.font_size, self._label_step = fitting.choose_font_size(
                final_height / span, self.font_size
            )
            for panel, rows in zip(panels, row_slices, strict=True):
                self._set_row_labels(panel, rows, names)
            for annotation in annotations:
                annotation.set(fontsize=self.font_size, visible=self._label_step == 1)
            canvas.set_heading(ax, title, entries, **legend_style)
        for panel, rows in zip(panels, row_slices, strict=True):
            if panel is not ax:  # matplotlib positions an inset only at draw time
                panel.apply_aspect(panel.get_axes_locator()(panel, None))  # type: ignore[arg-type]
            for layer in self._layers:
                layer(panel, rows)
        return ax

    def _set_row_labels(self, panel: Axes, rows: slice, names: list[str]) -> None:
        fitting.set_row_labels(
            panel, self.positions[rows], names[rows], self.font_size, self._label_step
        )
        for text in panel.get_yticklabels():
            text.set_fontweight("bold" if text.get_position()[1] < self.total_count else "normal")

    def _choose_columns(self, width: float, height: float) -> tuple[int, float]:
        """Return the column count and height. A figure that pantk created is resized to fit."""
        row_count = len(self.names)
        max_columns = 1 if row_count > MAX_LABELED_ROWS else max(int(width // MIN_COLUMN_WIDTH), 1)
        if not canvas.is_resizable(self.ax):
            font_size = (
                PREFERRED_MIN_FONT_SIZE if row_count > MAX_ROWS else fitting.MIN_FONT_SIZE + 0.5
            )
            per_column = max(int(height / (font_size * fitting.MIN_LINE_SPACING) - 0.8), 1)
            return min(-(-row_count // per_column), max_columns), height
        column_count = min(-(-row_count // MAX_ROWS), max_columns)
        pitch = 8.5 if column_count > 1 else self.pitch * (0.8 if canvas.is_narrow(self.ax) else 1)
        height = min(
            pitch * (-(-row_count // column_count) + 0.8),
            MAX_HEIGHT / (1 + (row_count > MAX_LABELED_ROWS)),
        )
        canvas.set_height(self.ax, height)
        return column_count, height


def _slice_colors(colors: Any, rows: slice) -> Any:
    return colors[rows] if isinstance(colors, np.ndarray) else colors


def _configure_x_axis(
    panel: Axes,
    x_axis: tuple[float, float] | list[str],
    width: float,
    font_size: float,
    label_height: float,
) -> None:
    if isinstance(x_axis, list):
        panel.set_xlim(-0.5, len(x_axis) - 0.5)
        panel.spines[:].set_visible(False)
        fitting.set_column_labels(panel, x_axis, width / len(x_axis), font_size, label_height)
        return
    low, high = x_axis
    bins = int(np.clip(width // (3.2 * font_size), 1, 6))
    ticks = MaxNLocator(bins, steps=[1, 2, 5, 10], min_n_ticks=2).tick_values(low, high)
    panel.set(xticks=[tick for tick in ticks if low <= tick <= high], xlim=x_axis)
    panel.tick_params(axis="x", labelsize=font_size, length=2.5, pad=2)
    panel.xaxis.grid(color=canvas.GRID_COLOR, linewidth=0.6)
