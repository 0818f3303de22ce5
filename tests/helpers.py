"""Generate random panoptic data, write it to files and compare its counts."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import pantk

CATEGORIES = [
    {"id": 1, "name": "person", "isthing": 1},
    {"id": 3, "name": "car", "isthing": 1},
    {"id": 4, "name": "dog", "isthing": 1},
    {"id": 7, "name": "road", "isthing": 0},
    {"id": 12, "name": "sky", "isthing": 0},
]
THINGS = [category["id"] for category in CATEGORIES if category["isthing"]]
STUFF = [category["id"] for category in CATEGORIES if not category["isthing"]]
ignore_data_warnings = pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")


def expect_input_error(pattern):
    return pytest.raises(pantk.InputError, match=pattern)


def expect_finding(code, side=None):
    """Expect an InputError that has a finding with this code, and about this side if given."""

    def has_finding(error):
        return any(item.code == code and side in (None, item.side) for item in error.findings)

    return pytest.raises(pantk.InputError, check=has_finding)


def get_finding_codes(result):
    """The codes of the findings of a result, a comparison, a check report or an InputError."""
    return [finding.code for finding in result.findings]


def make_segment(id, category, iscrowd=0, **fields):
    return {"id": id, "category_id": category, "iscrowd": iscrowd, **fields}


def _sample_box(rng, shape):
    extents = [int(rng.integers(1, max(2, 2 * length // 3 + 1))) for length in shape]
    starts = [
        int(rng.integers(0, length - extent + 1))
        for length, extent in zip(shape, extents, strict=True)
    ]
    return [(start, start + extent) for start, extent in zip(starts, extents, strict=True)]


def _paint_box(pixels, box, value):
    pixels[tuple(slice(max(start, 0), max(stop, 0)) for start, stop in box)] = value


def _assign_random_ids(rng, layers, entries):
    """Assign random ids of up to 24 bits to the visible layers; return the map and segments."""
    ids = np.append(0, rng.choice(2**24 - 1, len(entries), replace=False) + 1)
    visible_layers = rng.permutation(np.unique(layers[layers > 0])).tolist()
    segments = [make_segment(int(ids[layer]), *entries[layer - 1]) for layer in visible_layers]
    return ids[layers].astype(np.int32), segments


def generate_pair(rng, shape=None):
    """Return a valid (truth map, truth segments, predicted map, predicted segments).

    It has void on both sides, stuff, at most one crowd per class, and shifted, misclassified,
    missing and spurious predictions. The first six pixels contain an IoU of exactly 0.5 and a
    prediction with exactly half of its area on void. `shape` may have any number of axes.
    """
    shape = tuple(rng.integers(8, 40, 2).tolist()) if shape is None else tuple(shape)
    truth, pred = np.zeros((2, *shape), np.int64)
    truth_entries, pred_entries = [], []
    things = [(int(rng.choice(THINGS)), 0) for _ in range(rng.integers(2, 7))]
    crowds = [(category, 1) for category in THINGS if rng.random() < 0.35]
    for category, iscrowd in [(category, 0) for category in STUFF] + crowds + things:
        box = _sample_box(rng, shape)
        truth_entries.append((category, iscrowd))
        _paint_box(truth, box, len(truth_entries))
        if rng.random() < 0.85:
            is_misclassified = category in THINGS and rng.random() < 0.15
            pred_entries.append((int(rng.choice(THINGS)) if is_misclassified else category, 0))
            _paint_box(
                pred, np.array(box) + rng.integers(-1, 2, (len(shape), 2)), len(pred_entries)
            )
    for _ in range(rng.integers(0, 3)):
        pred_entries.append((int(rng.choice(THINGS)), 0))
        _paint_box(pred, np.array(_sample_box(rng, shape)) // 2 + 2, len(pred_entries))
    if truth.size >= 6:
        a, b, c, d = (
            len(truth_entries) + 1,
            len(truth_entries) + 2,
            len(pred_entries) + 1,
            len(pred_entries) + 2,
        )
        truth.flat[:6], pred.flat[:6] = [a, a, b, b, b, 0], [c, 0, 0, 0, d, d]
        truth_entries += [(THINGS[0], 0), (THINGS[1], 0)]
        pred_entries += [(THINGS[0], 0), (THINGS[2], 0)]
    return (
        *_assign_random_ids(rng, truth, truth_entries),
        *_assign_random_ids(rng, pred, pred_entries),
    )


def generate_pairs(image_count, seed, shape=None):
    """Return four lists: truth maps, truth segments, predicted maps and predicted segments."""
    rng = np.random.default_rng(seed)
    return tuple(
        map(list, zip(*(generate_pair(rng, shape) for _ in range(image_count)), strict=True))
    )


def encode_id_colors(pixels):
    pixels = np.asarray(pixels)
    return np.stack([pixels & 255, pixels >> 8 & 255, pixels >> 16 & 255], -1).astype(np.uint8)


def write_panoptic(json_path, maps, segment_lists, *, image_ids=None, categories=CATEGORIES):
    """Write COCO panoptic JSON + PNG. A segment's "area" defaults to its pixel count."""
    json_path = Path(json_path)
    directory = json_path.with_suffix("")
    directory.mkdir(parents=True, exist_ok=True)
    ids = range(1, len(maps) + 1) if image_ids is None else image_ids
    images, annotations = [], []
    for image_id, pixels, segments in zip(ids, map(np.asarray, maps), segment_lists, strict=True):
        Image.fromarray(encode_id_colors(pixels)).save(directory / f"{image_id}.png")
        height, width = pixels.shape
        images.append(
            {"id": image_id, "height": height, "width": width, "file_name": f"{image_id}.jpg"}
        )
        segments_info = [
            {"iscrowd": 0, "area": int((pixels == entry["id"]).sum()), **entry}
            for entry in segments
        ]
        annotations.append(
            {"image_id": image_id, "file_name": f"{image_id}.png", "segments_info": segments_info}
        )
    document = {"images": images, "annotations": annotations}
    if categories is not None:
        document["categories"] = categories
    json_path.write_text(json.dumps(document))
    return json_path


