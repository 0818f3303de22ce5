"""Mean segmentation accuracy, the score of the 2018 Data Science Bowl (Caicedo et al., 2019)."""

from dataclasses import replace

import numpy as np

from .evaluation import Evaluation
from .matching import TP
from .metric import Metric, Score, compute_means, to_mean_terms
from .terms import Term, get_group_masks, mean_by

THRESHOLDS = np.arange(50, 100, 5) / 100


def _compute_accuracy(evaluation: Evaluation, threshold: float) -> np.ndarray:
    """TP / (TP + FP + FN) over (group, image). NaN where an image has nothing to score."""
    protocol = replace(
        evaluation.rules.protocol_definition, inclusive_threshold=True, optimal_assignment=True
    )
    scored = evaluation.list_scored_segments(evaluation.match_segments(protocol, threshold))
    return np.stack(
        [
            mean_by(scored.image[mask], scored.outcome[mask] == TP, len(evaluation.tables))
            for mask in get_group_masks(evaluation.categories)[:, scored.category]
        ]
    )


def _compute_terms(evaluation: Evaluation) -> dict[str, Term]:
    accuracies = [_compute_accuracy(evaluation, threshold) for threshold in THRESHOLDS]
    return to_mean_terms({"msa": np.mean(accuracies, axis=0)})


MSA = Metric(
    [
        Score(
            "msa",
            "mSA",
            "Mean segmentation accuracy: TP / (TP + FP + FN) at IoU ≥ 0.5, 0.55, … 0.95, averaged "
            "over the thresholds and then over the images.",
        )
    ],
    _compute_terms,
    compute_means,
    derive=lambda evaluation: evaluation.with_rules(metric="pq", boundary=None),
)
