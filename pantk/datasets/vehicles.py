"""Cars, trucks and buses, built from 3D blocks so that they project correctly at any heading."""

from typing import NamedTuple

import numpy as np

from .figures import DARK, RED, SHADOW, WHITE
from .geometry import Camera, choose_option, make_ellipse, make_horizontal_quad
from .scene import BUS, CAR, TRUCK, Decal, Polygon, RgbColor

LENGTHS = {CAR: 4.2, TRUCK: 6.8, BUS: 10.4}
_GLASS = (58, 80, 106)
_BODY_COLORS = [
    RED,
    (232, 232, 228),
    (54, 106, 176),
    (160, 170, 182),
    (240, 184, 62),
    (46, 132, 128),
]
_RIM = make_ellipse(0, 0, 1)

type Level = tuple[float, float, float, float]  # height, half-width, rear end, front end


class _Block(NamedTuple):
    lower: Level
    upper: Level
    color: RgbColor
    back: list[Decal]
    front: list[Decal]
    sides: list[Decal]


def _build_lights(bottom: float, top: float, color: RgbColor) -> list[Decal]:
    return [(0.04, 0.24, bottom, top, color), (0.76, 0.96, bottom, top, color)]


def _build_rear_decals(bottom: float, top: float) -> list[Decal]:
    return _build_lights(bottom, top, (168, 28, 36))


def _build_front_decals(bottom: float, top: float) -> list[Decal]:
    return [*_build_lights(bottom, top, (255, 246, 204)), (0.3, 0.7, bottom, top, DARK)]


def _build_car(rng: np.random.Generator) -> list[_Block]:
    body_color = choose_option(rng, _BODY_COLORS)
    roof, cabin_rear = choose_option(rng, [(1.42, -1.55), (1.48, -2.0), (1.7, -2.0)])
    sill, hip, belt = (0.22, 0.86, -2.02, 2.02), (0.6, 0.91, -2.1, 2.1), (0.96, 0.84, -2.02, 1.85)
    bumper: list[Decal] = [(0, 1, 0, 0.3, DARK), (0.37, 0.63, 0.5, 0.85, WHITE)]
    windshield: list[Decal] = [(0.07, 0.93, 0.1, 0.86, _GLASS)]
    windows: list[Decal] = [(0.06, 0.48, 0.08, 0.85, _GLASS), (0.52, 0.94, 0.08, 0.85, _GLASS)]
    cabin = (0.96, 0.82, cabin_rear, 1.1), (roof, 0.64, cabin_rear + 0.55, 0.35)
    return [
        _Block(sill, hip, body_color, bumper, bumper, []),
        _Block(
            hip, belt, body_color, _build_rear_decals(0.3, 0.75), _build_front_decals(0.15, 0.6), []
        ),
        _Block(*cabin, body_color, windshield, windshield, windows),
    ]


def _build_truck(rng: np.random.Generator) -> list[_Block]:
    body_color, roof = choose_option(rng, _BODY_COLORS), rng.uniform(2.9, 3.4)
    doors: list[Decal] = [
        (0.495, 0.505, 0.03, 0.97, (150, 152, 158)),
        (0, 1, 0.3, 0.42, body_color),
    ]
    face = [*_build_front_decals(0.12, 0.26), (0.07, 0.93, 0.52, 0.92, _GLASS)]
    cab = (0.4, 1.08, 1.75, 3.4), (2.45, 1.0, 1.75, 3.15)
    cargo = (0.95, 1.18, -3.4, 1.6), (roof, 1.18, -3.4, 1.6)
    return [
        _Block(
            (0.45, 1.05, -3.3, 2), (0.95, 1.05, -3.3, 2), DARK, _build_rear_decals(0.3, 0.7), [], []
        ),
        _Block(*cab, body_color, [], face, [(0.2, 0.8, 0.55, 0.9, _GLASS)]),
        _Block(*cargo, (230, 226, 214), doors, [], [(0, 1, 0.3, 0.55, body_color)]),
    ]


