"""More cases for ambiguous_cases.py: arrays whose values can be read in two ways."""

import numpy as np
import tifffile
from ambiguous_cases import (
    CAR,
    ROAD,
    make_box_annotation,
    register_case,
    write_json,
)
from input_cases import Diagnostic, save

MISSING_BACKGROUND = Diagnostic("missing_background", "truth")
MISSING_ADVICE = {"background=[0, -1]": ("truth", 2 / 3), "void=-1": ("truth", 1)}


def save_rows(directory, truth, pred, dtype=np.int32, suffix=".npy"):
    paths = directory / f"t{suffix}", directory / f"p{suffix}"
    for path, values in zip(paths, (truth, pred), strict=True):
        save(path, [values], dtype)
    return paths


@register_case(MISSING_BACKGROUND, MISSING_ADVICE)
def nan_between_objects(directory):
    return save_rows(directory, [1, 1, np.nan, np.nan], [1, 1, 0, 2], float)


@register_case(MISSING_BACKGROUND, MISSING_ADVICE)
def minus_one_between_objects(directory):
    return save_rows(directory, [1, 1, -1, -1], [1, 1, 0, 2])


@register_case(MISSING_BACKGROUND, MISSING_ADVICE)
def nodata_between_objects(directory):
    pixels = np.uint8([[1, 1, 9, 9]])
    tifffile.imwrite(directory / "t.tif", pixels, extratags=[(42113, "s", 0, "9")])
    save(directory / "p.tif", [[1, 1, 0, 2]])
    return directory / "t.tif", directory / "p.tif"


@register_case(
    Diagnostic("ids_from_zero", "truth"),
    {"background=-1": ("truth", 1), "void=-1": ("truth", 2 / 3)},
)
def ids_start_at_zero(directory):
    return save_rows(directory, [-1, -1, 0, 0, 1, 1], [0, 0, 1, 1, 2, 2])


@register_case(Diagnostic("negative_ids", "truth", details={"values": [-25536]}), {})
def ids_wrapped_in_int16(directory):
    wrapped = np.array([1, 40000, 40001, 0, 0, 0]).astype(np.int16)
    return save_rows(directory, wrapped, [1, 0, 0, 0, 0, 0], np.int16)


@register_case(
    Diagnostic("class_maps", "truth", details={"values": [1, 2]}),
    {'encoding="instances"': ("both", 0.8 / 2), 'encoding="semantic"': ("both", 0.8 / 2)},
    background=0,
)
def class_maps_with_one_class_missed(directory):
    truth, pred = [1, 1, 0, 1, 1, 1, 0, 2, 0, 2, 0, 2], [1, 1, 0, 1, 1, 0, 0, 2, 0, 0, 0, 0]
    return save_rows(directory, truth, pred, np.uint8, ".png")


@register_case(
    Diagnostic("label_one", "truth"), {"background=1": ("truth", 1), "background=0": ("truth", 0.8)}
)
def background_is_one(directory):
    return save_rows(directory, [1, 2, 2, 1, 3, 3, 1], [0, 1, 1, 0, 2, 2, 0])


@register_case(
    Diagnostic("bare_classes"),
    {'encoding="packed_things"': ("both", 1 / 3), 'encoding="packed"': ("both", 1)},
    divisor=100,
)
def swapped_classes_below_divisor(directory):
    return save_rows(directory, [1, 1, 2, 2, 301], [2, 2, 1, 1, 301])


@register_case(
    Diagnostic("instance_zero", "truth"),
    {"crowd_instance=0": ("truth", 1), "crowds=False": ("truth", 2 / 3)},
    divisor=1000,
    categories=[CAR, ROAD],
)
def instance_zero_beside_other_instances(directory):
    return save_rows(directory, [1001, 1000, 1000, 1000], [1001, -1, -1, -1])


@register_case(Diagnostic("unknown_stuff", "pred"), {}, divisor=1000)
def split_stuff_without_isthing(directory):
    return save_rows(directory, [1001, 2000, 2000, 2000], [1001, 2001, 2001, 2002])


@register_case(Diagnostic("names_clash"), {'pair_by="file_name"': ("evaluate", 1)})
def results_name_another_image(directory):
    images = [
        {"id": n, "file_name": f"{name}.jpg", "height": 10, "width": 10}
        for n, name in ((1, "a"), (2, "b"))
    ]
    boxes = [make_box_annotation(0, 0, 3), make_box_annotation(5, 5, 3, image_id=2)]
    truth = {"images": images, "annotations": boxes, "categories": [CAR]}
    pred = [
        boxes[0] | {"image_id": 2, "file_name": "a.jpg"},
        boxes[1] | {"image_id": 1, "file_name": "b.jpg"},
    ]
    return write_json(directory / "t.json", truth), write_json(directory / "p.json", pred)
