"""2D figures that face the camera, in metres relative to their ground point."""

import numpy as np

from .geometry import (
    choose_option,
    make_ellipse,
    make_rectangle,
    make_ring,
    make_stroke,
    scale_color,
)
from .scene import Polygon

SHADOW = (20, 24, 44, 70)
STEEL = (84, 92, 106)
DARK = (38, 41, 52)
WHITE = (244, 243, 238)
RED = (214, 62, 56)
_SKIN_COLORS = [(244, 204, 172), (222, 168, 128), (172, 118, 82), (116, 78, 56)]
_HAIR_COLORS = [(44, 34, 32), (96, 62, 40), (204, 164, 92), (190, 190, 194)]
_SHIRT_COLORS = [
    RED,
    WHITE,
    (244, 184, 60),
    (52, 116, 186),
    (40, 148, 134),
    (138, 88, 160),
    (236, 126, 72),
]
_TROUSER_COLORS = [(44, 56, 92), (52, 52, 60), (74, 102, 146), (132, 106, 80)]
_LEAF_COLORS = [(74, 138, 82), (96, 152, 76), (58, 122, 88), (122, 160, 72)]
_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)


def mirror_parts(parts: list[Polygon], facing: int) -> list[Polygon]:
    return [part._replace(outline=part.outline * (facing, 1)) for part in parts]


def build_person(rng: np.random.Generator) -> list[Polygon]:
    skin = choose_option(rng, _SKIN_COLORS)
    top = choose_option(rng, _SHIRT_COLORS)
    trousers = choose_option(rng, _TROUSER_COLORS)
    stride, hem = rng.uniform(0.1, 0.32), choose_option(rng, [0.86, 0.86, 0.62])
    parts = [Polygon(make_ellipse(0, 0, 0.42, 0.06), SHADOW, solid=False)]
    for side in (-1, 1):
        foot, hand = side * stride, side * (0.2 + stride * 0.45)
        leg = [(side * 0.08, 0.95), (foot * 0.7 + 0.04, 0.5), (foot, 0.04)]
        arm = [(side * 0.16, 1.42), (side * 0.25, 1.14), (hand, 0.9)]
        parts += [
            Polygon(make_stroke(leg, 0.1, 0.055), scale_color(trousers, 1 + 0.12 * side)),
            Polygon(make_ellipse(foot + 0.04, 0.04, 0.11, 0.05), DARK),
            Polygon(make_ellipse(hand, 0.86, 0.045, 0.06), skin),
            Polygon(make_stroke(arm, 0.065, 0.045), scale_color(top, 0.85)),
        ]
    torso = [(-0.2, hem), (0.2, hem), (0.18, 1.1), (0.21, 1.42), (0, 1.51), (-0.21, 1.42)]
    parts += [
        Polygon(make_rectangle(-0.04, 0.05, 1.44, 1.56), skin),
        Polygon(np.array([*torso, (-0.18, 1.1)]), top),
        Polygon(make_ellipse(0, 1.65, 0.115, 0.125), choose_option(rng, _HAIR_COLORS)),
        Polygon(make_ellipse(0.03, 1.61, 0.09, 0.1), skin),
    ]
    return mirror_parts(parts, choose_option(rng, [-1, 1]))


def build_bicycle(rng: np.random.Generator) -> list[Polygon]:
    frame_color = choose_option(rng, _SHIRT_COLORS)
    rear, front, crank = (-0.54, 0.35), (0.56, 0.35), (-0.08, 0.32)
    seat, stem = (-0.24, 0.88), (0.38, 0.86)
    tubes = [(rear, seat), (rear, crank), (crank, seat), (crank, stem), (seat, stem)]
    return [
        Polygon(make_ellipse(0, 0, 0.95, 0.06), SHADOW, solid=False),
        # Wheels are labelled as whole discs, though the street shows through their spokes.
        *(Polygon(make_ellipse(*hub, 0.35), (*WHITE, 45)) for hub in (rear, front)),
        *(Polygon(make_ring(*hub, 0.35, 0.055), DARK) for hub in (rear, front)),
        *(Polygon(make_stroke(tube, 0.03), frame_color) for tube in tubes),
        Polygon(make_stroke([front, (0.34, 1.04), (0.48, 1.08)], 0.03), STEEL),
        Polygon(make_ellipse(-0.26, 0.92, 0.14, 0.04), DARK),
    ]


def build_rider(rng: np.random.Generator) -> list[Polygon]:
    skin = choose_option(rng, _SKIN_COLORS)
    top = choose_option(rng, _SHIRT_COLORS)
    trousers = choose_option(rng, _TROUSER_COLORS)
    return [
        Polygon(
            make_stroke([(-0.24, 1.0), (0.0, 0.66), (-0.18, 0.26)], 0.1, 0.05),
            scale_color(trousers, 0.8),
        ),
        Polygon(make_stroke([(-0.28, 1.02), (0.16, 0.86), (0.06, 0.42)], 0.11, 0.055), trousers),
        Polygon(make_ellipse(0.1, 0.4, 0.11, 0.05), DARK),
        Polygon(make_stroke([(-0.25, 0.98), (-0.15, 1.28), (0.04, 1.52)], 0.16, 0.13), top),
        Polygon(
            make_stroke([(0.02, 1.46), (0.2, 1.22), (0.44, 1.09)], 0.065, 0.04),
            scale_color(top, 0.85),
        ),
        Polygon(make_ellipse(0.12, 1.62, 0.105, 0.125), skin),
        Polygon(make_ellipse(0.1, 1.71, 0.14, 0.08), choose_option(rng, _SHIRT_COLORS)),
    ]


