"""Places labels next to points and on regions, avoiding markers, labels and small regions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage

from pantk.scenes.viewport import Viewport

from . import canvas
from .fitting import LITERAL

ADJACENT_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))
CENTERED = ((0, 0),)
MAX_LABELS = 12
MIN_AREA_RATIO = 4
"""A label may overlap only connected components of at least this multiple of its area."""


def draw_labels(
    ax: Axes,
    points: np.ndarray,
    names: Sequence[str],
    radii: np.ndarray,
    *,
    sides: Sequence[Sequence[tuple[int, int]]] | None = None,
    markers: np.ndarray | None = None,
    is_box_allowed: Callable[[np.ndarray], bool] = lambda box: True,
    has_leader_lines: bool = False,
    **style: Any,
) -> None:
    """Label `points` in order, each on the first free side in `sides`, or not at all.

    `radii` are the label offsets, in points. `markers` are (x, y, radius) to leave uncovered.
    `is_box_allowed` can reject a box, given its corners in data coordinates. `has_leader_lines`
    connects each label to its point by a line. The figure's layout must already be applied.
    """
    scale = canvas.get_figure(ax).dpi / 72
    occupied_boxes = np.empty((0, 4))
    if markers is not None:
        centers, half_sizes = ax.transData.transform(markers[:, :2]), markers[:, 2:] * scale * 0.8
        occupied_boxes = np.hstack([centers - half_sizes, centers + half_sizes])
    low, high = ax.bbox.get_points()
    sides = sides or [ADJACENT_SIDES] * len(names)
    for point, name, radius, point_sides in zip(points, names, radii, sides, strict=True):
        text = ax.annotate(
            name, tuple(point), (0, 0), textcoords="offset points", ha="center", va="center",
            **LITERAL, **style,
        )  # fmt: skip
        text.set_in_layout(False)
        half_size = np.array(text.get_window_extent().size) / 2 + 1.2 * scale
        anchor = ax.transData.transform(point)
        for side in np.array(point_sides):
            center = anchor + side * (half_size + radius * scale / max(np.hypot(*side), 1))
            if not side.any():
                center = np.clip(center, low + half_size, high - half_size)
            box = np.concatenate([center - half_size, center + half_size])
            is_inside = (box[:2] >= low - 0.5).all() and (box[2:] <= high + 0.5).all()
            overlaps = (occupied_boxes[:, :2] < box[2:]) & (occupied_boxes[:, 2:] > box[:2])
            is_free = not overlaps.all(1).any()
            if (
                is_inside
                and is_free
                and is_box_allowed(ax.transData.inverted().transform(box.reshape(2, 2)))
            ):
                text.set_position(tuple((center - anchor) / scale))
                occupied_boxes = np.vstack([occupied_boxes, box])
                if has_leader_lines and side.any():
                    ends = ax.transData.inverted().transform([anchor, center - side * half_size])
                    ax.plot(*ends.T, color="black", linewidth=0.5, scalex=False, scaley=False)
                break
        else:
            text.remove()


def label_regions(
    ax: Axes, segment_map: np.ndarray, get_label: Callable[[int], str], view: Viewport
) -> None:
    """Label the largest regions with an index >= 0: inside them, next to them, or not at all."""
    step = -(-max(segment_map.shape) // 400)
    downsampled = segment_map[::step, ::step]
    areas = np.bincount(segment_map[segment_map >= 0])
    largest_indices = [
        index for index in np.argsort(-areas, kind="stable")[:MAX_LABELS] if index in downsampled
    ]
    if not largest_indices:
        return
    is_interior = np.zeros(downsampled.shape, bool)
    without_border = np.s_[1:-1, 1:-1] if len(downsampled) > 1 else np.s_[:, 1:-1]
    is_interior[without_border] = (
        ndimage.minimum_filter(downsampled, 3)[without_border] == downsampled[without_border]
    )
    is_interior &= ndimage.maximum_filter(downsampled, 3) == downsampled
    # Unlike the centroid, the pixel farthest from the edge is inside even a ring or a split region.
    distances = ndimage.distance_transform_cdt(is_interior)
    anchor_indices = np.array(
        [np.where(downsampled == index, distances, -1).argmax() for index in largest_indices]
    )
    y, x = np.unravel_index(anchor_indices, downsampled.shape)
    points = np.column_stack([np.array(view.plane[1])[x * step], np.array(view.plane[0])[y * step]])
    origin, steps = np.array(view.extent)[[0, 3]], [view.plane[1].step, view.plane[0].step]
    # Each connected component of a region, such as one in a row of poles, must stay visible.
    components, sizes = _label_components(segment_map)

    def is_box_allowed(box: np.ndarray) -> bool:
        (left, top), (right, bottom) = np.sort((box - origin) / steps, axis=0).clip(0).astype(int)
        covered = components[top : bottom + 1, left : right + 1]
        return bool((sizes[covered] >= MIN_AREA_RATIO * covered.size).all())

    scale = canvas.get_size_in_points(ax)[0] / downsampled.shape[1]
    sides = (*CENTERED, *ADJACENT_SIDES[2:4], *ADJACENT_SIDES[:2])
    draw_labels(
        ax, points, [get_label(index) for index in largest_indices],
        (distances[y, x] + 1) * scale + 3, sides=[sides] * len(largest_indices),
        is_box_allowed=is_box_allowed, has_leader_lines=True, fontsize=6.5, color="white",
        bbox={"boxstyle": "round,pad=0.15", "facecolor": "#000000A0", "linewidth": 0},
    )  # fmt: skip


def _label_components(segment_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a map of the connected components, and their areas. 0 is outside all regions."""
    components, count = np.zeros(segment_map.shape, np.int32), 0
    for index, box in enumerate(ndimage.find_objects(np.maximum(segment_map + 1, 0))):
        if box is not None:
            local_labels, local_count = ndimage.label(segment_map[box] == index)
            components[box] += np.where(local_labels > 0, local_labels + count, 0)
            count += local_count
    sizes = np.bincount(components.ravel()).astype(float)
    sizes[0] = np.inf
    return components, sizes
