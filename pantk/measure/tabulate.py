"""Builds the segment and overlap tables from counts of pixel values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pantk.core.categories import as_categories
from pantk.core.findings import SIDES, Finding, create_finding, raise_for_errors, report_each_image
from pantk.core.keys import factorize_pairs, find_pairs, sum_by, take_with_default
from pantk.core.maps import LabelMaps
from pantk.core.runs import VOID
from pantk.core.sequences import has_sequences, unify_sequence_names
from pantk.core.tables import (
    UNLISTED,
    MeasuredSegments,
    MeasurementColumns,
    OverlapTable,
    OverlapTables,
)
from pantk.engine.reduce import Execution
from pantk.errors import LabelsChangedError
from pantk.pairing.pixels import WINDOW
from pantk.validation.assumptions import CLASS_ZERO, FUSING, MASK_ORDER
from pantk.validation.labels import (
    check_unknown_categories,
    check_void_as_class,
    report_unreadable_images,
)

from .counting import PixelCounts, Reducers, count_pixels, get_reducers
from .evidence import (
    MASK_EXTENT,
    add_prefix,
    find_class_only_images,
    gather_value_columns,
    probe_pair,
    probe_side,
)
from .identities import VOID_INSTANCE, build_id_columns, compute_void_instances
from .measurement import Measurement
from .spacing import build_spacing_columns, check_spacing
from .splitting import build_split_record

READER_COORDS = ("contested_pixels", "empty_shapes", WINDOW, *MASK_EXTENT)
"""Per-image coordinates that readers add, and that are not copied to a result."""


class SegmentLookup(NamedTuple):
    """One side's segments, and the segment of each row of the counts."""

    segments: MeasuredSegments
    rows: np.ndarray
    unlisted: tuple[np.ndarray, np.ndarray]
    """The images and ids of pixels that belong to no listed segment."""
    absent: tuple[np.ndarray, np.ndarray]
    """The images and ids of segments that are listed, but missing from their unedited PNG."""


def find_segments(maps: LabelMaps, counts: PixelCounts, side: str = "truth") -> SegmentLookup:
    image, values, pixels = (counts.columns[name] for name in ("image", side, "pixels"))
    decoder = maps.get_decoder()
    ids = decoder.decode_ids(image, values)
    table, conflict = decoder.build_segment_table(image, ids).drop_duplicates()
    rows = find_pairs(table.image, table.id, image, ids)
    unlisted = (rows < 0) & (ids >= 0)
    rows = np.where(ids < 0, ids, np.where(unlisted, UNLISTED, rows))
    area = sum_by(np.maximum(rows, -1), pixels, len(table) + 1)[:-1]
    stated, absent = table.stated_area, (area == 0) & (maps.originals is not None)
    if (is_mismatch := absent | ((stated >= 0) & (stated != area))).any():
        edited = _find_edited_images(maps, counts, side, table.image[is_mismatch])[table.image]
        table, absent = replace(table, stated_area=np.where(edited, -1, stated)), absent & ~edited
    segments = MeasuredSegments(**vars(table), area=area, conflict=conflict)
    return SegmentLookup(
        segments, rows, (image[unlisted], ids[unlisted]), (table.image[absent], table.id[absent])
    )


def _find_edited_images(
    maps: LabelMaps, counts: PixelCounts, side: str, candidate_indices: np.ndarray
) -> np.ndarray:
    """Flag the images that were cropped or masked, so that their segment list is outdated.

    This depends only on the pixels, so a lazy Dataset and a loaded one give the same result.
    """
    image, values, pixels = (counts.columns[name] for name in ("image", side, "pixels"))
    is_edited = np.bincount(image[values < 0], minlength=len(maps)) > 0
    is_edited |= maps.is_crop
    if maps.pixel_coords is not None:
        is_edited |= maps.pixel_coords.cropped
    image_indices = np.unique(candidate_indices[~is_edited[candidate_indices]])
    if len(image_indices) and maps.originals is not None and maps.originals is not maps.source:
        originals = replace(maps, source=maps.originals).select(image_indices)
        original_counts = count_pixels([originals], Execution(progress=False)).columns
        image = np.concatenate([image, image_indices[original_counts["image"]]])
        codes, first_indices = factorize_pairs(
            image, np.concatenate([values, original_counts["truth"]])
        )
        differences = sum_by(
            codes, np.concatenate([pixels, -original_counts["pixels"]]), len(first_indices)
        )
        is_edited[np.intersect1d(image[first_indices[differences != 0]], image_indices)] = True
    return is_edited


def drop_empty_segments(lookup: SegmentLookup) -> SegmentLookup:
    has_pixels = lookup.segments.area > 0
    if has_pixels.all():
        return lookup
    rows = np.where(
        lookup.rows < 0, lookup.rows, take_with_default(np.cumsum(has_pixels) - 1, lookup.rows, 0)
    )
    return lookup._replace(segments=lookup.segments.take(has_pixels), rows=rows)


