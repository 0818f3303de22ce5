"""Cityscapes' `_instanceIds.png` files, by the labels of cityscapesScripts.

From 1000 up, a value is label id × 1000 + instance. A lower one is a bare label id, which for a
thing is a crowd.
"""

from pantk.core.encodings import NO_INSTANCE, Encoding

from .preset import Preset

# In the order of the train ids.
_CLASSES = [
    (7, "road", "flat", (128, 64, 128)),
    (8, "sidewalk", "flat", (244, 35, 232)),
    (11, "building", "construction", (70, 70, 70)),
    (12, "wall", "construction", (102, 102, 156)),
    (13, "fence", "construction", (190, 153, 153)),
    (17, "pole", "object", (153, 153, 153)),
    (19, "traffic light", "object", (250, 170, 30)),
    (20, "traffic sign", "object", (220, 220, 0)),
    (21, "vegetation", "nature", (107, 142, 35)),
    (22, "terrain", "nature", (152, 251, 152)),
    (23, "sky", "sky", (70, 130, 180)),
    (24, "person", "human", (220, 20, 60)),
    (25, "rider", "human", (255, 0, 0)),
    (26, "car", "vehicle", (0, 0, 142)),
    (27, "truck", "vehicle", (0, 0, 70)),
    (28, "bus", "vehicle", (0, 60, 100)),
    (31, "train", "vehicle", (0, 80, 100)),
    (32, "motorcycle", "vehicle", (0, 0, 230)),
    (33, "bicycle", "vehicle", (119, 11, 32)),
]
THINGS = tuple(range(24, 34))
"""Caravans (29) and trailers (30) have instances too, but are not scored."""
SCORED = [row[0] for row in _CLASSES]

PRESET = Preset(
    categories=[
        {
            "id": id_,
            "name": name,
            "isthing": id_ in THINGS,
            "supercategory": supercategory,
            "color": color,
        }
        for id_, name, supercategory, color in _CLASSES
    ],
    encoding=Encoding(
        "packed", divisor=1000, class_only_below=1000, crowd_instance=NO_INSTANCE, things=THINGS
    ),
    ignored=[label for label in range(34) if label not in SCORED],
)
