"""Crops around errors, with the truth next to each model's prediction."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from pantk.display import text
from pantk.display.text import shorten_names, truncate_text
from pantk.errors import InputError
from pantk.scenes.scene import Scene

from . import canvas, fitting
from .fitting import LITERAL
from .rasters import SceneRenderer

PANEL_WIDTH, MIN_PANEL_WIDTH, PANELS_PER_ROW = 1.5, 1.0, 6
"""The default and minimum panel widths in inches, and the default number of panels per row."""
type Crop = tuple[Sequence[Scene], np.ndarray | None]
"""A scene for each model, and the background photo."""


def draw_gallery(
    title: str,
    models: Sequence[str],
    crops: Sequence[Crop],
    ax: Sequence[Axes] | np.ndarray | None,
    width: float | None = None,
) -> np.ndarray:
    """Return the axes over (crop, panel). The panels are the truth, and then each model."""
    shape = len(crops), 1 + len(models)
    canvas.validate_width(ax, width)
    if ax is None:
        panels = _create_panels(title, *shape, width)
    else:
        user_axes = np.array(ax, object).ravel()
        if len(user_axes) < np.prod(shape):
            raise InputError(
                f"ax must be {np.prod(shape)} axes, as from plt.subplots{shape}, "
                f"got {len(user_axes)}."
            )
        for unused_ax in user_axes[np.prod(shape) :]:
            unused_ax.set_axis_off()
        panels = user_axes[: np.prod(shape)].reshape(shape)
    names = list(shorten_names(models, 20).values())
    texts = []
    for (scenes, photo), (truth_ax, *pred_axes) in zip(crops, panels, strict=True):
        renderers = [SceneRenderer(scene, photo, highlight_focus=True) for scene in scenes]
        renderers[0].draw_side(truth_ax, 0, "")
        texts.append(
            (truth_ax, _add_caption(truth_ax), [("Truth", ""), _describe_side(scenes[0], False)], 1)
        )
        for renderer, name, panel in zip(renderers, names, pred_axes, strict=True):
            renderer.draw_side(panel, 1, "")
            scene = renderer.scene
            description = (
                _describe_side(scene, True) if len(models) == 1 else ("", _format_outcome(scene))
            )
            texts.append((panel, _add_caption(panel), [(name, ""), description], 1))
        heading = truth_ax.set_title(
            "-\n-", loc="left", fontsize=canvas.SMALL_FONT_SIZE, pad=3, **LITERAL
        )
        texts.append(
            (truth_ax, heading, _format_heading(scenes[0], with_outcome=len(models) == 1), 2)
        )
        for panel in (truth_ax, *pred_axes) if len(scenes[0].view.dims) == 1 else ():
            panel.set_aspect(scenes[0].view.aspect / scenes[0].view.proportions)
    if texts:
        canvas.apply_layout(panels[0, 0])
    for panel, artist, lines, span in texts:
        panel_width = 72 * panel.get_position(original=True).width * panel.figure.bbox.width
        fitting.shrink_to_fit(artist, lines, span * panel_width / panel.figure.dpi - 5)
    return panels


def _create_panels(
    title: str, crop_count: int, panels_per_crop: int, width: float | None
) -> np.ndarray:
    """Create the axes. A crop's panels are in one row, or several if they exceed `width`."""
    max_per_line = PANELS_PER_ROW if width is None else max(int((width - 0.1) / MIN_PANEL_WIDTH), 2)
    line_count = -(-panels_per_crop // max_per_line)
    panels_per_line = -(-panels_per_crop // line_count)
    column_count = (
        int(np.clip(max_per_line // panels_per_line, 1, max(crop_count, 1)))
        if line_count == 1
        else 1
    )
    width = width or max(column_count * (panels_per_line * PANEL_WIDTH + 0.2), 5)
    pitch = min((width / column_count - 0.2) / panels_per_line, PANEL_WIDTH + 0.1)
    crop_height = line_count * (pitch + 0.3) + 0.38
    figure = canvas.create_figure(width, 1)
    figure.set_layout_engine("none")  # a fixed grid: solving for dozens of axes takes seconds
    font_size = canvas.FONT_SIZE + 1 - 1.5 * (width < canvas.NARROW_WIDTH)
    heading = figure.suptitle(title, x=0.1 / width, ha="left", fontsize=font_size, **LITERAL)
    fitting.wrap_text(heading, 72 * (width - 0.2))
    top = 0.1 + heading.get_window_extent().height / figure.dpi
    height = top + -(-crop_count // column_count) * crop_height + 0.05
    figure.set_figheight(height)
    heading.set_y(1 - 0.05 / height)
    panels = np.empty((crop_count, panels_per_crop), object)
    for crop, panel in np.ndindex(panels.shape):
        (row, column), (line, position) = divmod(crop, column_count), divmod(panel, panels_per_line)
        left = 0.1 + column * (panels_per_line * pitch + 0.2) + position * pitch
        panel_size = pitch - 0.04
        bottom = height - top - row * crop_height - 0.38 - line * (pitch + 0.3) - panel_size
        box = left / width, bottom / height, panel_size / width, panel_size / height
        panels[crop, panel] = figure.add_axes(box, anchor="NW")
    return panels


def _add_caption(ax: Axes) -> Text:
    """Add a two-line placeholder, to be replaced once the layout determines the width."""
    return ax.set_xlabel("-\n-", fontsize=7, labelpad=2, loc="left", **LITERAL)


def _format_class_name(scene: Scene, index: int, limit: int = 18) -> str:
    return truncate_text(
        text.get_class_name(scene.categories, scene.segments.category[index]), limit
    )


def _format_heading(scene: Scene, *, with_outcome: bool) -> list[tuple[str, str]]:
    index = scene.focus
    outcome = f": {text.describe_outcome(scene.segments, index)}" if with_outcome else ""
    slices = "".join(f", {dim} = {position}" for dim, position in scene.view.slice_indices.items())
    return [
        (_format_class_name(scene, index, 26), outcome),
        (f"image {truncate_text(scene.image, 26)}", slices),
    ]


def _describe_side(scene: Scene, is_pred: bool) -> tuple[str, str]:
    """Describe the focus segment if it is on this side, or else its counterpart."""
    outcomes, index = scene.segments, scene.focus
    if outcomes.is_pred[index] == is_pred:
        return _format_class_name(scene, index), f", {outcomes.area[index]:,} {scene.view.unit}"
    name, overlap = text.describe_counterpart(scene.categories, outcomes, index)
    return truncate_text(name, 18), overlap


def _format_outcome(scene: Scene) -> str:
    outcomes, index = scene.segments, scene.focus
    if index < 0:
        return ""
    if outcomes.iou[index] > 0:
        return f"matched, IoU {outcomes.iou[index]:.2f}"
    return text.describe_outcome(outcomes, index)