def tabulate_overlaps(
    truth: LabelMaps,
    pred: LabelMaps,
    execution: Execution,
    measurements: Sequence[Measurement] = (),
) -> OverlapTables:
    """Read the pixels of two inputs that are aligned, with any components split."""
    counts = count_pixels([truth, pred], execution, measurements)
    raise_for_errors(report_unreadable_images(truth.image_ids, counts.errors))
    truth_lookup, pred_lookup = (
        find_segments(truth, counts, "truth"),
        find_segments(pred, counts, "pred"),
    )
    decoded = None if pred.segments else pred_lookup.segments
    raise_for_errors(
        report_each_image("unlisted_id", "pred", pred.image_ids, *pred_lookup.unlisted)
        + report_each_image("absent_id", "pred", pred.image_ids, *pred_lookup.absent)
        + check_void_as_class(truth, pred_lookup.segments)
        + _check_unknown_classes(truth, pred, counts, decoded)
    )
    tables = build_tables(truth, pred, counts, truth_lookup, pred_lookup, measurements)
    for side, maps in zip(SIDES, (truth, pred), strict=True):
        columns = probe_side(maps, getattr(tables, side), execution, side)
        tables.image_columns.update(add_prefix(side, columns))
    tables.image_columns.update(add_prefix("truth", probe_pair(truth, pred, tables, execution)))
    return tables


def _check_unknown_classes(
    truth: LabelMaps, pred: LabelMaps, counts: PixelCounts, segments: MeasuredSegments | None
) -> list[Finding]:
    findings = check_unknown_categories(pred.image_ids, segments, truth.categories)
    if findings and findings[0].details["ids"] == [0] and CLASS_ZERO.is_assumed_by(pred.encoding):
        class_only_images = find_class_only_images(
            pred, counts.columns["image"], counts.columns["pred"]
        )
        return [
            create_finding(
                "bare_classes" if len(class_only_images) else "class_zero",
                "pred",
                findings[0].images,
            )
        ]
    return findings


def remeasure_tables(
    tables: OverlapTables,
    truth: LabelMaps,
    pred: LabelMaps,
    execution: Execution,
    measurements: Sequence[Measurement],
) -> OverlapTables:
    """Add measurements in a second pass, such as those that need to know the matches."""
    new_tables = tabulate_overlaps(truth, pred, execution, measurements)
    # A protocol may have relabeled void as background, or the reverse.
    new_columns, old_columns = (
        [np.maximum(c, -1) for c in vars(t.pairs).values()] for t in (new_tables, tables)
    )
    if not all(map(np.array_equal, new_columns, old_columns, strict=True)):
        raise LabelsChangedError
    return replace(tables, measurements=tables.measurements | new_tables.measurements)


def build_tables(
    truth: LabelMaps,
    pred: LabelMaps,
    counts: PixelCounts,
    truth_lookup: SegmentLookup,
    pred_lookup: SegmentLookup,
    measurements: Sequence[Measurement] = (),
) -> OverlapTables:
    image_columns = build_spacing_columns(truth, pred)
    if not pred.lists_candidates:
        empty_segment_images = pred_lookup.segments.image[pred_lookup.segments.area == 0]
        image_columns["pred_vanished"] = np.bincount(empty_segment_images, minlength=len(pred))
    pred_lookup = drop_empty_segments(pred_lookup)
    if MASK_ORDER.is_assumed_by(truth.encoding):
        image_columns["truth_covered"] = count_covered_objects(truth, counts, truth_lookup.segments)
    if truth.lists_candidates:
        truth_lookup = drop_empty_segments(truth_lookup)
    for side_index, (side, maps) in enumerate(zip(SIDES, (truth, pred), strict=True)):
        image_columns[f"{side}_contested_pixels"] = count_contested_pixels(counts, side_index, maps)
        value_columns = gather_value_columns(maps, counts.columns["image"], counts.columns[side])
        image_columns |= add_prefix(side, value_columns)
        if "empty_shapes" in maps.coords:
            image_columns[f"{side}_empty_shapes"] = _to_counts(maps.coords["empty_shapes"])

    categories, findings = truth.categories, check_spacing(truth, pred)
    if categories is None:
        category_ids = np.union1d(truth_lookup.segments.category, pred_lookup.segments.category)
        categories = as_categories(category_ids.tolist())
    reducers = get_reducers(measurements, truth.dims)
    if in_sequences := has_sequences(pred.coords) or has_sequences(truth.coords):
        image_columns |= build_id_columns("truth", truth, truth_lookup.segments)
        image_columns |= build_id_columns("pred", pred, pred_lookup.segments)
    if is_tracked := in_sequences and pred.encoding.carries_class:
        void_instances = compute_void_instances(
            pred.encoding, counts.columns["pred"], pred_lookup.rows
        )
        counts = replace(counts, columns=counts.columns | {VOID_INSTANCE: void_instances})
        reducers = {**reducers, VOID_INSTANCE: np.maximum}
    pairs, columns = _build_overlap_table(counts, reducers, truth_lookup, pred_lookup, len(truth))
    void_measurements = (
        {VOID_INSTANCE: MeasurementColumns({}, {VOID_INSTANCE: columns[VOID_INSTANCE]})}
        if is_tracked
        else {}
    )
    return OverlapTables(
        image_ids=truth.image_ids,
        categories=categories,
        truth=truth_lookup.segments,
        pred=pred_lookup.segments,
        pairs=pairs,
        coords=unify_sequence_names(
            {k: v for k, v in (pred.coords | truth.coords).items() if k not in READER_COORDS}
        ),
        image_columns={name: column for name, column in image_columns.items() if column.any()},
        metadata={"truth": _build_metadata(truth), "pred": _build_metadata(pred)},
        measurements=void_measurements
        | {
            measurement.name: MeasurementColumns(
                measurement.settings,
                {k: columns[k] for k in measurement.get_column_reducers(truth.dims)},
            )
            for measurement in measurements
        }
        | build_split_record(truth, "truth", truth_lookup.segments, pairs)
        | build_split_record(pred, "pred", pred_lookup.segments, pairs),
        findings=tuple(findings),
    )


