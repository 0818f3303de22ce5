"""Renders a scene as a flat-shaded RGB image that is aligned with its truth."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from .geometry import make_ellipse
from .scene import Polygon, SyntheticScene

_OVERSAMPLING = 3
_SKY_COLORS = {  # at the top, and at the horizon
    "clear": ((104, 168, 226), (222, 236, 242)),
    "rain": ((104, 116, 136), (178, 188, 198)),
    "fog": ((200, 205, 212), (216, 219, 222)),
}
_VISIBILITY = {"clear": 420.0, "rain": 130.0, "fog": 30.0}  # metres


def render_photo(scene: SyntheticScene) -> np.ndarray:
    """Render `scene` as a uint8 array of shape (height, width, 3)."""
    height, width = scene.truth.labels.shape
    canvas = _render_sky(scene, width * _OVERSAMPLING, height * _OVERSAMPLING)
    draw = ImageDraw.Draw(canvas, "RGBA")
    for item in scene.items:
        for part in item.parts:
            _draw_part(draw, part)
    pixels: np.ndarray = np.asarray(canvas.reduce(_OVERSAMPLING), np.float32)
    if scene.weather == "rain":
        pixels = (0.75 * pixels + 0.25 * pixels.mean(axis=2, keepdims=True)) * (0.8, 0.84, 0.9)
    pixels = _apply_haze(scene, pixels)
    if scene.weather == "rain":
        pixels += (235 - pixels) * _render_rain(scene)[..., None]
    return pixels.round().astype(np.uint8)


def _render_sky(scene: SyntheticScene, width: int, height: int) -> Image.Image:
    top, horizon = np.array(_SKY_COLORS[scene.weather])
    gradient = np.linspace(0, 2, height).clip(0, 1)[:, None, None]
    sky = Image.fromarray((top + (horizon - top) * gradient).astype(np.uint8))
    sky = sky.resize((width, height), Image.Resampling.NEAREST)
    clouds, rng = Image.new("L", sky.size), scene.create_rng("clouds")
    draw, opacity = ImageDraw.Draw(clouds), {"clear": 205, "rain": 50, "fog": 0}[scene.weather]
    for x, y in rng.uniform((0, 0.04), (width / height, 0.3), (5, 2)):
        unit = rng.uniform(0.018, 0.036)
        for offset, relative_height in ((-2, 0.6), (-0.8, 1.2), (0.7, 0.95), (2, 0.5)):
            ellipse = make_ellipse(
                x + offset * unit, y - relative_height * unit, 1.4 * unit, relative_height * unit
            )
            draw.polygon((ellipse * height).ravel().tolist(), fill=opacity)
    sky.paste((255, 255, 255), mask=clouds)
    return sky


def _draw_part(draw: ImageDraw.ImageDraw, part: Polygon) -> None:
    outline = part.outline * _OVERSAMPLING
    draw.polygon(outline.ravel().tolist(), fill=part.color)
    if part.depths is None:
        return
    # Interpolate before dividing by depth, for perspective-correct decals.
    corners = np.c_[outline, np.ones(4)] * part.depths[:, None]
    for left, right, bottom, top, color in part.decals:
        uv_corners = (left, bottom), (right, bottom), (right, top), (left, top)
        points = [
            ((1 - u) * (1 - v), u * (1 - v), u * v, (1 - u) * v) for u, v in uv_corners
        ] @ corners
        draw.polygon((points[:, :2] / points[:, 2:]).ravel().tolist(), fill=color)


def _apply_haze(scene: SyntheticScene, pixels: np.ndarray) -> np.ndarray:
    density = 1 - np.exp(-scene.distance / _VISIBILITY[scene.weather])
    if scene.weather != "fog":
        density[np.isinf(scene.distance)] = 0
    alpha = Image.fromarray((density * 255).astype(np.uint8)).filter(ImageFilter.GaussianBlur(0.6))
    return pixels + (_SKY_COLORS[scene.weather][1] - pixels) * np.asarray(alpha)[..., None] / 255


def _render_rain(scene: SyntheticScene) -> np.ndarray:
    """Return the opacity of the rain at each pixel."""
    height, width = scene.truth.labels.shape
    streaks = Image.new("L", (2 * width, 2 * height))
    draw = ImageDraw.Draw(streaks)
    for u, v, proximity in scene.create_rng("rain").random((520, 3)):
        x, y, length = 2 * width * u, 2 * height * v, height * (0.03 + 0.07 * proximity)
        line = (x, y, x - 0.25 * length, y + length)
        draw.line(line, fill=int(50 + 90 * proximity), width=max(height // 300, 1))
    return np.asarray(streaks.reduce(2)) / 255
