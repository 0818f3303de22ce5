"""LiDAR segmentation and tracking quality (Aygün et al., 2021), by 4D-PLS and by nuScenes."""

import numpy as np

from pantk.core.findings import Side
from pantk.core.keys import sum_by, take_with_default
from pantk.core.runs import VOID
from pantk.core.sequences import Sequences
from pantk.core.tables import OverlapTables
from pantk.measure.identities import VOID_INSTANCE, compute_instance_numbers

from .evaluation import Evaluation
from .metric import Score
from .protocols import PROTOCOLS
from .terms import ScoreArrays, Sums
from .tubes import (
    Tubes,
    compute_tube_scores,
    create_tube_metric,
    factorize_keys,
    get_thing_masks,
    get_tracked_sequences,
    is_lidar_sequence,
)


def get_min_points(evaluation: Evaluation) -> int:
    """A tube counts in the scans where it has more points than this. The default is 4D-PLS's."""
    protocol_minimum = evaluation.rules.protocol_definition.min_points
    return (
        (PROTOCOLS["semantickitti"].min_points or 0)
        if protocol_minimum is None
        else protocol_minimum
    )


def _get_instance_ids(tables: OverlapTables, side: Side, is_thing: np.ndarray) -> np.ndarray:
    """A positive id for each segment with an instance number. Stuff in a segment table has none."""
    is_packed = tables.get_image_column(f"{side}_packing")[getattr(tables, side).image] != 0
    numbers = compute_instance_numbers(tables, side)
    return np.where(is_packed, numbers, (numbers + 1) * is_thing)


def _build_instance_tubes(evaluation: Evaluation, sequences: Sequences) -> Tubes:
    """A truth tube is a class and an instance number; a predicted one is only a number."""
    tables, truth, pairs = evaluation.tables, evaluation.tables.truth, evaluation.tables.pairs
    truth_is_thing, pred_is_thing = get_thing_masks(tables)

    truth_instance = _get_instance_ids(tables, "truth", truth_is_thing)
    is_tracked = (truth_instance > 0) & ~truth.iscrowd & (evaluation.category_indices[0] >= 0)
    scan_instances = factorize_keys(is_tracked, truth.image, truth.category, truth_instance)
    is_tracked &= sum_by(scan_instances, truth.area, len(truth) + 1)[
        scan_instances
    ] > get_min_points(evaluation)
    truth_tubes = factorize_keys(
        is_tracked, sequences.sequence_of_image[truth.image], truth.category, truth_instance
    )

    pred_instance = take_with_default(
        _get_instance_ids(tables, "pred", pred_is_thing), pairs.pred, 0
    )
    if measured := tables.measurements.get(VOID_INSTANCE):
        pred_instance += measured.columns[VOID_INSTANCE]
    pred_tubes = factorize_keys(
        pred_instance > 0, sequences.sequence_of_image[pairs.image], pred_instance
    )
    return Tubes(
        evaluation, sequences, truth_tubes, pred_tubes, (pairs.truth != VOID) & (pairs.pred >= 0)
    )


def _build_label_tubes(evaluation: Evaluation, sequences: Sequences) -> Tubes:
    """A tube is a thing's full label. On both sides, its size excludes scans with few points."""
    tables, point_threshold = evaluation.tables, get_min_points(evaluation)
    truth, pred, pairs = tables.truth, tables.pred, tables.pairs
    truth_is_thing, pred_is_thing = get_thing_masks(tables)
    is_tracked = (
        truth_is_thing
        & ~truth.iscrowd
        & (truth.area > point_threshold)
        & (evaluation.category_indices[0] >= 0)
    )
    truth_tubes = factorize_keys(
        is_tracked, sequences.sequence_of_image[truth.image], truth.category, truth.id
    )
    pred_tubes = factorize_keys(pred_is_thing, sequences.sequence_of_image[pred.image], pred.id)
    counts_in_size = (pairs.truth != VOID) & take_with_default(
        evaluation.candidates.non_void_area > point_threshold, pairs.pred, False
    )
    return Tubes(
        evaluation,
        sequences,
        truth_tubes,
        take_with_default(pred_tubes, pairs.pred, -1),
        counts_in_size,
    )


def build_lstq_tubes(evaluation: Evaluation) -> Tubes:
    build_tubes = (
        _build_label_tubes
        if evaluation.rules.protocol_definition.lstq_by_label
        else _build_instance_tubes
    )
    return build_tubes(evaluation, get_tracked_sequences(evaluation))


def _compute_scores(evaluation: Evaluation, sums: Sums) -> ScoreArrays:
    return compute_tube_scores(
        sums,
        ("lstq", "association", "classification"),
        without_tracks=np.nan,
        all_classes=evaluation.rules.protocol_definition.lstq_averages_all_classes,
    )


LSTQ = create_tube_metric(
    [
        Score(
            "lstq",
            "LSTQ",
            "STQ for LiDAR: the geometric mean of association and classification.",
            value_range=(0, np.inf),
            is_class_mean=True,
        ),
        Score(
            "association",
            "Association",
            "How well each object keeps one id through its LiDAR sequence.",
            value_range=(0, np.inf),
            has_classes=True,
        ),
        Score(
            "classification",
            "Classification",
            "The mIoU within LSTQ.",
            has_classes=True,
            is_class_mean=True,
        ),
    ],
    build_lstq_tubes,
    _compute_scores,
    is_lidar_sequence,
    min_units=20,
)