def count_covered_objects(
    truth: LabelMaps, counts: PixelCounts, segments: MeasuredSegments
) -> np.ndarray:
    """Count, for each image, the objects that other masks may cover completely."""
    empty_segment_images = segments.image[(segments.area == 0) & ~segments.iscrowd]
    if not len(empty_segment_images):
        return np.zeros(len(truth), np.int64)
    covered_counts = np.bincount(empty_segment_images, minlength=len(truth)) - _to_counts(
        truth.coords.get("empty_shapes", np.zeros(1))
    )
    return np.maximum(covered_counts, 0) * (count_contested_pixels(counts, 0, truth) > 0)


def _to_counts(coord: np.ndarray) -> np.ndarray:
    """Convert a per-image coordinate to integers. NaN from xarray's joins becomes 0."""
    return np.nan_to_num(coord).astype(np.int64)


def count_contested_pixels(counts: PixelCounts, side: int, maps: LabelMaps) -> np.ndarray:
    if "contested_pixels" in maps.coords:
        return _to_counts(maps.coords["contested_pixels"])
    pixels = np.zeros(len(maps), np.int64)
    for entry_side, image, count in counts.contested:
        if entry_side == side:
            pixels[image] = count
    return pixels


def _build_metadata(maps: LabelMaps) -> dict[str, Any]:
    encoding = maps.encoding
    optional_fields = {
        "connectivity": maps.components is not None and maps.connectivity,
        "divisor": encoding.kind in ("packed", "mmdet")
        and not encoding.preset
        and encoding.divisor,
        "class_only_below": not encoding.preset and encoding.class_only_below,
        "void": [value for value in encoding.void or () if value and not encoding.preset],
        "background": [VOID if value < 0 else value for value in encoding.background if value],
        "dims": len(maps.dims) != 2 and list(maps.dims),
    }
    return {
        "encoding": encoding.preset or encoding.kind,
        "zero": encoding.describe_zero(),
        "merge_rule": maps.merge_rule,
        "fuse_stuff": encoding.fuses_stuff or FUSING.is_assumed_by(encoding),
        "assumed": list(encoding.assumptions),
        "automatic_ids": maps.has_automatic_ids,
    } | {name: value for name, value in optional_fields.items() if value}


def _build_overlap_table(
    counts: PixelCounts,
    reducers: Reducers,
    truth: SegmentLookup,
    pred: SegmentLookup,
    image_count: int,
) -> tuple[OverlapTable, dict[str, np.ndarray]]:
    """Return one row per segment pair, in an order independent of chunking, and its columns."""
    image = counts.columns["image"]
    order, is_first = _sort_pairs(image, truth, pred, image_count)
    if (void_instances := counts.columns.get(VOID_INSTANCE)) is not None and void_instances.any():
        order = order[np.lexsort((void_instances[order], np.cumsum(is_first)))]
        is_first[1:] |= np.diff(void_instances[order]) != 0
    columns = {name: counts.columns[name][order] for name in reducers}
    if not is_first.all():
        starts = np.flatnonzero(is_first)
        columns = {name: reducers[name].reduceat(columns[name], starts) for name in reducers}
        order = order[starts]
    return OverlapTable(
        image[order], truth.rows[order], pred.rows[order], columns["pixels"]
    ), columns


def _sort_pairs(
    image: np.ndarray, truth: SegmentLookup, pred: SegmentLookup, image_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sort order by image, truth and prediction, and a mask of each first row."""

    def get_local_indices(lookup: SegmentLookup) -> np.ndarray:
        indices = lookup.rows - UNLISTED
        indices -= lookup.segments.compute_offsets(image_count)[image] * (lookup.rows >= 0)
        return indices

    key = get_local_indices(truth)
    key += (truth.segments.compute_offsets(image_count) - UNLISTED * np.arange(image_count + 1))[
        image
    ]
    key *= np.bincount(pred.segments.image).max(initial=0) - UNLISTED
    key += get_local_indices(pred)
    order = np.argsort(key)
    key.sort()
    return order, np.append(True, key[1:] != key[:-1])[: len(key)]
