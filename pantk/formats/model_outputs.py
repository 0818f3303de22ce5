"""The outputs of Hugging Face's and detectron2's panoptic post-processing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pantk.core.categories import (
    STUFF,
    THING,
    as_categories,
    map_classes,
    parse_isthing,
    validate_mapped_classes,
)
from pantk.core.keys import parse_integer
from pantk.core.maps import LabelDecoder, LabelMaps
from pantk.core.runs import VOID
from pantk.core.segments import SegmentTable
from pantk.errors import InputError, format_truncated_list

from .coco.document import convert_to_schema
from .coco.reader import build_segment_table
from .coco.records import SegmentRecord
from .label_decoders import build_table_decoder, resolve_category_map
from .mask_labels import has_mask_labels, to_numpy
from .options import ReadOptions


def _unpack_output(output: Any) -> tuple[Any, Any] | None:
    if isinstance(output, Mapping):
        if "segments_info" in output and "segmentation" in output:
            return output["segmentation"], output["segments_info"]
        return _unpack_output(output.get("panoptic_seg"))
    if isinstance(output, tuple | list) and len(output) == 2 and hasattr(output[0], "shape"):
        segments = output[1]
        if segments is None or (
            isinstance(segments, list) and all(isinstance(entry, Mapping) for entry in segments)
        ):
            return output[0], segments
    return None


def is_model_output(labels: Any) -> bool:
    """Whether `labels` is one image's output or a processor's dict, not a dict by image id."""
    return _unpack_output(labels) is not None or (
        isinstance(labels, Mapping) and has_mask_labels(labels)
    )


def split_model_output(
    labels: Any, options: ReadOptions
) -> tuple[list, list | None, ReadOptions] | None:
    """Return (maps, segment lists, read options) if `labels` is a model's output, else None."""
    outputs = [labels] if is_model_output(labels) else labels
    if not (isinstance(outputs, list | tuple) and outputs and is_model_output(outputs[0])):
        return None
    pairs = [pair for output in outputs if (pair := _unpack_output(output))]
    if len(pairs) < len(outputs):
        raise InputError("Some of the model's outputs lack a map or its list of segments.")
    maps, segment_lists = (list(column) for column in zip(*pairs, strict=True))
    if all(segments is None for segments in segment_lists):  # detectron2 without segments_info
        return (
            maps,
            None,
            replace(
                options,
                encoding="packed",
                divisor=options.divisor or 1000,
                background=options.background or (),
            ),
        )
    is_hugging_face = isinstance(outputs[0], Mapping) and "segmentation" in outputs[0]
    if is_hugging_face:
        maps = [
            _to_id_map(segmentation, segments, options.like, index if len(maps) > 1 else None)
            for index, (segmentation, segments) in enumerate(pairs)
        ]
    if is_hugging_face and options.fuse_stuff is None:
        options = replace(options, fused_by_default=True)
    return maps, segment_lists, options


def _to_id_map(segmentation: Any, segments: Any, like: LabelMaps | None, index: int | None) -> Any:
    """Convert the output of `return_binary_maps` or `return_coco_annotation` to the default one."""
    is_instance_output = all(
        isinstance(item, Mapping) and "was_fused" in item for item in segments or ()
    )
    if not is_instance_output:
        return segmentation
    ids = [segment.get("id") for segment in segments or ()]
    shape: Any = getattr(segmentation, "shape", ())
    if len(shape) == 3 and shape[0] == len(ids):
        pixels = np.full(shape[1:], VOID, np.int64)
        for id_, mask in zip(ids, to_numpy(segmentation), strict=True):
            pixels[mask != 0] = id_  # as in Hugging Face's own map, the last one wins
        return pixels
    is_rle = (
        isinstance(segmentation, list)
        and segmentation
        and all(
            isinstance(runs, list) and runs and isinstance(runs[0], np.integer)
            for runs in segmentation
        )
    )
    return _decode_runs(segmentation, ids, like, index) if is_rle else segmentation


def _decode_runs(
    run_lists: list[Any], ids: list[Any], like: LabelMaps | None, index: int | None
) -> np.ndarray:
    """Each list is one value's 1-based starts and lengths. Neither it nor the size is stated."""
    advice = "Omit return_coco_annotation from the post-processing."
    if len(run_lists) != len(ids) + 1:
        raise InputError(
            f"Hugging Face's RLE has {len(run_lists)} masks for {len(ids)} segments and the "
            f"background, so it does not say which of them are covered by others. {advice}"
        )
    runs = [np.reshape(values, (-1, 2)) for values in run_lists]
    starts, lengths = np.concatenate(runs).T
    shapes = np.zeros((0, 2), int) if like is None else like.source.with_exact_shapes().shapes
    candidates = np.unique(shapes[shapes.prod(axis=1) == lengths.sum()], axis=0)
    if len(candidates) > 1 and index is not None and index < len(shapes):
        candidates = shapes[[index]][shapes[[index]].prod(axis=1) == lengths.sum()]
    if len(candidates) != 1:
        raise InputError(
            f"Hugging Face's RLE does not state the image's size, and the truth (like=) has "
            f"{len(candidates)} sizes with {lengths.sum():,} pixels. {advice}"
        )
    order = np.argsort(starts)
    values = np.repeat([VOID, *sorted(ids)], list(map(len, runs)))
    return np.repeat(values[order], lengths[order]).reshape(candidates[0])


