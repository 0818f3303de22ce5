"""SemanticKITTI's `.label` files, by the `learning_map` of its API.

A point is instance × 65536 + raw class, in predictions too. Each distinct value is a segment, so
road and lane markings are two segments of road.
"""

from pantk.core.encodings import RAW_CLASSES, Encoding

from .preset import Preset

# (name, raw class ids, color), starting at category 1.
_CLASSES = [
    ("car", (10, 252), (100, 150, 245)),
    ("bicycle", (11,), (100, 230, 245)),
    ("motorcycle", (15,), (30, 60, 150)),
    ("truck", (18, 258), (80, 30, 180)),
    ("other-vehicle", (13, 16, 20, 256, 257, 259), (0, 0, 255)),
    ("person", (30, 254), (255, 30, 30)),
    ("bicyclist", (31, 253), (255, 40, 200)),
    ("motorcyclist", (32, 255), (150, 30, 90)),
    ("road", (40, 60), (255, 0, 255)),
    ("parking", (44,), (255, 150, 255)),
    ("sidewalk", (48,), (75, 0, 75)),
    ("other-ground", (49,), (175, 0, 75)),
    ("building", (50,), (255, 200, 0)),
    ("fence", (51,), (255, 120, 50)),
    ("vegetation", (70,), (0, 175, 0)),
    ("trunk", (71,), (135, 60, 0)),
    ("terrain", (72,), (150, 240, 80)),
    ("pole", (80,), (255, 240, 150)),
    ("traffic-sign", (81,), (255, 0, 0)),
]
_CLASS_TO_CATEGORY = {
    raw_id: id_ for id_, (_, raw_ids, _) in enumerate(_CLASSES, 1) for raw_id in raw_ids
}

PRESET = Preset(
    categories=[
        {"id": id_, "name": name, "isthing": id_ <= 8, "color": color}
        for id_, (name, _, color) in enumerate(_CLASSES, 1)
    ],
    encoding=Encoding(
        "mmdet", divisor=1 << 16, void=(), fuse_stuff=False, assumptions=(RAW_CLASSES,)
    ),
    merged=_CLASS_TO_CATEGORY,
    ignored=[raw_id for raw_id in range(359) if raw_id not in _CLASS_TO_CATEGORY],
    protocol="semantickitti",
    points=True,
    class_and_instance=True,
)
