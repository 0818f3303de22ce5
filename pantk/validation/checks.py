"""The checks that find whether an assumption changes the score."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantk.core import encodings
from pantk.core.categories import STUFF, UNSTATED, Categories
from pantk.core.encodings import BACKGROUND
from pantk.core.findings import SIDES, Finding, Side, create_finding, report_images
from pantk.core.keys import factorize_pairs, sum_by, take_with_default
from pantk.core.runs import VOID
from pantk.core.segments import SegmentTable
from pantk.core.tables import OverlapTables

_TYPE_MAXIMA = (2**8 - 1, 2**16 - 1, 2**32 - 1)
MIN_ZERO_BASED_GROUPS = 5
"""Instances count from 0 if every (image, class) has an instance 0, and there are this many."""
MIN_COMPONENTS_PER_CLASS = 1.5


@dataclass(frozen=True)
class Evidence:
    """What the pass over the pixels found in one input."""

    side: Side | None
    image_ids: np.ndarray
    segments: SegmentTable
    """With the ids that they had before any components were split."""
    categories: Categories | None
    assumed_keys: Collection[str]
    columns: Mapping[str, np.ndarray]
    """The image columns of `measure.evidence`. One that is absent is all 0."""

    def get_column(self, name: str) -> np.ndarray:
        return self.columns.get(name, np.zeros(len(self.image_ids), np.int64))

    def report(self, code: str, image_indices: np.ndarray, **details: Any) -> list[Finding]:
        return report_images(code, self.side, self.image_ids, image_indices, **details)


def check_class_zero(evidence: Evidence) -> list[Finding]:
    zero = evidence.segments.take(evidence.segments.category == 0)
    has_instances = ((zero.id > 0) & (zero.id < encodings.CHANNELS_DIVISOR - 1)).any()
    return [] if has_instances else evidence.report("class_zero", zero.image)


def _report_outlying_value(evidence: Evidence, value: int) -> list[Finding]:
    reason = "as on the outlines in Pascal VOC" if value == 255 else "as −1 is in an unsigned type"
    images = evidence.segments.image[evidence.segments.id == value]
    return evidence.report("outlying_value", images, value=value, reason=reason)


def check_label_255(evidence: Evidence) -> list[Finding]:
    ids = evidence.segments.id
    return _report_outlying_value(evidence, 255) if 254 not in ids and (ids != 255).any() else []


def check_type_maximum(evidence: Evidence) -> list[Finding]:
    """Ids do not jump to the largest value of their type, unless they are shades of gray."""
    ids = evidence.segments.id
    if (maximum := int(ids.max(initial=0))) not in _TYPE_MAXIMA:
        return []
    others = ids[ids < maximum]
    highest = others.max(initial=0)
    limit = maximum - 1 if "label_255" in evidence.assumed_keys else maximum // 2  # packed values
    is_outlier = 0 < highest < limit and (maximum > 255 or highest <= 2 * len(np.unique(others)))
    return _report_outlying_value(evidence, maximum) if is_outlier else []


def check_only_classes(evidence: Evidence) -> list[Finding]:
    is_8_bit = 0 < evidence.segments.id.max(initial=0) < 256
    return [create_finding("only_classes", evidence.side)] if is_8_bit else []


def check_bdd_task(evidence: Evidence) -> list[Finding]:
    """In the panoptic task, classes 1 to 8 are stuff, which the truth never splits."""
    segments = evidence.segments
    if evidence.side == "pred" or segments.category.max(initial=0) > 8:
        return []
    has_repeats = len(find_repeated_classes(segments, np.arange(len(segments)))) > 0
    return [create_finding("bdd_task", evidence.side)] if has_repeats else []


def check_class_only_values(evidence: Evidence) -> list[Finding]:
    """Such values are classes, unless other stuff is packed. The stuff of class 0 has the id 0."""
    segments, categories = evidence.segments, evidence.categories
    images = np.flatnonzero(evidence.get_column("bare_classes"))
    if not len(images):
        return []
    is_stuff = categories is not None and categories.get_kinds(segments.category) == STUFF
    return [] if (is_stuff & (segments.id > 0)).any() else evidence.report("bare_classes", images)


def check_mask_order(evidence: Evidence) -> list[Finding]:
    counts = evidence.get_column("covered")
    return evidence.report("covered_object", np.repeat(np.arange(len(counts)), counts))


def find_predictions_on(tables: OverlapTables, kind: int) -> np.ndarray:
    """The image of each predicted segment that lies partly on VOID, or on BACKGROUND."""
    pairs = tables.pairs
    return pairs.image[(pairs.truth == kind) & (pairs.pred >= 0)]


def check_no_data_zero(evidence: Evidence, tables: OverlapTables) -> list[Finding]:
    segments = evidence.segments
    if tables.metadata[str(evidence.side)]["zero"] != "background":
        return evidence.report("no_data_zero", segments.image[segments.id == 0], usual="void=[]")
    images = (
        find_predictions_on(tables, BACKGROUND) if evidence.side == "truth" else segments.image[:0]
    )
    return evidence.report("no_data_zero", images, usual="background=0")


def check_uncovered(evidence: Evidence, tables: OverlapTables) -> list[Finding]:
    return (
        evidence.report("uncovered", find_predictions_on(tables, VOID))
        if evidence.side == "truth"
        else []
    )


def check_crowds(evidence: Evidence, tables: OverlapTables) -> list[Finding]:
    are_all_crowds = len(evidence.segments) and evidence.segments.iscrowd.all()
    return (
        [create_finding("all_crowds", "truth")]
        if are_all_crowds and evidence.side == "truth"
        else []
    )


def find_repeated_classes(segments: SegmentTable, indices: np.ndarray) -> SegmentTable:
    """Those of the segments at `indices` that are not the first of their class in their image."""
    first_indices = factorize_pairs(segments.image[indices], segments.category[indices])[1]
    return segments.take(np.delete(indices, first_indices))


def check_split_stuff(
    image_ids: np.ndarray, truth: SegmentTable, categories: Categories
) -> list[Finding]:
    """A fused prediction cannot match a stuff class that the truth has in several segments."""
    indices = np.flatnonzero((categories.get_kinds(truth.category) == STUFF) & ~truth.iscrowd)
    repeats = find_repeated_classes(truth, indices)
    names = categories.names[categories.find_indices(np.unique(repeats.category))]
    return report_images("stuff_in_pieces", "truth", image_ids, repeats.image, names=names)


def check_fusing(evidence: Evidence, tables: OverlapTables) -> list[Finding]:
    if evidence.side != "pred":
        return []
    categories, metadata = tables.categories, tables.metadata["pred"]
    findings = check_split_stuff(
        tables.image_ids, tables.truth.take(tables.truth.area > 0), categories
    )
    if metadata["encoding"] != "table":
        return findings + _check_unnumbered_classes(tables)
    if metadata["merge_rule"]:
        return findings
    # A model's stuff is fused by default, which takes knowing which classes are stuff.
    truth, pred = (
        find_repeated_classes(side, np.flatnonzero(categories.get_kinds(side.category) == UNSTATED))
        for side in (tables.truth, tables.pred)
    )
    pred = pred.take(np.isin(pred.category, np.setdiff1d(tables.truth.category, truth.category)))
    names = categories.names[categories.find_indices(np.unique(pred.category))]
    return findings + evidence.report("unknown_stuff", pred.image, names=names)


def _get_instance_numbers(tables: OverlapTables, side: Side) -> np.ndarray | None:
    """Return each segment's instance number, or None unless they are `value % divisor`."""
    metadata = tables.metadata[side]
    if metadata["encoding"] != "packed" or "divisor" not in metadata or "connectivity" in metadata:
        return None
    return getattr(tables, side).id % metadata["divisor"]


