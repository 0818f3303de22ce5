"""Panoptic nuScenes' `_panoptic.npz` files, as nuscenes-devkit reads them.

A point is class × 1000 + instance. The truth has the 32 general classes, and predictions the 16 of
the challenge. Each distinct value is a segment.
"""

from pantk.core.encodings import MAPPED_IF_PREDICTED, RAW_CLASSES, Encoding

from .preset import Preset

# (name, general class ids, color), starting at challenge class 1.
_CLASSES = [
    ("barrier", (9,), (112, 128, 144)),
    ("bicycle", (14,), (220, 20, 60)),
    ("bus", (15, 16), (255, 127, 80)),
    ("car", (17,), (255, 158, 0)),
    ("construction_vehicle", (18,), (233, 150, 70)),
    ("motorcycle", (21,), (255, 61, 99)),
    ("pedestrian", (2, 3, 4, 6), (0, 0, 230)),
    ("traffic_cone", (12,), (47, 79, 79)),
    ("trailer", (22,), (255, 140, 0)),
    ("truck", (23,), (255, 99, 71)),
    ("driveable_surface", (24,), (0, 207, 191)),
    ("other_flat", (25,), (175, 0, 75)),
    ("sidewalk", (26,), (75, 0, 75)),
    ("terrain", (27,), (112, 180, 60)),
    ("manmade", (28,), (222, 184, 135)),
    ("vegetation", (30,), (0, 175, 0)),
]
_CLASS_TO_CATEGORY = {
    general_id: id_
    for id_, (_, general_ids, _) in enumerate(_CLASSES, 1)
    for general_id in general_ids
}

PRESET = Preset(
    categories=[
        {"id": id_, "name": name, "isthing": id_ <= 10, "color": color}
        for id_, (name, _, color) in enumerate(_CLASSES, 1)
    ],
    encoding=Encoding(
        "packed", void=(), fuse_stuff=False, assumptions=(MAPPED_IF_PREDICTED, RAW_CLASSES)
    ),
    merged=_CLASS_TO_CATEGORY,
    ignored=[general_id for general_id in range(32) if general_id not in _CLASS_TO_CATEGORY],
    protocol="nuscenes",
    points=True,
    class_and_instance=True,
)
