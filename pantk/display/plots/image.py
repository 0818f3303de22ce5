"""One image: the truth, and each model's prediction and errors."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage

from pantk.analysis.causes import CAUSES, WRONG_CLASS
from pantk.core.keys import take_with_default
from pantk.display import text
from pantk.display.colors import CAUSE_COLORS, list_other_colors
from pantk.display.text import shorten_names, truncate_text
from pantk.errors import InputError
from pantk.metrics.matching import CROWD
from pantk.scenes.scene import Scene

from . import canvas
from .labels import label_regions
from .rasters import SceneRenderer

MAX_HEIGHT = 8.5
"""The preferred maximum height of the figure, in inches."""
SMALL_ERROR_AREA, MAX_CIRCLES = 9.0, 60
"""An error smaller than this area in square points is circled, unless there are too many."""


def draw_image(
    scenes: Mapping[str, Scene],
    photo: np.ndarray | None,
    labels: bool,
    ax: Sequence[Axes] | np.ndarray | None,
    width: float | None = None,
) -> np.ndarray:
    """`scenes` is keyed by model. Return the axes of the truth, and then two for each model."""
    first_scene, panel_count = next(iter(scenes.values())), 1 + 2 * len(scenes)
    if ax is not None and len(panels := np.array(ax, object).ravel()) != panel_count:
        raise InputError(
            f"ax must be {panel_count} axes, as from plt.subplots(1, {panel_count}), "
            f"got {len(panels)}."
        )
    width = canvas.validate_width(ax, width)
    if ax is None:
        panels = _create_panels(first_scene.view.proportions, panel_count, width)
    renderers = [SceneRenderer(scene, photo) for scene in scenes.values()]
    location = ", ".join(
        filter(None, [f"image {truncate_text(first_scene.image)}", str(first_scene.view)])
    )
    renderers[0].draw_side(panels[0], 0, f"Truth: {location}")
    for renderer, name, (pred_ax, error_ax) in zip(
        renderers, shorten_names(scenes).values(), panels[1:].reshape(-1, 2), strict=True
    ):
        pred_title, error_title = _format_titles(renderer.scene, name if len(scenes) > 1 else None)
        renderer.draw_side(pred_ax, 1, pred_title)
        renderer.draw_errors(error_ax, error_title)
    if first_scene.view.step > 1:
        panels[0].set_xlabel(f"Sampled every {first_scene.view.step} pixels", size=6)
    _add_error_legend(first_scene, panels[-1], owns_figure=ax is None)
    for panel in panels if ax is None else ():
        panel.set_anchor("W")  # leaves space for the title of a narrow image

    canvas.wrap_titles(list(panels))
    for panel in panels:
        panel.apply_aspect()
    has_labels = labels and len(first_scene.categories) > 1
    if has_labels:
        _label_segments(panels[0], renderers[0], 0)
    for renderer, (pred_ax, error_ax) in zip(renderers, panels[1:].reshape(-1, 2), strict=True):
        _annotate_panels(renderer, pred_ax, error_ax, has_labels)
    return panels


def _create_panels(aspect: float, panel_count: int, width: float | None) -> np.ndarray:
    """Create the largest panels that fit the page. Each prediction stays above its errors."""
    rows_per_cell, cell_count = (1, 3) if panel_count == 3 else (2, (panel_count + 1) // 2)
    is_strip = aspect < 0.28  # very wide images are easier to compare when stacked vertically
    width = width or (8 if is_strip else min(cell_count * float(np.clip(3 / aspect, 2.7, 4)), 12))
    min_columns = (
        1
        if is_strip
        else min(cell_count, max(int(width / 2.2), 1 if rows_per_cell == 1 else 2 + cell_count % 2))
    )
    for column_count in range(min_columns, max(min(cell_count, int(width / 0.8)), min_columns) + 1):
        row_count = rows_per_cell * -(-cell_count // column_count)
        panel_width = width / column_count - 0.08
        height = (
            row_count * (min(panel_width * aspect, 5) + (0.25 if panel_width > 2.6 else 0.34)) + 0.4
        )
        if height <= MAX_HEIGHT:
            break
    grid = canvas.create_figure(width, height).subplots(row_count, column_count, squeeze=False)
    panels = grid.reshape(-1, rows_per_cell, column_count).swapaxes(1, 2).ravel()
    used_indices = (
        np.delete(np.arange(panel_count + 1), 1) if rows_per_cell == 2 else np.arange(panel_count)
    )
    for unused_ax in np.delete(panels, used_indices):
        unused_ax.set_axis_off()
    return panels[used_indices]


def _format_titles(scene: Scene, model: str | None) -> tuple[str, str]:
    rules, scores = scene.rules, scene.scores
    score = text.format_percent(scores["pq"], "undefined")
    suffix = " in all" if str(scene.view) else ""
    counts = f"{scores['fn']:,} FN, {scores['fp']:,} FP, {scores['tp']:,} TP{suffix}"
    return (
        f"{model or 'Prediction'}: {rules.name} {score} at {rules.criterion}",
        f"{model or 'Errors'}: {counts}",
    )


def _format_segment_label(scene: Scene, index: int) -> str:
    name = truncate_text(text.get_class_name(scene.categories, scene.segments.category[index]), 20)
    return f"{name} (crowd)" if scene.segments.outcome[index] == CROWD else name


def _format_error_label(scene: Scene, index: int) -> str:
    """Return the segment's label, or "truth → prediction" for a wrong class."""
    outcomes = scene.segments
    indices = (
        sorted([index, outcomes.nearest[index]])
        if outcomes.cause[index] == WRONG_CLASS
        else [index]
    )
    return " → ".join(_format_segment_label(scene, i) for i in indices)