def _check_unnumbered_classes(tables: OverlapTables) -> list[Finding]:
    """Find classes with no isthing that one side writes as stuff, and the other splits."""
    findings = []
    for side, other_side in (SIDES, SIDES[::-1]):
        segments, others = getattr(tables, side), getattr(tables, other_side)
        if (numbers := _get_instance_numbers(tables, side)) is None or not numbers.any():
            continue
        unnumbered = np.setdiff1d(segments.category, segments.category[numbers > 0])
        unnumbered = unnumbered[tables.categories.get_kinds(unnumbered) == UNSTATED]
        repeats = find_repeated_classes(
            others, np.flatnonzero(np.isin(others.category, unnumbered))
        )
        names = tables.categories.names[tables.categories.find_indices(np.unique(repeats.category))]
        findings += report_images(
            "unknown_stuff", other_side, tables.image_ids, repeats.image, names=names
        )
    return findings


def check_instance_zero(evidence: Evidence, tables: OverlapTables) -> list[Finding]:
    """Find instances 0 beside other instances that, like a crowd, no prediction matches."""
    truth, pairs = tables.truth, tables.pairs
    if evidence.side != "truth" or (numbers := _get_instance_numbers(tables, "truth")) is None:
        return []
    rows = np.flatnonzero((tables.categories.get_kinds(truth.category) != STUFF) & ~truth.iscrowd)
    groups, first_indices = factorize_pairs(truth.image[rows], truth.category[rows])
    is_zero = numbers[rows] == 0
    if is_zero.sum() == len(first_indices) >= MIN_ZERO_BASED_GROUPS:
        return []
    rows = rows[is_zero & (np.bincount(groups)[groups] > 1)]
    if not len(rows):
        return []
    pairs = pairs.take(np.isin(pairs.truth, rows) & (pairs.pred >= 0))
    is_match = 3 * pairs.pixels > truth.area[pairs.truth] + tables.pred.area[pairs.pred]
    return evidence.report("instance_zero", truth.image[np.setdiff1d(rows, pairs.truth[is_match])])


