"""The data types of street scenes, and their rasterization to label maps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from pantk.presets import cityscapes

VOID = 0
ROAD, SIDEWALK, BUILDING, FENCE, POLE, TRAFFIC_LIGHT, TRAFFIC_SIGN = 7, 8, 11, 13, 17, 19, 20
VEGETATION, TERRAIN, SKY = 21, 22, 23
PERSON, RIDER, CAR, TRUCK, BUS, BICYCLE = 24, 25, 26, 27, 28, 33
THINGS = frozenset({PERSON, RIDER, CAR, TRUCK, BUS, BICYCLE})

CATEGORIES = [
    {**entry, "color": ""}
    for entry in cityscapes.PRESET.categories
    if entry["name"] not in ("wall", "train", "motorcycle")  # no scene has these
]

type RgbColor = tuple[int, ...]  # RGB or RGBA
type Decal = tuple[
    float, float, float, float, RgbColor
]  # left, right, bottom, top as face fractions


class LabeledFrame(NamedTuple):
    """A label map (int32, 0 is void) and the `id`, `category_id` and `iscrowd` of each segment."""

    labels: np.ndarray
    segments: list[dict]


class Polygon(NamedTuple):
    """One polygon of an item."""

    outline: np.ndarray  # rows of (x, y) in pixels
    color: RgbColor
    solid: bool = True  # shadows and markings show in the photo but not in the labels
    decals: Sequence[Decal] = ()
    depths: np.ndarray | None = None  # of the four corners, to put decals in perspective


class SceneItem(NamedTuple):
    """One object, or one region of stuff."""

    category: int
    distance: float  # metres
    parts: list[Polygon]
    crowd: bool = False


class SyntheticScene(NamedTuple):
    """A street's truth, its weather, and its items from back to front."""

    truth: LabeledFrame
    weather: str
    items: list[SceneItem]
    distance: np.ndarray  # metres, for each pixel
    seed: int
    scene_index: int

    def create_rng(self, purpose: str) -> np.random.Generator:
        """Return an independent generator for `purpose`, so results do not depend on call order."""
        return np.random.default_rng([self.seed, self.scene_index, *purpose.encode()])


def rasterize_items(items: Iterable[SceneItem], size: tuple[int, ...]) -> np.ndarray:
    """Return the 1-based index of the frontmost item at each pixel."""
    canvas = Image.new("I", (size[1], size[0]))
    draw = ImageDraw.Draw(canvas)
    for item_index, item in enumerate(items, 1):
        for part in item.parts:
            if part.solid:
                draw.polygon(part.outline.ravel().tolist(), fill=item_index)
    return np.array(canvas)


def to_frame(index_map: np.ndarray, items: Sequence[SceneItem]) -> LabeledFrame:
    """Assign segment ids to visible items. A stuff class is one segment, and so is a crowd."""
    ids = np.zeros(len(items) + 1, np.int32)
    segments: dict[tuple[int, int], dict] = {}
    areas = np.bincount(index_map.ravel(), minlength=len(ids))
    for item_index, item in enumerate(items, 1):
        if item.category == VOID or not areas[item_index]:
            continue
        key = item.category, item_index if item.category in THINGS and not item.crowd else 0
        segment = {
            "id": len(segments) + 1,
            "category_id": item.category,
            "iscrowd": int(item.crowd),
        }
        ids[item_index] = segments.setdefault(key, segment)["id"]
    return LabeledFrame(ids.take(index_map), list(segments.values()))
