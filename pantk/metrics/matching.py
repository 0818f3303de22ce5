"""The steps of matching that the metrics share, and each segment's outcome."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pantk.core.tables import OverlapTables
from pantk.kernels.pairs import match_greedily

from .candidates import Candidates
from .protocols import EvaluationProtocol

OUTCOMES = ("tp", "fp", "fn", "ignored", "crowd", "empty", "pooled")
TP, FP, FN, IGNORED, CROWD, EMPTY, POOLED = range(len(OUTCOMES))
"""EMPTY is a declared truth segment with no pixels. A POOLED segment is scored together with the
rest of its class in the image, as stuff is under PQ†."""


@dataclass(frozen=True)
class SideOutcomes:
    """One row for each segment of one side."""

    outcome: np.ndarray
    area: np.ndarray
    """The pixel count of the outcome, including any pooled segments."""
    partner: np.ndarray
    """The row of the other side's matching segment, or -1."""
    iou: np.ndarray
    """The IoU of the match, or 0."""
    weight: np.ndarray | None = None
    """Each outcome's weight in its class's scores. None means equal weights."""

    @classmethod
    def from_matches(
        cls,
        unmatched: np.ndarray,
        area: np.ndarray,
        rows: np.ndarray,
        partners: np.ndarray,
        iou: np.ndarray,
    ) -> Self:
        """`rows` are the TPs. Every other segment has its outcome in `unmatched`."""
        outcomes = cls(unmatched.copy(), area, np.full(len(area), -1), np.zeros(len(area)))
        outcomes.outcome[rows], outcomes.partner[rows], outcomes.iou[rows] = TP, partners, iou
        return outcomes


@dataclass(frozen=True)
class Matching:
    truth: SideOutcomes
    pred: SideOutcomes


def compute_unmatched_outcomes(
    tables: OverlapTables, candidates: Candidates, protocol: EvaluationProtocol
) -> tuple[np.ndarray, np.ndarray]:
    """The outcome that each truth and each predicted segment has if it is unmatched."""
    truth, is_ignored = np.full(len(tables.truth), FN, np.int8), candidates.is_ignored
    if protocol.min_points:
        truth[tables.truth.area < protocol.min_points] = IGNORED
        is_ignored = is_ignored | (candidates.non_void_area < protocol.min_points)
    if not protocol.misses_empty_segments:
        truth[tables.truth.area == 0] = EMPTY
    truth[tables.truth.iscrowd] = CROWD
    return truth, np.where(is_ignored, np.int8(IGNORED), np.int8(FP))


def choose_matches(
    tables: OverlapTables,
    candidates: Candidates,
    is_eligible: np.ndarray,
    protocol: EvaluationProtocol,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match the eligible candidates one to one. Return the truth rows, predicted rows and IoUs."""
    rows = np.flatnonzero(is_eligible & protocol.is_match(candidates.iou, threshold))
    truth_rows, pred_rows = candidates.truth[rows], candidates.pred[rows]
    has_conflict = (np.bincount(truth_rows)[truth_rows] > 1) | (
        np.bincount(pred_rows)[pred_rows] > 1
    )
    if len(conflicting_rows := rows[has_conflict]):
        if protocol.optimal_assignment:
            from .assignment import solve_assignment  # scipy is slow to import

            selected_rows = conflicting_rows[
                solve_assignment(
                    truth_rows[has_conflict],
                    pred_rows[has_conflict],
                    candidates.iou[conflicting_rows],
                )
            ]
        else:
            selected_rows = choose_greedy_matches(
                tables, candidates, conflicting_rows, candidates.iou[conflicting_rows]
            )
        rows = np.concatenate([rows[~has_conflict], selected_rows])
        truth_rows, pred_rows = candidates.truth[rows], candidates.pred[rows]
    return truth_rows, pred_rows, candidates.iou[rows]


def choose_greedy_matches(
    tables: OverlapTables, candidates: Candidates, rows: np.ndarray, iou: np.ndarray
) -> np.ndarray:
    """Select from the candidates in `rows` by descending IoU, using each segment at most once.

    Ties are broken by the larger intersection, and then by the lower ids.
    """
    truth_rows, pred_rows = candidates.truth[rows], candidates.pred[rows]
    order = np.lexsort(
        (tables.pred.id[pred_rows], tables.truth.id[truth_rows], -candidates.pixels[rows], -iou)
    )
    return rows[
        order[
            match_greedily(truth_rows[order], pred_rows[order], len(tables.truth), len(tables.pred))
        ]
    ]