def _list_distinct_ids(segments: SegmentTable) -> list[int]:
    return sorted(segments.id[factorize_pairs(segments.id, segments.id)[1]].tolist())


def check_volume_values(evidence: Evidence) -> list[Finding]:
    values = _list_distinct_ids(evidence.segments)
    return [create_finding("volume_values", evidence.side, values=values)] if values[1:] else []


def check_fourth_axis(evidence: Evidence) -> list[Finding]:
    is_binary = _list_distinct_ids(evidence.segments) == [1]
    return [create_finding("fourth_axis", evidence.side)] if is_binary else []


def check_label_one(evidence: Evidence) -> list[Finding]:
    """A tool that counts from 1 writes no 0 anywhere, unlike one whose crop is full by chance."""
    if 2 * evidence.get_column("no_zero").sum() <= len(evidence.image_ids):
        return []
    return evidence.report("label_one", np.flatnonzero(evidence.get_column("border_one")))


def check_negative_values(evidence: Evidence) -> list[Finding]:
    minima = evidence.get_column("negative_id")
    return evidence.report(
        "negative_ids", np.flatnonzero(minima), values=np.unique(minima[minima < 0])
    )


def check_mask_padding(evidence: Evidence, tables: OverlapTables) -> list[Finding]:
    images = np.flatnonzero(evidence.get_column("margin_predictions"))
    return evidence.report("mask_padding", images)


def check_class_maps(evidence: Evidence, tables: OverlapTables) -> list[Finding]:
    """Objects are mostly connected, and two programs number them differently. Classes are not."""
    component_counts = evidence.get_column("shared_value_components")
    is_probed = component_counts > 0
    value_count = is_probed[tables.truth.image].sum()
    if not value_count or component_counts.sum() < MIN_COMPONENTS_PER_CLASS * value_count:
        return []
    values = _list_distinct_ids(tables.truth)
    if len(values) < 2 or are_sides_equal(tables) or not have_shared_values(tables):
        return []
    return [create_finding("class_maps", "truth", values=values)]


def are_sides_equal(tables: OverlapTables) -> bool:
    """Whether the two sides divide the pixels in the same way, so that any reading scores 1."""
    pairs = tables.pairs
    return all(
        len(factorize_pairs(pairs.image, rows)[1]) == len(pairs)
        for rows in (pairs.truth, pairs.pred)
    )


def have_shared_values(tables: OverlapTables) -> bool:
    """Whether most of the pixels that are in a segment on both sides have the same value."""
    pairs = tables.pairs.take((tables.pairs.truth >= 0) & (tables.pairs.pred >= 0))
    is_equal = tables.truth.id[pairs.truth] == tables.pred.id[pairs.pred]
    return bool(2 * pairs.pixels[is_equal].sum() > pairs.pixels.sum())


def check_missing_values(evidence: Evidence, tables: OverlapTables) -> list[Finding]:
    """Find missing values that are all that lies between the objects, or that 0 lies among."""
    is_truth, pairs, count = evidence.side == "truth", tables.pairs, len(tables)
    rows, other_rows = (pairs.truth, pairs.pred) if is_truth else (pairs.pred, pairs.truth)
    if not (rows == VOID).any():
        return []
    if not (rows == BACKGROUND).any():
        images = find_predictions_on(tables, VOID) if is_truth and len(tables.truth) else rows[:0]
        return evidence.report("missing_background", images)
    void_area, zero_area, other_void_area, other_zero_area = (
        sum_by(pairs.image, pairs.pixels * (side_rows == kind), count)[pairs.image]
        for side_rows in (rows, other_rows)
        for kind in (VOID, BACKGROUND)
    )
    segments, others = (tables.truth, tables.pred) if is_truth else (tables.pred, tables.truth)
    largest_area = np.zeros(count, np.int64)
    np.maximum.at(largest_area, segments.image, segments.area)
    # The region of 0 matches an object, or on both sides it is as small as one.
    is_small_on_both = (other_rows == BACKGROUND) & (other_void_area >= other_zero_area)
    is_small_on_both &= (zero_area <= 2 * largest_area[pairs.image]) & (not are_sides_equal(tables))
    other_area = np.where(
        other_rows >= 0, take_with_default(others.area, other_rows, 0), other_zero_area
    )
    is_object = (
        (rows == BACKGROUND) & (void_area >= zero_area) & ((other_rows >= 0) | is_small_on_both)
    )
    images = pairs.image[is_object & (3 * pairs.pixels > zero_area + other_area)]
    is_majority = 2 * len(images) > len(np.unique(pairs.image[rows == BACKGROUND]))
    return evidence.report("ids_from_zero", images) if is_majority else []