def _label_segments(ax: Axes, renderer: SceneRenderer, side: int) -> None:
    """Label only the selected classes, since large faded regions would use all the labels."""
    scene, segment_map = renderer.scene, renderer.segment_maps[side]
    selected_map = np.where(
        take_with_default(scene.segments.selected, segment_map, False), segment_map, -1
    )
    label_regions(ax, selected_map, lambda index: _format_segment_label(scene, index), scene.view)


def _annotate_panels(
    renderer: SceneRenderer, pred_ax: Axes, error_ax: Axes, has_labels: bool
) -> None:
    scene, view = renderer.scene, renderer.scene.view
    error_map = scene.overlay.attribution[scene.pairs]
    if has_labels:
        _label_segments(pred_ax, renderer, 1)
        label_regions(error_ax, error_map, lambda index: _format_error_label(scene, index), view)
    areas = (
        np.bincount(error_map[error_map >= 0])
        * np.prod(canvas.get_size_in_points(error_ax))
        / error_map.size
    )
    small_indices = np.flatnonzero((areas > 0) & (areas < SMALL_ERROR_AREA))
    if 0 < len(small_indices) <= MAX_CIRCLES:
        boxes = ndimage.find_objects(np.maximum(error_map + 1, 0))
        y, x = (
            [
                pixels[(boxes[index][axis].start + boxes[index][axis].stop - 1) // 2]
                for index in small_indices
            ]
            for axis, pixels in enumerate(view.plane)
        )
        edge_colors = [CAUSE_COLORS[CAUSES[cause]] for cause in scene.segments.cause[small_indices]]
        error_ax.scatter(
            x, y, 60, facecolors="none", edgecolors=edge_colors, lw=0.7, label="small errors"
        )


def _add_error_legend(scene: Scene, last_ax: Axes, *, owns_figure: bool) -> None:
    colors = CAUSE_COLORS | list_other_colors(selection=not scene.segments.selected.all())
    entries = [
        (canvas.create_swatch(color, edgecolor="grey", linewidth=0.4), name.replace("_", " "))
        for name, color in colors.items()
    ]
    if owns_figure:
        figure = canvas.get_figure(last_ax)
        width = figure.get_figwidth()
        font_size = canvas.SMALL_FONT_SIZE - 1.5 * (width < canvas.NARROW_WIDTH)
        canvas.add_legend(
            figure,
            entries,
            72 * width - 12,
            loc="outside lower right",
            fontsize=font_size,
            borderpad=0,
        )
    else:
        canvas.add_legend(
            last_ax, entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, borderpad=0
        )