def _build_foliage(
    rng: np.random.Generator, y: float, width: float, height: float
) -> list[Polygon]:
    green = choose_option(rng, _LEAF_COLORS)
    parts = []
    for scale, y_offset, brightness in ((1, 0, 0.82), (0.78, 0.14, 1), (0.44, 0.36, 1.16)):
        lobes = sum(
            depth * np.abs(np.sin(count * _ANGLES + rng.uniform(0, np.pi)))
            for count, depth in ((1.5, 0.12), (3.5, 0.13), (8, 0.07))
        )
        radius = scale * (0.8 + lobes)
        dx, dy = radius * np.cos(_ANGLES) - 0.6 * y_offset, radius * np.sin(_ANGLES) + y_offset
        parts.append(
            Polygon(np.c_[dx * width, y + dy * height], scale_color(green, brightness), scale == 1)
        )
    return parts


def build_tree(rng: np.random.Generator) -> list[Polygon]:
    width, height, bark = rng.uniform(1.4, 2.3), rng.uniform(1.7, 2.6), (104, 80, 62)
    return [
        Polygon(make_ellipse(0, 0, 1.3, 0.1), SHADOW, solid=False),
        Polygon(make_stroke([(0, 0), (rng.uniform(-0.1, 0.1), 1.8), (0, 4)], 0.19, 0.1), bark),
        Polygon(make_stroke([(0, 2.1), (choose_option(rng, [-0.8, 0.8]), 3.8)], 0.08, 0.05), bark),
        *_build_foliage(rng, 2.7 + height, width, height),
    ]


def build_bush(rng: np.random.Generator) -> list[Polygon]:
    return _build_foliage(rng, 0.6, rng.uniform(0.9, 1.6), 0.75)


def build_post(height: float) -> list[Polygon]:
    return [Polygon(make_stroke([(0, 0), (0, height)], 0.075, 0.055), STEEL)]


def build_street_lamp(facing: int) -> list[Polygon]:
    arm = make_stroke([(0, 5.4), (0.15, 5.9), (0.6, 6.2), (1.4, 6.25)], 0.055)
    lamp = Polygon(make_ellipse(1.5, 6.2, 0.36, 0.11), (226, 224, 204))
    return mirror_parts([*build_post(5.45), Polygon(arm, STEEL), lamp], facing)


def build_traffic_sign(rng: np.random.Generator) -> list[Polygon]:
    blue, y = (44, 104, 190), 2.7
    triangle = np.array([(-0.52, -0.3), (0.52, -0.3), (0, 0.6)])
    diamond = np.array([(-0.5, 0), (0, -0.5), (0.5, 0), (0, 0.5)])
    arrow = np.array([(-1, -4), (1, -4), (1, 0), (3, 0), (0, 4), (-3, 0), (-1, 0)]) * 0.075
    designs = [
        (make_ellipse(0, 0, 0.42), RED, make_ellipse(0, 0, 0.28), WHITE),
        (make_ellipse(0, 0, 0.42), RED, make_rectangle(-0.3, 0.3, -0.07, 0.07), WHITE),
        (triangle, RED, triangle * 0.6, WHITE),
        (diamond, WHITE, diamond * 0.7, (246, 196, 48)),
        (make_rectangle(-0.38, 0.38, -0.42, 0.42), blue, arrow, WHITE),
    ]
    plate, color, symbol, symbol_color = choose_option(rng, designs)
    return [
        Polygon(np.add(plate, (0, y)), color),
        Polygon(np.add(symbol, (0, y)), symbol_color, solid=False),
    ]


def build_traffic_light(rng: np.random.Generator) -> list[Polygon]:
    active_index = rng.integers(3)
    lamps = [
        Polygon(
            make_ellipse(0, 3.2 + 0.36 * index, 0.14),
            scale_color(color, 1 if index == active_index else 0.35),
            solid=False,
        )
        for index, color in enumerate([(70, 226, 130), (255, 196, 54), (255, 74, 60)])
    ]
    return [Polygon(make_rectangle(-0.25, 0.25, 2.95, 4.17), DARK), *lamps]


def build_clutter(rng: np.random.Generator) -> list[Polygon]:
    """Return a litter bin or an advertising column, which are labelled void."""
    width, height = choose_option(rng, [(0.3, 0.95), (0.3, 0.95), (0.5, 2.3)])
    poster = make_rectangle(-0.7 * width, 0.7 * width, 0.35 * height, 0.82 * height)
    return [
        Polygon(make_rectangle(-width, width, 0, height), (62, 96, 88)),
        Polygon(make_ellipse(0, height, 1.15 * width, 0.1), (48, 74, 70)),
        Polygon(poster, choose_option(rng, _SHIRT_COLORS), solid=False),
    ]
