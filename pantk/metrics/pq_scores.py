"""PQ, SQ, RQ and the detection scores as a metric, and the scores that are PQ by fixed rules."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pantk.core.categories import STUFF
from pantk.errors import format_count
from pantk.measure.bands import Bands

from .evaluation import Evaluation
from .metric import Metric, Score
from .terms import ScoreArrays, Sums

COCO_BOUNDARY = 0.02
_create_score = partial(Score, has_classes=True, follows_variant=True)

PQ = Metric(
    [
        _create_score("pq", "PQ", "Panoptic quality: ΣIoU / (TP + FP/2 + FN/2) for each class."),
        _create_score("sq", "SQ", "Segmentation quality: the mean IoU of the matches."),
        _create_score("rq", "RQ", "Recognition quality: TP / (TP + FP/2 + FN/2)."),
        _create_score("precision", "Precision", "TP / (TP + FP)."),
        _create_score("recall", "Recall", "TP / (TP + FN)."),
        _create_score("f1", "F1", "The harmonic mean of precision and recall, which equals RQ."),
        _create_score("accuracy", "Accuracy", "TP / (TP + FP + FN)."),
    ],
    lambda evaluation: evaluation.counts.compute_terms(),
    lambda evaluation, sums: evaluation.counts.compute_scores(sums),
    unit="segment",
)


def _create_pq_metric(
    score: Score, derive: Callable[[Evaluation], Evaluation], **options: Any
) -> Metric:
    """The metric whose one score is the PQ of `derive(evaluation)`."""

    def compute_scores(evaluation: Evaluation, sums: Sums) -> ScoreArrays:
        scores = evaluation.counts.compute_scores(sums)
        by_class = {f"class_{score.key}": scores["class_pq"]} if score.has_classes else {}
        return {score.key: scores["pq"]} | by_class

    return Metric([score], PQ.compute_terms, compute_scores, derive=derive, **options)


def describe_class_count(evaluation: Evaluation) -> str:
    return f"over {format_count(len(evaluation.categories), 'class', 'classes')}"


def _has_stuff(evaluation: Evaluation) -> bool:
    return bool((evaluation.tables.categories.isthing == STUFF).any())


def has_lidar_scores(evaluation: Evaluation) -> bool:
    """Whether PQ† and mIoU are reported beside PQ, as the LiDAR benchmarks do."""
    return evaluation.rules.protocol_definition.pools_stuff_iou and _has_stuff(evaluation)


PQ_DAGGER = _create_pq_metric(
    _create_score(
        "pq_dagger", "PQ†", "PQ in which stuff scores its IoU, however low.", variable="dagger_pq"
    ),
    lambda evaluation: evaluation.with_rules(metric="pq_dagger", boundary=None),
    requirements="a stuff class",
    applies=_has_stuff,
    get_default_keys=lambda evaluation: ["pq_dagger"] if has_lidar_scores(evaluation) else [],
    describe_scope=describe_class_count,
)


def _get_bands(evaluation: Evaluation) -> Bands:
    """The bands that were measured, and otherwise COCO's."""
    measured = evaluation.all_tables.measurements.get(Bands.name)
    return Bands(measured.settings["ratio"] if measured else COCO_BOUNDARY)


BOUNDARY_PQ = _create_pq_metric(
    _create_score(
        "boundary_pq",
        "Boundary PQ",
        "PQ in which a pair scores the smaller of its mask IoU and its boundary IoU.",
    ),
    lambda evaluation: evaluation.with_rules(metric="pq", boundary=_get_bands(evaluation).ratio),
    requirements="2-D images, and a pass over the pixels",
    get_measurements=lambda evaluation: [_get_bands(evaluation)],
    applies=lambda evaluation: Bands.name in evaluation.all_tables.measurements,
    describe_scope=lambda evaluation: f"with a {evaluation.rules.variant.settings[0]}",
)

CLASS_AGNOSTIC_PQ = _create_pq_metric(
    Score(
        "class_agnostic_pq",
        "Class-agnostic PQ",
        "PQ with all classes taken as one.",
        has_groups=False,
    ),
    lambda evaluation: evaluation.class_agnostic,
    applies=lambda evaluation: len(evaluation.categories) > 1,
)


def _apply_pannuke(evaluation: Evaluation) -> Evaluation:
    return evaluation.with_rules(protocol="pannuke")


def _describe_strata(evaluation: Evaluation) -> str:
    strata, coordinate = evaluation.strata, str(evaluation.rules.protocol_definition.strata)
    if strata is None:
        return f"as means over images, with no {coordinate}s given"
    return f"as means over {format_count(strata.max() + 1, coordinate)}"


def _create_pannuke_metric(score: Score, derive: Callable[[Evaluation], Evaluation]) -> Metric:
    def get_default_keys(evaluation: Evaluation) -> Sequence[str]:
        return [score.key] if evaluation.rules.protocol_definition.true_classes_only else []

    return replace(
        _create_pq_metric(score, derive, describe_scope=_describe_strata),
        applies=lambda evaluation: bool(get_default_keys(evaluation)),
        get_default_keys=get_default_keys,
    )


MPQ = _create_pannuke_metric(
    Score("mpq", "mPQ", "PanNuke's PQ with the classes kept apart.", has_classes=True),
    _apply_pannuke,
)
BPQ = _create_pannuke_metric(
    Score("bpq", "bPQ", "PanNuke's PQ with all classes taken as one.", has_groups=False),
    lambda evaluation: _apply_pannuke(evaluation).class_agnostic,
)
