"""Per-image evidence for the checks of `validation`, gathered while the pixels can be read."""

from collections.abc import Mapping

import numpy as np

from pantk.core.categories import THING, map_classes
from pantk.core.findings import Side
from pantk.core.keys import find_indices, take_with_default
from pantk.core.maps import LabelMaps
from pantk.core.runs import PADDING, VOID
from pantk.core.source import make_full_window
from pantk.core.tables import MeasuredSegments, OverlapTables
from pantk.engine.reduce import Execution
from pantk.engine.tiles import plan_batches
from pantk.validation.assumptions import (
    BARE_CLASSES,
    DEFAULT_INSTANCES,
    LABEL_ONE,
    NO_OVERFLOW,
    UNPADDED_MASKS,
)
from pantk.validation.checks import are_sides_equal, have_shared_values

from .splitting import count_disconnected_components, get_original_labels

MAX_PROBED_IMAGES = 16
MAX_CLASS_VALUES = 256
IGNORE_VALUES = (VOID, -100, PADDING, -255, -999, -9999, *(-(2**n) for n in (7, 15, 31, 63)))
"""The negative values that tools use for "no label"."""
MASK_EXTENT = ("mask_height", "mask_width")
"""Per-image coordinates: the extent of the pixels that Hugging Face's masks cover."""

type Columns = dict[str, np.ndarray]


def add_prefix(side: Side, columns: Columns) -> Columns:
    return {f"{side}_{name}": column for name, column in columns.items() if column.any()}


def remove_prefix(side: Side, columns: Mapping[str, np.ndarray]) -> Columns:
    return {k.removeprefix(f"{side}_"): v for k, v in columns.items() if k.startswith(side)}


def find_class_only_images(maps: LabelMaps, images: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The image of each value that reads as an instance of class 0, but may be a class."""
    encoding, categories = maps.encoding, maps.categories
    if not BARE_CLASSES.is_assumed_by(encoding):
        return images[:0]
    rows = np.flatnonzero((values > 0) & (values < encoding.divisor))
    rows = rows[~np.isin(values[rows], (255, *(encoding.void or ()), *encoding.background))]
    if categories is None or not len(rows):
        return images[rows]
    indices = categories.find_indices(map_classes(values[rows], encoding.category_map))
    return images[rows[take_with_default(categories.isthing, indices, THING) != THING]]


def gather_value_columns(maps: LabelMaps, images: np.ndarray, values: np.ndarray) -> Columns:
    """Gather the evidence in one side's distinct pixel `values`, whose images are `images`."""
    values = get_original_labels(maps, images, values)
    class_only_images = find_class_only_images(maps, images, values)
    columns = {"bare_classes": np.bincount(class_only_images, minlength=len(maps))}
    if NO_OVERFLOW.is_assumed_by(maps.encoding) and (is_negative := values < VOID).any():
        markers = (*IGNORE_VALUES, *(maps.encoding.void or ()), *maps.encoding.background)
        is_id = is_negative & ~np.isin(values, markers)
        columns["negative_id"] = np.zeros(len(maps), np.int64)
        np.minimum.at(columns["negative_id"], images[is_id], values[is_id])
    return columns


def probe_side(
    maps: LabelMaps, segments: MeasuredSegments, execution: Execution, side: Side
) -> Columns:
    """Gather the evidence that takes another read of some images of one side."""
    columns = count_disconnected_components(maps, segments, execution, side)
    if LABEL_ONE.is_assumed_by(maps.encoding):
        columns |= _flag_borders_of_one(maps, segments)
    return columns


def _select_evenly(image_indices: np.ndarray) -> np.ndarray:
    return image_indices[:: max(-(-len(image_indices) // MAX_PROBED_IMAGES), 1)]


def _flag_borders_of_one(maps: LabelMaps, segments: MeasuredSegments) -> Columns:
    """Flag the images that have 1 and no 0, and those of them whose border is mostly 1."""
    flags, shapes = np.zeros(len(maps), np.int64), maps.source.shapes
    is_full = np.bincount(segments.image, segments.area, len(maps)) == shapes.prod(axis=1)
    if not is_full.any():
        return {}
    is_one = get_original_labels(maps, segments.image, segments.id) == 1
    images = np.intersect1d(segments.image[is_one], segments.image[~is_one])
    source = maps.source if maps.components is None else maps.source.inputs[0]  # type: ignore[attr-defined]
    for image_index in _select_evenly(images[is_full[images]]).tolist():
        window = make_full_window(shapes[image_index])
        faces = [
            source.read(image_index, (*window[:axis], slice(index, index + 1), *window[axis + 1 :]))
            for axis, length in enumerate(shapes[image_index].tolist())
            for index in ((0, length - 1) if length > 2 else ())
        ]
        one_count = sum(np.count_nonzero(face == 1) for face in faces)
        flags[image_index] = 2 * one_count > sum(face.size for face in faces)
    has_one = np.bincount(segments.image[is_one], minlength=len(maps)) > 0
    return {"no_zero": (is_full & has_one).astype(np.int64), "border_one": flags}


def probe_pair(
    truth: LabelMaps, pred: LabelMaps, tables: OverlapTables, execution: Execution
) -> Columns:
    """Gather the evidence about the truth that depends on the prediction."""
    columns = {}
    if all(DEFAULT_INSTANCES.is_assumed_by(side.encoding) for side in (truth, pred)):
        columns["shared_value_components"] = _count_class_components(truth, tables, execution)
    if UNPADDED_MASKS.is_assumed_by(truth.encoding) and MASK_EXTENT[0] in truth.coords:
        columns["margin_predictions"] = _count_margin_predictions(truth, pred, tables)
    return columns


def _count_class_components(
    truth: LabelMaps, tables: OverlapTables, execution: Execution
) -> np.ndarray:
    """Count the truth's components in some images, if both sides use the same few values."""
    counts = np.zeros(len(truth), np.int64)
    value_counts = np.bincount(tables.truth.image, minlength=len(truth))
    if not 1 < value_counts.max() <= MAX_CLASS_VALUES:
        return counts
    if not have_shared_values(tables) or are_sides_equal(tables):
        return counts
    from .components import find_readable_components

    image_indices = _select_evenly(np.flatnonzero(value_counts))
    sample = truth.select(image_indices)
    components = find_readable_components(sample, plan_batches([sample.source]), execution, "truth")
    counts[image_indices] = np.bincount(components.image, minlength=len(image_indices))
    return counts


def _count_margin_predictions(
    truth: LabelMaps, pred: LabelMaps, tables: OverlapTables
) -> np.ndarray:
    """Count each image's predicted segments that lie mostly below or to the right of all masks."""
    counts, decoder = np.zeros(len(truth), np.int64), pred.get_decoder()
    extents = np.column_stack([truth.coords[name] for name in MASK_EXTENT]).astype(np.int64)
    offsets = tables.pred.compute_offsets(len(truth))
    has_margin = (extents < truth.source.shapes).any(axis=1) & extents.all(axis=1)
    for image_index in np.flatnonzero(has_margin & (np.diff(offsets) > 0)).tolist():
        runs = pred.source.read_runs(image_index, make_full_window(extents[image_index]))
        ids = decoder.decode_ids(image_index, runs.values)
        segments = tables.pred.take(slice(offsets[image_index], offsets[image_index + 1]))
        rows = find_indices(segments.id, ids)
        inner_area = np.bincount(rows + 1, np.diff(runs.starts), len(segments) + 1)[1:]
        counts[image_index] = np.count_nonzero(2 * inner_area < segments.area)
    return counts