def write_random_set(directory, image_count, seed):
    """Write truth.json and pred.json, with the maps of `random_pairs(image_count, seed)`."""
    truth, truth_segments, pred, pred_segments = generate_pairs(image_count, seed)
    return (
        write_panoptic(Path(directory) / "truth.json", truth, truth_segments),
        write_panoptic(Path(directory) / "pred.json", pred, pred_segments),
    )


def as_datasets(truths, truth_segment_lists, preds, pred_segment_lists, **options):
    """Convert the output of `generate_pairs` to two Datasets, with image ids from 1."""
    options = {
        "categories": CATEGORIES,
        "image_ids": range(1, len(truth_segment_lists) + 1),
        **options,
    }
    return (
        pantk.from_arrays(truths, segments=truth_segment_lists, **options),
        pantk.from_arrays(preds, segments=pred_segment_lists, **options),
    )


def encode_rle(mask):
    """Encode `mask` as JSON-serializable compressed RLE."""
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def as_masks(maps, segment_lists, categories=CATEGORIES):
    """Build a detection-style COCO dict with one RLE per segment, and image ids from 1."""
    images, annotations = [], []
    for image_id, (pixels, segments) in enumerate(zip(maps, segment_lists, strict=True), 1):
        pixels = np.asarray(pixels)
        images.append({"id": image_id, "height": pixels.shape[0], "width": pixels.shape[1]})
        annotations += [
            {**entry, "image_id": image_id, "segmentation": encode_rle(pixels == entry["id"])}
            for entry in segments
        ]
    return {"images": images, "annotations": annotations, "categories": categories}


def score_as(truth, pred, **options):
    """Evaluate two paths or arrays, read with the same options."""
    read = pantk.open_labels if isinstance(truth, str | Path) else pantk.from_arrays
    truth = read(truth, **options)
    return pantk.evaluate(truth, read(pred, like=truth, **options))


def flatten_mapping(tree, path=()):
    """Map the path of each leaf in nested dicts and lists to its value."""
    if not isinstance(tree, dict | list):
        return {path: tree}
    children = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {
        k: v for key, value in children for k, v in flatten_mapping(value, (*path, key)).items()
    }


def has_note(result, pattern):
    return any(re.search(pattern, note) for note in result.notes)


def get_counts(result):
    """Return {category id: (tp, fp, fn, iou_sum)}, omitting rows that are all zero."""
    table = result.per_class
    columns = [table[name].values.tolist() for name in ("category", "tp", "fp", "fn", "iou_sum")]
    return {row[0]: row[1:] for row in zip(*columns, strict=True) if any(row[1:])}


def assert_same_counts(actual, expected):
    """Compare two results, or dicts like those of `counts`: IoU sums to 1e-9, the rest exactly."""
    actual, expected = (
        {key: tuple(row) for key, row in operand.items() if any(row)}
        if isinstance(operand, dict)
        else get_counts(operand)
        for operand in (actual, expected)
    )
    assert {key: row[:3] for key, row in actual.items()} == {
        key: row[:3] for key, row in expected.items()
    }
    iou_sums = [{key: row[3] for key, row in operand.items()} for operand in (actual, expected)]
    assert iou_sums[0] == pytest.approx(iou_sums[1], abs=1e-9, rel=0)