def _build_bus(rng: np.random.Generator) -> list[_Block]:
    body_color = choose_option(rng, [RED, (240, 184, 62), (46, 132, 128)])
    skirt, belt, eaves = (0.3, 1.25, -5.2, 5.2), (1.3, 1.25, -5.2, 5.2), (2.9, 1.2, -5.1, 5.05)
    windshield: list[Decal] = [(0.07, 0.93, 0.05, 0.72, _GLASS), (0.25, 0.75, 0.8, 0.94, DARK)]
    windows: list[Decal] = [
        ((index + 0.1) / 7, (index + 0.9) / 7, 0.08, 0.8, _GLASS) for index in range(7)
    ]
    return [
        _Block(
            skirt,
            belt,
            body_color,
            _build_rear_decals(0.35, 0.6),
            _build_front_decals(0.25, 0.5),
            [(0, 1, 0.7, 0.85, WHITE)],
        ),
        _Block(belt, eaves, body_color, windshield, windshield, windows),
        _Block(eaves, (3.1, 1.0, -4.9, 4.8), WHITE, [], [], []),
    ]


def build_vehicle(
    rng: np.random.Generator, camera: Camera, category: int, x: float, z: float, heading: float
) -> list[Polygon]:
    """Return a vehicle centred on (`x`, `z`). At `heading` 0 it faces away from the camera."""
    blocks = {CAR: _build_car, TRUCK: _build_truck, BUS: _build_bus}[category](rng)
    cos, sin = np.cos(heading), np.sin(heading)
    rotation, position = np.array([(cos, 0, -sin), (0, 1, 0), (sin, 0, cos)]), np.array([x, 0, z])
    camera_x, _, camera_z = rotation @ np.array([-x - camera.curvature * z * z, 0, -z])
    if category == TRUCK and camera_z > 0:
        blocks[1:] = blocks[:0:-1]  # from the front, the cab hides the cargo

    half_length, half_track, radius = (
        LENGTHS[category] / 2,
        *((0.9, 0.34) if category == CAR else (1.22, 0.5)),
    )

    def project_wheels(offset_x: float, scale: float, color: RgbColor) -> list[Polygon]:
        rim = np.c_[np.full(len(_RIM), offset_x), _RIM * radius * scale]
        hubs = [(0, radius, axle * half_length) for axle in (-0.62, 0.64)]
        return [Polygon(camera.project((rim + hub) @ rotation + position), color) for hub in hubs]

    footprint = (
        make_horizontal_quad(
            0, -half_track - 0.12, half_track + 0.12, -half_length - 0.1, half_length + 0.1
        )
        @ rotation
        + position
    )
    parts = [Polygon(camera.project(footprint), (*SHADOW[:3], 120), solid=False)]
    for side in (-1, 1):
        parts += project_wheels(side * (half_track - 0.26), 1, DARK)
        for axle in (-0.62 * half_length, 0.64 * half_length):
            inner, outer = side * (half_track - 0.26), side * half_track
            tread = [(inner, 0, axle), (outer, 0, axle), (outer, 0.6, axle), (inner, 0.6, axle)]
            parts.append(Polygon(camera.project(tread @ rotation + position), DARK))
    for block in blocks:
        corners = [
            corner
            for y, half_width, rear, front in block[:2]
            for corner in make_horizontal_quad(y, -half_width, half_width, rear, front)
        ]
        decals = {
            "back": block.back,
            "front": block.front,
            "left": block.sides,
            "right": block.sides,
        }
        parts += camera.project_block(corners @ rotation + position, block.color, decals)
    if abs(camera_x) > half_track:
        near_side = np.sign(camera_x) * half_track
        parts += project_wheels(near_side, 1, DARK) + project_wheels(
            near_side, 0.55, (186, 192, 200)
        )
    return parts
