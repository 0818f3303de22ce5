"""The confusion matrix of segment classes."""

import numpy as np
from matplotlib.axes import Axes

from pantk.analysis.confusion import Confusion
from pantk.display.text import shorten_names
from pantk.metrics.rules import Rules

from . import canvas, fitting

MAX_LABELED_CLASSES = 160


def draw_confusion(rules: Rules, table: Confusion, top: int | None, ax: Axes | None) -> Axes:
    counts, class_count = table.counts, table.classes
    names = shorten_names([*table.truth, *table.pred])
    row_count, column_count = counts.shape
    matrix_width = (
        min(max(0.27 * column_count, 1.5), 5.4)
        if column_count <= 50 or column_count > MAX_LABELED_CLASSES
        else 0.09 * column_count
    )
    margin = 0.4 + 0.06 * max(map(len, names.values()))
    ax = canvas.prepare_axes(ax, max(matrix_width + margin + 0.3, 4.5), 3)
    selection = (
        f" ({top} most confused of {class_count:,} classes)" if top and top < class_count else ""
    )
    title = f"Confusion of segments{selection}: {rules}"
    if not class_count:
        return canvas.draw_no_data(ax, title)

    percentages = 100 * table.row_fractions
    image = ax.imshow(
        np.ma.masked_where(counts == 0, percentages), cmap="Blues", vmin=-10, vmax=100,
        interpolation="nearest", aspect="auto",
    )  # fmt: skip
    for draw_line, length in ((ax.axhline, row_count), (ax.axvline, column_count)):
        draw_line(length - 1.5, color=canvas.get_text_color(), linewidth=0.6)
    ax.spines[:].set_visible(True)
    ax.set(xlabel="Predicted", ylabel="Truth", xticks=[], yticks=[])
    entries = [(canvas.create_swatch("none"), "Share of the class:")] + [
        (canvas.create_swatch(image.to_rgba(np.array([percentage]))[0]), f"{percentage}%")
        for percentage in (1, 50, 100)
    ]
    canvas.set_heading(ax, title, entries, handlelength=0.9)
    width, height = canvas.get_size_in_points(ax)
    label_width = min(
        fitting.measure_max_width(ax, [*names.values()], canvas.SMALL_FONT_SIZE) + 1, 0.3 * width
    )
    label_height, cell_width = label_width, (width - label_width - 3) / column_count
    if canvas.is_resizable(ax):
        canvas.set_height(ax, height := row_count * min(cell_width, 36))
    else:
        label_height = min(label_width, 0.3 * height)
        height -= label_height + 3
    font_size, step = fitting.choose_font_size(
        height / row_count, canvas.SMALL_FONT_SIZE - canvas.is_narrow(ax)
    )
    text_width = fitting.measure_max_width(ax, [*names.values()], font_size)
    font_size = min(font_size, max(font_size * label_width / text_width, 5.5))
    row_labels = fitting.truncate_to_width(
        ax, [names[n] for n in table.truth], font_size, label_width
    )
    fitting.set_row_labels(ax, np.arange(row_count), row_labels, font_size, step)
    fitting.set_column_labels(
        ax, [names[n] for n in table.pred], cell_width, font_size, label_height
    )
    if step == 1:
        for draw_lines, count, length in (
            (ax.hlines, row_count, column_count),
            (ax.vlines, column_count, row_count),
        ):
            draw_lines(
                np.arange(count - 1) + 0.5, -0.5, length - 0.5, canvas.GRID_COLOR, linewidth=0.4
            )
    canvas.set_heading(ax, title, entries, handlelength=0.9)
    _draw_counts(ax, counts, percentages)
    return ax


def _draw_counts(ax: Axes, counts: np.ndarray, percentages: np.ndarray) -> None:
    cell_size = min(canvas.get_size_in_points(ax)) / max(counts.shape)
    if cell_size < 11:
        return
    for row, column in np.argwhere(counts):
        count = counts[row, column]
        text = str(count) if count < 10_000 else f"{count / 1000:.0f}k"
        font_size = min(canvas.SMALL_FONT_SIZE, 1.4 * cell_size / max(len(text), 3))
        if font_size < fitting.MIN_FONT_SIZE:
            text, font_size = f"{count / 1000:.0f}k", fitting.MIN_FONT_SIZE
        ax.text(
            column, row, text, ha="center", va="center_baseline", in_layout=False,
            fontsize=font_size, color="white" if percentages[row, column] > 55 else "black",
        )  # fmt: skip
