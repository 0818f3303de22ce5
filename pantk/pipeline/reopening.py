"""Locate a result's images in its inputs, or in labels that are passed again."""

from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pantk.core.encodings import Encoding
from pantk.core.findings import SIDES
from pantk.core.keys import find_images, find_pairs, sum_by
from pantk.core.maps import LabelMaps
from pantk.core.segments import SegmentTable
from pantk.core.tables import MeasuredSegments, OverlapTables
from pantk.engine.reduce import Execution
from pantk.errors import InputError, UnreadableError, format_truncated_list
from pantk.formats import arrays
from pantk.formats.color_arrays import decode_rgb_ids
from pantk.formats.label_decoders import with_unknown_as_void
from pantk.formats.mask_labels import has_mask_labels
from pantk.formats.options import ReadOptions
from pantk.formats.registry import (
    ARRAYS,
    NO_OPTIONS,
    detect_format,
    distribute_read_options,
    read_labels,
)
from pantk.measure.counting import count_pixels
from pantk.measure.splitting import split_sides
from pantk.metrics.rules import Rules
from pantk.pairing.inputs import PairingOptions

from .options import PipelineOptions
from .steps import InputPair, align_inputs

_READER_HINT = (
    "This method takes no read options. Pass them to a reader, and pass its Dataset here, as "
    "in pred=pantk.from_arrays(output, categories=..., category_map=...)."
)


class LocatedInputs(NamedTuple):
    """The label maps that a result was computed from."""

    truth: LabelMaps
    pred: LabelMaps
    indices: np.ndarray
    """For each image of the result, its index in `truth` and `pred`, or -1 if it is absent."""


def locate_images(
    inputs: InputPair, tables: OverlapTables, truth: Any = None, pred: Any = None
) -> LocatedInputs:
    """Locate the labels of the images of `tables`. `truth` and `pred` replace those of `inputs`."""
    if truth is None and pred is None and inputs.truth and inputs.pred:
        return LocatedInputs(*inputs.sides, find_images(inputs.truth.image_ids, tables.image_ids))
    if (truth is None and not inputs.truth) or (pred is None and not inputs.pred):
        raise InputError(
            "This result holds no pixels, as it was reopened, unpickled, concatenated or made "
            "by an Evaluator. Pass the labels again, as truth= and pred=."
        )
    try:
        return _reopen_inputs(inputs, tables, truth, pred)
    except UnreadableError:
        raise
    except InputError as error:
        raise InputError(f"{error}\n{_READER_HINT}", options=error.options) from error


def _reopen_inputs(
    inputs: InputPair, tables: OverlapTables, truth: Any, pred: Any
) -> LocatedInputs:
    truth = inputs.truth if truth is None else _reopen_side(inputs, truth, tables, "truth", None)
    pred = inputs.pred if pred is None else _reopen_side(inputs, pred, tables, "pred", truth)
    truth, pred = map(partial(_restore_connectivity, tables), SIDES, (truth, pred), strict=True)
    indices = _find_image_indices(tables, truth, pred)
    located_indices = np.flatnonzero((indices >= 0).all(axis=0))
    if not len(located_indices):
        raise InputError(
            "These labels are not those that were scored for image "
            f"{format_truncated_list(tables.image_ids, len(tables))}. Open them with the same read "
            "options."
        )
    ids, sides = tables.image_ids[located_indices], []
    for side, maps, side_indices in zip(SIDES, (truth, pred), indices, strict=True):
        maps = replace(maps.select(side_indices[located_indices]), image_ids=ids)
        if maps.encoding.kind == "table" and maps.segments is None:
            maps = _attach_segments(maps, getattr(tables, side).select_images(located_indices))
        sides.append(maps)
    # These labels were already validated, so use a protocol that raises no ambiguity errors.
    options = PipelineOptions(
        Rules(protocol="panopticapi"), pairing=PairingOptions(align=inputs.options.pairing.align)
    )
    aligned = align_inputs(InputPair(sides[0], sides[1], options), Execution())
    return LocatedInputs(*aligned.sides, find_images(ids, tables.image_ids))


