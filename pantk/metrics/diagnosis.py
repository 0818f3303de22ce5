"""Detect data defects and likely usage mistakes from the overlap tables."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pantk.core.categories import STUFF, THING
from pantk.core.encodings import BACKGROUND
from pantk.core.findings import NOTE, SIDES, Finding, create_finding, report_images
from pantk.core.keys import factorize_pairs, sum_by
from pantk.core.sequences import has_sequences
from pantk.core.tables import UNLISTED, OverlapTables
from pantk.measure.concatenation import CHECKSUM, STREAMED
from pantk.measure.splitting import check_unsplit_masks
from pantk.validation.checks import find_repeated_classes

from .evaluation import Evaluation
from .exclusion import find_isolated_predictions
from .matching import FP, TP
from .provenance import find_stale_areas


def _repeat_image_indices(tables: OverlapTables, count_column: str) -> np.ndarray:
    return np.repeat(np.arange(len(tables)), tables.get_image_column(count_column))


def find_defects(tables: OverlapTables) -> list[Finding]:
    """Findings for the defects that did not prevent scoring."""
    truth, pairs, image_ids = tables.truth, tables.pairs, tables.image_ids
    is_unknown = tables.categories.find_indices(truth.category) < 0
    unknown_ids = np.unique(truth.category[is_unknown])
    findings = [
        *report_images("stale_area", "truth", image_ids, truth.image[find_stale_areas(tables)]),
        *report_images("empty_segment", "truth", image_ids, truth.image[truth.area == 0]),
        *report_images(
            "dropped_segment", "pred", image_ids, _repeat_image_indices(tables, "pred_vanished")
        ),
        *report_images("unlisted_pixels", "truth", image_ids, pairs.image[pairs.truth == UNLISTED]),
        *report_images(
            "unlisted_category", "truth", image_ids, truth.image[is_unknown], ids=unknown_ids
        ),
    ]
    for side in SIDES:
        segments = getattr(tables, side)
        findings += report_images(
            "last_listing", side, image_ids, segments.image[segments.conflict]
        )
        contested_pixels = tables.get_image_column(f"{side}_contested_pixels")
        if not tables.metadata[side]["merge_rule"] and contested_pixels.any():
            image_indices, pixels = np.flatnonzero(contested_pixels), contested_pixels.sum()
            findings += report_images(
                "channels_overlap", side, image_ids, image_indices, pixels=pixels
            )
        findings += report_images(
            "empty_shape", side, image_ids, _repeat_image_indices(tables, f"{side}_empty_shapes")
        )
    return findings


def find_likely_mistakes(evaluation: Evaluation) -> Iterator[Finding]:
    """Signs that the score is low, or high, for a reason other than the model."""
    tables, truth, pred = evaluation.tables, evaluation.tables.truth, evaluation.tables.pred
    image_ids = tables.image_ids
    yield from check_unmapped_classes(evaluation)
    is_thing = tables.categories.get_kinds(truth.category) == THING
    if is_thing.any() and truth.iscrowd[is_thing].all():
        yield create_finding("only_crowds", "truth")
    empty_images = np.flatnonzero(np.bincount(pred.image, minlength=len(tables)) == 0)
    if tables.metadata["pred"]["merge_rule"] and len(empty_images) > len(tables) / 4:
        yield from report_images("no_masks", "pred", image_ids, empty_images, total=len(tables))
    yield from _detect_partial_annotation(evaluation)
    stuff_rows = np.flatnonzero(tables.categories.get_kinds(pred.category) == STUFF)
    yield from report_images(
        "unfused_stuff", "pred", image_ids, find_repeated_classes(pred, stuff_rows).image
    )
    for unsplit in check_unsplit_masks(image_ids, pred, tables.image_columns, "pred"):
        yield create_finding("binary_prediction", "pred", unsplit.images)
    yield from _detect_repeated_truth(tables)


def _detect_repeated_truth(tables: OverlapTables) -> list[Finding]:
    """Without image ids, detect from the segment areas that most images were passed twice."""
    truth, has_no_id = (
        tables.truth,
        tables.get_image_column(STREAMED) > tables.get_image_column(CHECKSUM),
    )
    if not has_no_id.all() or "images" in tables.metadata["truth"] or has_sequences(tables.coords):
        return []
    sums = (sum_by(truth.image, truth.area * v, len(tables)) for v in (truth.area, truth.category))
    multi_segment_images = np.flatnonzero(np.bincount(truth.image) > 1)
    duplicates = np.delete(
        multi_segment_images, factorize_pairs(*(values[multi_segment_images] for values in sums))[1]
    )
    is_majority = len(duplicates) >= max(2, len(multi_segment_images) / 2)
    return (
        report_images("repeated_truth", "truth", tables.image_ids, duplicates)
        if is_majority
        else []
    )


def check_unmapped_classes(evaluation: Evaluation) -> Iterator[Finding]:
    """Report if most pairs with IoU > 0.5 differ in class. A weak model can also cause this."""
    candidates, tables = evaluation.candidates, evaluation.tables
    is_overlapping = candidates.iou > 0.5
    is_confused = is_overlapping & ~candidates.same_category
    if (
        2 * is_confused.sum() <= is_overlapping.sum()
        or not (pq := evaluation.by_group["pq"][0]) < 0.5
    ):
        return
    agnostic_pq = evaluation.class_agnostic.by_group["pq"][0]
    if not pq < agnostic_pq / 2:
        return
    pred_categories = tables.pred.category[candidates.pred[is_overlapping]]
    truth_categories = tables.truth.category[candidates.truth[is_overlapping]]
    pair_indices, first_indices = factorize_pairs(pred_categories, truth_categories)
    mapping: dict[int, int] = {}
    for row in first_indices[np.argsort(-np.bincount(pair_indices), kind="stable")].tolist():
        mapping.setdefault(int(pred_categories[row]), int(truth_categories[row]))
    remappings = [
        f"{source} → {target}" for source, target in sorted(mapping.items()) if source != target
    ]
    class_finding = create_finding(
        "class_indices", "pred", pq=pq, agnostic=agnostic_pq, mapping=remappings
    )
    fits_mapping = (
        np.array([mapping[category] for category in pred_categories.tolist()]) == truth_categories
    )
    is_consistent = fits_mapping.mean() >= 0.9 and len(set(mapping.values())) == len(mapping)
    yield (
        class_finding
        if is_consistent and is_confused.sum() >= max(3, 0.8 * len(pred_categories))
        else replace(class_finding, severity=NOTE)
    )


def _detect_partial_annotation(evaluation: Evaluation) -> Iterator[Finding]:
    """A model that finds most annotated objects, and more than as many again on the background."""
    tables, matching = evaluation.tables, evaluation.matching
    if BACKGROUND not in tables.pairs.truth:
        return
    fp_images = tables.pred.image[(matching.pred.outcome == FP) & find_isolated_predictions(tables)]
    match_count = np.count_nonzero(matching.truth.outcome == TP)
    if len(fp_images) > max(len(tables.truth), 2) and 2 * match_count >= len(tables.truth):
        yield from report_images(
            "partly_annotated", "truth", tables.image_ids, fp_images, total=len(tables.truth)
        )
