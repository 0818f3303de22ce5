"""Draws label maps: fills, borders between adjacent segments, and outlines."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes

from pantk.core.categories import Categories
from pantk.core.encodings import BACKGROUND
from pantk.core.keys import factorize_pairs
from pantk.display.colors import (
    UNLABELED_RGB,
    compute_error_colors,
    compute_shade_keys,
    compute_side_colors,
    count_color_variants,
    get_class_colors,
)
from pantk.scenes.scene import CORRECT, OTHER_CLASS, Scene
from pantk.scenes.viewport import Viewport

from . import canvas
from .fitting import LITERAL

BORDER_STYLE: dict[str, Any] = {"color": "white", "linewidth": 0.45, "label": "borders"}
MAX_BORDER_LENGTH = 100_000
"""The maximum total border length in pixels. Longer borders would cover the image."""
type EdgeMasks = tuple[np.ndarray, np.ndarray]
"""Masks of the pixels with a border below them, and of those with one to their right."""


def draw_raster(ax: Axes, rgb: np.ndarray, view: Viewport, title: str) -> None:
    pixels = np.rint(255 * rgb).astype(np.uint8)
    # Antialiasing keeps thin structures visible in a large image, but would blur a small one.
    interpolation = "nearest" if min(view.shape) < 200 else "antialiased"
    ax.imshow(
        pixels, extent=view.extent, origin="upper", aspect=view.aspect, interpolation=interpolation
    )
    ax.set(xticks=[], yticks=[], xlim=view.extent[:2], ylim=view.extent[2:])
    ax.grid(False)
    ax.spines[:].set(visible=True, color="grey", linewidth=0.5)
    ax.set_title(title, loc="left", fontsize=canvas.FONT_SIZE, pad=4, **LITERAL)


def _pair_adjacent_pixels(pixels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(pixels[:-1], pixels[1:]), (pixels[:, :-1], pixels[:, 1:])]


def find_shared_edges(segment_map: np.ndarray, group_keys: np.ndarray) -> EdgeMasks:
    """Find edges between segments with equal `group_keys`, which color may not separate."""
    masks = []
    for a, b in _pair_adjacent_pixels(segment_map):
        edge = (a != b) & (a >= 0) & (b >= 0)
        edge[edge] = group_keys[a[edge]] == group_keys[b[edge]]
        masks.append(edge)
    return masks[0], masks[1]


def draw_edges(ax: Axes, view: Viewport, edges: EdgeMasks, **style: Any) -> None:
    """Draw `edges` as lines, whose width is independent of the image resolution."""
    if not 0 < sum(map(np.count_nonzero, edges)) <= MAX_BORDER_LENGTH:
        return
    strokes = []
    for mask, order in ((edges[0], 1), (edges[1].T, -1)):
        line, ends = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
        strokes.append(np.stack([ends, line + 1][::order], axis=1).reshape(-1, 2, 2))
    points = np.pad(
        np.vstack(strokes).astype(float), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan
    )
    (y, x), (left, _, _, top) = view.plane, view.extent
    ax.plot(
        left + x.step * points[..., 0].ravel(), top + y.step * points[..., 1].ravel(),
        scalex=False, scaley=False, solid_capstyle="projecting", snap=False,
        rasterized=len(points) > 20_000,
        **style,
    )  # fmt: skip


def draw_outline(ax: Axes, view: Viewport, mask: np.ndarray, *, is_bold: bool = True) -> None:
    """Outline `mask` in black and white, which is visible on any color."""
    below, right = (a != b for a, b in _pair_adjacent_pixels(mask))
    stroke = patheffects.withStroke(linewidth=1.5 if is_bold else 0.9, foreground="black")
    draw_edges(
        ax, view, (below, right), color="white", linewidth=0.7 if is_bold else 0.3,
        path_effects=[stroke], label="outline",
    )  # fmt: skip


def compute_color_codes(categories: Categories, category: np.ndarray) -> np.ndarray:
    """Return each class color as an integer. Classes share colors if there are many."""
    unique_ids, inverse = np.unique(category, return_inverse=True)
    colors = get_class_colors(categories, unique_ids)
    return (255 * colors @ [65536, 256, 1]).round()[inverse]


def resolve_color_conflicts(
    keys: np.ndarray,
    segment_map: np.ndarray,
    edges: EdgeMasks,
    is_mutable: np.ndarray,
    key_count: int,
) -> None:
    """Change `keys` of mutable segments that touch a segment of the same color, if possible."""
    endpoints = [
        [side[edge] for side in pair]
        for pair, edge in zip(_pair_adjacent_pixels(segment_map), edges, strict=True)
    ]
    a, b = np.concatenate([*endpoints, *(pair[::-1] for pair in endpoints)], axis=1)
    first_indices = factorize_pairs(a, b)[1]
    a, b = a[first_indices], b[first_indices]
    for index in np.unique(a[(keys[a] == keys[b]) & is_mutable[a]])[::-1]:
        neighbor_keys = keys[b[a == index]]
        candidates = (keys[index] + np.arange(key_count)) % key_count
        keys[index] = candidates[np.isin(candidates, neighbor_keys).argmin()]


class SceneRenderer:
    """Draws a scene's panels. `highlight_focus` fades all but the focus and its counterpart."""

    def __init__(
        self, scene: Scene, photo: np.ndarray | None, *, highlight_focus: bool = False
    ) -> None:
        self.scene, self.photo, self.highlight_focus = scene, photo, highlight_focus
        overlay, outcomes = scene.overlay, scene.segments
        self.segment_maps = overlay.truth[scene.pairs], overlay.pred[scene.pairs]
        group_keys = compute_color_codes(scene.categories, outcomes.category)
        self.edges = [
            find_shared_edges(segment_map, group_keys) for segment_map in self.segment_maps
        ]
        self.color_keys = compute_shade_keys(scene)
        key_count = count_color_variants(scene.categories)
        resolve_color_conflicts(
            self.color_keys, self.segment_maps[0], self.edges[0], ~outcomes.is_pred, key_count
        )
        is_matched = outcomes.is_pred & (outcomes.partner >= 0)
        self.color_keys[is_matched] = self.color_keys[outcomes.partner[is_matched]]
        resolve_color_conflicts(
            self.color_keys, self.segment_maps[1], self.edges[1], ~is_matched, key_count
        )

    def draw_side(self, ax: Axes, side: int, title: str) -> None:
        """Draw the truth (0) or the prediction (1)."""
        scene = self.scene
        segment_indices = (scene.overlay.truth, scene.overlay.pred)[side]
        fill_colors = compute_side_colors(scene, segment_indices, self.color_keys)
        alpha = np.full(len(segment_indices), 1 if self.photo is None else 0.6, np.float32)
        if self.highlight_focus and scene.focus >= 0:
            focus_indices = [
                *scene.segments.find_related_rows(scene.focus),
                scene.segments.counterpart[scene.focus],
            ]
            is_highlighted = (segment_indices >= 0) & np.isin(segment_indices, focus_indices)
            alpha *= np.where(is_highlighted, 1 if self.photo is None else 0.7, 0.35)
        alpha[segment_indices == BACKGROUND] = 0
        background = UNLABELED_RGB[BACKGROUND] if self.photo is None else self.photo
        rgb = background + alpha[scene.pairs, None] * (fill_colors[scene.pairs] - background)
        draw_raster(ax, rgb, scene.view, title)
        draw_edges(ax, scene.view, self.edges[side], **BORDER_STYLE)
        self._draw_focus_outline(ax, side)

    def draw_errors(self, ax: Axes, title: str) -> None:
        scene, error_codes = self.scene, self.scene.overlay.attribution
        rgb = compute_error_colors(scene)[scene.pairs]
        if self.photo is not None:
            background = 0.7 + 0.3 * self.photo.mean(axis=2, keepdims=True)
            alpha = np.select([error_codes == CORRECT, error_codes == OTHER_CLASS], [0, 0.5], 0.9)
            rgb = background + alpha.astype(np.float32)[scene.pairs, None] * (rgb - background)
        draw_raster(ax, rgb, scene.view, title)
        # Separate adjacent segments that are both correct, or that have the same cause of error.
        correct_indices = np.where(error_codes == CORRECT, scene.overlay.truth, -1)
        for segment_indices, group_keys in (
            (correct_indices, scene.segments.is_pred),
            (error_codes, scene.segments.cause),
        ):
            edges = find_shared_edges(segment_indices[scene.pairs], group_keys)
            draw_edges(ax, scene.view, edges, color="#00000080", linewidth=0.4, label="borders")
        self._draw_focus_outline(ax, None)

    def _draw_focus_outline(self, ax: Axes, side: int | None) -> None:
        """Outline the focus segment, with a thinner line on the opposite side's panel."""
        focus = self.scene.focus
        if focus >= 0:
            focus_side = int(self.scene.segments.is_pred[focus])
            mask = self.segment_maps[focus_side] == focus
            draw_outline(ax, self.scene.view, mask, is_bold=side in (focus_side, None))