def read_segments(segments: Any) -> list[SegmentRecord]:
    if not (
        isinstance(segments, list | tuple) and all(isinstance(entry, Mapping) for entry in segments)
    ):
        raise InputError(
            "segments= must have, for each map, a list of dicts with id and category_id."
        )
    _validate_unique_ids([entry for entry in segments if "was_fused" in entry])
    entries = [
        {"category_id": entry["label_id"], "id": entry.get("id"), "score": entry.get("score")}
        if "label_id" in entry
        else entry
        for entry in segments
    ]
    return convert_to_schema(entries, list[SegmentRecord], "A list of segments")


def _validate_unique_ids(entries: Sequence[Mapping[str, Any]]) -> None:
    """Reject duplicate ids. After fusing stuff, Hugging Face resumes counting at its id."""
    entry_by_id: dict[int, Mapping[str, Any]] = {}
    for entry in entries:
        segment_id = parse_integer(entry.get("id"), "A segment's id")
        previous = entry_by_id.get(segment_id)
        if previous and not (
            entry["was_fused"] and entry.get("label_id") == previous.get("label_id")
        ):
            raise InputError(
                f"Hugging Face assigned the id {segment_id} to two segments, which fusing can "
                "cause. Omit label_ids_to_fuse from post_process_panoptic_segmentation: pantk "
                "itself fuses the categories that have isthing=0."
            )
        entry_by_id[segment_id] = entry


def build_listed_table(segment_lists: Sequence[Any]) -> SegmentTable:
    return build_segment_table([read_segments(segments) for segments in segment_lists])


def build_listed_decoder(segment_lists: Sequence[Any], options: ReadOptions) -> LabelDecoder:
    """Build the decoder for maps that each have a list of segment dicts."""
    segment_lists = [() if segments is None else segments for segments in segment_lists]
    table = build_listed_table(segment_lists)
    kinds = np.array(
        [parse_isthing(entry.get("isthing")) for segments in segment_lists for entry in segments],
        np.int8,
    )
    if isinstance(options.category_map, Mapping) and {"things", "stuff"} == {*options.category_map}:
        return build_table_decoder(
            _map_by_kind(table, kinds, options), replace(options, category_map=None)
        )
    decoder = build_table_decoder(table, options)
    if (kinds >= 0).any():
        has_conflict = (kinds == STUFF) & np.isin(table.category, table.category[kinds == THING])
        if decoder.categories is not None and decoder.segments is not None:
            expected = decoder.categories.get_kinds(decoder.segments.category)
            has_conflict |= (kinds >= 0) & (expected >= 0) & (kinds != expected)
        if has_conflict.any():
            raise InputError(
                f"Class {format_truncated_list(np.unique(table.category[has_conflict]))} is marked "
                "as both thing and stuff (isthing). If things and stuff are numbered separately, "
                'pass category_map={"things": ..., "stuff": ...}.',
                options=["category_map"],
            )
    return decoder


def _map_by_kind(table: SegmentTable, kinds: np.ndarray, options: ReadOptions) -> SegmentTable:
    if (kinds < 0).any():
        raise InputError(
            'category_map={"things": ..., "stuff": ...} needs isthing on each segment.',
            options=["category_map"],
        )
    category = table.category.copy()
    for kind, name in ((THING, "things"), (STUFF, "stuff")):
        category_map = resolve_category_map(
            options.category_map[name], options.resolve_categories()
        )
        category[kinds == kind] = map_classes(table.category[kinds == kind], category_map)
    validate_mapped_classes(table.category, category)
    expected = (options.resolve_categories() or as_categories([])).get_kinds(category)
    if len(conflicting_ids := np.unique(category[(expected >= 0) & (kinds != expected)])):
        raise InputError(
            "category_map maps stuff to things, or things to stuff: "
            f"{format_truncated_list(conflicting_ids)}. Pass each part as a list of category ids. "
            "If the model's stuff ids start at 1, as in detectron2, that is "
            '{"things": thing_ids, "stuff": [None, *stuff_ids]}.'
        )
    return replace(table, category=category)
