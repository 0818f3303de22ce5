"""Segmentation and tracking quality (Weber et al., 2021), as deeplab2 computes it."""

import numpy as np

from pantk.core.keys import take_with_default
from pantk.core.segments import SegmentTable
from pantk.core.sequences import Sequences
from pantk.measure.identities import compute_instance_numbers

from .evaluation import Evaluation
from .metric import Score
from .terms import ScoreArrays, Sums
from .tubes import (
    Tubes,
    compute_tube_scores,
    create_tube_metric,
    factorize_keys,
    get_thing_masks,
    get_tracked_sequences,
    is_video,
)


def _find_first_id_segments(truth: SegmentTable, sequences: Sequences) -> np.ndarray:
    """Flag the segments that have the id of their sequence's first segment."""
    sequence, order = (
        sequences.sequence_of_image[truth.image],
        np.argsort(sequences.steps[truth.image], kind="stable"),
    )
    first_rows = order[np.searchsorted(sequence[order], sequence)]
    return truth.id == truth.id[first_rows]


def build_stq_tubes(evaluation: Evaluation) -> Tubes:
    """A tube is one thing class and one id. Crowd pixels are excluded from both sides."""
    tables, sequences = evaluation.tables, get_tracked_sequences(evaluation)
    truth, pred, pairs = tables.truth, tables.pred, tables.pairs
    truth_is_thing, pred_is_thing = get_thing_masks(tables)
    first_is_crowd = evaluation.rules.protocol_definition.first_segment_is_crowd
    is_crowd = truth_is_thing & (
        _find_first_id_segments(truth, sequences) if first_is_crowd else truth.iscrowd
    )

    is_tracked = (
        truth_is_thing & ~is_crowd & (truth.area > 0) & (evaluation.category_indices[0] >= 0)
    )
    truth_keys = (
        sequences.sequence_of_image[truth.image],
        truth.category,
        compute_instance_numbers(tables, "truth"),
    )
    pred_keys = (
        sequences.sequence_of_image[pred.image],
        pred.category,
        compute_instance_numbers(tables, "pred"),
    )
    pred_tubes = take_with_default(factorize_keys(pred_is_thing, *pred_keys), pairs.pred, -1)
    counts_in_size = ~take_with_default(is_crowd, pairs.truth, False)
    return Tubes(
        evaluation, sequences, factorize_keys(is_tracked, *truth_keys), pred_tubes, counts_in_size
    )


def _compute_scores(evaluation: Evaluation, sums: Sums) -> ScoreArrays:
    return compute_tube_scores(sums, ("stq", "aq", "stq_miou"), without_tracks=0.0)


STQ = create_tube_metric(
    [
        Score(
            "stq",
            "STQ",
            "Segmentation and tracking quality: the geometric mean of AQ and mIoU.",
            is_class_mean=True,
        ),
        Score(
            "aq",
            "AQ",
            "Association quality: how well each object keeps one id through its sequence.",
            has_classes=True,
        ),
        Score(
            "stq_miou",
            "STQ mIoU",
            "The mIoU within STQ, in which predicted void is one more class.",
            has_classes=True,
            is_class_mean=True,
            variable="miou",
        ),
    ],
    build_stq_tubes,
    _compute_scores,
    is_video,
    min_units=3,
)
