"""Overlap tables and rules, with each intermediate result computed lazily and cached."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pantk.core.categories import Categories
from pantk.core.findings import SIDES, raise_for_errors
from pantk.core.tables import OverlapTables
from pantk.errors import InputError
from pantk.validation.labels import check_conflicting_ids

from .ambiguity import resolve_assumptions
from .candidates import Candidates, find_candidates
from .counts import PQ_KEYS, SUM_KEYS, ClassCounts, ScoredSegments
from .exclusion import (
    exclude_absent_classes,
    exclude_segments,
    filter_by_min_score,
    find_excluded_segments,
    require_scores,
)
from .matching import FN, FP, TP, Matching
from .protocols import EvaluationProtocol
from .rules import Rules

_IOU_INDEPENDENT_RULES = {"threshold", "average", "min_area", "exclude_border", "unmatched"}
_MATCHING_ATTRIBUTES = ("tables", "category_indices", "candidates", "matching", "strata")


@dataclass(frozen=True)
class Evaluation:
    all_tables: OverlapTables
    """The tables as measured, including any segments that the rules exclude."""
    rules: Rules
    categories: Categories
    """The categories that are scored: the truth's, or a selection of them."""
    is_segment_subset: bool = False
    """Whether `scored` has only some segments, so that an absent class does not score 0."""

    def __post_init__(self) -> None:
        if not self.rules.protocol_definition.last_listing_wins:
            for side in SIDES:
                segments = getattr(self.all_tables, side)
                raise_for_errors(
                    check_conflicting_ids(self.image_ids, segments, segments.conflict, side)
                )

    @property
    def image_ids(self) -> np.ndarray:
        return self.all_tables.image_ids

    @cached_property
    def tables(self) -> OverlapTables:
        """The tables that are scored: `all_tables` without the predictions below `min_score`."""
        min_score = self.rules.min_score
        return (
            self.all_tables
            if min_score is None
            else filter_by_min_score(self.all_tables, min_score)
        )

    def select_images(self, image_indices: np.ndarray) -> Evaluation:
        """The evaluation of the images at `image_indices`."""
        return replace(self, all_tables=self.all_tables.select_images(image_indices))

    def with_rules(self, **changes: Any) -> Evaluation:
        """The same tables with changed rules. Rules that are invalid for the data raise here."""
        rules = replace(self.rules, **changes)
        if changes.get("average", "image") != "image" and rules.by_image:
            raise InputError(
                f'protocol="{rules.protocol}" always scores each image separately, got '
                f'average={changes["average"]!r}. To pool the images, pass protocol="default".'
            )
        if rules == self.rules:
            return self
        evaluation = replace(self, rules=rules)
        if (
            rules.protocol_definition.refuses_ambiguity
            != self.rules.protocol_definition.refuses_ambiguity
        ):
            evaluation = replace(
                evaluation,
                all_tables=resolve_assumptions(self.all_tables, rules.protocol_definition),
            )
        if changes.keys() <= _IOU_INDEPENDENT_RULES:
            vars(evaluation).update(
                tables=self.tables,
                candidates=self.candidates,
                category_indices=self.category_indices,
            )
        if rules.min_score not in (None, self.rules.min_score):
            require_scores(self.all_tables)
        evaluation.matching  # noqa: B018
        return evaluation

    @cached_property
    def category_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """The index in `categories`, or -1, of each truth and each predicted segment."""
        truth, pred = self.tables.truth, self.tables.pred
        return self.categories.find_indices(truth.category), self.categories.find_indices(
            pred.category
        )

    @cached_property
    def candidates(self) -> Candidates:
        candidates = find_candidates(self.tables, self.rules.protocol_definition)
        return replace(candidates, iou=self.rules.variant.iou(self.tables, candidates))

    @cached_property
    def matching(self) -> Matching:
        return self.match_segments(self.rules.protocol_definition, self.rules.threshold)

    def match_segments(self, protocol: EvaluationProtocol, threshold: float) -> Matching:
        """Match the candidates, and then ignore the segments that the rules exclude."""
        matching = self.rules.variant.match(self.tables, self.candidates, protocol, threshold)
        if self.is_excluded is not None:
            matching = exclude_segments(matching, self.is_excluded)
        if protocol.true_classes_only:
            matching = exclude_absent_classes(self.tables, matching)
        return matching

    @cached_property
    def strata(self) -> np.ndarray | None:
        """Each image's stratum index, if the protocol averages over strata."""
        values = self.tables.coords.get(self.rules.protocol_definition.strata or "")
        return None if values is None else np.unique(values.astype(str), return_inverse=True)[1]

    @cached_property
    def is_excluded(self) -> np.ndarray | None:
        """The mask of the segments that `min_area`, `exclude_border` or `unmatched` exclude."""
        rules = self.rules.min_area, self.rules.exclude_border, self.rules.unmatched == "ignore"
        return find_excluded_segments(self.tables, *rules) if any(rules) else None

    @cached_property
    def scored(self) -> ScoredSegments:
        return self.list_scored_segments(self.matching)

    def list_scored_segments(self, matching: Matching) -> ScoredSegments:
        truth, pred = matching.truth, matching.pred
        truth_categories, pred_categories = self.category_indices
        truth_rows = np.flatnonzero(
            ((truth.outcome == TP) | (truth.outcome == FN)) & (truth_categories >= 0)
        )
        pred_rows = np.flatnonzero((pred.outcome == FP) & (pred_categories >= 0))
        weight = None
        if truth.weight is not None and pred.weight is not None:
            weight = np.concatenate([truth.weight[truth_rows], pred.weight[pred_rows]])
        return ScoredSegments(
            image=np.concatenate(
                [self.tables.truth.image[truth_rows], self.tables.pred.image[pred_rows]]
            ),
            category=np.concatenate([truth_categories[truth_rows], pred_categories[pred_rows]]),
            outcome=np.concatenate([truth.outcome[truth_rows], pred.outcome[pred_rows]]),
            iou=np.concatenate([truth.iou[truth_rows], pred.iou[pred_rows]]),
            segment=np.concatenate([truth_rows, pred_rows]),
            weight=weight,
        )

    @cached_property
    def counts(self) -> ClassCounts:
        return self.count_classes(self.scored, by_image=self.rules.by_image)

    @cached_property
    def image_counts(self) -> ClassCounts:
        """The counts of each category in each image, regardless of `rules.average`."""
        if self.rules.by_image:
            return self.counts
        return self.count_classes(self.scored, by_image=True)

    def count_classes(self, scored: ScoredSegments, *, by_image: bool) -> ClassCounts:
        return ClassCounts(
            scored,
            self.categories,
            by_image=by_image,
            all_classes=self.rules.protocol_definition.averages_all_classes
            and not self.is_segment_subset,
            strata=self.strata if by_image else None,
        )

    def select_segments(self, mask: np.ndarray) -> Evaluation:
        """The evaluation restricted to the rows of `scored` in `mask`, with the same matching."""
        subset = replace(self, is_segment_subset=True)
        vars(subset).update(
            {name: getattr(self, name) for name in _MATCHING_ATTRIBUTES},
            scored=self.scored.take(mask),
        )
        return subset

    @cached_property
    def _pq_estimates(self) -> dict[str, np.ndarray]:
        sums = {name: term.sum_all() for name, term in self.counts.compute_terms().items()}
        return {name: values[:, 0] for name, values in self.counts.compute_scores(sums).items()}

    @cached_property
    def by_group(self) -> dict[str, np.ndarray]:
        """PQ's scores and counts for each group, and `n`, its number of scored classes."""
        return {key: self._pq_estimates[key] for key in (*PQ_KEYS, *SUM_KEYS, "n")}

    @cached_property
    def by_class(self) -> dict[str, np.ndarray]:
        return {key: self._pq_estimates[f"class_{key}"] for key in (*PQ_KEYS, *SUM_KEYS)}

    @cached_property
    def term_cache(self) -> dict[Any, Any]:
        """Filled by `MetricStatistics.from_evaluation`."""
        return {}

    @property
    def has_all_categories(self) -> bool:
        return len(self.categories) == len(self.tables.categories)

    @cached_property
    def class_agnostic(self) -> Evaluation:
        """The same segments scored as if all had one class. PQ† falls back to PQ."""
        single_class = replace(self.categories.take(np.arange(1)), isthing=np.ones(1, np.int8))
        sides: dict[str, Any] = {}
        for side, category_indices in zip(SIDES, self.category_indices, strict=True):
            category = np.where(category_indices < 0, single_class.ids - 1, single_class.ids)
            sides[side] = replace(getattr(self.tables, side), category=category)
        tables = replace(self.tables, categories=single_class, **sides)
        evaluation = Evaluation(
            tables, replace(self.rules, metric="pq", min_score=None), single_class
        )
        vars(evaluation).update(
            is_excluded=self.is_excluded
        )  # one class cannot distinguish stuff from things
        return evaluation
