"""Inputs with two interpretations. Each is rejected, and each option in the error resolves it.

A case function returns the truth and the prediction, as paths or arrays. It is registered with the
expected diagnostic, and with the independently derived PQ for each advised option.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

import nibabel
import numpy as np
import tifffile
from helpers import as_masks, encode_id_colors, encode_rle, make_segment, write_panoptic
from input_cases import Diagnostic, save, save_palette, to_diagnostic

CASES = []
CAR, ROAD = {"id": 1, "name": "car", "isthing": 1}, {"id": 2, "name": "road", "isthing": 0}


@dataclass(frozen=True)
class Case:
    make_inputs: Callable
    diagnostic: Diagnostic
    advice: dict
    """Maps an option, as the message spells it, to (target, expected PQ).

    The target is "truth", "pred" or "both" for a reader option, and otherwise "evaluate".
    """
    shared_options: dict
    """Reader options that are always passed for both sides."""


def register_case(diagnostic, advice, **shared_options):
    def register(make_inputs):
        CASES.append(Case(make_inputs, to_diagnostic(diagnostic), advice, shared_options))

    return register


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def make_row_map(position, length=12):
    """Return a 1 × `length` instance map whose only object is the pixel at `position`."""
    return np.eye(length, dtype=np.uint8)[position][None]


# Image pairing

TEXT_ORDER = [0, 1, 10, 11, 2, 3, 4, 5, 6, 7, 8, 9]


@register_case(
    Diagnostic(
        "order_in_doubt",
        "pred",
        details={"order": list(map(str, TEXT_ORDER)), "other": list(map(str, range(12)))},
    ),
    {'pair_by="id"': ("evaluate", 1), 'pair_by="order"': ("evaluate", 2 / 12)},
)
def lexicographic_truth_files_with_pred_list(directory):
    for index in range(12):
        save(directory / f"truth/{index}.png", make_row_map(index))
    return directory / "truth", [make_row_map(index) for index in range(12)]


@register_case(
    Diagnostic("order_in_doubt", "truth", details={"order": TEXT_ORDER, "other": list(range(12))}),
    {'pair_by="id"': ("evaluate", 1), 'pair_by="order"': ("evaluate", 2 / 12)},
)
def truth_list_with_lexicographic_pred_files(directory):
    for index in range(12):
        save(directory / f"pred/{index}.png", make_row_map(index))
    return [make_row_map(index) for index in range(12)], directory / "pred"


@register_case(
    Diagnostic("order_in_doubt", "pred", details={"order": [2, 0, 1], "other": [0, 1, 2]}),
    {'pair_by="id"': ("evaluate", 1), 'pair_by="order"': ("evaluate", 0)},
)
def permuted_consecutive_ids(directory):
    return {index: make_row_map(index) for index in (2, 0, 1)}, [
        make_row_map(index) for index in range(3)
    ]


def write_two_image_coco(directory, name, order):
    path = write_panoptic(
        directory / name,
        [make_row_map(n) for n in order],
        [[make_segment(1, 1)]] * 2,
        categories=[CAR],
    )
    document = json.loads(path.read_text())
    for image, index in zip(document["images"], order, strict=True):
        image["file_name"] = ["cat.jpg", "dog.jpg"][index]
    return write_json(path, document)


@register_case(
    Diagnostic("names_clash", details={"name": "cat", "ours": 1, "theirs": 2}),
    {'pair_by="file_name"': ("evaluate", 1), 'pair_by="id"': ("evaluate", 0)},
)
def file_names_conflict_with_ids(directory):
    return write_two_image_coco(directory, "truth.json", [0, 1]), write_two_image_coco(
        directory, "pred.json", [1, 0]
    )


@register_case(
    Diagnostic("renumbered_categories", details={"names": ["road", "car"]}),
    {'category_map="name"': ("pred", 1), 'category_map="id"': ("pred", 0)},
)
def renumbered_categories(directory):
    swapped_categories = [{**ROAD, "id": 1}, {**CAR, "id": 2}]
    return (
        write_panoptic(
            directory / "t.json",
            [[[1, 2]]],
            [[make_segment(1, 1), make_segment(2, 2)]],
            categories=[CAR, ROAD],
        ),
        write_panoptic(
            directory / "p.json",
            [[[1, 2]]],
            [[make_segment(1, 2), make_segment(2, 1)]],
            categories=swapped_categories,
        ),
    )


# Pixel alignment

CUBE = np.arange(1, 28, dtype=np.uint8).reshape(3, 3, 3)


def _write_nifti(path, pixels, affine):
    nibabel.save(nibabel.Nifti1Image(pixels, affine), path)
    return path


def _make_affine(spacing=1.0, shift=0.0, angle=0.0):
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array(
        [[cos * spacing, -sin, 0, shift], [sin * spacing, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    )


for _affine_options, _pattern in [
    ({"spacing": 2}, r"spacing \(1, 1, 1\).*spacing \(2, 1, 1\)"),
    ({"shift": 0.4}, r"origin \(0, 0, 0\).*origin \(0.4, 0, 0\)"),
    ({"shift": 1}, r"origin \(0, 0, 0\).*origin \(1, 0, 0\)"),
    ({"angle": 0.2}, r"directions \(1, 0, 0\).*directions \(0.9801, 0.1987, 0\)"),
]:

    @register_case(
        Diagnostic("other_grid", pattern=_pattern),
        {'align="position"': ("evaluate", 1)},
        encoding="instances",
    )
    def different_nifti_grids(directory, affine_options=_affine_options):
        return _write_nifti(directory / "t.nii", CUBE, _make_affine()), _write_nifti(
            directory / "p.nii", CUBE, _make_affine(**affine_options)
        )


@register_case(
    r"p\.npy .*axes in two orders",
    {'dims=("k", "j", "i")': ("pred", 1), 'dims=("i", "j", "k")': ("pred", 1)},
    encoding="instances",
)
def cubic_npy_with_nifti_truth(directory):
    # Each voxel is an object, so both axis orders give PQ 1. The next case distinguishes them.
    np.save(directory / "p.npy", CUBE.T)
    return _write_nifti(directory / "t.nii", CUBE, _make_affine()), directory / "p.npy"


SLAB = np.zeros((3, 3, 3), np.uint8)
SLAB[0] = 1


@register_case(
    "fit in either order",
    {'dims=("k", "j", "i")': ("pred", 1), 'align="position"': ("evaluate", 0)},
)
def cubic_tiff_with_nifti_truth(directory):
    tifffile.imwrite(directory / "p.tif", SLAB.T, imagej=True, metadata={"axes": "ZYX"})
    return _write_nifti(directory / "t.nii", SLAB, _make_affine()), directory / "p.tif"


CHANNELS = np.array([[[3, 3, 3, 3]], [[3, 3, 2, 2]]], np.uint8)
_CHANNEL_ADVICE = {"channel=1": ("both", 0), 'encoding="channels"': ("both", 0)}


@register_case("has 2 channels", _CHANNEL_ADVICE | {'dims=("z", "y", "x")': ("both", 0.75 / 1.5)})
def two_channel_tiff(directory):
    pixels = CHANNELS.repeat(2, axis=1)
    tifffile.imwrite(directory / "t.tif", pixels, imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(directory / "p.tif", pixels * 0 + 3, imagej=True, metadata={"axes": "CYX"})
    return directory / "t.tif", directory / "p.tif"


@register_case("has 2 channels", _CHANNEL_ADVICE | {'dims=("z", "y", "x")': ("both", 0.75 / 1.5)})
def two_channel_npy_directory(directory):
    save(directory / "t/a.npy", np.moveaxis(CHANNELS, 0, -1))
    save(directory / "p/a.npy", np.full((1, 4, 2), 3))
    return directory / "t", directory / "p"


# Label value semantics

SQUARE = {"image_id": 1, "category_id": 1, "segmentation": [[0, 0, 2, 0, 2, 2, 0, 2]]}


def write_mask_coco(directory, annotations, **category):
    images = [{"id": 1, "height": 10, "width": 10}]
    categories = [{"id": 1, "name": "cell", **category}]
    return write_json(
        directory / "t.json",
        {"images": images, "annotations": annotations, "categories": categories},
    )


def make_box_annotation(top, left, size, **fields):
    mask = np.zeros((10, 10), bool)
    mask[top : top + size, left : left + size] = True
    return {"image_id": 1, "category_id": 1, "segmentation": encode_rle(mask), **fields}


@register_case(
    Diagnostic("uncovered", "truth", [1]), {"background=0": ("truth", 0), "void=0": ("truth", 1)}
)
def missing_isthing_with_full_image_prediction(directory):
    return write_mask_coco(directory, [SQUARE]), write_json(
        directory / "p.json", [make_box_annotation(0, 0, 10)]
    )


@register_case(
    Diagnostic("uncovered", "truth", [1]), {"background=0": ("truth", 0.4), "void=0": ("truth", 1)}
)
def missing_isthing_with_false_positives(directory):
    annotations = [SQUARE, *(make_box_annotation(5, left, 2) for left in (0, 3, 6))]
    return write_mask_coco(directory, [SQUARE]), write_json(directory / "p.json", annotations)


@register_case(
    Diagnostic("covered_object", "truth", [1], {"count": 1}),
    {'overlap="smaller"': ("truth", (21 / 25) / 1.5), 'overlap="last"': ("truth", 1)},
)
def fully_occluded_mask(directory):
    truth = write_mask_coco(directory, [SQUARE, make_box_annotation(0, 0, 5)], isthing=1)
    return truth, write_json(directory / "p.json", [make_box_annotation(0, 0, 5)])


@register_case(
    Diagnostic("all_crowds", "truth"),
    {"crowds=False": ("truth", 1), "crowds=True": ("truth", np.nan)},
)
def all_masks_are_crowds(directory):
    return write_mask_coco(
        directory, [make_box_annotation(0, 0, 3, iscrowd=1)], isthing=1
    ), write_json(directory / "p.json", [make_box_annotation(0, 0, 3)])


def class_zero_in_channels_encoding(directory):
    for name, values in (("t", [1, 1, 0, 0, 0, 0, 0, 0]), ("p", [0, 0, 0, 0, 0, 0, 0, 1])):
        save(directory / f"{name}.png", encode_id_colors(257 * np.array([values])))
    return directory / "t.png", directory / "p.png"


for _category_options in ({}, {"categories": [CAR]}):
    register_case(
        Diagnostic("class_zero"),
        {"background=0": ("both", 0), "void=0": ("both", 0)},
        encoding="channels",
        **_category_options,
    )(class_zero_in_channels_encoding)


@register_case(
    Diagnostic("no_data_zero", "truth"), {"background=0": ("truth", 2 / 3), "void=0": ("truth", 1)}
)
def nodata_value_zero(directory):
    tifffile.imwrite(
        directory / "t.tif", np.uint8([[1, 1, 0, 0]]), extratags=[(42113, "s", 0, "0")]
    )
    save(directory / "p.tif", [[1, 1, 0, 2]])
    return directory / "t.tif", directory / "p.tif"


@register_case(
    Diagnostic("stuff_in_pieces", "truth", details={"names": ["car"]}),
    {"fuse_stuff=True": ("truth", 1)},
)
def multiple_truth_segments_of_stuff_class(directory):
    segments = [make_segment(1, 1), make_segment(2, 1)]
    truth = write_panoptic(
        directory / "t.json", [[[1, 2]]], [segments], categories=[{**CAR, "isthing": 0}]
    )
    pred_segments = [{"id": 1, "label_id": 1}, {"id": 2, "label_id": 1}]
    return truth, [{"segmentation": np.array([[1, 2]]), "segments_info": pred_segments}]


@register_case(r"t\.png.* several alpha", {'alpha="ignore"': ("both", 1)}, encoding="instances")
def instances_distinguished_by_alpha(directory):
    save(directory / "t.png", [[[35, 0, 0, 1], [35, 0, 0, 2]]])
    save(directory / "p.png", [[7, 7]])
    return directory / "t.png", directory / "p.png"


OUTLYING_255 = Diagnostic("outlying_value", "truth", details={"value": 255})


@register_case(
    OUTLYING_255, {"void=255": ("truth", 1), "void=[]": ("truth", (2 / 3 + 2 / 3) / 2.5)}
)
def pascal_voc_outlines_in_png(directory):
    save_palette(directory / "t.png", [[0, 255, 1, 1, 255, 2, 2]], np.full((256, 3), 9))
    save(directory / "p.png", [[0, 1, 1, 1, 2, 2, 2]])
    return directory / "t.png", directory / "p.png"


@register_case(
    OUTLYING_255, {"void=255": ("truth", 1), "void=[]": ("truth", 0.5 * 2 / 3)}, divisor=256
)
def unpacked_255_among_packed_values(directory):
    save(directory / "t.npy", [[255, 257, 257]], int)
    save(directory / "p.npy", [[257, 257, 257]], int)
    return directory / "t.npy", directory / "p.npy"


@register_case(
    Diagnostic("binary_masks", "truth", details={"values": [255], "most": 2}),
    {"components=True": ("truth", 1 / 1.5), "components=False": ("truth", 3 / 4)},
)
def binary_truth(directory):
    save(directory / "t.png", [[255, 255, 255, 0, 255]])
    save(directory / "p.png", [[255, 255, 255, 0, 0]])
    return directory / "t.png", directory / "p.png"


@register_case(
    Diagnostic("binary_masks", "pred", details={"values": [255], "most": 2}),
    {"components=True": ("pred", 1), "components=False": ("pred", 4 / 7 / 1.5)},
)
def binary_prediction_of_multiple_objects(directory):
    save(directory / "t.png", [[1, 1, 1, 1, 0, 2, 2, 2]])
    save(directory / "p.png", [[255, 255, 255, 255, 0, 255, 255, 255]])
    return directory / "t.png", directory / "p.png"


@register_case(
    Diagnostic("outlying_value", "truth", details={"value": 65535}),
    {"void=65535": ("truth", 1), "void=[]": ("truth", 2 / 3)},
)
def minus_one_cast_to_unsigned(directory):
    return np.int16([[1, 1, -1, -1]]).astype(np.uint16), np.array([[1, 1, 0, 0]])


@register_case(OUTLYING_255, {"void=255": ("truth", 1), "void=[]": ("truth", 0.8)})
def pascal_voc_outlines_in_array(directory):
    return np.uint8([[0, 255, 1, 1, 255, 2, 2]]), np.array([[0, 0, 1, 1, 0, 2, 2]])


def write_nifti_row(path, values):
    nibabel.save(nibabel.Nifti1Image(np.uint8(values).reshape(-1, 1, 1), np.eye(4)), path)
    return path


@register_case(
    Diagnostic("volume_values", "truth", details={"values": [1, 2, 3]}),
    {'encoding="instances"': ("both", 1), 'encoding="semantic"': ("both", 1 / 3)},
    background=0,
)
def swapped_organs_in_nifti(directory):
    truth, pred = [0, 1, 1, 2, 2, 3, 3, 0], [0, 2, 2, 1, 1, 3, 3, 0]
    return write_nifti_row(directory / "t.nii", truth), write_nifti_row(directory / "p.nii", pred)


@register_case(
    Diagnostic("class_zero"),
    {"background=0": ("both", 2 / 3), "background=[]": ("both", (2 / 3 + 3 / 4) / 2)},
    encoding="semantic",
)
def class_zero_in_semantic_nifti(directory):
    return write_nifti_row(directory / "t.nii", [1, 1, 1, 0, 0, 0]), write_nifti_row(
        directory / "p.nii", [1, 1, 0, 0, 0, 0]
    )


@register_case(
    Diagnostic("class_zero"),
    {"background=0": ("both", 2 / 3), "background=[]": ("both", (2 / 3 + 3 / 4) / 2)},
    encoding="semantic",
    categories=["background", "cyst"],
)
def class_named_background(directory):
    save(directory / "t.png", [[1, 1, 1, 0, 0, 0]])
    save(directory / "p.png", [[1, 1, 0, 0, 0, 0]])
    return directory / "t.png", directory / "p.png"


@register_case(
    Diagnostic("bare_classes", "pred"),
    {'encoding="packed"': ("both", 0)},
    divisor=1000,
    categories=[{"id": 0, "name": "road", "isthing": 0}, {"id": 5, "name": "sky", "isthing": 0}],
)
def stuff_as_unpacked_class_ids(directory):
    save(directory / "t.npy", [[0, 0, 5000, 5000]], int)
    save(directory / "p.npy", [[0, 0, 5, 5]], int)
    return directory / "t.npy", directory / "p.npy"


@register_case(r"t\.json instead", {'encoding="instances"': ("both", 1)})
def coco_png_directory_without_json(directory):
    write_panoptic(
        directory / "t.json",
        [np.array([[300, 300, 400]])],
        [[make_segment(300, 1), make_segment(400, 2)]],
        categories=[CAR, ROAD],
    )
    return directory / "t", directory / "t"


def make_thing_document(maps):
    """Return an RLE COCO document for instance `maps`, with one thing category."""
    return as_masks(
        maps,
        [[make_segment(id, 1) for id in np.unique(label_map) if id] for label_map in maps],
        [CAR],
    )
