"""Random layouts of street scenes."""

import numpy as np

from . import figures
from .geometry import (
    Camera,
    choose_option,
    make_ellipse,
    make_horizontal_quad,
    make_rectangle,
    scale_color,
)
from .scene import (
    BICYCLE,
    BUILDING,
    BUS,
    CAR,
    FENCE,
    PERSON,
    POLE,
    RIDER,
    ROAD,
    SIDEWALK,
    SKY,
    TERRAIN,
    TRAFFIC_LIGHT,
    TRAFFIC_SIGN,
    TRUCK,
    VEGETATION,
    VOID,
    Decal,
    Polygon,
    SceneItem,
)
from .vehicles import LENGTHS, build_vehicle

NEAR, FAR = 2.0, 130.0
_LANE_WIDTH, _PARKING_WIDTH, _SIDEWALK_WIDTH = 3.3, 2.1, 3.4
_WALL_COLORS = [
    (232, 208, 170),
    (206, 134, 108),
    (238, 226, 206),
    (168, 186, 196),
    (226, 180, 126),
    (184, 196, 172),
    (218, 170, 156),
]
_AWNING_COLORS = [(176, 66, 60), (52, 112, 104), (60, 86, 134), (222, 168, 70)]
_MARKING_COLOR = (232, 232, 224)


