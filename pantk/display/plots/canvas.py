"""Figures, titles, legends and font sizes shared by all plots. No global style is changed."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubplotParams
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from pantk.core.categories import Categories
from pantk.display.html_parts import render_tag
from pantk.display.text import shorten_names
from pantk.errors import InputError, is_real

from . import fitting
from .fitting import LITERAL

DEFAULT_WIDTH, NARROW_WIDTH, MIN_WIDTH, MAX_WIDTH = 6.5, 4.5, 2.5, 50
"""In inches. The default is the text width of a page. Below NARROW_WIDTH, fonts are smaller."""
FONT_SIZE, SMALL_FONT_SIZE = 9.0, 8.0
GRID_COLOR = "#80808040"
type LegendEntries = Sequence[tuple[Artist, str]]

_target_heights: WeakKeyDictionary[Axes, float] = WeakKeyDictionary()
"""Target heights in points of axes on figures that pantk created, and resizes to fit them."""
_axes_without_layout: WeakSet[Axes] = WeakSet()
"""User-supplied axes that are the only axes of a figure with the default layout."""
_is_detached = ContextVar("detached", default=False)


@contextmanager
def detach_figures() -> Iterator[None]:
    """Create figures without pyplot, so that notebooks do not show them and none needs closing."""
    token = _is_detached.set(True)
    try:
        yield
    finally:
        _is_detached.reset(token)


def create_figure(width: float, height: float) -> Figure:
    if _is_detached.get():
        figure = Figure((width, height), layout="constrained")
        FigureCanvasAgg(figure)
        return figure
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def validate_width(ax: object, width: float | None) -> float | None:
    if width is not None and ax is not None:
        raise InputError(
            f"width={width!r} sets the width of a new figure, but ax= already has a figure. "
            "Pass only one of them."
        )
    if width is not None and not (is_real(width) and MIN_WIDTH <= width <= MAX_WIDTH):
        raise InputError(
            f"width is in inches and must be from {MIN_WIDTH} to {MAX_WIDTH}, such as 3.3, "
            f"got {width!r}."
        )
    return width


def apply_width(ax: Axes | None, width: float | None) -> Axes | None:
    """Return new axes of `width` inches if it is set, else `ax`. None selects the plot's width."""
    if (width := validate_width(ax, width)) is not None:
        ax = create_figure(width, 3).add_subplot()
        _target_heights[ax] = 0
    return ax


def prepare_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Style and return `ax`, or new axes of about this size. A long heading adds to the height."""
    if ax is None:
        ax = create_figure(width, height).add_subplot()
        _target_heights[ax] = 0
    figure = get_figure(ax)
    if _target_heights.get(ax) == 0:
        set_height(ax, 72 * max(height - 1, 0.5) * (0.7 if is_narrow(ax) else 1))
    elif figure.axes == [ax] and ax.get_subplotspec() and not figure.get_layout_engine():
        default = SubplotParams()
        margins = default.left, default.bottom, default.right, default.top
        if np.allclose(ax.get_position(original=True).extents, margins):
            _axes_without_layout.add(ax)
    return apply_style(ax)


def apply_style(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=SMALL_FONT_SIZE - is_narrow(ax))
    ax.set_axisbelow(True)
    for label in (ax.xaxis.label, ax.yaxis.label):
        label.set_fontsize(FONT_SIZE - is_narrow(ax))
    return ax


def is_resizable(ax: Axes) -> bool:
    return ax in _target_heights


def set_height(ax: Axes, points: float) -> None:
    """Set the target height of the axes, if pantk created their figure."""
    if is_resizable(ax):
        _target_heights[ax] = points


def _get_width_fraction(ax: Axes) -> float:
    """Return the fraction of the figure's width that the axes and their labels occupy."""
    if spec := ax.get_subplotspec():
        return len(spec.colspan) / spec.get_gridspec().ncols
    return ax.get_position(original=True).width


def is_narrow(ax: Axes) -> bool:
    """Whether the axes are about as wide as one column of a two-column page."""
    return bool(_get_width_fraction(ax) * ax.figure.bbox.width / get_figure(ax).dpi < NARROW_WIDTH)


def get_figure(ax: Axes) -> Figure:
    figure: Any = ax.figure
    return figure.figure  # the root figure, even from within a subfigure


def apply_layout(ax: Axes) -> None:
    """Run the layout now, so that positions computed from measurements match the final figure."""
    figure = get_figure(ax)
    if is_resizable(ax):
        _, below, above = measure_margins(ax)
        figure.set_figheight((_target_heights[ax] + below + above + 6) / 72)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    elif ax in _axes_without_layout:  # the default margins would clip the tick labels
        TightLayoutEngine(pad=0.4).execute(figure)
    ax.apply_aspect()


def measure_margins(ax: Axes) -> tuple[float, float, float]:
    """Return the extent of the text left of, below and above the axes, in points."""
    outer: Any = ax.get_tightbbox(for_layout_only=True)
    scale, inner = 72 / get_figure(ax).dpi, ax.bbox
    return (
        scale * (inner.x0 - outer.x0), scale * (inner.y0 - outer.y0), scale * (outer.y1 - inner.y1)
    )  # fmt: skip


