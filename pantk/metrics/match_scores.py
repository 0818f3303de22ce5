"""Scores of single matches: Dice, relative volume difference and surface distances."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pantk.core.findings import Finding, report_images
from pantk.core.keys import find_pairs
from pantk.errors import InputError
from pantk.measure.distances import DISTANCES, Distances
from pantk.measure.spacing import PIXEL_SIZE, UNIT, compute_unit_factors, get_length_unit

from .evaluation import Evaluation
from .matching import TP, choose_matches
from .metric import Metric, Score
from .terms import ScoreArrays, Sums, Term, divide, sum_classes


def compute_match_scores(evaluation: Evaluation) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The truth segments that are matched and scored, and their scores by variable name."""
    tables, candidates, scored = evaluation.tables, evaluation.candidates, evaluation.scored
    pairs, is_scored = tables.pairs, np.zeros(len(tables.truth), bool)
    is_scored[scored.segment[scored.outcome == TP]] = True
    is_match = evaluation.matching.truth.partner[candidates.truth] == candidates.pred
    rows = candidates.rows[is_match & is_scored[candidates.truth]]
    truth_area, pred_area = (
        tables.truth.area[pairs.truth[rows]],
        candidates.non_void_area[pairs.pred[rows]],
    )
    scores = {
        "dice": 2 * pairs.pixels[rows] / (truth_area + pred_area),
        "rvd": (pred_area - truth_area) / truth_area,
    }
    if (measured := tables.measurements.get(Distances.name)) is not None:
        factors = compute_unit_factors(tables.get_image_column(UNIT))[pairs.image[rows]]
        scores |= {name: measured.columns[name][rows] for name in DISTANCES}
        scores |= {name: scores[name] * factors for name in ("assd", "hd95")}
    return pairs.truth[rows], scores


def _create_metric(scores: Sequence[Score], **options: Any) -> Metric:
    """The metric whose scores are means over the matches of a class or a group."""

    def compute_terms(evaluation: Evaluation) -> dict[str, Term]:
        truth_rows, values = compute_match_scores(evaluation)
        if (scores[0].variable or scores[0].key) not in values:
            raise InputError('Distances were not measured. Evaluate with measure="distances".')
        image_indices, classes = (
            evaluation.tables.truth.image[truth_rows],
            evaluation.category_indices[0][truth_rows],
        )
        matches = Term(image_indices, np.ones(len(truth_rows)), classes, len(evaluation.categories))
        return {"matches": matches} | {
            score.key: matches.with_values(values[score.variable or score.key]) for score in scores
        }

    def compute_scores(evaluation: Evaluation, sums: Sums) -> ScoreArrays:
        totals = {name: sum_classes(v, evaluation.categories) for name, v in sums.items()}
        keys = [score.key for score in scores]
        by_group = {key: divide(totals[key], totals["matches"]) for key in keys}
        return by_group | {f"class_{key}": divide(sums[key], sums["matches"]) for key in keys}

    return Metric(scores, compute_terms, compute_scores, unit="segment", **options)


def has_distances(evaluation: Evaluation) -> bool:
    return Distances.name in evaluation.tables.measurements


OVERLAP_SCORES = _create_metric(
    [
        Score(
            "match_dice",
            "Dice",
            "2 × intersection / (truth + prediction), averaged over the matches.",
            has_classes=True,
            variable="dice",
        ),
        Score(
            "rvd",
            "RVD",
            "How much larger a match's prediction is than its truth, as a share of the truth.",
            direction="zero",
            value_range=(-1, math.inf),
            has_classes=True,
        ),
    ]
)
SURFACE_DISTANCES = _create_metric(
    [
        Score(
            "assd",
            "ASSD",
            "The mean distance between the two surfaces of a match.",
            "length",
            "lower",
            (0, math.inf),
            has_classes=True,
        ),
        Score(
            "hd95",
            "HD95",
            "The 95th percentile of the distances between the two surfaces of a match.",
            "length",
            "lower",
            (0, math.inf),
            has_classes=True,
        ),
        Score(
            "nsd",
            "NSD",
            "The share of a match's surfaces that lies within the tolerance of the other.",
            has_classes=True,
        ),
    ],
    requirements="a pass over the pixels",
    get_measurements=lambda _: [Distances()],
    applies=has_distances,
)
MATCH_KEYS = [score.key for score in (*OVERLAP_SCORES.scores, *SURFACE_DISTANCES.scores)]


def get_distance_settings(evaluation: Evaluation) -> dict[str, str | float]:
    """The `unit` of lengths and sizes, and the `tolerance`. Unknown values are omitted."""
    measured = evaluation.tables.measurements.get(Distances.name)
    if measured is None and not evaluation.tables.get_image_column(PIXEL_SIZE).any():
        return {}
    settings = {
        "unit": get_length_unit(evaluation.tables),
        **(measured.settings if measured else {}),
    }
    return {name: value for name, value in settings.items() if value is not None}


def find_rows_to_measure(evaluation: Evaluation) -> np.ndarray:
    """The overlap rows that match under these rules or the defaults. No segment occurs twice."""
    tables, pairs, rules = evaluation.tables, evaluation.candidates, evaluation.rules
    truth_rows, pred_rows, _ = choose_matches(
        tables, pairs, pairs.same_category, rules.protocol_definition, rules.threshold
    )
    is_default_match = pairs.same_category & (pairs.mask_iou > 0.5)
    is_default_match &= ~np.isin(pairs.truth, truth_rows) & ~np.isin(pairs.pred, pred_rows)
    truth_rows, pred_rows = (
        np.append(truth_rows, pairs.truth[is_default_match]),
        np.append(pred_rows, pairs.pred[is_default_match]),
    )
    all_tables = evaluation.all_tables  # which may have predictions that the rules dropped
    if all_tables is not tables:
        pred_rows = find_pairs(
            all_tables.pred.image,
            all_tables.pred.id,
            tables.pred.image[pred_rows],
            tables.pred.id[pred_rows],
        )
    return np.sort(find_pairs(all_tables.pairs.truth, all_tables.pairs.pred, truth_rows, pred_rows))


def check_unmeasured_matches(evaluation: Evaluation) -> list[Finding]:
    """Findings for the matches that have no distances, as they arose from a change of rules."""
    if Distances.name not in evaluation.tables.measurements:
        return []
    truth_rows, scores = compute_match_scores(evaluation)
    image_indices = evaluation.tables.truth.image[truth_rows[np.isnan(scores["assd"])]]
    return report_images("unmeasured_matches", None, evaluation.image_ids, image_indices)