def _reopen_side(
    inputs: InputPair, source: Any, tables: OverlapTables, side: str, like: LabelMaps | None
) -> LabelMaps:
    side_options, dims = getattr(inputs.options, side), inputs.dims
    if side_options.category_map is None and has_mask_labels(source):
        side_options = ReadOptions(category_map=inputs.options.pred.category_map)
    if hasattr(source, "data_vars"):  # a Dataset has been read already
        side_options = NO_OPTIONS
    (options,) = distribute_read_options(
        [(source, side_options)], inputs.options.shared, must_apply=False
    )
    is_bare = _is_bare_array(source)
    has_segment_ids = is_bare and tables.metadata[side]["encoding"] == "table"
    if has_segment_ids and dims:
        source = _decode_color_arrays(source, len(dims))
    if is_bare and dims and options.dims is None and not hasattr(source, "dims"):
        batch_ndim = getattr(source, "ndim", 0) - len(dims)
        if batch_ndim in (0, 1) and options.encoding != "channels":
            options = replace(options, dims=("image", *dims) if batch_ndim else dims)
    if has_segment_ids:  # the segment list was passed separately, and `tables` still has it
        maps = read_labels(source, ReadOptions(dims=options.dims))
        return replace(maps, encoding=Encoding(void=options.void), categories=tables.categories)
    if like is not None and detect_format(source) is ARRAYS:
        # A batch need not have all of the truth's images, so it takes only the categories.
        options, like = replace(options, categories=options.categories or like.categories), None
    maps = read_labels(source, replace(options, like=like))
    if inputs.options.unknown_as_void in (side, "both"):
        return with_unknown_as_void(replace(maps, categories=tables.categories))
    return maps


def _restore_connectivity(tables: OverlapTables, side: str, maps: LabelMaps) -> LabelMaps:
    connectivity = tables.metadata[side].get("connectivity")
    encoding = replace(maps.encoding, components=bool(connectivity), connectivity=connectivity)
    return replace(maps, encoding=encoding)


def _decode_color_arrays(source: Any, ndim: int) -> Any:
    """Decode COCO RGB arrays to segment ids, which a reader does only if given a segment list."""
    if isinstance(source, list | tuple) and all(hasattr(item, "shape") for item in source):
        return [_decode_color_arrays(item, ndim) for item in source]
    is_rgb = getattr(source, "ndim", 0) > ndim and source.shape[-1] == 3
    if is_rgb and (array := np.asarray(arrays.as_array(source))).dtype == np.uint8:
        return decode_rgb_ids(array)
    return source


def _is_bare_array(source: Any) -> bool:
    return detect_format(source) is ARRAYS and not arrays.is_self_describing(source, NO_OPTIONS)


def _attach_segments(maps: LabelMaps, segments: MeasuredSegments) -> LabelMaps:
    columns = {field.name: getattr(segments, field.name) for field in fields(SegmentTable)}
    return replace(maps, segments=SegmentTable(**columns))


def _find_image_indices(tables: OverlapTables, truth: LabelMaps, pred: LabelMaps) -> np.ndarray:
    """Return the index in the maps of each image of `tables`, or -1, with shape (side, image).

    A batch of arrays has no ids, so its images are matched by a hash of segment ids and areas.
    """
    indices, sides_without_ids = np.zeros((2, len(tables)), np.int64), []
    has_automatic_ids = tables.metadata["truth"].get("automatic_ids")
    for side, maps in enumerate((truth, pred)):
        matches = find_images(maps.image_ids, tables.image_ids)
        if len(maps) == len(tables) == 1 and (maps.is_single or maps.has_automatic_ids):
            continue
        if maps.has_automatic_ids:
            has_usable_ids = has_automatic_ids and len(maps) > 1 and (matches >= 0).all()
        else:
            has_usable_ids = not maps.is_single or (matches >= 0).any()
        if has_usable_ids:
            indices[side] = matches
        else:
            sides_without_ids.append((side, maps))
    if len(image_counts := {len(maps) for _, maps in sides_without_ids}) > 1:
        raise InputError(f"truth has {len(truth):,} images, but pred has {len(pred):,}.")
    if sides_without_ids:
        input_hashes = np.zeros(image_counts.pop(), np.int64)
        table_hashes = np.zeros(len(tables), np.int64)
        for side, unsplit_maps in sides_without_ids:
            (maps,) = split_sides([unsplit_maps], Execution())
            counts = count_pixels([maps], Execution()).columns
            segments = getattr(tables, SIDES[side])
            ids = maps.get_decoder().decode_ids(counts["image"], counts["truth"])
            input_hashes = 31 * input_hashes + _hash_images(
                counts["image"], ids, counts["pixels"], len(maps)
            )
            table_hashes = 31 * table_hashes + _hash_images(
                segments.image, segments.id, segments.area, len(tables)
            )
        matches = find_pairs(input_hashes, input_hashes, table_hashes, table_hashes)
        if len(input_hashes) == len(table_hashes):  # images with equal hashes keep their order
            matches = np.where(input_hashes == table_hashes, np.arange(len(input_hashes)), matches)
        indices[[side for side, _ in sides_without_ids]] = matches
    return indices


def _hash_images(
    image_indices: np.ndarray, ids: np.ndarray, areas: np.ndarray, image_count: int
) -> np.ndarray:
    """Hash each image's segment ids and areas to an int64. Overflow is intended."""
    hashes = np.maximum(ids, 0) * 0x2545F4914F6CDD1D
    return sum_by(image_indices, (hashes ^ (hashes >> 29)) * areas, image_count)