def get_size_in_points(ax: Axes) -> tuple[float, float]:
    scale = 72 / get_figure(ax).dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def get_text_color() -> Any:
    """Return the text color of the active matplotlib style, which may be light or dark."""
    return mpl.rcParams["text.color"]


def get_class_labels(categories: Categories) -> list[str]:
    names = categories.get_unique_names()
    labels = shorten_names(names)
    return [labels[name] for name in names]


def create_swatch(color: Any, **style: Any) -> Patch:
    return Patch(facecolor=color, **style)


def add_legend(
    owner: Any, entries: LegendEntries, max_width: float | None = None, **style: Any
) -> Legend:
    """Add a legend. With `max_width`, in points, use as many columns as fit."""
    style = {
        "frameon": False,
        "handlelength": 1.2,
        "handletextpad": 0.5,
        "fontsize": SMALL_FONT_SIZE,
    } | style
    handles, count = [handle for handle, _ in entries], len(entries)
    column_counts = sorted(
        {-(-count // row_count) for row_count in range(1, count + 1)}, reverse=True
    )
    for column_count in column_counts if max_width else [style.pop("ncols")]:
        # Set the labels afterwards, since matplotlib hides those that start with an underscore.
        legend = owner.legend(
            handles, ["-"] * count, columnspacing=1.1, ncols=column_count, **style
        )
        for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=label, **LITERAL)
        fits = (
            not max_width or legend.get_window_extent().width * 72 / legend.figure.dpi <= max_width
        )
        if fits or column_count == 1:
            break
        legend.remove()
    return legend


def set_heading(ax: Axes, title: str, entries: LegendEntries = (), **style: Any) -> None:
    """Set the title, and below it a legend with as many rows as needed, outside the data area.

    If the axes are too narrow, both start at the left edge of the y-axis labels.
    """
    if old_legend := ax.get_legend():
        old_legend.remove()
    apply_layout(ax)
    if _wrap_label(ax.xaxis.label, get_size_in_points(ax)[0]):
        apply_layout(ax)
    figure, has_narrow_axes, width = get_figure(ax), is_narrow(ax), get_size_in_points(ax)[0]
    font_size, height = FONT_SIZE + 1 - 1.5 * has_narrow_axes, 0.0
    title_width = fitting.measure_width(ax, title, font_size)
    left = measure_margins(ax)[0] if has_narrow_axes or title_width > width else 0
    max_width, shift = width + left - 2, ScaledTranslation(-left / 72, 0, figure.dpi_scale_trans)
    if entries:
        legend_transform = (
            ax.transAxes + shift + ScaledTranslation(0, 4 / 72, figure.dpi_scale_trans)
        )
        legend = add_legend(
            ax, entries, max_width, loc="lower left", bbox_to_anchor=(0, 1),
            bbox_transform=legend_transform, borderaxespad=0, borderpad=0, labelspacing=0.3,
            fontsize=SMALL_FONT_SIZE - 1.5 * has_narrow_axes, **style,
        )  # fmt: skip
        height = legend.get_window_extent().height * 72 / figure.dpi + 3
    text = ax.set_title(title, loc="left", fontsize=font_size, pad=height + 7, y=1, **LITERAL)
    text.set_transform(text.get_transform() + shift)
    prefix, colon, rules = title.partition(": ")
    if title_width > max_width >= fitting.measure_width(ax, prefix + colon, font_size):
        text.set_text(f"{prefix}:\n{rules}")
    fitting.wrap_text(text, max_width)
    apply_layout(ax)
    if _wrap_label(ax.yaxis.label, get_size_in_points(ax)[1] + 12):
        set_heading(ax, title, entries, **style)


def _wrap_label(label: Any, max_width: float) -> bool:
    """Wrap `label` to `max_width` points, and return whether its text changed."""
    original_text = label.get_text()
    fitting.wrap_text(label, max(max_width, 60))
    return label.get_text() != original_text


def wrap_titles(panels: Sequence[Axes]) -> None:
    """Wrap each title to the width that the layout assigns to its axes."""
    titles = [ax.get_title("left") for ax in panels]
    fractions = list(map(_get_width_fraction, panels))
    # An overflowing title would make the layout shrink its axes, so wrap to an estimate first.
    for has_layout in (False, True):
        for ax, title, fraction in zip(panels, titles, fractions, strict=True):
            figure_width = 72 * ax.figure.bbox.width / get_figure(ax).dpi
            cell_width = fraction * figure_width
            font_size = FONT_SIZE if cell_width > 180 else 7.5 if cell_width > 125 else 6
            text = ax.set_title(
                title, loc="left", fontsize=font_size, pad=font_size / 2.25, **LITERAL
            )
            axes_width = figure_width * ax.get_position(original=True).width
            fitting.wrap_text(text, axes_width if has_layout else cell_width - 8)
        apply_layout(panels[0])


def draw_no_data(ax: Axes, title: str, message: str = "Nothing to score") -> Axes:
    """Show `message` instead of empty axes, which would look like a score of 0."""
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", fontsize=FONT_SIZE)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    set_heading(ax, title)
    return ax


def render_image_tag(figure: Figure, alt: str) -> Markup:
    """Render the figure as a self-contained <img>, with enough pixels for high-DPI screens."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160)
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    width = round(figure.get_figwidth() * 96)
    return render_tag("img", alt=alt, width=width, style="max-width:100%;height:auto", src=source)
