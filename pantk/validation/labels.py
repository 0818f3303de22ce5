"""Checks of one side's labels, shared by evaluation, `check` and the writers."""

from collections.abc import Mapping, Sequence

import numpy as np

from pantk.core.categories import TO_VOID, Categories
from pantk.core.findings import Finding, Side, create_finding, from_error, report_each_image
from pantk.core.keys import find_duplicate_ids
from pantk.core.maps import LabelMaps
from pantk.core.segments import SegmentTable
from pantk.core.tables import MeasuredSegments
from pantk.errors import InputError, format_shape


def report_unreadable_images(
    image_ids: np.ndarray, errors: Mapping[int, tuple[Side | None, InputError]]
) -> list[Finding]:
    return [
        finding
        for image_index, (side, error) in sorted(errors.items())
        for finding in from_error(error, side, image_ids[[image_index]])
    ]


def check_duplicate_images(image_ids: np.ndarray, side: Side | None) -> list[Finding]:
    duplicate_ids = find_duplicate_ids(image_ids)
    return [create_finding("repeated_image", side, duplicate_ids)] if len(duplicate_ids) else []


def check_void_listed(truth: LabelMaps) -> list[Finding]:
    segments = truth.segments
    if segments is None:
        return []
    rows = np.flatnonzero(truth.encoding.mark_unlabeled(segments.id) < 0)
    return report_each_image(
        "void_listed", "truth", truth.image_ids, segments.image[rows], segments.id[rows]
    )


def check_unknown_categories(
    image_ids: np.ndarray, pred: SegmentTable | None, categories: Categories | None
) -> list[Finding]:
    if pred is None or categories is None:
        return []
    is_unknown = (categories.find_indices(pred.category) < 0) & (pred.category != TO_VOID)
    if not is_unknown.any():
        return []
    ids, images = np.unique(pred.category[is_unknown]), image_ids[np.unique(pred.image[is_unknown])]
    return [create_finding("unknown_category", "pred", images, count=len(ids), ids=ids)]


def check_void_as_class(truth: LabelMaps, pred: MeasuredSegments) -> list[Finding]:
    """Without a category list, the truth's void value would be scored as a predicted class."""
    if truth.categories is not None or truth.segments is not None or truth.encoding.category_map:
        return []
    markers = {"void": truth.encoding.void or (), "background": truth.encoding.background}
    return [
        create_finding("void_as_class", "pred", value=value, meaning=meaning)
        for meaning, values in markers.items()
        for value in values
        if value in pred.category
    ]


def check_conflicting_ids(
    image_ids: np.ndarray, segments: SegmentTable, conflict: np.ndarray, side: Side | None
) -> list[Finding]:
    image_indices, ids = segments.image[conflict], segments.id[conflict]
    return report_each_image("conflicting_id", side, image_ids, image_indices, ids)


def describe_size_mismatch(truth: Sequence[int], pred: Sequence[int]) -> str:
    if len(truth) == 1:
        return (
            f"The truth is {truth[0]} points but the prediction is {pred[0]}. Predict every point, "
            "and write .label files as uint32."
        )
    transposed = tuple(truth) == tuple(pred)[::-1]
    return f"The truth is {format_shape(truth)} but the prediction is {format_shape(pred)}. " + (
        "One is the other transposed: check the order of height and width."
        if transposed
        else "Predict at the truth's size, or resize with nearest-neighbour sampling."
    )
