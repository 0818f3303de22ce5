"""A pinhole camera and the primitive shapes of street scenes.

World coordinates are metres: x to the right, y up from the road, z ahead of the camera.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .scene import Decal, Polygon, RgbColor

EYE_HEIGHT = 1.7
_ANGLES = np.linspace(0, 2 * np.pi, 20, endpoint=False)
_CIRCLE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
# Each block face's corner indices, anticlockwise from outside, and its brightness factor.
_FACES = {
    "back": ([0, 1, 5, 4], 1.0),
    "right": ([1, 2, 6, 5], 0.82),
    "front": ([2, 3, 7, 6], 1.0),
    "left": ([3, 0, 4, 7], 0.9),
    "top": ([4, 5, 6, 7], 1.12),
}


class Camera(NamedTuple):
    focal_length: float
    center: float
    horizon: float
    curvature: float  # the street's lateral offset is curvature * z**2
    traveled: float = 0  # the camera's z position

    def compute_depth(self, z: ArrayLike) -> np.ndarray:
        """Return the depth of `z` from the camera, clamped to 0.5 once the camera has moved."""
        return np.maximum(np.subtract(z, self.traveled), 0.5 if self.traveled else -np.inf)

    def project(self, points: ArrayLike) -> np.ndarray:
        x, y, z = np.asarray(points, float).T
        z = self.compute_depth(z)
        pixels = np.empty((len(z), 2))
        pixels[:, 0] = self.center + self.focal_length * (x / z + self.curvature * z)
        pixels[:, 1] = self.horizon + self.focal_length * (EYE_HEIGHT - y) / z
        return pixels

    def project_figure(
        self, parts: list[Polygon], x: float, z: float, scale: float = 1
    ) -> list[Polygon]:
        """Project a 2D figure, in metres relative to its ground point, located at (`x`, `z`)."""
        foot = self.project([(x, 0, z)])
        zoom = np.array([1, -1]) * scale * self.focal_length / self.compute_depth(z)
        return [Polygon(foot + part.outline * zoom, part.color, part.solid) for part in parts]

    def project_ground(self, left: float, right: float, near: float, far: float) -> np.ndarray:
        """Return the projected outline of a ground strip that follows the street."""
        depths = [near * (far / near) ** (step / 11) for step in range(12)]
        return self.project([(left, 0, z) for z in depths] + [(right, 0, z) for z in depths[::-1]])

    def project_block(
        self, corners: np.ndarray, color: RgbColor, decals: Mapping[str, Sequence[Decal]]
    ) -> list[Polygon]:
        """Return the projected faces of a block that face the camera."""
        pixels = self.project(corners)
        points = pixels.tolist()
        parts = []
        for name, (face, brightness) in _FACES.items():
            (ax, ay), (bx, by), (cx, cy), (dx, dy) = (points[corner] for corner in face)
            if (cx - ax) * (dy - by) < (cy - ay) * (dx - bx):
                face_color = scale_color(color, brightness)
                parts.append(
                    Polygon(pixels[face], face_color, True, decals.get(name, ()), corners[face, 2])
                )
        return parts


def make_horizontal_quad(
    y: float, left: float, right: float, near: float, far: float
) -> list[tuple]:
    """Return the corners of a horizontal rectangle. A lower and an upper one define a block."""
    return [(left, y, near), (right, y, near), (right, y, far), (left, y, far)]


def scale_color(color: RgbColor, brightness: float) -> RgbColor:
    return tuple(min(int(channel * brightness), 255) for channel in color)


def choose_option[T](rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def make_ellipse(x: float, y: float, width: float, height: float | None = None) -> np.ndarray:
    return _CIRCLE * (width, height or width) + (x, y)


def make_rectangle(left: float, right: float, bottom: float, top: float) -> np.ndarray:
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])


def make_stroke(
    points: Sequence[tuple[float, float]], start_radius: float, end_radius: float = 0
) -> np.ndarray:
    """Return the outline of a polyline whose half-width tapers between the two radii."""
    path = [complex(*point) for point in points]
    last = len(path) - 1
    left_edge, right_edge = [], []
    for index, point in enumerate(path):
        heading = path[min(index + 1, last)] - path[max(index - 1, 0)]
        normal = (
            1j
            * heading
            / abs(heading)
            * (start_radius + ((end_radius or start_radius) - start_radius) * index / last)
        )
        left_edge.append(point + normal)
        right_edge.append(point - normal)
    return np.array([(point.real, point.imag) for point in left_edge + right_edge[::-1]])


def make_ring(x: float, y: float, radius: float, thickness: float) -> np.ndarray:
    closed = np.r_[_CIRCLE, _CIRCLE[:1]]
    return np.r_[closed * radius, closed[::-1] * (radius - thickness)] + (x, y)