class Street:
    """One random street. `build_items()` returns its items, from back to front."""

    def __init__(self, rng: np.random.Generator, size: tuple[int, int]) -> None:
        self.rng = rng
        self.height, self.width = size
        self.camera = Camera(
            focal_length=1.45 * min(self.height, self.width),
            center=self.width * rng.uniform(0.43, 0.59),
            horizon=self.height * rng.uniform(0.5, 0.56),
            curvature=rng.uniform(-0.0012, 0.0012),
        )
        self.parking_sides = [side for side in (-1, 1) if rng.random() < 0.55]
        self.curbs = {
            side: -_LANE_WIDTH / 2
            + side * (_LANE_WIDTH + 0.3 + _PARKING_WIDTH * (side in self.parking_sides))
            for side in (-1, 1)
        }
        self.crossing_z = rng.uniform(10, 20) if rng.random() < 0.45 else None

    def build_items(self) -> list[SceneItem]:
        background, foreground = self.build_layers()
        return [
            *background,
            *sorted(foreground, key=lambda item: -item.distance),
            self._build_ego_vehicle(),
        ]

    def build_layers(self) -> tuple[list[SceneItem], list[SceneItem]]:
        """Return the background items from back to front, and the foreground items unsorted."""
        background = self._build_background()
        foreground = self._build_traffic() + self._build_cyclists()
        for side in (-1, 1):
            is_park = self.rng.random() < 0.3
            background += self._build_park(side) if is_park else self._build_buildings(side)
            foreground += self._build_street_furniture(side) + self._build_pedestrians(side)
        foreground += self._build_crossing_people() + self._build_crowd()
        return background, foreground

    def _place_figure(
        self, category: int, parts: list[Polygon], x: float, z: float, scale: float = 1
    ) -> SceneItem:
        return SceneItem(category, z, self.camera.project_figure(parts, x, z, scale))

    def _sample_sidewalk_x(self, side: int, low: float, high: float) -> float:
        return self.curbs[side] + side * self.rng.uniform(low, high)

    def _sample_depth(self, near: float, far: float) -> float:
        return near * (far / near) ** self.rng.random()

    def _build_background(self) -> list[SceneItem]:
        rng, camera = self.rng, self.camera
        full_image = make_rectangle(-1, self.width, -1, self.height)
        below_horizon = make_rectangle(-1, self.width, camera.horizon, self.height)
        items = [SceneItem(SKY, np.inf, [Polygon(full_image, (0, 0, 0, 0))])]
        items.append(SceneItem(TERRAIN, 0, [Polygon(below_horizon, (138, 172, 98))]))
        items += [self._build_sidewalk(side) for side in (-1, 1)] + [self._build_road()]
        for x in np.arange(-80, 80, 11.0):
            tower = make_rectangle(0, rng.uniform(11, 15), 0, self._sample_depth(8, 34))
            parts = [Polygon(tower, scale_color((150, 166, 190), rng.uniform(0.88, 1.1)))]
            items.append(self._place_figure(BUILDING, parts, x, FAR))
        for x in rng.uniform(-25, 25, 3):
            items.append(self._place_figure(VEGETATION, figures.build_tree(rng), x, FAR - 10, 1.4))
        return items

    def _build_sidewalk(self, side: int) -> SceneItem:
        curb, project_ground = self.curbs[side], self.camera.project_ground
        wall = curb + side * (_SIDEWALK_WIDTH + 0.1)
        parts = [Polygon(project_ground(curb - side, wall, NEAR, FAR), (200, 192, 184))]
        for z in np.arange(4, 26, 1.5):
            joint = self.camera.project(make_horizontal_quad(0, curb, wall, z, z + 0.04))
            parts.append(Polygon(joint, (184, 176, 170), solid=False))
        parts.append(
            Polygon(project_ground(curb, curb + side * 0.22, NEAR, FAR), (222, 218, 212), False)
        )
        return SceneItem(SIDEWALK, 0, parts)

    def _build_road(self) -> SceneItem:
        left, right, middle = self.curbs[-1], self.curbs[1], -_LANE_WIDTH / 2
        crossing_z = self.crossing_z or -10
        markings = [
            make_horizontal_quad(0, middle - 0.07, middle + 0.07, z, z + 2.4)
            for z in np.arange(self.rng.uniform(3, 6), 80, 5.5)
            if not -4.5 < z - crossing_z < 2.5
        ]
        if self.crossing_z:
            stripes = np.arange(left + 0.4, right - 0.6, 1.0)
            markings += [
                make_horizontal_quad(0, x, x + 0.5, crossing_z - 1.5, crossing_z + 1.5)
                for x in stripes
            ]
        parts = [Polygon(self.camera.project_ground(left, right, NEAR, FAR), (102, 106, 120))]
        parts += [
            Polygon(self.camera.project(marking), _MARKING_COLOR, solid=False)
            for marking in markings
        ]
        return SceneItem(ROAD, 0, parts)

    def _build_buildings(self, side: int) -> list[SceneItem]:
        rng, items, near = self.rng, [], 4.0
        facade = self.curbs[side] + side * _SIDEWALK_WIDTH
        left, right = sorted((facade, facade + side * 14))
        while near < FAR - 25:
            bays, floors = int(rng.integers(3, 6)), int(rng.integers(2, 6))
            far, top, wall = near + 2.8 * bays, 3.0 * floors + 0.5, choose_option(rng, _WALL_COLORS)
            corners = np.array(
                make_horizontal_quad(0, left, right, near, far)
                + make_horizontal_quad(top, left, right, near, far)
            )
            front = self._build_facade(bays, floors, wall)
            decals = {"left": front, "right": front, "back": self._build_facade(5, floors, wall)}
            parts = self.camera.project_block(corners, wall, decals)
            if rng.random() < 0.55:
                eaves = make_horizontal_quad(top, left - 0.3, right + 0.3, near - 0.3, far + 0.3)
                ridge = make_horizontal_quad(
                    top + 3.2, left + 1.2, right - 1.2, near + 1.5, far - 1.5
                )
                roof = choose_option(rng, [(150, 84, 70), (92, 98, 116)])
                parts += self.camera.project_block(np.array(eaves + ridge), roof, {})
            items.append(SceneItem(BUILDING, (near + far) / 2, parts))
            near = far + (rng.uniform(3, 8) if rng.random() < 0.2 else 0)
        return items[::-1]

    def _build_facade(self, bays: int, floors: int, wall: tuple[int, ...]) -> list[Decal]:
        floor_height = 1 / (floors + 0.17)
        awning = choose_option(self.rng, _AWNING_COLORS)
        trim = scale_color(wall, 1.08)
        decals: list[Decal] = [(0, 1, 0, 0.1 * floor_height, scale_color(wall, 0.66))]
        decals.append((0, 1, 1 - 0.1 * floor_height, 1, scale_color(wall, 0.72)))
        for bay in range(bays):
            left, right = (bay + 0.14) / bays, (bay + 0.86) / bays
            decals.append((left, right, 0.2 * floor_height, 0.78 * floor_height, (92, 116, 138)))
            decals.append((left, right, 0.78 * floor_height, 0.94 * floor_height, awning))
            left, right = (bay + 0.28) / bays, (bay + 0.72) / bays
            for floor in range(1, floors):
                sill, lintel = (floor + 0.28) * floor_height, (floor + 0.8) * floor_height
                decals.append(
                    (left, right, sill - 0.05 * floor_height, lintel + 0.04 * floor_height, trim)
                )
                decals.append((left, right, sill, lintel, (104, 132, 160)))
        return decals

    def _build_park(self, side: int) -> list[SceneItem]:
        rng, items = self.rng, []
        for z in np.geomspace(105, 15, 13):
            x = self._sample_sidewalk_x(side, _SIDEWALK_WIDTH + 2, _SIDEWALK_WIDTH + 4 + z / 3)
            items.append(
                self._place_figure(VEGETATION, figures.build_tree(rng), x, z, rng.uniform(1, 1.4))
            )
            if rng.random() < 0.5:
                x = self._sample_sidewalk_x(side, _SIDEWALK_WIDTH + 1.8, _SIDEWALK_WIDTH + 8)
                items.append(self._place_figure(VEGETATION, figures.build_bush(rng), x, z - 1))
        if rng.random() < 0.75:
            x, wood = self.curbs[side] + side * _SIDEWALK_WIDTH, (170, 128, 90)
            boards: list[Decal] = [
                (index / 8, index / 8 + 0.03, 0, 1, scale_color(wood, 0.7)) for index in range(8)
            ]
            for z in np.arange(rng.uniform(24, 50), 6, -3):
                corners = np.array([(x, 0, z - 3), (x, 0, z), (x, 1, z), (x, 1, z - 3)])
                panel = Polygon(self.camera.project(corners), wood, True, boards, corners[:, 2])
                items.append(SceneItem(FENCE, z, [panel]))
        return items

    def _build_street_furniture(self, side: int) -> list[SceneItem]:
        rng, items = self.rng, []
        x = self.curbs[side] + side * 0.5
        for z in np.arange(rng.uniform(11, 24), 70, 22):
            items.append(self._place_figure(POLE, figures.build_street_lamp(-side), x, z))
        if rng.random() < 0.55:
            for z in np.arange(rng.uniform(15, 28), 80, rng.uniform(11, 20)):
                items.append(
                    self._place_figure(VEGETATION, figures.build_tree(rng), x + side * 0.5, z, 0.9)
                )
        for _ in range(rng.integers(3)):
            z = self._sample_depth(10, 40)
            items.append(self._place_figure(POLE, figures.build_post(2.6), x, z))
            items.append(
                self._place_figure(TRAFFIC_SIGN, figures.build_traffic_sign(rng), x, z - 0.01)
            )
        if self.crossing_z:
            z = self.crossing_z + 2
            items.append(self._place_figure(POLE, figures.build_post(3.1), x, z))
            items.append(
                self._place_figure(TRAFFIC_LIGHT, figures.build_traffic_light(rng), x, z - 0.01)
            )
        if rng.random() < 0.5:
            position = self._sample_sidewalk_x(side, 1.2, 2.8), self._sample_depth(11, 30)
            items.append(self._place_figure(VOID, figures.build_clutter(rng), *position))
        return items

    def _build_vehicle_line(
        self, x: float, z: float, gap: float, heading: float, parked: bool
    ) -> list[SceneItem]:
        """Return a line of vehicles that leaves the pedestrian crossing clear."""
        rng, items = self.rng, []
        probabilities = [0.95, 0.05, 0] if parked else [0.8, 0.165, 0.035]
        while z < 55:
            category = int(rng.choice([CAR, TRUCK, BUS], p=probabilities))
            length = LENGTHS[category]
            if self.crossing_z and z - 2 < self.crossing_z < z + length + 2:
                z = self.crossing_z + 2.5
            vehicle_z = z + length / 2
            vehicle_x, vehicle_heading = x + rng.normal(0, 0.12), heading + rng.normal(0, 0.025)
            parts = build_vehicle(rng, self.camera, category, vehicle_x, vehicle_z, vehicle_heading)
            items.append(SceneItem(category, vehicle_z, parts))
            z += length + 0.8 + rng.exponential(gap) + z / 8
        return items

    def _build_traffic(self) -> list[SceneItem]:
        items = self._build_vehicle_line(0, self._sample_depth(9, 45), 30, 0, parked=False)
        items += self._build_vehicle_line(
            -_LANE_WIDTH, self._sample_depth(7, 40), 18, np.pi, parked=False
        )
        has_crowd = self.rng.random() < 0.2
        for side in self.parking_sides:
            x, heading = self.curbs[side] - side * 1.1, np.pi * (side < 0)
            for item in self._build_vehicle_line(
                x, self._sample_depth(6, 16), 3, heading, parked=True
            ):
                is_crowd = has_crowd and item.category == CAR and item.distance > 24
                items.append(item._replace(crowd=is_crowd))
        return items

    def _build_person(self, x: float, z: float) -> SceneItem:
        return self._place_figure(
            PERSON, figures.build_person(self.rng), x, z, self.rng.uniform(0.9, 1.08)
        )

    def _build_pedestrians(self, side: int) -> list[SceneItem]:
        rng, items = self.rng, []
        for _ in range(rng.poisson(1.5)):
            x, z = self._sample_sidewalk_x(side, 0.8, 2.0), self._sample_depth(8, 42)
            for companion in range(choose_option(rng, [1, 1, 2])):
                items.append(self._build_person(x + side * 0.55 * companion, z + 0.3 * companion))
        return items

    def _build_crossing_people(self) -> list[SceneItem]:
        if not self.crossing_z:
            return []
        x_positions = self.rng.uniform(self.curbs[-1], self.curbs[1], self.rng.poisson(1.8))
        return [
            self._build_person(x, self.crossing_z + self.rng.uniform(-1.3, 1.3))
            for x in x_positions
        ]

    def _build_crowd(self) -> list[SceneItem]:
        if self.rng.random() > 0.2:
            return []
        side, near = choose_option(self.rng, [-1, 1]), self.rng.uniform(15, 24)
        depths = self.rng.uniform(near, near + 6, 11)
        people = [self._build_person(self._sample_sidewalk_x(side, 0.4, 3), z) for z in depths]
        return [person._replace(crowd=True) for person in people]

    def _build_cyclists(self) -> list[SceneItem]:
        rng, items = self.rng, []
        for _ in range(rng.poisson(0.8)):
            side, facing = choose_option(rng, [-1, 1]), choose_option(rng, [-1, 1])
            x, z = self._sample_sidewalk_x(side, 1, 2.2), self._sample_depth(9, 30)
            is_ridden = rng.random() < 0.7
            if is_ridden and self.crossing_z:
                x, z = rng.uniform(self.curbs[-1], self.curbs[1]), self.crossing_z - 1.6
            bicycle = figures.mirror_parts(figures.build_bicycle(rng), facing)
            items.append(self._place_figure(BICYCLE, bicycle, x, z))
            if is_ridden:
                rider = figures.mirror_parts(figures.build_rider(rng), facing)
                items.append(self._place_figure(RIDER, rider, x, z - 0.01))
        return items

    def _build_ego_vehicle(self) -> SceneItem:
        x = np.linspace(-1, 1, 40)
        edge = np.c_[0.5 + 0.44 * x, 0.935 + 0.07 * np.abs(x) ** 2.6]
        outline = edge * (self.width, self.height)
        highlight = make_ellipse(
            self.width / 2, self.height * 1.01, self.width * 0.3, self.height * 0.05
        )
        return SceneItem(
            VOID, 1, [Polygon(outline, (36, 44, 62)), Polygon(highlight, (50, 61, 84), solid=False)]
        )
