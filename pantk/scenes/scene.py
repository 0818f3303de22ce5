"""One viewport of an image: its pixels, joined to the outcomes of its segments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pantk.analysis.outcomes import SegmentOutcomes
from pantk.core.categories import Categories
from pantk.core.keys import factorize_pairs, take_with_default
from pantk.core.runs import VOID, Runs, match_memory_order
from pantk.kernels.pairs import join_runs
from pantk.metrics.matching import CROWD, FN, FP, POOLED, TP
from pantk.metrics.rules import Rules

from .viewport import Viewport

CORRECT, UNSCORED, OUTLINE, OTHER_CLASS = -1, -2, -3, -4


@dataclass(frozen=True)
class Overlay:
    """Runs of indices into the distinct (truth, pred) pairs, and three columns over the pairs."""

    runs: Runs
    truth: np.ndarray
    """An index into the image's segments, or VOID or BACKGROUND."""
    pred: np.ndarray
    attribution: np.ndarray
    """The index of the pair's FN or FP, or CORRECT, UNSCORED, OUTLINE or OTHER_CLASS."""

    @classmethod
    def from_outcomes(cls, outcomes: SegmentOutcomes, truth: Runs, pred: Runs) -> Overlay:
        truth, pred = match_memory_order(truth, pred)
        starts, t, p = join_runs(truth.starts, truth.values, pred.starts, pred.values)
        pair_indices, first_indices = factorize_pairs(t, p)
        t, p = t[first_indices], p[first_indices]
        return cls(
            truth._replace(starts=starts, values=pair_indices),
            t,
            p,
            _compute_attribution(outcomes, t, p),
        )

    @property
    def is_error(self) -> np.ndarray:
        return (self.attribution >= 0) | (self.attribution == OUTLINE)


def _compute_attribution(outcomes: SegmentOutcomes, t: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Return `Overlay.attribution`. Where an FN and an FP overlap, the smaller is drawn on top."""
    outcome = np.where(outcomes.selected, outcomes.outcome, -1)
    truth_outcome, pred_outcome = (
        take_with_default(outcome, t, -2),
        take_with_default(outcome, p, -2),
    )
    is_truth_matched = (truth_outcome == TP) | (truth_outcome == POOLED)
    partner = take_with_default(outcomes.partner, t, -1)
    # PQ† matches stuff by class, and gives it no partner.
    same_class = take_with_default(outcomes.category, t, 0) == take_with_default(
        outcomes.category, p, 0
    )
    is_matched_pair = (p >= 0) & np.where(partner < 0, is_truth_matched & same_class, partner == p)
    in_match = is_truth_matched | (((pred_outcome == TP) | (pred_outcome == POOLED)) & (t != VOID))

    codes = np.where((t == VOID) | (truth_outcome == CROWD), UNSCORED, CORRECT)
    codes[(truth_outcome == -1) | ((pred_outcome == -1) & (codes == CORRECT))] = OTHER_CLASS
    codes[in_match & ~is_matched_pair] = OUTLINE
    is_fn, is_fp = truth_outcome == FN, (pred_outcome == FP) & (t != VOID)
    is_fp &= ~is_fn | (
        take_with_default(outcomes.area, p, 0) < take_with_default(outcomes.area, t, 0)
    )
    return np.where(is_fp, p, np.where(is_fn, t, codes))


@dataclass(frozen=True)
class Scene:
    image: str
    """The display name, from `format_image_names`."""
    rules: Rules
    scores: dict[str, float]
    """The scores of this image alone."""
    categories: Categories
    """All categories, including those that are not scored."""
    view: Viewport
    segments: SegmentOutcomes
    overlay: Overlay
    focus: int = -1
    """The index of the highlighted segment, or -1."""

    @cached_property
    def pairs(self) -> np.ndarray:
        """Each pixel's index into the overlay's columns."""
        return self.overlay.runs.to_array(np.int32)
